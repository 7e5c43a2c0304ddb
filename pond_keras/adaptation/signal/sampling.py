"""Draws the windows on which alignments are compared."""

from typing import NamedTuple

import numpy as np

from pond_keras.adaptation.clustering import cluster_by_farthest_points, compute_squared_distances
from pond_keras.adaptation.signal.config import SignalConfig
from pond_keras.adaptation.signal.moments import compute_descriptors
from pond_keras.data.sampling import sample_round_robin
from pond_keras.data.sensors import Layout
from pond_keras.utils.array_types import EPSILON, Array


class Sample(NamedTuple):
    """Raw windows, their class indices or -1, and their weights, which sum to 1."""

    x: Array
    labels: Array
    weights: Array

    def take_first(self, count: int) -> "Sample":
        weights = self.weights[:count]
        return Sample(self.x[:count], self.labels[:count], weights / weights.sum())

    def with_equal_weights(self) -> "Sample":
        """Returns a copy for fine fits, in which the weights would emphasize atypical windows."""
        return self._replace(weights=np.full(len(self.x), 1 / len(self.x)))


def draw_balanced_sample(
    x: Array, labels: Array, layout: Layout, config: SignalConfig, rng: np.random.Generator
) -> Sample:
    """Returns a sample in which a rare activity weighs about as much as a frequent one.

    Up to a third of it is labelled windows. The distances between descriptors, by which the rest
    are chosen, depend on neither the rotation nor the gains.
    """
    count, descriptors = config.scored_window_count, compute_descriptors(x, layout)
    labelled = sample_round_robin(labels, rng)
    labelled = labelled[labels[labelled] >= 0][: count // 3]
    clusters = cluster_by_farthest_points(descriptors, config.sample_cluster_count)
    others = sample_round_robin(clusters, rng)
    rows = np.concatenate([labelled, others[~np.isin(others, labelled)]])[:count]
    distances = compute_squared_distances(descriptors[rows], descriptors[rows])
    bandwidth = config.density_bandwidth * distances.mean() + EPSILON
    weights = 1 / np.exp(-distances / bandwidth).sum(axis=1)
    return Sample(x[rows], labels[rows], weights / weights.sum())
