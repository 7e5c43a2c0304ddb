"""The likeliest sequence of mountings, under a penalty for each change."""

import numpy as np
from numpy.typing import NDArray

from pond_keras.adaptation.tracking.config import TrackingConfig
from pond_keras.utils.array_types import Array


def convert_to_votes(config: TrackingConfig, log_likelihoods: Array) -> Array:
    """Returns 0 for each window's likeliest mounting, and down to -1 for the others."""
    ratios = log_likelihoods - log_likelihoods.max(axis=1, keepdims=True)
    return np.maximum(ratios / config.window_evidence_cap, -1, dtype=float)


def decode_mountings(
    config: TrackingConfig, log_likelihoods: Array, recordings: Array
) -> NDArray[np.intp]:
    """Returns each window's mounting index, by the Viterbi algorithm.

    Args:
        config: The settings.
        log_likelihoods: Of windows in time order, `(windows, mountings)`.
        recordings: Each window's recording index. A change between recordings costs one vote.
    """
    totals = convert_to_votes(config, log_likelihoods)
    penalties = np.where(np.diff(recordings, prepend=-1), 1, config.switch_penalty)
    for row in range(1, len(totals)):
        totals[row] += np.maximum(totals[row - 1], totals[row - 1].max() - penalties[row])
    indices, maxima = totals.argmax(axis=1), totals.max(axis=1)
    for row in range(len(totals) - 1, 0, -1):
        if totals[row - 1, indices[row]] >= maxima[row - 1] - penalties[row]:
            indices[row - 1] = indices[row]
    return indices
