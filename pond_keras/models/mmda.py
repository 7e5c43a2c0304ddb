"""MMDA: minimum discrepancy estimation (Rahman et al., arXiv 1901.00282)."""

from typing import Any

from pond_keras.losses import MMDLoss
from pond_keras.losses.unlabelled import entropy
from pond_keras.models.deep_coral import DeepCORAL
from pond_keras.models.unsupervised import Encoded
from pond_keras.saving.configs import serializable
from pond_keras.training.stage import Terms
from pond_keras.utils.checks import check_at_least


@serializable
class MMDA(DeepCORAL):
    """`DeepCORAL` that also matches kernel means, and makes the target's predictions confident.

    Args:
        mmd_weight: The weight of the maximum mean discrepancy.
        entropy_weight: The final weight of the entropy of the target's predictions.
        **kwargs: The settings of `DeepCORAL`.

    Example:
        >>> history = MMDA(seed=0).fit(sources, target=target, verbose=0)
    """

    def __init__(
        self, *, mmd_weight: float = 0.6, entropy_weight: float = 0.2, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        check_at_least(0, mmd_weight=mmd_weight, entropy_weight=entropy_weight)
        self.mmd_weight = mmd_weight
        self.entropy_weight = entropy_weight

    def term_weights(self) -> dict[str, float]:
        return super().term_weights() | {"mmd": self.mmd_weight, "entropy": self.entropy_weight}

    def adaptation_terms(self, encoded: Encoded) -> Terms:
        return super().adaptation_terms(encoded) | {
            "mmd": MMDLoss()(self.sides(encoded), encoded.features),
            "entropy": encoded.ramp * entropy(encoded.target_logits),
        }
