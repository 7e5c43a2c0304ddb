"""DSAN: the deep subdomain adaptation network (Zhu et al. 2020)."""

from typing import Any

from keras import ops

from pond_keras.losses import LocalMMDLoss
from pond_keras.models.unsupervised import Encoded, UnsupervisedModel
from pond_keras.saving.configs import serializable
from pond_keras.training.stage import Terms
from pond_keras.utils.checks import check_at_least


@serializable
class DSAN(UnsupervisedModel):
    """Matches the sources' and the target's features class by class, by the predicted classes.

    Args:
        mmd_weight: The final weight of that term. It rises from 0, as early predictions are poor.
        **kwargs: The settings of `UnsupervisedModel`.

    Example:
        >>> history = DSAN(seed=0).fit(sources, target=target, verbose=0)
    """

    def __init__(self, *, mmd_weight: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_at_least(0, mmd_weight=mmd_weight)
        self.mmd_weight = mmd_weight

    def term_weights(self) -> dict[str, float]:
        return {"task": 1.0, "local_mmd": self.mmd_weight}

    def adaptation_terms(self, encoded: Encoded) -> Terms:
        known = ops.one_hot(encoded.batch["y"], len(self.class_names), dtype="float32")
        classes = ops.concatenate([known, ops.softmax(encoded.target_logits)])
        sides = ops.concatenate([encoded.is_target[:, None], classes], axis=1)
        discrepancy = LocalMMDLoss(by_prevalence=self.label_shift)(sides, encoded.features)
        return {"local_mmd": encoded.ramp * discrepancy}
