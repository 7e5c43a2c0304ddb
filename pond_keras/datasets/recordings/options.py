"""The settings of one reading, checked before any file is opened."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pond_keras.data.time_columns import UNITS, Column
from pond_keras.data.windows import Name
from pond_keras.utils.checks import check_at_least, check_choice, check_in_range, check_positive

if TYPE_CHECKING:
    from pandas import DataFrame

type Paths = str | os.PathLike[str] | DataFrame | Sequence[str | os.PathLike[str] | DataFrame]
ColumnNames = Sequence[str | None]
"""A name for each column, in order. `None` or "_" ignores one."""


@dataclass(frozen=True)
class Options:
    """The arguments of `read_recordings`, which describes them.

    With `partial`, the files may lack some of `channels`.
    """

    window: float | None = None
    stride: float | None = None
    time: Column = None
    domain: Column = None
    label: Column = None
    recording: Column = None
    sensor: Column = None
    channels: Sequence[str] | None = None
    columns: ColumnNames | None = None
    rename: Mapping[str, str] | None = None
    skip_rows: int | None = None
    only: Sequence[Name] | None = None
    rate: float | None = None
    intervals: Paths | None = None
    interval_columns: ColumnNames | Mapping[str, str] | None = None
    interval_unit: str | float | None = None
    interval_offset: float | None = None
    purity: float = 1.0
    max_gap: float | None = None
    time_unit: str | float | None = None
    dayfirst: bool | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    progress: bool = False
    partial: bool = False

    def __post_init__(self) -> None:
        check_positive(window=self.window, stride=self.stride, rate=self.rate, max_gap=self.max_gap)
        for name in ("channels", "columns", "only", "interval_columns"):
            value = getattr(self, name)
            if value is not None and (isinstance(value, str | int) or not len(value)):
                raise ValueError(f"Expected {name} as a list of names, got {value!r}.")
        for name, known in (("time_unit", [*UNITS]), ("interval_unit", [*UNITS, "rows"])):
            value = getattr(self, name)
            if value not in (None, *known) and (isinstance(value, str) or not 0 < value < math.inf):
                raise ValueError(
                    f"Expected a {name} among {known}, or the seconds in one tick, got {value!r}."
                )
        if self.max_gap and self.window and self.max_gap > self.window:
            raise ValueError(f"Expected a max_gap of at most one window, got {self.max_gap}.")
        check_in_range(0.5, 1, closed="right", purity=self.purity)
        check_at_least(0, skip_rows=self.skip_rows)
        if not math.isfinite(self.interval_offset or 0):
            raise ValueError(f"Expected a finite interval_offset, got {self.interval_offset}.")
        if self.decimal is not None:
            check_choice((".", ","), decimal=self.decimal)
        if self.channels is not None and len(set(self.channels)) < len(self.channels):
            raise ValueError(f"Expected channels as a list of distinct names, got {self.channels}.")
        if not isinstance(self.rename, Mapping | None):
            raise ValueError(f"Expected rename to map old names to new ones, got {self.rename!r}.")
        if self.label and self.intervals is not None:
            raise ValueError("Expected labels from either label= or intervals=, got both.")


def seconds_in(unit: str | float) -> float:
    """The length of a unit that is given by name, or as that length."""
    return UNITS[unit] if isinstance(unit, str) else unit
