import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

from pond_keras import Windows, datasets
from pond_keras.data.origin import Origin
from pond_keras.data.splitting import split_rows
from pond_keras.data.windows import find_indices

pytestmark = pytest.mark.one_backend

names = st.integers(0, 3) | st.sampled_from(["1", "01", "sit", "None"])
fractions = st.floats(0.01, 0.99)


def create_noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def create_windows(signal, starts, length, y=None, domain=None, **options):
    view = sliding_window_view(signal, length, axis=0).transpose(0, 2, 1)
    return Windows(view, y, domain, rows=starts, **options)


@st.composite
def any_windows(draw):
    pairs = draw(st.lists(st.tuples(st.none() | names, names), min_size=1, max_size=20))
    return Windows(create_noise(len(pairs), 4, 2), *map(list, zip(*pairs, strict=True)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": np.zeros((2, 4))}, r"x\[\.\.\., None\]"),
        ({"x": np.zeros((2, 0, 1))}, "shape"),
        ({"x": np.full((2, 4, 1), "a")}, "real numbers"),
        ({"y": [1]}, r"shape \(2,\)"),
        ({"y": np.eye(2)}, "one name per window"),
        ({"y": [0.5, 1]}, "integers or strings"),
        ({"y": [np.inf, 1]}, "integers or strings"),
        ({"domain": [1, None]}, "domain for every window"),
        ({"channels": ["a", "b"]}, "1 channel names"),
    ],
)
def test_windows_rejects_invalid_argument_with_specific_message(arguments, message):
    with pytest.raises(ValueError, match=message):
        Windows(**{"x": np.zeros((2, 4, 1))} | arguments)


def test_windows_converts_integral_floats_to_labels_and_nan_to_none():
    assert Windows(create_noise(3, 4, 1), np.array([1.0, np.nan, 5.0])).y.tolist() == [1, None, 5]


def test_select_matches_integer_domain_and_its_string():
    windows = Windows(create_noise(3, 4, 1), domain=[7, "7", "07"])
    assert [len(windows.select(name)) for name in (7, "7", "07")] == [2, 2, 1]
    with pytest.raises(ValueError, match=r"among .*, got \['8'\]"):
        windows.select(8)


@given(any_windows())
def test_select_by_each_domain_partitions_windows(windows):
    parts = [windows.select(name) for name in windows.domain_names]
    assert sum(map(len, parts)) == len(windows)
    assert_array_equal(windows.select(windows.domain_names).x, windows.x)


@given(any_windows(), st.data())
def test_getitem_keeps_samples_and_labels_aligned(windows, data):
    rows = data.draw(st.lists(st.integers(0, len(windows) - 1), min_size=1))
    subset = windows[rows]
    assert_array_equal(subset.x, windows.x[rows])
    assert_array_equal(np.concatenate(list(subset.chunks())), subset.x)
    assert subset.y.tolist() == windows.y[rows].tolist()
    assert_array_equal(find_indices(subset.y, windows.class_names) >= 0, subset.labelled)


@given(any_windows(), st.integers(0, 9))
def test_keep_labels_with_same_seed_returns_nested_subsets(windows, seed):
    labels, before = windows.y.tolist(), np.zeros(len(windows), bool)
    for n in range(windows.labelled.sum() + 1):
        kept = windows.keep_labels(n, seed=seed)
        assert kept.labelled.sum() == n
        assert kept.labelled[before].all()
        assert kept.y[kept.labelled].tolist() == windows.y[kept.labelled].tolist()
        before = kept.labelled
    assert windows.y.tolist() == labels
    with pytest.raises(ValueError, match="Expected to keep"):
        windows.keep_labels(n + 1)


@given(any_windows(), fractions)
def test_split_rows_follows_input_order_for_disjoint_windows(windows, fraction):
    groups = {}
    for row, (label, domain) in enumerate(zip(windows.y, windows.domain, strict=True)):
        groups.setdefault((label is None, str(label), str(domain)), []).append(row)
    heads = [rows[: max(1, round(fraction * len(rows)))] for rows in groups.values()]
    first, second = split_rows(windows, fraction)
    assert_array_equal(first, np.sort(np.concatenate(heads)))
    assert_array_equal(second, np.setdiff1d(range(len(windows)), first))


@settings(max_examples=100)
@given(
    st.lists(st.tuples(st.integers(0, 40), st.integers(0, 2)), min_size=1, max_size=40),
    fractions,
    st.sampled_from(["content", "seconds", "dates"]),
)
def test_split_rows_drops_exactly_the_overlapping_windows(steps_and_labels, fraction, origin_type):
    steps, y = np.array(steps_and_labels).T
    starts, length = 4 * steps, 24
    times = {
        "seconds": [1e9 + index / 30 for index in (starts, starts + length)],
        "dates": [
            np.datetime64("2020-01-01", "ms") + 20 * index for index in (starts, starts + length)
        ],
    }
    origin = Origin(np.full(len(y), "log"), *times[origin_type]) if origin_type in times else None
    first, second = split_rows(
        create_windows(create_noise(200, 6), starts, length, y, origin=origin), fraction
    )
    is_disjoint = abs(starts[:, None] - starts[first]).min(axis=1) >= length
    assert_array_equal(second, np.flatnonzero(is_disjoint))
    assert set(y[first]) == set(y)


@pytest.mark.parametrize(("length", "stride"), [(8, 4), (128, 1), (128, 64), (100, 75)])
def test_split_rows_recovers_time_order_of_shuffled_windows(length, stride):
    starts = np.random.default_rng(0).permutation(300) * stride
    first, second = split_rows(
        create_windows(create_noise(300 * stride + length, 1), starts, length), 0.5
    )
    assert sorted(starts[first]) == list(range(0, 150 * stride, stride))
    assert sorted(starts[second]) == [
        index for index in sorted(starts) if index >= starts[first].max() + length
    ]


@pytest.mark.parametrize("constant_rows", [slice(50, 85), slice(65, 100)])
def test_split_detects_overlap_with_one_constant_end(constant_rows):
    signal = create_noise(150, 3)
    signal[constant_rows] = 0
    assert len(create_windows(signal, [0, 50], 100).split(0.5)[1]) == 0


@pytest.mark.parametrize("fill", [0.0, np.nan])
def test_split_ignores_matching_constant_segments(fill):
    x = create_noise(10, 32, 2)
    x[:, :12] = x[:, -12:] = x[::2] = fill
    assert list(map(len, Windows(x).split(0.5))) == [5, 5]


def test_split_rows_finds_no_false_overlap_in_quantized_signal():
    x = np.random.default_rng(0).integers(-1, 2, (2000, 128, 1))
    assert_array_equal(split_rows(Windows(x), 0.5)[1], np.arange(1000, 2000))


def test_split_rows_orders_recordings_by_start_and_ignores_overlap_between_files():
    start = np.array([1.0, 1.5, 0.0, 0.5, 1.0, 1.5])
    origin = Origin(np.array(list("bbaaaa")), start, start + 1)
    first, second = split_rows(Windows(create_noise(6, 4, 1), origin=origin), 0.5)
    assert (first.tolist(), second.tolist()) == ([2, 3, 4], [0, 1])


def test_split_rows_ignores_overlap_between_domains_in_one_file():
    start = np.array([0.0, 1.0, 1.0, 2.0])
    origin = Origin(np.full(4, "log"), start, start + 1)
    windows = Windows(create_noise(4, 4, 1), domain=[1, 1, 2, 2], origin=origin)
    assert split_rows(windows, 0.5)[1].tolist() == [1, 3]


def test_split_of_memory_map_has_bounded_peak_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("pond_keras.data.windows._CHUNK_VALUES", 2**15)
    np.save(
        tmp_path / "x.npy",
        create_windows(create_noise(256 * 1001, 4), 256 * np.arange(1000), 512).x,
    )
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    tracemalloc.start()
    parts = Windows(x).split(0.7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(map(len, parts)) == [700, 299]
    assert peak < x.nbytes / 3


def test_split_accepts_empty_windows_and_rejects_fraction_of_one():
    windows = Windows(create_noise(2, 4, 1))
    assert list(map(len, windows[:0].split(0.5))) == [0, 0]
    with pytest.raises(ValueError, match="fraction to be above 0 and below 1"):
        windows.split(1)


@pytest.mark.real_data
def test_split_of_har_shares_no_samples(real_data):
    har = datasets.load("har", real_data / "adatime" / "HAR").train
    parts = har.split(0.7)
    first, second = ({half.tobytes() for half in part.x.reshape(-1, 64, 9)} for part in parts)
    assert not first & second
    assert sum(map(len, parts)) > 0.97 * len(har)


def test_keep_labels_accepts_boolean_mask():
    windows = Windows(np.zeros((5, 2, 1)), list("abcde"))
    assert windows.keep_labels(np.arange(5) > 1).y.tolist() == [None, None, "c", "d", "e"]


def test_windows_keeps_boolean_labels_and_converts_pandas_na_to_none():
    x = np.zeros((2, 2, 1))
    assert Windows(x, [True, False]).y.dtype == bool
    assert Windows(x, pd.Series(["a", None], dtype="string")).y.tolist() == ["a", None]
