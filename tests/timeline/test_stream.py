import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import (
    CHANNELS,
    RATE,
    MeanClassifier,
    NoveltyClassifier,
    create_random_signal,
    create_signal,
    create_windows,
)

pytestmark = pytest.mark.one_backend
MODELS = [MeanClassifier([3.0, 9.0, 50.0]), NoveltyClassifier()]


def push_all(stream, samples, boundaries=()):
    chunks = np.split(samples, sorted(boundaries))
    return [decision for chunk in chunks for decision in stream.push(chunk)] + stream.flush()


@given(st.sampled_from(MODELS), st.integers(1, 8), st.lists(st.integers(0, 400)))
def test_stream_with_infinite_delay_equals_timeline(model, hop, boundaries):
    samples = create_random_signal(len(boundaries), 400)
    decisions = push_all(model.stream(math.inf, stride=hop / RATE), samples, boundaries)
    runs = [
        list(run) for _, run in itertools.groupby(decisions, lambda decision: decision["class"])
    ]
    bouts = model.timeline(create_windows(samples, hop))
    assert [run[0]["class"] for run in runs] == bouts["class"].tolist()
    assert [run[0]["start_s"] for run in runs] == bouts.start_s.tolist()
    assert [run[-1]["end_s"] for run in runs] == bouts.end_s.tolist()
    means = [np.mean([decision["probability"] for decision in run]) for run in runs]
    assert means == pytest.approx(bouts.probability.tolist())


@given(st.floats(0, 20), st.integers(1, 8), st.lists(st.integers(0, 300)))
def test_push_is_independent_of_chunk_boundaries_and_decisions_are_contiguous(
    delay, hop, boundaries
):
    stream, samples = (
        NoveltyClassifier().stream(delay, stride=hop / RATE),
        create_random_signal(hop, 300),
    )
    expected = push_all(stream, samples)
    assert push_all(stream, samples, boundaries) == expected
    times = pd.DataFrame(expected)
    assert times.start_s.tolist() == [0, *times.end_s[:-1]]
    assert times.end_s.iloc[-1] == create_windows(samples, hop).origin.end[-1]


@pytest.mark.parametrize(
    ("requested_delay", "effective_delay"), [(0, 0.5), (2.5, 2.5), (3, 2.5), (None, 3.5)]
)
def test_push_returns_each_decision_after_effective_delay(requested_delay, effective_delay):
    stream = NoveltyClassifier().stream(requested_delay)
    latencies = [
        count / RATE - decision["end_s"]
        for count, sample in enumerate(create_random_signal(0, 100), 1)
        for decision in stream.push(sample)
    ]
    assert stream.delay == effective_delay
    assert len(latencies) > 15
    assert set(latencies) == {effective_delay}


def test_push_decision_equals_timeline_of_received_samples():
    samples, model = create_random_signal(3, 200), NoveltyClassifier()
    stream = model.stream(3)
    for count, sample in enumerate(samples, 1):
        for decision in stream.push(sample):
            bouts = model.timeline(create_windows(samples[:count], 4))
            assert decision["class"] == bouts["class"][bouts.end_s >= decision["end_s"]].iloc[0]


def test_stream_removes_single_window_error_only_with_delay():
    samples, model = create_signal("sssswssss", confidence=0.95), MeanClassifier([3600.0] * 3)
    for delay, classes in [(0, {"sit", "walk"}), (None, {"sit"})]:
        decisions = push_all(model.stream(delay, stride=2), samples)
        assert {decision["class"] for decision in decisions} == classes


def test_stream_state_size_is_bounded():
    stream, sizes = NoveltyClassifier().stream(10), []
    for seed in range(20):
        stream.push(create_random_signal(seed, 400))
        sizes.append(len(pickle.dumps(stream)))
    assert max(sizes) < sizes[0] + 50


@pytest.mark.parametrize(
    ("invalid", "message"),
    [(np.zeros((4, 9)), r"shape \(time, 4\)"), (np.full((9, 4), np.nan), "nan in sample 0")],
)
def test_push_rejects_invalid_samples_and_leaves_stream_unchanged(invalid, message):
    stream, samples = NoveltyClassifier().stream(), create_random_signal(0, 100)
    decisions = stream.push(samples[:43])
    with pytest.raises(ValueError, match=message):
        stream.push(invalid)
    assert decisions + push_all(stream, samples[43:]) == push_all(stream, samples)


@pytest.mark.parametrize(
    "invalid", [{"delay": -1}, {"delay": math.nan}, {"stride": 0}, {"stride": 3}]
)
def test_stream_rejects_invalid_delay_or_stride(invalid):
    with pytest.raises(ValueError, match=f"Expected {next(iter(invalid))}"):
        NoveltyClassifier().stream(**invalid)


def test_push_rejects_class_change_until_flush():
    model = MeanClassifier()
    stream = model.stream()
    stream.push(create_signal("ss"))
    model.class_names = ["a", "b", "c"]
    with pytest.raises(ValueError, match="classes changed"):
        stream.push(create_signal("s"))
    assert stream.flush()[-1]["class"] == "sit"
    assert push_all(stream, create_signal("ss"))[0]["class"] == "b"


def test_flush_returns_nothing_for_partial_window_and_counts_samples_without_rate():
    assert push_all(MeanClassifier().stream(), create_signal("s")[:7], [0, 3]) == []
    assert push_all(MeanClassifier(rate=None).stream(), create_signal("ss"))[-1]["end_s"] == 16


def test_push_selects_dataframe_columns_by_name():
    samples = create_signal("rrrrsssswwww")
    table = pd.DataFrame(samples, columns=CHANNELS).iloc[:, ::-1].assign(note="fine")
    assert NoveltyClassifier().stream().push(table) == NoveltyClassifier().stream().push(samples)
