"""The router of a mixture of experts."""

import math
from typing import Any

import keras
from keras import ops

from pond_keras.saving.configs import serializable


@serializable
class MoERouter(keras.Layer):
    """Averages the experts' outputs, with weights that are a softmax of a linear map of the input.

    Call it on `[x, outputs]`, of shapes `(batch, ...)` and `(batch, experts, units)`; it returns
    `(batch, units)`. It starts as an even average.

    Example:
        >>> MoERouter()([keras.Input((128, 3)), keras.Input((3, 6))]).shape
        (None, 6)
    """

    def build(self, input_shape: Any) -> None:
        x_shape, (_, experts, _) = input_shape
        self.kernel = self.add_weight((math.prod(x_shape[1:]), experts), "zeros", name="kernel")
        self.bias = self.add_weight((experts,), "zeros", name="bias")

    def call(self, inputs: Any) -> Any:
        x, outputs = inputs
        scores = ops.matmul(ops.reshape(x, (-1, self.kernel.shape[0])), self.kernel) + self.bias
        return ops.sum(ops.softmax(scores)[..., None] * outputs, axis=1)

    def compute_output_shape(self, input_shape: Any) -> tuple[Any, int]:
        batch, _, units = input_shape[1]
        return batch, units
