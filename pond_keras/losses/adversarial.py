"""The domain-adversarial loss (Ganin et al. 2016)."""

from typing import Any

import keras
from keras import ops

from pond_keras.layers.gradient_reversal import reverse_gradient
from pond_keras.losses.common import cross_entropy
from pond_keras.saving.configs import Configurable, serializable


def reversal_strength(progress: Any) -> Any:
    """`2 / (1 + exp(-10 p)) - 1`: from 0 to nearly 1, as the fraction `p` of training is done."""
    return ops.tanh(5 * progress)


@serializable
class DomainAdversarialLoss(Configurable, keras.losses.Loss):
    """The cross-entropy of a domain classifier that the features learn to defeat.

    `y_true` holds domain positions; `y_pred` holds logits, one per domain. The gradient must be
    reversed once between the features and this loss. To train the classifier as the adversary,
    put `layers.GradientReversal` in front of it. For a classifier that is frozen or trained
    elsewhere, set `reversal` instead.

    Args:
        reversal: If given, the loss itself multiplies its gradient by `-reversal`.

    Example:
        >>> x = keras.Input((32,))
        >>> domain = keras.layers.Dense(4)(layers.GradientReversal()(keras.layers.Dense(8)(x)))
        >>> keras.Model(x, domain).compile("adam", DomainAdversarialLoss())
    """

    def __init__(self, reversal: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.reversal = reversal

    def call(self, y_true: Any, y_pred: Any) -> Any:
        if y_pred.shape[-1] < 2:
            raise ValueError(f"Expected a logit for each of 2 or more domains, got {y_pred.shape}.")
        if self.reversal is not None:
            y_pred = reverse_gradient(y_pred, self.reversal)
        return cross_entropy(y_true, y_pred)
