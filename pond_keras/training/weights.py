"""`sample_weight` and `class_weight`.

Batches are sampled with replacement, so a weight multiplies a window's sampling probability. In
expectation that gives the gradient of the weighted loss, for every term of every stage.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pond_keras.data.windows import Name, Windows, find_indices


class WeightedWindows(Windows):
    """Windows with a weight each, which their subsets keep."""

    def __init__(self, windows: Windows, weights: NDArray[np.float64]) -> None:
        vars(self).update(vars(windows))
        self.weights = weights

    def __getitem__(self, rows: Any) -> "WeightedWindows":
        return WeightedWindows(super().__getitem__(rows), np.atleast_1d(self.weights[rows]))


def get_sample_weights(windows: Windows) -> NDArray[np.float64]:
    """Returns each window's weight, which is 1 if none was given."""
    return windows.weights if isinstance(windows, WeightedWindows) else np.ones(len(windows))


def with_sample_weight(windows: Windows, sample_weight: ArrayLike | None) -> Windows:
    """Returns the windows, with a weight for each if any are given."""
    if sample_weight is None:
        return windows
    return WeightedWindows(windows, _validate_weights("sample_weight", sample_weight, len(windows)))


def with_class_weight(
    windows: Windows, class_weight: Mapping[Name, float] | None, class_names: Sequence[Name]
) -> Windows:
    """Returns the windows, with each weight multiplied by its class's, which defaults to 1."""
    if class_weight is None:
        return windows
    known = [str(name) for name in class_names]
    if not isinstance(class_weight, Mapping) or not set(map(str, class_weight)) <= set(known):
        raise ValueError(
            f"Expected class_weight to map labels among {list(class_names)} to weights, "
            f"got {class_weight!r}."
        )
    given = {str(name): weight for name, weight in class_weight.items()}
    by_class = _validate_weights("class_weight", [given.get(name, 1) for name in known], len(known))
    weights = get_sample_weights(windows) * by_class[find_indices(windows.y, class_names)]
    return WeightedWindows(windows, _validate_weights("class_weight", weights, len(windows)))


def _validate_weights(name: str, given: ArrayLike, count: int) -> NDArray[np.float64]:
    weights = np.asarray(given, np.float64)
    if weights.shape != (count,):
        raise ValueError(f"Expected {name} of shape ({count},), got {weights.shape}.")
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise ValueError(
            f"Expected {name} to be finite, 0 or more, and not all zero, "
            f"got {np.array2string(weights, threshold=8)}."
        )
    return weights
