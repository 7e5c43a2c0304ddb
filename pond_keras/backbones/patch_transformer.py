"""POND's expert: a transformer over patches."""

from collections.abc import Iterator
from typing import Any

import keras
from keras import ops

from pond_keras.backbones.encoder import Encoder, dense
from pond_keras.layers import InstanceNormalization, Patching
from pond_keras.saving.configs import serializable


@serializable
class PatchTransformer(Encoder):
    """Instance normalization, patching, transformer layers, and the mean over the patches.

    Args:
        width: Of the attention, and of the features.
        depth: How many transformer layers.
        heads: Of the attention.
        feed_forward: The width of each layer's MLP.
        stride: Patches are twice this long. Defaults to a sixteenth of the window, so the cost of
            attention does not grow with the window.
        keep_statistics: Feed back in the mean and scale that normalization removes.

    Example:
        >>> PatchTransformer(width=16)(keras.Input((5120, 1))).shape
        (None, 16)
    """

    def __init__(
        self,
        width: int = 32,
        depth: int = 2,
        heads: int = 4,
        feed_forward: int = 64,
        stride: int | None = None,
        keep_statistics: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if width % heads:
            raise ValueError(f"Expected a width that {heads} heads divide, got {width}.")
        self.width = width
        self.depth = depth
        self.heads = heads
        self.feed_forward = feed_forward
        self.stride = stride
        self.keep_statistics = keep_statistics

    def encode(self, x: Any, seeds: Iterator[int | None]) -> Any:
        stride = self.stride or max(1, x.shape[1] // 16)
        x, statistics = InstanceNormalization(return_statistics=True)(x)
        x = _Positions()(dense(self.width, seeds)(Patching(2 * stride, stride)(x)))
        if self.keep_statistics:
            x = x + ops.expand_dims(dense(self.width, seeds)(statistics), 1)
        for _ in range(self.depth):
            x = x + self._attention(keras.layers.LayerNormalization()(x), seeds)
            hidden = dense(self.feed_forward, seeds)(keras.layers.LayerNormalization()(x))
            x = x + dense(self.width, seeds)(ops.relu(hidden))
        return ops.mean(keras.layers.LayerNormalization()(x), axis=1)

    def _attention(self, x: Any, seeds: Iterator[int | None]) -> Any:
        # Keras's MultiHeadAttention would give its query, key and value one seed.
        shape = (x.shape[1], 3, self.heads, self.width // self.heads)
        projection = dense(3 * self.width, seeds)
        query, key, value = ops.unstack(keras.layers.Reshape(shape)(projection(x)), axis=2)
        scores = ops.einsum("bqhd,bkhd->bhqk", query, key) / shape[-1] ** 0.5
        mixed = ops.einsum("bhqk,bkhd->bqhd", ops.softmax(scores), value)
        return dense(self.width, seeds)(keras.layers.Reshape((shape[0], self.width))(mixed))


@serializable
class _Positions(keras.Layer):
    """Adds a learned vector to each position."""

    def build(self, input_shape: Any) -> None:
        self.embeddings = self.add_weight(input_shape[1:], "zeros", name="embeddings")

    def call(self, x: Any) -> Any:
        return x + self.embeddings
