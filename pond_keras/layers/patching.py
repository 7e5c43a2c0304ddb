"""Patching (Nie et al. 2022)."""

import math
from typing import Any

import keras
from keras import ops

from pond_keras.saving.configs import Configurable, serializable


@serializable
class Patching(Configurable, keras.Layer):
    """Cuts `(batch, time, channels)` into `(batch, patches, size * channels)`.

    The end is padded with zeros, so that every time step lies in a patch.

    Args:
        size: Time steps in a patch.
        stride: Time steps from one patch to the next. Defaults to `size`.

    Example:
        >>> Patching(16, 8)(keras.Input((128, 3))).shape
        (None, 15, 48)
    """

    def __init__(self, size: int, stride: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = size
        self.stride = size if stride is None else stride
        if not 0 < self.stride <= size:
            raise ValueError(f"Expected 0 < stride <= size, got stride={stride} and size={size}.")

    def call(self, x: Any) -> Any:
        _, length, channels = x.shape
        _, patches, width = self.compute_output_shape(x.shape)
        # Shifted slices of whole strides, because the gradient of a gather is a slow scatter.
        spans = math.ceil(self.size / self.stride)
        blocks = patches + spans - 1
        x = ops.pad(x, [(0, 0), (0, blocks * self.stride - length), (0, 0)])
        x = ops.reshape(x, (-1, blocks, self.stride * channels))
        return ops.concatenate([x[:, i : i + patches] for i in range(spans)], axis=-1)[..., :width]

    def compute_output_shape(self, input_shape: Any) -> tuple[Any, int, int]:
        batch, length, channels = input_shape
        return (
            batch,
            max(0, math.ceil((length - self.size) / self.stride)) + 1,
            self.size * channels,
        )
