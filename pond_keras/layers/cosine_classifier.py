"""A classifier by the nearest learned prototype."""

from typing import Any

import keras
from keras import ops

from pond_keras.layers.initializers import Glorot
from pond_keras.saving.configs import Configurable, serializable


def unit_length(x: Any, axis: int = -1) -> Any:
    """`x` over its length. Unlike `ops.normalize`, it has a finite gradient at zero."""
    return x * ops.rsqrt(ops.sum(ops.square(x), axis=axis, keepdims=True) + 1e-12)


@serializable
class CosineClassifier(Configurable, keras.Layer):
    """Logits that are the features' cosines with a prototype of each class, over a temperature.

    Args:
        classes: How many.
        temperature: Divides the cosines.
        seed: Seeds the initial prototypes.

    Example:
        >>> CosineClassifier(6)(keras.Input((32,))).shape
        (None, 6)
    """

    def __init__(
        self, classes: int, temperature: float = 0.1, seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.classes = classes
        self.temperature = temperature
        self.seed = seed

    def build(self, input_shape: Any) -> None:
        shape = (input_shape[-1], self.classes)
        self.prototypes = self.add_weight(shape, Glorot(self.seed), name="prototypes")

    def call(self, x: Any) -> Any:
        return ops.matmul(unit_length(x), unit_length(self.prototypes, 0)) / self.temperature
