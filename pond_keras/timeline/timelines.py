"""The mixin that adds offline and streaming decoding to a classifier."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.order import Order, convert_to_seconds
from pond_keras.data.schema import as_windows
from pond_keras.data.thresholds import Thresholds, index_class_values
from pond_keras.data.time_columns import Column
from pond_keras.data.windows import Windows
from pond_keras.timeline.bouts import find_bouts
from pond_keras.timeline.predictions import Classifier, Predictions, create_decoder
from pond_keras.timeline.streaming import Stream

if TYPE_CHECKING:
    import pandas as pd


class Timelines:
    """A mixin that adds `timeline` and `stream` to a classifier."""

    def timeline(
        self: Classifier, windows: Any, verbose: int = 0, *, thresholds: Thresholds | None = None
    ) -> "pd.DataFrame":
        """Segments recordings into bouts: time intervals that each have one class.

        A hidden Markov model smooths the windows' predictions, using the classes' durations in
        the sources. A recording's bouts are disjoint, cover all its windows, and span no gap.
        POND and `Adapted` also follow changes of mounting, and stay unchanged themselves.

        Args:
            windows: `Windows` that have an origin, as those of `read_recordings` do, in any order.
                Their labels are not read.
            verbose: Whether to show a progress bar.
            thresholds: As for `classify`. They apply to each window before the smoothing.

        Returns:
            A row for each bout, by recording and time. The columns are `file`, `domain`, `start_s`
            and `end_s` (or `start` and `end`, for dates), `class` and `probability`. The class is
            missing where it is unknown. The probability is the mean predicted probability of the
            class over the bout's windows, or their mean novelty for an unknown bout. If another
            mounting than the model's own was found, `attrs["findings"]` says where and which.
        """
        return decode_recordings(self, as_windows(windows), bool(verbose), thresholds).bouts

    def stream(
        self: Classifier,
        delay: float | None = None,
        *,
        stride: float | None = None,
        channels: Sequence[str] | None = None,
        time: Column = None,
        thresholds: Thresholds | None = None,
    ) -> Stream:
        """Returns a `Stream`, which classifies a signal as it arrives.

        Times are in seconds, or in samples for a model that was trained without a rate.

        Args:
            delay: The maximum latency of a decision. By default, two windows. With `math.inf`,
                `flush` returns all decisions, and they equal those of `timeline` if the model
                has one mounting and neither finds another.
            stride: The time between decisions, at most a window. By default, half a window.
            channels: The names of the samples' columns, if they aren't the model's.
            time: A DataFrame's column of times, or `False` to ignore them. By default, it is
                found by its name.
            thresholds: As for `timeline`.
        """
        return Stream(self, delay, stride, channels, time, thresholds)


class DecodedRecordings(NamedTuple):
    """Each window's unsmoothed predictions and decoded state, in input order, and the bouts."""

    predictions: Predictions
    states: NDArray[np.intp]
    bouts: "pd.DataFrame"


def decode_recordings(
    model: Classifier,
    windows: Windows,
    show_progress: bool = False,
    thresholds: Thresholds | None = None,
) -> DecodedRecordings:
    """Classifies and decodes `windows`, in one inference pass."""
    names = model.class_names
    index_class_values(thresholds, names)  # Fails before the slow inference.
    windows = windows.with_labels(None)
    order = Order.of(windows)
    assert windows.origin is not None
    durations = convert_to_seconds(windows.origin.end[:1] - windows.origin.start[:1])
    decoder = create_decoder(model, durations.sum() or 1)
    predictions, findings = Predictions.from_recordings(model, windows, show_progress)
    ordered = predictions.select_rows(order.rows)
    states = decoder.decode_states(*ordered.with_thresholds(names, thresholds), order.steps)
    bouts = find_bouts(windows, order, ordered, states, names)
    if findings:
        bouts.attrs["findings"] = findings
    return DecodedRecordings(predictions, states[np.argsort(order.rows)], bouts)
