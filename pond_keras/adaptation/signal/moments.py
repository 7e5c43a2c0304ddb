"""A mixture model of the sources' levels and moments, which scores rotations without the experts.

A window's moments rotate with the sensor, so they are computed once. Its levels are invariant to
rotation, and a gain only adds to them.
"""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from pond_keras.adaptation.clustering import cluster_by_kmeans
from pond_keras.adaptation.signal.config import SignalConfig
from pond_keras.adaptation.signal.rotations import Device, list_devices
from pond_keras.data.sensors import Group, Layout
from pond_keras.utils.array_types import Array


@dataclass(frozen=True)
class Moments:
    """The moments of one device in each window, normalized so that no gain changes them.

    Attributes:
        vectors: The mean and the skewness, `(windows, 2, channels)`.
        matrix: The covariance, plus the antisymmetric covariance with the derivative, which
            distinguishes a movement from its reflection. `(windows, channels, channels)`.
    """

    vectors: Array
    matrix: Array

    @classmethod
    def from_windows(cls, x: Array, device: Device) -> "Moments":
        x = to_channel_major(x[..., device.channels]).astype(float)
        count, length, _ = x.shape

        def compute_norms(signal: Array) -> Array:
            """Returns the RMS norm of each channel's sensor, `(windows, 1, channels)`."""
            power = np.einsum("ntc,ntc->nc", signal, signal).reshape(count, len(device.sensors), -1)
            norms = np.sqrt(power.sum(axis=2) / length) + 1e-30
            return norms.repeat(power.shape[2], axis=1)[:, None]

        mean = x.mean(axis=1, keepdims=True)
        motion = x - mean
        motion /= compute_norms(motion)
        slope = np.diff(motion, axis=1, prepend=motion[:, :1])
        lagged = motion.swapaxes(1, 2) @ slope / compute_norms(slope)
        matrix = motion.swapaxes(1, 2) @ motion + (lagged - lagged.swapaxes(1, 2)) / 2
        skew = np.einsum("ntc,ntc->nt", motion, motion)[:, None] @ motion / length
        skew /= 1 + np.linalg.norm(skew, axis=2, keepdims=True)
        return cls(np.concatenate([mean / compute_norms(x), skew], axis=1), matrix / length)

    def rotate(self, rotations: Array) -> Array:
        """Returns the flattened moments under each rotation, `(rotations, windows, values)`."""
        count, width, _ = self.matrix.shape
        rotations = rotations.astype(np.float32)
        vectors = self.vectors.reshape(-1, width).astype(np.float32) @ rotations
        half = self.matrix.reshape(-1, width).astype(np.float32) @ rotations
        half = half.reshape(len(rotations), count, width, width).swapaxes(2, 3)
        matrix = half.reshape(len(rotations), -1, width) @ rotations
        return np.concatenate(
            [each.reshape(len(rotations), count, -1) for each in (vectors, matrix)], 2
        )

    def flatten(self) -> Array:
        return self.rotate(np.eye(self.matrix.shape[1])[None])[0]


def to_channel_major(x: Array) -> Array:
    """Returns equal windows whose time axis is contiguous, which NumPy reduces much faster."""
    return np.ascontiguousarray(x.swapaxes(1, 2)).swapaxes(1, 2)


def compute_levels(x: Array, sensors: list[Group]) -> Array:
    """Returns the log RMS of each sensor's signal and of its motion, `(windows, sensors, 2)`."""
    x, length = np.asarray(to_channel_major(x), float), x.shape[1]
    means = x.mean(axis=1, keepdims=True)
    motion = x - means
    variances = np.einsum("ntc,ntc->nc", motion, motion) / length
    powers = np.stack([variances + means[:, 0] ** 2, variances], axis=2)
    powers = np.stack([powers[:, sensor].mean(axis=1) for sensor in sensors], axis=1)
    return np.log(powers + 1e-8 * powers[..., :1].mean(axis=0) + 1e-60) / 2


def compute_descriptors(x: Array, layout: Layout) -> Array:
    """Returns the inputs of a `Mixture`: each window's levels, then each device's moments."""
    levels = compute_levels(x, layout.get_sensor_groups(x.shape[2])).reshape(len(x), -1)
    return np.hstack(
        [levels, *(Moments.from_windows(x, device).flatten() for device in list_devices(layout))]
    )


def get_moment_columns(layout: Layout, width: int) -> list[slice]:
    """Returns the columns of each device's moments in `compute_descriptors`."""
    sizes = [len(device.channels) * (len(device.channels) + 2) for device in list_devices(layout)]
    edges = np.cumsum([2 * len(layout.get_sensor_groups(width)), *sizes])
    return [slice(*pair) for pair in itertools.pairwise(edges)]


@dataclass(frozen=True)
class Mixture:
    """A few diagonal Gaussians for each class, over the result of `compute_descriptors`."""

    means: Array
    variances: Array
    classes: Array

    @classmethod
    def fit(cls, values: Array, labels: Array, config: SignalConfig) -> "Mixture":
        """Returns the mixture of k-means clusters, with variances shrunk toward their class's."""
        floor, names = config.mixture_variance_floor * values.var(axis=0) + 1e-3, np.unique(labels)
        components = []
        for label in names:
            own = values[labels == label]
            spread = own.var(axis=0) + floor
            cluster = cluster_by_kmeans(
                own / np.sqrt(spread), max(2, config.mixture_component_count // len(names))
            )
            for members in (own[cluster == each] for each in np.unique(cluster)):
                components.append((members.mean(axis=0), (members.var(axis=0) + spread) / 2, label))
        return cls(*map(np.array, zip(*components, strict=True)))

    def compute_distances(self, values: Array, columns: Any) -> Array:
        """Returns half the squared Mahalanobis distance to each component, in some columns."""
        means, variances = self.means[:, columns], self.variances[:, columns]
        return (np.square(values[:, None] - means) / variances).sum(axis=2) / 2

    def compute_log_densities(self, values: Array, columns: Any) -> Array:
        """Returns each component's log density in some columns, `(..., components)`."""
        means, variances = (
            a[:, columns].astype(values.dtype) for a in (self.means, self.variances)
        )
        constant = (means**2 / variances + np.log(variances)).sum(axis=1)
        return values @ (means / variances).T - (values**2 @ (1 / variances).T + constant) / 2
