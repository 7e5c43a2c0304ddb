"""A copy of a model's source-trained weights, from which each adaptation starts."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

# The status is unknown in a file of version 0.2.0 or earlier, which has no copy.
_UNADAPTED, _CAPTURED, _UNKNOWN = 0, 1, 2


class SourceState(keras.Layer):
    """Holds the copy in variables, so that it is saved, backed up and restored with the model.

    Args:
        originals: The model's weights, which `capture` and `restore` are given in this order.
    """

    def __init__(self, originals: Sequence[Any]) -> None:
        super().__init__(autocast=False)
        self._copies = [
            self.add_weight(weight.shape, "zeros", weight.dtype, trainable=False, autocast=False)
            for weight in originals
        ]
        self._status = self.add_weight((), "zeros", "int32", trainable=False)
        self.built = True

    @property
    def may_be_adapted(self) -> bool:
        """Whether the model's weights may differ from the source-trained ones."""
        return self._get_status() != _UNADAPTED

    def capture(self, originals: Sequence[Any]) -> None:
        """Copies the weights, unless it holds a copy already."""
        if self._get_status() != _CAPTURED:
            _copy_values(originals, self._copies)
            self._status.assign(_CAPTURED)

    def restore(self, originals: Sequence[Any]) -> None:
        """Assigns the copy to the weights, if it holds one."""
        if self._get_status() == _CAPTURED:
            _copy_values(self._copies, originals)
        self._status.assign(_UNADAPTED)

    def load_own_variables(self, store: Any) -> None:
        if len(store.keys()):
            super().load_own_variables(store)
        else:
            self._status.assign(_UNKNOWN)

    def _get_status(self) -> int:
        return int(ops.convert_to_numpy(self._status))


def _copy_values(sources: Sequence[Any], destinations: Sequence[Any]) -> None:
    for source, destination in zip(sources, destinations, strict=True):
        destination.assign(ops.convert_to_numpy(source).copy())
