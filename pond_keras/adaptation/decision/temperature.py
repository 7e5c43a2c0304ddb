"""Temperature scaling (Guo et al., 2017)."""

from typing import Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from pond_keras.adaptation.decision.likelihood import compute_likelihoods
from pond_keras.utils.array_types import Array


class TemperatureScaler:
    """Fits the temperature of minimum log loss, and shrinks its logarithm toward a default.

    Args:
        default: The temperature without evidence, which is also the lowest.
        max_ratio: The highest temperature, as a multiple of `default`.
        floor: The share of a prediction that is spread evenly, which bounds its loss.
    """

    def __init__(self, default: float, max_ratio: float, floor: float) -> None:
        self.temperature = self.default = default
        self.max_ratio, self.floor = max_ratio, floor

    def fit(self, scores: Array, labels: Array, weight: float = 1.0) -> Self:
        """Fits to held-out `scores`, whose `weight` against the default is from 0 to 1."""

        def compute_loss(log_ratio: float) -> float:
            probabilities = softmax(scores / (self.default * np.exp(log_ratio)), axis=1)
            return float(-np.log(compute_likelihoods(probabilities, labels, self.floor)).mean())

        log_ratio = minimize_scalar(compute_loss, bounds=(0, np.log(self.max_ratio))).x
        self.temperature = float(self.default * np.exp(weight * log_ratio))
        return self

    def predict(self, scores: Array) -> Array:
        """Returns calibrated probabilities."""
        return softmax(scores / self.temperature, axis=1)
