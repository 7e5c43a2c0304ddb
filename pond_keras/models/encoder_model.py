"""The base of the methods that train one encoder and one classifier."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from keras import ops

from pond_keras.backbones.encoder import dense, pooled
from pond_keras.backbones.named import as_backbone
from pond_keras.models.base import AdaptationModel
from pond_keras.models.main_stage import MainStage
from pond_keras.training.plan import Plan
from pond_keras.training.stage import Batch, Stage, Terms


class EncoderModel(AdaptationModel):
    """A backbone and a linear classifier. A method adds its terms to the objective.

    Args:
        backbone: Any Keras model from scaled windows to features `(batch, width)`, or to
            `(batch, time, width)`, which is averaged over time. Or a name in
            `backbones.named.NAMED`; the default is `"spectral"`.
        **kwargs: The settings of `AdaptationModel`.
    """

    def __init__(self, *, backbone: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        backbone = "spectral" if backbone is None else backbone
        self.backbone = as_backbone(backbone, next(self.seeds("backbone")))

    def build_layers(self, x: Any) -> None:
        self.classifier = dense(len(self.class_names), self.seeds("classifier"), dtype="float32")
        self.classifier(self.features(x))

    def features(self, x: Any, training: bool = False) -> Any:
        """The float32 features of scaled windows."""
        return pooled(self.backbone(x, training=training))

    def logits(self, x: Any, training: bool = False) -> Any:
        return self.classifier(self.features(x, training))

    def term_weights(self) -> dict[str, float]:
        """The name of each term of the objective, and its weight."""
        return {"task": 1.0}

    def objective(self, batch: Batch) -> tuple[Terms, Any]:
        """The terms of the loss, and the logits, of a batch whose `"x"` is scaled."""
        logits = self.logits(batch["x"], training=True)
        return {"task": self.task_loss(batch["y"], logits)}, logits

    def extend(
        self, batches: Iterator[Batch], plan: Plan, rng: np.random.Generator
    ) -> Iterator[Batch]:
        """Adds any other arrays that the objective needs to the source batches."""
        return batches

    def build_stages(self) -> list[Stage[Any]]:
        return [Training(self)]


class Training[Model: EncoderModel](MainStage[Model]):
    """Trains all of an `EncoderModel` on its objective."""

    name = "training"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.term_weights = model.term_weights()

    @cached_property
    def variables(self) -> list[Any]:
        return self.model.trainable_variables

    def batches(self, plan: Plan, steps: int, rng: np.random.Generator) -> Iterator[Batch]:
        return self.model.extend(super().batches(plan, steps, rng), plan, rng)

    def objective(self, batch: Batch) -> tuple[Terms, Any]:
        terms, logits = self.model.objective(batch | {"x": self.model.scaling(batch["x"])})
        if penalties := self.model.backbone.losses:
            terms["task"] += ops.cast(sum(penalties), "float32")
        return terms, logits
