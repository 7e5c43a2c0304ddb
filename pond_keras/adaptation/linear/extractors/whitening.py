"""The whitening of a spatial covariance."""

import numpy as np

from pond_keras.utils.array_types import EPSILON, Array

_SHRINKAGE = 0.003  # Bounds the gain in directions without signal, as after an average reference.


def compute_whitening(covariance: Array) -> Array:
    """Returns a shrunk covariance's symmetric inverse root, which keeps the channels' order."""
    values, vectors = np.linalg.eigh(covariance.astype(float))
    values = values.clip(0) + _SHRINKAGE * values.mean() + EPSILON
    return (vectors / np.sqrt(values) @ vectors.T).astype(np.float32)
