"""Turns cells into numbers and names."""

import re
import unicodedata
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pond_keras.data.windows import Name
from pond_keras.datasets.recordings.report import Report
from pond_keras.datasets.recordings.sheets import Cells, Sheet
from pond_keras.utils.array_types import Array

MAX_NAMES = 10_000
NO_DOMAIN = ("", "nan")
_NO_NAME = ("", "nan", "na", "n/a", "#n/a")
_NO_NUMBER = pa.array([*_NO_NAME, "null", "none", "-", "?", "inf", "-inf", "infinity"])
# Generous, so that a column of oddly written numbers is refused rather than passed over.
_LIKE_NUMBER = r"^[-+\x{2212}(]?[.,]?\pN[-+\pN\pZ.,eE')]*(\s\S{1,5}|%)?$"


def text(values: Any) -> Any:
    """Any column as text, without spaces, quotes or semicolons around it. A null becomes empty."""
    return pc.utf8_trim(pc.fill_null(values.cast(pa.string()), ""), ' \t\xa0";\x00')


def holds_numbers(cells: Cells) -> bool:
    """Whether most of a column's values look like numbers."""
    kind = cells.values.type
    if not cells.is_plain or pa.types.is_temporal(kind):
        return False
    if pa.types.is_floating(kind):
        return cells.values.null_count < len(cells.values)
    present = _or_null(text(cells.values[:200])).drop_null()
    present = present or _or_null(text(cells.values)).drop_null()[:200]
    return 2 * _count(present, _LIKE_NUMBER) > len(present)


def decimal_mark(sheet: Sheet) -> str:
    """The mark that most numbers at the top of a file have."""
    points = commas = certain = 0
    example = None
    for cells in sheet.first:
        if _is_text(cells.values):
            sample = cells.values[:2000]
            points += _count(sample, r"^\W*\d*\.\d+([eE].\d+)?\s*$")
            if found := _count(sample, r"^\W*\d*,\d+([eE].\d+)?\s*$"):
                commas += found
                certain += found - _count(sample, r"^\W*[1-9]\d{0,2},\d{3}\s*$")
                example = cells
    if example and commas > points and not certain and sheet.separator != ";":
        row = pc.index(pc.match_substring(example.values, ","), True).as_py()
        raise example.error(
            row, "has a decimal or a thousands comma. Pass decimal=',', or save it without."
        )
    return "," if commas > points or (not points and sheet.separator == ";") else "."


def numbers(cells: Cells, decimal: str, dtype: type[np.floating[Any]]) -> Array:
    """A column as floats. A missing value is NaN, and any other text is an error."""
    values, kind = cells.values, pa.from_numpy_dtype(dtype)
    if _is_text(values):
        if decimal == ",":
            # The point may be a thousands mark here, so it must not pass as a decimal one.
            values = pc.replace_substring(pc.replace_substring(values, ".", "_"), ",", ".")
        with suppress(pa.ArrowInvalid):
            return values.cast(kind).to_numpy(zero_copy_only=False)
        values = _or_null(pc.replace_substring(text(values), "\u2212", "-"))
    try:
        return values.cast(kind, safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        row = _first_refused(values, kind)
        other = "." if decimal == "," else ","
        hint = f" with decimal={decimal!r} and no thousands mark"
        raise cells.error(
            row, f"is not a number{hint if other in str(cells.values[row]) else ''}."
        ) from None


def name_key(spelling: str) -> str:
    """What all spellings of one label or domain share. "7" and "7.0" are one; "07" is another."""
    key = " ".join(unicodedata.normalize("NFKC", spelling).split())
    key = re.sub(r"^(-?\d+)[.,]0+$", r"\1", key)
    if re.fullmatch(r"-?\d(\.\d+)?[eE]\+0\d", key) and float(key).is_integer():
        key = str(int(float(key)))  # As np.savetxt writes whole numbers.
    # Single letters keep their case: "a" and "A" are two classes in handwriting data.
    return key if len(key) == 1 else key.casefold().removesuffix(".")


class Names:
    """Numbers the labels, or the domains, of all the files. The code -1 stands for none."""

    def __init__(self, missing: tuple[str, ...] = _NO_NAME) -> None:
        self._missing = missing
        self._codes: dict[str, int] = {}
        self._spellings: list[Counter[str]] = []

    def code(self, spelling: str, count: int = 1) -> int:
        """The code of one name."""
        key = name_key(spelling)
        if key in self._missing:
            return -1
        code = self._codes.setdefault(key, len(self._codes))
        if code == len(self._spellings):
            self._spellings.append(Counter())
        whole = re.fullmatch(r"-?\d+", key)
        self._spellings[code][key if whole else unicodedata.normalize("NFC", spelling)] += count
        return code

    def codes(self, cells: Cells) -> NDArray[np.int16]:
        """The code of each cell."""
        if pa.types.is_nested(cells.values.type):
            raise cells.error(0, "is not a single name.")
        values = cells.values if _is_text(cells.values) else text(cells.values)
        encoded = pc.fill_null(values, "").dictionary_encode()
        rows = encoded.indices.to_numpy()
        codes = []
        spellings = text(encoded.dictionary).to_pylist()
        for spelling, count in zip(spellings, np.bincount(rows).tolist(), strict=True):
            codes.append(self.code(spelling, count))
            if "\n" in spelling or len(self._codes) > MAX_NAMES:
                cause = f"passes the limit of {MAX_NAMES:,} names. Is this the right column?"
                raise cells.error(
                    int(np.argmax(rows == len(codes) - 1)),
                    "runs over a line end. Is a quote left open?" if "\n" in spelling else cause,
                )
        return np.array(codes, np.int16)[rows]

    def name(self, code: int) -> Name:
        """The commonest spelling of a name, as an integer if it is written as one."""
        spelling = self._spellings[code].most_common(1)[0][0]
        return int(spelling) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", spelling) else spelling

    def lookup(self, report: Report) -> Array:
        """The name at each code, and `None` at -1. Notes the spellings that were merged."""
        for code, spellings in enumerate(self._spellings):
            if len(spellings) > 1:
                report.note(f"Read {sorted(spellings)} as {self.name(code)!r}.")
        return np.array([*map(self.name, range(len(self._spellings))), None], dtype=object)


def _is_text(values: Any) -> bool:
    return pa.types.is_string(values.type) or pa.types.is_large_string(values.type)


def _or_null(values: Any) -> Any:
    return pc.if_else(pc.is_in(pc.ascii_lower(values), _NO_NUMBER), None, values)


def _count(values: Any, pattern: str) -> int:
    return pc.match_substring_regex(values, pattern).true_count


def _first_refused(values: Any, kind: Any) -> int:
    """Arrow doesn't say which value it couldn't cast, so this bisects."""
    low, high = 0, len(values)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            values[low:middle].cast(kind, safe=False)
            low = middle
        except pa.ArrowException:
            high = middle
    return low
