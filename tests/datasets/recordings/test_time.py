"""Gaps, jitter, resampling, and where windows come from."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pond_keras.datasets import RecordingError, read_recordings

pytestmark = pytest.mark.one_backend


@given(
    holes=st.lists(st.tuples(st.integers(60, 590), st.integers(1, 40)), max_size=4),
    length=st.integers(16, 50),
    hop=st.integers(1, 60),
    jitter=st.sampled_from([0, 0.1]),
)
def test_windows_trace_back_and_never_span_a_gap(tmp_path_factory, holes, length, hop, jitter):
    kept = np.ones(600, bool)
    for start, size in holes:
        kept[start : start + size] = False
    rows = np.flatnonzero(kept)
    times = (rows + np.random.default_rng(0).uniform(-jitter, jitter, len(rows))) / 50
    path = tmp_path_factory.mktemp("gaps") / "log.csv"
    pd.DataFrame({"time": times, "row": rows}).to_csv(path, index=False)
    windows = read_recordings(path, channels=["row"], rate=50, window=length / 50, stride=hop / 50)
    covered = windows.x[..., 0]
    expected = windows.origin.start[:, None] * 50 + np.arange(length)
    np.testing.assert_allclose(covered, expected, atol=0.3)
    lost = ~kept[covered.round().astype(int)]
    assert not (lost[:, 1:] & lost[:, :-1]).any()
    assert windows.report.gaps == (np.diff(rows) > 2).sum()
    assert set(windows.origin.file) == {str(path)}


@pytest.mark.parametrize("rate", [50, 51.2, 128, 600, 750])
def test_jitter_and_rounding_leave_the_samples_alone(save, rate):
    rng = np.random.default_rng(0)
    jitter = rng.uniform(-0.4, 0.4, 3000) if rate == 50 else 0
    ax = rng.normal(size=3000).astype("float32")
    times = ((np.arange(3000) + jitter) / rate).round(3)
    windows = read_recordings(save(pd.DataFrame({"time": times, "ax": ax})), window=100 / rate)
    assert windows.rate == rate
    np.testing.assert_array_equal(windows.x.ravel(), ax)


@pytest.mark.parametrize("rate", [200, 128, 73.3, 20])
def test_resamples_without_aliasing(save, rate):
    t = np.arange(int(20 * rate)) / rate
    ax = 9.81 + np.sin(2 * np.pi * 3 * t) + (np.sin(2 * np.pi * 27 * t) if rate > 54 else 0)
    windows = read_recordings(save(pd.DataFrame({"time": t, "ax": ax})), rate=50, window=2)[1:-1]
    times = windows.origin.start[:, None] + np.arange(100) / 50
    np.testing.assert_allclose(windows.x[..., 0], 9.81 + np.sin(2 * np.pi * 3 * times), atol=0.01)


def test_an_uneven_clock_is_interpolated(save):
    t = np.cumsum(np.repeat([0.02, 0.015], [1000, 300]))
    windows = read_recordings(save(pd.DataFrame({"time": t, "ax": np.sin(t)})), window=1)
    times = windows.origin.start[:, None] + np.arange(50) / 50
    np.testing.assert_allclose(windows.x[..., 0], np.sin(times), atol=1e-3)


def test_files_come_to_the_rate_of_most(log, save):
    save(log, "a.csv")
    windows = read_recordings(save(log[:400:2], "b.csv").parent, window=1)
    assert (windows.rate, len(windows)) == (50, 24)
    assert "from about 25 to 50 Hz" in str(windows.report)


def test_missing_values_are_counted_and_logged(log, save, caplog):
    log.loc[[10, 120, 121], "ax"] = np.nan
    windows = read_recordings(save(log), window=1)
    assert windows.report.dropped == {"rows with a missing value": 3}
    assert (windows.report.filled, windows.report.gaps) == (1, 1)
    assert windows.x[0, 10, 0] == pytest.approx((log.ax[9] + log.ax[11]) / 2)
    assert "missing value: 3" in caplog.text
    assert read_recordings(save(log), window=1, max_gap=0.1).report.gaps == 0


@pytest.mark.parametrize("shift", [0, 0.007])
def test_two_takes_on_one_clock_are_not_mixed(log, save, shift):
    log.loc[400:, "time"] += shift
    path = save(log.rename(columns={"subject": "who"}))
    with pytest.raises(RecordingError, match=r"line 402: .* line 2 .*recording="):
        read_recordings(path, window=1, channels=["ax"])
    assert read_recordings(path, window=1, recording="who").origin.file[-1] == f"{path}#12"


def test_without_a_clock_another_domain_in_between_is_a_gap(log, save):
    path = save(pd.concat([log[:130], log[400:], log[130:400]]).drop(columns="time"))
    windows = read_recordings(path, rate=50, window=1).select("07")
    assert windows.x[2, 0, 0] == np.float32(log.ax[130])


def test_splits_share_no_sample(log, save):
    path = save(log.assign(ax=np.arange(800)))
    first, second = read_recordings(path, window=1, stride=0.1).split(0.5)
    assert len(second) and not set(first.x[..., 0].ravel()) & set(second.x[..., 0].ravel())


def test_overlap_does_not_multiply_memory(save):
    path = save("a,b\n" + "1,2\n3,4\n" * 10_000)
    tracemalloc.start()
    windows = read_recordings(path, rate=100, window=50, stride=0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < np.prod(windows.shape) * 4 / 10


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"window": 128}, "no unbroken stretch"),
        ({"window": 0}, "window to be positive"),
        ({"window": 1, "stride": 0.001}, "in seconds"),
        ({"window": 1, "rate": 1e9, "time_unit": "s"}, "less than 1/10"),
        ({"window": 1, "max_gap": 1e9}, "at most one window"),
        ({"window": 1, "channels": ["az"]}, "line 1: expected one column 'az'"),
        ({"window": 1, "time": False}, "pass rate="),
    ],
)
def test_settings_that_cannot_work(log, save, options, cause):
    with pytest.raises(ValueError, match=cause):
        read_recordings(save(log), **options)


def test_a_burst_changes_neither_the_rate_nor_the_signal(save):
    t = np.cumsum(np.repeat([0.02, 0.005, 0.02], [500, 400, 500]))
    ax = np.sin(t) + np.sin(2 * np.pi * 45 * (t - 10)) * ((t > 10) & (t < 12))
    windows = read_recordings(save(pd.DataFrame({"time": t, "ax": ax})), window=1)
    times = windows.origin.start[:, None] + np.arange(50) / 50
    assert windows.rate == 50
    assert np.abs(windows.x[..., 0] - np.sin(times))[10:12, 10:40].max() < 0.02


def test_refuses_to_invent_most_samples(save):
    t = np.arange(1000) // 10 / 5 + np.arange(1000) % 10 * 1e-5
    with pytest.raises(RecordingError, match="in bursts"):
        read_recordings(save(pd.DataFrame({"time": t, "ax": np.sin(t)})), window=1, max_gap=0.5)
