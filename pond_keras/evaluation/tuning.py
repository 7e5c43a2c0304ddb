"""Searches a method's settings with KerasTuner, scored on held-out sources. No target is read."""

import json
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from pond_keras.data.digests import digest, digest_windows
from pond_keras.data.windows import Windows
from pond_keras.evaluation.held_out import Fold, source_folds, untrained
from pond_keras.models import AdaptationModel
from pond_keras.utils.checks import check_at_least
from pond_keras.utils.extras import require
from pond_keras.utils.files import FilePath

keras_tuner = require("keras_tuner", "tune")

Space = Mapping[str, list[Any]]
"""The values to try for each setting. The first is the one to start from."""

_FACTORS = (1, 0.25, 0.5, 2, 4)


class Trial(NamedTuple):
    """Settings, and their mean macro-F1 on the held-out sources."""

    score: float
    settings: dict[str, Any]


class HyperModel(keras_tuner.HyperModel):  # type: ignore[name-defined]
    """Any model of the zoo, for any KerasTuner tuner whose objective is `"macro_f1"`.

    Call `tuner.search(sources)`. A trial trains a model per fold and keeps none, so build the
    winner with `hypermodel.build(tuner.get_best_hyperparameters()[0])`, and train it.

    Args:
        method: A model's class.
        space: The values to try for each setting. By default, `default_space`.
        labels: How many labels of a held-out source the method may read.
        folds: How many sources to hold out. `None` is all.
        seed: Of the models, the folds and the labels. All trials share them.
        on_fold: Called after each training run.
        **fixed: Settings that are not searched.
    """

    def __init__(
        self,
        method: type[AdaptationModel],
        space: Space | None = None,
        *,
        labels: int = 10,
        folds: int | None = 3,
        seed: int = 0,
        on_fold: Callable[[], Any] = lambda: None,
        **fixed: Any,
    ) -> None:
        super().__init__(name=method.__name__)
        self.method, self.fixed = method, {"seed": seed, **fixed}
        space = default_space(method(**self.fixed)) if space is None else space
        self.space = {name: values for name, values in space.items() if name not in self.fixed}
        self.labels, self.folds, self.seed, self.on_fold = labels, folds, seed, on_fold

    def build(self, hp: Any) -> AdaptationModel:
        chosen = {name: hp.Choice(name, list(values)) for name, values in self.space.items()}
        return self.method(**self.fixed, **chosen)

    def fit(self, hp: Any, model: AdaptationModel, sources: Windows, **_: Any) -> dict[str, float]:
        try:
            folds = source_folds(sources, self.labels, self.folds, self.seed)
            return {"macro_f1": float(np.mean([self._score(model, fold) for fold in folds]))}
        except ValueError as error:
            # Every trial would fail alike, and KerasTuner would record each as tried.
            raise keras_tuner.errors.FatalValueError(str(error)) from error

    def _score(self, model: AdaptationModel, fold: Fold) -> float:
        fresh = untrained(model)
        try:
            fresh.fit(fold.sources, target=fold.target, verbose=0)
            score = fold.score(fresh)
        except FloatingPointError:
            score = 0.0
        self.on_fold()
        return score


class _DefaultsFirst(keras_tuner.oracles.RandomSearchOracle):  # type: ignore[name-defined]
    """Starts from the defaults, so that the winner has beaten them."""

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        if self.trials:
            return super().populate_space(trial_id)
        values = {each.name: each.default for each in self.hyperparameters.space}
        return {"status": "RUNNING", "values": values}


def default_space(model: AdaptationModel) -> Space:
    """A quarter to four times each rate, weight and decay; and the strength of augmentation."""
    space = {
        name: [float(f"{value * factor:.6g}") for factor in _FACTORS]
        for name, value in model.get_config().items()
        if name.endswith(("_rate", "_weight", "_decay")) and isinstance(value, float) and value
    }
    for name in [name for name in space if name.endswith("_rate")]:
        space[name] = [rate for rate in space[name] if rate <= max(1, space[name][0])]
    return space | {"augmentation": list(dict.fromkeys([float(model.augmentation), 0.0, 0.5, 2.0]))}


def tune(
    method: type[AdaptationModel],
    sources: Windows,
    folder: FilePath,
    trials: int = 10,
    progress: bool = False,
    **options: Any,
) -> list[Trial]:
    """A random search that starts from the defaults, and resumes where it was stopped.

    Args:
        method: A model's class.
        sources: Labelled windows of two or more domains.
        folder: Keeps the trials. Other data or options start a search of their own in it.
        trials: How many to have in all, counting those of earlier calls.
        progress: Whether to show a progress bar.
        **options: Those of `HyperModel`, and settings that are not searched.

    Returns:
        The trials, best first, and the earlier of equals first.
    """
    check_at_least(1, trials=trials)
    model = HyperModel(method, **options)
    folds = len(source_folds(sources, model.labels, model.folds, model.seed))
    # To KerasTuner, a seed of 0 is no seed.
    oracle = _DefaultsFirst(keras_tuner.Objective("macro_f1", "max"), trials, seed=model.seed + 1)
    name = f"{method.__name__}-{_digest(model, sources)}"
    tuner = keras_tuner.Tuner(oracle, model, directory=os.fspath(folder), project_name=name)
    runs = max(0, trials - len(oracle.end_order)) * folds
    with tqdm(desc="Tuning", total=runs, unit=" runs", disable=not progress) as bar:
        model.on_fold = bar.update
        tuner.search(sources, verbose=0)
    finished = [trial for trial in oracle.trials.values() if trial.score is not None]
    # A resumed search lists its trials in the file system's order, which must not break ties.
    finished.sort(key=lambda trial: (-trial.score, int(trial.trial_id)))
    if not finished:
        raise ValueError(f"Every trial failed. The causes are in {tuner.project_dir}.")
    return [Trial(float(each.score), each.hyperparameters.values) for each in finished]


def _digest(model: HyperModel, sources: Windows) -> str:
    """Tells searches apart, since scores on other data or folds can't be compared."""
    settings = [model.space, model.fixed, model.labels, model.folds]
    text = json.dumps(settings, sort_keys=True, default=lambda backbone: backbone.to_json())
    return digest([text, digest_windows(sources)])
