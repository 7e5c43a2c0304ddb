"""Brings a segment to the common rate."""

from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from pond_keras.datasets.recordings.segments import Segment
from pond_keras.utils.array_types import Array
from pond_keras.utils.extras import require

MAX_UPSAMPLING = 10
# Two clocks that are meant to agree differ by less, and a filter would only blur the samples.
_SAME_RATE = 0.005
CHUNK = 2**18


def ratio(segment: Segment, rate: float) -> Fraction:
    """Output samples per point of the segment's grid, as a fraction with small terms."""
    exact = rate * segment.step
    if abs(exact - 1) <= _SAME_RATE:
        return Fraction(1)
    if exact > 1:
        return Fraction(exact).limit_denominator(200)
    return 1 / Fraction(1 / exact).limit_denominator(200)


def resample(
    channel: NDArray[np.float32], segment: Segment, factor: Fraction
) -> NDArray[np.float32]:
    """One channel of a segment, with `ceil(segment.size * factor)` samples. May alter `channel`."""
    samples = channel[segment.rows]
    if segment.places is not None:
        samples = _evened(samples, segment.places, segment.size)
    if factor == 1:
        return samples
    signal = require("scipy.signal", "recordings")  # Half a second, which most readings save.
    up, down = factor.as_integer_ratio()
    # The filter's ripple would turn a large offset, such as gravity, into a tone.
    level = np.float32(samples.mean(dtype=np.float64))
    taps = _low_pass(max(up, down))
    samples -= level
    return signal.resample_poly(samples, up, down, window=taps, padtype="reflect") + level


@lru_cache(maxsize=8)
def _low_pass(factor: int) -> NDArray[np.float32]:
    """Stops at the lower Nyquist frequency. SciPy's default only halves a tone there."""
    from scipy import signal

    return signal.firwin(40 * factor + 1, 0.9 / factor, window=("kaiser", 6.0)).astype(np.float32)


def interpolate(
    samples: NDArray[np.float32], places: Array, points: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The samples at a chunk of rising points. `np.interp` would copy all of them as float64."""
    low, high = np.searchsorted(places, points[[0, -1]])
    near = slice(max(low - 1, 0), high + 1)
    return np.interp(points, places[near], samples[near])


def _evened(samples: NDArray[np.float32], places: Array, size: int) -> NDArray[np.float32]:
    even = np.empty(size, np.float32)
    for start in range(0, size, CHUNK):
        points = np.arange(start, min(start + CHUNK, size), dtype=np.float64)
        even[start : start + CHUNK] = interpolate(samples, places, points)
    return even
