"""Chooses a file's clock, and turns its readings into seconds that only rise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pond_keras.data import columns
from pond_keras.data.time_columns import INFERRED_UNITS, UNITS
from pond_keras.datasets.recordings.cells import holds_numbers
from pond_keras.datasets.recordings.clock import Clock, holds_times
from pond_keras.datasets.recordings.options import Options, seconds_in
from pond_keras.datasets.recordings.report import RecordingError, Report
from pond_keras.datasets.recordings.sheets import Cells, Sheet

_YEARS_2001_TO_2100 = (1e9, 4.1e9)
_DAY = 86400.0
# Where a number starts again, in its own unit: a counter's limit, also as seconds; a day; a week.
_LIMITS = (
    *(2.0**n for n in range(16, 49)),
    *(days * _DAY * scale for days in (1, 7) for scale in (1, 1e3, 1e6)),
    *(2.0**n / scale for n in (16, 31, 32) for scale in (1e3, 1e6)),
)
_ROUND = (60, 6e4, 3600, 3.6e6, *(2.0**n for n in range(8, 16)), *(10.0**n for n in range(3, 13)))


@dataclass(frozen=True)
class _Candidate:
    """A column that may be the clock. `pace` is its rise in a row, and `unit` None if unknown."""

    clock: Clock
    usual: bool
    first: float
    changes: int
    pace: float
    unit: float | None

    def agrees_with(self, other: "_Candidate") -> bool:
        scales = [
            [one.unit] if one.unit else [UNITS[u] for u in INFERRED_UNITS] for one in (self, other)
        ]
        paces = ((self.pace * a, other.pace * b) for a in scales[0] for b in scales[1])
        return any(np.isclose(a, b, rtol=0.05, atol=0) for a, b in paces)


def find_clocks(
    sheet: Sheet, free: Sequence[int], decimal: str, options: Options, joined: bool
) -> list[Clock]:
    """The clocks among the `free` columns, the best one first. Its equals must agree with it.

    A file that is to be `joined` to others prefers a clock that doesn't start with the file.
    """
    found, errors = [], []
    dayfirst = options.dayfirst if options.time is None else False  # Then they are just ignored.
    for i in free:
        cells = sheet.first[i]
        usual, spelt = columns.is_usual(cells.name, "time"), holds_times(cells)
        hinted = columns.is_like(cells.name, "time") or cells.unit in UNITS
        if usual or spelt or (hinted and holds_numbers(cells)):
            try:
                clock = Clock(sheet, i, decimal, dayfirst)
                times = clock.read(sheet.first)
            except RecordingError as error:
                errors += [error] * (usual or spelt)
                continue
            times = times[np.isfinite(times)]
            steps = np.diff(times)
            if usual or spelt or (steps > 0).sum() > 9 * (steps < 0).sum():
                found.append(_candidate(clock, usual, times))
    if options.time is not None:
        return [one.clock for one in found]
    if options.rate:  # It serves better than a coarse clock that isn't even named like one.
        few = len(sheet.first[0].lines) / 4
        found = [one for one in found if one.usual or one.changes > few]
    finest = max((one.changes for one in found), default=0)
    if errors and finest < len(sheet.first[0].lines) / 2:
        raise errors[0]

    def rank(one: _Candidate) -> tuple[bool, ...]:
        return one.changes < 0.75 * finest, joined and one.first == 0, not one.usual

    found.sort(key=lambda one: (rank(one), one.unit is None))
    equals = [one for one in found if rank(one) == rank(found[0])]
    if not all(one.agrees_with(found[0]) for one in equals[1:]):
        names = [one.clock.cells.name for one in equals]
        raise sheet.error(
            f"any of {names} could be the time, and they disagree. Name one with time=."
        )
    return [one.clock for one in found]


def _candidate(clock: Clock, usual: bool, times: NDArray[np.float64]) -> _Candidate:
    lag = len(times) // 8 + 1
    pace = float(np.median(times[lag:] - times[:-lag])) / lag if len(times) > lag else 0.0
    first = float(times[0]) if len(times) else 0.0
    changes = 1 + int(np.count_nonzero(np.diff(times)))
    unit = UNITS.get(clock.cells.unit or "") or unix_unit(first, pace, 1)
    return _Candidate(clock, usual, first, changes, pace, unit if clock.kind == "number" else 1)


def unix_unit(time: float, step: float = 0, longest_step: float = 10) -> float | None:
    """The unit that makes a number a Unix time of our days."""
    low, high = _YEARS_2001_TO_2100
    for scale in map(UNITS.__getitem__, INFERRED_UNITS):
        # Nanoseconds since a boot can be as large as milliseconds since 1970, but step farther.
        if low < time * scale < high and step * scale < longest_step:
            return scale
    return None


def unwrap(times: NDArray[np.float64], clock: Clock) -> float:
    """Lets a clock run on past midnight or its counter's limit. Returns that period, or 0."""
    rows = ~np.isnan(times) if np.isnan(times).any() else slice(None)
    known = times[rows]
    falls = np.flatnonzero(known[1:] < known[:-1])
    if not 0 < len(falls) < len(known) / 10:  # With more, the rows are just not in order.
        return 0
    drops = known[falls] - known[falls + 1]
    step, span = float(np.median(np.diff(known[:4096]))), float(np.ptp(known))
    periods = _LIMITS if clock.kind == "number" else (3600,) if clock.no_hours else (_DAY, _DAY / 2)
    # Any round number may be a limit, but not for a clock that starts again where it began.
    periods += _ROUND if known[0] - known.min() > 0.01 * span else ()
    for period in (period for period in periods if span <= period):
        # A second take that starts from zero also falls, but hardly by just this much.
        slack = period / 2 if (clock.kind, period) == ("seconds", _DAY) else 2.5 * step
        slack = max(slack, 0.01 * period * (period >= 2**24))
        if (period - drops < slack).any():
            steps = np.diff(known)
            # A row from just before the turn may arrive after it.
            turns = (steps < -period / 2).astype(np.int8) - (steps > 0.99 * period)
            del steps
            known[1:] += period * np.cumsum(turns, dtype=np.int32)
            times[rows] = known
            return period
    return 0


def find_unit(
    cells: Cells, times: NDArray[np.float64], options: Options, report: Report, slow: bool
) -> float:
    """The seconds in one unit of a numeric time column.

    Args:
        cells: The column's first cells.
        times: Those of one recording.
        options: Of which `window` and `rate` rule out some units.
        report: Takes a note of a guess.
        slow: Whether the sensor may be too slow to fill a window by itself.
    """
    if options.time_unit or cells.unit in UNITS:
        return seconds_in(options.time_unit or cells.unit or "s")
    head = np.unique(times[: 2**20])
    head = head[np.isfinite(head)]
    if len(head) < 2:
        return (len(head) and unix_unit(head[0])) or 1
    step, span = float(np.median(np.diff(head))), float(np.nanmax(times) - np.nanmin(times))
    window = options.window
    if unit := unix_unit(head[0], step, max(window or 10, 10 * slow)):
        return unit
    choices = f"Pass time_unit= as one of {', '.join(UNITS)}, or the seconds in one tick."
    counts = " If it only counts rows, pass time=False and rate=." if step == 1 else ""
    if cells.unit:
        raise cells.error(0, f"is in the unknown unit {cells.unit!r}. {choices}{counts}")
    possible = [
        u for u in INFERRED_UNITS if not window or 1.9 * step <= window / UNITS[u] <= span + step
    ]
    # Under 16 samples a window, this may be the milliseconds of a fast sensor instead.
    if "s" in possible and step < 1 and (not window or window >= 16 * step or slow):
        return 1
    if not possible and step < 1:
        return 1  # No window fits under any unit, which is reported later and better.
    if options.rate:
        near = [u for u in possible if 1 / 4 <= 1 / (step * UNITS[u] * options.rate) <= 10]
        possible = near or possible
    if len(possible) != 1 or (step == 1 and options.rate not in (1, 1000)):
        raise cells.error(0, f"has no unit, and steps by {step:g}. {choices}{counts}")
    if possible != ["s"]:
        report.note(f"Took {cells.name!r} to be in {possible[0]}. If it isn't, pass time_unit=.")
        report.guesses["time_unit"] = possible[0]
    return UNITS[possible[0]]
