"""Scores a timeline against labels: each class's episodes and total time."""

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.order import Order, convert_to_seconds
from pond_keras.data.windows import Windows
from pond_keras.timeline.bouts import split_overlaps
from pond_keras.utils.array_types import Array


def compute_episode_scores(
    windows: Windows, true: Array, predicted: Array, scored: NDArray[np.bool_], class_count: int
) -> dict[str, Array]:
    """Returns the timeline's columns of `Assessment.class_scores`, with a value for each class.

    An episode is a maximal run of consecutive windows of one class that contains a scored window.
    The times cover the scored windows only, so that true and predicted ones are comparable.

    Args:
        windows: Windows with an origin.
        true: Each window's class index, or -1 if it is unlabelled.
        predicted: Each window's decoded state.
        scored: Whether each window counts.
        class_count: The number of values in a column. Higher indices are left out.
    """
    order, seconds = Order.of(windows), _compute_seconds(windows[scored])
    is_correct = true == predicted

    def count_episodes(classes: Array, selected: NDArray[np.bool_]) -> Array:
        classes = classes[order.rows]
        is_first = (order.steps > 1) | (classes != np.roll(classes, 1))
        episodes = np.unique((np.cumsum(is_first) - 1)[selected[order.rows]])
        return np.bincount(classes[is_first][episodes], minlength=class_count)[:class_count]

    def sum_seconds(classes: Array, weights: Array) -> Array:
        return np.bincount(classes[scored], weights, class_count)[:class_count]

    return {
        "true_episodes": count_episodes(true, scored),
        "predicted_episodes": count_episodes(predicted, scored),
        "detected_episodes": count_episodes(true, scored & is_correct),
        "true_seconds": sum_seconds(true, seconds),
        "predicted_seconds": sum_seconds(predicted, seconds),
        "detected_seconds": sum_seconds(true, seconds * is_correct[scored]),
    }


def _compute_seconds(windows: Windows) -> Array:
    """Returns each window's duration, less half of its overlap with each neighbour."""
    order, seconds = Order.of(windows), np.empty(len(windows))
    assert windows.origin is not None
    origin = windows.origin[order.rows]
    start, end = split_overlaps(origin.start, origin.end, order.steps > 1)
    seconds[order.rows] = convert_to_seconds(end - start)
    return seconds
