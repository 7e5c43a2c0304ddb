"""Splits in time that share no sample.

Each window is located by its recording and its start time. These come from the windows' origin or,
without one, from matching their samples.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.origin import Origin
from pond_keras.utils.array_types import Array

Rows = NDArray[np.intp]

# Equal segments count as shared only if this many of their values change from one sample to the
# next. Constant, or short and coarsely quantized, segments are often equal by chance.
_MIN_CHANGE_COUNT = 15
_BASE = 0x9E3779B97F4A7C15  # Odd, so it has an inverse modulo 2**64.


class Splittable(Protocol):
    """The members of `Windows` that splitting reads."""

    y: Array
    domain: Array
    origin: Origin | None

    @property
    def shape(self) -> tuple[int, int, int]: ...

    @property
    def labelled(self) -> NDArray[np.bool_]: ...

    def __len__(self) -> int: ...

    def chunks(self) -> Iterator[NDArray[np.float32]]: ...


def split_rows(windows: Splittable, fraction: float) -> tuple[Rows, Rows]:
    """The rows of the first `fraction` of each domain's classes, and those of the rest.

    The first part gets at least one window of each. Unlabelled windows count as one more class.
    Windows that overlap the first part are in neither.
    """
    if not len(windows):
        return np.arange(0), np.arange(0)
    recording, start, reach = locate_windows(windows)
    order = np.lexsort((start, recording))
    group = _number_groups(windows.domain, windows.y, windows.labelled)
    grouped = order[np.argsort(group[order], kind="stable")]
    first = np.zeros(len(windows), bool)
    for rows in np.split(grouped, np.cumsum(np.bincount(group))[:-1]):
        first[rows[: max(1, round(fraction * len(rows)))]] = True

    # A window overlaps the first part only if it overlaps its nearest member on either side.
    members = order[first[order]]
    following = np.cumsum(first[order])
    overlaps = np.zeros(len(windows), bool)
    for side in (following - 1, following):
        near = members[side.clip(0, len(members) - 1)]
        close = abs(start[near] - start[order]) < reach[order]
        overlaps[order] |= close & (recording[near] == recording[order])
    return np.flatnonzero(first), np.flatnonzero(~first & ~overlaps)


def locate_windows(windows: Splittable) -> tuple[Array, ...]:
    """Each window's recording, its start, and the distance within which others overlap it."""
    if windows.origin is None:
        return _locate_by_content(windows)
    return _locate_by_origin(windows, windows.origin)


def _number_groups(*columns: Array) -> Rows:
    """A number for each combination of names, counting in order of appearance."""
    numbers: dict[tuple[str, ...], int] = {}
    keys = zip(*(map(str, column.tolist()) for column in columns), strict=True)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)


def _locate_by_origin(windows: Splittable, origin: Origin) -> tuple[Array, ...]:
    start = (origin.start - origin.start.min()).astype(np.float64)
    span = (origin.end - origin.start.min()).astype(np.float64) - start
    # Interleaved people share a file and its times, but no samples.
    recording = _number_groups(windows.domain, origin.file)
    begins = np.full(recording.max() + 1, np.inf)
    np.minimum.at(begins, recording, start)
    rank = np.argsort(np.argsort(begins, kind="stable"))
    # Half a sample less, so that rounding can't make neighbours overlap.
    return rank[recording], start, span * (1 - 0.5 / windows.shape[1])


def _locate_by_content(windows: Splittable) -> tuple[Array, ...]:
    """Chains of overlapping windows are the recordings, in order of appearance."""
    neighbours = defaultdict(list)
    # Both ways in time, since either end of an overlap may be constant.
    for direction in (1, -1):
        for row, other, shift in _find_overlaps(windows, direction):
            neighbours[row].append((other, direction * shift))
            neighbours[other].append((row, -direction * shift))
    chain, start = np.full(len(windows), -1), np.zeros(len(windows), int)
    for root in range(len(windows)):
        pending = [(root, 0)]
        while pending:
            row, position = pending.pop()
            if chain[row] < 0:
                chain[row], start[row] = root, position
                pending += [(other, position + shift) for other, shift in neighbours[row]]
    return chain, start, np.full(len(windows), windows.shape[1])


def _find_overlaps(windows: Splittable, direction: int) -> Iterator[tuple[int, int, int]]:
    """Yields `(row, other, shift)`: `other` is the nearest window that starts inside `row`."""
    length = windows.shape[1]
    # To compare each overlap whole would need a table as large as the data. Its longest
    # power of two is over half of it, and needs only a few entries per window.
    shifts = np.arange(length)
    sizes = 2 ** np.log2(length - shifts).astype(int)
    sizes[0] = length
    tiers = np.unique(sizes)
    heads = [hash_segments(x[:, ::direction], 0 * tiers, tiers) for x in windows.chunks()]
    table, entries = np.unique(np.concatenate(heads), return_index=True)
    done = 0
    for x in windows.chunks():
        rows = done + np.arange(len(x))
        hashes = hash_segments(x[:, ::direction], shifts, sizes)
        found = np.searchsorted(table, hashes).clip(max=len(table) - 1)
        others = entries[found] // len(tiers)
        matches = (table[found] == hashes) & (hashes != 0) & (others != rows[:, None])
        for row in np.flatnonzero(matches.any(axis=1)):
            shift = int(matches[row].argmax())
            yield int(rows[row]), int(others[row, shift]), shift
        done += len(x)


def hash_segments(x: NDArray[np.float32], starts: Rows, sizes: Rows) -> NDArray[np.uint64]:
    """A rolling hash of each window's segments, or 0 for a segment with too few value changes."""
    _, length, channels = x.shape
    bits = x.view(np.uint32)
    samples = np.ones(x.shape[:2], np.uint64)
    changes = np.zeros(x.shape[:2], int)
    for channel in np.moveaxis(bits, 2, 0):
        samples = (samples + channel) * np.uint64(_BASE)
        samples ^= samples >> np.uint64(32)
        changes[:, 1:] += channel[:, 1:] != channel[:, :-1]
    powers, inverses = (
        np.full(length, base, np.uint64).cumprod() for base in (_BASE, pow(_BASE, -1, 2**64))
    )
    sums = np.pad((samples * powers).cumsum(axis=1), ((0, 0), (1, 0)))
    hashes = (sums[:, starts + sizes] - sums[:, starts]) * inverses[starts]
    changes = changes.cumsum(axis=1)
    needed = np.clip(length * channels // 8, 1, _MIN_CHANGE_COUNT)
    return hashes * (changes[:, starts + sizes - 1] - changes[:, starts] >= needed)
