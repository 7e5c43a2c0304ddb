"""The feature stage: five candidate classifiers of one target, from no change to labels alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from pond_keras.adaptation.clustering import compute_squared_distances
from pond_keras.adaptation.config import AdaptationConfig
from pond_keras.adaptation.features.classifiers import Exemplars, Prototypes
from pond_keras.adaptation.features.propagation import LabelPropagator
from pond_keras.adaptation.features.proportions import ProportionEstimator, Proportions
from pond_keras.adaptation.features.prototypes import PrototypeAdapter, add_new_classes
from pond_keras.adaptation.features.statistics import ClassStatistics
from pond_keras.utils.array_types import EPSILON, Array

CANDIDATES = (
    "experts",
    "prototypes",
    "smoothed prototypes",
    "propagated labels",
    "label prototypes",
)
"""The order of every array of weights. A profile stores the last three as exemplars."""

EXPERTS, PROTOTYPES, SMOOTHED = range(3)
EXEMPLAR_BASED, LABEL_BASED = slice(2, None), slice(3, None)


@dataclass(frozen=True)
class TargetFeatures:
    """A target as the frozen experts see it.

    Attributes:
        z: The windows on the PLDA axes.
        logits: The experts' logits.
        labels: The class indices, or -1. New classes follow the known ones.
        mask: The windows that are valid measurements.
        proportions: The known classes' proportions, if given. Unknown ones are NaN.
    """

    z: Array
    logits: Array
    labels: Array
    mask: Array
    proportions: Array | None = None


class CandidateFit(NamedTuple):
    """The candidates under one subset of a target's labels.

    Attributes:
        adapter: The prototypes.
        probabilities: Each candidate's predictions, `(candidates, windows, classes)`.
    """

    adapter: PrototypeAdapter
    probabilities: Array


class CandidateSet:
    """Fits every candidate to one target, with any subset of its labels. No method changes it.

    Args:
        config: The settings.
        classes: The sources' statistics.
        expert_temperature: Divides the experts' logits.
        target: The target.

    Attributes:
        distances: The windows' pairwise squared distances.
        proportion_estimator: The prior on the target's class proportions.
    """

    def __init__(
        self,
        config: AdaptationConfig,
        classes: ClassStatistics,
        expert_temperature: float,
        target: TargetFeatures,
    ) -> None:
        self.config, self.classes, self.plda, self.target = config, classes, classes.plda, target
        self.expert_temperature = expert_temperature
        self.distances = distances = compute_squared_distances(target.z, target.z)
        self._prior_means, self._membership, self._prototype_labels = add_new_classes(
            self.plda.means, target.z, target.labels, distances, config
        )
        # A new class's logit ties with the experts' best.
        self._new_count = len(self._membership) - len(self.plda.means)
        self._logits = np.pad(target.logits, [(0, 0), (0, self._new_count)], "maximum")
        self.proportion_estimator = ProportionEstimator(config).fit(classes.source_proportions)
        self._smoother, self._propagator = (
            LabelPropagator(neighbor_count, precision, config.label_precision).fit(distances)
            for neighbor_count, precision in (config.smoothing_graph, config.propagation_graph)
        )

    def fit(self, is_visible: Array) -> CandidateFit:
        """Reads only the labels of the windows in `is_visible`."""
        config, target, logits = self.config, self.target, self._logits
        labels = np.where(is_visible, target.labels, -1)
        given = None
        if target.proportions is not None and not self._new_count:
            given = Proportions(target.proportions, 1.0)
        adapter = self._fit_adapter(is_visible, logits, 1.0, given)
        experts, adapted = (self._predict(adapter, weight) for weight in (0, 1))
        if not (labels >= 0).any():
            smoothed = self._smoother.predict(adapted, labels)
            return CandidateFit(adapter, np.stack([experts, adapted, smoothed, experts, experts]))

        proportions = given
        if not (given or self._new_count):
            counts = np.bincount(labels[labels >= 0], minlength=logits.shape[1])
            proportions = self.proportion_estimator.predict(counts)
        drift_scale = adapter.estimate_drift_scale(target.z)
        constrained = self._fit_adapter(is_visible, logits, drift_scale, proportions)
        smoothed = self._smoother.predict(self._predict(constrained, 1), labels)
        # If each class is expected, a cluster without a label is likely of a class without one.
        discount = config.labelled_class_discount ** (proportions.strength if proportions else 1)
        prior = experts + config.probability_floor / experts.shape[1]
        prior *= np.where(np.isin(range(prior.shape[1]), labels), discount, 1)
        propagated = self._propagator.predict(prior / prior.sum(axis=1, keepdims=True), labels)
        scores = self._fit_adapter(
            is_visible, 0 * logits, config.label_drift_scale, proportions
        ).predict(target.z, 0 * logits)
        unconstrained = softmax(scores / config.prototype_temperature, axis=1) @ self._membership
        probabilities = np.stack([experts, adapted, smoothed, propagated, unconstrained])
        return CandidateFit(adapter, probabilities)

    def cross_validate(self, rows: Array) -> Array:
        """Returns each candidate's probabilities for labelled `rows`, without their own labels."""
        folds = np.array_split(rows, min(len(rows), self.config.label_folds))
        indices = np.arange(len(self.target.z))
        fits = (self.fit(~np.isin(indices, fold)).probabilities[:, fold] for fold in folds)
        return np.concatenate(list(fits), axis=1)

    def create_prototypes(self, fit: CandidateFit, weights: Array, z: Array) -> Prototypes:
        """Returns the mixture of the experts and the prototypes, given the final features `z`."""
        adapter = PrototypeAdapter(self.config, self._prior_means, self.plda.variances)
        weight = 1 - weights[EXPERTS] / max(weights[[EXPERTS, PROTOTYPES]].sum(), EPSILON)
        return self._to_classifier(adapter.update(z, fit.adapter.weights), float(weight))

    def create_classifiers(
        self, fit: CandidateFit, weights: Array, z: Array
    ) -> tuple[Prototypes, Exemplars]:
        """Returns the mixture of `fit` under `weights`, given the windows' final features."""
        config, floored = self.config, weights + EPSILON
        shares = floored[EXEMPLAR_BASED] / floored[EXEMPLAR_BASED].sum()
        # Labels that overrule the sources must also reach the windows that are nearer a prototype,
        # unless the target has fewer classes than any source. Those may be of a class it lacks.
        sources = self.classes.source_proportions
        coverage = self.classes.compute_coverage(np.tensordot(weights, fit.probabilities, 1).sum(0))
        coverage /= self.classes.compute_coverage(sources[sources.any(axis=1)]).min()
        extension = config.exemplar_extension + weights[LABEL_BASED].sum()
        extension *= np.interp(coverage, config.coverage_range, (0, 1))
        near, far = np.add(config.exemplar_range, extension).tolist()
        return self.create_prototypes(fit, weights, z), Exemplars(
            centre=np.zeros(z.shape[1], np.float32),
            axes=np.eye(z.shape[1], dtype=np.float32),
            axis_step=1.0,
            points=z,
            point_step=1.0,
            residuals=np.zeros(len(z), np.float32),
            probabilities=np.tensordot(shares, fit.probabilities[EXEMPLAR_BASED], 1),
            novelty_offsets=np.zeros(len(z), np.float32),
            window_weight=config.window_novelty_weight,
            weight=float(weights[EXEMPLAR_BASED].sum()),
            sharpness=config.exemplar_sharpness,
            near=near,
            far=far,
            floor=config.exemplar_distance_floor * z.shape[1],
        )

    def _fit_adapter(
        self, is_visible: Array, logits: Array, drift_scale: float, proportions: Proportions | None
    ) -> PrototypeAdapter:
        labels = np.where(is_visible, self._prototype_labels, -1)
        adapter = PrototypeAdapter(
            self.config, self._prior_means, drift_scale * self.plda.variances
        )
        return adapter.fit(self.target.z, logits, labels, self.target.mask, proportions)

    def _predict(self, adapter: PrototypeAdapter, weight: float) -> Array:
        classifier = self._to_classifier(adapter, weight)
        return classifier.predict(self.target.z, self.target.logits, self.expert_temperature)

    def _to_classifier(self, adapter: PrototypeAdapter, weight: float) -> Prototypes:
        known_count, temperature = len(self.plda.means), self.config.prototype_temperature
        proportions, floor = self.target.proportions, self.config.min_proportion
        # Only a class that is said to be absent, or nearly so, is predicted less readily.
        ratios = np.ones(known_count) if proportions is None else proportions / floor
        return Prototypes(
            means=adapter.means,
            kernel=adapter.kernel / temperature,
            bias=adapter.bias / temperature,
            logit_scale=self.config.expert_weight / temperature,
            log_prior=np.log(np.nan_to_num(ratios, nan=1).clip(floor**2, 1), dtype=np.float32),
            new_classes=self._membership[known_count:, known_count:],
            weight=weight,
        )
