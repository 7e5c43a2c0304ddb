"""The steps of one epoch, and their logs."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from keras import ops

from pond_keras.training import backend
from pond_keras.training.scores import compute_metrics
from pond_keras.training.stage import Batch, Stage
from pond_keras.utils.array_types import Array


class EpochLogs:
    """Accumulates step outputs. It reads them lazily, because a read blocks on the device.

    Args:
        stage: The running stage.
        first_step: The number of its steps before this epoch.
    """

    def __init__(self, stage: Stage[Any], first_step: int) -> None:
        self._stage, self._first_step = stage, first_step
        self._pending: list[tuple[Any, Any, Any]] = []
        self._step_count = self._correct_count = self._labelled_count = 0
        self._sums: Any = 0.0
        self._labels: list[Array] = []
        self._logits: list[Array] = []

    def add(self, scalars: Any, logits: Any, labels: Array | None) -> None:
        self._pending.append((scalars, logits, labels))

    def compute_running_logs(self) -> dict[str, float]:
        """Returns the running mean of each scalar, and the accuracy.

        Raises:
            FloatingPointError: If a term of the loss is not finite.
        """
        for scalars, logits, labels in self._pending:
            self._add_scalars(ops.convert_to_numpy(scalars))
            if labels is not None and logits is not None:
                self._labels.append(labels)
                self._logits.append(ops.convert_to_numpy(logits)[: len(labels)])
                self._correct_count += int((self._logits[-1].argmax(axis=1) == labels).sum())
                self._labelled_count += len(labels)
        self._pending.clear()
        logs = dict(
            zip(self._stage.log_names, (self._sums / self._step_count).tolist(), strict=True)
        )
        return (
            logs | {"accuracy": self._correct_count / self._labelled_count}
            if self._labelled_count
            else logs
        )

    def compute_final_logs(self) -> dict[str, float]:
        """Returns the running logs and every metric."""
        if not (self._step_count or self._pending):  # A stage may yield no batch.
            return dict.fromkeys([*self._stage.term_weights, "loss"], 0.0)
        logs = self.compute_running_logs()
        if not self._labels:
            return logs
        logits = np.concatenate(self._logits).astype(np.float32)
        exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
        probabilities = exponentials / exponentials.sum(axis=1, keepdims=True)
        return logs | compute_metrics(
            self._stage.model, np.concatenate(self._labels), probabilities
        )

    def _add_scalars(self, values: Array) -> None:
        self._step_count, self._sums = self._step_count + 1, self._sums + values.astype(np.float64)
        for name, value in zip(self._stage.log_names, values, strict=True):
            if not np.isfinite(value) and name in (*self._stage.term_weights, "loss"):
                raise FloatingPointError(
                    f"Training diverged: the '{name}' term of the '{self._stage.name}' stage "
                    f"became {value} in step {self._first_step + self._step_count}. "
                    "Lower the learning rate."
                )


def prefetch_batches(batches: Iterator[Batch]) -> Generator[Batch, None, None]:
    """Yields `batches`. On an accelerator, a executor prepares each during the preceding step.

    The first is prepared before any step, so a stage may call the model until it yields that one.
    """
    if not backend.is_on_accelerator():  # The step would compete for the same cores.
        yield from batches
        return
    with ThreadPoolExecutor(1) as executor:
        batch = next(batches, None)
        while batch is not None:
            future = executor.submit(next, batches, None)
            yield batch
            batch = future.result()
