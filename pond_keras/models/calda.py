"""CALDA: contrastive adversarial learning (Wilson, Doppa and Cook, arXiv 2109.14778)."""

from collections.abc import Mapping
from typing import Any, ClassVar

import keras
from keras import ops

from pond_keras.backbones.encoder import dense
from pond_keras.losses import ContrastiveLoss
from pond_keras.models.calda_presets import CALDA_PRESETS
from pond_keras.models.codats import CoDATS
from pond_keras.models.unsupervised import Encoded
from pond_keras.saving.configs import serializable
from pond_keras.training.stage import Terms
from pond_keras.utils.checks import check_at_least


@serializable
class CALDA(CoDATS):
    """`CoDATS` with a contrastive term that clusters each class across the sources.

    It also trains with no target at all, for domain generalization.

    Args:
        pairs: `"within"`, `"any"` or `"cross"`: the sources that an anchor is paired with.
        sampling: `"random"` or `"hard"`: how positives and negatives are selected.
        pseudo_labels: Whether to include the target's windows, labelled with their predictions.
        positives: The maximum number of positives per anchor.
        negatives: The maximum number of negatives per anchor.
        temperature: The temperature of the contrastive term.
        contrastive_weight: The weight of that term.
        projection_units: The width of the linear head that it is computed on. `None` computes it on
            the features, where the head can't discard the differences between domains.
        **kwargs: The settings of `CoDATS`.

    Example:
        >>> model = CALDA(pairs="cross", sampling="hard", seed=0)
        >>> history = model.fit(sources, target=target, verbose=0)
    """

    needs: ClassVar[frozenset[str]] = frozenset()
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = CALDA_PRESETS

    def __init__(
        self,
        *,
        pairs: str = "cross",
        sampling: str = "random",
        pseudo_labels: bool = True,
        positives: int = 5,
        negatives: int = 10,
        temperature: float = 0.5,
        contrastive_weight: float = 1.0,
        projection_units: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_at_least(0, contrastive_weight=contrastive_weight)
        check_at_least(1, projection_units=projection_units)
        self.pairs = pairs
        self.sampling = sampling
        self.pseudo_labels = pseudo_labels
        self.positives = positives
        self.negatives = negatives
        self.temperature = temperature
        self.contrastive_weight = contrastive_weight
        self.projection_units = projection_units
        self._create_contrastive_loss(classes=2)  # Validates the settings before training.

    def build_layers(self, x: Any) -> None:
        super().build_layers(x)
        self.projection = (
            dense(self.projection_units, self.seeds("projection"), dtype="float32")
            if self.projection_units
            else keras.layers.Identity(dtype="float32")
        )
        self.projection.build(self.adversary.input_shape)

    def term_weights(self) -> dict[str, float]:
        return super().term_weights() | {"contrastive": self.contrastive_weight}

    def adaptation_terms(self, encoded: Encoded) -> Terms:
        rows = slice(None if self.pseudo_labels else encoded.sources)
        labels = ops.stack([encoded.labels, encoded.batch["domain"]], axis=1)
        outputs = ops.concatenate([self.projection(encoded.features), encoded.logits], axis=1)
        contrastive = self._create_contrastive_loss(len(self.class_names))(
            labels[rows], outputs[rows]
        )
        return super().adaptation_terms(encoded) | {"contrastive": contrastive}

    def _create_contrastive_loss(self, classes: int) -> ContrastiveLoss:
        return ContrastiveLoss(
            self.pairs, self.sampling, self.positives, self.negatives, self.temperature, classes
        )
