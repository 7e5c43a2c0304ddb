"""Raincoat: time and frequency features, aligned, then corrected (He et al., arXiv 2302.03133)."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import keras
import numpy as np
from keras import ops

from pond_keras.backbones.encoder import dense, perceptron
from pond_keras.layers.cosine_classifier import CosineClassifier, unit_length
from pond_keras.layers.fourier import FourierModes
from pond_keras.losses import SinkhornLoss
from pond_keras.models.unsupervised import Encoded, UnsupervisedModel
from pond_keras.saving.configs import serializable
from pond_keras.training.batches import balanced_rows
from pond_keras.training.plan import Plan
from pond_keras.training.stage import Batch, Stage, Terms
from pond_keras.utils.checks import check_at_least


@serializable
class Raincoat(UnsupervisedModel):
    """Concatenates backbone features with learned Fourier modes, and classifies by prototypes.

    The first stage aligns the sources and the target by optimal transport, while a decoder
    reconstructs both. The second corrects the encoder by reconstructing the target alone.

    Args:
        modes: The number of low-frequency Fourier modes.
        frequency_units: The number of features computed from their amplitudes and phases.
        sinkhorn_weight: The weight of the Sinkhorn divergence.
        reconstruction_weight: The weight of the reconstruction's mean absolute error.
        correct_steps: Steps of the second stage. 0 skips it.
        correct_rate: Their learning rate.
        **kwargs: The settings of `UnsupervisedModel`.

    Example:
        >>> history = Raincoat(seed=0).fit(sources, target=target, verbose=0)
    """

    def __init__(
        self,
        *,
        modes: int = 16,
        frequency_units: int = 32,
        sinkhorn_weight: float = 0.5,
        reconstruction_weight: float = 0.1,
        correct_steps: int = 30,
        correct_rate: float = 1e-4,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_at_least(1, modes=modes, frequency_units=frequency_units)
        check_at_least(
            0, sinkhorn_weight=sinkhorn_weight, reconstruction_weight=reconstruction_weight
        )
        check_at_least(0, correct_steps=correct_steps, correct_rate=correct_rate)
        self.modes = modes
        self.frequency_units = frequency_units
        self.sinkhorn_weight = sinkhorn_weight
        self.reconstruction_weight = reconstruction_weight
        self.correct_steps = correct_steps
        self.correct_rate = correct_rate

    def build_layers(self, x: Any) -> None:
        seeds = self.seeds("raincoat")
        self.fourier = FourierModes(self.modes, next(seeds), dtype="float32")
        polar = keras.Input(_convert_to_polar(self.fourier(x)).shape[1:])
        self.frequency = keras.Model(polar, perceptron(polar, [self.frequency_units], seeds))
        self.classifier = CosineClassifier(len(self.class_names), seed=next(seeds), dtype="float32")
        self.decoder = dense(self.schema.length * self.schema.width, seeds, dtype="float32")
        features = self.features(x)
        self.classifier(features)
        self.decoder(features)

    def features(self, x: Any, training: bool = False) -> Any:
        frequency = ops.cast(
            self.frequency(_convert_to_polar(self.fourier(x)), training=training), "float32"
        )
        return unit_length(ops.concatenate([super().features(x, training), frequency], axis=1))

    def build_stages(self) -> list[Stage[Any]]:
        return [
            *super().build_stages(),
            _CorrectionStage(self, keras.optimizers.Adam(self.correct_rate)),
        ]

    def term_weights(self) -> dict[str, float]:
        return {
            "task": 1.0,
            "sinkhorn": self.sinkhorn_weight,
            "reconstruction": self.reconstruction_weight,
        }

    def adaptation_terms(self, encoded: Encoded) -> Terms:
        return {
            "sinkhorn": SinkhornLoss()(self.sides(encoded), encoded.features),
            "reconstruction": self._compute_reconstruction_loss(
                encoded.batch["x"], encoded.features
            ),
        }

    def _compute_reconstruction_loss(self, x: Any, features: Any) -> Any:
        low_pass = self.fourier.invert(self.fourier(x))
        return ops.mean(ops.abs(low_pass + ops.reshape(self.decoder(features), x.shape) - x))


def _convert_to_polar(modes: Any) -> Any:
    """Returns each mode's log amplitude, and its phase as a cosine and a sine for continuity."""
    amplitude = ops.sqrt(ops.sum(ops.square(modes), axis=1, keepdims=True) + 1e-3)
    polar = ops.concatenate([ops.log(amplitude), modes / amplitude], axis=1)
    return ops.reshape(polar, (-1, 3 * modes.shape[2] * modes.shape[3]))


class _CorrectionStage(Stage[Raincoat]):
    name = "correction"
    term_weights = {"reconstruction": 1.0}  # noqa: RUF012

    @cached_property
    def variables(self) -> list[Any]:
        model = self.model
        parts = model.backbone, model.fourier, model.frequency, model.decoder
        return [variable for part in parts for variable in part.trainable_variables]

    def length(self, plan: Plan) -> tuple[int, int]:
        return int(self.model.correct_steps > 0), self.model.correct_steps

    def batches(self, plan: Plan, steps: int, rng: np.random.Generator) -> Iterator[Batch]:
        for rows in balanced_rows(plan.target, steps, plan.batch_size, rng):
            yield {"x": plan.target.windows.take(rows)}

    def objective(self, batch: Batch) -> tuple[Terms, Any]:
        x = self.model.scaling(batch["x"])
        features = self.model.features(x)
        terms = {"reconstruction": self.model._compute_reconstruction_loss(x, features)}
        return terms, self.model.classifier(features)
