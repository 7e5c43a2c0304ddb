"""DIRT-T: VADA, then refinement on the target with a teacher (Shu et al., arXiv 1802.08735)."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import keras
import numpy as np

from pond_keras.losses.unlabelled import divergence, entropy
from pond_keras.losses.virtual_adversarial import virtual_adversarial_loss
from pond_keras.models.dann import DANN
from pond_keras.models.unsupervised import Encoded
from pond_keras.saving.configs import serializable
from pond_keras.training.batches import balanced_rows
from pond_keras.training.plan import Plan
from pond_keras.training.stage import Batch, Stage, Terms
from pond_keras.utils.checks import check_at_least


@serializable
class DIRTT(DANN):
    """`DANN` that moves the decision boundaries away from dense regions of the target.

    The first stage, VADA, adds the target's entropy and virtual adversarial training (VAT) on both
    domains. The second trains on the target alone, regularized toward a teacher: the model as of
    the start of each epoch.

    Args:
        entropy_weight: The final weight of the entropy of the target's predictions.
        vat_weight: The weight of virtual adversarial training.
        vat_radius: The size of its perturbations, relative to each window's standard deviation.
        teacher_weight: The weight of the divergence from the teacher.
        refinements: Epochs of the second stage, each with a new teacher. 0 leaves VADA.
        refine_steps: The number of steps in each of those epochs.
        refine_rate: Their learning rate.
        **kwargs: The settings of `DANN`.

    Example:
        >>> history = DIRTT(seed=0).fit(sources, target=target, verbose=0)
    """

    def __init__(
        self,
        *,
        entropy_weight: float = 0.1,
        vat_weight: float = 0.1,
        vat_radius: float = 0.05,
        teacher_weight: float = 0.5,
        refinements: int = 4,
        refine_steps: int = 20,
        refine_rate: float = 1e-4,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_at_least(
            0, entropy_weight=entropy_weight, vat_weight=vat_weight, vat_radius=vat_radius
        )
        check_at_least(
            0, teacher_weight=teacher_weight, refinements=refinements, refine_rate=refine_rate
        )
        check_at_least(1, refine_steps=refine_steps)
        self.entropy_weight = entropy_weight
        self.vat_weight = vat_weight
        self.vat_radius = vat_radius
        self.teacher_weight = teacher_weight
        self.refinements = refinements
        self.refine_steps = refine_steps
        self.refine_rate = refine_rate

    def build_stages(self) -> list[Stage[Any]]:
        return [*super().build_stages(), _RefinementStage(self)]

    def extend(
        self, batches: Iterator[Batch], plan: Plan, rng: np.random.Generator
    ) -> Iterator[Batch]:
        return (_add_noise(batch, rng) for batch in super().extend(batches, plan, rng))

    def term_weights(self) -> dict[str, float]:
        return super().term_weights() | {"entropy": self.entropy_weight, "vat": self.vat_weight}

    def adaptation_terms(self, encoded: Encoded) -> Terms:
        return super().adaptation_terms(encoded) | {
            "entropy": encoded.ramp * entropy(encoded.target_logits),
            "vat": self._compute_vat_loss(encoded.batch["x"], encoded.batch["noise"]),
        }

    def _compute_vat_loss(self, x: Any, noise: Any) -> Any:
        return virtual_adversarial_loss(self.logits, x[::_VAT_STRIDE], noise, self.vat_radius)


_VAT_STRIDE = 4
"""VAT takes three more passes through the encoder, so it uses only every fourth window."""


def _add_noise(batch: Batch, rng: np.random.Generator) -> Batch:
    return batch | {"noise": rng.random(batch["x"][::_VAT_STRIDE].shape, np.float32) - 0.5}


class _RefinementStage(Stage[DIRTT]):
    name = "refinement"

    def __init__(self, model: DIRTT) -> None:
        super().__init__(model, keras.optimizers.Adam(model.refine_rate))
        self.term_weights = {
            "entropy": model.entropy_weight,
            "vat": model.vat_weight,
            "teacher": model.teacher_weight,
        }

    @cached_property
    def variables(self) -> list[Any]:
        return self.model.backbone.trainable_variables + self.model.classifier.trainable_variables

    def length(self, plan: Plan) -> tuple[int, int]:
        return self.model.refinements, self.model.refine_steps

    def batches(self, plan: Plan, steps: int, rng: np.random.Generator) -> Iterator[Batch]:
        windows, augment = plan.target.windows, self.model.augmenter()
        batch_rows = balanced_rows(plan.target, steps, plan.batch_size, rng)
        # The teacher is the model as the epoch begins. Predicting now avoids a copy of it.
        unique_rows = np.unique(batch_rows)
        teacher_probabilities = self.model._compute_probabilities(windows[unique_rows])
        for rows in batch_rows:
            teacher = teacher_probabilities[np.searchsorted(unique_rows, rows)]
            yield _add_noise({"x": augment(windows.take(rows), rng), "teacher": teacher}, rng)

    def objective(self, batch: Batch) -> tuple[Terms, Any]:
        x = self.model.scaling(batch["x"])
        logits = self.model.logits(x)
        return {
            "entropy": entropy(logits),
            "vat": self.model._compute_vat_loss(x, batch["noise"]),
            "teacher": divergence(batch["teacher"], logits),
        }, logits
