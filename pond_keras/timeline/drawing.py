"""Renders bouts as a strip chart in inline SVG."""

from collections.abc import Sequence
from html import escape

import numpy as np
from numpy.typing import ArrayLike

from pond_keras.data.windows import Name, find_indices
from pond_keras.utils.array_types import Array
from pond_keras.utils.pages import UNKNOWN, colour

_HEIGHT = 40


def render_strip(
    start: ArrayLike,
    end: ArrayLike,
    classes: ArrayLike,
    class_names: Sequence[Name],
    span: tuple[float, float],
    column_count: int = 1000,
) -> str:
    """Returns an `<svg>` that scales to its container. `column_count` bounds the markup's size.

    Each column is a stacked bar of the classes' fractions of its time interval, so that bouts
    shorter than a column remain visible. A gap is transparent. Class names are HTML-escaped.

    Args:
        start: Each bout's start time, as a number.
        end: Each bout's end time.
        classes: Each bout's class. One that is `None` or not in `class_names` is drawn as unknown.
        class_names: The classes, in the order of their colours.
        span: The times at the left and right edges.
        column_count: The number of columns.
    """
    start, end = np.asarray(start, float), np.asarray(end, float)
    states = find_indices(np.asarray(classes, object), class_names)
    edges = np.linspace(*span, column_count + 1)
    state_order = [*range(len(class_names)), -1]
    durations = np.diff(
        [_accumulate_durations(edges, start[states == i], end[states == i]) for i in state_order]
    )
    durations[durations < 1e-4 * (edges[1] - edges[0])] = 0
    totals = durations.sum(axis=0).clip(min=1e-30)
    tops = np.rint(_HEIGHT * durations.cumsum(axis=0) / totals).astype(int)
    paths = []
    for state, low, high in zip(state_order, [0 * tops[0], *tops[:-1]], tops, strict=True):
        if path_data := _format_rectangles(low, high):
            name, fill = (class_names[state], colour(state)) if state >= 0 else ("unknown", UNKNOWN)
            title = escape(str(name))
            paths.append(f'<path fill="{fill}" d="{path_data}"><title>{title}</title></path>')
    return (
        f'<svg viewBox="0 0 {column_count} {_HEIGHT}" preserveAspectRatio="none" role="img" '
        f'shape-rendering="crispEdges" aria-label="Classes over time">{"".join(paths)}</svg>'
    )


def _accumulate_durations(edges: Array, start: Array, end: Array) -> Array:
    """Returns the total duration of the bouts before each of `edges`."""

    def sum_elapsed_times(times: Array) -> Array:
        times = np.sort(times) - edges[0]
        count = np.searchsorted(times, edges - edges[0])
        return count * (edges - edges[0]) - np.append(0, times.cumsum())[count]

    return sum_elapsed_times(start) - sum_elapsed_times(end)


def _format_rectangles(low: Array, high: Array) -> str:
    """Returns SVG path data with a rectangle for each run of equal `low` and `high`."""
    run_starts = np.flatnonzero(np.diff(low, prepend=-1) | np.diff(high, prepend=-1))
    rectangles = zip(
        run_starts,
        np.diff(run_starts, append=len(low)),
        low[run_starts],
        high[run_starts],
        strict=True,
    )
    return "".join(
        f"M{x} {_HEIGHT - top}h{width}v{top - bottom}h-{width}z"
        for x, width, bottom, top in rectangles
        if top > bottom
    )
