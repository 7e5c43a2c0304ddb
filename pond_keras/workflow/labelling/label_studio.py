"""The suggested stretches as tasks for Label Studio, whose export `intervals=` reads."""

import json
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from pond_keras.data.windows import Windows
from pond_keras.timeline.tracks import Times, get_clock_type
from pond_keras.utils.files import FilePath, check_writable, writing_all
from pond_keras.utils.pages import UNKNOWN, colour
from pond_keras.workflow.labelling.choosing import Survey, choose
from pond_keras.workflow.labelling.excerpts import Excerpt

_OTHER = "other"
_DATES = {"local": "%Y-%m-%dT%H:%M:%S.%L", "utc": "%Y-%m-%dT%H:%M:%S.%LZ"}


def write_label_studio_tasks(
    model: Any, windows: Windows, n: int, path: FilePath, overwrite: bool = False
) -> Path:
    """Writes `suggestions` as Label Studio tasks, and beside them their labelling config.

    A task holds a stretch's signal with its surroundings, on the recording's clock, and the
    stretch as a predicted region. Where the model knows no class for it, that is `other`.

    Args:
        model: A trained POND or `Adapted`.
        windows: The target, as `read_for` gives it.
        n: How many stretches to ask about.
        path: The file to write, which ends in `.json`.
        overwrite: Whether to replace the two files.

    Returns:
        The config's path, which ends in `.xml`.
    """
    check_writable(path, overwrite, ".json", windows.input_paths)
    check_writable(config := config_path(path), overwrite, input_paths=windows.input_paths)
    survey, names = Survey.of(model, windows), list(map(str, model.class_names))
    names.append(next((name for name in names if name.casefold() == _OTHER), _OTHER))
    tasks = [_task(Excerpt.of(survey, row), names) for row in choose(model, survey, n)]
    with writing_all([path, config], overwrite) as (tasks_file, config_file):
        tasks_file.write_text(json.dumps(tasks), encoding="utf-8")
        config_file.write_text(_config(windows, names), encoding="utf-8")
    return config


def config_path(tasks: FilePath) -> Path:
    """Where the config of a file of tasks goes."""
    return Path(tasks).with_suffix(".xml")


def _task(excerpt: Excerpt, names: list[str]) -> dict[str, Any]:
    track, kind = excerpt.track, get_clock_type(excerpt.track.windows)
    times, x = map(np.concatenate, zip(*track.iterate_samples(*excerpt.surroundings), strict=True))
    # Numbered, because Label Studio reads a column's name in lower case, or as an index.
    channels = {f"channel{i}": values.tolist() for i, values in enumerate(_short(x).T)}
    data = {
        "file": track.file,
        "domain": str(track.domain),
        "title": f"{excerpt.when}, {excerpt.where}",
        "series": {"time": _written(times, kind), **channels},
    }
    edges = np.array([excerpt.start, excerpt.end])
    if kind in _DATES:
        # Its dates stop at milliseconds, and the region must still cover the whole window.
        micros = np.rint(edges * 1e6)
        edges = np.array([np.floor(micros[0] / 1e3), np.ceil(micros[1] / 1e3)]) / 1e3
    start, end = _written(edges, kind)
    label = names[excerpt.guess]
    value = {"start": start, "end": end, "instant": False, "timeserieslabels": [label]}
    region = {"from_name": "label", "to_name": "signal", "type": "timeserieslabels", "value": value}
    return {
        "data": data if kind in _DATES else data | {"time_unit": "s"},
        "predictions": [{"model_version": "pond-keras", "result": [region]}],
    }


def _short(x: Any) -> Any:
    """Float32 samples, as the float64 values that take the fewest digits to write."""
    return x.astype(str).astype(float)


def _written(times: Times, kind: str) -> list[Any]:
    if kind not in _DATES:
        return times.round(6).tolist()
    dates = np.rint(times * 1e3).astype(np.int64).astype("datetime64[ms]")
    return np.datetime_as_string(dates, timezone="UTC" if kind == "utc" else "naive").tolist()


def _config(windows: Windows, names: list[str]) -> str:
    add, view = ElementTree.SubElement, ElementTree.Element("View")
    add(view, "Header", value="$title")
    labels = add(view, "TimeSeriesLabels", name="label", toName="signal")
    for i, name in enumerate(dict.fromkeys(names)):
        add(labels, "Label", value=name, background=colour(i) if i < len(names) - 1 else UNKNOWN)
    clock = {"timeDisplayFormat": ".2f"}
    if (kind := get_clock_type(windows)) in _DATES:
        clock = {"timeFormat": _DATES[kind], "timeDisplayFormat": "%H:%M:%S"}
    series = {"value": "$series", "valueType": "json", "timeColumn": "time"}
    signal = add(view, "TimeSeries", series | clock, name="signal", overviewWidth="100%")
    for i, name in enumerate(windows.channels or map(str, range(windows.shape[2]))):
        add(signal, "Channel", column=f"channel{i}", legend=name, height="80")
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"
