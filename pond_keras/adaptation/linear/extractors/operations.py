"""Signal operations on the last axis. Each runs on `numpy` or `keras.ops`, given as `xp`."""

import functools
import math
from typing import Any

import numpy as np

from pond_keras.utils.array_types import Array
from pond_keras.utils.tensors import to_tensor


def project(x: Any, matrix: Array, xp: Any) -> Any:
    """Returns `x @ matrix` as one matrix product, which NumPy doesn't do for a batch."""
    product = xp.matmul(xp.reshape(x, (-1, len(matrix))), to_tensor(matrix, xp))
    return xp.reshape(product, (-1, *x.shape[1:-1], matrix.shape[1]))


def flatten(x: Any, xp: Any) -> Any:
    """Returns one row for each window."""
    return xp.reshape(x, (-1, math.prod(x.shape[1:])))


def subtract_mean(x: Any, xp: Any) -> Any:
    """Returns `x` with a mean of 0."""
    return x - xp.mean(x, axis=-1, keepdims=True)


def decimate(x: Any, max_length: int, xp: Any) -> Any:
    """Returns the means of at most `max_length` equal blocks. A shorter last block is dropped."""
    size = math.ceil(x.shape[-1] / max_length)
    if size == 1:
        return x
    length = x.shape[-1] // size
    return xp.mean(xp.reshape(x[..., : length * size], (-1, *x.shape[1:-1], length, size)), axis=-1)


def split_frames(x: Any, size: int, count: int, xp: Any) -> Any:
    """Returns `count` evenly spaced frames from start to end, `(..., count, size)`."""
    starts = np.arange(count) * (x.shape[-1] - size) // max(count - 1, 1)
    return xp.take(x, np.add.outer(starts, np.arange(size)).astype(np.int32), axis=-1)


def create_fourier_matrix(length: int, frequencies: Array) -> Array:
    """Returns tapered cosines, followed by sines, of `frequencies` in cycles per `length` steps.

    They ignore a constant, and give white noise of unit variance a power of about 1. A matrix
    exports to ONNX and LiteRT, which `rfft` does not.
    """
    angles = 2 * np.pi * np.outer(np.arange(length), frequencies) / length
    # A Tukey window. Importing `scipy.signal` for it would slow every command's start.
    positions = np.arange(1, length + 1)[:, None] / (length + 1)
    taper = np.sin(2 * np.pi * np.minimum(positions, 1 - positions).clip(max=0.25)) ** 2
    matrix = np.hstack([np.cos(angles), np.sin(angles)]) * taper / np.linalg.norm(taper)
    return (matrix - matrix.mean(axis=0)).astype(np.float32)


@functools.cache
def get_dft_matrix(length: int) -> Array:
    """Returns the Fourier matrix of every frequency above 0, up to the Nyquist frequency."""
    return create_fourier_matrix(length, np.arange(max(length // 2, 1)) + 1)


def compute_power(coefficients: Any, xp: Any) -> Any:
    """Returns each frequency's power, from the product with a Fourier matrix."""
    squares, count = xp.square(coefficients), coefficients.shape[-1] // 2
    return squares[..., :count] + squares[..., count:]
