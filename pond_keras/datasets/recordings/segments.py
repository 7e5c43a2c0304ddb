"""Cuts a recording at its gaps, and tells a sensor's true beat from its clock's jitter."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.time_columns import GAP_PERIODS
from pond_keras.datasets.recordings.options import Options
from pond_keras.datasets.recordings.recording import Recording
from pond_keras.datasets.recordings.report import RecordingError, Report
from pond_keras.utils.array_types import Array

_BLOCK = 16


@dataclass(frozen=True)
class Segment:
    """Rows with no gap between them, placed on an even grid.

    Attributes:
        rows: Which rows of the recording.
        start: The time of the grid's first point.
        step: The seconds between its points.
        size: How many points it has.
        places: Where each row lies on the grid, or `None` if row `i` is point `i`.
        fine: The points to each of the sensor's usual steps.
    """

    rows: slice
    start: float
    step: float
    size: int
    places: NDArray[np.floating[Any]] | None = None
    fine: int = 1

    @property
    def rate(self) -> float:
        """The sensor's usual samples per second."""
        return 1 / (self.step * self.fine)

    @property
    def lost(self) -> int:
        """How many samples are missing from it."""
        return max(0, self.size // self.fine - int(self.rows.stop - self.rows.start))

    @property
    def last(self) -> float:
        """The time of the grid's last point."""
        return self.start + (self.size - 1) * self.step

    def row_places(self) -> Array:
        """Where each row lies on the grid."""
        return np.arange(self.size, dtype=np.float64) if self.places is None else self.places

    def row_at(self, times: NDArray[np.float64]) -> NDArray[np.intp]:
        """The recording's first row at or after each time, give or take a quarter of a step."""
        places = (times - self.start) / self.step - 0.25
        if self.places is None:
            return self.rows.start + np.ceil(places).clip(0, self.size).astype(np.intp)
        return self.rows.start + np.searchsorted(self.places, places)


def find_segments(recording: Recording, options: Options, report: Report) -> list[Segment]:
    """The segments of a recording that may hold a window. Uses up `recording.times`."""
    times = recording.times
    if len(times) < 2:
        report.drop("rows in stretches shorter than a window", len(times))
        return []
    steps = np.diff(times)
    usual = float(np.median(_sample(steps)))
    gaps = np.flatnonzero(steps > max(options.max_gap or GAP_PERIODS * usual, 1.5 * usual)) + 1
    recording.gaps = steps[gaps - 1] - usual
    report.gaps += len(gaps)
    del steps
    starts, stops = np.append(0, gaps), np.append(gaps, len(times))
    # The slack lets jitter and rounding through. The exact test follows resampling.
    long = times[stops - 1] - times[starts] + 2 * usual >= 0.98 * (options.window or 0)
    long &= stops - starts > 1
    report.drop("rows in stretches shorter than a window", (stops - starts)[~long].sum())
    segments = [_place(times, slice(a, b)) for a, b in zip(starts[long], stops[long], strict=True)]
    lost = sum(segment.lost for segment in segments)
    if lost > len(times):
        cause = (
            "most samples would have to be interpolated. Lower max_gap=, or, if the clock stamps "
            "rows in bursts, pass time=False and rate=."
        )
        raise RecordingError.at(recording.path, None, cause)
    report.filled += lost
    recording.times = np.empty(0)
    return segments


def usual_rate(segments: list[Segment]) -> float:
    """The rate at which most time was recorded, without the last digits of the clock's drift."""
    rates = np.array([segment.rate for segment in segments])
    order = np.argsort(rates)
    seconds = np.cumsum([segments[i].size * segments[i].step for i in order])
    rate = float(rates[order[np.searchsorted(seconds, seconds[-1] / 2)]])
    return float(round(rate) if abs(round(rate) / rate - 1) < 0.002 else f"{rate:.4g}")


def _place(all_times: NDArray[np.float64], rows: slice) -> Segment:
    """Takes the rows as evenly sampled if the clock allows, with or without some lost ones."""
    times = all_times[rows]
    first = float(times[0])
    times -= first
    if line := _fit(times, None):
        return Segment(rows, _start(first, *line), line[1], len(times))
    places = np.diff(times, prepend=0.0)
    step = float(np.median(_sample(places[1:])))
    places /= step
    np.rint(places, out=places)
    distinct = places[1:].min() > 0
    np.cumsum(places, out=places)
    if distinct and (line := _fit(times, places)):
        times[:] = places
        return Segment(rows, _start(first, *line), line[1], int(places[-1]) + 1, times)
    # Truly uneven. Where the sensor sped up, the grid must keep pace, or it would alias.
    fastest = float(np.diff(times[::_BLOCK]).min(initial=np.inf)) / _BLOCK
    fine = min(4, int(step / fastest + 0.6)) or 1
    times /= step / fine
    return Segment(rows, first, step / fine, int(times[-1] + 1e-3) + 1, times, fine)


def _fit(
    times: NDArray[np.float64], places: NDArray[np.float64] | None
) -> tuple[float, float] | None:
    """The offset and step of a line through the times, unless they stray from it for long.

    Jitter averages out within a block of rows. A lost sample shifts all the rows after it.
    """
    block = min(_BLOCK, max(1, len(times) // 8))
    count = len(times) // block

    def means(values: NDArray[np.float64]) -> NDArray[np.float64]:
        blocks = values[: count * block].reshape(count, block).mean(axis=1)
        return np.append(blocks, values[-block:].mean())

    x = np.append(np.arange(count) * block, len(times) - block) + (block - 1) / 2
    x, y = x if places is None else means(places), means(times)
    step = float(np.dot(x - x.mean(), y - y.mean()) / np.dot(x - x.mean(), x - x.mean()))
    offset = float(y.mean() - step * x.mean())
    # Averaging would hide a sample lost among the first or the last few.
    last = len(times) - 1 if places is None else places[-1]
    ends = max(abs(offset), abs(times[-1] - offset - step * last))
    even = np.abs(y - offset - step * x).max() < 0.25 * step and ends < 0.6 * step
    return (offset, step) if even else None


def _start(first: float, offset: float, step: float) -> float:
    """The first row's own time, unless jitter has moved it."""
    return first + offset if abs(offset) > 1e-3 * step else first


def _sample(steps: Array) -> Array:
    """Enough steps for a median, which copies its input. The stride is odd, as steps alternate."""
    return steps[:: len(steps) // 2**17 | 1]
