"""Reads files the way a model's training data was read."""

import logging
import math
from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np

from pond_keras.data.schema import Schema
from pond_keras.data.windows import Name, Windows
from pond_keras.datasets.recordings import RecordedWindows
from pond_keras.datasets.recordings.inspection import accelerometers, gravity_factor
from pond_keras.datasets.recordings.options import Options, Paths
from pond_keras.datasets.recordings.reader import read

_log = logging.getLogger(__name__)


class Trained(Protocol):
    """A Keras model of the zoo, or a `runtime.Classifier`."""

    @property
    def schema(self) -> Schema: ...

    @property
    def class_names(self) -> list[Name]: ...


def read_for(model: Trained, path: Paths, **options: Any) -> RecordedWindows:
    """Reads recordings with the model's channels, rate and window.

    Labels take the model's spelling, and those that it lacks stay as they are. A file with no time
    column gets a warning.

    For a model with a working `novelty`, the files may lack some channels, and the windows have the
    others. Any other model needs them all. It can't find a sensor's unit by adapting either, so it
    gets a warning for an accelerometer that seems to be in another than the training data's.

    Args:
        model: One that was trained on windows with channel names and a rate.
        path: As for `datasets.read_recordings`.
        **options: Its other options. `stride` is half a window by default.
    """
    schema = model.schema
    if schema.channels is None or schema.rate is None:
        raise ValueError(
            "This model was trained on windows with no channel names or no rate, so files can't "
            "be matched to it. Give both to the Windows that it trains on."
        )
    if options.get("stride") is None:
        options["stride"] = half_window(model)
    # The paper's presets and older files keep too little of the sources' signal to be flexible.
    summary = getattr(model, "source_statistics", None)
    flexible = hasattr(model, "novelty") and (summary is None or summary.signal is not None)
    fitting = Options(
        window=schema.length / schema.rate,
        rate=schema.rate,
        channels=schema.channels,
        partial=flexible,
        **options,
    )
    windows = read(path, fitting)
    if "none" in windows.report.clocks and options.get("time") is None:
        _log.warning(
            f"Found no time column, so took the rows to be at the model's {schema.rate:g} Hz. "
            "Name one with time=, or confirm with time=False."
        )
    if hasattr(model, "scaling") and not flexible:
        _check_units(model, windows)
    return respelled(windows, model.class_names)


def half_window(model: Trained) -> float:
    """The default stride, in seconds."""
    return math.ceil(model.schema.length / 2) / (model.schema.rate or 1)


def respelled[W: Windows](windows: W, class_names: list[Name]) -> W:
    """Gives "Walk" the spelling "walk" if that is a class, as one reading of both would have."""
    spelling = spellings(windows.class_names, class_names)
    return windows.with_labels([spelling.get(label) for label in windows.y.tolist()])


def spellings(names: Iterable[Name], class_names: list[Name]) -> dict[Name, Name]:
    """The class that each name stands for, or else that name."""
    from pond_keras.datasets.recordings.cells import name_key  # Needs the extra.

    known = {name_key(str(name)): name for name in class_names}
    return {name: known.get(name_key(str(name)), name) for name in names}


def _check_units(model: Any, windows: Windows) -> None:
    mean, scale = np.asarray(model.scaling.mean), np.asarray(model.scaling.scale)
    trained = np.ravel(mean**2 + scale**2)
    squares = sum(np.square(x, dtype=float).mean(axis=1).sum(axis=0) for x in windows.chunks())
    seen, channels = np.asarray(squares) / len(windows), windows.channels or []
    for axes in accelerometers(channels):
        if factor := gravity_factor(math.sqrt(seen[axes].sum()), math.sqrt(trained[axes].sum())):
            _log.warning(
                f"{', '.join(channels[i] for i in axes)}: about {factor:.3g} times as large as in "
                "the training data. Is one in g, and the other in m/s²?"
            )
