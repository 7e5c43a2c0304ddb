"""`pond-keras benchmark`."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import pond_keras
from pond_keras import evaluation
from pond_keras.utils.extras import require
from pond_keras.utils.files import check_writable, writing

# Each analysis's function in `evaluation.analyses`, and its plot.
_ANALYSES = {
    "ablation": ("ablation", "methods"),
    "source-count": ("source_count", "source_count"),
    "discrimination": ("source_discrimination", "source_discrimination"),
    "calda-variants": ("calda_variants", "methods"),
    "weak-supervision": ("weak_supervision", "weak_supervision"),
}
_NAMES = ", ".join(_ANALYSES)
_SUITES = ("full", "small", "dev", "leave-one-out")
_ADATIME_FOLDERS = {"ssc": "eeg", "mfd": "fd"}
_PICTURES = (".png", ".svg", ".pdf")


def benchmark(
    method: Annotated[
        list[str] | None,
        Option("--method", "-m", help="POND, or \"POND(preset='paper', moe=False)\". Repeatable."),
    ] = None,
    dataset: Annotated[
        list[str] | None,
        Option(
            "--dataset",
            "-d",
            help="A public one, an .npz file, or one of --suites. Repeatable.",
            show_default="watch, or all of --suites",
        ),
    ] = None,
    data_dir: Annotated[
        Path | None, Option(help="The data set's folder, or one with a subfolder for each.")
    ] = None,
    suite: Annotated[str, Option(help=f"One of {', '.join(_SUITES)}.")] = "full",
    suites: Annotated[
        Path | None, Option(help="A JSON file that lists .npz files, their sources and targets.")
    ] = None,
    pair: Annotated[
        list[str] | None, Option(help="SOURCES:TARGETS, as in 1-5:6,7, instead of a suite.")
    ] = None,
    labels: Annotated[
        str | None, Option(help="Budgets of target labels, as in 0,10.", show_default="0")
    ] = None,
    seeds: Annotated[str, Option(help="As in 0-2.")] = "0",
    proportion_noise: Annotated[
        str | None, Option(help="Gives class proportions: 0 is true, 1 random. As in none,0,0.2.")
    ] = None,
    pooled: Annotated[
        bool, Option("--pooled", help="Score all the targets' test windows as one set.")
    ] = False,
    analysis: Annotated[str | None, Option(help=f"One of the papers': {_NAMES}.")] = None,
    out: Annotated[
        Path, Option("--out", "-o", help="Results are appended here, and not run again.")
    ] = Path("results.jsonl"),
    plot: Annotated[Path | None, Option(help="Draw the results as PNG, SVG or PDF.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the plot.")] = False,
    processes: Annotated[int, Option(help="Local processes to run on.")] = 1,
    cluster: Annotated[str | None, Option(help="A Dask scheduler's address.")] = None,
) -> None:
    """Compare methods on public data sets, or on your own. Run it again to resume."""
    if analysis is not None and analysis not in _ANALYSES:
        raise ValueError(f"Expected an analysis among {_NAMES}, got {analysis!r}.")
    if not (method or analysis):
        raise ValueError("Expected a --method, such as POND, or an --analysis.")
    if suite not in _SUITES:
        raise ValueError(f"Expected a suite among {list(_SUITES)}, got {suite!r}.")
    if suites is not None and (pair or suite == "leave-one-out"):
        raise ValueError("Expected the pairs from --suites alone. For others, give -d the .npz.")
    if plot is not None:
        _check_plot(plot, overwrite, [out, suites])
    elif analysis == "discrimination":
        raise ValueError("Expected a --plot to draw the heat map in.")
    given: dict[str, Any] = {
        "methods": [evaluation.Method.parse(text) for text in method or []],
        "labels": labels and _numbers(labels),
        "seeds": _numbers(seeds),
        "proportion_noise": proportion_noise and _noises(proportion_noise),
    }
    options = {name: value for name, value in given.items() if value}
    names = dataset or (list(evaluation.read_suites(suites)) if suites else ["watch"])
    scenarios = [each for name in names for each in _scenarios(name, data_dir, suite, suites, pair)]
    function, picture = _ANALYSES.get(analysis or "", ("", "methods"))
    if analysis == "discrimination":
        pond = options.get("methods", [evaluation.Method("POND")])[0]
        model = pond.build(scenarios[0].data, options["seeds"][0])
        evaluation.analyses.require_generators(model)
        model.fit(scenarios[0].sources)
        drawn = {"model": model}
    else:
        run = getattr(evaluation.analyses, function) if analysis else evaluation.benchmark
        options |= {"processes": processes, "cluster": cluster, "pooled": pooled}
        drawn = {"rows": run(scenarios=scenarios, path=out, **options), "pooled": pooled}
    if plot is not None:
        with writing(plot, overwrite) as partial:
            getattr(evaluation.plots, picture)(**drawn).savefig(partial)


def _check_plot(plot: Path, overwrite: bool, input_paths: list[Path | None]) -> None:
    """Fails now, and not after the training."""
    require("matplotlib", "plots")
    if plot.suffix.lower() not in _PICTURES:
        raise ValueError(f"Expected a plot that ends in {' or '.join(_PICTURES)}, got {plot}.")
    check_writable(plot, overwrite, input_paths=input_paths)


def _scenarios(
    name: str, folder: Path | None, suite: str, suites: Path | None, pairs: list[str] | None
) -> "list[evaluation.Scenario]":
    if suites is None:
        folder = _folder(name, folder)
    if pairs:
        if any(text.count(":") != 1 for text in pairs):
            raise ValueError(f"Expected pairs such as 1-5:6,7 or ann,bo:cy, got {pairs}.")
        data = pond_keras.datasets.load(name, folder)
        known = set(map(str, data.train.domain_names))
        sides = [[_domains(side, known) for side in text.split(":")] for text in pairs]
        return evaluation.pair(data, [(a, b) for a, b in sides], Path(name).stem)
    if suite == "leave-one-out":
        return evaluation.leave_one_out(pond_keras.datasets.load(name, folder), Path(name).stem)
    return evaluation.suite(name, suite, folder, suites)


def _folder(name: str, root: Path | None) -> Path | None:
    """The subfolder named for a data set, also as ADATIME spells it (HHAR_SA, EEG); or the root."""
    folders = [*sorted(root.glob("*/")), *sorted(root.glob("*/*/"))] if root else []
    for spelling in (name, _ADATIME_FOLDERS.get(name)):
        for folder in folders:
            if folder.name.lower().partition("_")[0] == spelling:
                return folder
    return None if name == "watch" else root


def _domains(text: str, known: set[str]) -> list[int | str]:
    """The names in `ann,bo` or `1-5,7`. A domain may itself be called "1-5"."""
    domains: list[int | str] = []
    for part in map(str.strip, text.split(",")):
        domains += _numbers(part) if part not in known and part[:1].isdigit() else [part]
    return domains


def _numbers(text: str) -> list[int]:
    numbers: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"(\d+)(?:-(\d+))?", part.strip())
        if not match or not (span := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise ValueError(f"Expected numbers such as 0,10 or 1-5, got {text!r}.")
        numbers += span
    return numbers


def _noises(text: str) -> list[float | None]:
    try:
        return [None if part.strip() == "none" else float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"Expected noise levels such as none,0,0.2, got {text!r}.") from None
