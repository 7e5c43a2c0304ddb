"""`evaluate`."""

import dataclasses
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from pond_keras.cli import options as o
from pond_keras.cli.messages import printable, say, show_table, watched
from pond_keras.cli.opening import Profile, open_model
from pond_keras.cli.thresholds import ThresholdOptions
from pond_keras.utils.files import check_writable

if TYPE_CHECKING:
    from pond_keras.evaluation import Assessment

_CLASS_COLUMNS = {"sensitivity": "Sensitivity", "precision": "Precision", "auc": "AUC"}


@o.reads_files
def evaluate(
    model: o.ModelFile,
    files: o.Files,
    reading: o.LabelledReading,
    threshold_options: ThresholdOptions,
    out: Annotated[Path, Option("--out", "-o", help="The page to write.")] = Path("report.html"),
    profile: Profile = None,
    stride: o.Stride = None,
    baseline: Annotated[
        Path | None, Option(help="A model to compare with.", show_default="this one, unadapted")
    ] = None,
    sources: Annotated[
        str | None, Option(help="The training files, to estimate the gain without target labels.")
    ] = None,
    source_intervals: Annotated[str | None, Option(help="Their labels, as intervals.")] = None,
    folds: Annotated[
        int | None,
        Option(min=1, help="Sources to hold out, a training run each.", show_default="all"),
    ] = None,
    fold_labels: Annotated[
        int | None, Option(min=0, help="Labels of each to adapt with.", show_default="as the model")
    ] = None,
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
) -> None:
    """Did it help? Write an HTML report, scored on labels that did not adapt the model."""
    if sources is None and (source_intervals, folds, fold_labels) != (None, None, None):
        raise ValueError("--source-intervals, --folds and --fold-labels need --sources.")
    for path in filter(None, (model, baseline)):
        if path.suffix.lower() in (".onnx", ".tflite"):
            raise ValueError(f"Expected a .keras model to evaluate, got {path}.")
    input_paths = [
        *o.list_input_paths(files, reading.intervals),
        *o.list_input_paths(sources, source_intervals),
        *threshold_options.list_input_paths(),
    ]
    check_writable(out, overwrite, input_paths=[model, profile, baseline, *input_paths])
    from pond_keras import evaluation  # Imports Keras, which other commands do without.

    loaded = open_model(model, profile)
    target = reading.read_for(loaded, files, stride=stride)
    thresholds = threshold_options.resolve_thresholds(loaded, reading, stride)
    baseline_model = open_model(baseline) if baseline else None
    result = evaluation.assess(loaded, target, baseline_model, thresholds=thresholds)
    if sources is not None:
        theirs = dataclasses.replace(reading, only=None, intervals=source_intervals)
        windows = theirs.read_for(loaded, [sources], stride=stride)
        estimate = evaluation.estimate_gain(loaded, windows, fold_labels, folds, seed, watched())
        result = dataclasses.replace(result, estimate=estimate)
    evaluation.write_report(result, out, overwrite)
    for line in [result.verdict, *result.findings, *result.notes]:
        typer.echo(printable(line))
    if result.class_scores:
        _show_class_scores(result)
    say(f"Wrote {out}.")


def _show_class_scores(result: "Assessment") -> None:
    rows = [
        [
            name,
            *("-" if math.isnan(row[key]) else f"{row[key]:.3f}" for key in _CLASS_COLUMNS),
            f"{row['predicted_episodes']:,} / {row['true_episodes']:,}",
            f"{row['predicted_seconds']:,.1f} / {row['true_seconds']:,.1f}",
        ]
        for name, row in result.class_scores.items()
    ]
    show_table(["Class", *_CLASS_COLUMNS.values(), "Episodes", "Seconds"], rows)
    typer.echo("Episodes and seconds are the timeline's / the labels', in the scored windows.")
