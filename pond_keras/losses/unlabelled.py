"""Losses on the predictions for unlabelled windows."""

from typing import Any

import keras
from keras import ops

from pond_keras.losses.common import soft_cross_entropy
from pond_keras.saving.configs import serializable


def entropy(logits: Any) -> Any:
    """The mean entropy of the predictions `(batch, classes)`."""
    return ops.mean(soft_cross_entropy(ops.softmax(logits), logits))


def divergence(probabilities: Any, logits: Any) -> Any:
    """The mean over the rows of `KL(probabilities ‖ softmax(logits))`."""
    own = -ops.sum(probabilities * ops.log(ops.maximum(probabilities, 1e-12)), axis=-1)
    return ops.mean(soft_cross_entropy(probabilities, logits) - own)


@serializable
class WeakSupervisionLoss(keras.losses.Loss):
    """`KL(known class proportions ‖ the batch's mean prediction)` (Wilson et al. 2020).

    `y_true` holds the proportions, once or in every row; `y_pred` holds the logits of target
    windows. The loss is one number for the batch.

    Example:
        >>> round(float(WeakSupervisionLoss()(np.array([1.0, 0.0]), 9 * np.eye(2))), 3)
        0.693
    """

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return divergence(y_true, ops.logsumexp(ops.log_softmax(y_pred), axis=0))
