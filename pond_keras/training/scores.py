"""The loss and the metrics of predictions. The default ones are computed in NumPy."""

import threading
from typing import Any

import keras
import numpy as np
from keras import ops

from pond_keras.metrics import macro_f1
from pond_keras.utils.array_types import Array

DEFAULT_METRICS = ("accuracy", "macro_f1")

_METRICS_LOCK = threading.Lock()  # Keras's metrics accumulate in variables.


def apply_keras_loss(loss: Any, labels: Any, probabilities: Any, weights: Any = None) -> Any:
    """Returns the mean of a loss that was passed to `compile`, as a tensor.

    `Model.compute_loss` would add a backbone's activity penalties, left over from a compiled pass.
    """
    loss = keras.losses.get(loss)
    if not isinstance(loss, keras.Loss):
        return ops.mean(loss(labels, probabilities) * (1.0 if weights is None else weights))
    if loss.get_config().get("from_logits"):
        probabilities = ops.log(probabilities + 1e-30)
    return ops.mean(loss(labels, probabilities, weights))


def compute_loss(loss: Any, labels: Array, probabilities: Array, weights: Array) -> float:
    """Returns the mean of `loss`, or for `None` the cross-entropy, clipped as in Keras."""
    if loss is not None:
        arrays = labels, probabilities, weights.astype(np.float32)
        return float(apply_keras_loss(loss, *map(ops.convert_to_tensor, arrays)))
    likelihoods = probabilities[np.arange(len(labels)), labels].clip(1e-7, 1 - 1e-7)
    return float(np.mean(-np.log(likelihoods) * weights))


def compute_metrics(
    model: keras.Model, labels: Array, probabilities: Array, weights: Array | None = None
) -> dict[str, Any]:
    """Returns the accuracy, the macro-F1, and the metrics that were passed to `compile`."""
    accuracy = float(np.mean(probabilities.argmax(axis=1) == labels))
    logs = dict(zip(DEFAULT_METRICS, (accuracy, macro_f1(labels, probabilities)), strict=True))
    arguments = model.compile_arguments
    if arguments.metrics or getattr(arguments, "weighted_metrics", None):
        logs |= _compute_keras_metrics(model, labels, probabilities, weights)
    return logs


def _compute_keras_metrics(model: keras.Model, *arrays: Array | None) -> dict[str, Any]:
    tensors = [None if array is None else ops.convert_to_tensor(array) for array in arrays]
    with _METRICS_LOCK:
        model.reset_metrics()
        scores = model.compute_metrics(None, *tensors)
        scores = keras.tree.map_structure(ops.convert_to_numpy, scores)
        return {name: score.tolist() for name, score in scores.items() if name != "loss"}
