"""Makes one recording of the tracks of several sensors, or of channels at several rates."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from pond_keras.datasets.recordings.channels import Channels
from pond_keras.datasets.recordings.options import Options
from pond_keras.datasets.recordings.recording import Recording, tidy
from pond_keras.datasets.recordings.report import RecordingError, Report
from pond_keras.datasets.recordings.resampling import CHUNK, interpolate
from pond_keras.datasets.recordings.segments import Segment, find_segments, usual_rate
from pond_keras.utils.array_types import Array

_UNSHARED = "rows that another sensor doesn't cover"


def join(
    tracks: list[Recording], channels: Channels, options: Options, report: Report
) -> Recording:
    """One tidy recording, on the rows of the fastest track, for the time that all of them cover."""
    order = [name for track in tracks for name in track.channels]
    files = list(dict.fromkeys(track.path for track in tracks))
    clocks = {track.clock for track in tracks}
    if len(clocks) > 1 and ("none" in clocks or {"local", "utc"} <= clocks):
        lack = "a time column" if "none" in clocks else "a time zone"
        cause = f"only some of {[*map(str, files)]} have {lack}, so they can't be joined."
        raise RecordingError.at(files[0], None, cause)
    if "none" in clocks:
        tracks = [_by_row(tracks, report)]
    tracks = _without_slow([part for track in tracks for part in _by_pace(track)], channels)
    for track in tracks:
        tidy(track, report)
    if all(np.array_equal(track.times, tracks[0].times) for track in tracks[1:]):
        joined = _by_row(tracks, report)
    else:
        joined = _by_time(tracks, replace(options, window=None), report)
    joined.channels = {name: joined.channels[name] for name in order if name in joined.channels}
    joined.files = files
    return joined


def alike_in_length(tracks: list[Recording]) -> bool:
    """Whether the tracks differ by no more rows than sensors lose by stopping one after another."""
    lengths = [len(track.times) for track in tracks]
    return max(lengths) - min(lengths) <= max(5, 0.02 * max(lengths))


def _by_row(tracks: list[Recording], report: Report) -> Recording:
    lengths = {track.sensor: len(track.times) for track in tracks}
    if not alike_in_length(tracks):
        cause = f"sensors with no time column are joined row by row, but their rows are {lengths}."
        raise RecordingError.at(tracks[0].path, None, f"{cause} Give each a time column.")
    first, shortest = tracks[0], min(lengths.values())
    for track in tracks:
        report.drop(_UNSHARED, len(track.times) - shortest)
        track.keep(slice(shortest))
    for track in tracks[1:]:
        first.channels |= track.channels
        first.labels = np.where(first.labels < 0, track.labels, first.labels)
    return first


def _by_pace(track: Recording) -> list[Recording]:
    """Parts off the channels that fill only every few rows, which are no rows to drop."""
    groups: dict[bytes, list[str]] = defaultdict(list)
    for name, samples in track.channels.items():
        filled = np.isfinite(samples)
        count = np.count_nonzero(filled)
        sparse = 0 < count < 0.75 * len(filled) and np.count_nonzero(np.diff(filled)) > count / 2
        groups[np.packbits(filled).tobytes() if sparse else b""].append(name)
    if len(groups) == 1:
        return [track]
    parts = []
    for mask, names in groups.items():
        parts.append(replace(track, channels={name: track.channels.pop(name) for name in names}))
        if mask:
            parts[-1].keep(np.isfinite(parts[-1].channels[names[0]]))
        else:
            parts[-1].times = track.times.copy()
    return parts


def _without_slow(tracks: list[Recording], channels: Channels) -> list[Recording]:
    """Leaves out a file's slowest channels. A sensor that has a file or a name was meant."""
    for track in tracks:
        fastest = max(len(other.times) for other in tracks if other.sensor == track.sensor)
        for name in list(track.channels):
            if channels.leave_out_slow(name, len(track.times) / fastest):
                del track.channels[name]
    return [track for track in tracks if track.channels]


def _by_time(tracks: list[Recording], options: Options, report: Report) -> Recording:
    """Interpolates the others at the fastest one's times, after taking the jitter out of each."""
    found = [find_segments(track, options, Report()) for track in tracks]
    if not all(found):
        raise _apart(tracks, found)
    rates = [usual_rate(segments) for segments in found]
    fastest = next(i for i, rate in enumerate(rates) if rate > 0.99 * max(rates))
    lead, step = tracks[fastest], 1 / rates[fastest]
    lead.times = np.full(len(lead.labels), -np.inf)
    for segment in found[fastest]:
        lead.times[segment.rows] = segment.start + segment.row_places() * segment.step
    covered = np.isfinite(lead.times)
    np.maximum.accumulate(lead.times, out=lead.times)
    for track, segments, rate in zip(tracks, found, rates, strict=True):
        if track is not lead:
            if rate < 0.95 * rates[fastest]:
                names = ", ".join(track.channels)
                report.note(f"Interpolated {names} from about {float(f'{rate:.2g}'):g} Hz.")
            covered &= _add(lead, track, segments, step)
    if not covered.any():
        raise _apart(tracks, found)
    report.drop(_UNSHARED, len(covered) - covered.sum())
    lead.keep(slice(None) if covered.all() else covered)
    return lead


def _add(lead: Recording, track: Recording, segments: list[Segment], step: float) -> Array:
    """Adds a track's channels to `lead`, and returns the rows that it covers."""
    covered = np.zeros(len(lead.times), bool)
    added = {name: np.zeros(len(covered), np.float32) for name in track.channels}
    lends_labels = (lead.labels < 0).all()
    for segment in segments:
        reach = [segment.start - 0.55 * step, segment.last + 1 / segment.rate - 0.45 * step]
        low, high = np.searchsorted(lead.times, reach)
        covered[low:high] = True
        places = segment.row_places()
        for rows in (slice(i, min(i + CHUNK, high)) for i in range(low, high, CHUNK)):
            points = (lead.times[rows] - segment.start) / segment.step
            # Samples that were taken together stay as they are.
            points = np.where(abs(points - points.round()) < 0.02, points.round(), points)
            for name, samples in track.channels.items():
                added[name][rows] = interpolate(samples[segment.rows], places, points)
            if lends_labels:
                before = np.searchsorted(places, points, side="right").clip(1) - 1
                lead.labels[rows] = track.labels[segment.rows][before]
    lead.channels |= added
    track.channels.clear()
    return covered


def _apart(tracks: list[Recording], found: list[list[Segment]]) -> RecordingError:
    spans = [
        f"{track.sensor or track.path} "
        + (
            f"runs from {each[0].start:.3f} to {each[-1].last:.3f} s"
            if each
            else "has hardly a row"
        )
        for track, each in zip(tracks, found, strict=True)
    ]
    cause = (
        f"the sensors share no time: {'; '.join(spans)}. Name a common clock with time=, or join "
        "them by row with time=False and rate=. For takes, use recording= in place of sensor=. "
        "If the rows are one signal, pass sensor=False."
    )
    return RecordingError.at(tracks[0].path, None, cause)
