"""The order of windows in time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pond_keras.data.windows import Windows
from pond_keras.utils.array_types import Array


class Order(NamedTuple):
    """Windows by recording, and by time within each. A recording is one domain's part of a file.

    Attributes:
        rows: Their positions.
        steps: How long after the one before each starts, in windows. It is infinite for the first
            of a recording.
    """

    rows: NDArray[np.intp]
    steps: NDArray[np.float64]

    @classmethod
    def of(cls, windows: Windows) -> "Order":
        """The order that the windows' origin gives."""
        if (origin := windows.origin) is None:
            raise ValueError(
                "Expected windows that know their file and time, as those of read_recordings do. "
                "Give other Windows an origin, or push the samples to model.stream()."
            )
        numbers: dict[tuple[str, str], int] = {}
        keys = zip(map(str, windows.domain.tolist()), map(str, origin.file.tolist()), strict=True)
        recording = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)
        rows = np.lexsort((origin.start, recording))
        start, span, length = (
            origin.start[rows],
            (origin.end - origin.start)[rows],
            windows.shape[1],
        )
        if not (convert_to_seconds(span) > 0).all():
            raise ValueError("Expected an origin in which every window ends after it starts.")
        steps = np.full(len(rows), np.inf)
        # In whole samples, so that rounding opens no gap between neighbours.
        steps[1:] = np.rint(np.diff(start) / span[:-1] * length) / length
        steps[1:][np.diff(recording[rows]) != 0] = np.inf
        return cls(rows, steps)


def convert_to_seconds(spans: Array) -> NDArray[np.float64]:
    """Differences of an origin's times, whether those are numbers or dates."""
    return spans / np.timedelta64(1, "s") if spans.dtype.kind == "m" else spans.astype(np.float64)
