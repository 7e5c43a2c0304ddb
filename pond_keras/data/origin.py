"""The recording and the time interval of each window."""

from dataclasses import dataclass
from typing import Any

from pond_keras.utils.array_types import Array


@dataclass(frozen=True)
class Origin:
    """Where each window came from.

    Attributes:
        file: The recording of each window.
        start: The time of its first sample, in seconds or as `datetime64`.
        end: The time just past its last sample.
    """

    file: Array
    start: Array
    end: Array

    def __getitem__(self, rows: Any) -> "Origin":
        return Origin(self.file[rows], self.start[rows], self.end[rows])
