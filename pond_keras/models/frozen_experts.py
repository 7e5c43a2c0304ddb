"""The base of POND and `Adapted`, which connects their experts to a `WindowClassifier`."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from keras import ops

from pond_keras.adaptation import AdaptationConfig, Profile, SourceStatistics
from pond_keras.adaptation.head import PredictionHead
from pond_keras.adaptation.pipeline import TargetEstimate, create_unadapted_profile
from pond_keras.adaptation.sources import Sources
from pond_keras.adaptation.state import Validation
from pond_keras.backbones.descriptors import Descriptors
from pond_keras.data.indexed import IndexedWindows
from pond_keras.data.schema import Schema
from pond_keras.data.windows import Windows
from pond_keras.inference import InputValidator, ProfileMethods, WindowClassifier
from pond_keras.models.source_free import SourceFreeModel
from pond_keras.saving.adaptation_config import encode_adaptation_config, parse_adaptation_config
from pond_keras.saving.records import get_model_sizes, pack_model_state, read_model_state
from pond_keras.training.forward import map_batches
from pond_keras.training.inputs import read_windows
from pond_keras.training.plan import Plan
from pond_keras.training.weights import get_sample_weights
from pond_keras.utils.array_types import Array

# These determine the shapes in `SourceStatistics`, so changing one requires a new file format.
_MAX_DESCRIPTOR_LENGTH, _DESCRIPTOR_BANDS, _DESCRIPTOR_SEGMENTS = 256, 8, 32


class FrozenExpertModel(ProfileMethods, SourceFreeModel):
    """A subclass implements `expert_pass`, `prompt_variables`, and stages ending in `TargetStage`.

    That stage tunes variables, but predictions read only the source statistics and the profile in
    `window_classifier`. Both are NumPy records, which are saved with the weights.
    """

    reads = frozenset({"windows", "labels", "proportions"})
    prototypes = True
    linear_experts: tuple[str, ...] = ()

    def __init__(
        self, *, adaptation: AdaptationConfig | Mapping[str, Any] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._window_classifier: WindowClassifier | None = None
        self._validation: Validation | None = None
        self._descriptor_count = 0
        self.adaptation = adaptation

    def expert_pass(self, x: Any, prompt: Any) -> tuple[Any, ...]:
        """The features, the logits and any other outputs of raw windows under a prompt vector."""
        raise NotImplementedError

    def prompt_variables(self) -> list[Any]:
        """The variables whose flattened, concatenated values are the current prompt."""
        raise NotImplementedError

    def get_prompt(self) -> Array:
        values = [ops.convert_to_numpy(each).ravel() for each in self.prompt_variables()]
        return np.concatenate(values, dtype=np.float32)

    @property
    def adaptation(self) -> AdaptationConfig:
        """The settings of `adapt`. An assigned value doesn't repeat `fit`'s validation."""
        return self._adaptation

    @adaptation.setter
    def adaptation(self, value: AdaptationConfig | Mapping[str, Any] | None) -> None:
        self._adaptation = parse_adaptation_config(value)
        if self._window_classifier is not None:
            self._window_classifier = replace(self._window_classifier, config=self._adaptation)

    @property
    def window_classifier(self) -> WindowClassifier:
        return self._window_classifier or self._create_unfitted_classifier()

    @window_classifier.setter
    def window_classifier(self, classifier: WindowClassifier) -> None:
        # An unfitted one is not retained, because training still changes its prompt.
        self._window_classifier = classifier if classifier.is_fitted else None

    @property
    def is_adapted(self) -> bool:
        return self._window_classifier is not None and super().is_adapted

    def call(self, x: Any, training: bool = False) -> Any:
        classifier, x = self.window_classifier, ops.cast(x, "float32")
        head = PredictionHead(classifier.statistics, classifier.profile, ops)
        transformed = classifier.profile.transform(x, ops)
        features, logits, *_ = self.expert_pass(transformed, ops.array(classifier.profile.prompt))
        return head(x, transformed, features, logits)[0]

    def reset_adaptation(self) -> None:
        """Restores the source-trained state, which has none of the target's new classes."""
        super().reset_adaptation()
        if self._window_classifier is not None:
            self.profile = None

    @property
    def needs_validation(self) -> bool:
        """Whether the experts have yet to be trained on every source, and validated."""
        return self.prototypes and self.source_statistics.validation is None

    def forget_sources(self) -> None:
        """Discards the source statistics and the profile, before the experts change.

        The validation is kept, because experts that have seen every source can't repeat it.
        """
        self._validation, self._window_classifier = self.source_statistics.validation, None

    def validate_sources(self, plan: Plan) -> None:
        """Runs leave-one-domain-out validation, before training on the held-out sources."""
        self._validation = self._create_unfitted_classifier().validate(self._get_sources(plan))

    def summarize_sources(self, plan: Plan) -> None:
        """Computes the source statistics under the frozen experts, after training."""
        self.window_classifier = self._create_unfitted_classifier().fit(self._get_sources(plan))

    def finished_profile(self, adaptation: TargetEstimate) -> Profile:
        """The target's profile, after its prompt is tuned."""
        return self.window_classifier.pipeline.create_profile(adaptation, self.get_prompt())

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"adaptation": encode_adaptation_config(self.adaptation)}

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        classifier = self.window_classifier
        records = classifier.statistics, classifier.profile if classifier.is_fitted else None
        store["records"] = np.frombuffer(pack_model_state(*records), np.uint8)

    def load_own_variables(self, store: Any) -> None:
        arrays = {name: np.array(store[name]) for name in store.keys()}  # noqa: SIM118
        if "records" in arrays:
            sizes = get_model_sizes(self.schema, self.get_prompt().size, self._count_features())
            statistics, profile = read_model_state(arrays.pop("records").tobytes(), sizes)
            self._window_classifier = None
            self._validation = None if statistics is None else statistics.validation
            if statistics is not None and profile is not None:
                self.window_classifier = self.window_classifier.with_statistics(statistics)
                self.profile = profile
        super().load_own_variables(arrays)

    def _create_unfitted_classifier(self) -> WindowClassifier:
        schema = self.schema  # Raises before the first `fit`, when there is no prompt either.
        statistics = SourceStatistics(self.get_prompt(), validation=self._validation)
        return WindowClassifier(
            experts=self._run_experts,
            map_batches=map_batches,
            schema=schema,
            config=self.adaptation,
            seed=self.seed,
            has_prototypes=self.prototypes,
            statistics=statistics,
            profile=create_unadapted_profile(schema, self.adaptation, statistics),
            is_fitted=False,
        )

    def _get_sources(self, plan: Plan) -> Sources:
        weights, means = get_sample_weights(plan.sources.windows), self.scaling.mean.numpy()
        return Sources(
            plan.sources,
            weights,
            plan.source_alignments,
            means,
            self._descriptor_count,
            self.linear_experts,
        )

    def _run_experts(self, x: Array, prompt: Array) -> Any:
        return self.compile_function(self.expert_pass)(x, prompt)[:2]

    def _read_windows(self, x: Any) -> Windows:
        return read_windows(x)

    def _create_validator(self, schema: Schema) -> InputValidator:
        return InputValidator(schema, self.prototypes)

    def _index_labels(self, windows: Windows, role: str) -> IndexedWindows:
        return self._create_validator(self.schema).index_open_set(windows, self.class_names, role)

    def _predict_labelled(self, data: IndexedWindows, batch_size: int | None) -> Array:
        if data.labels.max() < len(self.class_names):
            return super()._predict_labelled(data, batch_size)
        return self.window_classifier.predict_open_set(data.windows, batch_size)

    def _count_features(self) -> int | None:
        """Returns the width of `expert_pass`'s features, if it is known without running it."""
        return None

    def _split_prompt(self, prompt: Any) -> list[Any]:
        """Splits a prompt vector into tensors with the shapes of `prompt_variables`."""
        shapes = [tuple(each.shape) for each in self.prompt_variables()]
        bounds = itertools.pairwise(itertools.accumulate(map(math.prod, shapes), initial=0))
        return [
            ops.reshape(prompt[start:stop], shape)
            for (start, stop), shape in zip(bounds, shapes, strict=True)
        ]

    def _build_descriptors(self, x: Any, is_enabled: bool) -> None:
        """Fixed descriptors retain information that features learned on the sources discard."""
        self._descriptors = None
        if is_enabled and self.schema.length <= _MAX_DESCRIPTOR_LENGTH:
            segments = min(_DESCRIPTOR_SEGMENTS, x.shape[1]) * self.schema.traits.event_locked
            self._descriptors = Descriptors(
                _DESCRIPTOR_BANDS, x.shape[1], segments=segments, dtype="float32"
            )
            self._descriptor_count = self._descriptors(x).shape[1]

    def _append_descriptors(self, features: Any, x: Any) -> Any:
        if self._descriptors is None:
            return features
        return ops.concatenate([features, self._descriptors(x)], axis=1)
