"""Seeded draws: one seed, many independent streams."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pond_keras.utils.array_types import Array


def create_rng(seed: int, *purpose: int | str) -> np.random.Generator:
    """A generator that depends on the seed and the purpose, and on nothing drawn before."""
    return np.random.default_rng([seed, *(zlib.crc32(str(part).encode()) for part in purpose)])


def sample_round_robin(
    groups: Array, rng: np.random.Generator, weights: Any = 1.0
) -> NDArray[np.intp]:
    """The rows in a random order in which the groups take turns, so any head has the rare ones.

    Within a group, a row's chance of coming early follows its weight.
    """
    order = np.lexsort([-np.log1p(-rng.random(len(groups))) / (weights + 1e-300), groups])
    turns = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return order[np.argsort(turns, kind="stable")]
