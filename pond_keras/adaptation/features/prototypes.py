"""Class prototypes of a target, by maximum a posteriori EM (Gauvain and Lee, 1994).

The prior is the sources' PLDA model. Part of its drift is shared by all classes, so a class that
the target lacks still follows the others.
"""

from typing import Self

import numpy as np
from scipy.special import softmax

from pond_keras.adaptation.clustering import (
    cluster_by_kmeans,
    compute_centroids,
    compute_squared_distances,
)
from pond_keras.adaptation.config import AdaptationConfig
from pond_keras.adaptation.features.proportions import Proportions
from pond_keras.utils.array_types import EPSILON, Array


class PrototypeAdapter:
    """Alternates between a target's class assignments and its class means.

    Args:
        config: The settings.
        prior_means: The prototypes before adaptation, `(prototypes, axes)`.
        drift_variances: The prior variance of a prototype on each axis.

    Attributes:
        weights: How much each fitted window counts toward each prototype.
        means: The adapted prototypes.
        kernel: With `bias`, the linear classifier that gives their log-likelihoods.
    """

    def __init__(self, config: AdaptationConfig, prior_means: Array, drift_variances: Array):
        self.config = config
        self.prior_means = prior_means.astype(np.float32)
        self.drift_variances = drift_variances.astype(np.float32)

    def fit(
        self,
        z: Array,
        logits: Array,
        labels: Array,
        mask: Array,
        proportions: Proportions | None = None,
    ) -> Self:
        """Runs EM, and repeats it without each class that only splits another's cluster.

        Args:
            z: The windows on the PLDA axes.
            logits: The experts' logits for each prototype. Zeros leave the experts out.
            labels: Each window's prototype index, or -1.
            mask: The windows that may move a prototype.
            proportions: The classes' expected proportions, if any.
        """
        scores = self.config.expert_weight * logits
        support = softmax(scores, axis=1)[mask].sum(axis=0)
        support[labels[labels >= 0]] = np.inf
        if proportions is not None:
            support[proportions.values > 0] = np.inf
        while True:
            self._run_em(z, scores, labels, mask, proportions)
            if (absent := self._find_absent_class(z, support)) is None:
                return self
            scores[:, absent], support[absent] = -np.inf, np.nan  # NaN is in no further pair.

    def predict(self, z: Array, logits: Array) -> Array:
        """Returns each window's uncalibrated score for each prototype."""
        return self.config.expert_weight * logits + z @ self.kernel + self.bias

    def update(self, z: Array, weights: Array) -> Self:
        """Sets the prototypes to their posterior means, given each window's `weights`."""
        counts = weights.sum(axis=0)[:, None] + EPSILON
        offsets = weights.T @ z / counts - self.prior_means
        shared_prior = self.config.shared_drift_fraction * self.drift_variances
        class_prior = self.drift_variances - shared_prior
        precisions = 1 / (class_prior + 1 / counts)
        shared_variance = 1 / (1 / shared_prior + precisions.sum(axis=0))
        shared, gain = (
            shared_variance * (precisions * offsets).sum(axis=0),
            class_prior * precisions,
        )
        self.weights, self.means = weights, self.prior_means + shared + gain * (offsets - shared)
        # The variance is tied across classes, or the frequent ones would absorb the others.
        variances = 1 + class_prior * (1 - gain) + (1 - gain) ** 2 * shared_variance
        # Features are strongly dependent, so the log-likelihood grows as the root of their count.
        self._precisions = self.config.likelihood_scale / z.shape[1] ** 0.5 / variances.mean(axis=0)
        self.kernel = (self.means * self._precisions).T
        self.bias = -(self.kernel.T * self.means).sum(axis=1) / 2
        return self

    def estimate_drift_scale(self, z: Array) -> float:
        """Returns the fitted windows' drift, as a multiple of `drift_variances` of at least 1."""
        counts = self.assignments.sum(axis=0)
        offsets = self.assignments.T @ z / (counts[:, None] + EPSILON) - self.prior_means
        drifts = counts @ np.square(offsets).sum(axis=1) - z.shape[1] * (counts > 1).sum()
        return max(float(drifts / (counts.sum() * self.drift_variances.sum() + EPSILON)), 1.0)

    def _run_em(
        self, z: Array, scores: Array, labels: Array, mask: Array, proportions: Proportions | None
    ) -> None:
        config, squares = self.config, z * z
        one_hot = (labels[:, None] == np.arange(len(self.prior_means))).astype(np.float32)
        is_free, assignments = (mask & (labels < 0))[:, None], np.zeros_like(one_hot)
        self.update(z, assignments)
        for iteration in range(config.em_iterations + 1):
            evidence = z @ self.kernel + self.bias
            # As under a Student-t likelihood, an outlier's weight falls with its squared distance.
            distances = np.maximum(squares @ self._precisions - 2 * evidence.max(axis=1), EPSILON)
            limit = config.outlier_distance * np.median(distances[mask] if mask.any() else 0)
            robustness = np.minimum(limit / distances, 1, dtype=np.float32)[:, None]
            if iteration:  # The first update reads only the labels.
                has_evidence = iteration > 1 or one_hot.any()
                assignments = self._assign(scores + has_evidence * evidence, proportions)
            pseudo_labels = assignments * is_free * robustness
            # Pseudo-labels have correlated errors, so their total weight in a class is bounded.
            pseudo_labels /= (
                1 / config.pseudo_label_weight
                + pseudo_labels.sum(axis=0) / config.max_pseudo_label_weight
            )
            self.update(z, one_hot * robustness + pseudo_labels)
        self.assignments = assignments * is_free + one_hot

    def _assign(self, scores: Array, proportions: Proportions | None) -> Array:
        """Returns class probabilities, moved toward `proportions` by Sinkhorn iterations.

        A strength below 1 makes the constraint soft, as in unbalanced optimal transport.
        """
        if proportions is None:
            return softmax(scores, axis=1)
        assignments = softmax(scores / self.config.assignment_temperature, axis=1) + EPSILON
        (values, strength), floor = proportions, self.config.min_proportion
        is_free, factors = np.isnan(values), np.ones(len(values), np.float32)
        for _ in range(self.config.sinkhorn_iterations):
            current = factors * ((1 / (assignments @ factors)) @ assignments) / len(scores)
            remainder = current * (1 - np.nansum(values)) / (current[is_free].sum() + EPSILON)
            factors *= (np.where(is_free, remainder, values) + floor) / (current + floor)
            factors **= strength
        return assignments * factors / (assignments @ factors)[:, None]

    def _find_absent_class(self, z: Array, support: Array) -> int | None:
        """Returns a class whose windows hardly differ from those of a class with more `support`.

        The difference is measured along the line between the two prior means, relative to theirs.
        """
        counts = self.assignments.sum(axis=0)
        directions = self.prior_means / (1 + self.drift_variances)
        observed = self.assignments.T @ z / (counts[:, None] + EPSILON) @ directions.T
        actual, expected = (
            products.diagonal()[:, None] + products.diagonal() - products - products.T
            for products in (observed, self.prior_means @ directions.T)
        )
        is_present = counts.round() > 0
        is_pair = (support[:, None] < support) & np.outer(is_present, is_present)
        ratios = np.where(is_pair, actual.clip(0) / (expected + EPSILON), np.inf).min(axis=1)
        return int(ratios.argmin()) if ratios.min() < self.config.min_class_separation else None


def add_new_classes(
    means: Array, z: Array, labels: Array, distances: Array, config: AdaptationConfig
) -> tuple[Array, Array, Array]:
    """Adds prototypes for each label past `means`: one for each neighbourhood that it covers.

    Args:
        means: The known classes' prototypes.
        z: The target's windows.
        labels: Their class indices, or -1.
        distances: Their pairwise squared distances.
        config: The settings.

    Returns:
        All prototypes, the one-hot class of each, and `labels` as prototype indices.
    """
    prototypes, classes, indices = [means], list(range(len(means))), labels.copy()
    for label in np.unique(labels[labels >= len(means)]):
        rows = np.flatnonzero(labels == label)
        radius = np.median(np.sort(distances[rows], axis=1)[:, : config.neighborhood_size], axis=1)
        for count in range(1, min(len(rows), config.max_centroids_per_class) + 1):
            centres = compute_centroids(z[rows], cluster_by_kmeans(z[rows], count))
            errors = compute_squared_distances(z[rows], centres)
            if (errors.min(axis=1) <= radius * (1 - count / len(rows))).all():
                break
        prototypes.append(centres)
        indices[rows] = len(classes) + errors.argmin(axis=1)
        classes += [label] * len(centres)
    return np.vstack(prototypes), np.eye(max(classes) + 1, dtype=np.float32)[classes], indices
