"""An assessment as one HTML page that needs no other file, and runs no script."""

from typing import Any

import numpy as np

from pond_keras.data.origin import Origin
from pond_keras.data.windows import Windows
from pond_keras.evaluation.reporting.assessment import Assessment
from pond_keras.timeline import signal_plots
from pond_keras.timeline.tracks import Spans, Track, group_bouts_by_track, group_into_tracks
from pond_keras.utils.files import FilePath, write_text
from pond_keras.utils.pages import render

_MOST_RECORDINGS = 24


def write_report(assessment: Assessment, path: FilePath, overwrite: bool = False) -> None:
    """Writes the verdict, findings, scores, signal, timeline and nearest sources as HTML."""
    windows, names = assessment.windows, assessment.class_names
    timed = windows.origin is not None
    recordings = group_into_tracks(windows if timed else _in_a_row(windows))
    shown = recordings[:_MOST_RECORDINGS]
    classes = {"Labels": assessment.true}
    for key, title in (("unadapted", "Unadapted"), ("model", "This model")):
        if key in assessment.probabilities:
            classes[title] = assessment.answers(key)
    strips = [
        {title: track.create_spans(each) for title, each in classes.items()} for track in shown
    ]
    if assessment.timeline is not None:
        for own, bouts in zip(
            strips, group_bouts_by_track(shown, assessment.timeline, names), strict=True
        ):
            own["Timeline"] = bouts
    envelopes = [
        signal_plots.compute_envelope(track, track.start[0], track.end[-1]) for track in shown
    ]
    plotter = signal_plots.Plotter(windows, envelopes)
    page = render(
        __package__,
        "report.html",
        it=assessment,
        scores=assessment.scores,
        shown=[
            _recording(track, names, own, timed) | {"subplots": plotter.create_subplots(envelope)}
            for track, own, envelope in zip(shown, strips, envelopes, strict=True)
        ],
        recordings=len(recordings),
        hidden_channels=plotter.omitted_channel_count,
    )
    source_paths = assessment.estimate.input_paths if assessment.estimate else ()
    write_text(path, page, overwrite, windows.input_paths + source_paths)


def _recording(
    track: Track, names: list[Any], strips: dict[str, Spans], timed: bool
) -> dict[str, Any]:
    span = track.start[0], track.end[-1]
    drawn = {
        title: each.render_strip(names, *span) for title, each in strips.items() if len(each.start)
    }
    ticks = (
        signal_plots.format_ticks(track, *span, 5)
        if timed
        else ["0", f"{len(track.rows):,}\N{NO-BREAK SPACE}windows"]
    )
    return {"track": track, "strips": drawn, "ticks": ticks}


def _in_a_row(windows: Windows) -> Windows:
    """Windows that know no time, laid end to end within each domain."""
    laid, place = windows[:], np.zeros(len(windows))
    for name in windows.domain_names:
        own = windows.domain.astype(str) == str(name)
        place[own] = np.arange(own.sum())
    laid.origin = Origin(np.full(len(windows), ""), place, place + 1)
    return laid
