"""Which stretches to ask about: those that a person can name, and the model learns most from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.fingerprints import match_fingerprints
from pond_keras.data.windows import Windows
from pond_keras.timeline.predictions import Predictions
from pond_keras.timeline.timelines import decode_recordings
from pond_keras.timeline.tracks import Spans, Track, group_bouts_by_track, group_into_tracks
from pond_keras.workflow.adapting import adapt_temporarily
from pond_keras.workflow.tables import Columns, places

Rows = NDArray[np.intp]

# All in windows. A steady stretch has this much of its own bout on either side, if enough do.
_MARGINS = (1, 0.5, 0)
_LONG_BOUT = 4
_CHOICE = 3  # Candidates for each suggestion, below which the margin narrows.


@dataclass(frozen=True)
class Survey:
    """What a model makes of a target, window by window.

    Attributes:
        windows: The target.
        recordings: Its recordings.
        bouts: The timeline of each.
        answers: Each window's probabilities and novelty.
        recording: The position of its recording.
        bout: A number for its bout.
        state: Its bout's class, as a position. One past the last is unknown.
        margin: How far it lies from its bout's ends, in windows. In a bout of a known class, also
            from any window that by itself is of another.
        duration: How long its bout is, in windows.
    """

    windows: Windows
    recordings: list[Track]
    bouts: list[Spans]
    answers: Predictions
    recording: Rows
    bout: Rows
    state: Rows
    margin: NDArray[np.float64]
    duration: NDArray[np.float64]

    @classmethod
    def of(cls, model: Any, windows: Windows) -> "Survey":
        """Asks a model, adapted as a study would adapt it."""
        if not hasattr(model, "suggest"):
            raise ValueError(
                f"Only POND and Adapted suggest what to label. This is a {type(model).__name__}."
            )
        recordings = group_into_tracks(windows)
        with adapt_temporarily(model, windows):
            answers, _, timeline = decode_recordings(model, windows)
        bouts = group_bouts_by_track(recordings, timeline, model.class_names)
        recording, bout, state = np.zeros((3, len(windows)), np.intp)
        margin, duration = np.zeros((2, len(windows)))
        support, earlier = answers.stack_scores(), 0
        unknown = len(model.class_names)
        alone = np.where(support[:, -1] >= 0.5, unknown, answers.probabilities.argmax(axis=1))
        for i, (track, spans) in enumerate(zip(recordings, bouts, strict=True)):
            own = np.searchsorted(spans.start, (track.start + track.end) / 2, side="right") - 1
            rows = track.rows
            start, end, window = spans.start[own], spans.end[own], track.end - track.start
            recording[rows], bout[rows], state[rows] = i, earlier + own, spans.state[own]
            inside = np.minimum(track.start - start, end - track.end)
            # A timeline smooths over fidgeting and short turns, which nobody could label.
            calm = np.minimum(inside, _distance(track, alone[rows] != state[rows]))
            # Rounded, since margins are compared with whole and half windows.
            margin[rows] = (np.where(state[rows] == unknown, inside, calm) / window).round(2)
            duration[rows] = ((end - start) / window).round(2)
            earlier += len(spans.start)
        return cls(windows, recordings, bouts, answers, recording, bout, state, margin, duration)

    @property
    def unknown(self) -> NDArray[np.bool_]:
        """Whether each window lies in a bout of no known class."""
        return self.state == self.answers.probabilities.shape[1]


def suggestions(model: Any, windows: Windows, n: int) -> Columns:
    """The `n` windows most worth a label. Filled in, the table is a file of intervals.

    They don't overlap each other, nor one whose label adapted the model. They lie well inside the
    bouts of `model.timeline`, and a long unknown bout gets one, as long as there is the choice.
    """
    return to_fill(windows[choose(model, Survey.of(model, windows), n)])


def to_fill(chosen: Windows) -> Columns:
    """The file of intervals, with its labels empty."""
    table = places(chosen)
    table["label"] = [""] * len(chosen)
    return table


def choose(model: Any, survey: Survey, n: int) -> Rows:
    """The positions of the suggestions, in order."""
    windows, unknown = survey.windows, survey.unknown
    # Some labels guide the choice. If all windows have one, they are ignored.
    guides = windows.labelled & ~windows.labelled.all()
    taught = guides | match_fingerprints(
        model.schema.conform_channels(windows), model.fingerprints.target
    )
    free = _apart(survey.recordings, len(windows)) & ~taught
    if not free.any():
        raise ValueError("Every window overlaps one whose label adapted the model. None is left.")
    if not 0 < n <= free.sum():
        raise ValueError(f"Expected to suggest 1 to {free.sum()} windows, got {n}.")

    def best(candidates: Rows, count: int) -> Rows:
        if count == 0 or len(candidates) <= count:
            return candidates[:count]
        rows = np.concatenate([candidates, np.flatnonzero(guides)])
        labels = np.where(guides[rows], windows.y[rows].astype(object), None)
        return rows[model.suggest(windows[rows].with_labels(labels), count)]

    # Left to the model, these would crowd out all else, since it doubts each of their windows.
    long = unknown & (survey.duration >= _LONG_BOUT) & ~np.isin(survey.bout, survey.bout[taught])
    picks = best(_middles(survey, free & long), max(1, round(n * long.mean())))
    free[picks] = False
    known = free & ~unknown
    steady = [known & (survey.margin >= margin) for margin in _MARGINS]
    roomy = [each for each in steady if each.sum() >= _CHOICE * (n - len(picks))]
    for candidates in [*roomy[:1], steady[-1], known]:
        picks = np.append(picks, best(np.flatnonzero(candidates & free), n - len(picks)))
        free[picks] = False
    # What is left is unknown. No bout gets a second stretch while another has none.
    unasked = _middles(survey, free & ~np.isin(survey.bout, survey.bout[picks]))
    picks = np.append(picks, best(unasked, n - len(picks)))
    free[picks] = False
    return np.sort(np.append(picks, best(np.flatnonzero(free), n - len(picks))))


def _distance(track: Track, marked: NDArray[np.bool_]) -> NDArray[np.float64]:
    """The seconds between each window and the nearest marked one. An overlap is negative."""
    before = np.maximum.accumulate(np.where(marked, track.end, -np.inf))
    after = np.minimum.accumulate(np.where(marked, track.start, np.inf)[::-1])[::-1]
    return np.minimum(track.start - before, after - track.end)


def _apart(recordings: list[Track], count: int) -> NDArray[np.bool_]:
    """Windows that don't overlap, since two labels for one time are an error when read back."""
    kept = np.zeros(count, bool)
    for track in recordings:
        half_sample = (track.end - track.start) / track.windows.shape[1] / 2
        following, at = np.searchsorted(track.start, track.end - half_sample), 0
        while at < len(following):
            kept[track.rows[at]], at = True, following[at]
    return kept


def _middles(survey: Survey, among: NDArray[np.bool_]) -> Rows:
    """Of some windows, the one that lies deepest in each bout."""
    rows = np.flatnonzero(among)
    rows = rows[np.argsort(-survey.margin[rows], kind="stable")]
    return rows[np.unique(survey.bout[rows], return_index=True)[1]]
