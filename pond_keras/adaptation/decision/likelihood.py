"""The likelihood that the decision stage's estimators maximize, and the scores of validation."""

import numpy as np

from pond_keras.data.scores import macro_f1
from pond_keras.utils.array_types import EPSILON, Array


def compute_likelihoods(probabilities: Array, labels: Array, floor: float) -> Array:
    """Returns each label's probability, once the share `floor` of it is spread over all classes.

    `probabilities` has the shape `(..., windows, classes)`.
    """
    chosen = probabilities[..., range(len(labels)), labels]
    return (1 - floor) * chosen + floor / probabilities.shape[-1]


def score_predictions(labels: Array, probabilities: Array) -> tuple[float, float]:
    """Returns the macro-F1 and the log loss."""
    likelihoods = compute_likelihoods(probabilities, labels, 0)
    return macro_f1(labels, probabilities), float(-np.log(likelihoods + EPSILON).mean())
