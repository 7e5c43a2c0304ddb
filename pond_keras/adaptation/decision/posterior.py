"""Chooses the candidates' weights for one target, and finds its wrong labels."""

from dataclasses import dataclass

import numpy as np

from pond_keras.adaptation.config import AdaptationConfig
from pond_keras.adaptation.decision.stacking import StackingCombiner
from pond_keras.adaptation.features.candidates import (
    EXPERTS,
    LABEL_BASED,
    PROTOTYPES,
    CandidateFit,
    CandidateSet,
)
from pond_keras.adaptation.state import Validation
from pond_keras.utils.array_types import Array


@dataclass(frozen=True)
class TargetPosterior:
    """The result of the decision stage.

    Attributes:
        fit: The candidates under the labels that were used.
        weights: Each candidate's weight.
        probabilities: The mixture's class probabilities for each window.
        cross_validated: The same, with each labelled window predicted without its own label.
        labels: The class indices that were used, or -1.
        mislabeled_indices: The windows whose labels were excluded as wrong.
        representativeness: From 0 to 1, how well the target's windows represent its classes.
        is_confirmed: Whether the prototypes predict the labels in cross-validation, up to
            `label_noise`, and the labels don't overrule them. It is true without labels.
    """

    fit: CandidateFit
    weights: Array
    probabilities: Array
    cross_validated: Array
    labels: Array
    mislabeled_indices: Array
    representativeness: float
    is_confirmed: bool


def infer_posterior(
    config: AdaptationConfig,
    candidates: CandidateSet,
    validation: Validation,
    novelty: Array,
) -> TargetPosterior:
    """Updates the weights of `validation` by the evidence of a target.

    `novelty` is that of its windows before adaptation.
    """
    target, classes = candidates.target, candidates.classes
    known_count = len(classes.plda.means)
    is_visible = target.labels >= 0
    fit = candidates.fit(is_visible)

    # The held-out sources contain every class. On a target that lacks some, EM would fill them
    # with other classes' windows, so its candidates' weights go to the unchanged experts.
    counts = fit.adapter.assignments.sum(axis=0)[:known_count]
    coverage = float(classes.compute_coverage(counts))
    if not is_visible.any():
        size_factor = counts.sum() / (counts.sum() + config.min_target_windows)
        coverage = float(np.interp(coverage, config.coverage_range, (0, 1)) * size_factor)
    prior = validation.weights[int(is_visible.any())] * np.sign(config.candidate_weights)
    prior /= prior.sum()
    prior[: LABEL_BASED.start] *= coverage
    prior[EXPERTS] += max(1 - prior.sum(), 0)

    combiner, mislabeled = StackingCombiner(config, prior), np.zeros(0, np.intp)
    # No other window can confirm the only label of a new class, so those are not tested.
    rows = np.flatnonzero(is_visible & (target.labels < known_count))
    held_out = fit.probabilities[:, rows]
    if len(rows) and config.label_folds:
        held_out, labels = candidates.cross_validate(rows), target.labels[rows]
        combiner.update(held_out, labels)
        # A contradicted label is more likely right than a prediction that is far from the sources,
        # or of a model that often erred on held-out ones.
        smoothing = np.maximum(novelty[rows, None], 1 - validation.get_score(has_labels=True))
        predictions = held_out + smoothing * (1 / held_out.shape[2] - held_out)
        errors = combiner.compute_error_probabilities(predictions, labels)
        mislabeled = rows[errors > config.mislabel_threshold]
    if len(mislabeled):
        is_visible[mislabeled] = False
        fit = candidates.fit(is_visible)
    labels = np.where(is_visible, target.labels, -1)
    probabilities = combiner.predict(fit.probabilities)
    cross_validated = probabilities.copy()
    cross_validated[rows] = combiner.predict(held_out)
    error_count = (held_out[PROTOTYPES].argmax(axis=1) != target.labels[rows]).sum()
    is_overruled = round(combiner.weights[LABEL_BASED].sum())
    is_confirmed = bool(error_count <= config.label_noise * len(rows) and not is_overruled)
    return TargetPosterior(
        fit,
        combiner.weights,
        probabilities,
        cross_validated,
        labels,
        mislabeled,
        coverage,
        is_confirmed,
    )


def accepts_prompt(
    config: AdaptationConfig,
    candidates: CandidateSet,
    posterior: TargetPosterior,
    z: Array,
    logits: Array,
) -> bool:
    """Returns whether a tuned prompt, which gives the target these features and logits, helps.

    Tuning on confirmed classes helps unless the prototypes then reproduce clearly fewer of them.
    Other classes have errors that it would learn, so the prototypes must reproduce clearly more.
    Without labels or given proportions, they must reproduce at least as many.
    """
    target, classes = candidates.target, posterior.probabilities.argmax(axis=1)

    def count_matches(z: Array, logits: Array) -> int:
        prototypes = candidates.create_prototypes(posterior.fit, posterior.weights, z)
        predicted = prototypes.predict(z, logits, candidates.expert_temperature).argmax(axis=1)
        return int((predicted == classes)[target.mask].sum())

    gain = count_matches(z, logits) - count_matches(target.z, target.logits)
    is_supervised = (posterior.labels >= 0).any() or target.proportions is not None
    margin = config.min_prompt_gain * target.mask.sum() * is_supervised
    return bool(gain >= (-margin if posterior.is_confirmed else margin))
