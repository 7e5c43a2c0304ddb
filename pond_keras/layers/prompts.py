"""The two ways in which a prompt acts on a window."""

from typing import Any

import keras
from keras import ops

from pond_keras.saving.configs import serializable


@serializable
class PromptConcatenation(keras.Layer):
    """Puts a prompt in front of each window, as extra time steps.

    Call it on `[prompt, x]`. `x` is `(batch, time, channels)`; the prompt is
    `(batch, steps, channels)`, or `(steps, channels)` for one that all windows share.

    Example:
        >>> PromptConcatenation()([keras.Input((5, 3)), keras.Input((128, 3))]).shape
        (None, 133, 3)
    """

    def call(self, inputs: Any) -> Any:
        prompt, x = inputs
        return ops.concatenate([prompt + ops.zeros_like(x[:, :1]), x], axis=1)


@serializable
class ChannelPrompt(keras.Layer):
    """Mixes and shifts a window's channels, which can undo a turned or differently tuned sensor.

    Call it on `[prompt, x]`. The prompt is `(batch, channels + 1, channels)`: a matrix `M`, and
    a last row `b`. The output is `x + x @ M + b`, so a prompt of zeros changes nothing.

    Example:
        >>> ChannelPrompt()([keras.Input((4, 3)), keras.Input((128, 3))]).shape
        (None, 128, 3)
    """

    def call(self, inputs: Any) -> Any:
        prompt, x = inputs
        return x + ops.matmul(x, prompt[..., :-1, :]) + prompt[..., -1:, :]
