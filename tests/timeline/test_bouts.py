import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import (
    CLASSES,
    MeanClassifier,
    NoveltyClassifier,
    create_random_signal,
    create_signal,
    create_windows,
)

from pond_keras.data.origin import Origin

pytestmark = pytest.mark.one_backend
LONG_DURATIONS = [3600.0] * 3


def list_intervals(bouts):
    return list(zip(bouts["class"], bouts.start_s, bouts.end_s, strict=True))


def test_timeline_removes_single_window_error_and_returns_bout_times():
    bouts = MeanClassifier(LONG_DURATIONS).timeline(
        create_windows(create_signal("ssssswssssswwwww", confidence=0.9))
    )
    assert list(bouts) == ["file", "domain", "start_s", "end_s", "class", "probability"]
    assert list_intervals(bouts) == [("sit", 0, 22), ("walk", 22, 32)]
    assert bouts.probability.tolist() == pytest.approx([(10 * 0.9 + 0.05) / 11, 0.9])


@pytest.mark.parametrize("hop", [1, 2, 4, 8])
@pytest.mark.parametrize(
    "model",
    [MeanClassifier(LONG_DURATIONS), NoveltyClassifier(LONG_DURATIONS), NoveltyClassifier(None)],
)
def test_timeline_keeps_short_bout_between_long_bouts_at_any_stride(model, hop):
    bouts = model.timeline(create_windows(create_signal("s" * 50 + "www" + "s" * 50), hop))
    assert bouts["class"].tolist() == ["sit", "walk", "sit"]
    assert (bouts.start_s[1], bouts.end_s[1]) == pytest.approx((100, 106), abs=1)


def test_timeline_keeps_low_confidence_bout_of_four_windows():
    samples = np.concatenate(
        [create_signal("s" * 20), create_signal("wwww", confidence=0.7), create_signal("s" * 20)]
    )
    assert NoveltyClassifier(LONG_DURATIONS).timeline(create_windows(samples, 4))[
        "class"
    ].tolist() == ["sit", "walk", "sit"]


def test_timeline_keeps_single_window_bout_when_source_durations_are_short():
    bouts = MeanClassifier([2.0] * 3).timeline(
        create_windows(create_signal("sswsrss", confidence=0.9))
    )
    assert bouts["class"].tolist() == ["sit", "walk", "sit", "run", "sit"]


def test_timeline_labels_unknown_bout_none_and_keeps_integer_labels():
    bouts = NoveltyClassifier(LONG_DURATIONS, classes=[1, 5, 9]).timeline(
        create_windows(create_signal("ssss???wwww"))
    )
    assert list_intervals(bouts) == [(5, 0, 8), (None, 8, 14), (9, 14, 22)]
    assert bouts["class"].isna().tolist() == [False, True, False]
    assert bouts.probability[1] == pytest.approx(0.95)


def test_timeline_decodes_class_absent_from_sources():
    model = NoveltyClassifier([60.0, 60.0], classes=CLASSES[:2])
    model.class_names.append("walk")
    assert model.timeline(create_windows(create_signal("ssswwwrrr")))["class"].tolist() == [
        "sit",
        "walk",
        "run",
    ]


def test_timeline_restarts_at_gap_and_at_new_file_or_domain():
    samples, model = create_signal("sssswssss", confidence=0.6), MeanClassifier(LONG_DURATIONS)
    assert list_intervals(model.timeline(create_windows(samples)[[0, 1, 2, 4, 6, 7, 8]])) == [
        ("sit", 0, 6),
        ("walk", 8, 10),
        ("sit", 12, 18),
    ]
    for grouping in ({"file": list("aaaabcccc")}, {"domain": list("aaaabcccc")}):
        assert model.timeline(create_windows(samples, **grouping))["class"].tolist() == [
            "sit",
            "walk",
            "sit",
        ]


@given(st.integers(0, 99), st.integers(1, 12), st.floats(0.3, 1))
def test_timeline_covers_windows_exactly_once_in_any_input_order(seed, hop, kept_fraction):
    rng, windows = np.random.default_rng(seed), create_windows(create_random_signal(seed, 400), hop)
    windows = windows[rng.random(len(windows)) < kept_fraction]
    bouts = NoveltyClassifier().timeline(windows)
    ticks = np.arange(0.01, 101, 0.125)[:, None]
    covered = ((windows.origin.start < ticks) & (ticks < windows.origin.end)).any(axis=1)
    within = (bouts.start_s.to_numpy() < ticks) & (ticks < bouts.end_s.to_numpy())
    assert np.array_equal(within.sum(axis=1), covered)
    assert (bouts.end_s > bouts.start_s).all()
    pd.testing.assert_frame_equal(
        NoveltyClassifier().timeline(windows[rng.permutation(len(windows))]), bouts
    )


def test_timeline_returns_datetimes_for_datetime_origin():
    windows, start_time = (
        create_windows(create_signal("ssswww"), hop=4),
        np.datetime64("2024-05-01T09:00:00"),
    )
    start = start_time + windows.origin.start.astype("timedelta64[s]")
    windows.origin = Origin(windows.origin.file, start, start + np.timedelta64(2, "s"))
    bouts = MeanClassifier().timeline(windows)
    assert bouts.start[0] == start_time
    assert bouts.end[0] == bouts.start[1]
    assert abs(bouts.end[0] - pd.Timestamp(start_time + np.timedelta64(6, "s"))) == pd.Timedelta(
        seconds=0.5
    )
    assert bouts.end[1] == start_time + np.timedelta64(12, "s")


def test_timeline_accepts_empty_windows_and_rejects_missing_origin():
    assert NoveltyClassifier().timeline(create_windows(create_signal("ss"))[:0]).shape == (0, 6)
    with pytest.raises(ValueError, match="know their file and time"):
        NoveltyClassifier().timeline(np.zeros((3, 8, 4)))


@pytest.mark.parametrize("hop", [2, 4, 8])
def test_timeline_reports_moderate_novelty_as_unknown_only_between_long_bouts(hop):
    def decode_classes(script, novel_windows, durations=LONG_DURATIONS, novelty=0.4):
        samples = create_signal(script)
        samples[8 * novel_windows.start : 8 * novel_windows.stop, 3] = novelty
        return NoveltyClassifier(durations).timeline(create_windows(samples, hop))["class"].tolist()

    two_bouts, one_bout = "s" * 20 + "w" * 20, "s" * 40
    assert decode_classes(two_bouts, slice(19, 21)) == ["sit", None, "walk"]
    assert decode_classes(two_bouts, slice(19, 21), durations=[4.0] * 3) == ["sit", "walk"]
    assert decode_classes(two_bouts, slice(0, 0)) == ["sit", "walk"]
    assert decode_classes(one_bout, slice(19, 21)) == ["sit"]
    assert decode_classes(one_bout, slice(0, 40), novelty=0.47) == ["sit"]
    assert decode_classes(one_bout, slice(0, 40), novelty=0.55) == [None]
