"""Probabilistic linear discriminant analysis (PLDA) of class means across domains.

Within a domain, a class's features are Gaussian about the class's mean over all sources, plus that
domain's drift. This is the two-covariance model (Brümmer and de Villiers, 2010), on the axes that
diagonalize both covariances (Ioffe, 2006).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import linalg

from pond_keras.adaptation.clustering import compute_centroids, compute_principal_axes
from pond_keras.adaptation.config import AdaptationConfig
from pond_keras.utils.array_types import EPSILON, Array
from pond_keras.utils.tensors import to_tensor


@dataclass(frozen=True)
class PLDAModel:
    """The sources' classes, on axes where the variance within a class and domain is 1.

    Attributes:
        centre: The mean of the features.
        projection: Maps centred features to the axes, `(features, axes)`.
        means: The class means, `(classes, axes)`.
        variances: The variance of the drift on each axis.
    """

    centre: Array
    projection: Array
    means: Array
    variances: Array

    @cached_property
    def shrinkage(self) -> Array:
        """The factor that gives each axis unit variance within a class, across domains."""
        return 1 / np.sqrt(1 + self.variances).astype(np.float32)

    def transform(self, features: Any, xp: Any = np) -> Any:
        """Projects features onto the axes. `xp` is `numpy` or `keras.ops`."""
        return xp.matmul(features - to_tensor(self.centre, xp), to_tensor(self.projection, xp))


class PLDAProjector:
    """Estimates a `PLDAModel`, as the attribute `model`.

    Args:
        config: The settings.
        block_sizes: The number of learned features, and of the descriptors that follow them.
        max_axes: The number of principal axes to which each of those blocks is first reduced.
    """

    def __init__(
        self, config: AdaptationConfig, block_sizes: tuple[int, int], max_axes: tuple[int, int]
    ) -> None:
        self.config, self.block_sizes, self.max_axes = config, block_sizes, max_axes

    def fit(self, features: Array, labels: Array, domains: Array, class_count: int) -> Self:
        """Fits to windows' features, class indices and domain indices."""
        centre = features.mean(axis=0)
        reduction = self._fit_reduction(features - centre)
        reduced = (features - centre) @ reduction
        cells, cell_indices = np.unique(domains * class_count + labels, return_inverse=True)
        cell_means, cell_classes = compute_centroids(reduced, cell_indices), cells % class_count
        means = np.zeros((class_count, reduced.shape[1]))
        means[np.unique(labels)] = compute_centroids(cell_means, cell_classes)
        residuals, drifts = reduced - cell_means[cell_indices], cell_means - means[cell_classes]
        within = residuals.T @ residuals / len(residuals)
        between = drifts.T @ drifts / max(len(drifts) - class_count, 1)

        shrinkage = self.config.covariance_shrinkage
        variance = max(within.diagonal().mean(), self.config.min_feature_scale**2)
        drift_ratio = max(between.diagonal().mean() / variance, self.config.min_drift)
        within = (1 - shrinkage) * within + shrinkage * variance * np.eye(len(within))
        between = (1 - shrinkage) * between + shrinkage * drift_ratio * within
        variances, axes = linalg.eigh(between, within)
        projection = (reduction @ axes).astype(np.float32)
        self.model = PLDAModel(
            centre, projection, means @ axes, self.config.drift_scale * variances
        )
        return self

    def _fit_reduction(self, features: Array) -> Array:
        """Returns the matrix that reduces each oversized block, and standardizes every column."""
        blocks, bounds = [], self.block_sizes[:1]
        for block, limit in zip(np.split(features, bounds, axis=1), self.max_axes, strict=True):
            if block.shape[1] > limit:
                scale = self._compute_scale(block)
                blocks.append(compute_principal_axes(block / scale, limit) / scale[:, None])
            else:
                blocks.append(np.eye(block.shape[1]))
        reduction = linalg.block_diag(*blocks)
        return reduction / self._compute_scale(features @ reduction)

    def _compute_scale(self, features: Array) -> Array:
        scale = features.std(axis=0, dtype=float)
        return scale + self.config.min_feature_scale * scale.mean() + EPSILON
