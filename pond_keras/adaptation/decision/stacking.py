"""Weights of candidate classifiers: stacking (Yao et al., 2018), then Bayesian updating."""

from typing import Self

import numpy as np
from scipy.special import softmax, xlogy

from pond_keras.adaptation.config import AdaptationConfig
from pond_keras.adaptation.decision.likelihood import compute_likelihoods
from pond_keras.utils.array_types import Array


class StackingCombiner:
    """A mixture of candidates' probabilities, of shape `(candidates, windows, classes)`.

    Args:
        config: The settings.
        weights: The candidates' prior weights. A candidate of weight 0 is never used.
    """

    def __init__(self, config: AdaptationConfig, weights: Array) -> None:
        self.config, self.weights = config, weights / weights.sum()

    def fit(self, probabilities: Array, labels: Array, weight: float = 1.0) -> Self:
        """Minimizes the held-out log loss by EM. The result has `weight` against the prior."""
        likelihoods = compute_likelihoods(probabilities, labels, self.config.probability_floor)
        fitted = self.weights
        for _ in range(self.config.stacking_iterations):
            fitted = fitted * (likelihoods / (fitted @ likelihoods)).mean(axis=1)
        self.weights = weight * fitted + (1 - weight) * self.weights
        return self

    def update(self, probabilities: Array, labels: Array) -> Self:
        """Multiplies the weights by the likelihood of `labels`, each predicted without itself."""
        likelihoods = np.add(*self._compute_noisy_likelihoods(probabilities, labels))
        # Otherwise labels that are nearly all of one class would favour predicting only that.
        counts = np.minimum(self.config.max_labels_per_class / np.bincount(labels)[labels], 1)
        self.weights = softmax(xlogy(1, self.weights) + np.log(likelihoods) @ counts)
        return self

    def compute_error_probabilities(self, probabilities: Array, labels: Array) -> Array:
        """Returns the posterior probability that each label is wrong."""
        correct, wrong = self.weights @ self._compute_noisy_likelihoods(probabilities, labels)
        return wrong / (correct + wrong)

    def predict(self, probabilities: Array) -> Array:
        """Returns the mixture's probabilities."""
        return np.tensordot(self.weights, probabilities, 1)

    def _compute_noisy_likelihoods(self, probabilities: Array, labels: Array) -> Array:
        """Returns the probability of each label as a correct one, and as a uniform error."""
        likelihoods = compute_likelihoods(probabilities, labels, self.config.probability_floor)
        noise = self.config.label_noise
        other_count = max(probabilities.shape[2] - 1, 1)
        return np.stack([(1 - noise) * likelihoods, noise * (1 - likelihoods) / other_count])
