"""Selects the windows of a target that are most worth a label."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from pond_keras.adaptation.clustering import compute_squared_distances
from pond_keras.adaptation.features.candidates import EXPERTS, PROTOTYPES
from pond_keras.adaptation.pipeline import AdaptationPipeline
from pond_keras.data.indexed import IndexedWindows
from pond_keras.utils.array_types import Array


def suggest_windows(
    pipeline: AdaptationPipeline, target: IndexedWindows, n: int
) -> NDArray[np.intp]:
    """Returns the indices of `n` unlabelled windows, best first.

    A window's weight is high if the experts and the prototypes disagree on it, or if its class
    seems rare. Neither estimate is reliable on a novel window, so those count equally.
    Each class without a label gets one of its likeliest windows, as far as `n` allows.
    """
    config, estimate = pipeline.config, pipeline.estimate(target)
    is_labelled = estimate.data.labels >= 0
    if not 0 < n <= (~is_labelled).sum():
        raise ValueError(
            f"Expected to suggest 1 to {(~is_labelled).sum()} windows, got n={n}. They are chosen "
            f"among the unlabelled ones, {config.max_target_windows} at most."
        )
    if estimate.candidates is None or estimate.posterior is None:
        z, logits = pipeline.experts(estimate.data.windows, estimate.profile.prompt)
        experts = adapted = softmax(logits, axis=1)
    else:
        z, (experts, adapted) = (
            estimate.candidates.target.z,
            estimate.posterior.fit.probabilities[[EXPERTS, PROTOTYPES]],
        )
    disagreement = 1 - (experts * adapted).sum(axis=1) + config.min_uncertainty
    rarity = adapted @ (adapted.sum(axis=0) + 1) ** -config.rarity_exponent
    weights = disagreement * rarity
    weights = weights + estimate.novelty * (weights.mean() - weights)
    groups = find_class_members(adapted, estimate.data.labels)
    return estimate.rows[select_medoids(z, weights, is_labelled, n, groups)]


def find_class_members(probabilities: Array, labels: Array) -> Array:
    """Returns a mask of the unlabelled windows predicted as each class that has no label.

    A class that is never predicted gets the one window in which it is likeliest.
    """
    classes = np.setdiff1d(range(probabilities.shape[1]), labels)
    members = probabilities.argmax(axis=1) == classes[:, None]
    likeliest = np.where(labels[:, None] < 0, probabilities[:, classes], -1).argmax(axis=0)
    members &= labels < 0
    members[range(len(classes)), likeliest] |= ~members.any(axis=1)
    return members


def select_medoids(
    z: Array, weights: Array, is_labelled: Array, n: int, groups: Array | None = None
) -> NDArray[np.intp]:
    """Returns `n` rows that minimize the weighted squared distance to the nearest label.

    They are chosen greedily. Each is then chosen again, since the first lie between clusters.
    Each of the masks `groups` gets a row, as far as `n` allows.
    """
    distances = compute_squared_distances(z.astype(float), z.astype(float))
    medoids, diameter = np.full(n, -1, np.intp), distances.max()
    for index in np.tile(np.arange(n), 2):
        medoids[index] = -1
        is_taken = is_labelled | np.isin(np.arange(len(z)), medoids)
        nearest = distances[is_taken].min(axis=0, initial=diameter)
        gains = np.maximum(nearest - distances, 0) @ weights
        if groups is not None:
            missing = groups[~groups[:, is_taken].any(axis=1)]
            if len(missing) >= (medoids < 0).sum():
                is_taken |= ~missing.any(axis=0)
        medoids[index] = np.where(is_taken, -1, gains).argmax()
    return medoids
