"""CoDATS: a multi-source adversary, and weak supervision (Wilson, Doppa and Cook 2020)."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
from keras import ops

from pond_keras.losses import WeakSupervisionLoss
from pond_keras.models.calda_presets import CODATS_PRESETS
from pond_keras.models.dann import DANN
from pond_keras.models.unsupervised import TARGET, Encoded
from pond_keras.saving.configs import serializable
from pond_keras.training.plan import Plan
from pond_keras.training.stage import Batch, Terms
from pond_keras.utils.checks import check_at_least

_ODDS_GAIN = 10.0
"""Scales the per-class domain bias, so that it converges faster than the adversary's network."""


@serializable
class CoDATS(DANN):
    """`DANN` with an adversary that also discriminates between the sources.

    Given `target_proportions`, it also regularizes the target's mean prediction toward them.

    Args:
        reversal: As for `DANN`.
        proportions_weight: The weight of the weak supervision term.
        even_batches: Whether the target gets as many windows per batch as one source, instead of as
            many as all sources. Weak supervision needs a large sample, and ignores this.
        **kwargs: The settings of `DANN`.

    Example:
        >>> shares = dict.fromkeys(sources.class_names, 1)
        >>> history = CoDATS().fit(sources, target=target, target_proportions=shares, verbose=0)
    """

    reads = frozenset({"windows", "proportions"})
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = CODATS_PRESETS

    def __init__(
        self,
        *,
        reversal: float = 0.2,
        proportions_weight: float = 1.0,
        even_batches: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(reversal=reversal, **kwargs)
        check_at_least(0, proportions_weight=proportions_weight)
        self.proportions_weight = proportions_weight
        self.even_batches = even_batches

    def build_layers(self, x: Any) -> None:
        super().build_layers(x)
        if self.label_shift:
            shape = len(self.class_names), self.domain_count()
            self.domain_odds = self.add_weight(shape, "zeros", autocast=False, name="domain_odds")

    def domain_count(self) -> int:
        return len(self.source_names) + 1

    def domain_labels(self, encoded: Encoded) -> Any:
        # A source added by a later fit shares an earlier source's output, never the target's.
        domain, sources = encoded.batch["domain"], len(self.source_names)
        return ops.where(ops.equal(domain, TARGET), sources, ops.mod(domain, sources))

    def domain_logits(self, encoded: Encoded) -> Any:
        logits = super().domain_logits(encoded)
        if not self.label_shift:
            return logits
        # Under label shift the class predicts the domain, so the encoder would learn to discard it.
        # Conditioning the adversary on the class removes that incentive.
        return logits + _ODDS_GAIN * ops.take(self.domain_odds, encoded.labels, axis=0)

    def target_batch_size(self, plan: Plan) -> int:
        if self.even_batches and plan.proportions is None:
            return max(1, plan.batch_size // len(self.source_names))
        return plan.batch_size

    def extend(
        self, batches: Iterator[Batch], plan: Plan, rng: np.random.Generator
    ) -> Iterator[Batch]:
        known = {} if plan.proportions is None else {"proportions": plan.proportions}
        return (batch | known for batch in super().extend(batches, plan, rng))

    def term_weights(self) -> dict[str, float]:
        return super().term_weights() | {"proportions": self.proportions_weight}

    def adaptation_terms(self, encoded: Encoded) -> Terms:
        weak = ops.zeros((), "float32")
        if "proportions" in encoded.batch:
            weak = WeakSupervisionLoss()(encoded.batch["proportions"], encoded.target_logits)
        return super().adaptation_terms(encoded) | {"proportions": weak}
