"""Random convolution kernels, after ROCKET (Dempster, Petitjean and Webb, 2020)."""

import functools
import itertools
from typing import Any

import numpy as np

from pond_keras.adaptation.linear.extractors.base import Extractor
from pond_keras.adaptation.linear.extractors.operations import project
from pond_keras.utils.array_types import Array

_KERNEL_COUNT, _KERNEL_SIZE, _KERNEL_CHANNELS = 32, 9, 2
_DILATION_COUNT, _MAX_DILATION = 6, 32
_MAX_POSITIONS = 128
_EDGES = (-2.0, -0.5, -0.02, 0.02, 0.2, 1.0)


class RandomKernels(Extractor):
    """The mean output of each dilated kernel, clipped to each of several intervals.

    That is a continuous form of the proportion of outputs above a threshold, so rounding can't
    change it between backends.
    """

    def extract(self, x: Any, prompt: Array, xp: Any = np) -> Any:
        _, width, length = x.shape
        size, x, features = min(_KERNEL_SIZE, length), xp.transpose(x, (0, 2, 1)), []
        largest = np.clip((length - 1) / (2 * _KERNEL_SIZE - 2), 1, _MAX_DILATION)
        for dilation in sorted(set(np.geomspace(1, largest, _DILATION_COUNT).round().astype(int))):
            starts = np.arange(length - dilation * (size - 1))
            starts = starts[:: -(-len(starts) // _MAX_POSITIONS)]
            indices = np.add.outer(starts, dilation * np.arange(size)).astype(np.int32)
            patches = xp.reshape(xp.take(x, indices, axis=1), (-1, len(starts), size * width))
            outputs = project(patches, _get_kernels(size, width, int(dilation)), xp)
            features += [xp.mean(xp.clip(outputs, *e), axis=1) for e in itertools.pairwise(_EDGES)]
        return xp.concatenate(features, axis=1)


@functools.lru_cache(4 * _DILATION_COUNT)
def _get_kernels(size: int, width: int, dilation: int) -> Array:
    """Returns columns of unit norm that ignore a constant, and each span a few channels."""
    # Unlike a `Generator`, a `RandomState` gives the same stream in every release of NumPy.
    rng = np.random.RandomState(dilation)
    kernels = rng.normal(size=(size, width, _KERNEL_COUNT))
    kernels -= kernels.mean(axis=0) * (size > 1)
    ranks = rng.rand(width, _KERNEL_COUNT).argsort(axis=0)
    kernels = (
        kernels * (ranks <= rng.randint(2 * _KERNEL_CHANNELS - 1, size=_KERNEL_COUNT))
    ).reshape(-1, _KERNEL_COUNT)
    return (kernels / np.linalg.norm(kernels, axis=0)).astype(np.float32)
