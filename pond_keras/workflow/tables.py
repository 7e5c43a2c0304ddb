"""Tables with a row per window, and their CSV form."""

import csv
import io
from typing import Any

import numpy as np

from pond_keras.data.thresholds import Thresholds, apply_thresholds
from pond_keras.data.windows import Windows
from pond_keras.timeline.tracks import get_clock_type
from pond_keras.utils.files import FilePath, write_text

Columns = dict[str, list[Any]]
"""Columns by name, as `pandas.DataFrame` takes them."""

_FORMULA = ("=", "+", "-", "@")


class _WindowTable(dict[str, list[Any]]):
    """`Columns` that keep the `input_paths` of their windows, for `write_csv`."""

    input_paths: tuple[str, ...] = ()


def predictions(
    model: Any,
    windows: Windows,
    every_class: bool = False,
    verbose: int = 0,
    thresholds: Thresholds | None = None,
) -> Columns:
    """Each window's file, domain, start and end, its likeliest class, and that one's probability.

    A model that knows when a window is of none of its classes adds its `novelty`.
    With `every_class`, a column `p_<class>` follows for each class. `thresholds` are as for
    `classify`.
    """
    table = places(windows)
    # POND's paper preset, and its files of format 1, keep nothing to judge novelty by.
    if hasattr(model, "recognize") and model.source_statistics.signal is not None:
        probabilities, novelty = model.recognize(windows, verbose=verbose)
    else:
        probabilities, novelty = model.predict(windows, verbose=verbose), None
    names, rounded = model.class_names, probabilities.astype(float).round(4)
    indices = apply_thresholds(probabilities, names, thresholds).argmax(axis=1)
    table["class"] = [names[i] for i in indices]
    table["probability"] = rounded[np.arange(len(indices)), indices].tolist()
    if novelty is not None:
        table["novelty"] = novelty.astype(float).round(4).tolist()
    if every_class:
        table |= {f"p_{name}": rounded[:, i].tolist() for i, name in enumerate(names)}
    return table


def places(windows: Windows) -> Columns:
    """Each window's file, domain, start and end."""
    if (origin := windows.origin) is None:
        raise ValueError("Expected windows that know their file and time, as read ones do.")
    table = _WindowTable(file=origin.file.tolist(), domain=windows.domain.tolist())
    table.input_paths, kind = windows.input_paths, get_clock_type(windows)
    for name, times in (("start", origin.start), ("end", origin.end)):
        if kind == "seconds":
            table[f"{name}_s"] = times.tolist()
        else:
            table[name] = np.datetime_as_string(
                times, timezone="UTC" if kind == "utc" else "naive"
            ).tolist()
    return table


def to_csv(table: Columns) -> str:
    """The table as CSV. Text that a spreadsheet would run as a formula gets a leading `'`."""
    text = io.StringIO()
    rows = [table, *zip(*table.values(), strict=True)]
    csv.writer(text).writerows(map(_inert, row) for row in rows)
    return text.getvalue().replace("\r\n", "\n")


def write_csv(table: Columns, path: FilePath, overwrite: bool = False) -> None:
    """Writes `to_csv(table)`, whole or not at all, and never over one of the table's inputs."""
    named = {name for name in table.get("file", ()) if isinstance(name, str)}
    write_text(path, to_csv(table), overwrite, named.union(getattr(table, "input_paths", ())))


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA) else cell
