"""POND's fidelity loss (its equation 1)."""

from typing import Any

import keras

from pond_keras.losses.common import cross_entropy
from pond_keras.saving.configs import serializable


@serializable
class FidelityLoss(keras.losses.Loss):
    """The cross-entropy of the prediction made with a generated prompt and no common prompt.

    It bounds the label's entropy given the prompt, so lowering it keeps the label's information
    in the prompt. `y_true` holds class positions; `y_pred` holds that prediction's logits.

    Example:
        >>> round(float(FidelityLoss()(np.array([0]), np.zeros((1, 2)))), 3)
        0.693
    """

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return cross_entropy(y_true, y_pred)
