"""Estimates each sensor's gain from its signal levels."""

from dataclasses import replace
from typing import Self

import numpy as np

from pond_keras.adaptation.signal.alignment import SensorAlignment
from pond_keras.adaptation.signal.config import SignalConfig
from pond_keras.adaptation.signal.moments import Mixture, compute_levels
from pond_keras.adaptation.signal.sampling import Sample
from pond_keras.data.sensors import Layout
from pond_keras.utils.array_types import Array

_PREFIXES = {1000.0: "a unit a thousand times smaller", 0.001: "a unit a thousand times larger"}

CONVERSIONS = {
    9.80665: "m/s² for g",
    1 / 9.80665: "g for m/s²",
    180 / np.pi: "deg/s for rad/s",
    np.pi / 180: "rad/s for deg/s",
} | _PREFIXES
"""The likeliest changes of a triaxial sensor's unit, by their factor."""

MISFIT_REASON = "is unlike the sources'"
"""The fault of a sensor that no gain fits to the sources."""

_LOG_GAIN_GRID = np.linspace(-12, 12, 241)


class GainEstimator:
    """Finds the gains under which the sensors' levels are jointly likeliest.

    A quiet gyroscope beside a quiet accelerometer is therefore a person at rest, not another unit.

    Args:
        config: The settings.
        mixture: The model of the sources' levels and moments.
        layout: The sources' sensors.
    """

    def __init__(self, config: SignalConfig, mixture: Mixture, layout: Layout) -> None:
        self.config, self.mixture, self.layout = config, mixture, layout

    def fit(self, sample: Sample, present: Array) -> Self:
        """Measures the levels of each sensor that has a channel in the mask `present`."""
        self.sensors, self.weights = self.layout.get_sensor_groups(len(present)), sample.weights
        groups = [[channel for channel in sensor if present[channel]] for sensor in self.sensors]
        self.levels = {i: compute_levels(sample.x, [g])[:, 0] for i, g in enumerate(groups) if g}
        return self

    def predict(self, alignment: SensorAlignment) -> SensorAlignment:
        """Returns `alignment` with the likeliest gains, by two passes of coordinate ascent."""
        gains, densities = np.ones(len(alignment.gains)), dict.fromkeys(self.levels, np.zeros(1))
        for index in [*self.levels, *self.levels]:
            others = sum(each for other, each in densities.items() if other != index)
            log_gain = self._estimate_log_gain(index, np.asarray(others))
            densities[index] = self._compute_log_densities(index, np.array([log_gain]))[0]
            is_large = abs(log_gain) > np.log(self.config.min_gain_factor)
            gains[self.sensors[index]] = np.exp(log_gain) if is_large else 1
        return replace(alignment, gains=gains)

    def exclude_misfit(self, alignment: SensorAlignment) -> SensorAlignment:
        """Returns `alignment` without the sensor whose levels contradict the others', if any."""
        indices = [i for i in self.levels if alignment.present[self.sensors[i]].any()]
        distances = np.zeros((len(indices), len(self.weights), len(self.mixture.means)))
        for row, index in enumerate(indices):
            levels = self.levels[index] + np.log(alignment.gains[self.sensors[index][0]])
            distances[row] = self.mixture.compute_distances(levels, _get_level_columns(index))
        total = distances.sum(axis=0)
        misfits = (total.min(axis=1) - (total - distances).min(axis=2)) @ self.weights
        if misfits.max() <= self.config.max_level_misfit:
            return alignment
        sensor = self.sensors[indices[misfits.argmax()]]
        return alignment.with_faults(dict.fromkeys(sensor, MISFIT_REASON))

    def _estimate_log_gain(self, index: int, other_densities: Array) -> float:
        """Returns one sensor's maximum a posteriori log gain, given the other sensors'."""
        conversions = CONVERSIONS if self.sensors[index] in self.layout.triples else _PREFIXES
        preferred = -np.log([1, *conversions])
        log_gains = np.concatenate([preferred, _LOG_GAIN_GRID])
        densities = self._compute_log_densities(index, log_gains) + other_densities
        columns = _get_level_columns(index)
        means, variances = self.mixture.means[:, columns], self.mixture.variances[:, columns]
        offset = self.weights @ self.levels[index][:, 1] - means[:, 1].mean()
        penalties = np.square(offset + log_gains) / (means[:, 1].var() + variances[:, 1].mean())
        scores = densities.max(axis=2) @ self.weights - self.config.level_prior_weight * penalties
        scores[: len(preferred)] += self.config.conversion_tolerance
        return float(log_gains[scores.argmax()])

    def _compute_log_densities(self, index: int, log_gains: Array) -> Array:
        """Returns one sensor's under each gain, `(gains, windows, components)`."""
        levels = self.levels[index] + log_gains[:, None, None]
        return self.mixture.compute_log_densities(levels, _get_level_columns(index))


def _get_level_columns(sensor_index: int) -> slice:
    return slice(2 * sensor_index, 2 * sensor_index + 2)
