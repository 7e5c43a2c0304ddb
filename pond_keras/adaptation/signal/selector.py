"""Tells from one window alone which of a target's mountings it was recorded with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pond_keras.adaptation.clustering import cluster_by_kmeans
from pond_keras.data.windows import Windows
from pond_keras.utils.array_types import Array

# These define the output of a stored profile, so changing one requires a new file format.
_DEGREES_OF_FREEDOM = 4
_MIN_VARIANCE = 1e-6  # Of a channel, in its unit. Rounding errors stay far below it.

_POOLED_FRACTION = 0.01  # Of a descriptor's total variance, which each component's includes.


@dataclass(frozen=True)
class MountingSelector:
    """A mixture of Student's t distributions over the statistics of a target's aligned windows.

    All mountings share the components, so a class that was seen with one is recognized with any.

    Attributes:
        units: The root mean square of each aligned channel.
        means: Of each component, `(components, descriptors)`.
        scales: The scale parameters, of the same shape.
        log_priors: Of each mounting and component, `(mountings, components)`.
    """

    units: Array
    means: Array
    scales: Array
    log_priors: Array

    @classmethod
    def fit(cls, aligned: Windows, mountings: Array, component_count: int) -> Self:
        """Returns the selector of windows that were aligned by their one-hot `mountings`."""
        powers = sum(np.square(x, dtype=float).mean(axis=1).sum(axis=0) for x in aligned.chunks())
        units = np.sqrt(np.where(powers > 0, powers / len(aligned), 1))
        values = np.concatenate([_compute_descriptors(x / units, np) for x in aligned.chunks()])
        variance = values.var(axis=0) + _MIN_VARIANCE
        clusters = cluster_by_kmeans(values / np.sqrt(variance), min(component_count, len(values)))
        members = [clusters == each for each in np.unique(clusters)]
        means = np.array([values[rows].mean(axis=0) for rows in members])
        variances = np.array([values[rows].var(axis=0) for rows in members])
        scales = np.sqrt((variances + variances.mean(axis=0)) / 2 + _POOLED_FRACTION * variance)
        counts = np.array(members) @ mountings
        log_priors = np.log((counts.T + 1) / (counts + 1).sum())
        return cls(*(each.astype(np.float32) for each in (units, means, scales, log_priors)))

    def compute_scores(self, candidates: Sequence[Any], xp: Any = np) -> Any:
        """Returns log likelihoods `(windows, mountings)`, from the windows under each mounting."""
        scores, constants = [], self.log_priors - np.log(self.scales).sum(axis=1)
        for x, constant in zip(candidates, constants, strict=True):
            values = _compute_descriptors(x / xp.array(self.units), xp)
            z = (values[:, None] - xp.array(self.means)) / xp.array(self.scales)
            costs = xp.sum(xp.log(1 + z * z / _DEGREES_OF_FREEDOM), axis=2)
            scores.append(
                xp.max(xp.array(constant) - costs * (_DEGREES_OF_FREEDOM + 1) / 2, axis=1)
            )
        return xp.stack(scores, axis=1)


def _compute_descriptors(x: Any, xp: Any) -> Any:
    """Returns each channel's mean, log deviation, and correlations with the next two channels."""
    # Products, because NumPy is slow to reduce a middle axis.
    average = xp.array(np.full((1, x.shape[1]), 1 / x.shape[1], np.float32))
    means = xp.matmul(average, x)
    deviations = xp.sqrt(xp.matmul(average, xp.square(x - means)) + _MIN_VARIANCE)
    z, width = (x - means) / deviations, x.shape[2]
    shifts = [np.roll(np.eye(width, dtype=np.float32), lag, 0) for lag in (1, 2)]
    correlations = [xp.matmul(average, z * xp.matmul(z, xp.array(shift))) for shift in shifts]
    return xp.concatenate([means, xp.log(deviations), *correlations], axis=2)[:, 0]
