"""Groups windows, samples and bouts by recording, with times in seconds."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.order import Order, convert_to_seconds
from pond_keras.data.windows import Name, Windows, find_indices
from pond_keras.timeline.drawing import render_strip
from pond_keras.timeline.predictions import get_state_labels
from pond_keras.utils.array_types import Array

Times = NDArray[np.float64]


class Spans(NamedTuple):
    """Sorted time intervals, each with a class index. The index `len(class_names)` is unknown."""

    start: Times
    end: Times
    state: Array

    def render_strip(self, class_names: list[Name], begin: float, end: float) -> str:
        """Returns the spans from `begin` to `end` as an SVG strip chart."""
        classes = get_state_labels(class_names)[self.state]
        return render_strip(self.start, self.end, classes, class_names, (begin, end))


@dataclass(frozen=True)
class Track:
    """The windows of one domain in one file, sorted by time.

    Attributes:
        domain: The domain's name.
        file: The file's name.
        rows: The windows' indices in the `Windows` that were grouped.
        windows: The windows at `rows`.
        start: Each window's start, in seconds. Dates are seconds since the Unix epoch.
        end: Each window's end, in the same unit.
    """

    domain: Name
    file: str
    rows: NDArray[np.intp]
    windows: Windows
    start: Times
    end: Times

    def create_spans(self, states: Array) -> Spans:
        """Returns a span per window, except where its state is -1. `rows` indexes `states`."""
        midpoints = (self.start[1:] + self.end[:-1]) / 2  # Of adjacent windows' overlap.
        start = np.maximum(self.start, np.append(-np.inf, midpoints))
        end = np.minimum(self.end, np.append(midpoints, np.inf))
        track_states = states[self.rows]
        return Spans(
            start[track_states >= 0], end[track_states >= 0], track_states[track_states >= 0]
        )

    def iterate_samples(
        self, begin: float, end: float
    ) -> Iterator[tuple[Times, NDArray[np.float32]]]:
        """Yields chunks of the times and values from `begin` to `end`, without duplicates."""
        rows = np.flatnonzero((self.end > begin) & (self.start < end))
        length = self.windows.shape[1]
        starts, periods = self.start[rows, None], (self.end - self.start)[rows, None] / length
        lower_bounds = np.append(begin, self.end[rows[:-1]])[:, None]
        offset = 0
        for x in self.windows[rows].chunks():
            chunk = slice(offset, offset := offset + len(x))
            times = starts[chunk] + np.arange(length) * periods[chunk]
            centres = times + periods[chunk] / 2  # Comparing centres is robust to rounding errors.
            is_new = (centres > lower_bounds[chunk]) & (centres < end)
            yield times[is_new], x[is_new]


def group_into_tracks(windows: Windows) -> list[Track]:
    """Returns a track for each recording. `windows` must have an origin."""
    order, origin = Order.of(windows), windows.origin
    assert origin is not None
    start, end = _convert_to_timestamps(origin.start), _convert_to_timestamps(origin.end)
    row_groups = np.split(order.rows, np.flatnonzero(np.isinf(order.steps)))[1:]
    domains, files = windows.domain.tolist(), origin.file.tolist()
    return [
        Track(domains[rows[0]], str(files[rows[0]]), rows, windows[rows], start[rows], end[rows])
        for rows in row_groups
    ]


def group_bouts_by_track(
    tracks: list[Track], timeline: Any, class_names: list[Name]
) -> list[Spans]:
    """Returns each track's bouts. `timeline` is the table that `model.timeline` returned."""
    if "start" in timeline:
        start, end = (
            _convert_to_timestamps(timeline[name].to_numpy("datetime64[us]"))
            for name in ("start", "end")
        )
    else:
        start, end = timeline["start_s"].to_numpy(), timeline["end_s"].to_numpy()
    states = find_indices(timeline["class"].to_numpy(), class_names) % (len(class_names) + 1)
    rows = defaultdict(list)
    for row, (domain, file) in enumerate(zip(timeline["domain"], timeline["file"], strict=True)):
        rows[str(domain), str(file)].append(row)
    row_groups = [rows[str(track.domain), track.file] for track in tracks]
    return [Spans(start[row_group], end[row_group], states[row_group]) for row_group in row_groups]


def _convert_to_timestamps(times: Array) -> Times:
    """Returns `times` as floats. Dates become seconds since the Unix epoch."""
    return convert_to_seconds(times - np.datetime64(0, "s") if times.dtype.kind == "M" else times)


def get_clock_type(windows: Windows) -> str:
    """Returns `"utc"` for zone-aware dates, `"local"` for naive dates, or else `"seconds"`."""
    if windows.origin is None or windows.origin.start.dtype.kind != "M":
        return "seconds"
    return "utc" if hasattr(windows, "report") and "utc" in windows.report.clocks else "local"
