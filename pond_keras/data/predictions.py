"""What every classifier does with its windows and probabilities, in Keras or exported."""

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.schema import Schema
from pond_keras.data.thresholds import Thresholds, apply_thresholds
from pond_keras.data.windows import Name, Windows
from pond_keras.utils.array_types import Array

_MOST_GLITCHES = 0.5  # Of a channel's samples in a window.


def check_range(schema: Schema, windows: Windows, role: str) -> None:
    """Raises `ValueError` for windows that are too far from the sources' range to mend."""
    if (limits := schema.traits.limits) is None:
        return
    (centre, reach), seen = limits, 0
    for x in windows.chunks():
        far = (x < centre - reach) | (x > centre + reach)
        if far.any() and len(spoiled := np.argwhere(far.mean(axis=1) > _MOST_GLITCHES)):
            window, channel = spoiled[0]
            raise ValueError(
                f"Expected {role} in the sources' units, where channel {channel} lies within "
                f"{reach[channel]:.3g} of {centre[channel]:.3g}, but in window "
                f"{seen + window} it reaches {max(x[window, :, channel], key=abs):.3g}. "
                "Convert it to that unit, or leave out the windows of a failed sensor."
            )
        seen += len(x)


def require_finite(probabilities: NDArray[np.float32]) -> NDArray[np.float32]:
    """The probabilities. Raises `ValueError` if a window's are NaN."""
    if len(broken := np.flatnonzero(~np.isfinite(probabilities).all(axis=1))):
        raise ValueError(
            f"Expected windows that the model can compute with, but {len(broken)} overflow it, "
            f"first of all window {broken[0]}. Are they in the sources' units?"
        )
    return probabilities


def decode_labels(
    probabilities: NDArray[np.float32],
    class_names: list[Name],
    thresholds: Thresholds | None = None,
) -> Array:
    """Each window's predicted label, spelled as it is in `class_names`."""
    indices = apply_thresholds(probabilities, class_names, thresholds).argmax(axis=1)
    mixed = len(set(map(type, class_names))) > 1
    return np.array(class_names, dtype=object if mixed else None)[indices]
