"""Reads the regions that were labelled on time series in Label Studio."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from pond_keras.datasets.recordings.containers import sheet_of
from pond_keras.datasets.recordings.delimited import text_below
from pond_keras.datasets.recordings.paths import extension
from pond_keras.datasets.recordings.report import RecordingError
from pond_keras.datasets.recordings.sheets import Sheet

_LABELS = "timeserieslabels"


def is_export(path: Path, encoding: str) -> bool:
    """Whether a file of intervals is JSON, or has the columns that Label Studio adds to a CSV."""
    suffix = extension(path)
    if suffix != ".csv":
        return suffix == ".json"
    with text_below(path, encoding, 0) as file:
        return {"annotation_id", "lead_time"} <= set(re.findall(r"\w+", file.readline(2**16)))


def regions(path: Path, encoding: str) -> list[Sheet]:
    """An export in JSON, JSON-MIN or CSV, as a sheet of intervals for each kind of clock."""
    groups: dict[tuple[Any, ...], list[dict[str, Any]]] = defaultdict(list)
    try:
        for task in _tasks(path, encoding):
            data = task["data"] if isinstance(task.get("data"), dict) else task
            unit = f" ({data['time_unit']})" if data.get("time_unit") else ""
            for region in _regions(task):
                if len(region[_LABELS]) > 1:
                    raise ValueError(f"a region has several labels, {region[_LABELS]}")
                row = {name + unit: str(region[name]) for name in ("start", "end")}
                row |= {"label": str(region[_LABELS][0])} | _keys(data)
                groups[*row, isinstance(region["start"], str)].append(row)
    except RecordingError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"expected a Label Studio export of labelled time series, but met {error!r:.200}."
        raise RecordingError.at(path, None, cause) from error
    return [
        sheet_of(path, [(name, pa.array([row[name] for row in rows])) for name in rows[0]])
        for rows in groups.values()
    ]


def _tasks(path: Path, encoding: str) -> list[dict[str, Any]]:
    with text_below(path, encoding, 0) as file:
        if extension(path) == ".json":
            tasks = json.load(file)
            return tasks if isinstance(tasks, list) else [tasks]
        import pandas as pd

        rows = pd.read_csv(file, dtype=str, keep_default_na=False).to_dict("records")
    return [
        {k: json.loads(v) if f'"{_LABELS}"' in v else v for k, v in row.items()} for row in rows
    ]


def _regions(task: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Those that someone submitted. Predictions and drafts are no labels."""
    if "annotations" in task:
        done = [each for each in task["annotations"] if not each.get("was_cancelled")]
        found = [result.get("value") for each in done for result in each["result"]]
    else:
        found = [one for value in task.values() if isinstance(value, list) for one in value]
    for one in found:
        if isinstance(one, dict) and one.get(_LABELS) and not one.get("instant"):
            yield one


def _keys(data: dict[str, Any]) -> dict[str, str]:
    """Which recording a task shows. Label Studio puts eight digits before an upload's name."""
    keys = {
        name: str(data[name]) for name in ("file", "domain") if data.get(name) not in (None, "")
    }
    links = (
        re.search(r"([0-9a-f]{8}-)?([^/=]+\.[ct]sv)$", v[-300:])
        for v in data.values()
        if isinstance(v, str)
    )
    return next(({"file": link[2]} for link in links if link), {}) | keys
