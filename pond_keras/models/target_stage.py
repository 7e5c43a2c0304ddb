"""The stage that tunes a prompt for the target."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import keras
import numpy as np
from keras import ops

from pond_keras.adaptation.features.candidates import EXPERTS
from pond_keras.adaptation.pipeline import TargetEstimate
from pond_keras.losses.common import soft_cross_entropy
from pond_keras.models.frozen_experts import FrozenExpertModel
from pond_keras.training.plan import Plan
from pond_keras.training.stage import Batch, Stage, Terms
from pond_keras.utils.array_types import Array

BATCH_SIZE = 32
"""The maximum batch size of the stages after the main one."""


class TargetStage(Stage[FrozenExpertModel]):
    """Computes a `TargetEstimate`, and tunes the prompt on its labels (POND's equation 5).

    Unlabelled windows are included with their pseudo-labels. If the experts' error rate is already
    low, it takes no step. The profile keeps the tuned prompt only on evidence that it helps.

    Args:
        model: The model to adapt.
        tuned: The prompt variables to update.
        steps: The number of steps.
        rate: Adam's learning rate.
    """

    name = "target"
    is_undone_by_model = True

    def __init__(self, model: FrozenExpertModel, tuned: list[Any], steps: int, rate: float) -> None:
        self._tuned, self._steps = tuned, steps
        self._estimate: TargetEstimate | None = None
        super().__init__(model, keras.optimizers.Adam(rate))

    @cached_property
    def variables(self) -> list[Any]:
        return self._tuned

    def length(self, plan: Plan) -> tuple[int, int]:
        return int(len(plan.target) > 0), self._steps

    def begin(self, plan: Plan) -> None:
        super().begin(plan)
        self._estimate = self.model.window_classifier.pipeline.estimate(
            plan.target, plan.proportions
        )

    def batches(self, plan: Plan, steps: int, rng: np.random.Generator) -> Iterator[Batch]:
        assert self._estimate is not None
        data, classes = self._estimate.data, len(self.model.schema.class_names)
        labels, sampling_weights, factor = self._assign_labels(self._estimate)
        if not factor:
            return
        # Smoothed as in pretraining, so that a window that is classified correctly has no gradient.
        smoothing = self.model.label_smoothing
        for rows in rng.choice(len(data), (steps, BATCH_SIZE), p=sampling_weights):
            one_hot = labels[rows, None] == np.arange(classes)
            yield {
                "x": data.windows.take(rows),
                "y": labels[rows].astype(np.int32),
                "soft_labels": np.float32(one_hot * (1 - smoothing) + smoothing / classes),
                "rate_factor": np.array(factor, np.float32),
            }

    def objective(self, batch: Batch) -> tuple[Terms, Any]:
        prompt = [ops.reshape(each.value, (-1,)) for each in self.model.prompt_variables()]
        logits = self.model.expert_pass(batch["x"], ops.concatenate(prompt))[1]
        return {"task": ops.mean(soft_cross_entropy(batch["soft_labels"], logits))}, logits

    def rate_factor(self, batch: Batch) -> Any:
        return batch["rate_factor"]

    def end(self, plan: Plan) -> None:
        estimate, self._estimate = self._estimate, None  # It holds the target's windows.
        assert estimate is not None
        self.model.profile = self.model.finished_profile(estimate)

    def _assign_labels(self, estimate: TargetEstimate) -> tuple[Array, Array, float]:
        """Returns each window's class index and sampling probability, and the rate's factor."""
        config, posterior, data = self.model.adaptation, estimate.posterior, estimate.data
        if posterior is None or estimate.candidates is None:
            return data.labels, np.full(len(data), 1 / len(data)), 1.0
        target, is_labelled = estimate.candidates.target, posterior.labels >= 0
        labels = np.where(is_labelled, posterior.labels, posterior.probabilities.argmax(axis=1))
        # The experts have no output for an invalid window, or for a new class.
        is_usable = target.mask & (labels < target.logits.shape[1])
        fractions = np.where(
            is_labelled, 1 - config.pseudo_label_fraction, config.pseudo_label_fraction
        )
        weights = is_usable * fractions / np.bincount(is_labelled)[is_labelled * 1]
        if not weights.any():
            return labels, weights, 0.0
        weights /= weights.sum()
        # Adam normalizes even small gradients, so the rate must follow the experts' error rate.
        error_rate = float(weights @ (labels != target.logits.argmax(axis=1)))
        lowest, highest = config.prompt_error_range
        factor = (error_rate > lowest) * min(error_rate / highest, 1)
        # Steps on a target that lacks classes would move those toward the ones that it has.
        factor *= ((1 - posterior.weights[EXPERTS]) * posterior.representativeness) ** 2
        factor *= 1 if is_labelled.any() else config.pseudo_label_rate
        return labels, weights, factor
