"""CompiledFunction, batched forward passes from NumPy arrays to NumPy arrays."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from pond_keras.data.windows import Windows
from pond_keras.training import backend
from pond_keras.utils.array_types import Array
from pond_keras.utils.checks import check_at_least

_CACHE_SIZE = 32

Function = Callable[..., Any]


def create_compiler(model: keras.Model) -> Callable[[Function], Function]:
    """Returns a cached compiler for functions that read the model's variables.

    A compiled function is thread-safe. Each of its arguments, and its result, is a NumPy array or
    a tuple or dictionary of them.
    """

    @lru_cache(_CACHE_SIZE)
    def compile_function(function: Function) -> Function:
        compiled = backend.CompiledFunction(
            lambda args: function(*args),
            model,
            model.variables,
            is_training=False,
            fast_compile=True,
        )
        return lambda *args: tree.map_structure(ops.convert_to_numpy, compiled(args))

    return compile_function


def split_batches(windows: Windows, batch_size: int | None) -> tuple[int, list[slice]]:
    """Returns the batch size, which defaults to one for the device, and each batch's rows."""
    check_at_least(1, batch_size=batch_size)
    count, length, width = windows.shape
    max_values, max_size = (2**22, 1024) if backend.is_on_accelerator() else (2**18, 128)
    # Two batch sizes serve all inputs, because each new shape costs a compilation.
    default_size = 1 if count == 1 else int(np.clip(max_values // (length * width), 8, max_size))
    size = batch_size or default_size
    return size, [slice(start, start + size) for start in range(0, count, size)]


def map_batches(
    function: Callable[[Array], Any],
    windows: Windows,
    batch_size: int | None = None,
    verbose: int | str = 0,
) -> Any:
    """Applies a function to each batch of windows, and concatenates its outputs.

    Args:
        function: Maps a batch to an array, or a nested structure of arrays, with a row per window.
        windows: At least one. The last batch is padded with copies of the last window.
        batch_size: As for `split_batches`.
        verbose: Whether to show a progress bar.
    """
    size, batches = split_batches(windows, batch_size)
    progress_bar = keras.utils.Progbar(len(batches), verbose=int(bool(verbose)))
    results: list[Any] = []
    for rows in batches:
        outputs = function(windows.take(np.minimum(rows.start + np.arange(size), len(windows) - 1)))
        arrays = tree.flatten(outputs)
        # Preallocated: small arrays retained between large batches would fragment the heap.
        results = results or [np.empty((len(windows), *a.shape[1:]), a.dtype) for a in arrays]
        for result, array in zip(results, arrays, strict=True):
            result[rows] = array[: len(windows) - rows.start]
        progress_bar.add(1)
    return tree.pack_sequence_as(outputs, results)
