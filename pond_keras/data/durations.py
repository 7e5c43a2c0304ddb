"""How long the classes last, and which follows which."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.order import Order, convert_to_seconds
from pond_keras.data.windows import Windows, find_indices
from pond_keras.utils.array_types import Array

# The windows across a change are unlabelled, so short stretches without a label count towards the
# bout before them. Of a longer stretch nothing is known.
_BRIDGE = 3


def estimate_bout_durations(sources: Windows) -> list[float] | None:
    """Each class's mean bout in seconds: its time, over the number of its bouts seen to end.

    A bout is seen to end when the next label in its recording is another. One that the recording
    cuts off may have gone on, so it adds time and no end. If none of a class is seen to end, as
    when each recording holds one class, all are taken to end there, which errs on the short side.

    Returns:
        `None` if the windows' order is unknown, or if they aren't consecutive: most are further
        than `_BRIDGE` windows from the next, or each recording has only one.
    """
    if (seen := _observe(sources)) is None:
        return None
    ends = seen.changes.sum(axis=1)
    return (seen.time / np.where(ends, ends, seen.cut_off)).round(6).tolist()


def count_bout_transitions(sources: Windows) -> list[list[int]] | None:
    """How often each class (a row) was followed by each other one, or `None` likewise."""
    return None if (seen := _observe(sources)) is None else seen.changes.tolist()


class _Seen(NamedTuple):
    time: Array
    changes: NDArray[np.intp]
    cut_off: NDArray[np.intp]


def _observe(sources: Windows) -> _Seen | None:
    labelled = sources[sources.labelled]
    if labelled.origin is None:
        return None
    rows, steps = Order.of(labelled)
    names = sources.class_names
    classes, ahead = find_indices(labelled.y, names)[rows], np.roll(steps, -1)
    following, followed = np.roll(classes, -1), np.isfinite(ahead)
    is_consecutive = (ahead[followed] > 0) & (ahead[followed] <= _BRIDGE)
    if not followed.any() or is_consecutive.mean() < 0.5:
        return None
    ended = followed & (classes != following)
    changes = np.zeros((len(names), len(names)), np.intp)
    np.add.at(changes, (classes[ended], following[ended]), 1)
    spans = convert_to_seconds(labelled.origin.end - labelled.origin.start)[rows]
    time = np.bincount(classes, spans * np.where(followed, ahead.clip(max=_BRIDGE), 1))
    return _Seen(time, changes, np.bincount(classes[~followed], minlength=len(names)))
