"""An encoder that learns which filters to measure the energy of."""

from collections.abc import Iterator, Sequence
from typing import Any

from keras import ops

from pond_keras.backbones.encoder import Encoder, dense, perceptron
from pond_keras.layers import Patching
from pond_keras.saving.configs import serializable


@serializable
class FilterBankEncoder(Encoder):
    """The log energy and the skew behind learned filters, and the channels' means, into an MLP.

    Args:
        filters: How many. Each spans all channels.
        kernel_size: Time steps in a filter. Long windows get longer filters and strides.
        stride: Time steps between a filter's outputs.
        units: The MLP's widths.

    Example:
        >>> FilterBankEncoder()(keras.Input((128, 3))).shape
        (None, 128)
    """

    def __init__(
        self,
        filters: int = 96,
        kernel_size: int = 9,
        stride: int = 3,
        units: Sequence[int] = (128,),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filters = filters
        self.kernel_size = kernel_size
        self.stride = stride
        self.units = tuple(units)

    def encode(self, x: Any, seeds: Iterator[int | None]) -> Any:
        stretch = x.shape[1] // 128 if x.shape[1] > self.long_window else 1
        mean = ops.mean(x, axis=1, keepdims=True)
        patches = Patching(self.kernel_size * stretch, self.stride * stretch)(x - mean)
        bank = dense(self.filters, seeds, use_bias=False)
        outputs = ops.cast(bank(patches), "float32")
        squares = ops.square(outputs)
        energy = ops.mean(squares, axis=1) + 1e-4
        skew = ops.mean(squares * outputs, axis=1) * ops.rsqrt(energy) / energy
        descriptors = [ops.cast(mean[:, 0], "float32"), ops.log(energy), skew]
        return perceptron(ops.concatenate(descriptors, axis=-1), self.units, seeds)
