"""The dtype policy of layers that are created in `build`."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras


@contextlib.contextmanager
def dtype_policy(policy: Any) -> Iterator[None]:
    """Applies `policy` to the layers that are created inside the block.

    They would otherwise take the global policy at build time, so a loaded model could compute
    differently from the saved one.
    """
    previous_policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous_policy)
