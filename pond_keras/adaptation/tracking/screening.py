"""Screens windows for a change of mounting with the sources' mixture model, without the experts."""

from collections.abc import Iterator

import numpy as np

from pond_keras.adaptation.signal.gain import CONVERSIONS
from pond_keras.adaptation.signal.moments import (
    Mixture,
    Moments,
    compute_descriptors,
    get_moment_columns,
)
from pond_keras.adaptation.signal.rotations import list_devices
from pond_keras.adaptation.tracking.config import TrackingConfig
from pond_keras.data.sensors import Layout
from pond_keras.utils.array_types import Array

_LOG_GAINS = np.log([2, 1 / 2, 4, 1 / 4, *CONVERSIONS], dtype=np.float32)


class ChangeScreen:
    """A CUSUM test (Page, 1954) of aligned windows against a grid of rotations and gains."""

    def __init__(self, config: TrackingConfig, mixture: Mixture, layout: Layout) -> None:
        self.config, self.mixture, self.layout = config, mixture, layout

    def classify(self, x: Array, lost: Array) -> tuple[Array, Array]:
        """Returns each aligned window's likeliest component, and its log likelihood under that."""
        densities = self._compute_densities(x * ~lost, lost)[1]
        return densities.argmax(axis=1), densities.max(axis=1)

    def compute_votes(self, x: Array, lost: Array) -> Array:
        """Returns each aligned window's vote, from -1 to 1, for each change: `(changes, windows)`.

        Args:
            x: The aligned windows.
            lost: The mask of their imputed channels, which are ignored.
        """
        x, compute_densities = x * ~lost, self.mixture.compute_log_densities
        values, densities = self._compute_densities(x, lost)
        scores = [densities.max(axis=1)[None]]
        for columns, changed in self._iterate_changes(x, values, lost):
            others = densities - compute_densities(values[:, columns], columns)
            scores.append((others + compute_densities(changed, columns)).max(axis=2))
        return np.clip(
            (np.concatenate(scores) - scores[0]) / self.config.window_evidence_cap, -1, 1
        )

    def find_suspect_interval(self, votes: Array) -> slice | None:
        """Returns the interval with the most votes for one change, if they would pay for it."""
        totals = np.cumsum(np.pad(votes - self.config.screening_drift, [(0, 0), (1, 0)]), axis=1)
        rises = totals - np.minimum.accumulate(totals, axis=1)
        change, stop = np.unravel_index(rises.argmax(), rises.shape)
        if not rises[change, stop] > self.config.switch_penalty:
            return None
        return slice(int(totals[change, :stop].argmin()), int(stop))

    def _compute_densities(self, x: Array, lost: Array) -> tuple[Array, Array]:
        """Returns the descriptors, and each component's log density without the lost levels."""
        values = compute_descriptors(x, self.layout).astype(np.float32)
        is_lost = [lost[sensor].all() for sensor in self.layout.get_sensor_groups(len(lost))]
        columns = np.delete(np.arange(values.shape[1]), np.flatnonzero(np.repeat(is_lost, 2)))
        return values, self.mixture.compute_log_densities(values[:, columns], columns)

    def _iterate_changes(
        self, x: Array, values: Array, lost: Array
    ) -> Iterator[tuple[slice, Array]]:
        """Yields the columns of each sensor and device, and their values under each change."""
        for index, sensor in enumerate(self.layout.get_sensor_groups(len(lost))):
            if not lost[sensor].all():
                columns = slice(2 * index, 2 * index + 2)
                yield columns, values[:, columns] + _LOG_GAINS[:, None, None]
        moment_columns = get_moment_columns(self.layout, x.shape[2])
        for device, columns in zip(list_devices(self.layout), moment_columns, strict=True):
            yield columns, Moments.from_windows(x, device).rotate(device.create_grid())
