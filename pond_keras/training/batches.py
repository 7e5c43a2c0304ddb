"""Samples the rows of each batch."""

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.indexed import IndexedWindows
from pond_keras.training.weights import get_sample_weights


def balanced_rows(
    data: IndexedWindows,
    steps: int,
    size: int,
    rng: np.random.Generator,
    class_balance: float = 0.0,
) -> NDArray[np.intp]:
    """Draws `(steps, size)` rows, evenly over the domains and with replacement.

    Batch slots are assigned to the domains round-robin across batches, so sampling stays balanced
    when there are more domains than slots. A window's weight multiplies its sampling probability,
    and so can change its domain's proportion.

    Args:
        data: The windows to sample from.
        steps: The number of batches.
        size: The batch size.
        rng: The random generator.
        class_balance: Within a domain, a window's probability is proportional to its class's count
            to the power of `-class_balance`: 0 keeps the class proportions, and 1 equalizes them.
    """
    order = np.argsort(data.domains, kind="stable")
    _, starts, sizes = np.unique(data.domains[order], return_index=True, return_counts=True)
    classes = data.labels[order] + 1
    class_weights = np.bincount(classes)[classes] ** -float(class_balance)
    weights = get_sample_weights(data.windows)[order]
    probabilities = class_weights * weights / weights.max() if weights.any() else class_weights
    cumulative = np.concatenate([[0], np.cumsum(probabilities)])
    domains = _assign_domains(
        np.add.reduceat(probabilities, starts) / np.add.reduceat(class_weights, starts),
        steps,
        size,
        rng,
    )
    low, high = starts[domains], (starts + sizes)[domains]
    sampled = (
        np.searchsorted(cumulative, rng.uniform(cumulative[low], cumulative[high]), side="right")
        - 1
    )
    return order[np.clip(sampled, low, high - 1)]


def _assign_domains(
    proportions: NDArray[np.float64], steps: int, size: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Returns the domain of each slot, by systematic sampling of `proportions` in each batch."""
    if np.ptp(proportions) == 0:
        domains = np.resize(rng.permutation(len(proportions)), (steps, size))
    else:
        quantiles = (np.arange(size) + rng.random((steps, 1))) / size
        domains = np.searchsorted(
            np.cumsum(proportions)[:-1], quantiles * proportions.sum(), side="right"
        )
    return rng.permuted(domains, axis=1)
