"""Reads the samples and timestamps of the chunks that are pushed to a stream."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.columns import is_like, is_usual, key, unit_in
from pond_keras.data.time_columns import GAP_PERIODS, INFERRED_UNITS, UNITS, Column
from pond_keras.utils.array_types import Array

_RATE_TOLERANCE = 0.05  # Relative. Sensors' clocks are commonly a few percent off.
_MIN_BLOCK_STEPS = 8
_TIME_ARGUMENT_HINT = "To use another column or none, pass time= or time=False to stream()."


@dataclass(frozen=True)
class Timestamps:
    """The timestamps of a chunk.

    Attributes:
        name: The column or index that holds them.
        ticks: Integers or floats, one for each sample.
        ticks_per_second: `None` for numbers whose name states no unit.
    """

    name: str
    ticks: Array
    ticks_per_second: float | None


def read_chunk(
    chunk: Any, channels: Sequence[str] | None, width: int, time: Column
) -> tuple[NDArray[np.float32], Timestamps | None]:
    """Returns the finite samples `(time, width)` of an array or a DataFrame, and its timestamps."""
    timestamps = None
    if hasattr(chunk, "columns"):
        channels = list(channels or [])
        timestamps = _find_timestamps(chunk, channels, time)
        time_column = timestamps.name if timestamps else _find_time_column(chunk, channels)
        columns = [column for column in chunk.columns if column != time_column]
        chunk = chunk[_select_channel_columns(columns, channels)]
    elif time:
        raise ValueError(f"Expected a DataFrame with the column time={time!r}, got an array.")
    samples = np.ascontiguousarray(chunk, np.float32)
    if samples.ndim == 1 and (width == 1 or len(samples) in (0, width)):
        samples = samples.reshape(-1, width)
    if samples.shape[1:] != (width,):
        raise ValueError(
            f"Expected samples of shape (time, {width}), that is (time, channels), "
            f"got {samples.shape}."
        )
    if not np.isfinite(samples).all():
        row, channel = np.argwhere(~np.isfinite(samples))[0]
        raise ValueError(
            f"Expected finite samples, got {samples[row, channel]} in sample {row}, channel "
            f"{channel}. At a gap, call flush() and then push the remaining samples."
        )
    return samples, timestamps


def _select_channel_columns(columns: list[Any], channels: list[str]) -> list[Any]:
    """Matches by name. If no column has a channel's name, they are all taken in order."""
    by_key = {key(str(column)): column for column in columns}
    matches = [name if name in columns else by_key.get(key(name)) for name in channels]
    if all(match is None for match in matches):
        return columns
    if None in matches:
        raise ValueError(f"Expected a column for each of the channels {channels}, got {columns}.")
    return matches


def _find_time_column(frame: Any, channels: list[str]) -> str | None:
    """Returns the column whose name best indicates time. "T" and "t_skin" are temperatures."""
    channel_keys = set(map(key, channels))
    candidates = [
        name
        for name in frame.columns
        if isinstance(name, str)
        and key(name) not in channel_keys
        and name != "T"
        and (is_usual(name, "time") or (is_like(name, "time") and not key(name).startswith("t_")))
    ]
    return max(
        candidates, key=lambda name: (key(name) == "time", is_usual(name, "time")), default=None
    )


def _find_timestamps(frame: Any, channels: list[str], time: Column) -> Timestamps | None:
    """Parses the column `time`. By default, a time column or else an index of times."""
    if time is False:
        return None
    name, index = time or _find_time_column(frame, channels), getattr(frame, "index", None)
    if name is not None and name in frame.columns:
        return _parse_timestamps(name, frame[name])
    if time and time != getattr(index, "name", None):
        raise ValueError(f"Expected the column time={time!r}, got {list(frame.columns)}.")
    if index is not None and (
        time or index.dtype.kind in "mM" or is_usual(str(index.name), "time")
    ):
        return _parse_timestamps(index.name or "index", index)
    return None


def _parse_timestamps(name: str, column: Any) -> Timestamps:
    values = np.asarray(column)
    if values.dtype.kind not in "iufmM":
        values = _parse_objects(name, values)
    if (missing := np.flatnonzero(~np.isfinite(values))).size:
        raise ValueError(f"Expected a time in every row of {name!r}, got none in row {missing[0]}.")
    if values.dtype.kind in "mM":
        return Timestamps(name, values.astype(f"{values.dtype.kind}8[ns]").astype(np.int64), 1e9)
    ticks, unit = values.astype(float if values.dtype.kind == "f" else np.int64), unit_in(str(name))
    return Timestamps(name, ticks, 1 / UNITS[unit] if unit in UNITS else None)


def _parse_objects(name: str, values: Array) -> Array:
    """Reads numbers, ISO 8601 dates and times of day. Other date formats are ambiguous."""
    import pandas as pd

    for parse in (
        pd.to_numeric,
        lambda text: pd.to_datetime(text, format="ISO8601", utc=True).tz_localize(None),
        pd.to_timedelta,
    ):
        try:
            return np.asarray(parse(values.astype(str)))
        except ValueError:
            continue
    raise ValueError(
        f"Expected numbers, durations or ISO 8601 dates in {name!r}, got {values[0]!r}. "
        "Convert the column with pandas.to_datetime."
    )


@dataclass(frozen=True)
class SampleClock:
    """Measures the steps between a stream's samples, across chunks. It is immutable.

    Attributes:
        rate: The model's samples per second. Without one, the first chunk gives the period.
        window_length: The model's window length, which is also the interval between rate checks.
        last_tick: The timestamp of the last sample, if it had one.
        ticks_per_period: The ticks in one sampling period, once that is known.
        unchecked_steps: The steps since the last check of the rate.
    """

    rate: float | None
    window_length: int
    last_tick: Any = None
    ticks_per_period: float | None = None
    unchecked_steps: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))

    def advance(self, timestamps: Timestamps | None, count: int) -> tuple[Self, Array]:
        """Returns the clock after `count` more samples, and the periods that precede each.

        Raises:
            ValueError: If the timestamps don't increase, or imply a rate other than `rate`.
        """
        steps = np.ones(count)
        if timestamps is None or not count:
            return replace(self, last_tick=None) if count else self, steps
        ticks = timestamps.ticks
        tick_steps = np.diff(ticks if self.last_tick is None else np.append(self.last_tick, ticks))
        if not len(tick_steps):
            return replace(self, last_tick=ticks[-1]), steps
        first_row = count - len(tick_steps)
        if (tick_steps <= 0).any():
            raise ValueError(
                f"Expected {timestamps.name!r} to increase, but it repeats or goes back in row "
                f"{first_row + np.argmax(tick_steps <= 0)}. If the clock restarted, call flush() "
                f"first. {_TIME_ARGUMENT_HINT}"
            )
        period = self.ticks_per_period or self._infer_period(timestamps, np.median(tick_steps))
        steps[first_row:] = tick_steps / period
        unchecked = self._check_rate(
            timestamps.name, np.r_[self.unchecked_steps, steps[first_row:]]
        )
        clock = replace(
            self, last_tick=ticks[-1], ticks_per_period=period, unchecked_steps=unchecked
        )
        return clock, steps

    def _infer_period(self, timestamps: Timestamps, median_step: float) -> float:
        """Returns the ticks per period. Unitless ticks get the unit that best fits `rate`."""
        if self.rate is None:
            return float(median_step)
        if timestamps.ticks_per_second is not None:
            return timestamps.ticks_per_second / self.rate
        periods = np.array([1 / UNITS[unit] for unit in INFERRED_UNITS]) / self.rate
        return float(periods[np.abs(np.log(periods / median_step)).argmin()])

    def _check_rate(self, name: str, steps: NDArray[np.float64]) -> NDArray[np.float64]:
        """Checks each complete block of `steps`, and returns the remainder."""
        size = max(self.window_length - 1, _MIN_BLOCK_STEPS)
        checked_count = len(steps) - len(steps) % size
        blocks = steps[:checked_count].reshape(-1, size)
        medians = np.median(blocks, axis=1, keepdims=True)
        means = np.where(blocks > GAP_PERIODS * medians, medians, blocks).mean(axis=1)
        # Jitter biases the median, and dropped samples bias the mean. A wrong rate biases both.
        errors = np.minimum(np.abs(medians[:, 0] - 1), np.abs(means - 1))
        if self.rate is not None and (is_mismatch := errors > _RATE_TOLERANCE + 1 / size).any():
            raise ValueError(
                f"Expected samples at the model's {self.rate:g} Hz, but {name!r} shows "
                f"{self.rate / means[is_mismatch][0]:.3g} Hz between gaps. Resample them, "
                f"unless they are only stamped in bursts. {_TIME_ARGUMENT_HINT}"
            )
        return steps[checked_count:].copy()
