"""Fixed descriptors of a window: its moments, its spectra and its course in time."""

from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from pond_keras.layers import Patching
from pond_keras.layers.constants import Constant
from pond_keras.layers.normalization import mean_and_scale
from pond_keras.saving.configs import Configurable, serializable
from pond_keras.utils.array_types import Array


@serializable
class Descriptors(Configurable, keras.Layer):
    """The descriptors of `SpectralEncoder`, which explains the arguments.

    A window that is longer than `frame` averages its frames' spectra.
    """

    def __init__(
        self, bands: int, frame: int = 256, envelope: int = 0, segments: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.bands = bands
        self.frame = frame
        self.envelope = envelope
        self.segments = segments

    def build(self, input_shape: Any) -> None:
        _, length, channels = input_shape
        frame = min(length, self.frame)
        self.frames = Patching(frame, dtype="float32")
        self.frames.build(input_shape)
        frequencies = np.arange(1, max(frame // 2, 1) + 1)
        self._fourier = Constant(_fourier(frame, frequencies))
        band = np.floor(self.bands * np.log(frequencies + 0.5) / np.log(frequencies[-1] + 1))
        self._banding = Constant(
            np.tile(band[:, None] == np.unique(band), (2, 1)).astype("float32")
        )
        self._pairs = Constant(
            np.flatnonzero(np.triu(np.ones((channels, channels)), 1)).astype("int32")
        )
        if self.envelope:
            self._slow_fourier = Constant(
                _fourier(4 * self.envelope, np.arange(1, self.envelope + 1))
            )

    def call(self, x: Any) -> Any:
        _, length, channels = x.shape
        mean, scale = mean_and_scale(x)
        z = (x - mean) / scale
        level = ops.log(scale[:, 0])
        squares = ops.square(z)
        slope = z - ops.concatenate([z[:, :1], z[:, :-1]], axis=1)
        slope = slope / mean_and_scale(slope)[1]
        descriptors = [
            mean[:, 0],
            level,
            level - ops.mean(level, axis=1, keepdims=True),
            ops.mean(squares * z, axis=1),
            ops.log(ops.mean(ops.square(squares), axis=1) + 0.1),
            ops.mean(ops.square(slope) * slope, axis=1),
            self._band_power(z),
        ]
        if channels > 1:
            products = ops.matmul(ops.transpose(z, (0, 2, 1)), z) / length
            descriptors.append(
                ops.take(ops.reshape(products, (-1, channels**2)), self._pairs.value, 1)
            )
        if self.envelope:
            descriptors.append(self._envelope_power(z))
        if self.segments and length <= self.frame:
            descriptors.append(_flat(_segment_means(z, self.segments)))
        return ops.concatenate(descriptors, axis=-1)

    def _band_power(self, z: Any) -> Any:
        frames, channels = self.frames(z), z.shape[2]
        frames = ops.reshape(frames, (-1, frames.shape[1], self.frames.size, channels))
        power = ops.square(ops.matmul(ops.transpose(frames, (0, 1, 3, 2)), self._fourier.value))
        whole = _flat(ops.log(ops.matmul(ops.mean(power, axis=1), self._banding.value) + 1e-3))
        if not self.segments or frames.shape[1] == 1:
            return whole
        return ops.concatenate(
            [whole, self._phase_power(ops.matmul(power, self._banding.value))], axis=1
        )

    def _phase_power(self, power: Any) -> Any:
        """The spectra of an event's start, middle and end, however long it lasts."""
        _, frames, channels, bands = power.shape
        loudness = (ops.sum(power, axis=(2, 3)) + 1e-24) ** 0.25  # At 0 it has no gradient.
        loudness = loudness / (ops.sum(loudness, axis=1, keepdims=True) + 1e-9)
        done = ops.matmul(loudness, (np.tri(frames).T - np.eye(frames) / 2).astype("float32"))
        middles = np.linspace(0, 1, 4, dtype="float32")[:, None]
        weights = (
            ops.relu(1 - 3 * ops.abs(ops.subtract(done[:, None], middles))) * loudness[:, None]
        )
        levels = ops.reshape(ops.log(power + 1e-5), (-1, frames, channels * bands))
        return _flat(ops.matmul(weights, levels) / (ops.sum(weights, 2, keepdims=True) + 1e-6))

    def _envelope_power(self, z: Any) -> Any:
        """How often impacts repeat, whichever resonance they ring."""
        envelope = _segment_means(ops.abs(z), 4 * self.envelope)
        envelope = envelope - ops.mean(envelope, axis=1, keepdims=True)
        spectrum = ops.matmul(ops.transpose(envelope, (0, 2, 1)), self._slow_fourier.value)
        cosines, sines = ops.split(ops.square(spectrum), 2, axis=2)
        return _flat(ops.log(cosines + sines + 1e-4))


def _fourier(length: int, frequencies: Array) -> NDArray[np.float32]:
    """A tapered transform as a matrix, because `ops.rfft` exports to ONNX files that don't load."""
    time = np.arange(length)[:, None]
    angle = 2 * np.pi * time * frequencies / length
    taper = np.sin(np.pi * (time + 0.5) / length) / length
    return (np.hstack([np.cos(angle), np.sin(angle)]) * taper).astype("float32")


def _segment_means(x: Any, segments: int) -> Any:
    _, length, channels = x.shape
    size = -(-length // segments)
    x = ops.pad(x, [(0, 0), (0, size * segments - length), (0, 0)])
    return ops.mean(ops.reshape(x, (-1, segments, size, channels)), axis=2)


def _flat(x: Any) -> Any:
    return ops.reshape(x, (-1, x.shape[1] * x.shape[2]))
