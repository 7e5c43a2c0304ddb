"""Decodes a signal as it arrives, by fixed-lag smoothing."""

import logging
import math
from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pond_keras.data.sample_store import create_sliding_view
from pond_keras.data.thresholds import Thresholds, index_class_values
from pond_keras.data.time_columns import GAP_PERIODS, Column
from pond_keras.data.windows import Name, Windows
from pond_keras.timeline.decoding import Floats
from pond_keras.timeline.predictions import (
    Classifier,
    Predictions,
    create_decoder,
    get_state_labels,
)
from pond_keras.timeline.stream_input import SampleClock, read_chunk
from pond_keras.utils.checks import check_at_least

_logger = logging.getLogger(__name__)

Decision = TypedDict(
    "Decision", {"start_s": float, "end_s": float, "class": Name | None, "probability": float}
)
"""The class of one stride, or `None` if unknown. The keys are those of a timeline's columns."""


class Stream:
    """Takes a recording's samples in chunks of any size, and returns a decision for each stride.

    `model.stream()` creates one. It buffers one window of samples, the predictions within `delay`,
    and a fixed number of recent windows in which POND and `Adapted` detect a change of mounting.
    The decisions are independent of the chunk boundaries.

    Attributes:
        delay: The signal time from the end of a decision's interval until `push` returns it. It is
            the requested delay, rounded down to whole strides, and at least the time that is
            needed to complete the decision's window.
        stride: The time from one decision to the next.

    Example:
        ```python
        stream = model.stream(delay=5)
        for samples in sensor:
            for decision in stream.push(samples):
                print(decision["end_s"], decision["class"])
        last = stream.flush()
        ```
    """

    _samples: NDArray[np.float32]
    _positions: Floats
    _clock: SampleClock
    _last_position: float

    def __init__(
        self,
        model: Classifier,
        delay: float | None,
        stride: float | None,
        channels: Sequence[str] | None,
        time: Column = None,
        thresholds: Thresholds | None = None,
    ) -> None:
        index_class_values(thresholds, model.class_names)
        self._thresholds = None if thresholds is None else dict(thresholds)
        self._model, self._channels, self._time_column = model, channels, time
        self._width = model.schema.width if channels is None else len(channels)
        self._rate, self._length = rate, length = model.schema.rate or 1.0, model.schema.length
        if stride is not None and not 0.5 < stride * rate < length + 0.5:
            raise ValueError(
                f"Expected stride from one sample to one window, {1 / rate:g} to "
                f"{length / rate:g} s, got {stride}."
            )
        check_at_least(0, delay=delay)
        self._hop = math.ceil(length / 2) if stride is None else round(stride * rate)
        # A window's decision covers its central stride. It ends this many samples after that.
        self._margin = (length - self._hop) / 2
        delay_samples = 2 * length if delay is None else delay * rate
        self._lag = max(0.0, float(np.floor((delay_samples - self._margin) / self._hop + 1e-9)))
        self.delay = (self._margin + self._lag * self._hop) / rate
        self.stride = self._hop / rate
        self._tracker: object = None  # The mounting outlasts gaps and `flush`.
        self._refresh_classes()
        self._reset_clock()
        self._reset_segment()

    def push(self, samples: ArrayLike) -> list[Decision]:
        """Appends `samples` to the signal, and returns the decisions whose delay has elapsed.

        Args:
            samples: Of shape `(time, channels)`, or `(channels,)` for one, at the model's rate.
                A DataFrame's columns are selected by channel name. If it has a time column or
                index, the decisions use those times, and no window spans a gap in it.

        Raises:
            ValueError: For a wrong shape, a value that isn't finite, or times that don't increase
                or imply another sampling rate. The stream's state is then unchanged.
        """
        channels = self._channels or self._model.schema.channels
        values, timestamps = read_chunk(samples, channels, self._width, self._time_column)
        clock, steps = self._clock.advance(timestamps, len(values))
        positions = self._last_position + np.cumsum(steps)
        gap_rows = np.flatnonzero(steps > GAP_PERIODS)
        segments = zip(np.split(values, gap_rows), np.split(positions, gap_rows), strict=True)
        state = vars(self) | {"_pending": list(self._pending)}
        try:
            decisions = self._push_segment(*next(segments))
            for segment in segments:
                if self._forward is None and len(self._samples):
                    _logger.warning(
                        f"Dropped {len(self._samples)} samples before a gap in the timestamps, "
                        f"since a window needs {self._length}."
                    )
                decisions += self._end_segment() + self._push_segment(*segment)
        except BaseException:
            vars(self).update(state)
            raise
        self._clock = clock
        self._last_position = float(positions[-1]) if len(positions) else self._last_position
        return decisions

    def flush(self) -> list[Decision]:
        """Ends the recording, and returns the pending decisions.

        Call it at a gap too, if the samples have no times. The next sample then starts a new
        recording, at time 0.
        """
        self._reset_clock()
        return self._end_segment()

    def _push_segment(self, values: NDArray[np.float32], positions: Floats) -> list[Decision]:
        """Appends gap-free `values`. `positions` are their times in sampling periods."""
        signal = np.concatenate([self._samples, values])
        positions = np.concatenate([self._positions, positions])
        count = max(0, (len(signal) - self._length) // self._hop + 1)
        if count:
            view = create_sliding_view(signal, self._length)[:: self._hop]
            if self._forward is None:
                self._start_position = float(positions[0])
            starts = np.arange(count) * self._hop
            # The margin may end in half a sample.
            stride_ends = (
                positions[starts + int(self._margin) + self._hop - 1] + 1 + self._margin % 1
            )
            predictions = self._predict(Windows(view, channels=self._channels))
            self._append_predictions(predictions, stride_ends)
            self._window_end_position = float(positions[starts[-1] + self._length - 1] + 1)
        self._samples = signal[count * self._hop :].copy()
        self._positions = positions[count * self._hop :].copy()
        if len(self._pending) <= self._lag:
            return []
        forward, emissions, scores, ends = map(np.stack, zip(*self._pending, strict=True))
        ready_count = len(forward) - int(self._lag)
        backward, steps = (
            np.tile(self._decoder.boundary_distribution, (ready_count, 1)),
            self._create_steps(ready_count),
        )
        for offset in range(int(self._lag), 0, -1):
            backward = self._decoder.propagate_backward(
                backward, emissions[offset : offset + ready_count], steps
            )
        return self._emit_decisions(forward[:ready_count] * backward, scores, ends)

    def _predict(self, windows: Windows) -> Predictions:
        if not hasattr(self._model, "_recognize_stream"):
            return Predictions.from_model(self._model, windows)
        *outputs, self._tracker = self._model._recognize_stream(windows, self._hop, self._tracker)
        return Predictions(*outputs)

    def _end_segment(self) -> list[Decision]:
        decisions = []
        if self._pending:
            forward, emissions, scores, ends = map(np.stack, zip(*self._pending, strict=True))
            backward = self._decoder.compute_backward_messages(
                emissions, self._create_steps(len(emissions))
            )
            decisions = self._emit_decisions(forward * backward, scores, ends)
        if self._last_decision is not None and self._margin:
            # Extends the decisions to the end of the last window, which no other overlaps.
            tail = (
                decisions.pop()
                if decisions
                else self._last_decision | {"start_s": self._last_decision["end_s"]}
            )
            decisions.append(tail | {"end_s": self._convert_to_seconds(self._window_end_position)})
        self._reset_segment()
        return decisions

    def _reset_clock(self) -> None:
        self._clock = SampleClock(self._model.schema.rate, self._length)
        self._last_position = -1.0

    def _refresh_classes(self) -> None:
        """Reads the model's classes, which `adapt` may change between recordings."""
        self._labels = get_state_labels(self._model.class_names)
        self._decoder = create_decoder(self._model, self._length / self._rate)

    def _reset_segment(self) -> None:
        self._samples = np.empty((0, self._width), np.float32)
        self._positions = np.empty(0)
        self._forward: Floats | None = None
        # For each undecided window: its forward message, emissions, scores and stride end.
        self._pending: list[tuple[Floats, ...]] = []
        # The start of the next decision and the end of the last window, in sampling periods.
        self._start_position = self._window_end_position = 0.0
        self._last_decision: Decision | None = None

    def _append_predictions(self, predictions: Predictions, stride_ends: Floats) -> None:
        steps = self._create_steps(len(predictions.probabilities))
        if self._forward is None:
            steps[0] = np.inf
            self._refresh_classes()
        elif self._model.class_names != self._labels[:-1].tolist():
            raise ValueError(
                f"The model's classes changed from {self._labels[:-1].tolist()} to "
                f"{self._model.class_names} within a recording. Call flush() first."
            )
        thresholded = predictions.with_thresholds(self._model.class_names, self._thresholds)
        emissions = self._decoder.compute_emission_likelihoods(*thresholded, steps)
        forward = self._decoder.compute_forward_messages(emissions, steps, self._forward)
        self._forward = forward[-1].copy()
        rows = zip(forward, emissions, predictions.stack_scores(), stride_ends, strict=True)
        # A view of one row would keep the whole chunk's array in memory.
        self._pending += [tuple(map(np.copy, row)) for row in rows]

    def _create_steps(self, count: int) -> Floats:
        return np.full(count, self._hop / self._length)

    def _emit_decisions(self, posterior: Floats, scores: Floats, ends: Floats) -> list[Decision]:
        edges = [self._start_position, *ends[: len(posterior)].tolist()]
        decisions: list[Decision] = [
            {
                "start_s": self._convert_to_seconds(edges[i]),
                "end_s": self._convert_to_seconds(edges[i + 1]),
                "class": self._labels[state],
                "probability": float(scores[i, state]),
            }
            for i, state in enumerate(self._decoder.select_map_states(posterior).tolist())
        ]
        del self._pending[: len(decisions)]
        self._start_position, self._last_decision = edges[-1], decisions[-1].copy()
        return decisions

    def _convert_to_seconds(self, position: float) -> float:
        return round(position / self._rate, 6)
