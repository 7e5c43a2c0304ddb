"""Splits bouts at midnight, and sums their durations by day."""

import datetime
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from pond_keras.data.windows import Name, find_indices
from pond_keras.timeline.predictions import get_state_labels
from pond_keras.utils.extras import require

if TYPE_CHECKING:
    import pandas as pd

TimeZone = str | datetime.tzinfo
"""A time zone, or its name, such as "Europe/Berlin"."""

_UNIX_TIME_RANGE = (1e9, 4.1e9)  # The years 2001 to 2100.


def daily_minutes(
    bouts: "pd.DataFrame", class_names: Sequence[Name], timezone: TimeZone = "UTC"
) -> "pd.DataFrame":
    """Returns the total minutes of each class, for each domain and day.

    A bout that spans midnight is split between the two days. Where two dated recordings of a domain
    overlap, the overlap is counted once.

    Args:
        bouts: The table that `model.timeline` returned.
        class_names: The model's classes. Each day has a row for each, and one for unknown.
        timezone: The time zone of the day boundaries, for zone-aware dates and Unix times.

    Returns:
        The columns `domain`, `day`, `class` and `minutes`. A day is a date such as "2024-05-01",
        or for a recording without dates the number of the 24-hour period since its start.
    """
    return sum_minutes(
        split_bouts_by_day(bouts, dict.fromkeys(bouts["file"], timezone)), class_names
    )


def sum_minutes(segments: "pd.DataFrame", class_names: Sequence[Name]) -> "pd.DataFrame":
    """Returns the table of `daily_minutes`, given the output of `split_bouts_by_day`."""
    labels, rows = get_state_labels(list(class_names)), []
    for (domain, day), group in segments.groupby(["domain", "day"], sort=False):
        states = find_indices(group["class"].to_numpy(), class_names) % len(labels)
        minutes = np.bincount(states, group.end - group.start, len(labels)) / 60
        rows += [(domain, day, *row) for row in zip(labels, minutes.tolist(), strict=True)]
    columns = ["domain", "day", "class", "minutes"]
    table = require("pandas", "recordings").DataFrame(rows, columns=columns, dtype=object)
    return table.astype({"minutes": float})


def split_bouts_by_day(bouts: "pd.DataFrame", timezones: Mapping[str, TimeZone]) -> "pd.DataFrame":
    """Splits `bouts` at midnight, and sorts them by domain and time. `timezones` is by file.

    Returns:
        The columns `file`, `domain`, `day`, `class`, and `start` and `end` in seconds of that day.
    """
    pandas = require("pandas", "recordings")
    tables = []
    for _, domain_bouts in bouts.groupby("domain", sort=False):
        dated, undated = _partition_by_dated(domain_bouts)
        days = [
            _split_at_midnight(group, timezones[file] if group.start.dt.tz else None)
            for file, group in _remove_overlaps(dated).groupby("file", sort=False)
        ]
        if days:
            tables.append(pandas.concat(days).sort_values("day", kind="stable"))
        for _, group in undated.groupby("file", sort=False):
            segments = _split_at_midnight(_convert_to_dates(group, group.start_s.min()), None)
            day_indices = segments.day.to_numpy("datetime64[D]").astype(int)
            tables.append(segments.assign(day=day_indices + 1))
    columns = ["file", "domain", "day", "class", "start", "end"]
    return pandas.concat(tables)[columns] if tables else pandas.DataFrame(columns=columns)


def _partition_by_dated(bouts: "pd.DataFrame") -> tuple["pd.DataFrame", "pd.DataFrame"]:
    """Returns the bouts with a known date, with the columns `start` and `end`, and the rest."""
    if "start" in bouts:
        return bouts, bouts.iloc[:0]
    is_unix_time = bouts.start_s.between(*_UNIX_TIME_RANGE)
    return _convert_to_dates(bouts[is_unix_time], 0, utc=True), bouts[~is_unix_time]


def _convert_to_dates(bouts: "pd.DataFrame", epoch: float, utc: bool = False) -> "pd.DataFrame":
    to_datetime = require("pandas", "recordings").to_datetime
    microseconds = ((bouts[["start_s", "end_s"]] - epoch) * 1e6).round().astype("int64")
    return bouts.assign(
        start=to_datetime(microseconds.start_s, unit="us", utc=utc),
        end=to_datetime(microseconds.end_s, unit="us", utc=utc),
    )


def _remove_overlaps(bouts: "pd.DataFrame") -> "pd.DataFrame":
    """Assigns each interval in which bouts overlap to the bout that starts first."""
    bouts = bouts.sort_values("start", kind="stable", ignore_index=True)
    previous_end = bouts.end.cummax().shift()
    bouts = bouts.assign(start=bouts.start.mask(previous_end > bouts.start, previous_end))
    return bouts[bouts.start < bouts.end]


def _split_at_midnight(bouts: "pd.DataFrame", timezone: TimeZone | None) -> "pd.DataFrame":
    """Returns a row for each day of each bout of one recording."""
    pandas = require("pandas", "recordings")
    start, end = (pandas.DatetimeIndex(bouts[name]).as_unit("us") for name in ("start", "end"))
    if timezone is not None:
        start, end = start.tz_convert(timezone), end.tz_convert(timezone)
    dates = pandas.date_range(start.min().date(), end.max().date() + datetime.timedelta(1))
    # A daylight saving transition can make midnight ambiguous or nonexistent.
    is_dst = np.ones(len(dates), bool)
    midnights = dates.tz_localize(timezone, is_dst, "shift_forward").as_unit("us")
    first_day, last_day = (
        midnights.searchsorted(start, "right") - 1,
        midnights.searchsorted(end) - 1,
    )
    day_counts = last_day - first_day + 1
    rows = np.repeat(np.arange(len(bouts)), day_counts)
    day = (first_day - day_counts.cumsum() + day_counts)[rows] + np.arange(len(rows))
    start = start[rows].where(start[rows] > midnights[day], midnights[day])
    end = end[rows].where(end[rows] < midnights[day + 1], midnights[day + 1])
    start_seconds = (start.tz_localize(None) - dates[day]).total_seconds().to_numpy()
    return bouts.iloc[rows].assign(
        day=dates.strftime("%Y-%m-%d")[day],
        start=start_seconds,
        end=start_seconds + (end - start).total_seconds().to_numpy(),
    )
