"""Scores of predictions, on NumPy arrays. `pond_keras.metrics` exports them."""

from collections.abc import Sequence

import numpy as np

from pond_keras.data.windows import Name
from pond_keras.utils.array_types import Array


def confusion_matrix(true: Array, predicted: Array, classes: int) -> Array:
    """Counts of class indices: a row per true class, a column per predicted one."""
    cells = np.ravel_multi_index((true, predicted), (classes, classes))
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def macro_f1(true: Array, probabilities: Array) -> float:
    """`MacroF1` in one call, on NumPy arrays."""
    counts = confusion_matrix(true, probabilities.argmax(axis=1), probabilities.shape[1])
    occurrences = counts.sum(axis=0) + counts.sum(axis=1)
    return float(np.mean(2 * counts.diagonal()[occurrences > 0] / occurrences[occurrences > 0]))


def calibration_error(true: Array, probabilities: Array, bins: int = 10) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy.

    Args:
        true: Class indices, `(windows,)`.
        probabilities: `(windows, classes)`.
        bins: How many equally wide ranges of confidence to compare within.
    """
    confidence = probabilities.max(axis=1)
    gap = confidence - (probabilities.argmax(axis=1) == true)
    bin_indices = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(bin_indices, gap)).sum() / len(true))


def compute_class_scores(
    true: Array, probabilities: Array, predicted: Array | None = None
) -> dict[str, Array]:
    """Each class's `sensitivity`, `precision`, `f1` and `auc`, or NaN where it is undefined.

    The AUC is the area under the ROC curve of one class against the rest.

    Args:
        true: Class indices, `(windows,)`.
        probabilities: `(windows, classes)`.
        predicted: Class indices. By default, the most probable ones.
    """
    predicted = probabilities.argmax(axis=1) if predicted is None else predicted
    counts = confusion_matrix(true, predicted, probabilities.shape[1])
    true_positives, true_counts, predicted_counts = counts.diagonal(), counts.sum(1), counts.sum(0)
    with np.errstate(invalid="ignore"):
        return {
            "sensitivity": true_positives / true_counts,
            "precision": true_positives / predicted_counts,
            "f1": 2 * true_positives / (true_counts + predicted_counts),
            "auc": np.array([_compute_auc(true == i, p) for i, p in enumerate(probabilities.T)]),
        }


def group_by_class(
    columns: dict[str, Array], class_names: Sequence[Name]
) -> dict[Name, dict[str, float]]:
    """Converts an array for each score to a dictionary of scores for each label."""
    return {
        name: {key: values[index].item() for key, values in columns.items()}
        for index, name in enumerate(class_names)
    }


def _compute_auc(is_positive: Array, scores: Array) -> float:
    """Returns the normalized Mann-Whitney statistic, in which a tie counts as half."""
    positives, negatives = scores[is_positive], np.sort(scores[~is_positive])
    if not len(positives) or not len(negatives):
        return np.nan
    ranks = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(ranks.mean() / (2 * len(negatives)))
