"""Detects channels that are stuck, saturated, dead or out of range."""

from typing import Self

import numpy as np

from pond_keras.adaptation.signal.config import SignalConfig
from pond_keras.data.sensors import Group
from pond_keras.data.traits import Traits
from pond_keras.utils.array_types import Array

_REASONS = ("is stuck", "is saturated", "is dead", "is far outside the sources' range")


def compute_symptoms(x: Array, sensors: list[Group]) -> Array:
    """Returns each channel's indicator of each fault, `(faults, channels)`.

    These are its fraction of constant windows, its fraction of samples at its extremes, and the log
    factors by which it moves less, and is larger, than the other channels of its sensor.
    """
    constant = np.ptp(x, axis=1) == 0
    # A motionless device is not faulty.
    moving = ~constant.all(axis=1)
    if not moving.any():
        return np.zeros((len(_REASONS), x.shape[2]))
    x, constant = x[moving], constant[moving]
    clipped = (x == x.max(axis=(0, 1))) | (x == x.min(axis=(0, 1)))
    motion = np.log(x.std(axis=1, dtype=float).mean(axis=0) + 1e-30)
    size = np.log(np.square(x, dtype=float).mean(axis=(0, 1)) + 1e-60) / 2
    motion_deficit, size_excess = np.zeros((2, x.shape[2]))
    for sensor in (sensor for sensor in sensors if len(sensor) > 1):
        for channel in sensor:
            others = [other for other in sensor if other != channel]
            motion_deficit[channel] = np.median(np.exp(motion[others] - motion[channel]))
            size_excess[channel] = size[channel] - size[others].max()
    motion_deficit = np.log(np.maximum(motion_deficit, 1))
    return np.array(
        [constant.mean(axis=0), clipped.mean(axis=(0, 1)), motion_deficit, size_excess.clip(0)]
    )


class ChannelFaultDetector:
    """Finds channels that are stuck, saturated, dead or far outside the sources' range."""

    def __init__(self, config: SignalConfig) -> None:
        self.config = config

    def fit(self, symptoms: Array, traits: Traits) -> Self:
        """Sets the thresholds from the sources' `compute_symptoms`."""
        config = self.config
        factors = np.log([config.dead_channel_factor, config.out_of_range_factor])
        margins = np.r_[config.stuck_margin, config.saturation_margin, factors]
        self.thresholds, self.traits = symptoms + margins[:, None], traits
        return self

    def predict(self, x: Array) -> dict[int, str]:
        """Returns the fault of each faulty channel of raw windows, by channel index."""
        found = (
            compute_symptoms(x, self.traits.layout.get_sensor_groups(x.shape[2])) > self.thresholds
        )
        offsets = np.median(np.abs(x.mean(axis=1) - np.array(self.traits.centre)), axis=0)
        amplitudes = np.maximum(offsets, np.median(x.std(axis=1), axis=0))
        found[-1] &= amplitudes > self.config.out_of_range_fraction * np.array(self.traits.reach)
        return {int(c): _REASONS[found[:, c].argmax()] for c in np.flatnonzero(found.any(axis=0))}
