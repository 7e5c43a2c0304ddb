"""The samples themselves, as features."""

from typing import Any

import numpy as np

from pond_keras.adaptation.linear.extractors.base import MAX_FEATURES, Extractor
from pond_keras.adaptation.linear.extractors.operations import decimate, flatten
from pond_keras.utils.array_types import Array

_POWER_FLOOR = 1e-6


class Waveform(Extractor):
    """A window's shape at unit amplitude, and its log amplitude.

    It suits windows whose steps each have a fixed meaning, such as precomputed features.
    """

    def extract(self, x: Any, prompt: Array, xp: Any = np) -> Any:
        samples = flatten(decimate(x, MAX_FEATURES // x.shape[1], xp), xp)
        amplitude = xp.sqrt(xp.mean(xp.square(samples), axis=1, keepdims=True) + _POWER_FLOOR)
        return xp.concatenate([samples / amplitude, xp.log(amplitude)], axis=1)
