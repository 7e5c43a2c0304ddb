"""Converts distances from the sources to novelty logits, on the scale of held-out sources."""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from pond_keras.adaptation.config import AdaptationConfig
from pond_keras.adaptation.decision.posterior import TargetPosterior
from pond_keras.adaptation.features.candidates import EXPERTS, SMOOTHED, CandidateSet
from pond_keras.adaptation.features.novelty import NoveltyDetector
from pond_keras.adaptation.state import Calibration, Validation
from pond_keras.utils.array_types import EPSILON, Array


def create_calibration(config: AdaptationConfig, validation: Validation | None) -> Calibration:
    """Returns the calibration of an unadapted model."""
    lowest = float(logit(config.median_novelty))
    if validation is None:
        return Calibration(1.0, 1.0, 0.0, lowest, (lowest, 0.0), lowest)
    median, upper = validation.distances.tolist()
    slope = -lowest / (min(upper - median, config.max_distance_spread) + config.novelty_margin)
    temperature = float(validation.temperatures[0])
    return Calibration(temperature, 1.0, slope, lowest - slope * median, (lowest, 0.0), lowest)


def calibrate_target(
    config: AdaptationConfig,
    validation: Validation,
    candidates: CandidateSet,
    posterior: TargetPosterior,
) -> tuple[Calibration, Array]:
    """Returns a target's calibration, and its windows' `Exemplars.novelty_offsets`.

    Neighbourhoods only rank the windows. The median novelty of the valid ones never falls, so
    adapting can't make a distant target familiar. Only a label can, for the windows near it.
    """
    unadapted, weight = create_calibration(config, validation), config.window_novelty_weight
    slope, intercept = unadapted.novelty_slope, unadapted.novelty_intercept
    target, plda, is_labelled = candidates.target, candidates.plda, posterior.labels >= 0
    windows, to_sources, to_labels, margins = NoveltyDetector(
        config, candidates.classes.novelty
    ).predict(
        target.z * plda.shrinkage,
        plda.means * plda.shrinkage,
        target.logits,
        candidates.distances,
        is_labelled,
    )
    mask, has_labels = target.mask | ~target.mask.any(), bool(is_labelled.any())
    held_out_median, gain = validation.distances[0], config.neighborhood_gain
    median, usual = max(np.median(windows[mask]), held_out_median), np.median(to_sources[mask])
    deficits = _compute_deficits(candidates, posterior, margins, mask)
    deviations = gain * (to_sources - usual) + deficits
    novelty = slope * (weight * windows + (1 - weight) * (median + deviations)) + intercept
    excess = _compute_excess(config, candidates, posterior, mask)
    novelty = np.logaddexp(novelty, np.log(config.excess_novelty * excess + EPSILON))
    # A label vouches for the neighbourhoods that are within a window's noise of it, or are as near
    # as the usual one is to the sources.
    vouched = held_out_median + gain * np.maximum(to_labels - min(usual, 0), 0)
    novelty = np.minimum(novelty, slope * vouched + intercept)
    temperature = float(validation.temperatures[1 + has_labels])
    calibration = replace(unadapted, mixture_temperature=temperature)
    if not has_labels:
        # In a distant target, a window that resembles some class does so by coincidence, unless
        # the experts agree with the target's clusters on every class.
        classes = posterior.fit.probabilities[:, mask].argmax(axis=2)
        agreement = np.mean(classes[EXPERTS] == classes[SMOOTHED])
        trust = np.interp(agreement, config.coverage_range, (0, posterior.representativeness))
        floor, (low, high) = float(slope * median + intercept), unadapted.smoothing_range
        stretch = max((floor - low) / (high - low) / config.agreement_smoothing**0.5, 1)
        high = float(low + (high - low) * stretch**trust)
        calibration = replace(calibration, smoothing_range=(low, high), smoothing_floor=floor)
    return calibration, novelty - weight * (slope * windows + intercept)


def _compute_deficits(
    candidates: CandidateSet, posterior: TargetPosterior, margins: Array, mask: Array
) -> Array:
    """Returns the fraction by which each window's logit margin is below the usual one.

    The experts are less sure of a class that is rare in the sources, so it is its own reference.
    """
    proportions, classes = (
        candidates.proportion_estimator.mean,
        posterior.probabilities.argmax(axis=1),
    )
    usual = np.full(len(margins), np.median(margins[mask]))
    for label in np.intersect1d(classes[mask], range(len(proportions))):
        rarity, is_own = max(1 - proportions[label] * len(proportions), 0), classes == label
        usual[is_own] += rarity * (np.median(margins[mask & is_own]) - usual[is_own])
    return np.maximum(1 - margins / (usual + EPSILON), -1)


def _compute_excess(
    config: AdaptationConfig, candidates: CandidateSet, posterior: TargetPosterior, mask: Array
) -> Array:
    """Returns the fraction of each window's class that exceeds what the sources make plausible.

    An unknown class that resembles a known one shows only as such an excess. A target that lacks
    classes has none, since its proportions are unlike the sources' anyway.
    """
    if candidates.target.proportions is not None:
        return np.zeros(len(mask))
    estimator = candidates.proportion_estimator
    probabilities = posterior.probabilities[:, : len(estimator.mean)]
    counts, expected = probabilities[mask].sum(axis=0), estimator.mean + EPSILON
    ratios = counts / expected / (np.median(counts / expected) + EPSILON)
    variances = (1 / expected - 1).clip(0) * (
        1 / (1 + estimator.concentrations[0]) + 1 / mask.sum()
    )
    excess = 1 - (1 + config.excess_deviations * np.sqrt(variances)) / (ratios + EPSILON)
    coverage = candidates.classes.compute_coverage(counts)
    return probabilities @ excess.clip(0) * np.interp(coverage, config.coverage_range, (0, 1))
