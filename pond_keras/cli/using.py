"""`predict` and `export`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pond_keras import workflow
from pond_keras.cli import options as o
from pond_keras.cli.messages import say, watched
from pond_keras.cli.opening import AnyModel, Profile, open_model
from pond_keras.cli.thresholds import ThresholdOptions
from pond_keras.utils.files import check_all_writable, check_writable

if TYPE_CHECKING:
    from pond_keras.data.windows import Windows

CsvOut = Annotated[
    Path | None, Option("--out", "-o", help="The CSV file to write.", show_default="the screen")
]


@o.reads_files
def predict(
    model: AnyModel,
    files: o.Files,
    reading: o.Reading,
    threshold_options: ThresholdOptions,
    out: CsvOut = None,
    profile: Profile = None,
    stride: o.Stride = None,
    every_class: Annotated[
        bool, Option("--every-class", help="Add a column with each class's probability.")
    ] = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Classify recordings: the start, end, class and probability of each window."""
    if out:
        input_paths = [*o.list_input_paths(files), *threshold_options.list_input_paths()]
        check_writable(out, overwrite, input_paths=[model, profile, *input_paths])
    loaded = open_model(model, profile)
    thresholds = threshold_options.resolve_thresholds(loaded, reading, stride)
    windows = reading.read_for(loaded, files, label=False, stride=stride)
    with redirect_stdout(sys.stderr):  # Keras draws its bar where the table may go.
        table = workflow.predictions(loaded, windows, every_class, int(watched()), thresholds)
    deliver(table, out, overwrite)
    if "novelty" in table:
        _advise(loaded, windows, table["novelty"])


def _advise(model: Any, windows: "Windows", novelty: list[float]) -> None:
    if model.is_adapted and model._split_by_mounting(windows)[1]:
        say(
            "Warning: The sensors don't sit or read as they did when the model was adapted. Run "
            "adapt on these files, or use timeline."
        )
    elif not model.is_adapted and (share := sum(n >= 0.5 for n in novelty) / len(novelty)) > 0.5:
        say(
            f"Warning: {share:.0%} of the windows are like nothing that the model was trained on. "
            "If the sensor sits another way or has another unit, run adapt on these files first."
        )


@o.reads_files
def export(
    model: o.ModelFile,
    out: Annotated[Path, Option("--out", "-o", help="Ends in .onnx, or in .tflite for LiteRT.")],
    reading: o.Reading,
    profile: Profile = None,
    check: Annotated[
        str | None, Option(help="Recordings to check the export on.", show_default="noise")
    ] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Export a model to ONNX or LiteRT, and check it. Needs KERAS_BACKEND=tensorflow."""
    if model.suffix.lower() in (".onnx", ".tflite"):
        raise ValueError(f"Expected a .keras model to export, got {model}.")
    input_paths = [model, profile, *o.list_input_paths(check)]
    check_all_writable([out, f"{out}.json"], overwrite, input_paths)
    loaded = open_model(model, profile)
    windows = None if check is None else reading.read_for(loaded, [check], label=False)
    difference = workflow.export(loaded, out, windows, overwrite)
    say(f"Wrote {out} and {out}.json. Its probabilities are within {difference:.1g} of predict's.")


def deliver(table: dict[str, list[Any]], out: Path | None, overwrite: bool) -> None:
    if out is None:
        sys.stdout.write(workflow.to_csv(table))
    else:
        workflow.write_csv(table, out, overwrite)
        say(f"Wrote {out}. Rows: {len(table['file']):,}.")
