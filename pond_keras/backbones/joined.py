"""Several encoders as one."""

from collections.abc import Iterator, Sequence
from typing import Any

import keras
from keras import ops

from pond_keras.backbones.encoder import Encoder, pooled
from pond_keras.saving.configs import serializable


@serializable
class JoinedEncoder(Encoder):
    """The features of several encoders, side by side.

    Args:
        encoders: Keras models or layers.

    Example:
        >>> encoders = [backbones.SpectralEncoder(), backbones.ConvEncoder()]
        >>> JoinedEncoder(encoders)(keras.Input((128, 3))).shape
        (None, 192)
    """

    def __init__(self, encoders: Sequence[Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.encoders = [as_layer(encoder) for encoder in encoders]

    def encode(self, x: Any, seeds: Iterator[int | None]) -> Any:
        return ops.concatenate([pooled(encoder(x)) for encoder in self.encoders], axis=-1)


def as_layer(backbone: Any) -> Any:
    """A backbone, given as itself or as a saved model's config holds it."""
    if isinstance(backbone, dict):
        backbone = keras.saving.deserialize_keras_object(backbone)
    if not isinstance(backbone, keras.Layer):
        raise TypeError(f"Expected a Keras model or layer as a backbone, got {backbone!r}.")
    return backbone
