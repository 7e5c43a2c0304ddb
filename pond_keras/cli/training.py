"""`train`, `adapt` and `tune`."""

import dataclasses
import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from pond_keras import workflow
from pond_keras.cli import options as o
from pond_keras.cli.messages import printable, say, show_table, watched
from pond_keras.cli.opening import AnyModel, open_model
from pond_keras.utils.files import check_writable

if TYPE_CHECKING:
    from pond_keras.data.windows import Windows
    from pond_keras.models import AdaptationModel

ModelOut = Annotated[Path, Option("--out", "-o", help="The .keras file to write.")]


@o.reads_files
def train(
    files: o.Files,
    out: ModelOut,
    window: o.Window,
    reading: o.LabelledReading,
    stride: o.Stride = None,
    rate: o.Rate = None,
    channels: o.Channels = None,
    method: o.Method = "POND",
    settings: o.Settings = None,
    target: Annotated[
        str | None, Option(help="The target's files, for a method that trains beside them.")
    ] = None,
    target_intervals: Annotated[str | None, Option(help="Its labels, as intervals.")] = None,
    keep_labels: o.KeepLabels = None,
    proportions: o.Proportions = None,
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
) -> None:
    """Train a model on labelled recordings of several people or machines."""
    input_paths = [
        *o.list_input_paths(files, reading.intervals),
        *o.list_input_paths(target, target_intervals),
    ]
    check_writable(out, overwrite, ".keras", input_paths)
    if target is None and (target_intervals, keep_labels, proportions) != (None, None, None):
        raise ValueError("--target-intervals, --keep-labels and --proportions need a --target.")
    build, given = o.method_and_settings(method, settings)
    given.setdefault("seed", seed)
    model = build(**given)
    if target is not None and not model.reads:
        raise ValueError(
            f"{build.__name__} reads no target. Drop --target, or choose another --method."
        )
    sources = reading.read(files, window, stride, rate=rate, channels=o.names(channels))
    _describe("Sources", _labelled(sources))
    if len(sources.domain_names) == 1:
        say(
            "Warning: There is one source. Tell people apart with domain=, or {domain} in the path."
        )
    new: Windows | None = None
    if target is not None:
        theirs = dataclasses.replace(reading, only=None, intervals=target_intervals)
        if target_intervals or "labels" not in model.reads:
            theirs = dataclasses.replace(theirs, label="none")
        read = theirs.read([target], window, stride, rate=sources.rate, channels=sources.channels)
        new = _target(workflow.respelled(read, sources.class_names), keep_labels, seed)
    shares = o.parse_class_values(proportions, sources.class_names)
    model.fit(sources, target=new, target_proportions=shares, verbose=1 if watched() else 2)
    _save(model, out, overwrite)
    _show_findings(model)
    say(f"Wrote {out}.")


@o.reads_files
def adapt(
    model: AnyModel,
    files: o.Files,
    out: Annotated[
        Path, Option("--out", "-o", help="A whole model as .keras, or a small profile as .npz.")
    ],
    reading: o.LabelledReading,
    stride: o.Stride = None,
    keep_labels: o.KeepLabels = None,
    proportions: o.Proportions = None,
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
) -> None:
    """Adapt a model to a new person or machine, with a few labels or none."""
    as_profile = out.suffix == ".npz"
    input_paths = [str(model), *o.list_input_paths(files, reading.intervals)]
    check_writable(out, overwrite, ".npz" if as_profile else ".keras", input_paths)
    loaded = open_model(model)
    if not hasattr(loaded, "adapt"):
        raise ValueError(
            f"The {type(loaded).__name__} in {model} can't be adapted after training. Train a "
            "POND, an Adapted or a FineTune, or give train the target's files with target=."
        )
    if not hasattr(loaded, "save_profile" if as_profile else "save"):
        other = ".keras" if as_profile else ".npz"
        raise ValueError(f"This model can't be written as {out.suffix}. End --out in {other}.")
    shares = o.parse_class_values(proportions, loaded.schema.class_names)
    windows = reading.read_for(loaded, files, stride=stride)
    if reading.intervals is not None and not windows.labelled.any():
        raise ValueError(f"The intervals label other domains, but no window of {reading.only}.")
    target = _target(windows, keep_labels, seed)
    loaded.adapt(target, target_proportions=shares, verbose=int(watched()))
    if as_profile:
        loaded.save_profile(out, overwrite)
    else:
        _save(loaded, out, overwrite)
    _show_findings(loaded)
    nearest = getattr(loaded, "nearest_source", None)
    say(f"Wrote {out}." + ("" if nearest is None else f" The nearest source is {nearest}."))


@o.reads_files
def tune(
    files: o.Files,
    window: o.Window,
    reading: o.LabelledReading,
    stride: o.Stride = None,
    rate: o.Rate = None,
    channels: o.Channels = None,
    method: o.Method = "POND",
    settings: o.Settings = None,
    trials: Annotated[int, Option(min=1, help="In all. The first is the defaults.")] = 10,
    folds: Annotated[int, Option(min=1, help="Sources to hold out in each trial.")] = 3,
    fold_labels: Annotated[int, Option(min=0, help="Labels of each to adapt with.")] = 10,
    folder: Annotated[Path, Option(help="Keeps the trials.")] = Path("tuning"),
    seed: o.Seed = 0,
) -> None:
    """Search a method's settings, scored on held-out sources. Run it again to resume."""
    from pond_keras.evaluation import tuning  # Needs an extra.

    build, fixed = o.method_and_settings(method, settings)
    sources = reading.read(files, window, stride, rate=rate, channels=o.names(channels))
    _describe("Sources", _labelled(sources))
    options = {"labels": fold_labels, "folds": folds, "seed": seed} | fixed
    results = tuning.tune(build, sources, folder, trials, watched(), **options)
    show_table(
        ["Macro-F1", "Settings"],
        (
            [f"{score:.3f}", " ".join(f"{k}={v}" for k, v in each.items())]
            for score, each in results
        ),
    )
    best = fixed | results[0].settings
    flags = [part for k, v in best.items() for part in ("--set", f"{k}={json.dumps(v)}")]
    typer.echo(f"Train with: --method {build.__name__} {shlex.join(flags)}")


def _labelled(sources: "Windows") -> "Windows":
    if not sources.labelled.any():
        raise ValueError(
            "No window has a label. Give labels with label= or intervals=, or as {label} in the "
            "path. If they change within a window, lower window= or purity=."
        )
    return sources


def _target(windows: "Windows", keep_labels: int | None, seed: int) -> "Windows":
    if keep_labels is not None:
        windows = windows.keep_labels(keep_labels, seed)
    _describe("Target", windows)
    if len(domains := windows.domain_names) > 1:
        say(f"Warning: The target pools the domains {domains}. To choose one, pass --only.")
    return windows


def _describe(role: str, windows: "Windows") -> None:
    count, length, _ = windows.shape
    say(
        f"{role}: {count:,} windows of {length:,} samples at {windows.rate:g} Hz, "
        f"{windows.labelled.sum():,} labelled. Domains: {len(windows.domain_names)}. "
        f"Classes: {len(windows.class_names)}. Channels: {', '.join(windows.channels or [])}."
    )


def _show_findings(model: object) -> None:
    for sentence in getattr(model, "findings", []):
        typer.echo(printable(sentence))


def _save(model: "AdaptationModel", out: Path, overwrite: bool) -> None:
    check_writable(out, overwrite)  # Again, since a file may have appeared during the training.
    model.save(out)
