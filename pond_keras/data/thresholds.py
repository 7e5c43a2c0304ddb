"""Per-class decision thresholds: the one rule that windows, timelines and streams share."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from pond_keras.data.windows import Name
from pond_keras.utils.array_types import Array

Thresholds = Mapping[Any, float]
"""By label, the probability from which a class is predicted."""

_PROBABILITY_RANGE = (1e-30, 1 - 1e-9)  # Keeps the odds finite.
_TIE_BREAK_FACTOR = 1 + 1e-9  # A probability that equals its threshold reaches it.


class EstimatedThresholds(dict[Name, float]):
    """Thresholds that keep their calibration windows' `fingerprints`, so `assess` skips those."""

    fingerprints: Sequence[list[int]] = ()


def index_class_values(
    values: Thresholds | None, class_names: Sequence[Name], parameter: str = "thresholds"
) -> dict[int, float]:
    """Validates a mapping from labels to numbers from 0 to 1, and returns it by class index."""
    if values is None:
        return {}
    if not hasattr(values, "items"):
        raise ValueError(
            f"Expected {parameter} to map labels to numbers, as in {{{class_names[0]!r}: 0.9}}, "
            f"got {values!r}."
        )
    indices = {str(name): index for index, name in enumerate(class_names)}
    for name, value in values.items():
        if str(name) not in indices:
            raise ValueError(
                f"Expected the labels in {parameter} to be among {list(class_names)}, got {name!r}."
            )
        if not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise ValueError(f"Expected {parameter}[{name!r}] to be from 0 to 1, got {value!r}.")
    return {indices[str(name)]: float(value) for name, value in values.items()}


def apply_thresholds(
    probabilities: Array, class_names: Sequence[Name], thresholds: Thresholds | None
) -> Array:
    """Returns unnormalized scores, of which each row's largest is the predicted class.

    A class with a threshold scores the ratio of its odds to the threshold's odds. The likeliest of
    the other classes scores 1. So a class is predicted exactly where it reaches its threshold,
    unless another exceeds its own by more, or every class has a threshold and none is reached.
    """
    if not (by_index := index_class_values(thresholds, class_names)):
        return probabilities
    columns = list(by_index)
    scores = probabilities.astype(float).clip(*_PROBABILITY_RANGE)
    limits = np.clip(list(by_index.values()), *_PROBABILITY_RANGE)
    odds_ratios = scores[:, columns] / (1 - scores[:, columns]) * (1 - limits) / limits
    scores[:, columns] = _PROBABILITY_RANGE[0]
    scores /= scores.max(axis=1, keepdims=True)
    scores[:, columns] = _TIE_BREAK_FACTOR * odds_ratios
    return scores
