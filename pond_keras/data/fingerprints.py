"""Recognizes the windows whose labels taught a model, so that they don't also score it.

A window's fingerprints are hashes of its first and last distinctive stretch of samples. An equally
long window that overlaps it holds one of the two, whatever its file is called and however it was
cut. Only an overlap shorter than a stretch, which is about 32 values, goes unseen.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.splitting import hash_segments
from pond_keras.data.windows import Windows, find_indices

_STRETCH_VALUES = 32
_SAMPLE_WINDOWS = 128


@dataclass(frozen=True)
class TrainingFingerprints:
    """The fingerprints of the windows that taught a model.

    Attributes:
        sources: Of a sample of the windows that each `fit` trained on.
        target: Of each target window whose label the model has read.
    """

    sources: list[list[int]] = field(default_factory=list)
    target: list[list[int]] = field(default_factory=list)

    def with_sources(self, windows: Windows) -> "TrainingFingerprints":
        """Notes a sample of training windows, so that a report knows them under any name."""
        return replace(self, sources=_joined(self.sources, sample_fingerprints(windows)))

    def with_target(self, windows: Windows) -> "TrainingFingerprints":
        """Notes target windows that gave their labels, so that a report won't score on them."""
        return replace(self, target=_joined(self.target, compute_fingerprints(windows)))

    def without_target(self) -> "TrainingFingerprints":
        return replace(self, target=[])


def compute_fingerprints(windows: Windows) -> list[list[int]]:
    """Each window's two fingerprints, or none if its samples change too rarely to identify it."""
    found = (row[row != 0] for chunk in _hashes(windows) for row in chunk)
    return [row[[0, -1]].tolist() if len(row) else [] for row in found]


def sample_fingerprints(windows: Windows) -> list[list[int]]:
    """The fingerprints of up to 128 windows, shared among the domains and evenly spaced in each."""
    names = windows.domain_names
    domains, share = find_indices(windows.domain, names), max(1, _SAMPLE_WINDOWS // len(names))
    rows = [_spaced(np.flatnonzero(domains == i), share) for i in range(len(names))]
    return [
        pair
        for pair in compute_fingerprints(windows[_spaced(np.concatenate(rows), _SAMPLE_WINDOWS)])
        if pair
    ]


def match_fingerprints(windows: Windows, known: list[list[int]]) -> NDArray[np.bool_]:
    """Whether each window overlaps one of those that gave the `known` fingerprints."""
    wanted = np.array([mark for pair in known for mark in pair], np.uint64)
    if not len(wanted) or not len(windows):
        return np.zeros(len(windows), bool)
    return np.concatenate([np.isin(chunk, wanted).any(axis=1) for chunk in _hashes(windows)])


def _joined(earlier: list[list[int]], new: list[list[int]]) -> list[list[int]]:
    known = set(map(tuple, earlier))
    return earlier + [pair for pair in new if tuple(pair) not in known]


def _spaced(rows: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(np.intp)]


def _hashes(windows: Windows) -> Iterator[NDArray[np.uint64]]:
    _, length, width = windows.shape
    size = min(max(1, length // 2), _STRETCH_VALUES // width + 2)
    starts = np.arange(length - size + 1)
    return (hash_segments(x, starts, np.full_like(starts, size)) for x in windows.chunks())
