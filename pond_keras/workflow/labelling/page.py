"""The page to label on."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from pond_keras.data.windows import Windows, find_indices
from pond_keras.timeline import signal_plots
from pond_keras.timeline.predictions import Predictions
from pond_keras.timeline.tracks import group_into_tracks
from pond_keras.utils.files import FilePath, check_writable, write_text
from pond_keras.utils.pages import render
from pond_keras.workflow.labelling.choosing import Rows, Survey, choose, to_fill
from pond_keras.workflow.labelling.excerpts import Excerpt
from pond_keras.workflow.tables import to_csv

MOST_STRETCHES = 500


def write_labelling_page(
    model: Any,
    windows: Windows,
    n: int,
    path: FilePath,
    sources: Windows | None = None,
    overwrite: bool = False,
) -> None:
    """Writes `suggestions` as one HTML file to label on, which saves them as a file of intervals.

    Args:
        model: A trained POND or `Adapted`.
        windows: The target, as `read_for` gives it.
        n: How many stretches to ask about, up to 500.
        path: The file to write.
        sources: Labelled windows with an origin, from which to take each class's example. By
            default it is the target's window that the model is surest of.
        overwrite: Whether to replace that file.
    """
    input_paths = windows.input_paths + (() if sources is None else sources.input_paths)
    check_writable(path, overwrite, input_paths=input_paths)
    if n > MOST_STRETCHES:
        raise ValueError(f"Expected at most {MOST_STRETCHES} stretches for a page, got {n}.")
    taught = {} if sources is None else _source_examples(model, sources, windows)
    survey = Survey.of(model, windows)
    rows = choose(model, survey, n)
    excerpts = [Excerpt.of(survey, row) for row in rows]
    envelopes = [signal_plots.compute_envelope(each.track, *each.surroundings) for each in excerpts]
    examples = _target_examples(survey, rows) | taught
    plotter = signal_plots.Plotter(windows, [*envelopes, *examples.values()])

    names, table = list(map(str, model.class_names)), to_fill(windows[rows])
    header, *_ = to_csv(table).splitlines()
    lines = [
        to_csv({name: [cells[i]] for name, cells in table.items()})[len(header) + 1 : -1]
        for i in range(n)
    ]
    # Answers belong to these stretches of this signal, whatever the page's file is called.
    key = hashlib.sha256("".join(lines).encode() + windows.take(rows).tobytes()).hexdigest()
    script = files(__package__).joinpath("labelling.js").read_text(encoding="utf-8")
    page = render(
        __package__,
        "labelling.html",
        names=names,
        stretches=[
            _stretch(each, plotter.create_subplots(signal), names)
            for each, signal in zip(excerpts, envelopes, strict=True)
        ],
        examples={
            i: {"subplots": plotter.create_subplots(signal), "labelled": i in taught}
            for i, signal in examples.items()
        },
        hidden_channels=plotter.omitted_channel_count,
        data={
            "key": f"pond-keras:{key}",
            "filename": Path(path).with_suffix(".csv").name,
            "header": header,
            "rows": lines,
            "classes": names,
        },
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_text(path, page, overwrite)


def _stretch(
    excerpt: Excerpt, subplots: list[signal_plots.Subplot], names: list[Any]
) -> dict[str, Any]:
    track, bouts, around = excerpt.track, excerpt.bouts, excerpt.surroundings
    begin, end = track.start[0], track.end[-1]
    return {
        "excerpt": excerpt,
        "subplots": subplots,
        "around": bouts.render_strip(names, *around),
        "ticks": signal_plots.format_ticks(track, *around, 6),
        "whole": bouts.render_strip(names, begin, end),
        "whole_ticks": signal_plots.format_ticks(track, begin, end, 6),
        "place": ((excerpt.start + excerpt.end) / 2 - begin) / (end - begin),
    }


def _target_examples(survey: Survey, asked: Rows) -> dict[int, signal_plots.Envelope]:
    """Where it can, from another bout than those in question, which would only match itself."""
    elsewhere = ~np.isin(survey.bout, survey.bout[asked])
    merit = _sureness(survey.answers, survey.state) + elsewhere / 4 + (survey.margin >= 0) / 2
    merit[asked] = -1
    return _examples(survey.windows, np.where(survey.unknown, -1, survey.state), merit)


def _source_examples(
    model: Any, sources: Windows, target: Windows
) -> dict[int, signal_plots.Envelope]:
    sources = sources[find_indices(sources.y, model.class_names) >= 0]
    if not len(sources):
        raise ValueError(f"Expected sources with labels among {model.class_names}, got none.")
    theirs, ours = ([name.casefold() for name in each.channels or []] for each in (sources, target))
    if theirs and not set(ours) <= set(theirs):
        raise ValueError(f"Expected sources with the channels {target.channels}, got {theirs}.")
    shared = [theirs.index(name) for name in ours] if theirs and ours else slice(None)
    classes = find_indices(sources.y, model.class_names)
    merit = _sureness(Predictions.from_model(model, sources.with_labels(None)), classes)
    return {i: signal[..., shared] for i, signal in _examples(sources, classes, merit).items()}


def _sureness(answers: Predictions, classes: Any) -> Any:
    support = answers.stack_scores()
    return support[np.arange(len(support)), classes] * (1 - support[:, -1])


def _examples(windows: Windows, classes: Any, merit: Any) -> dict[int, signal_plots.Envelope]:
    """The signal of the best window of each class."""
    found = {}
    for i in np.unique(classes[classes >= 0]).tolist():
        (track,) = group_into_tracks(windows[np.where(classes == i, merit, -np.inf).argmax()])
        found[i] = signal_plots.compute_envelope(track, track.start[0], track.end[0])
    return found
