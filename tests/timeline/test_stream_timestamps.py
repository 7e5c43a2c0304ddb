"""A stream follows the time column of the DataFrames that it is given."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import CHANNELS, RATE, NoveltyClassifier, create_random_signal

pytestmark = pytest.mark.one_backend

SAMPLES = create_random_signal(0, 120)
SECONDS = np.arange(120) / RATE
DATES = pd.Timestamp("2024-03-31 01:59:50") + pd.to_timedelta(SECONDS, "s")
FRAME = pd.DataFrame(SAMPLES, columns=CHANNELS)


def push_all(data, boundaries=(), stream=None):
    stream, edges = stream or NoveltyClassifier().stream(), [0, *sorted(boundaries), len(data)]
    chunks = (data[start:stop] for start, stop in itertools.pairwise(edges))
    return [decision for chunk in chunks for decision in stream.push(chunk)] + stream.flush()


def shift_times(decisions, seconds):
    return [d | {key: d[key] + seconds for key in ("start_s", "end_s")} for d in decisions]


@pytest.mark.parametrize(
    "add_times",
    [
        lambda frame, rows: frame.assign(time=SECONDS[rows] + 1.7e9),
        lambda frame, rows: frame.assign(**{"Time (ms)": (SECONDS[rows] * 1000).astype("uint32")}),
        lambda frame, rows: frame.assign(timestamp=DATES[rows].as_unit("ns").astype("int64")),
        lambda frame, rows: frame.assign(time=DATES[rows]),
        lambda frame, rows: frame.assign(time=DATES[rows].tz_localize("UTC")),
        lambda frame, rows: frame.assign(time=DATES[rows].strftime("%Y-%m-%dT%H:%M:%S.%f+02:00")),
        lambda frame, rows: frame.assign(time=DATES[rows].strftime("%H:%M:%S.%f")),
        lambda frame, rows: frame.assign(T=20.0, time=SECONDS[rows].astype(str)),
        lambda frame, rows: frame.assign(t_skin=31.0, device_time=SECONDS[rows]),
        lambda frame, rows: frame.assign(timestamp=SECONDS[rows] // 1, time=SECONDS[rows]),
        lambda frame, rows: frame.assign(T=20.0).set_index(DATES[rows]),
        lambda frame, rows: frame.assign(time=SECONDS[rows]).set_index("time"),
    ],
)
def test_push_splits_recording_at_gap_for_each_time_format(add_times):
    assert push_all(add_times(FRAME, slice(None))) == push_all(SAMPLES)
    rows = np.r_[0:50, 70:120]
    expected = push_all(SAMPLES[:50]) + shift_times(push_all(SAMPLES[70:]), 70 / RATE)
    assert push_all(add_times(FRAME.iloc[rows], rows), [30]) == expected


@given(st.lists(st.integers(0, 120)), st.sets(st.integers(3, 119), max_size=3), st.integers(1, 8))
def test_push_with_gaps_is_independent_of_chunk_boundaries(boundaries, gap_rows, hop):
    frame = FRAME.assign(time=SECONDS + 5 * np.isin(np.arange(120), list(gap_rows)).cumsum())
    expected, actual = (
        push_all(frame, edges, NoveltyClassifier().stream(stride=hop / RATE))
        for edges in ([], boundaries)
    )
    assert actual == expected
    for gap_time in frame.time[list(gap_rows)] - 1:
        assert not any(decision["start_s"] < gap_time < decision["end_s"] for decision in expected)


def test_push_keeps_clock_time_under_jitter_drift_and_lost_samples():
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, 120) / RATE
    frame = FRAME.assign(time=SECONDS * 1.02 + jitter).drop([20, 50, 80, 110])
    decisions = pd.DataFrame(push_all(frame, stream=NoveltyClassifier().stream(math.inf)))
    assert decisions.start_s.tolist() == [0, *decisions.end_s[:-1]]
    duration = frame.time.iloc[-1] - frame.time.iloc[0] + 1 / RATE
    assert decisions.end_s.iloc[-1] == pytest.approx(duration)


@pytest.mark.parametrize("rate", [0.5, 2, 3, 8, 40])
@pytest.mark.parametrize("boundaries", [[], range(120)], ids=["whole", "single samples"])
def test_push_rejects_other_rate(rate, boundaries):
    with pytest.raises(ValueError, match=f"model's 4 Hz, but 'time' shows {rate:g} Hz"):
        push_all(FRAME.assign(time=np.arange(120) / rate), boundaries)


@pytest.mark.parametrize(
    "times, message",
    [
        (SECONDS[:60], "goes back in row 0"),
        (SECONDS[60:] // 1, "repeats or goes back in row 1"),
        (np.r_[SECONDS[60:119], np.nan], "got none in row 59"),
        (SECONDS[60:] * 2, "model's 4 Hz"),
        (["01/02/2024 09:00"] * 60, "Convert the column"),
    ],
)
def test_push_rejects_invalid_times_and_leaves_stream_unchanged(times, message):
    stream, frame = NoveltyClassifier().stream(), FRAME.assign(time=SECONDS)
    decisions = stream.push(frame[:60])
    with pytest.raises(ValueError, match=message):
        stream.push(FRAME[60:].assign(time=times))
    assert decisions + push_all(frame[60:], stream=stream) == push_all(SAMPLES)


def test_push_leaves_stream_unchanged_when_model_rejects_samples_after_gap():
    class BoundedClassifier(NoveltyClassifier):
        def predict(self, x):
            if x.x.max() > 1:
                raise ValueError("out of range")
            return super().predict(x)

    stream, frame = BoundedClassifier().stream(), FRAME.assign(time=SECONDS)
    decisions = stream.push(frame[:30])
    with pytest.raises(ValueError, match="out of range"):
        stream.push(pd.concat([frame[30:60], frame[80:].assign(a=9)]))
    assert decisions + push_all(frame[30:], stream=stream) == push_all(SAMPLES)


def test_push_matches_channels_in_any_case_and_rejects_missing_one():
    assert push_all(FRAME.rename(columns=str.upper).iloc[:, ::-1]) == push_all(SAMPLES)
    with pytest.raises(ValueError, match="a column for each of the channels"):
        NoveltyClassifier().stream().push(FRAME.rename(columns={"a": "battery"}))


def test_stream_time_argument_selects_or_ignores_column():
    frame = FRAME.assign(time=SECONDS // 1, beat=SECONDS + 10 * (SECONDS >= 15))
    assert push_all(frame, stream=NoveltyClassifier().stream(time=False)) == push_all(SAMPLES)
    assert push_all(frame, stream=NoveltyClassifier().stream(time="beat"))[-1]["end_s"] == 40
    for samples in (FRAME, SAMPLES):
        with pytest.raises(ValueError, match="time='beat'"):
            NoveltyClassifier().stream(time="beat").push(samples)


def test_push_uses_unit_in_column_name():
    with pytest.raises(ValueError, match=r"shows 0\.004 Hz"):
        push_all(FRAME.assign(**{"Time (s)": SECONDS * 1000}))


def test_push_warns_of_segment_shorter_than_window(caplog):
    assert (
        NoveltyClassifier().stream().push(FRAME.assign(time=SECONDS).iloc[np.r_[0:6, 9:12]]) == []
    )
    assert "Dropped 6 samples before a gap" in caplog.text
