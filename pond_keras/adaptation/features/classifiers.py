"""The two classifiers that a profile stores. Each runs on `numpy` or `keras.ops`, given as `xp`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pond_keras.adaptation.clustering import compute_principal_axes, compute_squared_distances
from pond_keras.utils.array_types import EPSILON, Array
from pond_keras.utils.tensors import compute_ramp, compute_softmax, to_tensor


@dataclass(frozen=True)
class Prototypes:
    """A linear classifier over a target's class means. A new class may have several.

    Attributes:
        means: The known classes' prototypes, followed by the new ones', `(prototypes, axes)`.
        kernel: With `bias`, gives each prototype's calibrated log-likelihood.
        logit_scale: Multiplies the experts' logits before they are added to those.
        log_prior: Is added to the known classes' scores.
        new_classes: The one-hot new class of each prototype after the known classes'.
        weight: The weight of this classifier in a mixture with the experts.
    """

    means: Array
    kernel: Array
    bias: Array
    logit_scale: float
    log_prior: Array
    new_classes: Array
    weight: float

    def predict(self, z: Any, logits: Any, expert_temperature: float, xp: Any = np) -> Any:
        """Returns the mixture's class probabilities."""
        known_count, log_prior = logits.shape[1], to_tensor(self.log_prior, xp)
        evidence = xp.matmul(z, to_tensor(self.kernel, xp)) + to_tensor(self.bias, xp)
        joint = compute_softmax(
            self.logit_scale * logits + evidence[:, :known_count] + log_prior, xp
        )
        experts = compute_softmax(logits / expert_temperature + log_prior, xp)
        known = (1 - self.weight) * experts + self.weight * joint
        if not self.new_classes.size:
            return known
        # The experts have no logit for a new class, so the prototypes alone give its probability.
        new = compute_softmax(evidence, xp)[:, known_count:]
        new = xp.matmul(new, to_tensor(self.new_classes, xp))
        return xp.concatenate([known * (1 - xp.sum(new, axis=1, keepdims=True)), new], 1)


@dataclass(frozen=True)
class Exemplars:
    """A nearest-neighbour classifier over some of a target's windows.

    Attributes:
        centre: The mean of their features.
        axes: Their principal axes, as columns, in units of `axis_step`.
        points: Their coordinates on those axes, in units of `point_step`.
        residuals: Each one's squared distance from the span of the axes.
        probabilities: Each one's class probabilities.
        novelty_offsets: What each one adds to the novelty logit of the windows near it.
        window_weight: Multiplies a window's own novelty logit before that.
        weight: The weight of this classifier for a window that is near.
        sharpness: The inverse temperature of a softmax over distances relative to the nearest.
        near: The weight is full up to this ratio of squared distances, from the nearest exemplar
            and from the nearest prototype.
        far: The weight is 0 from this ratio on.
        floor: Is added to squared distances, so that rounding can't choose the neighbour.
    """

    centre: Array
    axes: Array
    axis_step: float
    points: Array
    point_step: float
    residuals: Array
    probabilities: Array
    novelty_offsets: Array
    window_weight: float
    weight: float
    sharpness: float
    near: float
    far: float
    floor: float

    def predict(self, z: Any, prior: Any, prototypes: Array, xp: Any = np) -> tuple[Any, ...]:
        """Returns probabilities mixed into `prior`, novelty offsets, and the nearest distances."""
        offsets = z - to_tensor(self.centre, xp)
        coordinates = xp.matmul(offsets, to_tensor(self.axes, xp) * self.axis_step)
        distances = compute_squared_distances(
            coordinates, to_tensor(self.points, xp) * self.point_step, xp
        )
        distances = distances + to_tensor(self.residuals, xp) + self.floor
        if self.axes.shape[1] < z.shape[1]:
            residuals = xp.sum(offsets * offsets, axis=1) - xp.sum(
                coordinates * coordinates, axis=1
            )
            distances = distances + xp.maximum(residuals[:, None], 0.0)
        nearest = xp.min(distances, axis=1, keepdims=True)
        neighbor_weights = compute_softmax(-self.sharpness * distances / nearest, xp)
        votes = xp.matmul(neighbor_weights, to_tensor(self.probabilities, xp))
        votes = votes / xp.sum(votes, axis=1, keepdims=True)  # They are stored rounded.
        to_prototypes = compute_squared_distances(z, to_tensor(prototypes, xp), xp) + self.floor
        ratio = nearest / xp.min(to_prototypes, axis=1, keepdims=True)
        weight = self.weight * compute_ramp(ratio, self.far, self.near, xp)
        novelty_offsets = xp.matmul(neighbor_weights, to_tensor(self.novelty_offsets[:, None], xp))
        return (1 - weight) * prior + weight * votes, novelty_offsets[:, 0], nearest[:, 0]

    def compress(self, rows: Array, max_bytes: int) -> "Exemplars":
        """Returns `rows` of uncompressed exemplars, in 8 bits on as many axes as fit."""
        centre = self.points[rows].mean(axis=0)
        offsets = self.points[rows] - centre
        axes, axis_step = _quantize(
            compute_principal_axes(offsets, max_bytes // sum(offsets.shape))
        )
        coordinates = offsets @ axes * axis_step
        points, point_step = _quantize(coordinates)
        residuals = np.square(offsets).sum(axis=1) - np.square(coordinates).sum(axis=1)
        return replace(
            self,
            centre=centre,
            axes=axes,
            axis_step=axis_step,
            points=points,
            point_step=point_step,
            residuals=residuals.clip(0).astype(np.float32),
            probabilities=self.probabilities[rows].astype(np.float16),
            novelty_offsets=self.novelty_offsets[rows].astype(np.float16),
        )


def _quantize(values: Array) -> tuple[Array, float]:
    step = float(np.abs(values).max() / np.iinfo(np.int8).max + EPSILON)
    return np.rint(values / step).astype(np.int8), step
