import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pond_keras import Windows
from pond_keras.data.indexed import IndexedWindows
from pond_keras.data.sampling import sample_round_robin
from pond_keras.training.batches import balanced_rows

pytestmark = pytest.mark.one_backend


def create_indexed_windows(labels, domains):
    return IndexedWindows(
        Windows(np.zeros((len(labels), 1, 1))), np.int32(labels), np.int32(domains)
    )


@given(st.lists(st.integers(1, 50), min_size=1, max_size=30), st.integers(1, 9), st.integers(1, 20))
def test_balanced_rows_samples_domains_of_any_size_evenly(sizes, steps, places):
    rng = np.random.default_rng(0)
    domains = rng.permutation(np.repeat(3 * np.arange(len(sizes)), sizes))
    rows = balanced_rows(
        create_indexed_windows(rng.integers(-1, 3, len(domains)), domains), steps, places, rng, 0.7
    )
    assert rows.shape == (steps, places)
    for part in (*rows, rows.ravel()):
        assert np.ptp(np.bincount(domains[part] // 3, minlength=len(sizes))) <= 1


def test_balanced_rows_covers_all_windows_when_sources_exceed_batch_size():
    rows = balanced_rows(
        create_indexed_windows([0] * 80, np.arange(80) // 2), 200, 8, np.random.default_rng(0)
    )
    assert set(rows.ravel()) == set(range(80))


@pytest.mark.parametrize("balance, share", [(0, 0.1), (0.5, 0.25), (1, 0.5)])
def test_class_balance_oversamples_rare_class(balance, share):
    labelled = create_indexed_windows([0] * 90 + [1] * 10, np.arange(100) % 2)
    rows = balanced_rows(labelled, 100, 100, np.random.default_rng(0), balance)
    assert labelled.labels[rows].mean() == pytest.approx(share, abs=0.02)


@given(st.lists(st.integers(-1, 3), max_size=30), st.integers(0, 99))
def test_sample_round_robin_interleaves_groups(groups, seed):
    groups = np.array(groups, int)
    order = sample_round_robin(groups, np.random.default_rng(seed))
    assert sorted(order) == list(range(len(groups)))
    turns = [list(groups[order[:i]]).count(groups[row]) for i, row in enumerate(order)]
    assert turns == sorted(turns)
