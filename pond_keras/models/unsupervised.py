"""The base of the methods that train on the sources and the unlabelled target together."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from keras import ops

from pond_keras.losses import reversal_strength
from pond_keras.models.encoder_model import EncoderModel
from pond_keras.training.batches import balanced_rows
from pond_keras.training.plan import Plan
from pond_keras.training.stage import Batch, Terms

TARGET = -1
"""The domain of a target window in a batch."""

_MIN_PROPORTION_RATIO = 0.3
"""A class has full weight down to this ratio of its predicted proportion to its source proportion.

Weighting by the predicted proportions alone would preserve the errors that alignment corrects.
"""


@dataclass(frozen=True)
class Encoded:
    """A batch after the encoder. The source windows come first, then the target's.

    Attributes:
        batch: The output of `extend`, with `"x"` scaled.
        features: The features of every window.
        logits: The logits of every window.
    """

    batch: Batch
    features: Any
    logits: Any

    @property
    def sources(self) -> int:
        """The number of source windows."""
        return self.batch["y"].shape[0]

    @property
    def is_target(self) -> Any:
        """1 for a target window, and 0 for a source one."""
        return ops.cast(ops.equal(self.batch["domain"], TARGET), "float32")

    @property
    def ramp(self) -> Any:
        """Rises from 0 to 1, for terms that are harmful early in training."""
        return reversal_strength(self.batch["progress"])

    @property
    def target_logits(self) -> Any:
        return self.logits[self.sources :]

    @property
    def labels(self) -> Any:
        """A source window's label, and a target window's predicted class."""
        return ops.concatenate([self.batch["y"], ops.argmax(self.logits, axis=1)[self.sources :]])


class UnsupervisedModel(EncoderModel):
    """Each step takes `batch_size` source windows and as many of the target, without their labels.

    A method implements `term_weights` and `adaptation_terms`.

    Args:
        label_shift: Whether to exclude from the alignment the classes that the target lacks.
            Otherwise alignment forces the target's windows into those classes. The papers assume
            that both domains have the same classes.
        **kwargs: The settings of `EncoderModel`.
    """

    reads = frozenset({"windows"})
    needs: ClassVar[frozenset[str]] = frozenset({"windows"})

    def __init__(self, *, label_shift: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.label_shift = label_shift

    def adaptation_terms(self, encoded: Encoded) -> Terms:
        """The terms of the loss other than the sources' cross-entropy."""
        raise NotImplementedError

    def objective(self, batch: Batch) -> tuple[Terms, Any]:
        features = self.features(batch["x"], training=True)
        encoded = Encoded(batch, features, self.classifier(features))
        task = self.task_loss(batch["y"], encoded.logits[: encoded.sources])
        return {"task": task, **self.adaptation_terms(encoded)}, encoded.logits

    def alignment_weights(self, encoded: Encoded) -> Any:
        """Each window's weight in the alignment losses. The mean is 1."""
        if not self.label_shift or encoded.sources == encoded.logits.shape[0]:
            return ops.ones_like(encoded.is_target)
        one_hot = ops.one_hot(encoded.labels, len(self.class_names), dtype="float32")
        source_labels, pseudo_labels = one_hot[: encoded.sources], one_hot[encoded.sources :]
        ratio = ops.matmul(source_labels, ops.mean(pseudo_labels, 0)) / ops.matmul(
            source_labels, ops.mean(source_labels, 0)
        )
        weights = ops.clip(ratio / _MIN_PROPORTION_RATIO, 1e-3, 1)
        return ops.concatenate([weights / ops.mean(weights), ops.ones_like(pseudo_labels[:, 0])])

    def sides(self, encoded: Encoded) -> Any:
        """Each window's `is_target` and weight, in the format of the alignment losses' labels."""
        return ops.stack([encoded.is_target, self.alignment_weights(encoded)], axis=1)

    def target_batch_size(self, plan: Plan) -> int:
        """The number of target windows in a batch."""
        return plan.batch_size

    def extend(
        self, batches: Iterator[Batch], plan: Plan, rng: np.random.Generator
    ) -> Iterator[Batch]:
        if not len(plan.target):
            yield from batches
            return
        size, augment = self.target_batch_size(plan), self.augmenter()
        batch_rows = balanced_rows(plan.target, plan.steps_per_epoch, size, rng)
        for batch, rows in zip(batches, batch_rows, strict=True):
            yield batch | {
                "x": np.concatenate([batch["x"], augment(plan.target.windows.take(rows), rng)]),
                "domain": np.pad(batch["domain"], (0, size), constant_values=TARGET),
            }
