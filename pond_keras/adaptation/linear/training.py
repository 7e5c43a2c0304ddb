"""Validates the linear experts on the sources, and fits those that the router retains."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from pond_keras.adaptation.config import AdaptationConfig
from pond_keras.adaptation.decision.likelihood import score_predictions
from pond_keras.adaptation.linear.experts import ExpertTrainer, compute_proportions
from pond_keras.adaptation.linear.extractors.base import Domain
from pond_keras.adaptation.linear.pool import ExpertBank, compute_network_scores, read_signals
from pond_keras.adaptation.linear.router import (
    UNADAPTED,
    UNLABELLED,
    Evidence,
    Router,
    Routing,
    compute_information,
    favor_networks,
)
from pond_keras.data.indexed import IndexedWindows
from pond_keras.utils.array_types import EPSILON, Array

_ADAPTED = UNLABELLED  # The linear experts read no label, so they have one adapted state.


class NetworkPredictions(NamedTuple):
    """The networks' out-of-fold predictions.

    Attributes:
        rows: The indices of the held-out windows that were scored.
        probabilities: For each of the router's cases, `(cases, rows, classes)`.
        is_independent: Whether the networks had not seen those windows' sources.
        novelty: The windows' median novelty under the default threshold.
    """

    rows: Array
    probabilities: Array
    is_independent: bool
    novelty: float


class ExpertValidation(NamedTuple):
    """One linear expert's out-of-fold results. Each array has the unadapted one first.

    Attributes:
        penalty: The ridge penalty of the least loss when adapted.
        is_prompted: Whether a domain should get its own prompt.
        calibrations: See `Routing.calibrations`.
        losses: The log losses.
        logits: The calibrated logits, `(2, windows, classes)`.
    """

    penalty: float
    is_prompted: bool
    calibrations: Array
    losses: Array
    logits: Array


@dataclass(frozen=True)
class BankTrainer:
    """Fits linear experts to a `sample` of aligned source windows.

    Attributes:
        config: The settings.
        sample: The windows, in random order.
        groups: Each window's domain. The parts of a source that validation splits are separate.
        class_count: The number of classes.
        channel_map: See `ExpertBank.channel_map`.
        sources: The extractors' input, for each group.
    """

    config: AdaptationConfig
    sample: IndexedWindows
    groups: Array
    class_count: int
    channel_map: Array
    sources: list[Domain]

    @classmethod
    def from_sample(
        cls, config: AdaptationConfig, sample: IndexedWindows, groups: Array, class_count: int
    ) -> Self:
        x = sample.windows[:: 1 + len(sample) // config.validation_windows].x
        channel_map = fit_channel_map(x.reshape(-1, x.shape[2]), config.max_linear_channels)
        parts = (sample[groups == group] for group in np.unique(groups))
        sources = [Domain(read_signals(part.windows, channel_map), part.labels) for part in parts]
        return cls(config, sample, groups, class_count, channel_map, sources)

    def cross_validate(self, name: str, is_held_out: Array) -> ExpertValidation:
        """Scores one expert on each fold of sources. The held-out windows are one fold."""
        router, labels = Router(self.config), self.sample.labels
        is_training = ~np.isin(np.unique(self.groups), self.groups[is_held_out])
        folds = is_training * (1 + np.cumsum(is_training) % (self.config.holdout_stride - 1))
        scores = self._create_trainer(name).cross_validate(folds)
        scores = scores[:, :, np.argsort(np.argsort(self.groups, kind="stable"))]
        calibrate = partial(router.calibrate, log_prior=self._log_prior, labels=labels)
        losses = np.array([[calibrate(each)[1] for each in cases[1:]] for cases in scores])
        # Sources that all suit the mean prompt don't show that a target will.
        losses[:, 0] += self.config.min_pool_gain
        best, is_prompted = divmod(int(losses.argmin()), 2)
        scores = scores[best, [0, 1 + is_prompted]]
        factors, losses = map(np.array, zip(*map(calibrate, scores), strict=True))
        logits = factors[:, :1, None] * scores + factors[:, 1:, None] * self._log_prior
        penalty = self.config.ridge_penalties[best]
        return ExpertValidation(penalty, bool(is_prompted), factors, losses, logits)

    def fit_router(
        self, results: dict[str, ExpertValidation], networks: NetworkPredictions
    ) -> Routing:
        """Weights the linear experts on all sources, and them against the networks on some."""
        config, router, labels = self.config, Router(self.config), self.sample.labels
        penalties, is_prompted, calibrations, losses, logits = map(
            np.array, zip(*results.values(), strict=True)
        )
        _, baseline = router.calibrate(np.zeros_like(logits[0, 0]), self._log_prior, labels)
        shares = [
            router.fit_shares(Evidence(logits[:, state], labels), baseline - losses[:, state])
            for state in (UNADAPTED, _ADAPTED)
        ]
        rows, network_logits = networks.rows, compute_network_scores(networks.probabilities)
        source_count = len(set(self.sample.domains[rows]))
        weights = [
            router.fit_weights(
                Evidence(np.concatenate([network[None], logits[:, state][:, rows]]), labels[rows]),
                shares[state],
                source_count if networks.is_independent else config.in_sample_evidence,
            )
            for network, state in zip(network_logits, (UNADAPTED, _ADAPTED, _ADAPTED), strict=True)
        ]
        # The networks' errors on a distant source say little about the next domain. An adapted
        # target has evidence of its own, and an unadapted one has none.
        weights[UNADAPTED] = favor_networks(weights[UNADAPTED], networks.novelty)
        sources, adapted = np.unique(self.sample.domains), logits[:, _ADAPTED]
        scores = [
            [score_predictions(labels[mask], each[mask]) for each in softmax(adapted, axis=2)]
            for mask in sources[:, None] == self.sample.domains
        ]
        return Routing(
            names=tuple(results),
            penalties=penalties,
            is_prompted=is_prompted,
            calibrations=calibrations,
            shares=shares[_ADAPTED],
            weights=np.array(weights),
            information=np.r_[
                compute_information(network_logits[UNLABELLED]), compute_information(adapted)
            ],
            is_independent=networks.is_independent,
            sources=sources,
            scores=np.array(scores),
        )

    def fit(self, routing: Routing, proportions: Array) -> ExpertBank:
        """Returns the retained experts, fitted to every source, given their mean `proportions`."""
        indices, experts = np.arange(len(self.sources)), []
        for index in routing.retained:
            trainer = self._create_trainer(routing.names[index])
            experts += trainer.fit(indices, (routing.penalties[index],))
        return ExpertBank(self.channel_map, proportions, tuple(experts))

    @cached_property
    def _log_prior(self) -> Array:
        return compute_log_prior(compute_proportions(self.sources, self.class_count))

    def _create_trainer(self, name: str) -> ExpertTrainer:
        return ExpertTrainer.from_sources(self.config, name, self.sources, self.class_count)


def compute_log_prior(proportions: Array) -> Array:
    """Returns log class proportions. A class without windows counts as the rarest."""
    return np.log(np.maximum(proportions, proportions[proportions > 0].min()))


def fit_channel_map(samples: Array, max_channels: int) -> Array:
    """Returns the matrix that gives each channel unit variance, and reduces too many by PCA."""
    scale = samples.std(axis=0, dtype=float)
    channel_map = np.diag((scale > 0) / np.where(scale > 0, scale, 1))
    if len(scale) > max_channels:
        variances, axes = np.linalg.eigh(channel_map @ np.cov(samples.T) @ channel_map)
        variance = variances[-max_channels:].mean() + EPSILON
        channel_map = channel_map @ axes[:, -max_channels:] / variance**0.5
    return channel_map.astype(np.float32)
