"""DANN: domain-adversarial training (Ganin et al. 2016)."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from pond_keras.backbones.encoder import dense
from pond_keras.backbones.lean_layers import BatchNormalization, Dropout
from pond_keras.layers.gradient_reversal import reverse_gradient
from pond_keras.losses import DomainAdversarialLoss
from pond_keras.models.unsupervised import Encoded, UnsupervisedModel
from pond_keras.saving.configs import serializable
from pond_keras.training.stage import Terms
from pond_keras.utils.checks import check_at_least


@serializable
class DANN(UnsupervisedModel):
    """Learns features from which an adversary can't distinguish the target from the sources.

    Args:
        reversal: The final strength of the adversary's reversed gradient, which rises from 0.
        adversary_units: The widths of the adversary's hidden layers.
        adversary_dropout: The dropout rate after each hidden layer.
        **kwargs: The settings of `UnsupervisedModel`.

    Example:
        >>> history = DANN(seed=0).fit(sources, target=target, verbose=0)
    """

    def __init__(
        self,
        *,
        reversal: float = 0.3,
        adversary_units: Sequence[int] = (64,),
        adversary_dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_at_least(0, reversal=reversal, adversary_dropout=adversary_dropout)
        self.reversal = reversal
        self.adversary_units = tuple(adversary_units)
        self.adversary_dropout = adversary_dropout

    def build_layers(self, x: Any) -> None:
        super().build_layers(x)
        seeds = self.seeds("adversary")
        hidden = features = keras.Input(self.classifier.kernel.shape[:1])
        for units in self.adversary_units:
            hidden = dense(units, seeds, use_bias=False, dtype="float32")(hidden)
            hidden = ops.relu(BatchNormalization(dtype="float32")(hidden))
            if self.adversary_dropout:
                hidden = Dropout(self.adversary_dropout, dtype="float32")(hidden)
        logits = dense(self.domain_count(), seeds, dtype="float32")(hidden)
        self.adversary = keras.Model(features, logits)

    def domain_count(self) -> int:
        """The number of domains that the adversary classifies."""
        return 2

    def domain_labels(self, encoded: Encoded) -> Any:
        """Each window's domain index, which the adversary predicts."""
        return encoded.is_target

    def domain_logits(self, encoded: Encoded) -> Any:
        """The adversary's logits."""
        features = reverse_gradient(encoded.features, self.reversal * encoded.ramp)
        return self.adversary(features, training=True)

    def term_weights(self) -> dict[str, float]:
        return {"task": 1.0, "domain": 1.0}

    def adaptation_terms(self, encoded: Encoded) -> Terms:
        labels, weights = self.domain_labels(encoded), self.alignment_weights(encoded)
        return {"domain": DomainAdversarialLoss()(labels, self.domain_logits(encoded), weights)}
