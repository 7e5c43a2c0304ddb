"""POND's instance-level prompt generator."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from pond_keras.layers.initializers import Glorot
from pond_keras.layers.seeds import layer_seeds
from pond_keras.saving.configs import Configurable, serializable
from pond_keras.utils.checks import check_in_range


@serializable
class PromptGenerator(Configurable, keras.Layer):
    """A two-layer tanh network for each source, which turns a window into a prompt.

    The networks are stacked on a leading axis and chosen by a tensor, so one compiled step serves
    every source. Their first layers start out equal, so that a mean of the networks makes sense.

    Args:
        prompt_shape: `(steps, channels)`.
        sources: How many networks there are.
        units: The hidden width. Defaults to the prompt's number of steps.
        seed: Seeds the initial weights.

    Call arguments:
        x: `(batch, ...)`: windows, or a summary of them.
        source: A scalar integer: the network to use.

    Example:
        >>> PromptGenerator((5, 3), sources=4)(keras.Input((128, 3)), source=2).shape
        (None, 5, 3)
    """

    def __init__(
        self,
        prompt_shape: Sequence[int],
        sources: int = 1,
        units: int | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.prompt_shape = tuple(prompt_shape)
        self.sources = sources
        self.units = units or prompt_shape[0]
        self.seed = seed

    def build(self, x_shape: Any) -> None:
        seeds = layer_seeds(self.seed)
        inputs, outputs = math.prod(x_shape[1:]), math.prod(self.prompt_shape)
        shared = Glorot(next(seeds))

        def same_for_all(shape: Any, dtype: Any = None) -> Any:
            return ops.convert_to_tensor(
                np.stack([ops.convert_to_numpy(shared(shape[1:], dtype))] * shape[0]), dtype
            )

        def stacked(name: str, shape: tuple[int, ...], initializer: Any) -> Any:
            return self.add_weight((self.sources, *shape), initializer, name=name)

        # Small, to leave the window alone at first; not zero, where a cosine has no gradient.
        small = Glorot(next(seeds), gain=0.007 * math.sqrt(self.sources + outputs))
        self.hidden_kernel = stacked("hidden_kernel", (inputs, self.units), same_for_all)
        self.hidden_bias = stacked("hidden_bias", (self.units,), "zeros")
        self.kernel = stacked("kernel", (self.units, outputs), "zeros")
        self.bias = stacked("bias", (outputs,), small)

    def call(self, x: Any, source: Any = 0) -> Any:
        if isinstance(source, int):
            check_in_range(0, self.sources - 1, source=source)
        # A product and not a gather: TensorFlow's optimizers treat a gather's gradient as sparse.
        chosen = ops.cast(ops.equal(ops.arange(self.sources), source), self.compute_dtype)
        return self.generate(x, *(ops.tensordot(chosen, each, axes=1) for each in self.weights))

    def generate(self, x: Any, hidden_kernel: Any, hidden_bias: Any, kernel: Any, bias: Any) -> Any:
        """The prompts of one network, given its weights."""
        x = ops.reshape(x, (-1, self.hidden_kernel.shape[1]))
        hidden = ops.tanh(ops.matmul(x, hidden_kernel) + hidden_bias)
        # Divided by the width, an optimizer's step through the kernel is no larger than the bias's.
        prompt = ops.matmul(hidden, kernel) / self.units + bias
        return ops.reshape(prompt, (-1, *self.prompt_shape))

    def compute_output_shape(self, x_shape: Any) -> tuple[Any, ...]:
        return (x_shape[0], *self.prompt_shape)
