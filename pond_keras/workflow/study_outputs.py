"""What a study writes: its bouts, its minutes, and the picture of its days."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pond_keras.timeline.days import TimeZone, sum_minutes
from pond_keras.timeline.drawing import render_strip
from pond_keras.utils.files import writing_all
from pond_keras.utils.pages import render
from pond_keras.workflow.study_person import Person
from pond_keras.workflow.tables import Columns, to_csv

_COLUMNS = ("file", "domain", "start", "end", "start_s", "end_s", "class", "probability")
_TICKS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800)
_PAGE_COLUMNS = 100_000  # Of all strips together, which keeps a large study's page small.


def write(
    people: Sequence[Person], timezone: TimeZone | None, paths: Sequence[Path], overwrite: bool
) -> None:
    """Writes the bouts, the minutes and, given a third path, the page. None appears before all."""
    texts: list[Iterable[str]] = [bouts_csv(people), [to_csv(minutes_table(people, timezone))]]
    if len(paths) > 2:
        texts.append([page(people, timezone)])
    with writing_all(paths, overwrite) as partials:
        for partial, text in zip(partials, texts, strict=True):
            with partial.open("w", encoding="utf-8") as file:
                file.writelines(text)


def bouts_csv(people: Sequence[Person]) -> Iterator[str]:
    """The bouts as CSV, a person at a time."""
    header = [name for name in _COLUMNS if any(name in person.bouts for person in people)]
    yield to_csv({name: [] for name in header})
    for person in people:
        bouts = person.bouts.round({"probability": 4})
        table = {
            name: _cells(bouts[name]) if name in bouts else [""] * len(bouts) for name in header
        }
        yield to_csv(table).partition("\n")[2]


def minutes_table(people: Sequence[Person], timezone: TimeZone | None) -> Columns:
    """The `daily_minutes` of everyone."""
    tables = [sum_minutes(person.days(timezone), person.class_names) for person in people]
    return pd.concat(tables).round({"minutes": 3}).to_dict("list")


def page(people: Sequence[Person], timezone: TimeZone | None) -> str:
    """A strip for each person and day, with its minutes, as HTML."""
    days = [person.days(timezone) for person in people]
    rows = [list(_rows(each)) for each in days]
    columns = int(np.clip(_PAGE_COLUMNS // sum(map(len, rows)), 96, 864))
    sections = []
    for person, pieces, theirs in zip(people, days, rows, strict=True):
        ticks, names = _ticks(pieces.start.min(), pieces.end.max()), person.class_names
        span, minutes = (ticks[0], ticks[-1]), sum_minutes(pieces, names)
        strips = [
            (label, render_strip(each.start, each.end, each["class"], names, span, columns))
            for label, each in theirs
        ]
        by_day = minutes.groupby("day", sort=False).minutes.agg(list)
        sections.append(
            {
                "person": person,
                "strips": strips,
                "ticks": [_clock(tick, ticks.step) for tick in ticks],
                "minutes": [(_day(day), row) for day, row in by_day.items()],
            }
        )
    return render(__package__, "study.html", sections=sections, classes=people[0].class_names)


def _cells(column: pd.Series) -> list[Any]:
    if column.dtype.kind != "M":
        return column.tolist()
    times = column.to_numpy("datetime64[us]")
    return np.datetime_as_string(times, timezone="UTC" if column.dt.tz else "naive").tolist()


def _rows(pieces: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """The label and pieces of each strip. Recordings without dates can't share one."""
    dated = pieces.day.map(lambda day: isinstance(day, str))
    yield from pieces[dated].groupby("day", sort=False)
    for (file, day), each in pieces[~dated].groupby(["file", "day"], sort=False):
        yield file if day == 1 else f"{file}, day {day}", each


def _ticks(first: float, last: float) -> range:
    """Round times that take in both."""
    step = next(itertools.dropwhile(lambda step: last - first > 8 * step, _TICKS), _TICKS[-1])
    return range(math.floor(first / step) * step, math.ceil(last / step) * step + 1, step)


def _clock(seconds: int, step: int) -> str:
    time = f"{seconds // 3600}:{seconds // 60 % 60:02}"
    return time if step >= 60 else f"{time}:{seconds % 60:02}"


def _day(day: str | int) -> str:
    return day if isinstance(day, str) else f"Day {day}"
