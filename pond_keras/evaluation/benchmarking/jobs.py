"""The work of a benchmark: train one model, and score it in each of its runs."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from pond_keras import metrics, models
from pond_keras.data.digests import digest_package
from pond_keras.data.sampling import create_rng
from pond_keras.data.validation import check_no_placeholders
from pond_keras.data.windows import Name, Windows, find_indices
from pond_keras.evaluation.benchmarking.methods import Method
from pond_keras.evaluation.benchmarking.results import Row
from pond_keras.evaluation.benchmarking.scenarios import Scenario
from pond_keras.utils.array_types import Array


@dataclass
class Job:
    """The runs that share one trained model.

    Attributes:
        method: What to train.
        runs: Each one's scenario, and the part of its row that is known beforehand.
        package: The digest of the code that planned it.
    """

    method: Method
    runs: list[tuple[Scenario, Row]] = field(default_factory=list)
    package: str = field(default_factory=digest_package)

    def __str__(self) -> str:
        scenario, row = self.runs[0]
        return f"{self.method.label}, seed {row['seed']}, on {scenario}"

    def __iter__(self) -> Iterator[Row]:
        first, plan = self.runs[0]
        self._check(plan)
        model = self.method.build(first.data, plan["seed"])
        adapts = isinstance(model, models.SourceFreeModel)
        offer = {} if shares_training(model) else _offer(first, plan)
        steps, seconds = _measure(model.fit, first.sources, **offer)
        # Before any `adapt`, and once for all of a target's budgets.
        tests = {scenario.digest: scenario.test for scenario, _ in self.runs}
        trained = {key: score(model, test) for key, test in tests.items()}
        for scenario, plan in self.runs:
            offer = _offer(scenario, plan)
            used = int(offer["target"].labelled.sum())
            row = plan | {"labels_used": used, "proportions": offer["target_proportions"]}
            row |= {"steps": steps, "seconds": seconds, **trained[scenario.digest]}
            if adapts:
                row |= {"unadapted": trained[scenario.digest], "adapt_steps": 0, "adapt_seconds": 0}
                if used or "labels" not in model.adapt_needs:
                    row["adapt_steps"], row["adapt_seconds"] = _measure(model.adapt, **offer)
                    row |= score(model, scenario.test)
            yield row

    def _check(self, plan: Row) -> None:
        """Another machine may have another backend, code or defaults, and so do another run."""
        found = {"backend": keras.backend.backend(), **self.method.resolve(plan["data"])}
        found, plan = found | {"code": digest_package()}, plan | {"code": self.package}
        for name in ("backend", "code", "settings_digest"):
            if found[name] != plan[name]:
                raise ValueError(
                    f"Expected a worker with the {name} {plan[name]!r}, got {found[name]!r}. Give "
                    f"the workers this process's KERAS_BACKEND, package versions and dtype policy."
                )


def shares_training(model: models.AdaptationModel) -> bool:
    """Whether one training on the sources serves every target."""
    return isinstance(model, models.SourceFreeModel) or not model.reads


def score(model: models.AdaptationModel, test: Windows) -> dict[str, Any]:
    """Scores the labelled windows. One of a class that the sources lack counts as an error."""
    test = test[test.labelled]
    known = set(map(str, model.class_names))
    unknown = [name for name in test.class_names if str(name) not in known]
    check_no_placeholders(unknown, "the test split")
    names = [*model.class_names, *unknown]
    true = find_indices(test.y, names)
    probabilities = np.pad(model.predict(test), ((0, 0), (0, len(unknown))))
    confusion = metrics.confusion_matrix(true, probabilities.argmax(axis=1), len(names))
    counts = np.stack([confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)], axis=1)
    return {
        "accuracy": round(float(np.mean(probabilities.argmax(axis=1) == true)), 5),
        "macro_f1": round(metrics.macro_f1(true, probabilities), 5),
        "calibration_error": round(metrics.calibration_error(true, probabilities), 5),
        "counts": dict(zip(map(str, names), counts.tolist(), strict=True)),
    }


def noisy_proportions(counts: Array, noise: float, seed: int) -> NDArray[np.float64]:
    """`1 - noise` parts of the true shares, and `noise` parts of uniformly random ones."""
    random = create_rng(seed, "proportions").dirichlet(np.ones(len(counts)))
    return (1 - noise) * counts / counts.sum() + noise * random


def _offer(scenario: Scenario, plan: Row) -> dict[str, Any]:
    """What a run may know of its target, as arguments of `fit` or `adapt`."""
    target, classes = scenario.target, scenario.sources.class_names
    budget = min(plan["labels"], int(target.labelled.sum()))
    kept = target.keep_labels(budget, seed=plan["seed"])
    # A label that the sources lack is paid for, but no model can use it.
    kept = kept.keep_labels(np.flatnonzero(find_indices(kept.y, classes) >= 0))
    kept.origin = None  # A recording that holds one class would give its labels away.
    proportions: dict[Name, float] | None = None
    if plan["proportion_noise"] is not None:
        true = find_indices(target.y, classes)
        if not (true >= 0).any():
            raise ValueError("Expected target labels to take proportions from, got none.")
        counts = np.bincount(true[true >= 0], minlength=len(classes))
        shares = noisy_proportions(counts, plan["proportion_noise"], plan["seed"])
        proportions = dict(zip(map(str, classes), shares.round(5).tolist(), strict=True))
    return {"target": kept, "target_proportions": proportions}


def _measure(train: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[int, float]:
    """The steps and seconds that a `fit` or an `adapt` takes."""
    steps: list[int] = []
    counter = keras.callbacks.LambdaCallback(on_train_batch_begin=lambda n, logs: steps.append(n))
    start = time.perf_counter()
    train(*args, **kwargs, callbacks=[counter], verbose=0)
    return len(steps), round(time.perf_counter() - start, 2)
