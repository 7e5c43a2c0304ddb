"""Data augmentation that simulates differences between people or machines."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.glitches import replace_glitches
from pond_keras.data.traits import Traits

Array = NDArray[np.float32]

_SPEED, _ROTATION, _MIXING, _GAIN, _OFFSET = 0.15, 0.3, 0.1, 0.15, 0.15
_SHIFT, _LOCKED_SHIFT = 0.25, 0.02  # Fractions of a window's length.
_TYPICAL_LEVEL_SPREAD, _TYPICAL_SPEED_SPREAD = 0.25, 0.1


@dataclass(frozen=True)
class Augmentation:
    """Changes the timing, orientation, gain and offset of windows.

    It runs in NumPy, so that one seed gives the same batches on every backend. If amplitude or
    speed varies little within a class, it may be discriminative, and is perturbed less.

    Attributes:
        strength: Scales every perturbation. 0 disables them.
        mean: Each channel's mean in the training data.
        scale: Each channel's standard deviation in the training data.
        traits: The signal traits of the training data.
        outages: The fraction of windows in which a sensor or a channel is set to its mean.
    """

    strength: float
    mean: Array
    scale: Array
    traits: Traits = field(default_factory=Traits)
    outages: float = 0.0

    def __call__(self, x: Array, rng: np.random.Generator) -> Array:
        if (limits := self.traits.limits) is not None:  # Before they mix into other channels.
            x = replace_glitches(np, x, *limits)
        if not self.strength:
            return x
        # Some windows are barely perturbed, in case the classes differ in these properties.
        strength = self.strength * rng.uniform(0, 1.7, (len(x), 1, 1))
        matrix, offset = self.sample_transforms(strength, rng)
        if self.outages:
            channel_mask = self._sample_channel_mask(len(x), rng)
            matrix, offset = matrix * channel_mask, np.where(channel_mask, offset, self.mean)
        spread = _SPEED * min(1, self.traits.speed_spread / _TYPICAL_SPEED_SPREAD)
        x = self._warp_time(x, np.exp(spread * strength[:, 0] * rng.normal(size=(len(x), 1))), rng)
        return x @ matrix + offset

    def sample_transforms(
        self, strength: NDArray[np.float64], rng: np.random.Generator
    ) -> list[Array]:
        """Returns a random channel matrix and offset for each `strength`, `(count, 1, 1)`."""
        count, channels = len(strength), len(self.mean)

        def sample_noise(*shape: int) -> NDArray[np.float64]:
            return strength * rng.standard_normal((count, *shape))

        level = min(1, self.traits.level_spread / _TYPICAL_LEVEL_SPREAD)
        crosstalk = level * _MIXING * sample_noise(channels, channels) * min(1, 3 / channels) ** 0.5
        gains = np.exp(level * _GAIN * (sample_noise(1, channels) + sample_noise(1, 1)))
        mixing = (np.eye(channels) + crosstalk) * gains * self.scale / self.scale[:, None]
        offset = (self.mean - self.mean @ mixing)[:, None]
        offset += _OFFSET * sample_noise(1, channels) * self.scale
        rotations = np.tile(np.eye(channels), (count, 1, 1))
        for device in self.traits.devices:
            skew = _ROTATION * sample_noise(3, 3)
            skew = (skew - skew.swapaxes(1, 2)) / 8**0.5
            rotation = np.linalg.solve(np.eye(3) - skew, np.eye(3) + skew)  # Cayley's transform
            for axes in device:
                rotations[:, np.c_[axes], axes] = rotation
        return [(rotations @ mixing).astype(np.float32), offset.astype(np.float32)]

    def _sample_channel_mask(self, count: int, rng: np.random.Generator) -> NDArray[np.bool_]:
        """Returns a mask of the channels without an outage, `(count, 1, channels)`."""
        channels = np.arange(len(self.mean))
        sensors = np.array(
            [np.isin(channels, s) for s in self.traits.layout.get_sensor_groups(len(channels))]
        )
        dropped = np.eye(len(channels), dtype=bool)[rng.integers(len(channels), size=count)]
        if len(sensors) > 1:
            sensor_mask = sensors[rng.integers(len(sensors), size=count)]
            dropped = np.where(rng.random((count, 1)) < 0.7, sensor_mask, dropped)
        dropped &= (rng.random((count, 1)) < self.outages) & (len(channels) > 1)
        return ~dropped[:, None]

    def _warp_time(self, x: Array, speed: NDArray[np.float64], rng: np.random.Generator) -> Array:
        """Shifts each window in time and resamples it at `speed`, with reflection padding."""
        count, length, channels = x.shape
        # Resampling blurs the highest frequencies, so half of the windows keep their speed.
        speed = np.where(rng.random((count, 1)) < 0.5, speed, 1)
        shift = _LOCKED_SHIFT if self.traits.event_locked else _SHIFT
        middle = length * (0.5 + rng.uniform(-shift, shift, (count, 1)))
        time = np.rint(middle + (np.arange(length) - length / 2) * speed)
        last = max(length - 1, 1)
        time = np.minimum(last - np.abs(time.astype(np.intp) % (2 * last) - last), length - 1)
        return x.reshape(-1, channels).take(time + length * np.arange(count)[:, None], axis=0)
