"""Finds each recording's intervals, and labels its rows with them."""

import math
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.columns import is_like
from pond_keras.datasets.recordings.cells import Names, name_key
from pond_keras.datasets.recordings.joining import alike_in_length
from pond_keras.datasets.recordings.label_files import Interval, read_intervals
from pond_keras.datasets.recordings.options import Options
from pond_keras.datasets.recordings.paths import File, uncompressed
from pond_keras.datasets.recordings.recording import Recording
from pond_keras.datasets.recordings.report import RecordingError, Report
from pond_keras.datasets.recordings.segments import Segment
from pond_keras.datasets.recordings.timing import unix_unit

_DATED = {"local", "utc"}
_WHICH = "say which in a column 'file' or 'domain', or in a pattern such as labels/{file}.txt."
_ADVICE = (
    "If the intervals count rows, pass interval_unit='rows'; if they have another unit, that one. "
    "If they count from each recording's start, also pass interval_offset=0."
)


class Intervals:
    """Rows of start, end and label, and whatever columns say which recording they belong to."""

    def __init__(
        self,
        files: list[File],
        recordings: list[File],
        options: Options,
        labels: Names,
        report: Report,
    ) -> None:
        self._options, self._report = options, report
        self._all = [one for file in files for one in read_intervals(file, options, labels, report)]
        if not self._all:
            raise RecordingError.at(files[0].path, None, "no interval has a label.")
        self._fields = {name for file in recordings for name in file.fields}
        self._find_file_column(recordings)
        self._indexes: dict[tuple[str, ...], dict[tuple[str, ...], list[Interval]]] = {}
        self._values: dict[str, set[str]] = defaultdict(set)
        for one in self._all:
            for name, value in one.keys.items():
                self._values[name].add(value)
        self._in_rows = next((one for one in self._all if one.clock == "rows"), None)

    def row_times(self, tracks: list[Recording]) -> NDArray[np.float64]:
        """The time of each row before any is dropped. Unless intervals count rows, the first's."""
        if self._in_rows is None:
            return np.fmin.reduce([np.fmin.reduce(one.times) for one in tracks], keepdims=True)
        if not alike_in_length(tracks):
            cause = f"counts rows, but the sensors beside {tracks[0].path} differ in theirs."
            raise self._in_rows.error(f"{cause} Give it in seconds.")
        return np.fmax.accumulate(tracks[0].times)

    def apply(
        self, recording: Recording, segments: list[Segment], row_times: NDArray[np.float64]
    ) -> None:
        """Labels the rows from the start of each interval up to, but without, its end."""
        mine = self._of(recording)
        if not mine or not segments:
            return
        first, last, step = segments[0].start, segments[-1].last, 1 / segments[0].rate
        for one in mine:
            if one.clock == "rows":
                one.seconds = _times_of_rows(one, row_times, step)
            else:
                one.seconds = self._seconds(one, recording, float(row_times[0]), last)
            if not one.seconds[0] < one.seconds[1]:
                raise one.error(f"{one.end:g} is not a time after the interval's start.")
            low, high = one.extent or (first, last)
            one.extent = min(low, first), max(high, last)
        mine.sort(key=lambda one: one.seconds)
        _refuse_overlaps(mine, step)
        edges, used = np.array([one.seconds for one in mine]), np.zeros(len(mine), bool)
        for segment in segments:
            rows = segment.row_at(edges)
            for i in np.flatnonzero(rows[:, 1] > rows[:, 0]).tolist():
                recording.labels[rows[i, 0] : rows[i, 1]] = mine[i].label
                used[i] = True
        for one in (mine[i] for i in np.flatnonzero(used)):
            _claim(one, recording.name, max(one.seconds[0], first), min(one.seconds[1], last))

    def check(self) -> bool:
        """Refuses intervals of a wrong unit, origin or name. Returns whether any was used."""
        matched = [(one, one.extent) for one in self._all if one.extent]
        if not matched and self._options.only is None:
            one = self._all[0]
            raise one.error(f"no interval belongs to a recording. This one is for {one.keys}.")
        missed = [(one, extent) for one, extent in matched if not one.spans]
        # A diary of dates may well cover other recordings' days.
        dated = [one for one, _ in matched if unix_unit(one.seconds[0]) == 1 or one.clock in _DATED]
        if missed and len(missed) > (len(matched) - 1 if dated else len(matched) / 2):
            one, (first, last) = missed[0]
            raise one.error(
                f"{len(missed)} of {len(matched)} intervals lie outside their recordings. This "
                f"one's runs from {first:.3f} to {last:.3f} s. {_ADVICE}"
            )
        for one, (first, last) in matched:
            (start, end), span = one.seconds, last - first
            unsure = not one.units[1] and (one.lasts or (one.clock == "number" and not dated))
            long = one.spans and 2 * span < end - max(start, first) < math.inf
            if long and (unsure or not dated):
                cause = f"lasts {end - start:g} s, far longer than its recording's {span:.3g} s."
                if unsure:
                    raise one.error(f"{cause} Pass interval_unit='rows', or else its unit.")
                self._report.note(str(one.error(cause)))
        self._report.drop("intervals outside their recording", 0 if dated else len(missed))
        return bool(matched)

    def _find_file_column(self, recordings: list[File]) -> None:
        """Tools call it the video or the observation, and give it another extension or none."""
        stems = {name_key(uncompressed(file.path).stem) for file in recordings}
        stems = {stem for stem in stems if not stem.isdigit()}
        names = [name for name in self._all[0].keys if name not in self._fields]
        for name in () if "file" in self._all[0].keys else names:
            values = [one.keys.get(name, "") for one in self._all]
            values = [value if value in stems else Path(value).stem for value in values]
            if is_like(name, "file") and not stems.isdisjoint(values):
                for one, value in zip(self._all, values, strict=True):
                    one.keys["file"] = value
                return

    def _seconds(
        self, one: Interval, recording: Recording, first: float, last: float
    ) -> tuple[float, float]:
        """An interval's start and end on the clock of a recording from `first` to `last`."""
        if {one.clock, recording.clock} == _DATED:
            raise one.error(f"only one of this and {recording.path} has a time zone.")
        offset = None if one.clock in _DATED else self._options.interval_offset
        if one.clock == "seconds" and recording.clock in _DATED and offset is None:
            raise one.error(
                f"has no date, but {recording.path} has. Add a column 'date' or, if the intervals "
                "count from each recording's start, pass interval_offset=0."
            )
        if one.clock == "media" and offset is None and abs(first) > 1 and one.start < last - first:
            raise one.error(
                f"may lie outside {recording.path}, whose clock starts at {first:.3f} s. To count "
                "from there, pass interval_offset=0. If it is on that clock, interval_unit='s'."
            )
        unix = unix_unit(one.start) if unix_unit(first) == 1 else None
        # Beside a Unix time, interval_unit= can only be meant for the duration.
        unit = (
            (one.lasts and unix)
            or one.units[0]
            or unix
            or (recording.unit if offset is None else 1)
        )
        start = one.start * unit
        end = one.end * (one.units[1] or unit) + (start if one.lasts else 0)
        if offset is not None:
            return first + offset + start, first + offset + end
        if period := recording.period:  # The recording's clock was made to run on, so these must.
            end += period * (end < start)
            turns = max(0, math.floor((first - end) / period) + 1)
            return start + turns * period, end + turns * period
        return start, end

    def _of(self, recording: Recording) -> list[Interval]:
        """The intervals that agree with a recording in every key that both have."""
        shared = tuple(name for name in self._values if name in recording.keys or name == "file")
        if len(self._values.get("domain", ())) > 1 and not {"domain", "file"} & set(shared):
            raise self._all[0].error(
                f"the intervals are of several domains, but {recording.path} has none. "
                "Give it one with domain=, or with {domain} in its path."
            )
        if shared not in self._indexes:
            index = self._indexes[shared] = defaultdict(list)
            for one in self._all:
                index[tuple(one.keys.get(name, "") for name in shared)].append(one)
        keys = {name: self._spelt(name, recording.keys.get(name, "")) for name in shared}
        wanted = {
            tuple((keys | {"file": end})[name] for name in shared) for end in _ends(recording)
        }
        return [one for key in sorted(wanted) for one in self._indexes[shared].get(key, [])]

    def _spelt(self, name: str, value: str) -> str:
        """A path pads its numbers and puts words before them: "exp01" is the 1 of a label file."""
        number = re.fullmatch(r"\D*0*(\d+)", value)
        if number and name in self._fields and value not in self._values[name]:
            padded = (number[1].zfill(width) for width in range(1, 7))
            return next((one for one in padded if one in self._values[name]), value)
        return value


def _ends(recording: Recording) -> set[str]:
    """A file may be named by any end of its path, with or without the extension."""
    whole = [Path(recording.name)]
    for path in (recording.path, *recording.files):
        whole += [path, uncompressed(path), uncompressed(path).with_suffix("")]
        whole += [parent for parent in path.parents if parent.suffix.lower() == ".zip"]
    parts = [path.absolute().parts for path in whole]
    ends = [Path(*each[i:]) for each in parts for i in range(len(each))]
    return {name_key(path.as_posix()) for path in whole + ends}


def _times_of_rows(one: Interval, times: NDArray[np.float64], step: float) -> tuple[float, float]:
    """Halfway between rows, which is safe from their jitter. Past the last, the rows go on."""
    rows = np.array([one.start, one.end + one.lasts * one.start])
    within = rows.clip(0, len(times) - 1).astype(int)
    start, end = times[within] + (rows - within - 0.25) * step
    return start, end


def _refuse_overlaps(intervals: list[Interval], step: float) -> None:
    farthest = intervals[0]
    for one in intervals[1:]:
        if one.seconds[0] < farthest.seconds[1] - 1.5 * step and one.label != farthest.label:
            where = f" of {farthest.path}" * (farthest.path != one.path)
            raise one.error(
                f"overlaps line {farthest.line}{where}, which has another label. If they belong "
                f"to different recordings, {_WHICH}"
            )
        farthest = max(farthest, one, key=lambda each: each.seconds[1])


def _claim(interval: Interval, name: str, start: float, end: float) -> None:
    """An interval may go on in the next file, but two recordings of one time are in doubt."""
    for other, other_start, other_end in interval.spans:
        if start < other_end and other_start < end:
            raise interval.error(
                f"fits more than one recording, in {other} and in {name}. Please {_WHICH}"
            )
    interval.spans.append((name, start, end))
