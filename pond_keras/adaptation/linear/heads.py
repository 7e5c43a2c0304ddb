"""A linear expert's ridge classifier, and its normalization of each domain's features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from pond_keras.adaptation.linear.extractors.base import compute_class_means, encode_labels
from pond_keras.utils.array_types import Array


@dataclass(frozen=True)
class ClassMoments:
    """The mean and the variance of each class's features, `(classes, features)`."""

    means: Array
    variances: Array

    @classmethod
    def from_features(cls, features: Array, labels: Array, class_count: int) -> Self:
        means = compute_class_means(features, labels, class_count)
        squares = np.square(features - means[labels])
        return cls(means, compute_class_means(squares, labels, class_count))

    def match(
        self, features: Array, proportions: Array, variance_floor: float, prior_count: float
    ) -> tuple[Array, Array]:
        """Returns the gains and offsets that give a domain's features these moments.

        The classes are mixed in the domain's `proportions`. Standardizing each domain would assume
        that all have the same. A domain of `prior_count` windows is corrected by half.
        """
        proportions, weight = proportions.astype(np.float32), 1 / (1 + prior_count / len(features))
        mean = proportions @ self.means
        variance = proportions @ (self.variances + np.square(self.means - mean)) + variance_floor
        gains = (variance / (features.var(axis=0) + variance_floor)) ** (weight / 2)
        own_mean = features.mean(axis=0)
        return gains, own_mean + weight * (mean - own_mean) - gains * own_mean


def fit_ridge(
    features: Array, labels: Array, class_count: int, penalties: Sequence[float]
) -> list[tuple[Array, Array]]:
    """Returns a kernel and a bias for each penalty. Every class has the same total weight."""
    one_hot = encode_labels(labels, class_count)
    weights = one_hot @ (1 / one_hot.sum(axis=0).clip(1))
    weights /= weights.sum()
    mean, roots = weights @ features, np.sqrt(weights)[:, None]
    x, y = (features - mean) * roots, (one_hot - weights @ one_hot) * roots
    is_dual = x.shape[1] > len(x)
    gram, right = (x @ x.T, y) if is_dual else (x.T @ x, x.T @ y)
    identity, kernels = np.eye(len(gram), dtype=np.float32), []
    for penalty in penalties:
        solution = linalg.cho_solve(linalg.cho_factor(gram + float(penalty) * identity), right)
        kernels.append(x.T @ solution if is_dual else solution)
    return [(kernel, -mean @ kernel) for kernel in kernels]
