"""The envelope spectrum of a machine, in multiples of its speed."""

import functools
import math
from typing import Any

import numpy as np

from pond_keras.adaptation.linear.extractors.base import (
    Domain,
    Extractor,
    compute_class_means,
    standardize,
)
from pond_keras.adaptation.linear.extractors.operations import (
    compute_power,
    create_fourier_matrix,
    get_dft_matrix,
    project,
    split_frames,
)
from pond_keras.utils.array_types import Array

_MAX_STEPS = 256  # Of the envelope.
_MAX_FRAME_SIZE = 128
_FRAME_OVERLAP = 4
_FREQUENCY_STEP = 0.5  # In cycles per window.
_POWER_FLOOR = 0.01
_LOG_SPEEDS = np.arange(-40, 41) / 32  # Base 2. The step is within a harmonic's line width.
_SEARCH_WINDOWS = 128


class OrderSpectrum(Extractor):
    """How often impacts repeat, whichever resonance they ring (Randall and Antoni, 2011).

    The envelope is that of the window with its own spectrum flattened, so neither the sensor nor
    the machine's structure changes it. The prompt is the base-2 log of the domain's relative speed.
    It needs no tachometer: it is the speed at which the classes' mean spectra fit best.
    """

    reads_labels = True

    def extract(self, x: Any, prompt: Array, xp: Any = np) -> Any:
        return _compute_spectrum(_compute_envelope(x, xp), prompt.item(), xp)

    def create_neutral_prompt(self, length: int, width: int) -> Array:
        return np.zeros((1, 1, 1), np.float32)

    def estimate_prompt(self, x: Array, start: Array, class_means: Array) -> Array:
        return _select_speed(_compute_candidates(x), class_means)[0]

    def fit_prompts(self, sources: list[Domain], class_count: int) -> list[Array]:
        """Aligns each source with those before it, and then again with all the others."""
        candidates = [(_compute_candidates(x), labels[:_SEARCH_WINDOWS]) for x, labels in sources]
        sums = np.zeros((len(sources), class_count, candidates[0][0].shape[2]), np.float32)
        counts, prompts = np.zeros((len(sources), class_count, 1), np.float32), {}
        for index, (spectra, labels) in 2 * list(enumerate(candidates)):
            sums[index] = counts[index] = 0
            means = sums.sum(axis=0) / counts.sum(axis=0).clip(1)
            prompts[index], features = _select_speed(spectra, means, labels)
            sums[index] = compute_class_means(features, labels, class_count)
            counts[index, labels] = 1
        centre = np.sort(list(prompts.values()), axis=0)[len(sources) // 2]
        return [prompt - centre for prompt in prompts.values()]


def _compute_envelope(x: Any, xp: Any) -> Any:
    steps = min(x.shape[2] // 2 + 1, _MAX_STEPS)
    size = min(_FRAME_OVERLAP * math.ceil(x.shape[2] / steps), _MAX_FRAME_SIZE, x.shape[2])
    power = compute_power(project(split_frames(x, size, steps, xp), get_dft_matrix(size), xp), xp)
    power = power / (xp.mean(power, axis=2, keepdims=True) + _POWER_FLOOR**4)
    return xp.sqrt(xp.mean(xp.mean(power, axis=1), axis=2))


@functools.lru_cache(2 * len(_LOG_SPEEDS))
def _get_order_matrix(steps: int, log_speed: float) -> Array:
    orders = _FREQUENCY_STEP * (1 + np.arange(max(steps // 2, 1)))
    return create_fourier_matrix(steps, orders * 2**log_speed)


def _compute_spectrum(envelope: Any, log_speed: float, xp: Any) -> Any:
    matrix = _get_order_matrix(envelope.shape[1], log_speed)
    return xp.log(compute_power(project(envelope, matrix, xp), xp) + _POWER_FLOOR)


def _compute_candidates(x: Array) -> Array:
    """Returns the first windows' standardized spectra at each speed."""
    envelope = _compute_envelope(x[:_SEARCH_WINDOWS], np)
    return np.stack([standardize(_compute_spectrum(envelope, speed, np)) for speed in _LOG_SPEEDS])


def _select_speed(
    spectra: Array, class_means: Array, labels: Array | None = None
) -> tuple[Array, Array]:
    """Returns the likeliest prompt and its spectra. An unlabelled window takes its best class."""
    scores = spectra @ class_means.T - np.square(class_means).sum(axis=1) / 2
    scores = scores.max(axis=2) if labels is None else scores[:, range(len(labels)), labels]
    best = np.lexsort([np.abs(_LOG_SPEEDS), -scores.sum(axis=1)])[0]
    return np.full((1, 1, 1), _LOG_SPEEDS[best], np.float32), spectra[best]
