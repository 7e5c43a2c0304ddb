"""Lays all segments end to end at one rate, and finds the windows in them."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.origin import Origin
from pond_keras.data.sample_store import create_sliding_view
from pond_keras.datasets.recordings.loading import Loader
from pond_keras.datasets.recordings.options import Options
from pond_keras.datasets.recordings.recording import Recording
from pond_keras.datasets.recordings.report import RecordedWindows, RecordingError, Report
from pond_keras.datasets.recordings.resampling import MAX_UPSAMPLING, ratio, resample
from pond_keras.datasets.recordings.segments import Segment, usual_rate
from pond_keras.utils.array_types import Array


@dataclass(frozen=True)
class _Piece:
    """A segment's place in the joined signal, and where in the segment its windows start."""

    recording: Recording
    segment: Segment
    factor: Fraction
    samples: slice
    starts: NDArray[np.intp]

    def times(self, shift: int) -> NDArray[np.float64]:
        return self.segment.start + (self.starts + shift) * (self.segment.step / float(self.factor))


def cut(loaded: Loader, options: Options) -> RecordedWindows:
    """The windows of all recordings. Uses up their channels."""
    report, window = loaded.report, options.window or 0
    segments = [segment for _, found in loaded.recordings for segment in found]
    if not segments:
        raise _no_windows(loaded, window)
    rate = float(options.rate or usual_rate(segments))
    length, hop = round(window * rate), round((options.stride or window) * rate)
    if length < 2 or hop < 1:
        raise ValueError(
            f"Expected a window of 2 samples or more and a stride of 1 or more, got {length} and "
            f"{hop} at {rate:g} Hz. Both are given in seconds."
        )
    pieces = _plan(loaded, rate, length, hop, resampling_asked=options.rate is not None)
    if not pieces:
        raise _no_windows(loaded, window)
    counts = [len(piece.starts) for piece in pieces]
    labels = np.concatenate([_labels(piece, length, options.purity, report) for piece in pieces])
    if loaded.has_intervals and (labels < 0).all():
        raise RecordingError(
            f"No window of {length / rate:g} s lies within an interval, so none has a label. A "
            f"window starts every {hop / rate:g} s. Label longer stretches, or lower stride= or "
            "purity=. If they are longer, pass their interval_unit=."
        )
    domains = np.repeat([piece.recording.domain for piece in pieces], counts)
    read = {recording.domain for recording, _ in loaded.recordings}
    for code in sorted(read - set(np.unique(domains).tolist())):
        report.note(f"The domain {loaded.domains[code]!r} has no window.")
    windows = RecordedWindows(
        create_sliding_view(_join(pieces, loaded.channels).T, length),
        loaded.labels[labels],
        loaded.domains[domains],
        channels=loaded.channels,
        rate=rate,
        origin=_origin(pieces, counts, length),
        rows=np.concatenate([piece.samples.start + piece.starts for piece in pieces]),
    )
    windows.report, windows.input_paths = report, loaded.input_paths
    return windows


def _plan(
    loaded: Loader, rate: float, length: int, hop: int, resampling_asked: bool
) -> list[_Piece]:
    pieces, offset, report = [], 0, loaded.report
    for recording, segments in loaded.recordings:
        for segment in segments:
            factor = ratio(segment, rate)
            size = math.ceil(segment.size * factor)
            if size < length:
                rows = segment.rows.stop - segment.rows.start
                report.drop("rows in stretches shorter than a window", rows)
                continue
            change = float(factor * segment.fine)
            if change > MAX_UPSAMPLING:
                cause = (
                    f"{segment.rate:.4g} Hz is less than 1/{MAX_UPSAMPLING} of the {rate:g} Hz "
                    "to read it at. Check time_unit= and rate=."
                )
                raise RecordingError.at(recording.path, None, cause)
            if change > 1.05 or (change < 0.95 and not resampling_asked):
                report.note(
                    f"Resampled from about {float(f'{segment.rate:.2g}'):g} to {rate:g} Hz."
                )
            starts = np.arange(0, size - length + 1, hop)
            report.unused_seconds += float(size - length - starts[-1]) / rate
            pieces.append(_Piece(recording, segment, factor, slice(offset, offset + size), starts))
            offset += size
    return pieces


def _join(pieces: list[_Piece], channels: list[str]) -> NDArray[np.float32]:
    """Shaped (channels, samples), so that it takes memory only as the recordings give it up."""
    signal = np.empty((len(channels), pieces[-1].samples.stop), np.float32)
    for i, channel in enumerate(channels):
        for piece, after in zip(pieces, [*pieces[1:], None], strict=True):
            source = piece.recording.channels
            signal[i, piece.samples] = resample(source[channel], piece.segment, piece.factor)
            if after is None or after.recording is not piece.recording:
                del source[channel]
    return signal


def _labels(piece: _Piece, length: int, purity: float, report: Report) -> NDArray[np.int16]:
    """The label that covers `purity` of each window's rows, or -1."""
    rows = piece.segment.rows
    codes = piece.recording.labels[rows]
    low = np.minimum(piece.segment.row_at(piece.times(0)) - rows.start, len(codes) - 1)
    high = np.maximum(piece.segment.row_at(piece.times(length)) - rows.start, low + 1)
    edges = np.concatenate([[0], np.flatnonzero(codes[1:] != codes[:-1]) + 1, [len(codes)]])
    stretches = codes[edges[:-1]]
    labels = codes[low]
    mixed = np.flatnonzero(edges[np.searchsorted(edges, low, side="right")] < high)
    labels[mixed] = -1
    if purity < 1:
        low, high = low[mixed], high[mixed]
        for code in np.unique(stretches[stretches >= 0]):
            covered = np.append(0, np.cumsum(np.diff(edges) * (stretches == code)))
            share = (np.interp(high, edges, covered) - np.interp(low, edges, covered)) / (
                high - low
            )
            labels[mixed[share >= purity]] = code
    report.mixed_windows += int((labels[mixed] < 0).sum())
    return labels


def _origin(pieces: list[_Piece], counts: list[int], length: int) -> Origin:
    dated = all(piece.recording.clock in ("local", "utc") for piece in pieces)

    def times(shift: int) -> Array:
        # Rounded, so that a window ends exactly where the next one starts.
        micros = np.rint(np.concatenate([piece.times(shift) for piece in pieces]) * 1e6)
        return micros.astype(np.int64).astype("datetime64[us]") if dated else micros / 1e6

    files = np.array([piece.recording.name for piece in pieces], dtype=object)
    return Origin(np.repeat(files, counts), times(0), times(length))


def _no_windows(loaded: Loader, window: float) -> RecordingError:
    paths = list(dict.fromkeys(str(recording.path) for recording, _ in loaded.recordings))
    where = paths[0] if len(paths) == 1 else "In all files"
    account = " ".join(str(loaded.report).splitlines())
    return RecordingError(
        f"{where}: no unbroken stretch is as long as a window of {window:g} s. "
        f"Check window=, time_unit= and max_gap=. {account}"
    )
