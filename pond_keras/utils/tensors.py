"""Operations that run on the module `xp`, which is `numpy` or `keras.ops`."""

from typing import Any

import numpy as np
from scipy.special import softmax


def to_tensor(array: Any, xp: Any = np) -> Any:
    """Returns a float32 constant."""
    array = np.asarray(array, np.float32)
    return array if xp is np else xp.array(array)


def compute_softmax(scores: Any, xp: Any = np) -> Any:
    """Returns the softmax of each row."""
    return (softmax if xp is np else xp.softmax)(scores, axis=1)


def compute_ramp(values: Any, start: float, end: float, xp: Any = np) -> Any:
    """Returns a linear function of `values` that is 0 up to `start`, and 1 from `end` on."""
    return xp.clip((values - start) / (end - start), 0, 1)
