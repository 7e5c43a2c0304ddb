import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pond_keras.adaptation.selection import find_class_members, select_medoids

pytestmark = pytest.mark.one_backend


@given(st.integers(0, 999), st.integers(1, 10))
def test_select_medoids_returns_distinct_unlabelled_rows_among_duplicates(seed, n):
    rng = np.random.default_rng(seed)
    is_labelled = rng.permutation(15) < 5
    rows = select_medoids(rng.integers(0, 2, (15, 2)) * 1.0, rng.random(15), is_labelled, n)
    assert len(set(rows)) == n and not is_labelled[rows].any()


def test_select_medoids_takes_one_row_of_each_unlabelled_cluster():
    clusters = np.arange(40) % 4
    z = 20 * np.eye(4)[clusters] + np.random.default_rng(0).normal(size=(40, 4))
    assert sorted(clusters[select_medoids(z, np.ones(40), np.arange(40) == 0, 3)]) == [1, 2, 3]


def test_select_medoids_takes_row_of_rare_group_inside_another_cluster():
    z, rows = np.random.default_rng(0).normal(size=(100, 4)), np.arange(100)
    groups = np.array([rows > 1, rows <= 1])
    assert select_medoids(z, np.ones(100), rows < 0, 3).min() > 1
    assert select_medoids(z, np.ones(100), rows < 0, 3, groups).min() <= 1


def test_find_class_members_covers_unpredicted_class_and_skips_labelled_one():
    probabilities = np.array([[0.6, 0, 0.4], [0.7, 0, 0.3], [0.1, 0.9, 0], [0.1, 0.8, 0.1]])
    members = find_class_members(probabilities, np.array([0, -1, -1, -1]))
    assert [np.flatnonzero(mask).tolist() for mask in members] == [[2, 3], [1]]
