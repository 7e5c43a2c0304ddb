"""Describes recordings domain by domain, to find faults before training on them."""

import re
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.windows import Name
from pond_keras.datasets.recordings.options import Options, Paths
from pond_keras.datasets.recordings.reader import load
from pond_keras.datasets.recordings.recording import Recording
from pond_keras.datasets.recordings.report import Report
from pond_keras.datasets.recordings.segments import Segment, usual_rate
from pond_keras.utils.array_types import Array

GRAVITY = 9.81
_ACCELERATION = re.compile(r"acc|grav|^a?[\W_]?[xyz]\b", re.IGNORECASE)
_STUCK_ROWS, _STUCK_SECONDS = 50, 10


@dataclass(frozen=True)
class DomainSummary:
    """What one person's or machine's recordings hold.

    Attributes:
        name: The domain.
        files: Its files.
        rows: Its complete, distinct rows.
        seconds: The time that they cover, without gaps.
        rates: The sampling rates of its recordings, each once.
        gaps: How many gaps they have.
        longest_gap: In seconds.
        stuck: The channels that hold one value for 10 seconds or a whole recording, each with
            its longest such time.
        classes: The rows of each label.
        unlabelled: The rows with none.
        unit_factors: The channels that seem to be in another unit than most domains', each with
            the factor by which it is off: 9.81 or 1 / 9.81.
    """

    name: Name
    files: list[str]
    rows: int
    seconds: float
    rates: list[float]
    gaps: int
    longest_gap: float
    stuck: dict[str, float]
    classes: dict[Name, int]
    unlabelled: int
    unit_factors: dict[str, float]


@dataclass(frozen=True)
class Inspection:
    """The channels, a summary of each domain, and the report of what each column was taken for."""

    channels: list[str]
    domains: list[DomainSummary]
    report: Report


def inspect_recordings(path: Paths, **options: Any) -> Inspection:
    """Describes the files as `read_recordings` would see them, before resampling.

    Args:
        path: As for `read_recordings`.
        **options: Those of `read_recordings`. `window` may be left out.
    """
    loaded = load(path, Options(**options))
    domains: dict[Name, list[tuple[Recording, list[Segment]]]] = defaultdict(list)
    for recording, segments in loaded.recordings:
        domains[loaded.domains[recording.domain]].append((recording, segments))
    factors = _unit_factors(domains, loaded.channels)
    summaries = [
        _summary(name, domains[name], loaded.labels, factors[name])
        for name in sorted(domains, key=lambda name: (isinstance(name, str), name))
    ]
    return Inspection(loaded.channels, summaries, loaded.report)


def accelerometers(channels: list[str]) -> list[list[int]]:
    """The positions of each accelerometer's axes, going by the channels' names."""
    sensors: dict[str, list[int]] = defaultdict(list)
    for i, channel in enumerate(channels):
        if _ACCELERATION.search(channel):
            sensors[re.sub("[xyz]", "", channel.lower())].append(i)
    return list(sensors.values())


def gravity_factor(size: float, usual: float) -> float | None:
    """9.81 or 1 / 9.81, if `size` is about that many times `usual`."""
    return next(
        (f for f in (GRAVITY, 1 / GRAVITY) if 0.7 * f * usual < size < 1.4 * f * usual), None
    )


def _summary(
    name: Name,
    recordings: list[tuple[Recording, list[Segment]]],
    labels: Array,
    unit_factors: dict[str, float],
) -> DomainSummary:
    classes: Counter[Any] = Counter()
    stuck: dict[str, float] = {}
    for recording, segments in recordings:
        codes, counts = np.unique(recording.labels, return_counts=True)
        classes.update(dict(zip(labels[codes], counts.tolist(), strict=True)))
        for channel, samples in recording.channels.items():
            if segments and (seconds := _stuck_seconds(samples, usual_rate(segments))):
                stuck[channel] = max(seconds, stuck.get(channel, 0))
    gaps = np.concatenate([recording.gaps for recording, _ in recordings])
    unlabelled = classes.pop(None, 0)
    return DomainSummary(
        name=name,
        files=list(dict.fromkeys(str(file) for one, _ in recordings for file in one.files)),
        rows=classes.total() + unlabelled,
        seconds=round(
            sum(segment.size * segment.step for _, segments in recordings for segment in segments),
            6,
        ),
        rates=sorted({usual_rate(segments) for _, segments in recordings if segments}),
        gaps=len(gaps),
        longest_gap=round(float(gaps.max(initial=0)), 6),
        stuck=stuck,
        classes=dict(classes),
        unlabelled=unlabelled,
        unit_factors=unit_factors,
    )


def _stuck_seconds(samples: NDArray[np.float32], rate: float) -> float:
    """The longest time on one value, if it is too long for a sensor at rest."""
    same = np.concatenate([[False], samples[1:] == samples[:-1], [False]])
    edges = np.flatnonzero(same[1:] != same[:-1])
    rows = int((edges[1::2] - edges[::2]).max(initial=0)) + 1
    return rows / rate if rows >= max(_STUCK_ROWS, min(_STUCK_SECONDS * rate, len(samples))) else 0


def _unit_factors(
    domains: dict[Name, list[tuple[Recording, list[Segment]]]], channels: list[str]
) -> dict[Name, dict[str, float]]:
    """Compares each accelerometer's magnitude, which unlike one axis is the same in any pose."""
    factors: dict[Name, dict[str, float]] = {name: {} for name in domains}
    for axes in accelerometers(channels) or [list(range(len(channels)))]:
        names = [channels[i] for i in axes]
        sizes = {name: _magnitude([r for r, _ in found], names) for name, found in domains.items()}
        usual = statistics.median_low([size for size in sizes.values() if size] or [1.0])
        for name, size in sizes.items():
            if factor := gravity_factor(size, usual):
                factors[name] |= dict.fromkeys(names, factor)
    return factors


def _magnitude(recordings: list[Recording], axes: list[str]) -> float:
    """The root mean square of the length of the vector that `axes` make."""
    squares = sum(np.square(r.channels[i]).sum(dtype=float) for r in recordings for i in axes)
    return float(np.sqrt(squares / max(1, sum(len(r.labels) for r in recordings))))
