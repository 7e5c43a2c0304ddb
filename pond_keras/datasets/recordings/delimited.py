"""Streams a text file of rows. Its cells stay text, so that an id such as "07" survives."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from pond_keras.datasets.recordings.header import Layout, find_layout, plain
from pond_keras.datasets.recordings.paths import opened
from pond_keras.datasets.recordings.report import RecordingError, Report
from pond_keras.datasets.recordings.sheets import Batches, Sheet

_HEAD = 2**17 - 1  # The csv module refuses a longer field.
_BLOCK = 2**20
_BLANK = " \t\n\x00\x1a"


def text_sheet(
    path: Path, encoding: str, skip: int, wanted: Sequence[str], names: list[str]
) -> Sheet:
    """The file below its first `skip` lines. See `find_layout` for the other arguments."""
    with text_below(path, encoding, skip) as file:
        layout = find_layout(path, file.read(_HEAD), skip, wanted, names)
    read = partial(_batches, path, encoding, layout)
    return Sheet(path, layout.names, read, layout.headings, layout.header_line, layout.separator)


@contextmanager
def text_below(path: Path, encoding: str, skip: int) -> Iterator[TextIO]:
    """A file's text after its first `skip` lines."""
    usual = encoding == "utf-8"
    with opened(path) as raw:
        if usual:
            _refuse_binary(path, raw.peek(512)[:512])
        try:
            with io.TextIOWrapper(raw, "utf-8-sig" if usual else encoding) as file:
                for _ in zip(range(skip), file, strict=False):
                    pass
                yield file
        except UnicodeError as error:
            if usual and isinstance(error, UnicodeDecodeError):  # Its header may be text.
                _refuse_binary(path, error.object[error.start :][:512])
            cause = f"not {encoding} text. Save it as UTF-8 CSV, or pass encoding=."
            raise RecordingError.at(path, None, cause) from error


def _refuse_binary(path: Path, data: bytes) -> None:
    data = data.rstrip(b"\0")
    binary = 30 * len(re.findall(rb"[\x00-\x08\x0e-\x19]", data)) > len(data)
    if binary and not data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise RecordingError.at(
            path,
            None,
            "is a binary file of an unknown kind. Export it as CSV, Parquet, WAV, MAT, NPY, "
            "NPZ or EDF, with that extension. If it is text after all, pass encoding=.",
        )


def _batches(path: Path, encoding: str, layout: Layout, report: Report) -> Batches:
    report.drop("lines of titles or units", layout.titles)
    line = layout.data_line
    with text_below(path, encoding, line - 1) as file:
        after = _block(file)
        while block := after:
            after = _block(file)
            if len(block) >= 2 * _BLOCK:
                raise RecordingError.at(path, line, "a line below this passes the limit of 1 MB.")
            block = plain(block, layout.separator, layout.closed)
            if not after.strip(_BLANK):
                block, after = _without_cut_line(block, layout, report), ""
            arrays, lines, line = _parse(block, line, layout) or _mend(path, block, line, layout)
            empty = _empty_rows(arrays)
            if empty.any():
                report.drop("empty rows", empty.sum())
                arrays, lines = [array.filter(pa.array(~empty)) for array in arrays], lines[~empty]
            yield arrays, lines
    pa.default_memory_pool().release_unused()


def _block(file: TextIO) -> str:
    """Whole lines, and if it can, whole quoted cells."""
    block = file.read(_BLOCK) + file.readline(_BLOCK)
    if '"' in block and _count(block.encode(), '"') % 2:
        for _ in range(100):
            block += (line := file.readline(_HEAD))
            if line.count('"') % 2:
                break
    return block


def _without_cut_line(block: str, layout: Layout, report: Report) -> str:
    """Drops a last line with too few cells, or with no end and a shorter last cell than any."""
    text, unfinished = block.rstrip(_BLANK), block[-1] not in '\n"\x00'
    lines = text[-_HEAD:].split("\n")[-2000 if unfinished else -1 :]
    *above, last = csv.reader(lines, delimiter=layout.separator)
    sizes = [(len(row), len(row[-1])) for row in above[1:] if row]
    # A few rows, as in a file of intervals, say nothing about how long a row should be.
    shorter = len(sizes) >= 50 and (len(last), len(last[-1])) < min(sizes)
    if last and (len(last) < layout.least or shorter):
        report.drop("cut-off last lines")
        return text[: text.rfind("\n") + 1]
    return block.rstrip("\x00\x1a")


Parsed = tuple[list[Any], NDArray[np.uint32], int]
"""The columns, each row's line, and the line after the block."""


def _parse(block: str, line: int, layout: Layout) -> Parsed | None:
    """The fast way, for lines that all have one width."""
    width, data = len(layout.names), block.encode()
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, autogenerate_column_names=True
            ),
            pyarrow.csv.ParseOptions(delimiter=layout.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types={f"f{i}": pa.string() for i in range(width)}
            ),
        )
        rows = len(table)
        one_a_line = '"' not in block or rows == _count(data, "\n") + (block[-1] != "\n")
        if layout.least <= table.num_columns <= width and one_a_line:
            arrays = [
                each.chunk(0) if each.num_chunks == 1 else each.combine_chunks()
                for each in table.columns
            ]
            arrays += [pa.repeat("", rows) for _ in range(width - len(arrays))]
            return arrays, np.arange(line, line + rows, dtype=np.uint32), line + rows
    return None


def _mend(path: Path, block: str, line: int, layout: Layout) -> Parsed:
    """The slow way, for rows of several widths and for cells of several lines."""
    width, separator = len(layout.names), layout.separator
    reader = csv.reader(io.StringIO(block), delimiter=separator)
    like_row = re.compile(rf"\n(.*[{separator}]){{{min(width, 9) - 1}}}")
    open_quote = "a quote is left open, and takes in the next rows."
    rows, lines, number = [], [], line
    try:
        for row in reader:
            if line + reader.line_num > number + 1 and any(map(like_row.search, row)):
                raise RecordingError.at(path, number, open_quote)
            misfit = len(row) < layout.least or "".join(row[width:]).strip()
            if misfit and "".join(row).strip(_BLANK):
                cause = f"expected {width} cells, got {len(row)}: {separator.join(row)[:60]!r}."
                raise RecordingError.at(path, number, cause)
            rows.append([""] * width if misfit else (row + [""] * (width - len(row)))[:width])
            lines.append(number)
            number = line + reader.line_num
    except csv.Error:
        raise RecordingError.at(path, number, open_quote) from None
    arrays = [pa.array([row[i] for row in rows], pa.string()) for i in range(width)]
    return arrays, np.array(lines, np.uint32), number


def _count(data: bytes, character: str) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _empty_rows(arrays: list[Any]) -> NDArray[np.bool_]:
    empty = np.ones(len(arrays[0]), bool)
    for array in arrays:
        empty &= pc.binary_length(pc.ascii_trim_whitespace(array)).to_numpy() == 0
        if not empty.any():
            break
    return empty
