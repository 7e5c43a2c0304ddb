"""One sensor's rows, and how they are put in order of time."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pond_keras.datasets.recordings.report import RecordingError, Report
from pond_keras.utils.array_types import Array

_MAX_CLASHES = 0.02
_LONG_RISE = 32


@dataclass
class Recording:
    """The rows of one domain in one file.

    Attributes:
        path: The file, or the name that the files of its sensors share.
        files: That file, or those.
        header: The line of the file that names the channels.
        part: The value of the recording column, if the file has one.
        sensor: The sensor whose rows these are, until the sensors are joined.
        keys: The domain, and the fields of the path, by which intervals refer to this recording.
        domain: The code of the domain.
        times: Seconds.
        channels: One array for each name, so that they can be reordered and released one at a time.
        labels: The code of each row's label.
        lines: Each row's line in the file.
        clock: The kind of time column. See `Clock.kind`. Without one, "none".
        unit: The seconds in one unit of that column.
        period: The seconds after which that clock started again, or 0.
        offset: The seconds east of UTC of its first row, if its times have a zone.
        gaps: The length of each gap, in seconds.
    """

    path: Path
    header: int | None
    part: str
    sensor: str
    keys: dict[str, str]
    domain: int
    times: NDArray[np.float64]
    channels: dict[str, NDArray[np.float32]]
    labels: NDArray[np.int16]
    lines: NDArray[np.uint32]
    files: list[Path] = field(default_factory=list)
    clock: str = "seconds"
    unit: float = 1.0
    period: float = 0.0
    offset: float | None = None
    gaps: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))

    @property
    def name(self) -> str:
        """The file, and the part of it."""
        return f"{self.path}#{self.part}" if self.part else str(self.path)

    def keep(self, rows: Array | slice) -> None:
        """Keeps the rows at some positions or under a mask."""
        self.times = self.times[rows]
        self.labels = self.labels[rows]
        self.lines = self.lines[rows] if len(self.lines) else self.lines
        for name in self.channels:
            self.channels[name] = self.channels[name][rows]


def count_time(lines: Array, rate: float) -> NDArray[np.float64]:
    """Times for rows that have none. A block of another domain's rows in between is a gap."""
    steps = np.diff(lines, prepend=lines[0])
    steps[1:][steps[1:] <= 8 * np.median(steps[-1000:])] = 1
    times = np.cumsum(steps, dtype=np.float64)
    times /= rate
    return times


def tidy(recording: Recording, report: Report) -> None:
    """Drops incomplete and repeated rows, and sorts the rest by time. Uses up `lines`."""
    _drop_incomplete(recording, report)
    rises = _sort(recording, report)
    allowed = max(1, _MAX_CLASHES * len(recording.times))
    repeats, differs = _repeats(recording)
    if differs.any():
        _unstick(recording.times, repeats[differs])
        repeats, differs = _repeats(recording)
    if differs.sum() > allowed:
        raise _tangled(recording, repeats[differs][0], "the same time as")
    if len(repeats):
        report.drop("repeated rows", len(repeats) - differs.sum())
        report.drop("rows at an earlier row's time", differs.sum())
        first = np.ones(len(recording.times), bool)
        first[repeats] = False
        recording.keep(first)
        rises = None if rises is None else rises[first]
    if rises is not None:
        # Two takes with jittered clocks never clash exactly, but sorting would shuffle them in.
        swaps = (rises[1:] != rises[:-1]) & (rises[1:] > 0) & (rises[:-1] > 0)
        if swaps.sum() > max(_LONG_RISE, allowed):
            raise _tangled(recording, swaps.argmax() + 1, "a time just after")
    recording.lines = np.empty(0, np.uint32)


def _repeats(recording: Recording) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """The rows that have the time of the row before, and whether they have other values."""
    rows = np.flatnonzero(recording.times[1:] == recording.times[:-1]) + 1
    return rows, np.any([one[rows] != one[rows - 1] for one in recording.channels.values()], axis=0)


def _unstick(times: NDArray[np.float64], repeats: NDArray[np.intp]) -> None:
    """Gives a row that repeats a stamp the free place beside it, where the clock leaves one."""
    step = float(np.median(np.diff(times[:4096])))
    for rows, side in ((repeats, 1), (repeats - 1, -1)) if step else ():
        beside = (rows + side).clip(0, len(times) - 1)
        room = np.rint(side * (times[beside] - times[rows]) / step) == 2
        room |= rows == len(times) - 1
        times[rows[room & (times[rows] == times[rows - side])]] += side * step


def _drop_incomplete(recording: Recording, report: Report) -> None:
    complete = np.isfinite(recording.times)
    for name in recording.channels:
        complete &= np.isfinite(recording.channels[name])
    if not complete.all():
        report.drop("rows with a missing value", len(complete) - complete.sum())
        recording.keep(complete)


def _sort(recording: Recording, report: Report) -> NDArray[np.uint8] | None:
    """Sorts by time. Returns the long rise of the clock that each row was in, or 0, if it fell."""
    falls = np.flatnonzero(recording.times[1:] < recording.times[:-1]) + 1
    if not len(falls):
        return None
    lengths = np.diff(falls, prepend=0, append=len(recording.times))
    long = lengths > _LONG_RISE
    # A stray row or two is soon made up for.
    back = falls[long[1:]]
    if len(back := back[recording.times[back + 3] < recording.times[(back - 4).clip(0)]]):
        report.note(
            f"The clock of {recording.path} goes back at line {recording.lines[back[0]]}, so the "
            "rows were sorted. If it started again, pass time=False and rate=."
        )
    # Only neighbours are compared, so the numbers may come round again.
    rises = np.repeat((long.cumsum(dtype=np.uint8) % 255 + 1) * long, lengths)
    del falls, lengths
    order = np.argsort(recording.times, kind="stable").astype(np.uint32)
    recording.keep(order)
    return rises[order]


def _tangled(recording: Recording, row: np.intp, relation: str) -> RecordingError:
    lines = recording.lines
    return RecordingError.at(
        recording.path,
        int(lines[row]),
        f"{relation} line {lines[row - 1]} but other values, like many more rows. If the file "
        "holds several people, takes or sensors, name their column with domain=, recording= or "
        "sensor=. If its clock is coarser than its samples, pass time=False and rate=.",
    )
