import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pond_keras.timeline import daily_minutes

pytestmark = pytest.mark.one_backend


def compute_minutes(rows, timezone="UTC", **options):
    """Returns the nonzero minutes. Each of `rows` is `(file, domain, start, end, class)`."""
    has_dates = isinstance(rows[0][2], str)
    times = ["start", "end"] if has_dates else ["start_s", "end_s"]
    bouts = pd.DataFrame(rows, columns=["file", "domain", *times, "class"], dtype=object)
    for name in times:
        bouts[name] = (
            pd.to_datetime(bouts[name], **options) if has_dates else bouts[name].astype(float)
        )
    table = daily_minutes(bouts, ["sit", "walk"], timezone)
    assert table["class"].tolist() == ["sit", "walk", None] * (len(table) // 3)
    return {tuple(row[:3]): round(row[3], 6) for row in table.to_numpy().tolist() if row[3]}


def test_daily_minutes_splits_bout_at_midnight():
    assert compute_minutes(
        [
            ("a", "ann", "2024-05-01 23:50", "2024-05-03 00:05", "sit"),
            ("a", "ann", "2024-05-03 23:00", "2024-05-04 00:00", None),
            ("a", "bo", "2024-05-01 23:50", "2024-05-01 23:51", "walk"),
        ],
        "Asia/Tokyo",  # Naive dates are not converted.
    ) == {
        ("ann", "2024-05-01", "sit"): 10,
        ("ann", "2024-05-02", "sit"): 1440,
        ("ann", "2024-05-03", "sit"): 5,
        ("ann", "2024-05-03", None): 60,
        ("bo", "2024-05-01", "walk"): 1,
    }


def test_daily_minutes_counts_23_hours_on_daylight_saving_day():
    bout = [("a", 1, "2024-03-30 22:00", "2024-03-31 22:30", "sit")]
    assert compute_minutes(bout, "Europe/Berlin", utc=True) == {
        (1, "2024-03-30", "sit"): 60,
        (1, "2024-03-31", "sit"): 23 * 60,
        (1, "2024-04-01", "sit"): 30,
    }


def test_daily_minutes_counts_overlap_of_recordings_once():
    assert compute_minutes(
        [
            ("a", 1, "2024-05-01 09:00", "2024-05-01 09:30", "sit"),
            ("b", 1, "2024-05-01 09:10", "2024-05-01 09:20", "sit"),
            ("b", 1, "2024-05-01 09:20", "2024-05-01 09:40", "walk"),
        ]
    ) == {(1, "2024-05-01", "sit"): 30, (1, "2024-05-01", "walk"): 10}


def test_daily_minutes_dates_unix_times_and_numbers_days_of_relative_times():
    midnight = pd.Timestamp("2024-05-02", tz="UTC").timestamp()
    assert compute_minutes(
        [
            ("a", 1, midnight - 60, midnight + 120, "sit"),
            ("b", 1, 5e5, 5e5 + 86400 + 60, "walk"),
            ("c", 1, 5e5, 5e5 + 60, "walk"),
        ]
    ) == {
        (1, "2024-05-01", "sit"): 1,
        (1, "2024-05-02", "sit"): 2,
        (1, 1, "walk"): 1441,
        (1, 2, "walk"): 1,
    }


@given(st.integers(0, 999), st.sampled_from(["UTC", "America/Santiago", "America/Havana"]))
def test_daily_minutes_sum_equals_total_bout_duration(seed, timezone):
    edges = 1.7e9 + np.random.default_rng(seed).exponential(1e6, 40).cumsum().round(2)
    rows = [("a", 1, start, end, "sit") for start, end in edges.reshape(-1, 2)]
    totals = compute_minutes(rows, timezone).values()
    assert sum(totals) == pytest.approx(np.diff(edges)[::2].sum() / 60)
    assert max(totals) <= 25 * 60
