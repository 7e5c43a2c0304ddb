"""Snapshots of a model's state, for rollback."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras
from keras import ops


class VariableSnapshot:
    """A copy of some variables' values, on the host."""

    def __init__(self, variables: Sequence[keras.Variable]) -> None:
        self._saved = [(each, ops.convert_to_numpy(each).copy()) for each in variables]

    def restore(self) -> None:
        for variable, value in self._saved:
            variable.assign(value.copy())  # A backend may alias the array's memory.


class Snapshot(VariableSnapshot):
    """A built model's variables, optimizer state and attributes.

    Attributes are held by reference, so their values must be replaced and never mutated.
    """

    def __init__(self, model: keras.Model) -> None:
        slots = [each for stage in model.stages for each in stage.optimizer.variables]
        super().__init__([*model.variables, *slots])
        self._attributes: dict[str, Any] = vars(model)
        self._saved_attributes = dict(self._attributes)

    def restore(self) -> None:
        super().restore()
        self._attributes.update(self._saved_attributes)
        for name in self._attributes.keys() - self._saved_attributes.keys():
            del self._attributes[name]


@contextmanager
def rollback_on(error_type: type[BaseException], model: keras.Model) -> Iterator[None]:
    """Restores the model's exact state if the block raises `error_type`."""
    snapshot = Snapshot(model)
    try:
        yield
    except error_type:
        snapshot.restore()
        raise
