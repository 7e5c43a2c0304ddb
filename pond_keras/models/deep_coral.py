"""Deep CORAL: correlation alignment (Sun and Saenko, arXiv 1607.01719)."""

from typing import Any

from pond_keras.losses import CORALLoss
from pond_keras.models.unsupervised import Encoded, UnsupervisedModel
from pond_keras.saving.configs import serializable
from pond_keras.training.stage import Terms
from pond_keras.utils.checks import check_at_least


@serializable
class DeepCORAL(UnsupervisedModel):
    """Aligns the covariance of the source and target features.

    Args:
        coral_weight: The weight of the CORAL term.
        **kwargs: The settings of `UnsupervisedModel`.

    Example:
        >>> history = DeepCORAL(seed=0).fit(sources, target=target, verbose=0)
    """

    def __init__(self, *, coral_weight: float = 30.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_at_least(0, coral_weight=coral_weight)
        self.coral_weight = coral_weight

    def term_weights(self) -> dict[str, float]:
        return {"task": 1.0, "coral": self.coral_weight}

    def adaptation_terms(self, encoded: Encoded) -> Terms:
        return {"coral": CORALLoss()(self.sides(encoded), encoded.features)}
