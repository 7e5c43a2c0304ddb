"""A convolutional encoder."""

from collections.abc import Iterator, Sequence
from typing import Any

import keras
from keras import ops

from pond_keras.backbones.encoder import Encoder
from pond_keras.backbones.lean_layers import BatchNormalization, Dropout
from pond_keras.layers import Patching
from pond_keras.layers.initializers import Glorot
from pond_keras.saving.configs import serializable


@serializable
class ConvEncoder(Encoder):
    """Blocks of convolution, batch norm and ReLU, then the mean over time.

    On long windows a strided first block widens its stride, to leave about 64 steps.

    Args:
        filters: Of each block.
        kernel_sizes: Of each block.
        strides: Of each block.
        envelope: Also feed in each channel's log distance from its mean, which shows faint motion.
        max_pool: Halve the time steps in each block, keeping the larger of each pair.
        dropout: After the first block.

    Example:
        >>> ConvEncoder((128, 256, 128), (8, 5, 3), (1, 1, 1))(keras.Input((128, 3))).shape
        (None, 128)
    """

    def __init__(
        self,
        filters: Sequence[int] = (32, 48, 64, 64),
        kernel_sizes: Sequence[int] = (5, 5, 5, 3),
        strides: Sequence[int] = (2, 2, 2, 1),
        envelope: bool = True,
        max_pool: bool = False,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not len(filters) == len(kernel_sizes) == len(strides):
            raise ValueError(
                "Expected as many filters as kernel sizes and strides, "
                f"got {filters}, {kernel_sizes} and {strides}."
            )
        self.filters = tuple(filters)
        self.kernel_sizes = tuple(kernel_sizes)
        self.strides = tuple(strides)
        self.envelope = envelope
        self.max_pool = max_pool
        self.dropout = dropout

    def encode(self, x: Any, seeds: Iterator[int | None]) -> Any:
        sizes, strides = list(self.kernel_sizes), list(self.strides)
        if self.envelope:
            distance = ops.abs(x - ops.mean(x, axis=1, keepdims=True))
            x = ops.concatenate([x, (ops.log(distance + 0.05) + 1) / 2], axis=-1)
        if x.shape[1] > self.long_window and strides[0] > 1:
            # As patches, because TensorFlow is very slow at the gradient of a long kernel.
            stride = x.shape[1] // 64
            x, sizes[0], strides[0] = Patching(2 * stride, stride)(x), 1, 1
        blocks = zip(self.filters, sizes, strides, strict=True)
        for block, (filters, size, stride) in enumerate(blocks):
            convolution = keras.layers.Conv1D(
                filters,
                size,
                stride,
                "same",
                use_bias=False,
                kernel_initializer=Glorot(next(seeds), 0.6),
            )
            x = BatchNormalization()(convolution(x))
            # Pooling first gives the same result, and leaves the ReLU half the work.
            x = ops.relu(_larger_of_pairs(x) if self.max_pool and x.shape[1] > 1 else x)
            if self.dropout and block == 0:
                x = Dropout(self.dropout)(x)
        return ops.mean(x, axis=1)


def _larger_of_pairs(x: Any) -> Any:
    """`MaxPooling1D(2)`, whose own gradient on JAX takes as long as the rest of a CPU's step."""
    _, length, width = x.shape
    pairs = ops.reshape(x[:, :-1] if length % 2 else x, (-1, length // 2, 2 * width))
    first, second = ops.split(pairs, 2, axis=-1)
    return first + ops.relu(second - first)
