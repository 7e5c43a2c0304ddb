"""Plots of benchmark results. Each returns a Matplotlib figure; bars span one deviation.

`metric` and `pooled` are those of `summarize`.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from pond_keras import models
from pond_keras.evaluation.benchmarking import analyses
from pond_keras.evaluation.benchmarking.results import Row, summarize
from pond_keras.utils.extras import require

_METRICS = {
    "macro_f1": "Macro-F1",
    "accuracy": "Accuracy",
    "calibration_error": "Calibration error",
}


def methods(rows: Iterable[Row], metric: str = "macro_f1", pooled: bool = False) -> Any:
    """The methods side by side, in a panel per data set. It suits the ablation and the variants."""
    by_data = _group(summarize(rows, metric, pooled), "data")
    names = list(dict.fromkeys(_name(line) for lines in by_data.values() for line in lines))
    width = 3.5 * len(by_data) + 0.08 * max(map(len, names), default=0)
    figure, panels = _panels(by_data, (width, 1.2 + 0.3 * len(names)), sharey=True)
    for axes, lines in zip(panels, by_data.values(), strict=True):
        means, deviations = _points(lines)
        axes.errorbar(means, [names.index(_name(x)) for x in lines], xerr=deviations, fmt="o")
        axes.set_yticks(range(len(names)), names, parse_math=False)
        axes.set(xlabel=_METRICS.get(metric, metric), ylim=(len(names) - 0.5, -0.5))
    return figure


def source_count(rows: Iterable[Row], metric: str = "macro_f1", pooled: bool = False) -> Any:
    """The score against the number of sources, from the rows of `analyses.source_count`."""
    lines = [
        line | {"data": line["data"].rsplit(", ", 1)[0], "count": count, "name": _name(line)}
        for count, some in _group([x | {"count": len(x["sources"])} for x in rows], "count").items()
        for line in summarize(some, metric, pooled)
    ]
    by_data = _group(sorted(lines, key=lambda line: line["count"]), "data")
    figure, panels = _panels(by_data, (4.5 * len(by_data), 3.5))
    for axes, own in zip(panels, by_data.values(), strict=True):
        for name, curve in _group(own, "name").items():
            axes.errorbar([x["count"] for x in curve], *_points(curve), fmt="o-", label=name)
        axes.set(xlabel="Sources", ylabel=_METRICS.get(metric, metric))
        axes.set_xticks(sorted({line["count"] for line in own}))
        axes.legend()
    return figure


def weak_supervision(rows: Iterable[Row], metric: str = "macro_f1", pooled: bool = False) -> Any:
    """The score against the noise in the proportions. A dashed line is the score without any."""
    lines = [
        x | {"name": _name(x | {"proportion_noise": None})} for x in summarize(rows, metric, pooled)
    ]
    by_data = _group(lines, "data")
    figure, panels = _panels(by_data, (4.5 * len(by_data), 3.5))
    for axes, own in zip(panels, by_data.values(), strict=True):
        for index, (name, some) in enumerate(_group(own, "name").items()):
            by_noise, color = _group(some, "proportion_noise"), f"C{index}"
            for line in by_noise.pop(None, []):
                axes.axhline(line["mean"], color=color, ls="--", label=f"{name}, no proportions")
            if curve := [line for noise in sorted(by_noise) for line in by_noise[noise]]:
                noises = [line["proportion_noise"] for line in curve]
                axes.errorbar(noises, *_points(curve), fmt="o-", color=color, label=name)
        axes.set(xlabel="Noise in the proportions", ylabel=_METRICS.get(metric, metric))
        axes.legend()
    return figure


def source_discrimination(model: models.POND) -> Any:
    """A heat map of `analyses.source_discrimination`."""
    similarity, names = analyses.source_discrimination(model), list(map(str, model.source_names))
    side = max(4, 0.3 * len(names))
    figure, (axes,) = _panels(["How alike the sources' prompts are"], (side + 1, side))
    image = axes.imshow(similarity, cmap="RdBu_r", vmin=-1, vmax=1)
    axes.set_xticks(range(len(names)), names, parse_math=False)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel="Source", ylabel="Source")
    axes.grid(False)
    figure.colorbar(image, label="Cosine")
    return figure


def _panels(titles: Iterable[str], size: tuple[float, float], **options: Any) -> tuple[Any, Any]:
    if not (titles := list(titles)):
        raise ValueError("Expected results to plot, got none.")
    # Not through pyplot, which keeps every figure and may want a display.
    figure = require("matplotlib.figure", "plots").Figure(size, dpi=150, layout="constrained")
    panels = figure.subplots(1, len(titles), squeeze=False, **options)[0]
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title, parse_math=False)
        axes.grid(alpha=0.3)
    return figure, panels


def _group(lines: Iterable[Row], field: str) -> dict[Any, list[Row]]:
    groups = defaultdict(list)
    for line in lines:
        groups[line[field]].append(line)
    return groups


def _points(lines: list[Row]) -> Any:
    return np.array([[line["mean"], line["deviation"] or 0] for line in lines]).T


def _name(line: Row) -> str:
    labels = f", {line['labels']} labels" if line["labels"] else ""
    noise = line["proportion_noise"]
    return line["method"] + labels + ("" if noise is None else f", proportion noise {noise:g}")
