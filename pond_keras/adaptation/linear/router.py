"""The router: the experts' weights, from held-out sources and then from a target's evidence."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize, minimize_scalar
from scipy.special import entr, softmax

from pond_keras.adaptation.config import AdaptationConfig
from pond_keras.adaptation.decision.likelihood import compute_likelihoods
from pond_keras.utils.array_types import EPSILON, Array

UNADAPTED, UNLABELLED, LABELLED = range(3)
"""The cases for which the router has weights."""


@dataclass(frozen=True)
class Routing:
    """What validation found of the linear experts. Where the networks are listed, they are first.

    Attributes:
        names: The experts that were validated.
        penalties: Each one's ridge penalty.
        is_prompted: Whether it estimates a target's prompt, or keeps the sources' mean one.
        calibrations: The factors of its scores and of the log class proportions that give its
            logits, unadapted and adapted: `(experts, 2, 2)`.
        shares: Their weights without the networks, when adapted. A dropped expert has 0.
        weights: The networks' and the experts' weights, `(cases, 1 + experts)`.
        information: Their held-out mutual information between windows and classes, when adapted.
        is_independent: Whether the networks were validated on sources that they had not seen.
        sources: The indices of the sources that were scored.
        scores: Each expert's macro-F1 and log loss on those when adapted, `(sources, experts, 2)`.
    """

    names: tuple[str, ...]
    penalties: Array
    is_prompted: Array
    calibrations: Array
    shares: Array
    weights: Array
    information: Array
    is_independent: bool
    sources: Array
    scores: Array

    @property
    def retained(self) -> Array:
        """The indices of the experts that some target could use."""
        return np.flatnonzero(self.shares + self.weights[UNADAPTED, 1:])


class Evidence(NamedTuple):
    """Logits `(experts, windows, classes)` that were computed without the windows' `labels`."""

    logits: Array
    labels: Array


@dataclass(frozen=True)
class Router:
    """Fits the exponents of a product of experts, by penalized maximum likelihood."""

    config: AdaptationConfig

    def calibrate(self, scores: Array, log_prior: Array, labels: Array) -> tuple[Array, float]:
        """Returns the factors of one expert's `scores` and of `log_prior`, and the log loss."""
        deviation, config = scores.std() + EPSILON, self.config
        terms = np.stack(np.broadcast_arrays(scores / deviation, log_prior))
        evidence, precision = Evidence(terms, labels), config.router_precision / len(labels)
        factors, loss = self._fit_sources(evidence, np.zeros(2), precision)
        return factors / [deviation, 1], loss

    def fit_shares(self, evidence: Evidence, skills: Array) -> Array:
        """Returns the linear experts' weights, given each one's reduction of the log loss."""
        shares, config = np.zeros(len(skills)), self.config
        is_skilled = skills >= config.min_relative_skill * skills.max(initial=EPSILON)
        if is_skilled.any():
            skilled = evidence._replace(logits=evidence.logits[is_skilled])
            shares[is_skilled] = self._fit_sources(
                skilled, shares[is_skilled], config.router_precision
            )[0]
        return shares * (shares >= config.min_expert_weight)

    def fit_weights(self, evidence: Evidence, shares: Array, source_count: float) -> Array:
        """Returns the weight of the networks, whose logits are first, and of each linear expert."""
        config, (logits, labels) = self.config, evidence
        pair = Evidence(np.stack([logits[0], np.tensordot(shares, logits[1:], 1)]), labels)
        prior, precision = np.array([1.0, 0.0]), config.router_precision / source_count
        (_, loss_alone), ((network, linear), loss) = (
            self._fit_sources(pair, prior, precision, [(config.min_network_weight, 1), (0, limit)])
            for limit in (0, 1)
        )
        if loss_alone - loss < config.min_pool_gain:
            return np.r_[1, 0 * shares]
        information = compute_information(pair.logits) * [network, linear]
        linear /= 1 + config.network_advantage * information[0] / (information.sum() + EPSILON)
        return np.r_[network, linear * shares]

    def update_by_information(
        self, weights: Array, shares: Array, retention: Array, distance: float
    ) -> Array:
        """Moves weight to the experts that still separate the classes of a distant target.

        Args:
            weights: The validated weights.
            shares: The linear experts' weights without the networks.
            retention: Each one's mutual information on the target, over that on held-out sources.
            distance: From 0 for a target that validation applies to, to 1.
        """
        config = self.config
        floor = distance * config.weight_floor * np.r_[1, shares / (shares.sum() + EPSILON)]
        updated = (weights + floor) * np.exp(
            config.information_sharpness * distance * np.minimum(retention, 1)
        )
        return updated * weights.sum() / (updated.sum() + EPSILON)

    def update_by_agreement(self, weights: Array, logits: Array, held_out_score: float) -> Array:
        """Favors the networks if on a target they beat their `held_out_score` and the others.

        Their accuracy is estimated without labels, from how often they agree with the calibrated
        linear experts, whose errors are taken to be independent (Dawid and Skene, 1979).
        """
        classes, class_count = logits[0].argmax(axis=1), logits.shape[2]
        linear = np.tensordot(weights[1:] / (weights[1:].sum() + EPSILON), logits[1:], 1)
        probabilities = softmax(linear, axis=1)
        agreement = probabilities[range(len(classes)), classes]
        disagreement = (1 - agreement) / max(class_count - 1, 1)
        window_weights = 1 / np.bincount(classes)[classes]

        def compute_loss(accuracy: float) -> float:
            likelihoods = accuracy * agreement + (1 - accuracy) * disagreement
            return float(-window_weights @ np.log(likelihoods + EPSILON))

        accuracy = minimize_scalar(compute_loss, bounds=(0, 1)).x
        baseline = max(held_out_score, probabilities.max(axis=1).mean())
        return favor_networks(weights, max(accuracy - baseline, 0) / (1 - baseline + EPSILON))

    def update_by_labels(self, weights: Array, evidence: Evidence, distance: float) -> Array:
        """Returns the posterior mode of the weights. A distant target has a weaker prior."""
        config, labels = self.config, evidence.labels
        # Otherwise labels that are nearly all of one class would favour predicting only that.
        counts = np.minimum(config.max_labels_per_class / np.bincount(labels)[labels], 1)
        precision = config.label_router_precision ** (1 - distance)
        return _minimize_log_loss(
            evidence, counts, config.label_noise, weights, precision, Bounds(0, 1)
        )[0]

    def _fit_sources(
        self, evidence: Evidence, prior: Array, precision: float, bounds: Any = None
    ) -> tuple[Array, float]:
        labels, floor = evidence.labels, self.config.probability_floor
        weights = np.bincount(labels)[labels] ** -float(self.config.router_class_balance)
        return _minimize_log_loss(
            evidence, weights / weights.sum(), floor, prior, precision, bounds
        )


def favor_networks(weights: Array, fraction: float) -> Array:
    """Moves `weights` by `fraction` toward those of the networks alone."""
    return weights + fraction * (np.eye(len(weights))[0] - weights)


def compute_information(logits: Array) -> Array:
    """Returns the mutual information of windows and classes, for `(..., windows, classes)`."""
    probabilities = softmax(logits, axis=-1)
    return entr(probabilities.mean(axis=-2)).sum(axis=-1) - entr(probabilities).sum(-1).mean(-1)


def _minimize_log_loss(
    evidence: Evidence,
    window_weights: Array,
    floor: float,
    prior: Array,
    precision: float,
    bounds: Any = None,
) -> tuple[Array, float]:
    """Returns weights, by default non-negative, under a Gaussian prior, and the penalized loss."""
    logits, labels = evidence.logits.astype(float), evidence.labels
    chosen, uniform = logits[:, range(len(labels)), labels], floor / logits.shape[2]

    def compute_loss(weights: Array) -> tuple[float, Array]:
        probabilities = softmax(np.tensordot(weights, logits, 1), axis=1)
        likelihoods = compute_likelihoods(probabilities, labels, floor) + EPSILON
        margins, offsets = chosen - np.einsum("enk,nk->en", logits, probabilities), weights - prior
        loss = precision * offsets @ offsets - window_weights @ np.log(likelihoods)
        return loss, 2 * precision * offsets - margins @ (
            window_weights * (1 - uniform / likelihoods)
        )

    bounds = bounds or Bounds(0)
    result = minimize(compute_loss, prior, jac=True, bounds=bounds, method="L-BFGS-B")
    return result.x, float(result.fun)
