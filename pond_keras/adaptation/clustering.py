"""Distances and clusters."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.cluster import vq

from pond_keras.utils.array_types import Array


def compute_squared_distances(z: Any, points: Any, xp: Any = np) -> Any:
    """Returns those between each row of `z` and of `points`. `xp` is `numpy` or `keras.ops`."""
    squares = xp.sum(z * z, axis=1, keepdims=True) + xp.sum(points * points, axis=1)
    return xp.maximum(squares - 2 * xp.matmul(z, xp.transpose(points)), 0.0)


def compute_centroids(z: Array, cluster: Array) -> Array:
    """Returns the mean of each nonempty cluster."""
    members = np.unique(cluster)[:, None] == cluster
    return members @ z / members.sum(axis=1)[:, None]


def compute_principal_axes(z: Array, count: int) -> Array:
    """Returns the `count` orthonormal columns along which the rows vary most."""
    z = z - z.mean(axis=0)
    return np.linalg.eigh(z.T @ z)[1][:, ::-1][:, :count]


def cluster_by_kmeans(z: Array, count: int) -> NDArray[np.intp]:
    """Returns each row's k-means cluster, starting from equal slices along the principal axis."""
    z = z - z.mean(axis=0)
    axis = z[np.square(z).sum(axis=1).argmax()]
    for _ in range(3):  # Power iteration.
        axis = z.T @ (z @ axis)
        axis /= np.linalg.norm(axis) + 1e-30
    cluster = np.argsort(np.argsort(z @ axis, kind="stable")) * count // len(z)
    if not cluster.any():  # SciPy would read a single scalar centroid as a cluster count.
        return cluster
    # Unlike kmeans2, this drops an empty cluster without a warning.
    means, _ = vq.kmeans(z.astype(float), compute_centroids(z, cluster))
    return compute_squared_distances(z, means).argmin(axis=1)


def cluster_by_farthest_points(z: Array, count: int) -> NDArray[np.intp]:
    """Returns each row's cluster by farthest-first traversal (Gonzalez, 1985).

    The clusters have similar radii, whatever their sizes, so rare rows get clusters of their own.
    """
    nearest, distances = np.square(z - z.mean(axis=0)).sum(axis=1), []
    for _ in range(count):
        distances.append(np.square(z - z[nearest.argmax()]).sum(axis=1))
        nearest = np.min(distances, axis=0)
    return np.argmin(distances, axis=0)
