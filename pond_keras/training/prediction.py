"""The loops of `predict` and `evaluate`, with their callbacks."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from pond_keras.data.indexed import IndexedWindows
from pond_keras.data.predictions import require_finite
from pond_keras.data.scores import compute_class_scores, group_by_class
from pond_keras.data.windows import Name, Windows
from pond_keras.training import scores
from pond_keras.training.forward import split_batches
from pond_keras.training.staged_callbacks import create_callback_list, implements_hooks
from pond_keras.utils.array_types import Array


def run_prediction(
    model: keras.Model,
    predict: Callable[[Windows, int | None, int | str], Array],
    windows: Windows,
    batch_size: int | None,
    verbose: int | str,
    callbacks: Any,
) -> Array:
    """Returns `predict(windows, batch_size, verbose)`, per batch if a callback requires that."""
    size, batches = split_batches(windows, batch_size)
    callbacks = create_callback_list(callbacks, model, verbose=verbose, steps=len(batches))
    callbacks.on_predict_begin()
    if implements_hooks(callbacks, "on_predict_batch_begin", "on_predict_batch_end"):
        outputs = []
        for index, rows in enumerate(batches):
            callbacks.on_predict_batch_begin(index)
            outputs.append(predict(windows[rows], size, 0))
            callbacks.on_predict_batch_end(index, {"outputs": outputs[-1]})
        probabilities = np.concatenate(outputs)
    else:
        probabilities = predict(windows, batch_size, verbose)
    callbacks.on_predict_end()
    return require_finite(probabilities)


def run_evaluation(
    model: keras.Model,
    predict: Callable[[IndexedWindows, int | None], Array],
    data: IndexedWindows,
    weights: Array,
    batch_size: int | None,
    verbose: int | str,
    callbacks: Any,
    class_names: list[Name] | None = None,
) -> dict[str, Any]:
    """Returns the loss and metrics of `predict(data, batch_size)` over the labelled windows.

    With `class_names`, it adds each class's scores under `"per_class"`.
    """
    data, weights, loss_function = (
        data.labelled,
        weights[data.labels >= 0],
        model.compile_arguments.loss,
    )
    if not len(data):
        raise ValueError("Expected labelled windows to score, got none.")
    size, batches = split_batches(data.windows, batch_size)
    callbacks = create_callback_list(callbacks, model, verbose=verbose, steps=len(batches))
    callbacks.on_test_begin()
    if implements_hooks(callbacks, "on_test_batch_begin", "on_test_batch_end"):
        totals = np.zeros(2)
        for index, rows in enumerate(batches):
            callbacks.on_test_batch_begin(index)
            batch = data[rows]
            probabilities = predict(batch, size)
            loss = scores.compute_loss(loss_function, batch.labels, probabilities, weights[rows])
            totals += loss * len(batch), np.sum(probabilities.argmax(axis=1) == batch.labels)
            loss, accuracy = (totals / (rows.start + len(batch))).tolist()
            callbacks.on_test_batch_end(index, {"loss": loss, "accuracy": accuracy})
    probabilities = require_finite(predict(data, batch_size))
    logs = {"loss": scores.compute_loss(loss_function, data.labels, probabilities, weights)}
    logs |= scores.compute_metrics(model, data.labels, probabilities, weights.astype(np.float32))
    callbacks.on_test_end(logs)
    if verbose:
        print(" - ".join(f"{name}: {score:.4f}" for name, score in logs.items()))
    if class_names is None:
        return logs
    class_scores = compute_class_scores(data.labels, probabilities)
    return logs | {"per_class": group_by_class(class_scores, class_names)}
