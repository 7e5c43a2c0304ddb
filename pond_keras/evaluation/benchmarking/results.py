"""A benchmark's rows: their file, and their summary."""

import json
import os
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pond_keras.utils.checks import check_choice

Row = dict[str, Any]

FORMAT_VERSION = 2
"""Of a row. It is a row's first field. Format 1 has no `code_digest` and no `counts`."""

_START = b'{"format":'
_SHOWN = ("data", "method", "labels", "proportion_noise")
_SETUP = ("backend", "settings_digest", "code_digest")
_GROUP = (*_SHOWN, *_SETUP)


def read_results(path: str | os.PathLike[str]) -> list[Row]:
    """The rows of a results file, each run once. A last line that a kill cut short is left out."""
    return _parse(Path(path).read_bytes(), path)[0]


@contextmanager
def appending(path: Path) -> Iterator[tuple[list[Row], Callable[[Row], None]]]:
    """Opens a results file, and gives its rows so far and a function that adds one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        rows, whole = _parse(content := path.read_bytes(), path)
        if len(whole) < len(content):
            file.truncate(len(whole))
        if whole and not whole.endswith(b"\n"):
            file.write(b"\n")

        def append(row: Row) -> None:
            file.write(json.dumps(row, separators=(",", ":")).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())

        yield rows, append


def summarize(rows: Iterable[Row], metric: str = "macro_f1", pooled: bool = False) -> list[Row]:
    """Averages each seed over its scenarios, and gives the mean and deviation of those averages.

    Rows are joined only if they have one data set, method, settings, code, backend, label budget
    and proportion noise. Seeds that have not run the same scenarios stay apart too.

    Args:
        rows: From `benchmark` or `read_results`.
        metric: `"macro_f1"`, `"accuracy"` or `"calibration_error"`.
        pooled: Whether a seed's score is that of all its targets' test windows as one set, in
            place of the targets' mean. That suits data in which most targets lack a class.

    Returns:
        Per group: those fields, `seeds`, `scenarios`, the mean `labels_used`, `mean`, `deviation`
        (the sample's; `None` for one seed) and `unadapted` (`None` for a model without `adapt`).
    """
    versions: dict[str, list[str]] = defaultdict(list)
    by_seed: dict[Any, list[Row]] = defaultdict(list)
    for row in rows:
        # A scenario that was run again on changed data is not one more scenario of the same set.
        seen = versions[str([row["data"], row["sources"], row["target"]])]
        if row["data_digest"] not in seen:
            seen.append(row["data_digest"])
        version = seen.index(row["data_digest"])
        by_seed[*(row.get(name) for name in _GROUP), version, row["seed"]].append(row)
    groups: dict[Any, list[list[Row]]] = defaultdict(list)
    for key, runs in by_seed.items():
        groups[key[:-1], frozenset(row["data_digest"] for row in runs)].append(runs)
    return [_line(seeds, metric, _pooled if pooled else _mean) for seeds in groups.values()]


def table(rows: Iterable[Row], metric: str = "macro_f1", pooled: bool = False) -> str:
    """`summarize` as a Markdown table."""
    lines = summarize(rows, metric, pooled)
    names = [[line[name] for name in _SHOWN] for line in lines]
    cells = [
        {
            "data": line["data"],
            "method": line["method"] + (_setup(line) if names.count(name) > 1 else ""),
            "labels": f"{round(line['labels_used'], 1):g}",
            "proportion noise": _number(line["proportion_noise"], "g"),
            "scenarios": line["scenarios"],
            "seeds": ", ".join(map(str, line["seeds"])),
            "pooled " * pooled + metric: f"{line['mean']:.3f}"
            + _number(line["deviation"], ".3f", " ± "),
            "unadapted": _number(line["unadapted"], ".3f"),
        }
        for line, name in zip(lines, names, strict=True)
    ]
    if not cells:
        return "No results."
    columns = [[name, *(str(each[name]) for each in cells)] for name in cells[0]]
    columns = [[c.ljust(max(map(len, each))) for c in each] for each in columns if any(each[1:])]
    head, *body = zip(*columns, strict=True)
    rule = ["-" * len(name) for name in head]
    return "\n".join(f"| {' | '.join(line)} |" for line in [head, rule, *body])


def _setup(line: Row) -> str:
    return f" [{', '.join(line[name] for name in _SETUP if line[name])}]"


def _number(value: float | None, form: str, prefix: str = "") -> str:
    return "" if value is None else f"{prefix}{value:{form}}"


def _mean(scores: list[Row], metric: str) -> float:
    return statistics.fmean(each[metric] for each in scores)


def _pooled(scores: list[Row], metric: str) -> float:
    check_choice(("macro_f1", "accuracy"), metric=metric)
    if not all("counts" in each for each in scores):
        raise ValueError("Results of format 1 have no counts to pool. Run them again.")
    totals: dict[str, Any] = defaultdict(lambda: np.zeros(3))
    for name, counts in (item for each in scores for item in each["counts"].items()):
        totals[name] += counts
    right, true, predicted = np.array([each for each in totals.values() if each.any()]).T
    if metric == "accuracy":
        return float(right.sum() / true.sum())
    return float(np.mean(2 * right / (true + predicted)))


def _line(seeds: list[list[Row]], metric: str, join: Callable[[list[Row], str], float]) -> Row:
    rows = [row for runs in seeds for row in runs]
    means = [join(runs, metric) for runs in seeds]
    adapted = all(metric in row.get("unadapted", {}) for row in rows)
    unadapted = [join([row["unadapted"] for row in runs], metric) for runs in seeds if adapted]
    return {name: rows[0].get(name) for name in _GROUP} | {
        "seeds": sorted(runs[0]["seed"] for runs in seeds),
        "scenarios": len(seeds[0]),
        "labels_used": statistics.fmean(row["labels_used"] for row in rows),
        "mean": statistics.fmean(means),
        "deviation": statistics.stdev(means) if len(means) > 1 else None,
        "unadapted": statistics.fmean(unadapted) if unadapted else None,
    }


def _parse(content: bytes, path: str | os.PathLike[str]) -> tuple[list[Row], bytes]:
    """A file's rows, and its bytes without a torn last line."""
    lines = content.splitlines(keepends=True)
    rows: dict[str, Row] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
            version, run = row["format"], row["run"]
        except (ValueError, KeyError, TypeError):
            if not line.endswith(b"\n") and _START.startswith(line[: len(_START)]):
                return list(rows.values()), b"".join(lines[:-1])
            raise ValueError(
                f"Expected a benchmark result on line {number} of {path}, got {line[:60]!r}. "
                f"Remove that line, or use another file."
            ) from None
        if version not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"Expected results of format 1 to {FORMAT_VERSION}, got format {version} on line "
                f"{number} of {path}. Upgrade pond_keras, or use another file."
            )
        rows.setdefault(run, row)
    return list(rows.values()), content
