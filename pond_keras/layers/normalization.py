"""Scaling of channels: by each window's own statistics, or by the training data's."""

from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from pond_keras.data.glitches import replace_glitches
from pond_keras.saving.configs import Configurable, serializable
from pond_keras.utils.array_types import Array


def mean_and_scale(x: Any, epsilon: float = 1e-4) -> tuple[Any, Any]:
    """Each window's mean and deviation over time, as float32 `(batch, 1, channels)`."""
    x = ops.cast(x, "float32")
    mean = ops.mean(x, axis=1, keepdims=True)
    return mean, ops.sqrt(ops.mean(ops.square(x - mean), axis=1, keepdims=True) + epsilon)


@serializable
class InstanceNormalization(Configurable, keras.Layer):
    """Gives each channel of each window zero mean and unit variance over time.

    The input and output are `(batch, time, channels)`.

    Args:
        return_statistics: Also return what was removed: the means and log deviations,
            `(batch, 2 * channels)`. An accelerometer's mean is gravity, which tells the posture.
        epsilon: Added to the variance.

    Example:
        >>> x, statistics = InstanceNormalization(return_statistics=True)(keras.Input((128, 6)))
    """

    def __init__(self, return_statistics: bool = False, epsilon: float = 1e-4, **kwargs: Any):
        # Raw samples may not fit in 16 bits, so only the output is cast.
        super().__init__(**kwargs | {"autocast": False})
        self.return_statistics = return_statistics
        self.epsilon = epsilon

    def call(self, x: Any) -> Any:
        mean, scale = mean_and_scale(x, self.epsilon)
        normalized = ops.cast((ops.cast(x, "float32") - mean) / scale, self.compute_dtype)
        if not self.return_statistics:
            return normalized
        statistics = ops.concatenate([mean, ops.log(scale)], axis=-1)[:, 0]
        return normalized, ops.cast(statistics, self.compute_dtype)


@serializable
class Standardization(keras.Layer):
    """Scales each channel by the training data's mean and deviation, whatever its unit.

    `keras.layers.Normalization` bakes its statistics into compiled code, and floors the deviation
    at a fixed value, which silences a channel measured in small units.

    Attributes:
        limits: If set, each channel's centre and reach. A sample out of reach is a glitch, and
            is replaced by its channel's mean in that window.
    """

    def __init__(self, dtype: Any = "float32", **kwargs: Any) -> None:
        super().__init__(dtype=dtype, **kwargs)
        self.limits: NDArray[np.float32] | None = None

    def build(self, input_shape: Any) -> None:
        self.mean = self.add_weight(input_shape[-1:], "zeros", trainable=False, name="mean")
        self.scale = self.add_weight(input_shape[-1:], "ones", trainable=False, name="scale")

    def adapt(self, chunks: Iterable[Array]) -> None:
        """Sets the statistics from arrays of shape `(windows, time, channels)`."""
        if (limits := self.limits) is not None:
            chunks = (replace_glitches(np, x, *limits) for x in chunks)
        parts = [
            (x[..., 0].size, x.mean((0, 1), np.float64), x.var((0, 1), np.float64)) for x in chunks
        ]
        sizes, means, variances = map(np.array, zip(*parts, strict=True))
        mean = np.average(means, axis=0, weights=sizes)
        scale = np.sqrt(np.average(variances + (means - mean) ** 2, axis=0, weights=sizes))
        constant = scale <= 1e-7 * np.abs(mean)
        self.mean.assign(mean.astype("float32"))
        self.scale.assign(np.where(constant, 1.0, scale).astype("float32"))

    def call(self, x: Any) -> Any:
        if self.limits is not None:
            x = replace_glitches(ops, x, *map(ops.array, self.limits))
        return self.scaled(x)

    def scaled(self, x: Any) -> Any:
        """Of windows that are known to hold no glitch."""
        return (x - self.mean) / self.scale
