"""Merges consecutive windows with the same decoded state into bouts."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.order import Order
from pond_keras.data.windows import Name, Windows
from pond_keras.timeline.predictions import Predictions, get_state_labels
from pond_keras.utils.array_types import Array
from pond_keras.utils.extras import require

if TYPE_CHECKING:
    import pandas as pd


def find_bouts(
    windows: Windows,
    order: Order,
    predictions: Predictions,
    states: NDArray[np.intp],
    class_names: list[Name],
) -> "pd.DataFrame":
    """Returns the table of `Timelines.timeline`. `predictions` and `states` follow `order`."""
    pandas = require("pandas", "recordings")
    windows = windows[order.rows]
    assert windows.origin is not None
    follows_gap = order.steps > 1
    first_rows = np.flatnonzero(follows_gap | (states != np.roll(states, 1)))
    window_counts = np.diff(first_rows, append=len(states))
    start, end = split_overlaps(windows.origin.start, windows.origin.end, follows_gap)
    times = {"start": start[first_rows], "end": end[first_rows + window_counts - 1]}
    if start.dtype.kind != "M":
        times = {f"{name}_s": values for name, values in times.items()}
    elif hasattr(windows, "report") and "utc" in windows.report.clocks:
        times = {name: pandas.to_datetime(values, utc=True) for name, values in times.items()}
    scores = predictions.stack_scores()[np.arange(len(states)), states]
    return pandas.DataFrame(
        {
            "file": windows.origin.file[first_rows],
            "domain": windows.domain[first_rows],
            **times,
            # With another dtype, pandas converts integer labels to floats if one is missing.
            "class": pandas.Series(get_state_labels(class_names)[states[first_rows]], dtype=object),
            "probability": np.add.reduceat(scores, first_rows, dtype=float) / window_counts,
        }
    )


def split_overlaps(start: Array, end: Array, follows_gap: NDArray[np.bool_]) -> tuple[Array, Array]:
    """Returns disjoint intervals, by splitting the overlap of adjacent windows at its midpoint."""
    is_datetime = start.dtype.kind == "M"
    start, end = (
        values.astype("datetime64[us]" if is_datetime else float) for values in (start, end)
    )
    rows = np.flatnonzero(~follows_gap)
    midpoints = start[rows] + (end[rows - 1] - start[rows]) / 2
    start[rows] = end[rows - 1] = midpoints if is_datetime else midpoints.round(6)
    return start, end
