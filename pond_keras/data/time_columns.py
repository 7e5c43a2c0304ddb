"""How a column of times is interpreted, by the file reader and by a stream alike."""

from typing import Literal

Column = str | Literal[False] | None
"""A column's name; `None` to look for a usual name; `False` to use none."""

UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "d": 86400.0}
"""The seconds in each unit."""

INFERRED_UNITS = ("s", "ms", "us", "ns")
"""The units that are considered for numbers that state none."""

GAP_PERIODS = 2.5
"""A longer step, in sampling periods, is a gap. One lost sample or heavy jitter makes up to 2."""
