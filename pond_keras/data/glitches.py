"""Samples that no sensor measured, such as a logger's 32767 or -9999."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pond_keras.utils.array_types import Array

_MARGIN = 6  # Times the range of nearly all samples. Real impacts lie well inside it.


def estimate_valid_range(x: Array) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each channel's median, and the distance from it beyond which a sample is a glitch."""
    samples = x.reshape(-1, x.shape[2])
    centre = np.median(samples, axis=0)
    distances = np.abs(samples - centre)
    # A glitch lasts a few samples, and a real peak recurs: so the bulk of the one sets the limit,
    # unless the other is the larger.
    bulk = np.quantile(distances, 0.99, axis=0)
    peaks = np.sort(distances.reshape(x.shape), axis=1)[:, -1 - min(4, x.shape[1] // 2)]
    usual = np.maximum(bulk, np.quantile(peaks, 0.98, axis=0))
    usual = np.where(usual > 0, usual, np.maximum(distances.max(axis=0), np.abs(centre)))
    reach = np.minimum(_MARGIN * np.where(usual > 0, usual, 1).astype(float), 1e38)
    return centre.astype(np.float32), reach.astype(np.float32)


def replace_glitches(xp: Any, x: Any, centre: Any, reach: Any) -> Any:
    """The windows, with each sample that is out of reach replaced by its channel's mean there.

    Args:
        xp: `numpy` or `keras.ops`.
        x: Raw windows.
        centre: Of each channel.
        reach: Of each channel.
    """
    offsets = x - centre
    if xp is np and (np.abs(offsets) <= reach).all():
        return x
    valid = xp.where(xp.abs(offsets) <= reach, xp.ones_like(x), xp.zeros_like(x))
    kept = xp.sum(xp.where(valid > 0, offsets, valid), axis=1, keepdims=True)
    return xp.where(valid > 0, x, centre + kept / (xp.sum(valid, axis=1, keepdims=True) + 1e-6))
