"""Detects windows that measure nothing: out of range, motionless, or sensor noise."""

from typing import Any

import numpy as np

from pond_keras.adaptation.signal.statistics import (
    SignalStatistics,
    compute_roughness,
    compute_slow_motion,
)
from pond_keras.adaptation.signal.transform import ChannelTransform
from pond_keras.utils.tensors import compute_ramp

# From valid to invalid. These define a stored profile's output, so they are part of its format.
_GLITCH_RANGE = (0.125, 0.25)  # A channel's fraction of glitches.
_MOTION_RANGE = (0.8, 0.4)  # `compute_slow_motion`.
_ROUGHNESS_RANGE = (1 / 3, 2 / 3)  # The fraction of the way from the sources to white noise.
_MAX_SOURCE_ROUGHNESS = 0.8  # Rougher sources can't be told from white noise.


def compute_invalidity(
    statistics: SignalStatistics, transform: ChannelTransform, raw: Any, transformed: Any, xp: Any
) -> Any:
    """Returns a score from 0 to 1 for each window. `xp` is `numpy` or `keras.ops`."""
    invalidity = compute_ramp(transform.compute_glitch_fraction(raw, xp), *_GLITCH_RANGE, xp)
    if statistics.stillest.max() > np.finfo("float32").tiny ** 0.5:  # Or sources were constant.
        motion = compute_slow_motion(transformed, statistics.stillest, xp)[:, 0]
        invalidity = xp.maximum(invalidity, compute_ramp(motion, *_MOTION_RANGE, xp))
    if statistics.roughness < _MAX_SOURCE_ROUGHNESS:
        roughness = compute_roughness(transformed, ~transform.lost, xp)
        excess = compute_ramp(roughness, statistics.roughness, 1, xp)
        invalidity = xp.maximum(invalidity, compute_ramp(excess, *_ROUGHNESS_RANGE, xp))
    return invalidity
