"""`timeline`."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

from typer import Option

from pond_keras.cli import options as o
from pond_keras.cli.messages import say
from pond_keras.cli.opening import AnyModel, Profile, open_model
from pond_keras.cli.thresholds import ThresholdOptions
from pond_keras.utils.extras import require
from pond_keras.utils.files import check_all_writable

if TYPE_CHECKING:
    from pond_keras.data.schema import Schema
    from pond_keras.workflow.study_person import Person

Out = Annotated[
    Path | None,
    Option(
        "--out",
        "-o",
        help="NAME.csv gets the bouts, and NAME.minutes.csv each day's minutes. "
        "NAME.html gets a picture of the days, beside those two.",
        show_default="the bouts on the screen",
    ),
]
Timezone = Annotated[
    str | None,
    Option(help="Where days end, as in Europe/Berlin.", show_default="the files' own, or UTC"),
]


@o.reads_files
def timeline(
    model: AnyModel,
    files: o.Files,
    reading: o.Reading,
    threshold_options: ThresholdOptions,
    out: Out = None,
    profile: Profile = None,
    stride: o.Stride = None,
    timezone: Timezone = None,
    processes: Annotated[int, Option(min=1, help="People to work on at once.")] = 1,
    cluster: Annotated[
        str | None, Option(help="A Dask scheduler, whose workers see the same files.")
    ] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Adapt to each person, and write their bouts and daily minutes. Run it again to resume."""
    require("pandas", "recordings")
    from pond_keras.utils import workers
    from pond_keras.workflow import study_outputs
    from pond_keras.workflow.adapting import predict_per_domain
    from pond_keras.workflow.study import ModelFiles, Study

    paths, zone = _outputs(out), _zone(timezone)
    input_paths = [*o.list_input_paths(files), *threshold_options.list_input_paths()]
    check_all_writable(paths, overwrite, [model, profile, *input_paths])
    workers.prepare(processes, cluster)
    source = ModelFiles(open_model, model, profile)
    loaded = source.open()
    _check_stride(stride, loaded.schema)
    predict = partial(predict_per_domain, loaded)
    thresholds = threshold_options.resolve_thresholds(loaded, reading, stride, predict)
    # Hidden, or it would be read as recordings if it lay among them.
    folder = out and out.with_name(f".{out.stem}.progress")
    study = Study(source, files, reading.options() | {"stride": stride}, folder, thresholds)
    if getattr(loaded, "is_adapted", False) and len(study.files) > 1:
        say(
            f"Warning: This model is adapted to one person, and is used on all "
            f"{len(study.files)}. An unadapted one would be adapted to each."
        )
    if done := len(study.done):
        say(f"Resuming from {folder}. People done: {done:,} of {len(study.files):,}.")
    people = study.run(processes, cluster)
    for person in people:
        _tell(person, len(people) > 1, unheard=cluster is not None)
    if out is None:
        sys.stdout.writelines(study_outputs.bouts_csv(people))
        say("For each day's minutes, pass --out NAME.csv. For a picture too, --out NAME.html.")
        return
    study_outputs.write(people, zone, paths, overwrite)
    study.forget()
    bouts = sum(len(person.bouts) for person in people)
    say(f"Wrote {', '.join(map(str, paths))}. People: {len(people):,}. Bouts: {bouts:,}.")


def _outputs(out: Path | None) -> list[Path]:
    """The files of the bouts, the minutes and the picture."""
    if out is None:
        return []
    if out.suffix.lower() == ".csv":
        return [out, out.with_suffix(".minutes.csv")]
    if out.suffix.lower() == ".html":
        return [*_outputs(out.with_suffix(".csv")), out]
    raise ValueError(f"Expected an --out that ends in .csv or .html, got {out}.")


def _check_stride(stride: float | None, schema: "Schema") -> None:
    if stride and schema.rate and round(stride * schema.rate) > schema.length:
        raise ValueError(
            f"Expected a --stride of at most a window, {schema.length / schema.rate:g} s, got "
            f"{stride:g}. The minutes would lack the time between windows."
        )


def _zone(name: str | None) -> ZoneInfo | None:
    try:
        return None if name is None else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"Expected a --timezone such as Europe/Berlin, got {name!r}.") from None


def _tell(person: "Person", named: bool, unheard: bool) -> None:
    """Says what adapting found, and the reader's warnings if a cluster logged them."""
    for sentence in person.findings + (person.remarks if unheard else []):
        say(f"{person.name}: {sentence}" if named else sentence)
