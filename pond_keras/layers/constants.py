"""Constant arrays of layers."""

from typing import Any

import keras
import numpy as np
from keras import ops

from pond_keras.utils.array_types import Array


class Constant:
    """An array that a layer uses in every call. On Torch it is copied to the device only once.

    The other backends compile it into the call.
    """

    def __init__(self, array: Array) -> None:
        self._value: Any = array

    @property
    def value(self) -> Any:
        """The array, or its cached tensor."""
        if keras.backend.backend() == "torch" and isinstance(self._value, np.ndarray):
            import torch

            tensor = ops.convert_to_tensor(self._value)
            # Building and exporting trace a layer with symbolic tensors, which hold no values.
            if type(tensor) is torch.Tensor and not tensor.is_meta:
                self._value = tensor
        return self._value
