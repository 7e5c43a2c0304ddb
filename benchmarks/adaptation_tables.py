"""Prints the rows that `adaptation.py` measured as the Markdown tables of docs/results.md."""

import json
from collections import defaultdict

import numpy as np
import pandas as pd

POOLED = {"ecg"}  # Most of its targets lack a class, so their test windows make one score.
UNADAPTED = -1  # In the column `labels`.


def compute_macro_f1(cells):
    """`cells` has rows of a true class, a predicted class and their count."""
    true, predicted, counts = np.transpose(cells)
    size = max(true.max(), predicted.max()) + 1
    hits = np.bincount(true, counts * (true == predicted), size)
    occurrences = np.bincount(true, counts, size) + np.bincount(predicted, counts, size)
    return np.mean(2 * hits[occurrences > 0] / occurrences[occurrences > 0])


def score_suite(rows):
    if rows.name[0] in POOLED:
        return compute_macro_f1(np.concatenate([*rows.cells]))
    return rows.f1.mean()


def print_table(title, columns, digits=3):
    """`columns` has a Series for each heading. A list of them shares one cell."""

    def format_cell(values):
        return " / ".join(f"{v:.{digits}f}" if isinstance(v, float) else str(v) for v in values)

    parts = {
        heading: each if isinstance(each, list) else [each] for heading, each in columns.items()
    }
    names = dict.fromkeys(
        name for each in parts.values() for series in each for name in series.index
    )
    table = [
        [name, *(format_cell(s[name] for s in each if name in s) for each in parts.values())]
        for name in names
    ]
    print(f"\n{title}\n")
    for cells in [["", *columns], ["---"] * (1 + len(columns)), *table]:
        print("|", " | ".join(cells), "|")


def print_tables(results):
    records = [json.loads(line) for line in results.read_text().splitlines()]
    rows = pd.DataFrame([record for record in records if "cells" in record])
    rows["labels"] = rows.labels.fillna(UNADAPTED)
    rows["f1"] = rows.cells.map(compute_macro_f1)
    rows["windows"] = rows.cells.map(lambda cells: sum(cell[2] for cell in cells))
    by_seed = rows.groupby(["data", "method", "case", "labels", "seed"], sort=False).apply(
        score_suite
    )

    def get_scores(labels, case="As it is", method="POND", statistic="mean"):
        key = {"method": method, "case": case, "labels": labels}
        mask = np.all([by_seed.index.get_level_values(k) == v for k, v in key.items()], axis=0)
        return by_seed[mask].groupby("data", sort=False).agg(statistic)

    adapted = "Adapted(SourceOnly)"
    print_table(
        f"Macro-F1, over the seeds {sorted(set(rows.seed))}",
        {
            "`SourceOnly`": get_scores(UNADAPTED, method="SourceOnly"),
            "`Adapted`": [get_scores(count, method=adapted) for count in (0, 10)],
            "POND, unadapted": get_scores(UNADAPTED),
            "POND": [get_scores(0), get_scores(10)],
            "Its deviation": [get_scores(count, statistic="std") for count in (0, 10)],
            "Ten suggested": get_scores(10, "Suggested labels"),
            "Two of ten wrong": get_scores(10, "Two wrong labels"),
        },
    )

    plain = rows[(rows.method == "POND") & (rows.case == "As it is")]
    if plain.empty:
        return
    f1 = plain.pivot(index=["data", "group", "seed", "target"], columns="labels", values="f1")
    losses = [
        (f1[after] < f1[before] - 0.05).groupby("data")
        for before, after in [(UNADAPTED, 0), (0, 10)]
    ]
    states = [
        plain[plain.labels == each].groupby("data", sort=False) for each in (UNADAPTED, 0, 10)
    ]

    def compute_rates(function):
        return [state.apply(function) / state.windows.sum() for state in states]

    print_table(
        "Safety and calibration: unadapted / no labels / ten labels",
        {
            "Confidence minus accuracy": compute_rates(lambda each: each.gaps.map(sum).sum()),
            "Calibration error": compute_rates(
                lambda each: pd.DataFrame([*each.gaps]).sum().abs().sum()
            ),
            "Flagged as unknown": compute_rates(lambda each: each.flagged.sum()),
            "Runs that lose over 0.05": [each.sum() for each in losses],
            "Runs": losses[0].count(),
        },
        digits=2,
    )

    # Each other table has a row for each case, and its label counts share a cell.
    for method, group in rows[~rows.method.isin(["POND", "SourceOnly", adapted])].groupby(
        "method", sort=False
    ):
        cells = defaultdict(lambda: defaultdict(dict))
        for data, case, labels in group[["data", "case", "labels"]].drop_duplicates().values:
            cells[data][labels][case] = get_scores(labels, case, method)[data]
        columns = {
            data: [pd.Series(each[key]) for key in sorted(each)] for data, each in cells.items()
        }
        print_table(f"{method}: unadapted / no labels / ten labels, where measured", columns, 2)

    unknown = pd.DataFrame(
        [{"data": each["data"]} | each["unknown"] for each in records if "unknown" in each]
    )
    if len(unknown):
        print_table(
            "Unknown classes", dict(unknown.drop(columns="target").groupby("data").mean().T)
        )
