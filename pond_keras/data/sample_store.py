"""The array behind `Windows`: sliding views, and compaction to the used samples for pickling."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pond_keras.utils.array_types import Array


def compact_store(store: Any, rows: NDArray[np.intp]) -> tuple[Any, NDArray[np.intp]]:
    """Returns a store and rows that unpickle to the windows `store[rows]`, and to no other sample.

    Windows that overlap in a sliding view still share their samples afterwards.
    """
    count, length, _ = store.shape
    used_rows, new_rows = np.unique(rows % max(count, 1), return_inverse=True)
    hop = _get_hop(store)
    if hop is None or not len(rows):
        is_whole = isinstance(store, np.ndarray) and len(used_rows) == count
        return store if is_whole else store[used_rows], new_rows
    # Each window contributes its samples up to the start of the next one.
    sizes = np.diff(used_rows * hop, append=used_rows[-1] * hop + length).clip(max=length)
    starts = np.cumsum(sizes) - sizes
    signal = np.empty((sizes.sum(), store.shape[2]), store.dtype)
    for row, start, size in zip(used_rows.tolist(), starts.tolist(), sizes.tolist(), strict=True):
        signal[start : start + size] = store[row, :size]
    return _PickledSlidingView(signal, length), starts[new_rows]


def _get_hop(store: Any) -> int | None:
    """Returns the time steps between the windows of an overlapping view, or else `None`."""
    if not isinstance(store, np.ndarray) or not store.strides[1]:
        return None
    hop, remainder = divmod(store.strides[0], store.strides[1])
    return hop if 0 < hop < store.shape[1] and not remainder else None


def create_sliding_view(signal: Array, length: int) -> Array:
    """Returns every window `(windows, length, channels)` of a signal `(time, channels)`."""
    return sliding_window_view(signal, length, axis=0).swapaxes(1, 2)


@dataclass(frozen=True)
class _PickledSlidingView:
    """Unpickles as a sliding view of `signal`. NumPy would pickle a copy of every window."""

    signal: Array
    length: int

    def __reduce__(self) -> tuple[Any, ...]:
        return create_sliding_view, (self.signal, self.length)
