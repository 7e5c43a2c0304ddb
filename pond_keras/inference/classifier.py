"""The classifier that POND, `Adapted` and the runtime hold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pond_keras.adaptation import AdaptationConfig, Profile, SourceStatistics
from pond_keras.adaptation.head import PredictionHead
from pond_keras.adaptation.pipeline import AdaptationPipeline, create_unadapted_profile
from pond_keras.adaptation.selection import suggest_windows
from pond_keras.adaptation.signal.alignment import SensorAlignment
from pond_keras.adaptation.signal.transform import ChannelTransform
from pond_keras.adaptation.sources import Sources
from pond_keras.adaptation.state import Validation
from pond_keras.adaptation.tracking.tracker import MountingTracker
from pond_keras.data.schema import Schema
from pond_keras.data.windows import Name, Windows
from pond_keras.inference.inputs import InputValidator
from pond_keras.utils.array_types import Array

BatchExperts = Callable[[Array, Array], Any]
"""Maps one batch in the sources' units, and a prompt vector, to features and logits."""

BatchMapper = Callable[[Callable[[Array], Any], Windows, int | None, Any], Any]
"""Takes `(function, windows, batch_size, verbose)`, and concatenates the per-batch outputs."""


@dataclass(frozen=True, eq=False)
class WindowClassifier:
    """Frozen experts, the statistics of their sources, and the profile of one target.

    It is immutable: a model switches targets by replacing its instance. Threads can therefore share
    one, and restoring the model's attribute undoes an `adapt`.

    Attributes:
        experts: Runs the frozen network on one batch.
        map_batches: Splits windows into batches, in the way that suits the network's backend.
        schema: The shape and names of the sources' data.
        config: The settings of adaptation.
        seed: The seed of every random draw.
        has_prototypes: Whether training fits class prototypes.
        statistics: The statistics of the sources.
        profile: The state of adaptation to the current target.
        is_fitted: False until training finishes. `statistics` then holds only the prompt, and
            the result of `validate`.
    """

    experts: BatchExperts
    map_batches: BatchMapper
    schema: Schema
    config: AdaptationConfig
    seed: int
    has_prototypes: bool
    statistics: SourceStatistics
    profile: Profile
    is_fitted: bool = True

    @property
    def class_names(self) -> list[Name]:
        """The sources' classes, followed by the target's new ones."""
        return [*self.schema.class_names, *self.profile.new_classes]

    @property
    def validator(self) -> InputValidator:
        """The checks that apply to this classifier's inputs."""
        return InputValidator(self.schema, self.has_prototypes)

    @property
    def pipeline(self) -> AdaptationPipeline:
        """The fitted stages of adaptation."""
        self.check_fitted()
        return self._create_pipeline()

    def create_tracker(self) -> MountingTracker | None:
        """Returns the tracker for this profile, or `None` without signal statistics."""
        return self._create_pipeline().create_tracker(self.profile)

    def check_fitted(self) -> None:
        """Raises `ValueError` unless training has finished."""
        if not self.is_fitted:
            raise ValueError("This model's training has not run to its end. Call fit.")

    def validate(self, sources: Sources) -> Validation:
        """Validates experts that have not been trained on the held-out sources yet."""
        return self._create_pipeline().validate(sources, is_independent=True)

    def fit(self, sources: Sources) -> Self:
        """Returns an unadapted copy that is fitted to `sources`."""
        if not self.has_prototypes:
            return self.with_statistics(self.statistics)
        return self.with_statistics(self._create_pipeline().fit(sources))

    def with_statistics(self, statistics: SourceStatistics) -> Self:
        """Returns a fitted, unadapted copy that uses `statistics`."""
        profile = create_unadapted_profile(self.schema, self.config, statistics)
        return replace(self, statistics=statistics, profile=profile, is_fitted=True)

    def with_profile(self, profile: Profile | None) -> Self:
        """Returns a copy that uses `profile`, or an unadapted copy for `None`."""
        profile = profile or create_unadapted_profile(self.schema, self.config, self.statistics)
        if profile.model != self.statistics.digest:
            raise ValueError(
                f"Expected a profile of this model, {self.statistics.digest}, got one of another: "
                f"{profile.model}."
            )
        return replace(self, profile=profile)

    def with_transform(self, transform: ChannelTransform) -> Self:
        """Returns a copy for another mounting. An adapted one keeps the rest of its profile."""
        if self.profile.is_adapted:
            return self.with_profile(replace(self.profile, transform=transform))
        profile = create_unadapted_profile(self.schema, self.config, self.statistics, transform)
        return self.with_profile(profile)

    def adapt(self, target: Windows, target_proportions: Any = None) -> Self:
        """Returns a copy that is adapted to `target`, without gradient steps on the prompt."""
        data, proportions = self.validator.index_target(target), None
        if not len(data):
            raise ValueError("Expected a target with windows, and got none.")
        if target_proportions is not None:
            proportions = self.schema.parse_proportions(target_proportions, spread=False)
        return self.with_profile(self.pipeline.adapt(data, proportions))

    def suggest(self, target: Windows, n: int) -> NDArray[np.intp]:
        """Returns the indices of the `n` most informative windows to label, best first."""
        if not len(target):
            raise ValueError("Expected windows to suggest from, got none.")
        if target.labelled.all():
            target = target.with_labels(None)
        data = self.validator.index_target(target)
        self.validator.check_range(data.windows, "the target")
        return suggest_windows(self.pipeline, data, n)

    def run_experts(self, windows: Windows, prompt: Array) -> Any:
        """Returns the features and logits of windows in the sources' units."""
        return self.map_batches(lambda x: self.experts(x, prompt), windows, None, 0)

    def predict(
        self, windows: Windows, batch_size: int | None = None, verbose: int | str = 0
    ) -> tuple[Array, Array]:
        """Returns the probabilities and the novelty of raw windows that passed `validator`."""
        profile = self.select_profile(windows)
        if not len(windows):
            return np.zeros((0, len(self.class_names)), np.float32), np.zeros(0, np.float32)
        head = PredictionHead(self.statistics, profile)

        def predict_batch(x: Array) -> tuple[Array, Array]:
            transformed = profile.transform(x)
            return head(x, transformed, *self.experts(transformed, profile.prompt))

        return self.map_batches(predict_batch, windows, batch_size, verbose)

    def recognize(self, windows: Windows, verbose: int | str = 0) -> tuple[Array, Array]:
        """Validates raw windows, and returns their probabilities and novelty."""
        return self.predict(self.validator.validate(windows, "x"), verbose=verbose)

    def predict_open_set(self, windows: Windows, batch_size: int | None = None) -> Array:
        """Returns probabilities with a last column for the unknown class.

        That column is the largest where the novelty is at least 0.5.
        """
        probabilities, novelty = self.predict(windows, batch_size)
        odds = probabilities.max(axis=1) * novelty / (1 + 1e-6 - novelty)
        return np.c_[probabilities, odds] / (1 + odds[:, None])

    def _create_pipeline(self) -> AdaptationPipeline:
        return AdaptationPipeline(
            self.run_experts, self.schema, self.config, self.seed, self.statistics
        )

    def select_profile(self, windows: Windows) -> Profile:
        """Returns `profile`, or an unadapted one that imputes the channels that `windows` lack."""
        profile, signal = self.profile, self.statistics.signal
        missing = [channel for channel in windows.absent if not profile.transform.missing[channel]]
        if not missing or signal is None:
            return profile
        if profile.is_adapted:
            names = [(self.schema.channels or [])[channel] for channel in missing]
            raise ValueError(
                f"Expected the channels that the model was adapted with, but {names} are missing. "
                "Adapt it to windows like these."
            )
        alignment = SensorAlignment.identity(self.schema.width, missing)
        transform = alignment.to_transform(signal.mean, self.schema.traits)
        return create_unadapted_profile(self.schema, self.config, self.statistics, transform)
