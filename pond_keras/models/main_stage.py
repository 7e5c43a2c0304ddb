"""The main stage, which `fit`'s arguments and `compile`'s optimizer control."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from pond_keras.training.augmentation import Augmentation
from pond_keras.training.batches import balanced_rows
from pond_keras.training.plan import Plan
from pond_keras.training.stage import Batch, Stage, StagedModel, compute_warmup_cosine


class SupervisedModel(StagedModel, Protocol):
    """The members of `AdaptationModel` that a stage on labelled windows uses."""

    class_balance: float
    schedule: bool

    def augmenter(self) -> Augmentation: ...

    def task_loss(self, labels: Any, logits: Any) -> Any: ...


class MainStage[Model: SupervisedModel](Stage[Model]):
    """Trains on augmented, labelled batches that are balanced over the sources."""

    def __init__(self, model: Model) -> None:
        super().__init__(model, model.optimizer)

    def length(self, plan: Plan) -> tuple[int, int]:
        return plan.epochs, plan.steps_per_epoch

    def begin(self, plan: Plan) -> None:
        """Keeps the optimizer's state, so that a second `fit` goes on from the first."""

    def batches(self, plan: Plan, steps: int, rng: np.random.Generator) -> Iterator[Batch]:
        data, augment = plan.main, self.model.augmenter()
        for rows in balanced_rows(data, steps, plan.batch_size, rng, self.model.class_balance):
            x = augment(data.windows.take(rows), rng)
            yield {"x": x, "y": data.labels[rows], "domain": data.domains[rows]}

    def rate_factor(self, batch: Batch) -> Any:
        return compute_warmup_cosine(batch["progress"]) if self.model.schedule else None
