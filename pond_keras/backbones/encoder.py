"""What the encoders share."""

from collections.abc import Iterator, Sequence
from typing import Any

import keras
from keras import ops

from pond_keras.backbones.lean_layers import BatchNormalization
from pond_keras.layers.initializers import Glorot
from pond_keras.layers.precision import dtype_policy
from pond_keras.layers.seeds import layer_seeds
from pond_keras.saving.configs import Configurable


class Encoder(Configurable, keras.Layer):
    """An encoder that lays out its network once it knows the windows' shape.

    Args:
        seed: Seeds the initial weights.
        long_window: Past this many steps, an encoder takes longer strides, so that its cost stays
            near a short window's.
    """

    def __init__(self, seed: int | None = None, long_window: int = 256, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed = seed
        self.long_window = long_window

    def encode(self, x: Any, seeds: Iterator[int | None]) -> Any:
        """Applies the encoder's layers to the symbolic windows `x`."""
        raise NotImplementedError

    def build(self, input_shape: Any) -> None:
        x = keras.Input(input_shape[1:], dtype=self.compute_dtype)
        with dtype_policy(self.dtype_policy):
            self.network = keras.Model(x, self.encode(x, layer_seeds(self.seed)))

    def call(self, x: Any, training: bool | None = None) -> Any:
        return self.network(x, training=training)

    def compute_output_shape(self, input_shape: Any) -> tuple[Any, int]:
        return input_shape[0], self.network.output_shape[-1]


def dense(units: int, seeds: Iterator[int | None], **kwargs: Any) -> Any:
    """A dense layer, with the next seed."""
    return keras.layers.Dense(units, kernel_initializer=Glorot(next(seeds)), **kwargs)


def perceptron(x: Any, widths: Sequence[int], seeds: Iterator[int | None]) -> Any:
    """Standardizes descriptors of any scale, then applies dense layers with batch norm and ReLU."""
    x = BatchNormalization(center=False, scale=False)(x)
    for width in widths:
        layer = keras.layers.Dense(
            width, use_bias=False, kernel_initializer=Glorot(next(seeds), 0.5)
        )
        x = ops.relu(BatchNormalization()(layer(x)))
    return x


def pooled(features: Any) -> Any:
    """A backbone's output as float32 `(batch, width)`: averaged over time, if it has that axis."""
    features = ops.cast(features, "float32")
    return ops.mean(features, axis=1) if len(features.shape) == 3 else features
