"""Predicts windows in time order, and follows the changes of their mounting."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pond_keras.adaptation import diagnostics
from pond_keras.adaptation.signal.transform import ChannelTransform
from pond_keras.adaptation.tracking.findings import describe_mountings
from pond_keras.adaptation.tracking.tracker import Mounting, sort_by_time
from pond_keras.adaptation.tracking.viterbi import decode_mountings
from pond_keras.data.fingerprints import match_fingerprints
from pond_keras.data.indexed import IndexedWindows
from pond_keras.data.windows import Windows
from pond_keras.inference.classifier import WindowClassifier
from pond_keras.utils.array_types import Array

Indices = NDArray[np.intp]


def track_mountings(
    classifier: WindowClassifier, windows: Windows
) -> tuple[list[tuple[WindowClassifier, Indices]], list[str]]:
    """Returns the classifier and the rows of each mounting, and findings if any is a new one.

    Args:
        classifier: Supplies everything but the new transforms.
        windows: Raw windows that passed its validator. Each domain starts from its mounting.
    """
    profile = classifier.select_profile(windows)
    classifier = classifier.with_profile(profile)
    tracker = classifier.create_tracker()
    if tracker is None or not len(windows):
        return [(classifier, np.arange(len(windows)))], []
    data, (rows, recordings) = _index_unlabelled(windows), sort_by_time(windows)
    mountings, indices = [Mounting(profile.transform)], np.zeros(len(windows), np.intp)
    for domain in windows.domain_names:
        is_own = windows.domain[rows] == domain
        own = rows[is_own]
        mountings, indices[own] = tracker.track(data[own], recordings[is_own], mountings)
    for index in np.unique(indices[indices > 0]):
        # A search without labels knows less than the one that read these windows' labels.
        if match_fingerprints(windows[indices == index], profile.fingerprints.tolist()).any():
            indices[indices == index] = 0
    classifiers = [_apply_mounting(classifier, each) for each in mountings]
    findings = []
    if indices.any():
        descriptions = [_describe_mounting(classifier, each) for each in mountings]
        findings = describe_mountings(windows, indices, descriptions)
    if (selector := profile.transform.selector) is not None and not indices.all():
        # The neighbours decide for a window that fits several of the profile's mountings.
        transforms, is_own = profile.transform.split(), indices[rows] == 0
        chunks = windows[rows[is_own]].chunks()
        scores = [selector.compute_scores([each(x) for each in transforms]) for x in chunks]
        decoded = decode_mountings(tracker.config, np.concatenate(scores), recordings[is_own])
        indices[rows[is_own]] = len(classifiers) + decoded
        classifiers += [classifier.with_transform(each) for each in transforms]
    return [(classifiers[i], np.flatnonzero(indices == i)) for i in np.unique(indices)], findings


@dataclass(frozen=True)
class StreamTracker:
    """The immutable state with which a stream follows the mounting.

    Attributes:
        classifier: The model's classifier.
        mounting: The mounting that replaces its own, if any.
        history: The latest raw windows, about half a window apart.
        window_count: The number of windows so far.
    """

    classifier: WindowClassifier
    mounting: Mounting | None = None
    history: tuple[Array, ...] = ()
    window_count: int = 0

    def advance(self, windows: Windows, hop: int) -> tuple[Array, Array, Self]:
        """Returns the probabilities and novelty of windows `hop` samples apart, and the next state.

        The tests for a change fall on fixed window counts, so chunk boundaries have no effect.
        """
        state, config, outputs = self, self.classifier.config, []
        step = max(1, round(windows.shape[1] / 2 / hop))
        period = step * config.stream_check_interval
        edges = range(period - self.window_count % period, len(windows), period)
        for rows in np.split(np.arange(len(windows)), edges):
            outputs.append(
                _apply_mounting(self.classifier, state.mounting).recognize(windows[rows])
            )
            kept = windows.take(rows[(self.window_count + rows) % step == 0])
            history = (*state.history, *map(np.copy, kept))[-config.screened_window_count :]
            state = replace(state, history=history, window_count=state.window_count + len(rows))
            if state.window_count % period == 0:
                state = state._detect_change(windows.channels)
        probabilities, novelty = map(np.concatenate, zip(*outputs, strict=True))
        return probabilities, novelty, state

    def _detect_change(self, channels: list[str] | None) -> Self:
        classifier = self.classifier
        if (tracker := classifier.create_tracker()) is None:
            return self
        windows = Windows(np.stack(self.history), channels=channels)
        windows = classifier.validator.validate(windows, "x")
        own = Mounting(classifier.select_profile(windows).transform)
        current = self.mounting or own
        latest = current.transform(windows[-tracker.config.stream_check_interval :].x)
        votes = tracker.screen.compute_votes(latest, current.transform.lost)
        if tracker.screen.find_suspect_interval(votes) is None:
            return self
        recordings = np.zeros(len(windows), np.intp)
        found, indices = tracker.segment(_index_unlabelled(windows), recordings, current, own)
        if not indices[-1]:
            return self
        mounting = None if tracker.is_equivalent(found[indices[-1]], own) else found[indices[-1]]
        start = len(indices) - np.cumprod(indices[::-1] == indices[-1]).sum()
        return replace(self, mounting=mounting, history=self.history[start:])


def _index_unlabelled(windows: Windows) -> IndexedWindows:
    return IndexedWindows(windows, *np.full((2, len(windows)), [[-1], [0]], np.int32))


def _is_applicable(classifier: WindowClassifier, transform: ChannelTransform) -> bool:
    """Prototypes describe aligned windows, so they hold for any mounting of the same channels."""
    profile = classifier.profile
    return not profile.is_adapted or np.array_equal(transform.lost, profile.transform.lost)


def _apply_mounting(classifier: WindowClassifier, mounting: Mounting | None) -> WindowClassifier:
    if mounting is None or mounting.alignment is None:
        return classifier
    new, old = mounting.transform, classifier.profile.transform
    if classifier.profile.new_classes and new.limits is not None and old.limits is not None:
        # The old limits were widened for the new classes.
        reach = old.limits[1] @ np.abs(old.matrix @ np.linalg.pinv(new.matrix))
        new = replace(new, limits=np.array([new.limits[0], np.maximum(new.limits[1], reach)]))
    return classifier.with_transform(new) if _is_applicable(classifier, new) else classifier


def _describe_mounting(classifier: WindowClassifier, mounting: Mounting) -> list[str]:
    if mounting.alignment is None:
        return ["It is the model's own."]
    if not _is_applicable(classifier, mounting.transform):
        return ["Other channels are faulty than in adapt, so it is not undone. Adapt again."]
    sentences = diagnostics.describe_alignment(mounting.alignment, classifier.schema)
    return sentences or ["It is the sources', and not the one that the model was adapted to."]
