"""Gradient reversal (Ganin et al. 2016)."""

from typing import Any

import keras
from keras import ops

from pond_keras.saving.configs import Configurable, serializable


def reverse_gradient(x: Any, strength: Any = 1.0) -> Any:
    """Returns `x`, with its gradient multiplied by `-strength`."""
    # Unlike `ops.custom_gradient`, `stop_gradient` behaves the same on every backend.
    value = ops.stop_gradient(x)
    return value - ops.cast(strength, x.dtype) * (x - value)


@serializable
class GradientReversal(Configurable, keras.Layer):
    """The identity going forward; multiplies the gradient by `-strength` going back.

    Args:
        strength: The factor. For one that changes during training, pass a tensor or a variable
            to the call: `layer(x, strength=variable)`.

    Example:
        >>> domain_logits = keras.layers.Dense(4)(GradientReversal()(keras.Input((32,))))
    """

    def __init__(self, strength: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.strength = strength

    def call(self, x: Any, strength: Any = None) -> Any:
        return reverse_gradient(x, self.strength if strength is None else strength)

    def compute_output_shape(self, x_shape: Any) -> Any:
        return x_shape
