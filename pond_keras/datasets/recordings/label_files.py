"""Reads the intervals that labelling tools write."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from pond_keras.data import columns
from pond_keras.data.time_columns import UNITS
from pond_keras.datasets.recordings import label_studio
from pond_keras.datasets.recordings.cells import Names, decimal_mark, holds_numbers, name_key, text
from pond_keras.datasets.recordings.clock import Clock, holds_times
from pond_keras.datasets.recordings.containers import edf_annotations, open_sheets
from pond_keras.datasets.recordings.header import NoHeaderError
from pond_keras.datasets.recordings.options import Options, seconds_in
from pond_keras.datasets.recordings.paths import File, extension
from pond_keras.datasets.recordings.report import RecordingError, Report
from pond_keras.datasets.recordings.sheets import IGNORED, Sheet
from pond_keras.datasets.recordings.timing import unix_unit

# A leading apostrophe is how a CSV file keeps a spreadsheet from running a name as a formula.
_INERT = r"^'(\s*[=+@-])"
_AUDACITY = ["start (s from the start)", "end (s from the start)"]


@dataclass
class Interval:
    """One labelled stretch, in the numbers of its file.

    Attributes:
        path: That file.
        line: Its line there.
        start: Where it starts.
        end: Where it ends or, if `lasts`, its duration.
        lasts: See `end`.
        label: The code of its label.
        clock: The kind of its start. See `Clock.kind`. Or "rows", or "media" for Audacity's.
        units: The seconds in one unit of `start` and of `end`, where the file or the user says.
        keys: What says which recording it belongs to.
        spans: The recordings that it has labelled, each with a start and an end in seconds.
        extent: From the first to the last second of all the recordings that it belongs to.
        seconds: Its start and end on their clock.
    """

    path: Path
    line: int
    start: float
    end: float
    lasts: bool
    label: int
    clock: str
    units: tuple[float | None, float | None]
    keys: dict[str, str]
    spans: list[tuple[str, float, float]] = field(default_factory=list)
    extent: tuple[float, float] | None = None
    seconds: tuple[float, float] = (0, 0)

    def error(self, cause: str) -> RecordingError:
        """An error about this interval."""
        return RecordingError.at(self.path, self.line, cause)


def read_intervals(file: File, options: Options, labels: Names, report: Report) -> list[Interval]:
    """Those of one file that have a label and a length."""
    found = [
        interval
        for sheet in _sheets(file, options, report)
        for interval in _intervals(sheet, file.fields, options, labels, report)
    ]
    if found and found[0].clock == "rows":
        _count_from_zero(found, report)
    return found


def _sheets(file: File, options: Options, report: Report) -> list[Sheet]:
    given, encoding = options.interval_columns, options.encoding
    if file.frame is None and label_studio.is_export(file.path, encoding):
        return label_studio.regions(file.path, encoding)
    if extension(file.path) == ".edf":
        return [edf_annotations(file.path)]
    if isinstance(given, Mapping):
        return open_sheets(file, report, encoding, wanted=list(given.values()))
    try:
        return open_sheets(file, report, encoding, given)
    except NoHeaderError as error:
        if given is not None or 3 not in error.widths:
            cause = f"has no header that fits. Give its {error.widths[0]} columns their names with"
            raise RecordingError.at(file.path, None, f"{cause} interval_columns=.") from None
    (sheet,) = open_sheets(file, report, encoding, ["start", "end", "label"])
    first = text(sheet.first[0].values)[0].as_py()
    if re.fullmatch(r"\d{1,8}[.,]\d+", first) and options.interval_unit is None:
        sheet.headings[:2] = _AUDACITY
    elif not holds_numbers(sheet.first[0]) and not holds_times(sheet.first[0]):
        sheet.names = ["label", "start", "end"]
    return [replace(sheet)]


def _intervals(
    sheet: Sheet, fields: dict[str, str], options: Options, labels: Names, report: Report
) -> Iterator[Interval]:
    given = options.interval_columns
    named = {k: sheet.position(v) for k, v in given.items()} if isinstance(given, Mapping) else {}
    start, label = (_find(sheet, named, role) for role in ("start", "label"))
    lasts = "duration" in named or not _candidates(sheet, named, "end")
    lasts = lasts and bool(_candidates(sheet, named, "duration"))
    end = _find(sheet, named, "duration" if lasts else "end")
    keys = {_key(name, options): i for i, name in enumerate(sheet.names) if name != IGNORED}
    keys = {
        columns.key(name): i for name, i in (keys | named).items() if i not in (start, end, label)
    }
    decimal = options.decimal or decimal_mark(sheet)
    clocks = [Clock(sheet, column, decimal, options.dayfirst) for column in (start, end)]
    first, second = (_unit(clock, options) for clock in clocks)
    # An end shares its start's unit. A date says nothing about that of a duration.
    shared = None if lasts and clocks[0].kind != "number" else first
    first, second = first or (None if lasts else second), second or shared
    if "rows" in (first, second) and first != second:
        raise sheet.error("only one of the start and the end counts rows.")
    if lasts and not second:
        unix = clocks[0].kind == "number" and unix_unit(clocks[0].read(sheet.first)[0])
        if unix or clocks[0].kind != "number":
            taken = "the start's unit" if unix else "s"
            report.note(f"Took {sheet.names[end]!r} to be in {taken}. If not, pass interval_unit=.")
    units = [None if unit in (None, "rows") else seconds_in(unit or 1) for unit in (first, second)]
    kind = "media" if sheet.headings[:2] == _AUDACITY else clocks[0].kind
    kind = "rows" if first == "rows" else kind
    for batch in sheet.batches(report):
        kept = np.asarray(pc.not_equal(text(batch[start].values), "\\"))  # Audacity's frequencies.
        batch = [replace(c, values=c.values.filter(kept), lines=c.lines[kept]) for c in batch]
        starts, ends = (clock.read(batch) for clock in clocks)
        names = pc.replace_substring_regex(text(batch[label].values), _INERT, r"\1")
        codes = labels.codes(replace(batch[label], values=names))
        cells = {name: text(batch[i].values).to_pylist() for name, i in keys.items()}
        report.drop("intervals with no label", (codes < 0).sum())
        instant = (ends == 0) | np.isnan(ends) if lasts else (ends == starts) & (first == second)
        report.drop("intervals of no length", (instant & (codes >= 0)).sum())
        for row in np.flatnonzero((codes >= 0) & ~instant).tolist():
            if np.isnan(starts[row] + ends[row]):
                raise batch[start if np.isnan(starts[row]) else end].error(row, "is not a time.")
            own = {name: values[row] for name, values in cells.items()} | fields
            yield Interval(
                path=sheet.path,
                line=int(batch[0].lines[row]),
                start=starts[row],
                end=ends[row],
                lasts=lasts,
                label=codes[row],
                clock=kind,
                units=(units[0], units[1]),
                keys={
                    k: name_key(re.sub(_INERT, r"\1", v).replace("\\", "/")) for k, v in own.items()
                },
            )


def _candidates(sheet: Sheet, named: dict[str, int], role: str) -> list[int]:
    if role in named:
        return [named[role]]
    free = {i: name for i, name in enumerate(sheet.names) if i not in named.values()}
    usual = [i for i, name in free.items() if role != "duration" and columns.is_usual(name, role)]
    return usual or [i for i, name in free.items() if columns.is_like(name, role)]


def _find(sheet: Sheet, named: dict[str, int], role: str) -> int:
    found = _candidates(sheet, named, role)
    if role == "label":  # Tools that have this column also have a "description" of it.
        found = [i for i in found if sheet.names[i].lower().startswith(("behav", "trial"))] or found
    if len(found) != 1:
        other = " or interval_columns={'duration': 'NAME'}" if role == "end" else ""
        raise sheet.error(
            f"expected one column {role!r} in a file of intervals, got {sheet.names}. "
            f"Name it with interval_columns={{{role!r}: 'NAME'}}{other}."
        )
    return found[0]


def _unit(clock: Clock, options: Options) -> str | float | None:
    if clock.kind != "number":
        return "s"
    stated = clock.cells.unit
    if stated in (*UNITS, "rows"):
        return stated
    if stated and not options.interval_unit:
        raise clock.cells.error(0, f"is in the unknown unit {stated!r}. Pass interval_unit=.")
    return options.interval_unit


def _key(name: str, options: Options) -> str:
    named = options.domain and columns.key(options.domain) == columns.key(name)
    if named or columns.is_usual(name, "domain"):
        return "domain"
    return "file" if columns.is_usual(name, "file") else name


def _count_from_zero(intervals: list[Interval], report: Report) -> None:
    """Rows are counted in several ways, which the intervals that touch give away."""
    starts = {(*one.keys.values(), one.start) for one in intervals}
    touching, following = (
        sum(
            (*one.keys.values(), one.end + one.lasts * one.start + gap) in starts
            for one in intervals
        )
        for gap in (0, 1)
    )
    lasts = intervals[0].lasts
    first = int(all(one.start > 0 for one in intervals) and not lasts and touching <= following)
    included = not lasts and (bool(first) or following > touching)
    for one in intervals:
        one.start, one.end = one.start - first, one.end - first + included
    if not touching and not following and not lasts:
        ending = "with" if included else "without"
        report.note(f"Took the intervals' rows to count from {first}, {ending} the end's row.")
