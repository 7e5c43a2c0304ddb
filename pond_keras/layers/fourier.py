"""Learned low Fourier modes (He et al. 2023)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from pond_keras.layers.constants import Constant
from pond_keras.layers.initializers import Glorot
from pond_keras.saving.configs import Configurable, serializable


@serializable
class FourierModes(Configurable, keras.Layer):
    """Tapers windows, and mixes the channels of each low Fourier mode by a learned complex matrix.

    `(batch, time, channels)` becomes `(batch, 2, modes, channels)`: real and imaginary parts.

    Args:
        modes: How many, from the constant one up. A short window gives as many as it has.
        seed: Seeds the initial weights.

    Example:
        >>> FourierModes(16)(keras.Input((128, 3))).shape
        (None, 2, 16, 3)
    """

    def __init__(self, modes: int, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.modes = modes
        self.seed = seed

    def build(self, input_shape: Any) -> None:
        _, length, channels = input_shape
        modes, time = min(self.modes, length // 2 + 1), np.arange(length)
        # A product with a constant, because `ops.rfft` exports to ONNX files that don't load.
        angle = 2 * np.pi * np.arange(modes)[:, None] * time / length
        waves = np.stack([np.cos(angle), -np.sin(angle)]) / length**0.5
        taper = np.sin(np.pi * (time + 0.5) / length) ** 2
        self._waves = Constant(waves.astype("float32"))
        self._tapered = Constant((waves * taper).astype("float32"))
        self.kernel = self.add_weight(
            (2, modes, channels, channels), Glorot(self.seed, modes**0.5), name="kernel"
        )

    def call(self, x: Any) -> Any:
        spectrum = ops.einsum("btc,pmt->bpmc", x, ops.cast(self._tapered.value, x.dtype))
        real, imaginary = ops.unstack(ops.convert_to_tensor(self.kernel))
        product = ops.stack([ops.stack([real, imaginary]), ops.stack([-imaginary, real])])
        return ops.einsum("bpmc,pqmcd->bqmd", spectrum, product)

    def invert(self, modes: Any) -> Any:
        """The windows that are the sum of these modes' waves."""
        return ops.einsum("bpmc,pmt->btc", modes, ops.cast(self._waves.value, modes.dtype))
