"""The baselines: no adaptation, plain fine-tuning, and no sources."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import keras
import numpy as np
from keras import ops

from pond_keras.data.indexed import IndexedWindows
from pond_keras.models.encoder_model import EncoderModel, Training
from pond_keras.models.source_free import SourceFreeModel
from pond_keras.saving.configs import serializable
from pond_keras.training.batches import balanced_rows
from pond_keras.training.plan import Plan
from pond_keras.training.stage import Batch, Stage, Terms, compute_warmup_cosine
from pond_keras.utils.checks import check_at_least


@serializable
class SourceOnly(EncoderModel):
    """Trains on the sources, and reads nothing from the target.

    Example:
        >>> history = SourceOnly(seed=0).fit(sources, verbose=0)
    """


@serializable
class TargetOnly(EncoderModel):
    """Trains on the target's labelled windows. The sources supply only the list of classes.

    Example:
        >>> history = TargetOnly(seed=0).fit(sources, target=target, verbose=0)
    """

    reads = needs = frozenset({"labels"})

    def training_data(self, plan: Plan) -> IndexedWindows:
        return plan.target


@serializable
class FineTune(EncoderModel, SourceFreeModel):
    """Trains on the sources, then tunes every weight on the target's labelled windows.

    Batch normalization keeps the sources' statistics, which a few windows can't estimate.

    Args:
        adapt_steps: The number of gradient steps on the target.
        adapt_rate: Their learning rate.
        **kwargs: The settings of `EncoderModel`.

    Example:
        >>> model = FineTune(seed=0)
        >>> history = model.fit(sources, verbose=0)
        >>> history = model.adapt(target)
    """

    reads = frozenset({"labels"})

    def __init__(self, *, adapt_steps: int = 40, adapt_rate: float = 3e-4, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_at_least(1, adapt_steps=adapt_steps)
        self.adapt_steps = adapt_steps
        self.adapt_rate = adapt_rate

    def build_layers(self, x: Any) -> None:
        super().build_layers(x)
        self.source_weights = [
            self.add_weight(weight.shape, "zeros", weight.dtype, trainable=False)
            for weight in self._get_tuned_weights()
        ]
        self.adapted = self.add_weight((), "zeros", trainable=False, name="adapted")

    def build_stages(self) -> list[Stage[Any]]:
        return [Training(self), _FineTuningStage(self, keras.optimizers.Adam(self.adapt_rate))]

    def restore_source_state(self) -> None:
        if ops.convert_to_numpy(self.adapted):
            for weight, backup in zip(self._get_tuned_weights(), self.source_weights, strict=True):
                weight.assign(backup)
        self.adapted.assign(0)

    def _begin_adaptation(self) -> None:
        for weight, backup in zip(self._get_tuned_weights(), self.source_weights, strict=True):
            backup.assign(weight)
        self.adapted.assign(1)

    def _get_tuned_weights(self) -> list[Any]:
        return [*self.backbone.weights, *self.classifier.weights]


class _FineTuningStage(Stage[FineTune]):
    name = "target"

    def __init__(self, model: FineTune, optimizer: keras.Optimizer) -> None:
        super().__init__(model, optimizer)
        # A subclass may add layers, of which `source_weights` holds no copy.
        self.is_undone_by_model = set(map(id, self.variables)) <= set(
            map(id, model._get_tuned_weights())
        )

    @cached_property
    def variables(self) -> list[Any]:
        return self.model.trainable_variables

    def length(self, plan: Plan) -> tuple[int, int]:
        return int(len(plan.target) > 0), self.model.adapt_steps

    def begin(self, plan: Plan) -> None:
        super().begin(plan)
        self.model._begin_adaptation()

    def batches(self, plan: Plan, steps: int, rng: np.random.Generator) -> Iterator[Batch]:
        augment = self.model.augmenter()
        for rows in balanced_rows(plan.target, steps, 32, rng, self.model.class_balance):
            yield {"x": augment(plan.target.windows.take(rows), rng), "y": plan.target.labels[rows]}

    def objective(self, batch: Batch) -> tuple[Terms, Any]:
        logits = self.model.logits(self.model.scaling(batch["x"]))
        return {"task": self.model.task_loss(batch["y"], logits)}, logits

    def rate_factor(self, batch: Batch) -> Any:
        return compute_warmup_cosine(batch["progress"])
