"""Adapts a model to one person for the duration of a block."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pond_keras.data.windows import Windows, find_indices
from pond_keras.inference import ProfileMethods
from pond_keras.timeline.predictions import Predictions
from pond_keras.utils.array_types import Array

_MAX_WINDOW_COUNT = 8192  # More would only take longer to validate.


@contextmanager
def adapt_temporarily(model: Any, windows: Windows) -> Iterator[list[str]]:
    """Adapts an unadapted model without labels, yields its findings, and resets it afterwards.

    A model that is adapted already, or that needs labels, is left as it is.
    """
    if not _can_adapt_without_labels(model) or model.is_adapted:
        yield []
        return
    try:
        step = 1 + (len(windows) - 1) // _MAX_WINDOW_COUNT
        model.adapt(windows[::step].with_labels(None), verbose=0)
        yield list(model.findings)
    finally:
        model.reset_adaptation()


def predict_per_domain(model: Any, windows: Windows) -> Array:
    """Returns the probabilities that a study decodes: each domain's, after adapting to it."""
    probabilities = np.empty((len(windows), len(model.class_names)), np.float32)
    domains = find_indices(windows.domain, windows.domain_names)
    for index in np.unique(domains):
        subset = windows[domains == index]
        with adapt_temporarily(model, subset):
            predictions, _ = Predictions.from_recordings(model, subset)
        probabilities[domains == index] = predictions.probabilities
    return probabilities


def _can_adapt_without_labels(model: Any) -> bool:
    """The paper's presets have no prototypes, and learn from labels alone."""
    if isinstance(model, ProfileMethods):
        return model.source_statistics.classes is not None
    return hasattr(model, "findings")
