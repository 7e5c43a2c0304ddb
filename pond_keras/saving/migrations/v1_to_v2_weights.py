"""Loads the weights of a POND of format 1, which kept its prototypes and its target in variables.

Placeholder layers at those variables' paths read them, and convert them to `SourceStatistics` and
a `Profile`.
"""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import keras
import numpy as np

from pond_keras.adaptation import AdaptationConfig, Profile, SourceStatistics
from pond_keras.adaptation.pipeline import create_unadapted_profile
from pond_keras.data.schema import Schema
from pond_keras.saving.migrations import v2_to_v3_records


def attach_readers(model: Any) -> None:
    """Adds the placeholder layers to a POND that is being built."""
    model.class_prototypes = _PrototypeReader()
    model.upgrade = _Finalizer(lambda similarities: _set_records(model, similarities))


def migrate_own_variables(model: Any, store: Any) -> Any:
    """Returns the entries of a POND's own `store` in the layout of format 2."""
    if "records" in store.keys():  # noqa: SIM118
        return store
    *prompts, similarities, is_adapted, position = _read_arrays(store)
    model.upgrade.similarities = tuple(similarities.tolist()) if is_adapted else ()
    return {str(index): array for index, array in enumerate([*prompts, position])}


def _read_arrays(store: Any) -> list[Any]:
    return [np.array(store[str(index)]) for index in range(len(store.keys()))]


def _set_records(model: Any, similarities: tuple[float, ...]) -> None:
    reader, tuned_prompt = model.class_prototypes, model.get_prompt()
    model.restore_source_state()
    statistics = reader.create_statistics(model.get_prompt())
    profile = reader.create_profile(model.schema, statistics, tuned_prompt, similarities)
    fingerprints = np.array(model.fingerprints.target, np.uint64).reshape(-1, 2)
    model.window_classifier = model.window_classifier.with_statistics(statistics)
    model.profile = replace(profile, fingerprints=fingerprints)


class _ArrayReader(keras.Layer):
    """Reads the arrays that a file stores at this layer's path."""

    def load_own_variables(self, store: Any) -> None:
        self.arrays = _read_arrays(store)


class _PrototypeReader(_ArrayReader):
    """The prototypes and, inside them, the exemplars. A POND with neither leaves both empty."""

    def __init__(self) -> None:
        super().__init__()
        self.exemplars = _ArrayReader()

    def create_statistics(self, prompt: Any) -> SourceStatistics:
        if not self.arrays or not self.arrays[2].all():  # Or its training had stopped early.
            return SourceStatistics(prompt)
        projection, means, variances, source_drifts, source_shares = self.arrays[:5]
        classes = SimpleNamespace(
            centre=np.zeros_like(projection[0]),
            projection=projection,
            drift=SimpleNamespace(means=means, variances=variances),
            source_drifts=source_drifts,
            source_shares=source_shares,
            familiarity=None,
            outages=(),
        )
        summary = SimpleNamespace(prompt=prompt, classes=classes, signal=None, findings=())
        return v2_to_v3_records.migrate_statistics(summary)

    def create_profile(
        self, schema: Schema, statistics: SourceStatistics, prompt: Any, similarities: Any
    ) -> Profile:
        unadapted = create_unadapted_profile(schema, AdaptationConfig(), statistics)
        profile = SimpleNamespace(
            **vars(unadapted) | {"prompt": prompt, "similarities": similarities},
            mounting=SimpleNamespace(
                matrix=np.eye(schema.width, dtype=np.float32),
                offset=np.zeros(schema.width, np.float32),
                missing=np.zeros(schema.width, bool),
                lost=np.zeros(schema.width, bool),
                limits=None,
            ),
            caution=SimpleNamespace(sharpening=1.0, threshold=0.0, softness=1.0, own_share=0.0),
        )
        if statistics.classes is not None and similarities:
            profile.prototypes, profile.exemplars = self._create_classifiers()
        return v2_to_v3_records.migrate_profile(profile, statistics.classes, has_novelty=False)

    def _create_classifiers(self) -> tuple[Any, Any]:
        """Returns the records of format 2, with the constants that format 1 had in its code."""
        means, kernel, bias, weight, prior = self.arrays[5:]
        points, votes, votes_weight = self.exemplars.arrays
        width, zeros = points.shape[1], np.zeros(len(points), np.float32)
        prototypes = SimpleNamespace(
            means=means,
            kernel=kernel,
            bias=bias,
            new_classes=np.zeros((0, 0)),
            prior=prior,
            trust=1.0,
            weight=float(weight),
            expert_weight=1.67,
            temperature=5.0,
        )
        return prototypes, SimpleNamespace(
            centre=np.zeros(width),
            axes=np.eye(width, dtype=np.int8),
            axis_step=1.0,
            points=points,
            point_step=1.0,
            remainders=zeros,
            votes=votes,
            strangeness=zeros,
            usual_distance=0.0,
            weight=float(votes_weight),
            sharpness=12.0,
            near=0.8,
            far=1.3,
            floor=0.01,
        )


class _Finalizer(keras.Layer):
    """Calls `finalize` after all weights are loaded: its attribute's name sorts last."""

    def __init__(self, finalize: Callable[[tuple[float, ...]], None]) -> None:
        super().__init__()
        self._finalize: Any = finalize
        self.similarities: tuple[float, ...] | None = None

    def load_own_variables(self, store: Any) -> None:
        if self.similarities is not None:
            self._finalize(tuple(self.similarities))
            self.similarities = None
