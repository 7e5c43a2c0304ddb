"""Loss scaling under mixed precision."""

from typing import Any

import keras


def add_loss_scaling(optimizer: Any, policy: Any) -> Any:
    """Returns the optimizer, wrapped in a `LossScaleOptimizer` if `policy` needs one."""
    wrapper = keras.optimizers.LossScaleOptimizer
    if policy.name != "mixed_float16" or isinstance(optimizer, wrapper):
        return optimizer
    # Keras starts at 2**15 and skips steps until the scale fits: too many for a short stage.
    return wrapper(optimizer, initial_scale=2.0**10)
