"""Reads a time column, however it is spelled."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pond_keras.data import columns
from pond_keras.datasets.recordings.cells import numbers, text
from pond_keras.datasets.recordings.report import Report
from pond_keras.datasets.recordings.sheets import Cells, Sheet

_DATE = r"\d+[-/.]\d+[-/.]\d+|\d [A-Za-z]{3,}|[A-Za-z]{3,} \d|\d-[A-Za-z]{3}-\d"
_ZONE = r":\d\d[\d:.,]*\s*([AP]M\s*)?(Z|UTC|GMT|(UTC)?[-+]\d\d(:?\d\d)?)$"
_DAY_AND_MONTH = r"^(?P<a>\d\d?)[-/.](?P<b>\d\d?)[-/.]\d\d"
_PARTS = (
    r"^(?P<minute>.*?\d:\d\d?)(?::(?P<second>\d\d?(?:[.,]\d+)?)(?::(?P<ticks>\d+))?)?"
    r"(?P<rest>\s*[-+A-Za-z].*|)$"
)
_TIME_OF_DAY = r"\d\d?:\d\d?:\d\d?"


def holds_times(cells: Cells) -> bool:
    """Whether a column starts with a time of day or a duration, with or without a date."""
    if pa.types.is_duration(cells.values.type):
        return True
    first = _first(cells.values) if cells.is_plain else ""
    dated = re.search(_DATE, first) and re.search(r"\d:\d", first)
    return bool(dated or re.match(_TIME_OF_DAY, first))


class Clock:
    """Reads one time column of one file.

    Attributes:
        kind: "number" in some unit; "seconds", for durations and times of day; "local" for dates
            without a zone; or "utc" for dates with one. Dates become seconds since 1970.
        column: Its position.
        day: The position of the dates, if the column has only times of day.
        cells: Its first cells.
        no_hours: Whether it has only minutes and seconds.
    """

    def __init__(self, sheet: Sheet, column: int, decimal: str, dayfirst: bool | None) -> None:
        self.column, self._decimal = column, decimal
        self.day: int | None = None
        self.cells = cells = sheet.first[column]
        first = _first(cells.values)
        if re.match(_TIME_OF_DAY, first):
            days = (i for i, name in enumerate(sheet.names) if columns.is_usual(name, "date"))
            self.day = next(days, None)
            first = _first(self._cells(sheet.first).values)
        if re.fullmatch(r"\d+:\d\d", first):
            raise cells.error(0, "may start with hours or with minutes. Write it as in 0:01:30.")
        self.no_hours = bool(re.fullmatch(r"\d\d?:\d\d[.,]\d+", first))
        if (
            pa.types.is_duration(cells.values.type)
            or self.no_hours
            or re.match(_TIME_OF_DAY, first)
        ):
            self.kind = "seconds"
        elif re.search(_DATE, first):
            self.kind = "utc" if re.search(_ZONE, first) else "local"
        else:
            self.kind = "number"
        self._tick = self._find_tick() if re.search(rf"{_TIME_OF_DAY}:\d", first) else np.nan
        self._dayfirst = False
        if re.match(_DAY_AND_MONTH, first):
            self._dayfirst = self._find_order(sheet, first) if dayfirst is None else dayfirst

    def read(self, batch: list[Cells]) -> NDArray[np.float64]:
        """The time of each row, or NaN."""
        cells = self._cells(batch)
        values = cells.values
        if self.kind == "number":
            return numbers(cells, self._decimal, np.float64)
        if pa.types.is_duration(values.type):
            return _seconds(values.cast(pa.duration("ns")))
        if self.kind != "seconds":
            with suppress(pa.ArrowException):  # ISO 8601 is read a hundred times faster.
                zone = "UTC" if self.kind == "utc" else None
                return _seconds(values.cast(pa.timestamp("ns", zone)))
        return self._read_spelt(cells)

    def offset(self, batch: list[Cells], rows: Any) -> float:
        """The seconds east of UTC at the first of some rows."""
        first = _first(batch[self.column].values.take(np.arange(len(batch[0].lines))[rows][:100]))
        zone = re.search(r"([-+])(\d\d):?(\d\d)?$", first)
        return int(zone[1] + "60") * (60.0 * int(zone[2]) + int(zone[3] or 0)) if zone else 0.0

    def _find_tick(self) -> float:
        """The seconds in one step of the number after a third colon, which may lack its zeros."""
        ticks = pc.extract_regex(text(self.cells.values), _PARTS).drop_null().field("ticks")
        digits = pc.max(pc.utf8_length(ticks)).as_py() or 0
        if digits < 3:
            cause = "may end in hundredths or in frames. Pass time=False and rate=."
            raise self.cells.error(0, cause)
        return 10.0**-digits

    def _cells(self, batch: list[Cells]) -> Cells:
        cells = batch[self.column]
        if self.day is None:
            return cells
        day = text(batch[self.day].values)
        return replace(cells, values=pc.binary_join_element_wise(day, text(cells.values), " "))

    def _read_spelt(self, cells: Cells) -> NDArray[np.float64]:
        """Leaves only the distinct minutes to pandas, which is slow but knows most spellings."""
        import pandas as pd

        values = text(cells.values)
        if self.no_hours:
            values = pc.replace_substring_regex(values, r"^(\d\d?:)", r"0:\1")
        parts = pc.extract_regex(values, _PARTS)
        minute, second, ticks, rest = (pc.fill_null(part, "") for part in parts.flatten())
        encoded = pc.binary_join_element_wise(minute, rest, "").dictionary_encode()
        prefix = "1970-01-01 " if self.kind == "seconds" else ""
        spelt = [
            prefix + one if self._same_kind(one) else None for one in encoded.dictionary.to_pylist()
        ]
        dates = pd.to_datetime(
            spelt, format="mixed", dayfirst=self._dayfirst, utc=True, errors="coerce"
        )
        minutes = (dates - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy()
        second = pc.utf8_lpad(pc.replace_substring(second, ",", "."), 1, "0")
        times = minutes[encoded.indices.to_numpy()] + second.cast(pa.float64()).to_numpy()
        if pc.any(pc.not_equal(ticks, "")).as_py():
            times += pc.utf8_lpad(ticks, 1, "0").cast(pa.float64()).to_numpy() * self._tick
        absent = pc.is_in(pc.ascii_lower(values), pa.array(["", "nat", "nan", "na", "null"]))
        if (wrong := np.isnan(times) & ~absent.to_numpy(zero_copy_only=False)).any():
            cause = "is not a time like the others, or like 2024-01-31 09:30:00.250."
            raise cells.error(int(wrong.argmax()), cause)
        return times

    def _same_kind(self, spelt: str) -> bool:
        dated, zoned = bool(re.search(_DATE, spelt)), bool(re.search(_ZONE, spelt))
        kind = "utc" if zoned else "local" if dated else "seconds"
        # pandas would quietly swap the day and the month of a date that doesn't fit the order.
        order = re.match(_DAY_AND_MONTH, spelt)
        fits = int(order["b" if self._dayfirst else "a"]) <= 12 if order else not self._dayfirst
        return bool(spelt) and kind == self.kind and fits

    def _find_order(self, sheet: Sheet, first: str) -> bool:
        """Whether the day comes first: nobody writes month.day.year, and no month is above 12."""
        if re.match(r"\d+\.", first):
            return True
        matters = False
        for batch in sheet.batches(Report()):
            found = pc.extract_regex(text(self._cells(batch).values), _DAY_AND_MONTH).drop_null()
            a, b = (part.cast(pa.int8()).to_numpy() for part in found.flatten())
            if (a > 12).any() or (b > 12).any():
                return bool((a > 12).any())
            matters |= bool((a != b).any())
        if matters:
            cause = "may have the day or the month first. Pass dayfirst=True or dayfirst=False."
            raise self._cells(sheet.first).error(0, cause)
        return False


def _first(values: Any) -> str:
    spelt = text(values.drop_null()[:100]).to_pylist()
    return next((one for one in spelt if re.search(r"\d", one)), "")


def _seconds(nanoseconds: Any) -> NDArray[np.float64]:
    return nanoseconds.cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e9
