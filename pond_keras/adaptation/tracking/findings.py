"""Describes changes of mounting in sentences."""

from collections.abc import Sequence

from pond_keras.adaptation.tracking.tracker import list_segments, sort_by_time
from pond_keras.data.windows import Windows
from pond_keras.utils.array_types import Array

_MAX_LISTED_STARTS = 5


def describe_mountings(
    windows: Windows, indices: Array, descriptions: Sequence[list[str]]
) -> list[str]:
    """Returns where each mounting starts, and its own sentences.

    Args:
        windows: The windows that were segmented.
        indices: Each window's mounting index.
        descriptions: The sentences about each mounting.
    """
    rows, findings = sort_by_time(windows)[0], []
    starts = [rows[start] for start, _ in list_segments(indices[rows])]
    for number, index in enumerate(dict.fromkeys(indices[starts]), 1):
        own = [row for row in starts if indices[row] == index]
        listed = [_describe_start(windows, row) for row in own[:_MAX_LISTED_STARTS]]
        listed += [f"{len(own) - len(listed)} later windows"] * (len(own) > len(listed))
        findings.append(f"Mounting {number} starts at {', and at '.join(listed)}.")
        findings += [f"Mounting {number}: {sentence}" for sentence in descriptions[index]]
    return findings


def _describe_start(windows: Windows, row: int) -> str:
    if (origin := windows.origin) is None:
        return f"window {row}"
    start = origin.start[row]
    time = start.astype("datetime64[s]") if start.dtype.kind == "M" else f"{start:.1f} s"
    return f"{time} in {origin.file[row]}"
