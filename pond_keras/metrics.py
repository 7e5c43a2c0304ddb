"""Scores of a classifier."""

from typing import Any

import keras
from keras import ops

from pond_keras.data.scores import (
    calibration_error,
    compute_class_scores,
    confusion_matrix,
    macro_f1,
)
from pond_keras.saving.configs import serializable

__all__ = ["MacroF1", "calibration_error", "compute_class_scores", "confusion_matrix", "macro_f1"]


@serializable
class MacroF1(keras.metrics.Metric):
    """The mean F1 over the classes that occur in the truth or the predictions.

    This is scikit-learn's `f1_score(average="macro")`. `keras.metrics.F1Score` differs: it counts
    an absent class as zero. Labels are class positions; predictions are `(batch, classes)`.
    """

    def __init__(self, name: str = "macro_f1", dtype: Any = None) -> None:
        super().__init__(name=name, dtype=dtype)
        self._direction = "up"  # How EarlyStopping and ModelCheckpoint tell better from worse.
        self.counts: Any = None

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        classes = y_pred.shape[-1]
        if self.counts is None or self.counts.shape[1] < classes:  # A model can gain classes.
            earlier, self.counts = self.counts, self.add_variable((2, classes), "zeros")
            if earlier is not None:
                self.counts.assign(ops.pad(earlier, [(0, 0), (0, classes - earlier.shape[1])]))
        classes = self.counts.shape[1]
        true = ops.one_hot(ops.cast(ops.reshape(y_true, (-1,)), "int32"), classes, dtype=self.dtype)
        predicted = ops.one_hot(ops.argmax(y_pred, axis=-1), classes, dtype=self.dtype)
        counts = ops.stack([2 * true * predicted, true + predicted])
        if sample_weight is not None:
            counts = counts * ops.reshape(ops.cast(sample_weight, self.dtype), (-1, 1))
        self.counts.assign_add(ops.sum(counts, axis=1))

    def result(self) -> Any:
        if self.counts is None:
            return ops.zeros(())
        hits, occurrences = ops.unstack(self.counts.value)
        present = ops.sum(ops.cast(occurrences > 0, self.dtype))
        return ops.divide_no_nan(ops.sum(ops.divide_no_nan(hits, occurrences)), present)
