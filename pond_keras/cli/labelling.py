"""`suggest`."""

import dataclasses
from pathlib import Path
from typing import Annotated

from typer import Option

from pond_keras import workflow
from pond_keras.cli import options as o
from pond_keras.cli.messages import say
from pond_keras.cli.opening import AnyModel, Profile, open_model
from pond_keras.cli.using import deliver
from pond_keras.utils.files import check_all_writable

_PAGES = (".html", ".htm")


@o.reads_files
def suggest(
    model: AnyModel,
    files: o.Files,
    reading: o.Reading,
    count: Annotated[int, Option("--count", "-n", min=1, help="How many stretches.")] = 10,
    out: Annotated[
        Path | None,
        Option(
            "--out",
            "-o",
            help="A page to label on (.html), tasks for Label Studio (.json), or else CSV.",
            show_default="CSV on the screen",
        ),
    ] = None,
    profile: Profile = None,
    sources: Annotated[
        str | None,
        Option(help="Labelled files, for the page's examples.", show_default="the surest windows"),
    ] = None,
    source_intervals: Annotated[str | None, Option(help="Their labels, as intervals.")] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Ask for the labels that are most worth giving. adapt takes the answers as --intervals."""
    suffix = out.suffix.lower() if out else ""
    if sources is None and source_intervals is not None:
        raise ValueError("--source-intervals needs --sources.")
    if sources is not None and suffix not in _PAGES:
        raise ValueError("--sources gives a page its examples, and needs -o NAME.html.")
    if out:
        from pond_keras.workflow.labelling.label_studio import config_path

        input_paths = [*o.list_input_paths(files), *o.list_input_paths(sources, source_intervals)]
        outputs = [out, config_path(out)] if suffix == ".json" else [out]
        check_all_writable(outputs, overwrite, [model, profile, *input_paths])
    loaded = open_model(model, profile)
    # At adapt's stride, so that each stretch is one of the windows that it will cut.
    windows = reading.read_for(loaded, files, label=False).with_labels(None)
    if out and suffix in _PAGES:
        everyone, examples = dataclasses.replace(reading, only=None), None
        if sources is not None:
            examples = everyone.read_for(loaded, [sources], intervals=source_intervals)
        workflow.write_labelling_page(loaded, windows, count, out, examples, overwrite)
        say(f"Wrote {out}. Open it in a browser, and give what it saves to adapt as --intervals.")
    elif out and suffix == ".json":
        config = workflow.write_label_studio_tasks(loaded, windows, count, out, overwrite)
        say(f"Wrote {out}, and {config}, the labelling config that its project needs.")
    else:
        deliver(workflow.suggestions(loaded, windows, count), out, overwrite)
