"""Label propagation by a Gaussian random field (Zhu, Ghahramani and Lafferty, 2003).

A class can be several clusters, such as an exercise done with either arm. A label then applies to
its own cluster, which one prototype can't express.
"""

from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from pond_keras.utils.array_types import EPSILON, Array


class LabelPropagator:
    """Smooths class probabilities over a mutual nearest-neighbour graph, subject to labels.

    The precisions are relative to the total weight of an average window's edges.

    Args:
        neighbor_count: Two windows are joined if each is among this many nearest to the other.
        prior_precision: How strongly a window keeps its prior probabilities.
        label_precision: How strongly a labelled window keeps its label.
    """

    def __init__(self, neighbor_count: int, prior_precision: float, label_precision: float) -> None:
        self.neighbor_count = neighbor_count
        self.prior_precision, self.label_precision = prior_precision, label_precision

    def fit(self, distances: Array) -> Self:
        """Builds the graph from the windows' squared distances. Too few windows get no edges."""
        edges = sparse.csc_array(distances.shape)
        if len(distances) > 2 * self.neighbor_count:
            radii = np.partition(distances, self.neighbor_count, axis=1)[:, self.neighbor_count]
            rows, columns = np.nonzero(np.triu(distances <= np.minimum.outer(radii, radii), 1))
            scales = np.sqrt(radii[rows] * radii[columns], dtype=float) + EPSILON
            weights = np.exp(-distances[rows, columns] / scales)
            weights *= len(distances) / (2 * weights.sum() + EPSILON)
            edges = sparse.csc_array((weights, (rows, columns)), distances.shape)
        self._laplacian = csgraph.laplacian(edges + edges.T)
        return self

    def predict(self, prior: Array, labels: Array) -> Array:
        """Returns the field's mean, given `prior` probabilities and class indices or -1."""
        targets = self.label_precision * (labels[:, None] == np.arange(prior.shape[1]))
        precisions = sparse.diags_array(self.prior_precision + targets.sum(axis=1))
        solver = linalg.splu(sparse.csc_array(self._laplacian + precisions), "MMD_AT_PLUS_A")
        return solver.solve(self.prior_precision * prior + targets).clip(0)
