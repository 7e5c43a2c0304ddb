"""Refuses training data that is well-formed, but most likely means something else."""

from collections.abc import Iterable

import numpy as np

from pond_keras.data.windows import Name, Windows
from pond_keras.utils.array_types import Array

_MISSING_VALUE_LABELS = ("", "?", "nan", "<na>")
_IGNORE_INDICES = ("-1", "-1.0", "-100")  # No label in scikit-learn, and in Torch.

# With this many channels for each time step, windows are ambiguous whatever they contain.
_MAX_CHANNELS_PER_STEP = 4
# Tables of band powers or of sensor features have about 0.5 between neighbouring channels.
_MAX_CHANNEL_AUTOCORRELATION = 0.7
_SAMPLE_WINDOW_COUNT = 64


def check_no_placeholders(labels: Iterable[Name], role: str) -> None:
    """Raises `ValueError` if one of `labels` is another tool's marker of an unlabelled window."""
    for label in labels:
        if str(label).strip().casefold() in _MISSING_VALUE_LABELS + _IGNORE_INDICES:
            raise ValueError(
                f"Expected class labels in {role}, got {label!r}, which other tools use for no "
                "label. An unlabelled window has the label None, or an empty cell in a file. "
                "If it is a class, rename it."
            )


def check_class_names(class_names: list[Name]) -> None:
    """Raises `ValueError` unless the sources' distinct labels are two or more classes."""
    if len(class_names) < 2:
        raise ValueError(f"Expected the sources to show two or more classes, got {class_names}.")
    if set(map(str, class_names)) != {"-1", "1"}:  # The signed convention for two classes.
        check_no_placeholders(class_names, "the sources")


def check_axis_order(sources: Windows) -> None:
    """Raises `ValueError` if the sources appear to be `(windows, channels, time)`.

    Channel names settle the order, since there must be one for each index of the last axis.
    """
    count, length, width = sources.shape
    if sources.channels is not None or width <= length:
        return
    if width >= _MAX_CHANNELS_PER_STEP * length or _is_smooth_along_last_axis(
        sources.take(slice(None, None, 1 + count // _SAMPLE_WINDOW_COUNT))
    ):
        raise ValueError(
            f"Expected x of shape (windows, time, channels), got {sources.shape}, which appears to "
            "be (windows, channels, time). Pass x.transpose(0, 2, 1). If there really are "
            f"{width} channels, confirm that by naming them: Windows(x, y, domain, channels=names)."
        )


def _is_smooth_along_last_axis(x: Array) -> bool:
    """Returns whether most rows have a lag-1 autocorrelation as high as a time series'."""
    x = np.nan_to_num(x).astype(np.float64)
    # For a stationary series, the mean squared difference is 2 * variance * (1 - autocorrelation).
    limit = 2 * x.var(axis=2) * (1 - _MAX_CHANNEL_AUTOCORRELATION)
    return bool(np.mean(np.square(np.diff(x)).mean(axis=2) < limit) > 0.5)
