import numpy as np
import pytest
import scripted
from hypothesis import given
from hypothesis import strategies as st

from pond_keras.data.origin import Origin
from pond_keras.timeline import signal_plots
from pond_keras.timeline.tracks import group_into_tracks

pytestmark = pytest.mark.one_backend

RAMP = np.repeat(np.arange(7008, dtype="float32")[:, None], 4, axis=1)


@given(st.integers(1, 8), st.integers(0, 100), st.integers(1, 80))
def test_iterate_samples_yields_each_sample_of_overlapping_windows_once(hop, first, count):
    (track,) = group_into_tracks(scripted.create_windows(RAMP[:200], hop)[::-1])
    span = first / scripted.RATE, (first + count) / scripted.RATE
    times, x = map(np.concatenate, zip(*track.iterate_samples(*span), strict=True))
    assert x[:, 0].tolist() == (times * scripted.RATE).tolist() == [*range(first, first + count)]


def test_compute_envelope_keeps_extrema_across_chunks(monkeypatch):
    monkeypatch.setattr("pond_keras.data.windows._CHUNK_VALUES", 100)
    (track,) = group_into_tracks(scripted.create_windows(RAMP, hop=4))
    envelope = signal_plots.compute_envelope(track, 0, 7000 / scripted.RATE)[..., 0]
    np.testing.assert_array_equal(envelope, np.arange(0, 7000, 10)[:, None] + [0, 9])


def test_create_subplots_breaks_path_at_gap():
    windows = scripted.create_windows(RAMP[:40])[[0, 1, 3, 4]]
    windows.channels = ["acc_x", "acc_y", "acc_z", "pulse"]
    envelope = signal_plots.compute_envelope(group_into_tracks(windows)[0], 0, 10)
    motion, pulse = signal_plots.Plotter(windows, [envelope]).create_subplots(envelope)
    assert motion.names == windows.channels[:3] and pulse.paths[0].count("M") == 2


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (58.96, ["0:59.0", "1:01.0"]),
        (3599.0, ["59:59.0", "1:00:01.0"]),
        (np.datetime64("2024-05-01T09:02:03"), ["2024-05-01 09:02:03.0", "09:02:05.0"]),
        (np.datetime64("2024-05-01T23:59:59"), ["2024-05-01 23:59:59.0", "2024-05-02 00:00:01.0"]),
    ],
)
def test_format_ticks_formats_elapsed_times_and_dates(start, expected):
    windows, start = scripted.create_windows(RAMP[:8]), np.array([start])
    duration = np.timedelta64(2, "s") if start.dtype.kind == "M" else 2
    windows.origin = Origin(windows.origin.file, start, start + duration)
    (track,) = group_into_tracks(windows)
    assert signal_plots.format_ticks(track, track.start[0], track.end[0], 2) == expected
