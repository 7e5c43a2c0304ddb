"""Did adaptation help? A model beside its unadapted self, on labels that neither has read."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.fingerprints import match_fingerprints
from pond_keras.data.schema import unify_label_spelling
from pond_keras.data.scores import compute_class_scores, group_by_class
from pond_keras.data.thresholds import Thresholds, apply_thresholds, index_class_values
from pond_keras.data.validation import check_no_placeholders
from pond_keras.data.windows import Name, Windows, find_indices
from pond_keras.evaluation.held_out import Estimate, untrained
from pond_keras.evaluation.reporting.episodes import compute_episode_scores
from pond_keras.evaluation.reporting.gain import Gain
from pond_keras.inference import ProfileMethods
from pond_keras.metrics import confusion_matrix
from pond_keras.models import AdaptationModel, SourceFreeModel
from pond_keras.timeline.predictions import Predictions
from pond_keras.timeline.timelines import decode_recordings
from pond_keras.utils.array_types import Array

_UNNAMED_DOMAIN = "0"
_MIN_REPORTED_AUC_LOSS = 0.1


@dataclass(frozen=True)
class Scores:
    """One model's results on the scored windows.

    Attributes:
        macro_f1: The mean F1 of the classes that occur in the labels or the predictions.
        confusion: Counts, with a row per true class and a column per predicted one. If some
            labels are of no class that the model has, a last row and column hold the unknown.
        per_class: Each class's `sensitivity` (also as `recall`), `precision`, `f1` and `auc`, or
            NaN where it is undefined.
    """

    macro_f1: float
    confusion: Array
    per_class: dict[str, Array]

    @classmethod
    def from_predictions(cls, true: Array, predicted: Array, scores: Array) -> "Scores":
        """Compares class indices. `scores` has a column for each class, which its AUC ranks."""
        per_class = compute_class_scores(true, scores, predicted)
        return cls(
            float(np.nanmean(per_class["f1"])),
            confusion_matrix(true, predicted, scores.shape[1]),
            per_class | {"recall": per_class["sensitivity"]},
        )

    @property
    def accuracy(self) -> float:
        """The share of windows that were classified rightly."""
        return float(self.confusion.trace() / self.confusion.sum())


@dataclass(frozen=True)
class Assessment:
    """What `assess` found.

    Attributes:
        method: The model's class.
        class_names: Its classes.
        windows: The target.
        scored: Which of its windows count: those with a label that no model has read.
        probabilities: The predictions for every window, of `"model"` and, if there is one, of
            `"unadapted"`.
        similarities: How like each source the model's target is, if the method says.
        notes: What a reader must know to trust the scores, as sentences.
        estimate: The gain on held-out sources, if given.
        findings: What `adapt` noticed of its target, as sentences.
        novelty: Of every window, under the keys of `probabilities`, for the models that have it.
        timeline: The model's bouts, if the windows know their time.
        timeline_states: Each window's class index in those bouts, as in `true`.
        thresholds: The thresholds that apply to both models' answers, and to the timeline.
    """

    method: str
    class_names: list[Name]
    windows: Windows
    scored: NDArray[np.bool_]
    probabilities: dict[str, NDArray[np.float32]]
    similarities: dict[Name, float]
    notes: list[str]
    estimate: Estimate | None = None
    findings: list[str] = field(default_factory=list)
    novelty: dict[str, Array] = field(default_factory=dict)
    timeline: Any = None
    timeline_states: Array | None = None
    thresholds: Thresholds | None = None

    @cached_property
    def true(self) -> Array:
        """Each label's position among the classes: -1 for none, one past the last for unknown."""
        found = find_indices(self.windows.y, self.class_names)
        return np.where((found < 0) & self.windows.labelled, len(self.class_names), found)

    def answers(self, key: str) -> Array:
        """Likewise what a model said of each window, by its key in `probabilities`."""
        is_unknown = self.novelty.get(key, 0) >= 0.5
        return np.where(is_unknown, len(self.class_names), self._classify_windows(key))

    @cached_property
    def scores(self) -> dict[str, Scores]:
        """The scores under the keys of `probabilities`. Empty if no window counts."""
        true, classes = self.true[self.scored], len(self.class_names) + self._has_unknown
        scores = {}
        for key, predicted in self._said.items():
            columns = Predictions(self.probabilities[key], self.novelty.get(key)).stack_scores()
            scores[key] = Scores.from_predictions(true, predicted, columns[self.scored, :classes])
        return scores

    @cached_property
    def class_scores(self) -> dict[Name, dict[str, float]]:
        """By label, the model's `sensitivity`, `precision`, `f1` and `auc` on the scored windows.

        With a timeline, there are also `true_episodes`, `predicted_episodes`, `detected_episodes`
        (the true ones that it overlaps), and likewise `true_seconds`, `predicted_seconds` and
        `detected_seconds`. It is empty if no window is scored.
        """
        if not self.scores:
            return {}
        columns = {key: v for key, v in self.scores["model"].per_class.items() if key != "recall"}
        if self.timeline_states is not None:
            columns |= compute_episode_scores(
                self.windows, self.true, self.timeline_states, self.scored, len(self.class_names)
            )
        return group_by_class(columns, self.class_names)

    @cached_property
    def gain(self) -> Gain | None:
        """The change in macro-F1 with its interval, if there are two scores to compare."""
        if "unadapted" not in self._said:
            return None
        before, after = self._said["unadapted"], self._said["model"]
        return Gain.of(self.windows[self.scored], self.true[self.scored], before, after)

    @property
    def answer(self) -> str:
        """Did it help? "Yes", "No" or "Can't tell"."""
        helped = self.gain.helped if self.gain else None
        return "Can't tell" if helped is None else "Yes" if helped else "No"

    @property
    def headline(self) -> str:
        """The answer, followed by "It is worse." if the gain's interval lies below zero."""
        return f"{self.answer}." + (" It is worse." if self.gain and self.gain.high < 0 else "")

    @property
    def verdict(self) -> str:
        """The headline, and its reasons in a few sentences."""
        return f"{self.headline} {self.reasons}"

    @property
    def reasons(self) -> str:
        """The figures behind the answer."""
        scores, sentences = self.scores, []
        if scores:
            ours, theirs = scores["model"], scores.get("unadapted")
            versus = f", against {theirs.macro_f1:.3f} unadapted" if theirs else ""
            sentences.append(
                f"Macro-F1 is {ours.macro_f1:.3f}{versus}, on {self.scored.sum():,} windows."
            )
            sentences.append(str(self.gain or "There is no other model to compare with."))
            if theirs:
                sentences += self._describe_losses(ours, theirs)
        if estimate := self.estimate:
            fewest, most = min(estimate.labels.values()), max(estimate.labels.values())
            labels = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
            labels += " label" if labels == "1" else " labels"
            count = len(estimate.gains)
            over = f"average over {count} held-out sources" if count > 1 else "1 held-out source"
            suffix = ", which is worse" if round(estimate.gain, 3) < 0 else ""
            sentences.append(
                f"An estimate, not a measurement on this target: adapting with {labels} changed "
                f"macro-F1 by {estimate.gain:+.3f} on {over}{suffix}."
            )
        return " ".join(sentences) or (
            "There are no unused labels to score on. Label other stretches, or give the sources "
            "for an estimate."
        )

    def _describe_losses(self, after: Scores, before: Scores) -> list[str]:
        """Returns sentences on what is worse, since the headline says only what is significant."""
        sentences = []
        if self.gain and round(self.gain.change, 3) < 0 <= self.gain.high:
            sentences.append("Macro-F1 is worse, but that may be chance.")
        aucs = zip(self.class_names, after.per_class["auc"], before.per_class["auc"], strict=False)
        losses = [
            f"{name} ({auc:.3f}, against {unadapted_auc:.3f})"
            for name, auc, unadapted_auc in aucs
            if unadapted_auc - auc >= _MIN_REPORTED_AUC_LOSS
        ]
        return sentences + ([f"The AUC is worse for {', '.join(losses)}."] if losses else [])

    def _classify_windows(self, key: str) -> Array:
        scores = apply_thresholds(self.probabilities[key], self.class_names, self.thresholds)
        return scores.argmax(axis=1)

    @property
    def _has_unknown(self) -> bool:
        return bool((self.true[self.scored] == len(self.class_names)).any())

    @cached_property
    def _said(self) -> dict[str, Array]:
        """The answers that are scored. If no label is unknown, they are those of `classify`."""
        return {
            key: (self.answers(key) if self._has_unknown else self._classify_windows(key))[
                self.scored
            ]
            for key in self.probabilities
            if self.scored.any()
        }


def assess(
    model: AdaptationModel,
    target: Windows,
    baseline: AdaptationModel | None = None,
    estimate: Estimate | None = None,
    thresholds: Thresholds | None = None,
) -> Assessment:
    """Scores a model on a target, leaving out the windows that overlap a label it has read.

    Args:
        model: A trained model. It is not changed.
        target: Windows with any number of labels. One that the model lacks counts as unknown.
        baseline: The model to compare with. By default, for a model that has `adapt`, the same
            one before that.
        estimate: From `estimate_gain`, for a target with few labels or none.
        thresholds: As for `classify`, and for both models. If they are from `estimate_thresholds`,
            the windows that overlap those it used are not scored.
    """
    if not len(target):
        raise ValueError("Expected windows to assess the model on, got none.")
    names, unlabelled, notes = model.class_names, target.with_labels(None), []
    target = unify_label_spelling(target, names)
    check_no_placeholders(target[find_indices(target.y, names) < 0].class_names, "the target")
    if by_index := index_class_values(thresholds, names):
        listed = ", ".join(f"{value:.4g} for {names[index]}" for index, value in by_index.items())
        notes.append(f"The thresholds are {listed}.")
    if target.origin is None:
        own, states, timeline = Predictions.from_model(model, unlabelled), None, None
    else:
        own, states, timeline = decode_recordings(model, unlabelled, thresholds=thresholds)
        if findings := timeline.attrs.get("findings"):
            own = Predictions.from_model(model, unlabelled)
            notes += ["The timeline follows another mounting, and the scores don't.", *findings]
    answers, known = {"model": own}, list(model.fingerprints.target)
    if baseline is not None:
        answers["unadapted"] = _answers_among(names, baseline, unlabelled)
        known += baseline.fingerprints.target
        notes.append(f'"Unadapted" is the {type(baseline).__name__} that was given as a baseline.')
    elif not isinstance(model, SourceFreeModel):
        notes.append("This method keeps no unadapted state. To compare, give a baseline model.")
    else:
        before = _answers_among(names, unadapted(model), unlabelled)
        if np.allclose(before.stack_scores(), answers["model"].stack_scores()):
            notes.append("This model predicts as it did before any adaptation.")
        else:
            answers["unadapted"] = before
    as_read = model.schema.conform_channels(target)  # Fingerprints cover the model's channels.
    scored = target.labelled & ~match_fingerprints(as_read, known)
    notes += _cautions(model, as_read, scored, known)
    is_calibration = scored & match_fingerprints(as_read, getattr(thresholds, "fingerprints", []))
    if is_calibration.any():
        notes.append(
            "Labelled windows that are not scored, because they overlap those that the thresholds "
            f"were estimated from: {is_calibration.sum():,}."
        )
    similarities = getattr(model, "similarities", {})
    return Assessment(
        type(model).__name__,
        names,
        target,
        scored & ~is_calibration,
        {key: each.probabilities for key, each in answers.items()},
        dict(sorted(similarities.items(), key=lambda item: -item[1])),
        notes,
        estimate,
        list(getattr(model, "findings", [])),
        {key: each.novelty for key, each in answers.items() if each.novelty is not None},
        timeline,
        states,
        thresholds,
    )


def _answers_among(names: list[Name], model: AdaptationModel, windows: Windows) -> Predictions:
    """A model's answers, with a column for each name. It gives 0 to the classes that it lacks."""
    columns = find_indices(np.array(model.class_names, object), names)
    if (columns < 0).any():
        raise ValueError(f"Expected a baseline of the classes {names}, got {model.class_names}.")
    own = Predictions.from_model(model, windows)
    probabilities = np.zeros((len(windows), len(names)), np.float32)
    probabilities[:, columns] = own.probabilities
    return Predictions(probabilities, own.novelty)


def unadapted(model: SourceFreeModel) -> AdaptationModel:
    """A copy of the model in its source-trained state, to predict with."""
    copy: Any
    if isinstance(model, ProfileMethods):
        # Only the profile differs, so the layers are shared, and what is compiled of them.
        copy = object.__new__(type(model))
        vars(copy).update(vars(model))
        copy.profile = None
        return copy
    copy = untrained(model)
    copy.build_from_config(model.get_build_config())
    copy.set_weights(model.get_weights())
    copy.reset_adaptation()
    return copy


def _cautions(
    model: AdaptationModel, target: Windows, scored: NDArray[np.bool_], known: list[list[int]]
) -> list[str]:
    notes, count = [], int(scored.sum())
    if left_out := int(target.labelled.sum()) - count:
        notes.append(
            f"Labelled windows that are not scored, because they overlap the {len(known):,} whose "
            f"labels were used to adapt: {left_out:,}."
        )
    if count and (plain := sum(not pair for pair in known)):
        notes.append(
            f"Windows used to adapt that are too nearly constant to recognize: {plain:,}. If they "
            "are in this data too, the scores are too high."
        )
    sources = set(map(str, model.source_names)) - {_UNNAMED_DOMAIN}
    if match_fingerprints(target[scored], model.fingerprints.sources).any():
        notes.append(
            "The model was trained on some or all of the scored windows, so the scores are too "
            "high for a new domain."
        )
    elif count and (seen := [name for name in target.domain_names if str(name) in sources]):
        notes.append(
            f"The model was trained on domains named {seen}. If these are the same ones, the "
            "scores are too high for a new domain."
        )
    own = set(map(str, model.class_names))
    if lacking := [name for name in target[scored].class_names if str(name) not in own]:
        never = "" if isinstance(model, ProfileMethods) else ", which this method never answers"
        notes.append(f"The model lacks {lacking}, so those labels count as unknown{never}.")
    return notes
