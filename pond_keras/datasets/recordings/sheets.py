"""What every format becomes: named columns, in batches of cells that know their line numbers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pond_keras.data import columns
from pond_keras.datasets.recordings.report import RecordingError, Report

Batches = Iterator[tuple[Sequence[Any], NDArray[np.uint32]]]
"""An Arrow array for each column, and the line of each row."""

IGNORED = "_"


@dataclass(frozen=True)
class Cells:
    """Some consecutive cells of one column. `heading` is all that the file has above them."""

    values: Any
    lines: NDArray[np.uint32]
    path: Path
    name: str
    heading: str

    @property
    def unit(self) -> str | None:
        """The unit that is stated for them. See `columns.unit_in`."""
        return columns.unit_in(self.name) or columns.unit_in(self.heading)

    @property
    def is_plain(self) -> bool:
        """Whether each is one number, time or text, and no list or blob."""
        return not pa.types.is_nested(self.values.type) and not pa.types.is_binary(self.values.type)

    def error(self, row: int, cause: str) -> RecordingError:
        """An error that quotes the cell at `row`."""
        cell = f"{str(self.values[int(row)].as_py())[:40]!r} in column {self.name!r}"
        return RecordingError.at(self.path, int(self.lines[row]), f"{cell} {cause}")


@dataclass
class Sheet:
    """The columns of one file, or those that have one rate.

    Attributes:
        path: The file.
        names: The names of the columns.
        read: Streams the rows that aren't empty, and counts what it leaves out.
        headings: Each column's name in the file, and its unit.
        line: The line of a text file that holds the names.
        separator: What separates the cells of a text file.
        rate: The rows per second, if the file states them.
    """

    path: Path
    names: list[str]
    read: Callable[[Report], Batches]
    headings: list[str] = field(default_factory=list)
    line: int | None = None
    separator: str = ""
    rate: float | None = None

    def __post_init__(self) -> None:
        self.headings = self.headings or list(self.names)

    @cached_property
    def first(self) -> list[Cells]:
        """The first batch, from which the kind of each column is judged."""
        for batch in self.batches(Report()):
            return batch
        raise self.error("there are no rows below the header.")

    def batches(self, report: Report) -> Iterator[list[Cells]]:
        """All the rows, about a megabyte at a time."""
        for arrays, lines in self.read(report):
            if len(lines):
                each = zip(arrays, self.names, self.headings, strict=True)
                yield [Cells(values, lines, self.path, *titles) for values, *titles in each]

    def error(self, cause: str) -> RecordingError:
        """An error about the header."""
        return RecordingError.at(self.path, self.line, cause)

    def position(self, name: str) -> int:
        """Where the column `name` is."""
        found = [i for i, each in enumerate(self.names) if columns.key(each) == columns.key(name)]
        if len(found) > 1:
            found = [i for i in found if self.names[i] == name] or found
        if len(found) != 1:
            hint = "Name them with columns=" if found else "If it has another name, pass rename="
            raise self.error(
                f"expected one column {name!r}, found {len(found)} among {self.names}. {hint}."
            )
        return found[0]
