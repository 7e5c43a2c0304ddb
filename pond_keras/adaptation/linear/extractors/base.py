"""The interface of a feature extractor."""

from typing import Any, NamedTuple

import numpy as np

from pond_keras.utils.array_types import EPSILON, Array

MAX_FEATURES = 2048
"""An extractor averages adjacent steps or frequencies to stay within this many features."""

_CHUNK_VALUES = 2**16  # The intermediate arrays for this many input values fit in a core's cache.


class Domain(NamedTuple):
    """A source's signals in random order, `(windows, channels, time)`, and class indices."""

    x: Array
    labels: Array


class Extractor:
    """Maps signals to features, under a *prompt* that is estimated for each domain.

    Signals have the shape `(windows, channels, time)`, and about unit variance. A prompt is an
    array of rank 3, which is empty if the extractor needs none.

    Attributes:
        reads_labels: Whether a source's prompt depends on the sources' labels.
        needs_class_variety: Whether `estimate_prompt` fits noise if a few classes dominate.
    """

    reads_labels = False
    needs_class_variety = False

    def extract(self, x: Any, prompt: Array, xp: Any = np) -> Any:
        """Returns `(windows, features)`. `xp` is `numpy` or `keras.ops`."""
        raise NotImplementedError

    def create_neutral_prompt(self, length: int, width: int) -> Array:
        """Returns a prompt that changes nothing. Every prompt for such windows has its shape."""
        return np.zeros((0, 0, 0), np.float32)

    def estimate_prompt(self, x: Array, start: Array, class_means: Array) -> Array:
        """Returns a target's prompt, given the sources' mean one and standardized class means."""
        return start

    def fit_prompts(self, sources: list[Domain], class_count: int) -> list[Array]:
        """Returns the prompt of each fully labelled source."""
        empty = np.zeros((0, 0, 0), np.float32)
        return [self.estimate_prompt(source.x, empty, empty) for source in sources]

    def transform(self, x: Array, prompt: Array) -> Array:
        """Returns the result of `extract` for any number of windows."""
        size = 1 + _CHUNK_VALUES // x[0].size
        return np.concatenate(
            [self.extract(x[i : i + size], prompt) for i in range(0, len(x), size)]
        )


def standardize(features: Array) -> Array:
    """Returns each column with a mean of 0 and a deviation of 1."""
    return (features - features.mean(axis=0)) / (features.std(axis=0) + EPSILON)


def encode_labels(labels: Array, class_count: int) -> Array:
    """Returns one-hot rows. A label that is no index of a class gives zeros."""
    return (labels[:, None] == np.arange(class_count)).astype(np.float32)


def compute_class_means(features: Array, labels: Array, class_count: int) -> Array:
    """Returns each class's mean, or zeros for a class without windows."""
    one_hot = encode_labels(labels, class_count)
    return one_hot.T @ features / one_hot.sum(axis=0).clip(1)[:, None]
