"""What the sources show of their signal, before any training."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.glitches import estimate_valid_range, replace_glitches
from pond_keras.data.sampling import create_rng, sample_round_robin
from pond_keras.data.sensors import Group, Layout
from pond_keras.data.windows import Windows, find_indices
from pond_keras.utils.array_types import Array

_SAMPLE_VALUES = 2**21
_SEGMENTS = 8


@dataclass(frozen=True)
class Traits:
    """Properties of the signal that augmentation, the encoders and adaptation go by.

    Attributes:
        devices: As in `Layout`.
        rings: As in `Layout`.
        centre: Each channel's typical value.
        reach: How far from it a sample can lie. One that is further is a glitch.
        level_spread: The deviation of the log amplitude within a class.
        speed_spread: The same of the log frequency.
        event_locked: Whether things happen at the same place in each window, as they do in one
            that was cut round a heartbeat.
    """

    devices: list[list[Group]] = field(default_factory=list)
    rings: list[Group] = field(default_factory=list)
    centre: list[float] | None = None
    reach: list[float] | None = None
    level_spread: float = 1.0
    speed_spread: float = 1.0
    event_locked: bool = False

    @classmethod
    def of(cls, sources: Windows) -> "Traits":
        """Of a sample of labelled windows."""
        _, length, width = sources.shape
        labels = find_indices(sources.y, sources.class_names)
        rows = sample_round_robin(labels, create_rng(0, "traits"))[
            : 16 + _SAMPLE_VALUES // (length * width)
        ]
        x, labels = np.nan_to_num(sources.take(rows)), labels[rows]
        centre, reach = estimate_valid_range(x)
        x = replace_glitches(np, x, centre, reach).astype(float)
        layout, variances = Layout.of(x, sources.channels), x.var(axis=1)
        slopes = np.square(np.diff(x, axis=1, prepend=x[:, :1])).mean(axis=1)
        sensors = [group for group in layout.get_sensor_groups(width) if variances[:, group].any()]
        powers, changes = (
            np.array([each[:, group].sum(axis=1) for group in sensors]).reshape(-1, len(x)).T
            for each in (variances, slopes)
        )
        floor = 1e-6 * powers.mean(axis=0)
        return cls(
            layout.devices,
            layout.rings,
            centre.tolist(),
            reach.tolist(),
            _spread(np.log(powers + floor) / 2, labels),
            _spread(np.log((changes + floor) / (powers + floor)) / 2, labels),
            _is_event_locked(x),
        )

    @property
    def limits(self) -> NDArray[np.float32] | None:
        """The centres and the reaches."""
        return None if self.reach is None else np.array([self.centre, self.reach], np.float32)

    @property
    def layout(self) -> Layout:
        return Layout(self.devices, self.rings)


def _spread(values: Array, labels: Array) -> float:
    spreads = [values[labels == label].std(axis=0) for label in np.unique(labels)]
    return float(np.mean(spreads)) if values.size else 0.0


def _is_event_locked(x: Array) -> bool:
    """Whether the place in a window explains a quarter of the variance of its energy."""
    count, length, _ = x.shape
    if length < 4 * _SEGMENTS:
        return False
    energy = np.square(x - x.mean(axis=1, keepdims=True)) / (x.var(axis=1, keepdims=True) + 1e-30)
    energy = energy[:, : length - length % _SEGMENTS].reshape(count, _SEGMENTS, -1).mean(axis=2)
    return bool(energy.mean(axis=0).var() > 0.25 * energy.var() + 0.01)
