"""Adapts the linear experts and their weights to a target."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from pond_keras.adaptation.config import AdaptationConfig
from pond_keras.adaptation.linear.experts import LinearExpert
from pond_keras.adaptation.linear.extractors import EXTRACTORS
from pond_keras.adaptation.linear.pool import (
    ExpertBank,
    ExpertPool,
    RoutedExpert,
    compute_network_scores,
    read_signals,
)
from pond_keras.adaptation.linear.router import (
    LABELLED,
    UNADAPTED,
    UNLABELLED,
    Evidence,
    Router,
    Routing,
    compute_information,
    favor_networks,
)
from pond_keras.adaptation.linear.training import compute_log_prior
from pond_keras.data.windows import Windows
from pond_keras.utils.array_types import EPSILON, Array


class RoutedTarget(NamedTuple):
    """A target's valid windows of known classes, and what the networks make of them.

    Attributes:
        windows: The aligned windows, in random order.
        labels: Their class indices, or -1.
        probabilities: The adapted networks' probabilities, each without the window's own label.
        novelty: The windows' novelty before adaptation.
        held_out_score: The networks' macro-F1 on held-out sources, with labels if it has any.
        proportions: The classes' proportions, if given. Unknown ones are NaN.
    """

    windows: Windows
    labels: Array
    probabilities: Array
    novelty: Array
    held_out_score: float
    proportions: Array | None = None


class _Correction(NamedTuple):
    """An expert's prompt for a domain, and the map of its standardized features that follows."""

    prompt: Array
    gains: Array | float = 1.0
    offsets: Array | float = 0.0


@dataclass(frozen=True)
class PoolAdapter:
    """Creates the `ExpertPool` of a domain, which is `None` if the networks decide alone."""

    config: AdaptationConfig
    routing: Routing
    bank: ExpertBank
    has_lost_channels: bool | np.bool = False

    def create_unadapted_pool(self) -> ExpertPool | None:
        """Returns the pool of an unknown domain."""
        corrections = [_Correction(expert.prompt) for expert in self.bank.experts]
        return self._create_pool(self._get_weights(UNADAPTED), corrections, is_adapted=False)

    def adapt(self, target: RoutedTarget) -> ExpertPool | None:
        """Returns a target's pool. The experts stay unadapted if it can't represent its domain."""
        if not (len(target.labels) and self.bank.experts):
            return self.create_unadapted_pool()
        config, routing, router = self.config, self.routing, Router(self.config)
        x = read_signals(target.windows, self.bank.channel_map)
        is_labelled = target.labels >= 0
        distance = float(np.median(target.novelty)) if routing.is_independent else 1.0
        prompts = self._estimate_prompts(x)
        features = self._transform(x, prompts)
        if is_adapted := self._is_representative(target, features):
            weights = self._get_weights(LABELLED if is_labelled.any() else UNLABELLED)
            corrections, logits = self._normalize(target, prompts, features, weights)
            weights = router.update_by_agreement(weights, logits, target.held_out_score)
            shares, retention = routing.shares[routing.retained], self._compute_retention(logits)
            weights = router.update_by_information(weights, shares, retention, distance)
        else:
            weights, prompts = self._get_weights(UNADAPTED), [e.prompt for e in self.bank.experts]
            corrections = [_Correction(prompt) for prompt in prompts]
            logits = self._predict(target, self._transform(x, prompts), is_adapted=False)
        if is_labelled.any() and config.label_folds:
            evidence = Evidence(logits[:, is_labelled], target.labels[is_labelled])
            weights = router.update_by_labels(weights, evidence, distance)
        return self._create_pool(weights, corrections, is_adapted)

    def _estimate_prompts(self, x: Array) -> list[Array]:
        """Keeps the mean prompt if validation prefers it, or if EM would have to invent classes."""
        prompts, calibrations = [], self._get_calibrations(is_adapted=False)
        for (expert, factor, offsets), index in zip(
            calibrations, self.routing.retained, strict=True
        ):
            is_prompted = self.routing.is_prompted[index]
            if is_prompted and EXTRACTORS[expert.name].needs_class_variety:
                logits = factor * expert.predict(expert.transform(x, expert.prompt)) + offsets
                deviation = softmax(logits, axis=1).mean(axis=0) - self.bank.proportions
                is_prompted = deviation @ deviation < self.config.proportion_error
            prompts.append(expert.estimate_prompt(x) if is_prompted else expert.prompt)
        return prompts

    def _transform(self, x: Array, prompts: list[Array]) -> list[Array]:
        return [e.transform(x, p) for e, p in zip(self.bank.experts, prompts, strict=True)]

    def _is_representative(self, target: RoutedTarget, features: list[Array]) -> bool:
        """Returns whether the target has enough windows, and they differ as classes do.

        Normalizing a target of one class would remove that class, and amplify its noise.
        """
        centred = [own - own.mean(axis=0) for own in features]
        shares = self.routing.shares[self.routing.retained]
        retention = self._compute_retention(self._predict(target, centred))[1:]
        is_varied = (retention - self.config.min_retention) @ shares >= 0
        return bool(is_varied and len(target.labels) >= self.config.min_target_windows)

    def _compute_retention(self, logits: Array) -> Array:
        """Returns the networks' and each expert's mutual information, over its held-out value."""
        held_out = self.routing.information[np.r_[0, self.routing.retained + 1]]
        return compute_information(logits) / (held_out + EPSILON)

    def _normalize(
        self, target: RoutedTarget, prompts: list[Array], features: list[Array], weights: Array
    ) -> tuple[list[_Correction], Array]:
        """Returns what gives each expert's features the sources' moments, and the logits then."""
        predicted = softmax(np.tensordot(weights, self._predict(target, features), 1), axis=1)
        proportions = self._estimate_proportions(target, predicted.mean(axis=0))
        settings = proportions, self.config.variance_floor, self.config.moment_prior_count
        corrections = [
            _Correction(prompt, *expert.moments.match(own, *settings))
            for expert, prompt, own in zip(self.bank.experts, prompts, features, strict=True)
        ]
        features = [f * c.gains + c.offsets for f, c in zip(features, corrections, strict=True)]
        return corrections, self._predict(target, features)

    def _get_weights(self, case: int) -> Array:
        weights = self.routing.weights[case, np.r_[0, self.routing.retained + 1]]
        # Unadapted, the linear experts would read an imputed channel as a measurement.
        return favor_networks(weights, float(self.has_lost_channels and case == UNADAPTED))

    def _get_calibrations(self, is_adapted: bool) -> list[tuple[LinearExpert, float, Array]]:
        """Returns each expert, with the factor and the offsets that calibrate its scores."""
        log_prior = compute_log_prior(self.bank.proportions)
        calibrations = self.routing.calibrations[self.routing.retained, int(is_adapted)]
        return [
            (expert, float(factor), prior_factor * log_prior)
            for expert, (factor, prior_factor) in zip(self.bank.experts, calibrations, strict=True)
        ]

    def _predict(
        self, target: RoutedTarget, features: list[Array], is_adapted: bool = True
    ) -> Array:
        """Returns the logits of the networks and of each expert."""
        logits = [
            factor * expert.predict(own) + offsets
            for (expert, factor, offsets), own in zip(
                self._get_calibrations(is_adapted), features, strict=True
            )
        ]
        return np.stack([compute_network_scores(target.probabilities), *logits])

    def _estimate_proportions(self, target: RoutedTarget, predicted: Array) -> Array:
        """Shrinks `predicted` toward the sources' proportions (James and Stein, 1961).

        On a distant target, predictions can collapse onto a few classes whatever it contains.
        """
        deviation = predicted - self.bank.proportions
        weight = max(1 - self.config.proportion_error / (deviation @ deviation + EPSILON), 0)
        estimate = self.bank.proportions + (1 - np.median(target.novelty)) * weight * deviation
        if target.proportions is None:
            return estimate
        estimate = np.isnan(target.proportions) * estimate
        remainder = estimate * (1 - np.nansum(target.proportions)) / (estimate.sum() + EPSILON)
        return np.nan_to_num(target.proportions) + remainder

    def _create_pool(
        self, weights: Array, corrections: list[_Correction], is_adapted: bool
    ) -> ExpertPool | None:
        routed, bias = [], np.zeros(len(self.bank.proportions))
        for index, (expert, factor, offsets) in enumerate(self._get_calibrations(is_adapted)):
            if (weight := weights[1 + index]) >= self.config.min_expert_weight:
                prompt, gains, shifts = corrections[index]
                gains, bias = gains / expert.scale, bias + weight * offsets
                shifts = shifts - gains * expert.centre
                routed.append(RoutedExpert(index, prompt, gains, shifts, float(weight * factor)))
        return ExpertPool(float(weights[0]), bias, tuple(routed)) if routed else None
