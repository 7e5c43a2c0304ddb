"""Novelty: the distance from the sources, relative to that of held-out sources."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from pond_keras.adaptation.clustering import (
    cluster_by_kmeans,
    compute_centroids,
    compute_squared_distances,
)
from pond_keras.adaptation.config import AdaptationConfig
from pond_keras.utils.array_types import EPSILON, Array
from pond_keras.utils.tensors import to_tensor


@dataclass(frozen=True)
class NoveltyStatistics:
    """The location of the sources' windows, on the PLDA axes times their shrinkage.

    Attributes:
        centroids: The centroids of a few clusters in each class.
        classes: The class index of each centroid.
        median: The sources' median log squared distance to their nearest centroid.
        spread: How much larger the `novelty_quantile` of those distances is.
    """

    centroids: Array
    classes: Array
    median: float
    spread: float

    def compute_distances(self, points: Any, xp: Any = np) -> Any:
        """Returns each log squared distance to the nearest centroid, minus `median`."""
        return _compute_log_distances(points, to_tensor(self.centroids, xp), xp) - self.median


class TargetDistances(NamedTuple):
    """Log squared distances of a target's windows, relative to `NoveltyStatistics.median`.

    Attributes:
        windows: From each window to the sources.
        to_sources: From the mean of its neighbourhood to the nearest class mean.
        to_labels: From that mean to the nearest labelled window's. Infinite without labels.
        margins: The neighbourhood's highest mean logit, minus that of the average class. It is low
            for an unknown class that lies between known ones, where the distances are not high.
    """

    windows: Array
    to_sources: Array
    to_labels: Array
    margins: Array


class NoveltyDetector:
    """Measures how far windows and their neighbourhoods are from the sources.

    Args:
        config: The settings.
        statistics: The result of an earlier `fit`, if any.
    """

    def __init__(self, config: AdaptationConfig, statistics: NoveltyStatistics | None = None):
        self.config = config
        if statistics is not None:
            self.statistics = statistics

    def fit(self, points: Array, labels: Array) -> Self:
        """Clusters each class of the sources' windows."""
        config, groups = self.config, {label: points[labels == label] for label in set(labels)}
        found = [
            compute_centroids(
                group, cluster_by_kmeans(group, min(count, config.max_centroids_per_class))
            )
            for group in groups.values()
            for count in [max(1, len(group) // config.neighborhood_size)]
        ]
        centres = np.concatenate(found, dtype=np.float32)
        median, upper = np.quantile(
            _compute_log_distances(points, centres), [0.5, config.novelty_quantile]
        ).tolist()
        classes = np.repeat(list(groups), list(map(len, found)))
        self.statistics = NoveltyStatistics(centres, classes, median, upper - median)
        return self

    def predict(
        self, points: Array, means: Array, logits: Array, distances: Array, is_labelled: Array
    ) -> TargetDistances:
        """Returns the distances of a target's windows, and of their neighbourhoods.

        A neighbourhood's mean has little noise, so its distance is mostly drift or a new class.

        Args:
            points: A target's windows.
            means: The sources' class means, on the same axes.
            logits: The experts' logits for the windows.
            distances: Their pairwise squared distances, which define the neighbourhoods.
            is_labelled: The mask of those with a label.
        """
        size = int(np.clip(len(points) // (2 * len(means)), 1, self.config.neighborhood_size))
        neighbors = np.argpartition(distances, size - 1, axis=1)[:, :size]
        centres, logits = points[neighbors].mean(axis=1), logits[neighbors].mean(axis=1)
        to_sources, to_labels = (
            _compute_log_distances(centres, references) - self.statistics.median
            if len(references)
            else np.full(len(points), np.inf)
            for references in (means, centres[is_labelled])
        )
        margins = logits.max(axis=1) - logits.mean(axis=1)
        windows = self.statistics.compute_distances(points)
        return TargetDistances(windows, to_sources, to_labels, margins)


def _compute_log_distances(points: Any, references: Any, xp: Any = np) -> Any:
    return xp.log(xp.min(compute_squared_distances(points, references, xp), axis=1) + EPSILON)
