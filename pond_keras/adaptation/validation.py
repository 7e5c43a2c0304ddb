"""Leave-one-domain-out validation: adapts to held-out sources, and fits the decision stage."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from pond_keras.adaptation.config import AdaptationConfig
from pond_keras.adaptation.decision.calibration import create_calibration
from pond_keras.adaptation.decision.likelihood import score_predictions
from pond_keras.adaptation.decision.stacking import StackingCombiner
from pond_keras.adaptation.decision.temperature import TemperatureScaler
from pond_keras.adaptation.features.candidates import (
    CANDIDATES,
    LABEL_BASED,
    CandidateSet,
    TargetFeatures,
)
from pond_keras.adaptation.features.statistics import ClassStatistics
from pond_keras.adaptation.linear.training import NetworkPredictions
from pond_keras.adaptation.state import Validation
from pond_keras.data.indexed import IndexedWindows
from pond_keras.utils.array_types import EPSILON, Array


class Episode(NamedTuple):
    """A held-out source as a target, and other windows of it to score on."""

    source: int
    target: TargetFeatures
    test: TargetFeatures
    test_rows: Array


def select_holdout(config: AdaptationConfig, sources: IndexedWindows) -> Array:
    """Returns the mask of the held-out windows: some sources, or else the end of each class."""
    domains, counts = np.unique(sources.domains, return_counts=True)
    domains, stride = domains[counts >= config.min_validation_windows], config.holdout_stride
    if len(domains) > 1:
        masks = [
            np.isin(sources.domains, domains[start::stride][: config.validation_episodes])
            for start in reversed(range(min(stride, len(domains))))
        ]
        # A class is validated only if both sides have it.
        return max(masks, key=lambda m: len(np.intersect1d(sources.labels[m], sources.labels[~m])))
    mask = np.zeros(len(sources), bool)
    for label in np.unique(sources.labels):
        rows = np.flatnonzero(sources.labels == label)
        mask[rows[len(rows) - len(rows) // stride :]] = True
    return mask


def create_default_validation(config: AdaptationConfig, distance_spread: float) -> Validation:
    """Returns the parameters without evidence, given the sources' `NoveltyStatistics.spread`."""
    weights = np.array([config.candidate_weights] * 2)
    weights[0, LABEL_BASED] = 0
    return Validation(
        temperatures=np.array([config.expert_temperature, 1.0, 1.0]),
        weights=weights / weights.sum(axis=1, keepdims=True),
        distances=config.default_distance + np.array([0, distance_spread]),
        label_count=config.validation_labels,
        sources=np.zeros(0, int),
        scores=np.zeros((0, 2, len(CANDIDATES) + 1, 2)),
    )


@dataclass(frozen=True)
class Validator:
    """Estimates a `Validation`, and shrinks it toward the defaults by the amount of evidence.

    Attributes:
        config: The settings.
        classes: The statistics of the sources that are not held out.
        is_independent: Whether the held-out windows are of domains that the experts never saw.
            If not, they look too good, so they count little and don't set the distances.
    """

    config: AdaptationConfig
    classes: ClassStatistics
    is_independent: bool

    @property
    def default(self) -> Validation:
        """The result without any held-out window."""
        return create_default_validation(self.config, self.classes.novelty.spread)

    def fit(
        self, held_out: TargetFeatures, domains: Array, rng: np.random.Generator
    ) -> tuple[Validation, NetworkPredictions | None]:
        """Fits to fully labelled `held_out` windows of the sources `domains`, and predicts them."""
        config, default = self.config, self.default
        if not (episodes := self._draw_episodes(held_out, domains, rng)):
            return default, None
        sources = np.unique([episode.source for episode in episodes])
        evidence = len(sources) if self.is_independent else config.in_sample_evidence
        weight = evidence / (evidence + config.prior_evidence)
        labels = np.concatenate([episode.test.labels for episode in episodes])
        masks = np.concatenate([[e.source] * len(e.test.z) for e in episodes]) == sources[:, None]

        create_scaler = partial(
            TemperatureScaler,
            max_ratio=config.max_temperature_ratio,
            floor=config.probability_floor,
        )
        logits = np.concatenate([episode.test.logits for episode in episodes])
        expert_weight = evidence / (evidence + config.temperature_prior_evidence)
        scaler = create_scaler(config.expert_temperature).fit(logits, labels, expert_weight)
        temperatures = [scaler.temperature]
        sufficiency = min(len(labels) / config.min_validation_windows, 1)
        weights, scores, mixtures = [], [], [scaler.predict(logits)]
        for label_count, prior in zip((0, config.validation_labels), default.weights, strict=True):
            parts = [self._predict(episode, label_count, temperatures[0]) for episode in episodes]
            predictions = np.concatenate(parts, axis=1)
            combiner = StackingCombiner(config, prior).fit(predictions, labels, weight)
            log_mixture = np.log(combiner.predict(predictions) + EPSILON)
            scaler = create_scaler(1.0).fit(log_mixture, labels, sufficiency)
            weights.append(combiner.weights)
            temperatures.append(scaler.temperature)
            mixtures.append(scaler.predict(log_mixture))
            stages = [*predictions, mixtures[-1]]
            scores.append(
                [[score_predictions(labels[mask], p[mask]) for p in stages] for mask in masks]
            )

        distances, novelty = default.distances, 0.0
        if self.is_independent:
            points = held_out.z * self.classes.plda.shrinkage
            measured = np.quantile(
                self.classes.novelty.compute_distances(points), [0.5, config.novelty_quantile]
            )
            distances = distances + weight * (measured - distances)
            calibration = create_calibration(config, default)
            novelty = expit(calibration.novelty_slope * measured[0] + calibration.novelty_intercept)
        validation = Validation(
            np.array(temperatures),
            np.array(weights),
            distances,
            default.label_count,
            sources,
            np.stack(scores, axis=1),
        )
        rows = np.concatenate([episode.test_rows for episode in episodes])
        return validation, NetworkPredictions(
            rows, np.stack(mixtures), self.is_independent, novelty
        )

    def _draw_episodes(
        self, held_out: TargetFeatures, domains: Array, rng: np.random.Generator
    ) -> list[Episode]:
        """Splits each source into thirds. Each is scored once, as far as the budget allows."""
        config, episodes = self.config, []
        sources, counts = np.unique(domains, return_counts=True)
        sources = sources[counts >= config.holdout_stride]
        for source in sources:
            rows = rng.permutation(np.flatnonzero(domains == source))
            folds = np.array_split(rows, config.holdout_stride)
            for fold in folds[: max(1, config.validation_episodes // len(sources))]:
                target = _take(held_out, rng.permutation(np.setdiff1d(rows, fold)))
                episodes.append(Episode(source, target, _take(held_out, fold), fold))
        return episodes

    def _predict(self, episode: Episode, label_count: int, expert_temperature: float) -> Array:
        """Returns each candidate's test probabilities, with `label_count` labels revealed."""
        (_, target, test, _), predictions = episode, []
        candidates = CandidateSet(self.config, self.classes, expert_temperature, target)
        fit = candidates.fit(np.arange(len(target.z)) < label_count)
        for weights in np.eye(len(CANDIDATES)):
            prototypes, exemplars = candidates.create_classifiers(fit, weights, target.z)
            prior = prototypes.predict(test.z, test.logits, expert_temperature)
            predictions.append(exemplars.predict(test.z, prior, prototypes.means)[0])
        return np.stack(predictions)


def _take(features: TargetFeatures, rows: Array) -> TargetFeatures:
    return TargetFeatures(
        features.z[rows], features.logits[rows], features.labels[rows], features.mask[rows]
    )
