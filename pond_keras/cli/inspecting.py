"""`inspect`."""

import shlex
from itertools import starmap
from typing import TYPE_CHECKING, Annotated

import typer

from pond_keras.cli import options as o
from pond_keras.cli.messages import as_flags, printable, show_table

if TYPE_CHECKING:
    from pond_keras.datasets.recordings import DomainSummary, Report


@o.reads_files
def inspect(
    files: o.Files,
    reading: o.LabelledReading,
    window: Annotated[
        float | None, typer.Option(help="Seconds in a window, which may tell the time's unit.")
    ] = None,
    rate: o.Rate = None,
    channels: o.Channels = None,
) -> None:
    """Show what each column is taken for, and each domain's rate, gaps, classes and faults."""
    from pond_keras.datasets.recordings import RecordingError, inspect_recordings

    try:
        found = inspect_recordings(
            files, window=window, rate=rate, channels=o.names(channels), **reading.options()
        )
    except RecordingError as error:
        _show_columns(error.report)
        raise
    _show_columns(found.report)
    typer.echo(printable(f"Channels: {', '.join(found.channels)}"))
    header = ["Domain", "Files", "Seconds", "Hz", "Gaps", "Rows by class"]
    show_table(header, map(_row, found.domains))
    faults = [f"Domain {each.name}: {fault}" for each in found.domains for fault in _faults(each)]
    for line in [*faults, *found.report.remarks()]:
        typer.echo(as_flags(printable(line)))
    if guesses := found.report.guesses:
        flags = " ".join(starmap(_flag, guesses.items()))
        typer.echo(printable(f"To confirm what was guessed, or to change it, pass: {flags}"))


def _show_columns(report: "Report | None") -> None:
    if report and report.columns:
        rows = ([name, *verdict] for name, verdict in report.columns.items())
        show_table(["Column", "Taken for", "Why"], rows)
        typer.echo()


def _flag(name: str, value: str | list[str]) -> str:
    text = value if isinstance(value, str) else ",".join(value)
    return f"--{name.replace('_', '-')} {shlex.quote(text)}"


def _row(domain: "DomainSummary") -> list[object]:
    counts = [*domain.classes.items(), ("no label", domain.unlabelled)]
    return [
        domain.name,
        len(domain.files),
        f"{domain.seconds:,.0f}",
        ", ".join(f"{rate:g}" for rate in domain.rates),
        f"{domain.gaps}, up to {domain.longest_gap:g} s" if domain.gaps else 0,
        "; ".join(f"{name}: {rows:,}" for name, rows in counts if rows),
    ]


def _faults(domain: "DomainSummary") -> list[str]:
    stuck = [f"{name} is stuck for {seconds:,.0f} s." for name, seconds in domain.stuck.items()]
    return stuck + [
        f"{name} is about {factor:.3g} times the other domains'. Check its unit."
        for name, factor in domain.unit_factors.items()
    ]
