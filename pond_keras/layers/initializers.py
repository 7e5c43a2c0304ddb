"""Initial weights."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from pond_keras.saving.configs import serializable


@serializable
class Glorot(keras.initializers.Initializer):
    """Glorot's uniform initializer, times a gain.

    It draws with NumPy, so one seed gives the same weights on every backend, and JAX need not
    compile a random kernel for each shape.
    """

    def __init__(self, seed: int | None = None, gain: float = 1.0) -> None:
        self.seed = int(np.random.randint(2**30)) if seed is None else seed
        self.gain = gain

    def __call__(self, shape: Any, dtype: Any = None) -> Any:
        limit = self.gain * math.sqrt(6 / (math.prod(shape[:-2]) * sum(shape[-2:])))
        values = np.random.default_rng(self.seed).uniform(-limit, limit, shape)
        return ops.convert_to_tensor(values.astype("float32"), dtype)

    def get_config(self) -> dict[str, Any]:
        return {"seed": self.seed, "gain": self.gain}
