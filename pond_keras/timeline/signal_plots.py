"""Computes signal plots and time-axis labels for the macros of `utils/figures.html`.

A signal is decimated to at most 700 columns, which bounds a page's size for any recording.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.sensors import Layout
from pond_keras.data.windows import Windows
from pond_keras.timeline.tracks import Track, get_clock_type

_MAX_COLUMN_COUNT = 700
_HEIGHT = 300
_MAX_SUBPLOT_COUNT = 8
_MIN_UNIX_TIME = 1e9  # 31 years. A larger value is a Unix time, not a logger's uptime.

Envelope = NDArray[np.float32]
"""Each column's minimum and maximum, of shape `(columns, 2, channels)`. NaN in a gap."""


class Subplot(NamedTuple):
    """The channels of one sensor, as SVG paths in a `width` by `height` view box."""

    names: list[str]
    paths: list[str]
    width: int
    height: int = _HEIGHT


class Plotter:
    """Plots intervals of a signal, with a y-axis range per sensor that all plots share.

    Args:
        windows: Define the channels. A sensor's axes share one of at most 8 subplots.
        envelopes: All the envelopes that will be plotted. They determine the y-axis ranges.

    Attributes:
        omitted_channel_count: The number of channels that are in no subplot.
    """

    def __init__(self, windows: Windows, envelopes: list[Envelope]) -> None:
        width = windows.shape[2]
        self._names = windows.channels or [f"channel {i}" for i in range(width)]
        sample = windows.take(slice(None, None, 1 + len(windows) // 64))
        triples = Layout.of(sample, windows.channels).triples
        scalar_channels = [[i] for i in range(width) if not any(i in triple for triple in triples)]
        self._groups = sorted(triples + scalar_channels)[:_MAX_SUBPLOT_COUNT]
        self.omitted_channel_count = width - sum(map(len, self._groups))
        # Percentiles, so that an outlier does not determine the y-axis range.
        ranges = np.stack(
            [np.nanpercentile(envelope, [0.5, 99.5], (0, 1)) for envelope in envelopes]
        )
        self._ranges = [
            (ranges[..., group].min(), ranges[..., group].max()) for group in self._groups
        ]

    def create_subplots(self, envelope: Envelope) -> list[Subplot]:
        """Returns a subplot of `envelope` for each sensor."""
        columns = np.flatnonzero(~np.isnan(envelope[:, 0, 0]))
        subplots = []
        for group, (low, high) in zip(self._groups, self._ranges, strict=True):
            offsets = (envelope[columns][..., group] - (low + high) / 2) / ((high - low) or 1)
            heights = np.rint(_HEIGHT * (0.5 - 0.88 * offsets).clip(0, 1)).astype(int)
            paths = [_format_path(columns, heights[..., i]) for i in range(len(group))]
            subplots.append(Subplot([self._names[i] for i in group], paths, len(envelope)))
        return subplots


def compute_envelope(track: Track, begin: float, end: float) -> Envelope:
    """Returns the envelope from `begin` to `end`, with at most one column per sample."""
    _, length, width = track.windows.shape
    period = (track.end[0] - track.start[0]) / length
    count = min(round((end - begin) / period), _MAX_COLUMN_COUNT)
    envelope = np.full((count, 2, width), np.nan, np.float32)
    for times, x in track.iterate_samples(begin, end):
        columns = ((times + period / 2 - begin) / (end - begin) * count).astype(int)
        columns, first_rows = np.unique(columns.clip(0, count - 1), return_index=True)
        for side, extremum in enumerate((np.fmin, np.fmax)):
            envelope[columns, side] = extremum(
                envelope[columns, side], extremum.reduceat(x, first_rows)
            )
    return envelope


def format_ticks(track: Track, begin: float, end: float, count: int) -> list[str]:
    """Returns `count` evenly spaced tick labels, with enough decimals to be distinct.

    A label includes the date if that differs from the previous label's.
    """
    digits = int(np.clip(np.ceil(-np.log10((end - begin) / (count - 1) / 5)), 0, 6))
    clock_type = get_clock_type(track.windows)
    clock_type = (
        "utc" if clock_type == "seconds" and track.start[0] > _MIN_UNIX_TIME else clock_type
    )
    labels, previous_day = [], ""
    for time in np.linspace(begin, end, count).round(digits).tolist():
        if clock_type == "seconds":
            labels.append(_format_elapsed_time(time, digits))
            continue
        day, time_of_day = str(np.datetime64(round(time * 1e6), "us")).split("T")
        time_of_day = time_of_day[: 9 + digits].rstrip(".")
        zone = " UTC" if clock_type == "utc" else ""
        labels.append(time_of_day if day == previous_day else f"{day} {time_of_day}{zone}")
        previous_day = day
    return labels


def _format_elapsed_time(time: float, digits: int) -> str:
    """Formats `time`, in seconds, as `1:05.2` or `2:01:05`."""
    minutes, seconds = divmod(abs(time), 60)
    hours, minutes = divmod(int(minutes), 60)
    prefix = f"{hours}:{minutes:02}" if hours else str(minutes)
    return f"{'-' * (time < 0)}{prefix}:{seconds:0{2 + digits + bool(digits)}.{digits}f}"


def _format_path(columns: NDArray[np.intp], heights: NDArray[np.int_]) -> str:
    """Returns SVG path data through each column's two `heights`, with a break at each gap."""
    commands, x, y = [], -np.inf, 0
    for column, pair in zip(columns.tolist(), heights.tolist(), strict=True):
        near, far = sorted(pair, key=lambda height: abs(height - y))
        # Rounding can leave a single column empty where there is no gap.
        commands.append(f"M{column}.5 {near}" if column - x > 2 else f"l{column - x} {near - y}")
        commands.append(f"v{far - near}" * (far != near))
        x, y = column, far
    return "".join(commands)
