"""Estimates the thresholds that give a requested sensitivity."""

import logging
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pond_keras.data.fingerprints import compute_fingerprints, match_fingerprints
from pond_keras.data.schema import as_windows, unify_label_spelling
from pond_keras.data.thresholds import EstimatedThresholds, index_class_values
from pond_keras.data.windows import Name, Windows, find_indices
from pond_keras.utils.array_types import Array
from pond_keras.utils.checks import check_in_range

_logger = logging.getLogger(__name__)

_ROUNDING_TOLERANCE = 1e-9


class ThresholdMethods:
    """A stateless mixin for the Keras models and the runtime's."""

    def estimate_thresholds(
        self, windows: Any, sensitivity: Mapping[Any, float]
    ) -> dict[Name, float]:
        """Returns the `thresholds` at which classes reach a sensitivity. The model is unchanged.

        A threshold is the split-conformal quantile of the class's probabilities in `windows`, so a
        new window like those reaches it with at least the requested probability. Estimate again
        after `adapt`, which changes the probabilities.

        Args:
            windows: Labelled `Windows`, or `(x, y)`, that did not train the model: a part of the
                target, or held-out sources. Those whose labels adapted it are skipped.
                `evaluation.assess` doesn't score windows that overlap these.
            sensitivity: By label, the fraction of a class's windows to detect, as in
                `{"freeze": 0.9}`. A value `s` needs `s / (1 - s)` windows of that class.

        Returns:
            A dictionary for the `thresholds` of `classify`, `timeline` and `stream`.
        """
        return estimate_thresholds(self, as_windows(windows), sensitivity)


def estimate_thresholds(
    model: Any,
    windows: Windows,
    sensitivity: Mapping[Any, float],
    predict: Callable[[Windows], Array] | None = None,
) -> EstimatedThresholds:
    """Implements `ThresholdMethods.estimate_thresholds`. `predict` replaces `model.predict`."""
    names = model.class_names
    by_index = index_class_values(sensitivity, names, "sensitivity")
    for index, value in by_index.items():
        check_in_range(0, 1, closed="neither", **{f"sensitivity[{names[index]!r}]": value})
    windows = unify_label_spelling(windows, names)
    probabilities = (predict or model.predict)(windows.with_labels(None))
    conformed = model.schema.conform_channels(windows)  # Fingerprints cover the model's channels.
    labels = find_indices(windows.y, names)
    labels[match_fingerprints(conformed, model.fingerprints.target)] = -1
    if match_fingerprints(conformed, model.fingerprints.sources).any():
        _logger.warning(
            "The model was trained on some of the calibration windows, so new data will get a "
            "lower sensitivity than requested. Use windows of the target or of held-out sources."
        )
    thresholds = EstimatedThresholds(
        (
            names[index],
            _compute_quantile(probabilities[labels == index, index], value, names[index]),
        )
        for index, value in by_index.items()
    )
    thresholds.fingerprints = compute_fingerprints(conformed[np.isin(labels, list(by_index))])
    return thresholds


def _compute_quantile(probabilities: Array, sensitivity: float, name: Name) -> float:
    """Returns the largest order statistic that a new value reaches with that `sensitivity`."""
    count = len(probabilities)
    rank = min(count, math.floor((count + 1) * (1 - sensitivity) + _ROUNDING_TOLERANCE))
    if rank < 1:
        required_count = math.ceil(sensitivity / (1 - sensitivity) - _ROUNDING_TOLERANCE)
        raise ValueError(
            f"Expected at least {required_count} labelled windows of {name!r} for a sensitivity "
            f"of {sensitivity:g}, apart from those whose labels adapted the model, got {count}."
        )
    return float(np.sort(probabilities)[rank - 1])
