import numpy as np
import pytest
from scripted import create_windows

from pond_keras.data.durations import count_bout_transitions, estimate_bout_durations
from pond_keras.data.windows import Windows

pytestmark = pytest.mark.one_backend


def create_labelled_windows(script, **options):
    names = {"s": "sit", "w": "walk", ".": None}
    return create_windows(
        np.zeros((8 * len(script), 4)), y=[names[symbol] for symbol in script], **options
    )


def test_estimate_bout_durations_divides_class_time_by_observed_ends():
    windows = create_labelled_windows("sssw" * 5 + "sss")
    assert estimate_bout_durations(windows) == [6 * 6 / 5, 2]
    assert count_bout_transitions(windows) == [[0, 5], [5, 0]]
    assert count_bout_transitions(create_labelled_windows("sswsw", file=list("aaabb"))) == [
        [0, 2],
        [0, 0],
    ]
    assert estimate_bout_durations(windows[::-1]) == [6 * 6 / 5, 2]


def test_estimate_bout_durations_bridges_short_unlabelled_gap_and_excludes_long_one():
    assert estimate_bout_durations(create_labelled_windows("ss.ssww.s")) == [12, 6]
    assert estimate_bout_durations(
        create_labelled_windows("sw" + "." * 500 + "sw" + "." * 500 + "s")
    ) == [3, 6]


@pytest.mark.parametrize("grouping", ["file", "domain"])
def test_estimate_bout_durations_uses_recording_length_for_single_class_recordings(grouping):
    windows = create_labelled_windows("ssswwwws", **{grouping: list("aaabbbbc")})
    assert estimate_bout_durations(windows) == [4, 8]
    assert count_bout_transitions(windows) == [[0, 0], [0, 0]]


def test_estimate_bout_durations_returns_none_without_origin():
    assert estimate_bout_durations(Windows(np.zeros((2, 8, 4)), ["sit", "walk"])) is None


@pytest.mark.parametrize(
    "windows",
    [
        create_labelled_windows("sssswwww" * 10)[::5],
        create_labelled_windows("s....w....s....s...."),
        create_labelled_windows("ssww", file=list("abcd")),
        create_labelled_windows("ssww")[[0, 0, 0, 2, 2, 2]],
    ],
    ids=["subsampled", "sparse labels", "one window per file", "repeated times"],
)
def test_estimate_bout_durations_returns_none_for_non_consecutive_windows(windows):
    assert estimate_bout_durations(windows) is None
    assert count_bout_transitions(windows) is None
