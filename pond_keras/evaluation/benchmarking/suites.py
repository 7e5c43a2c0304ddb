"""Named sets of scenarios: the published ones, and those that a JSON file lists."""

import json
from pathlib import Path
from typing import Any

from pond_keras import datasets
from pond_keras.evaluation.benchmarking.scenarios import Pairs, Scenario, pair
from pond_keras.utils.checks import check_choice
from pond_keras.utils.files import FilePath

SUITES: dict[str, dict[str, Pairs]] = {
    "full": {
        "har": [(range(1, 16), range(16, 29)), (range(16, 21), range(1, 6))],
        "wisdm": [(range(18), range(18, 36)), (range(18, 24), [5, 6, 7])],
        "myo": [(range(9), range(9, 18))],
        "watch": [(range(1, 6), range(6, 11))],
        "hhar": [(range(7), [7]), (range(5, 9), [2])],
        "ssc": [(range(10), range(16, 20)), (range(10, 13), [8])],
        "mfd": [([0, 1], [3]), ([0, 3], [1, 2])],
    },
    "small": {
        "har": [(range(16, 21), range(1, 6))],
        "wisdm": [(range(18, 24), [5, 6, 7])],
        "myo": [(range(9), [15, 16, 17])],
    },
}
"""Sources and their targets, by size and data set. All but Myo's and watch's are POND's paper's."""

_LISTED_SIZES = {"full": ("sources", "targets"), "dev": ("dev_sources", "dev_targets")}


def suite(
    name: FilePath,
    size: str = "full",
    data_dir: FilePath | None = None,
    suites: FilePath | None = None,
) -> list[Scenario]:
    """The standard scenarios of a data set.

    Args:
        name: A public data set, or a suite in `suites`. Or an `.npz` file, for all its suites.
        size: `"full"`; `"small"` for `har`, `wisdm` and `myo`; or `"dev"` for the pairings of
            `suites` that are meant for choosing settings.
        data_dir: As for `datasets.load`. For `suites`, it defaults to that file's folder.
        suites: A JSON file that gives each suite's `file`, `sources` and `targets`, and perhaps
            `dev_sources` and `dev_targets`. For an `.npz`, it defaults to `suites.json` beside it.
    """
    if Path(name).suffix == ".npz":
        return _of_file(Path(data_dir or "", name).expanduser(), size, suites)
    if suites is not None:
        return _listed(str(name), size, Path(data_dir or Path(suites).parent), suites)
    check_choice(SUITES, size=size)
    if name not in SUITES[size]:
        raise ValueError(f"Expected a {size} suite among {list(SUITES[size])}, got {name!r}.")
    return pair(datasets.load(name, data_dir), SUITES[size][str(name)], str(name))


def read_suites(path: FilePath) -> dict[str, dict[str, Any]]:
    """The entries of a suites file, by name."""
    try:
        entries = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"Can't read {path} as JSON: {error}.") from error
    listed = list(entries.values()) if isinstance(entries, dict) else []
    if not listed or not all(
        isinstance(x, dict) and isinstance(x.get("file"), str) for x in listed
    ):
        raise ValueError(
            f'Expected suites such as {{"pocket": {{"file": "walk.npz", "sources": ["ann", "bo"], '
            f'"targets": ["cy"]}}}} in {path}.'
        )
    return entries


def _of_file(file: Path, size: str, suites: FilePath | None) -> list[Scenario]:
    suites = Path(suites or file.with_name("suites.json"))
    entries = read_suites(suites) if suites.exists() else {}
    names = [name for name, entry in entries.items() if Path(entry["file"]).name == file.name]
    if not names:
        raise ValueError(
            f"Found no suite of {file.name} in {suites}. List its sources and targets there, or "
            "give them as pairs, or leave one out."
        )
    data = datasets.load(file)
    return [each for name in names for each in _paired(name, entries[name], size, data)]


def _listed(name: str, size: str, folder: Path, suites: FilePath) -> list[Scenario]:
    entries = read_suites(suites)
    check_choice(entries, name=name)
    return _paired(name, entries[name], size, datasets.load(entries[name]["file"], folder))


def _paired(name: str, entry: dict[str, Any], size: str, data: datasets.Dataset) -> list[Scenario]:
    check_choice(_LISTED_SIZES, size=size)
    sources, targets = (entry.get(key) for key in _LISTED_SIZES[size])
    if not all(isinstance(side, list) and side for side in (sources, targets)):
        raise ValueError(f"Expected the suite {name} to list {' and '.join(_LISTED_SIZES[size])}.")
    return pair(data, [(sources, targets)], name if size == "full" else f"{name}, {size}")  # type: ignore[list-item]
