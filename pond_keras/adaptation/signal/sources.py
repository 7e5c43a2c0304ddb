"""Aligns sources that differ in orientation or in units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from pond_keras.adaptation.clustering import compute_centroids
from pond_keras.adaptation.signal.alignment import SensorAlignment
from pond_keras.adaptation.signal.config import SignalConfig
from pond_keras.adaptation.signal.moments import Moments, compute_levels
from pond_keras.adaptation.signal.rotations import (
    Device,
    is_distinct,
    list_devices,
    refine_matrix,
)
from pond_keras.data.glitches import estimate_valid_range, replace_glitches
from pond_keras.data.indexed import IndexedWindows
from pond_keras.data.sampling import sample_round_robin
from pond_keras.data.sensors import Layout
from pond_keras.utils.array_types import Array

_MAX_LOG_GAIN = 20  # A sensor that is further from the others is dead.


class SourceAligner:
    """Estimates the gains and rotations that match each source's class means to the others'.

    Attributes:
        alignments: One for each source, set by `fit`.
    """

    def __init__(self, config: SignalConfig) -> None:
        self.config = config

    def fit(self, data: IndexedWindows, layout: Layout, rng: np.random.Generator) -> Self:
        """Estimates `alignments` from a sample of each source's labelled windows."""
        width, classes = data.windows.shape[2], int(data.labels.max()) + 1
        alignments = [SensorAlignment.identity(width)] * (data.domains.max() + 1)
        self.alignments = tuple(alignments)
        sensors, devices, samples = layout.get_sensor_groups(width), list_devices(layout), []
        if len(sources := np.unique(data.domains)) < 2:
            return self
        levels = np.full((len(sources), classes, len(sensors), 2), np.nan)
        for source, class_levels in zip(sources, levels, strict=True):
            own = data[data.domains == source]
            own = own[
                sample_round_robin(own.labels, rng)[
                    : max(self.config.source_window_count, 4 * classes)
                ]
            ]
            x = own.windows.x
            x = replace_glitches(np, x, *estimate_valid_range(x))
            means = compute_centroids(compute_levels(x, sensors).reshape(len(x), -1), own.labels)
            class_levels[np.unique(own.labels)] = means.reshape(-1, len(sensors), 2)
            moments = [Moments.from_windows(x, device) for device in devices]
            samples.append([_ClassMoments.from_moments(each, own.labels) for each in moments])
        for source, logs in zip(sources, _estimate_log_gains(levels, self.config), strict=True):
            gains = np.ones(width)
            for sensor, log in zip(sensors, logs, strict=True):
                gains[sensor] = np.exp(log)
            alignments[source] = replace(alignments[source], gains=gains)
        for index, device in enumerate(devices):
            own_moments = [each[index] for each in samples]
            rotations = _estimate_rotations(device, own_moments, classes, self.config)
            for source, rotation in zip(sources, rotations, strict=True):
                alignments[source] = alignments[source].with_rotation(device.channels, rotation)
        self.alignments = tuple(alignments)
        return self

    def transform(self, data: IndexedWindows) -> IndexedWindows:
        """Returns the aligned sources."""
        return apply_alignments(data, self.alignments)


def apply_alignments(
    data: IndexedWindows,
    alignments: Sequence[SensorAlignment],
    unrotated_fraction: float = 0.0,
    rng: Any = None,
) -> IndexedWindows:
    """Returns the aligned sources. Their windows are computed when they are read.

    A random `unrotated_fraction` of the windows is rescaled, but not rotated.
    """
    if all(alignment.is_identity for alignment in alignments):
        return data
    unrotated = [np.diag(alignment.gains) for alignment in alignments]
    matrices = np.array([a.to_affine(np.zeros(1))[0] for a in alignments] + unrotated, np.float32)
    matrix_indices = data.domains
    if unrotated_fraction:
        is_unrotated = rng.random(len(data)) < unrotated_fraction
        matrix_indices = matrix_indices + len(alignments) * is_unrotated
    windows = data.windows._computed(
        lambda rows: data.windows.take(rows) @ matrices[matrix_indices[rows]], data.windows.channels
    )
    return replace(data, windows=windows)


def _estimate_log_gains(levels: Array, config: SignalConfig) -> Array:
    """Returns log gains `(sources, sensors)`, from `levels` `(sources, classes, sensors, 2)`."""
    levels = levels[:, ~np.isnan(levels).all(axis=(0, 2, 3))]
    offsets = np.nanmedian(levels - np.nanmean(levels, axis=0), axis=1)
    median_source = np.argsort(offsets[..., 0], axis=0)[len(offsets) // 2]
    logs = offsets[median_source, np.arange(len(median_source))] - offsets
    # A gain shifts both levels equally. Faster movement shifts only the level without gravity.
    is_large = (np.abs(logs) > np.log(config.source_min_gain_factor)).all(axis=2)
    is_gain = is_large & (np.ptp(logs, axis=2) < 1) & (np.abs(logs[..., 0]) < _MAX_LOG_GAIN)
    return np.where(is_gain, logs[..., 0], 0)


@dataclass(frozen=True)
class _ClassMoments:
    """One source's mean moments in each of its classes, and the variance of those means."""

    means: Moments
    classes: Array
    variance: float

    @classmethod
    def from_moments(cls, moments: Moments, labels: Array) -> "_ClassMoments":
        means = [
            compute_centroids(each.reshape(len(labels), -1), labels).reshape(-1, *each.shape[1:])
            for each in (moments.vectors, moments.matrix)
        ]
        classes, indices = np.unique(labels, return_inverse=True)
        residuals = moments.flatten() - Moments(*means).flatten()[indices]
        variance = np.square(residuals).sum(axis=1).mean() * len(classes) / len(labels)
        return cls(Moments(*means), classes, float(variance))

    def score(self, shared: Any, expected: Array, rotations: Array) -> Array:
        """Returns minus each rotation's error from the `shared` classes' `expected` means."""
        errors = np.square(self.means.rotate(rotations)[:, shared] - expected).sum(axis=2)
        return -errors.mean(axis=1) - self.variance


def _estimate_rotations(
    device: Device, sources: list[_ClassMoments], classes: int, config: SignalConfig
) -> list[Array]:
    """Returns each source's rotation, aligning them in order of distance from the medoid."""
    identity, grid = np.eye(len(device.channels)), device.create_grid()
    flat = np.full((len(sources), classes, sources[0].means.flatten().shape[1]), np.nan)
    for row, source in zip(flat, sources, strict=True):
        row[source.classes] = source.means.flatten()
    masked = np.ma.masked_invalid(flat)
    distances = np.ma.array([np.square(masked - row).sum(axis=2).mean(axis=1) for row in masked])
    order = np.argsort(
        distances[np.sqrt(distances).mean(axis=1).argmin()].filled(np.inf), kind="stable"
    )
    rotations = [identity] * len(sources)
    for aligned_count, index in enumerate(order[1:], start=1):
        own = sources[index]
        expected = np.ma.masked_invalid(flat[order[:aligned_count]]).mean(axis=0)[own.classes]
        shared = ~np.ma.getmaskarray(expected).any(axis=1)
        if shared.sum() < 2:  # Some rotation matches any one class.
            continue

        score = partial(own.score, shared, expected[shared].data)
        best = refine_matrix(grid[score(grid).argmax()], device.create_generators(), score, config)
        before, after = -score(np.array([identity, best]))
        limit = config.source_max_residual ** (1 if len(device.channels) > 3 else 2)
        if after < limit * before and is_distinct(best, identity):
            rotations[index], flat[index, own.classes] = best, own.means.rotate(best[None])[0]
    return rotations
