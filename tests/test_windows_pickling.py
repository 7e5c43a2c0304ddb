"""A pickle of `Windows` holds their own samples, once."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

from pond_keras import Windows, datasets
from pond_keras.data.schema import Schema

pytestmark = pytest.mark.one_backend

SIGNAL = np.random.default_rng(0).normal(size=(20_000, 3)).astype("float32")


def create_view(signal, length, hop):
    return sliding_window_view(signal, length, axis=0)[::hop].swapaxes(1, 2)


@given(
    st.integers(1, 9),
    st.integers(1, 12),
    st.sampled_from("CF"),
    st.sampled_from([1, -1]),
    st.lists(st.integers(-16, 15)),
)
def test_pickle_round_trip_preserves_any_subset(length, hop, order, direction, rows):
    view = create_view(np.array(SIGNAL[:200], order=order)[::direction], length, hop)
    windows = Windows(view, np.arange(len(rows)) % 3, rows=rows, rate=50)
    for restored in (pickle.loads(pickle.dumps(windows)), copy.deepcopy(windows)):
        assert_array_equal(restored.x, view[rows], strict=True)
        assert (restored.y.tolist(), restored.rate) == (windows.y.tolist(), 50)


@pytest.mark.parametrize("x", [create_view(SIGNAL, 100, 1), SIGNAL.reshape(-1, 100, 3)])
def test_pickle_of_subset_holds_only_its_samples(x):
    subset = Windows(x)[:: len(x) // 10]
    assert len(pickle.dumps(subset)) < subset.x.nbytes + 2000


def test_pickle_of_overlapping_windows_holds_each_sample_once():
    windows = Windows(create_view(SIGNAL, 100, 1))[::10]
    assert len(pickle.dumps(windows)) < 1.3 * SIGNAL.nbytes


def test_pickle_of_recorded_windows_keeps_origin_and_report():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(SIGNAL, columns=["ax", "ay", "az"])
    subset = datasets.read_recordings(frame, rate=50, window=2)[5:15]
    restored = pickle.loads(data := pickle.dumps(subset))
    assert len(data) < subset.x.nbytes + 4000
    assert_array_equal(restored.x, subset.x)
    assert_array_equal(restored.origin.start, subset.origin.start)
    assert restored.report == subset.report


def test_pickle_evaluates_computed_windows():
    partial = Windows(SIGNAL.reshape(-1, 100, 3), channels=["a", "b", "c"])
    computed = Schema(100, 4, [0, 1], [0], ["d", "c", "b", "a"]).conform_channels(partial)[:3]
    restored = pickle.loads(pickle.dumps(computed))
    assert_array_equal(restored.x, computed.x)
    assert restored.absent == (0,)
