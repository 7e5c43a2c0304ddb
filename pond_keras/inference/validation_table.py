"""Presents a `Validation` as a DataFrame."""

from typing import TYPE_CHECKING

from pond_keras.adaptation.features.candidates import CANDIDATES, LABEL_BASED
from pond_keras.adaptation.linear.router import UNLABELLED
from pond_keras.adaptation.state import Validation
from pond_keras.data.windows import Name
from pond_keras.utils.extras import require

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ["source", "labels", "stage", "macro_f1", "log_loss", "weight"]


def tabulate_validation(validation: Validation | None, source_names: list[Name]) -> "pd.DataFrame":
    """Returns a row for each held-out source, label count, and candidate or linear expert."""
    rows = []
    if validation is not None:
        for source, scores in zip(validation.sources, validation.scores, strict=True):
            cases = zip((0, validation.label_count), scores, validation.weights, strict=True)
            for case, (label_count, own_scores, weights) in enumerate(cases, UNLABELLED):
                weights = [
                    *weights,
                    validation.routing.weights[case, 0] if validation.routing else 1.0,
                ]
                stages = zip([*CANDIDATES, "mixture"], own_scores, weights, strict=True)
                rows += [
                    (source_names[source], label_count, stage, *pair, weight)
                    for stage, pair, weight in stages
                    if label_count or stage not in CANDIDATES[LABEL_BASED]
                ]
    if validation is not None and (routing := validation.routing) is not None:
        for source, scores in zip(routing.sources, routing.scores, strict=True):
            experts = zip(routing.names, scores, routing.weights[UNLABELLED, 1:], strict=True)
            rows += [
                (source_names[source], 0, name, *pair, weight) for name, pair, weight in experts
            ]
    return require("pandas", "recordings").DataFrame(rows, columns=_COLUMNS)
