"""Finds the separator and the header in the first lines of a text file."""

import csv
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from pond_keras.data import columns
from pond_keras.data.time_columns import UNITS
from pond_keras.datasets.recordings.report import RecordingError

MAX_HEADER_LINE = 100
_ONE_COLUMN = "\x1f"
# The comma comes late because it may be the decimal mark, and the space because names hold some.
_SEPARATORS = f"\t;|, {_ONE_COLUMN}"
_VALUE = re.compile(r"\W*\d[^a-z]*(e[-+]?\d+)?|.*\d:\d\d.*|nan|n/?a|null", re.IGNORECASE)
_UNIT = re.compile(r"|[(\[].*|.*[/°%].*|[mnuµ]?[sgvt]|sec|deg|dps|units?|-", re.IGNORECASE)


class NoHeaderError(RecordingError):
    """Rows of numbers that nothing names, or not as many as there are names."""

    widths: range


@dataclass(frozen=True)
class Layout:
    """How a text file is laid out. Lines count from 1.

    Attributes:
        separator: What lies between cells.
        closed: Whether a semicolon closes each row.
        names: The names of the columns.
        headings: Each column's name in the file, and its unit in brackets.
        least: The cells that a row must have. It may leave out the others, which are last.
        header_line: The line of the names, if they are in the file.
        data_line: The first line of samples.
        titles: How many other lines lie above that.
    """

    separator: str
    closed: bool
    names: list[str]
    headings: list[str]
    least: int
    header_line: int | None
    data_line: int
    titles: int


def plain(text: str, separator: str, closed: bool) -> str:
    """Lines as a CSV parser takes them: with no closing semicolon, and no run of spaces."""
    if closed:
        text = re.sub(r";[ \t]*(\n|$|(?=\d))", "\n", text)
    if separator == " " and (text[:1] == " " or any(s in text for s in ("  ", "\t", " \n", "\n "))):
        text = "\n".join([" ".join(line.split()) for line in text.split("\n")])
    return text


def find_layout(
    path: Path, text: str, skipped: int, wanted: Sequence[str], given: list[str]
) -> Layout:
    """The layout of a file.

    Args:
        path: The file.
        text: Its start, after the `skipped` lines.
        skipped: How many those are.
        wanted: Names that its header should have.
        given: The names of its columns, in place of a header, if there are any.
    """
    if not text.strip():
        cause = f"nothing is left after skip_rows={skipped}." if skipped else "the file is empty."
        raise RecordingError.at(path, None, cause)
    lines = [line.rstrip(" ") for line in text.split("\n")[: 3 * MAX_HEADER_LINE]]
    with_semicolon = [line for line in lines if ";" in line]
    closed = all(line.endswith(";") for line in with_semicolon)
    closed &= 2 * sum(line.count(";") == 1 for line in with_semicolon) > sum(map(bool, lines))
    lines = [line.removesuffix(";") for line in lines] if closed else lines
    nameless: _Grid | None = None
    for separator in (each for each in _SEPARATORS if each in text or each == _ONE_COLUMN):
        grid = _Grid(_split(lines, skipped + 1, separator), separator)
        if not grid.is_table() or (nameless and not grid.may_replace(nameless)):
            continue
        if given and grid.filled <= len(given) <= grid.widest:
            above = [n for n in (grid.start - 2, grid.start - 1) if n in grid.rows]
            above = [n for n in above if len(grid.rows[n]) == grid.width]
            return grid.layout(closed, given, above, None, grid.start)
        if not given and (header := _header(path, grid, wanted)):
            above, names = [header, *grid.units_below(header)], _filled(grid.rows[header])
            names[0] = names[0].removeprefix("# ")  # As np.savetxt writes a header.
            return grid.layout(closed, names, above, header, above[-1] + 1)
        nameless = nameless or grid
    if nameless:
        width = nameless.filled
        cause = (
            f"expected {len(given)} cells, for {given}, got {width}. Name every column in "
            "columns=, and those to ignore '_'."
            if given
            else f"found no header: no line above this names every column. Give its {width} "
            "columns their names with columns=, and pass over other lines with skip_rows=."
        )
        error = NoHeaderError.at(path, nameless.start, cause)
        error.widths = range(width, nameless.widest + 1)
        raise error
    raise RecordingError.at(
        path,
        skipped + 1,
        "expected rows of numbers, separated by commas, semicolons, tabs or spaces, within "
        f"{MAX_HEADER_LINE} lines. Got {lines[0][:60]!r}. If they come later, pass skip_rows=.",
    )


def _split(lines: list[str], first: int, separator: str) -> dict[int, list[str]]:
    """The cells of each line that has some."""
    if separator == " ":  # "# Time (s)" is one name.
        lines = [re.sub(r"^[#%] | (?=[(\[])", "", " ".join(line.split())) for line in lines]
    return {
        number: [cell.strip() for cell in cells]
        for number, line in enumerate(lines, first)
        for cells in csv.reader([line], delimiter=separator, skipinitialspace=True)
        if "".join(cells).strip()
    }


class _Grid:
    """The first lines of a file, split at one separator.

    Attributes:
        rows: The cells of each line that has some.
        valued: The lines that have a number or a time.
        width: The cells that most of those have.
        data: The lines that have that many.
        numeric: The columns of numbers or times.
        start: The first line that is like a sample.
        filled: The most cells that `data` has, without empty ones at the end.
        widest: The most cells that any line from `start` on has.
    """

    def __init__(self, rows: dict[int, list[str]], separator: str) -> None:
        self.rows, self.separator = rows, separator
        self.valued = [number for number, row in rows.items() if any(map(_VALUE.fullmatch, row))]
        # Counted from the end, so that in a tie the table wins over its title.
        self.width = statistics.mode([len(rows[n]) for n in self.valued[::-1]] or [0])
        self.data = [number for number in self.valued if len(rows[number]) == self.width]
        cells = zip(*(rows[number] for number in self.data[-100:]), strict=True)
        self.numeric = [i for i, column in enumerate(cells) if _share(column) >= 0.9] or [0]
        self.start = next(filter(self._is_sample, self.valued), min(self.data, default=0))
        self.filled = max((len(_filled(rows[number])) for number in self.data), default=0)
        self.widest = max((len(row) for n, row in rows.items() if n >= self.start), default=0)

    def is_table(self) -> bool:
        """Whether this is the file's separator, rather than one that only a title has."""
        if not self.data or 3 * len(self.valued) < sum(n >= self.start for n in self.rows):
            return False
        if self.filled == 1 and re.search(r"[\t;|]|[,.].*,", self.rows[self.data[-1]][0]):
            return False
        return self.width > 1 or self.separator == _ONE_COLUMN

    def may_replace(self, other: "_Grid") -> bool:
        """Whether it reads the same lines, whose commas may have been decimal marks."""
        return other.start in self.data and (self.width > 1 or other.separator == ",")

    def units_below(self, header: int) -> list[int]:
        """Only rows of units may lie between the header and the data. Any other is a fault."""
        below = [number for number in self.rows if header < number < self.data[-1]][:3]
        texts = (n for n in below if n not in self.valued and len(self.rows[n]) > self.numeric[-1])
        return [a for a, b in zip(below, texts, strict=False) if a == b]

    def layout(
        self, closed: bool, names: list[str], above: list[int], header: int | None, start: int
    ) -> Layout:
        """The layout, given the lines `above` the data that have its names and units."""
        names = names + [""] * (self.width - len(names))
        headings = [
            _heading([self.rows[number][i] for number in above if self.rows[number][i:]])
            for i in range(len(names))
        ]
        titles = sum(number < start for number in self.rows) - bool(header)
        marks = [columns.is_usual(n, "label") or columns.is_like(n, "status flag") for n in names]
        least = 1 + max((i for i in self.numeric if not marks[i]), default=0)
        return Layout(self.separator, closed, names, headings, least, header, start, titles)

    def _is_sample(self, number: int) -> bool:
        """Whether a line has mostly numbers, and no words, in the columns of numbers."""
        row = self.rows[number]
        cells = [row[i] for i in self.numeric if row[i:] and row[i]]
        return 2 * len(cells) > len(self.numeric) and _share(cells) == 1


def _header(path: Path, grid: _Grid, wanted: Sequence[str]) -> int | None:
    """The line that is most like a header: one with the wanted names, next to the data."""
    rows, data, keys = grid.rows, grid.data, set(map(columns.key, wanted))
    below, needed = dict(pairwise(rows)), len(_filled(rows[data[-1]]))
    scores = {}
    for number, row in rows.items():
        if number >= min(min(rows) + MAX_HEADER_LINE, data[-1]):
            break
        names = {name for name in row if name and not _VALUE.fullmatch(name)}
        asked = sum(columns.key(name) in keys for name in names)
        familiar = asked + sum(map(columns.is_usual, names))
        if len(row) < needed or not (asked or 2 * sum(map(bool, row)) >= needed):
            continue
        # Rows may leave out their last cells, so a header can be wider. So can a title.
        exact = len(_filled(row)) <= grid.width
        likely = familiar or any(columns.is_like(name, "axis") for name in names)
        if not (exact or len(row) == grid.widest or (likely and grid.separator != " ")):
            continue
        # A row of samples has words too, such as the label "run", but not above numbers.
        heads = number not in data or any(row[i] in names for i in grid.numeric)
        if heads and names and (familiar or not any(map(_VALUE.fullmatch, row))):
            is_text = number not in data or familiar > 1
            attached = number + 1 in rows or below[number] in data
            snug = exact or below[number] >= data[0] or any(map(_is_unit, rows[below[number]]))
            scores[number] = (is_text, asked, attached, snug, len(set(row) - {""}), familiar)
    best = max(scores, key=lambda number: scores[number], default=None)
    if best is None or (grid.width == 1 and re.search(r"[\t;|,]", rows[best][0])):
        return None
    rivals = [n for n in scores if scores[n] == scores[best] and rows[n] != rows[best]]
    after = below[best]
    if after in scores and after not in data and not scores[best][1]:
        # Either a header above its units, or a title above the header.
        is_units = any(map(_is_unit, rows[after])) or len(set(rows[after])) < len(rows[after])
        rivals = [n for n in rivals if n != after] if is_units else [after]
    if rivals:
        cause = f"this or line {rivals[0]} could be the header. Pass channels= or skip_rows=."
        raise RecordingError.at(path, best, cause)
    return best


def _is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell) or (cell.isalpha() and columns.unit_in(cell) in UNITS))


def _heading(cells: list[str]) -> str:
    """A name and the cells below it, of which a unit of time, or else a single one, is its unit."""
    name, *below = cells or [""]
    units = [cell for cell in below if len(below) == 1 or columns.unit_in(cell)]
    return f"{name} ({units[0].strip('()[]')})" if units and units[0] else name


def _share(cells: Sequence[str]) -> float:
    return sum(bool(_VALUE.fullmatch(cell)) for cell in cells) / len(cells)


def _filled(row: list[str]) -> list[str]:
    """A row without the empty cells at its end."""
    return row[:] if row[-1] else row[: max(i for i, cell in enumerate(row, 1) if cell)]
