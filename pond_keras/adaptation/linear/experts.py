"""A linear expert: its training on the sources, and its adaptation to a domain."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from pond_keras.adaptation.config import AdaptationConfig
from pond_keras.adaptation.linear.extractors import EXTRACTORS
from pond_keras.adaptation.linear.extractors.base import Domain, encode_labels
from pond_keras.adaptation.linear.heads import ClassMoments, fit_ridge
from pond_keras.utils.array_types import EPSILON, Array
from pond_keras.utils.tensors import to_tensor

_RESOLUTION = 1e-3  # A feature that varies by less than this fraction would amplify rounding.
_OUTLIER_RATIO = 2.0  # A stored profile's output depends on it.


@dataclass(frozen=True)
class LinearExpert:
    """An extractor, and the classifier of its standardized features that all domains share.

    Attributes:
        name: The extractor's key in `EXTRACTORS`.
        prompt: The mean of the sources' prompts, which a target starts from. Reptile converges to
            it when its inner steps solve each source exactly.
        centre: The mean of the sources' features.
        scale: Their deviation.
        moments: Those of the standardized features.
        kernel: With `bias`, gives the uncalibrated scores of standardized features.
    """

    name: str
    prompt: Array
    centre: Array
    scale: Array
    moments: ClassMoments
    kernel: Array
    bias: Array

    def __post_init__(self) -> None:
        if self.name not in EXTRACTORS:
            raise ValueError(f"Expected a linear expert among {[*EXTRACTORS]}, got {self.name!r}.")

    def estimate_prompt(self, x: Array) -> Array:
        """Returns the prompt of a target. It reads no label, so labels can test it."""
        return EXTRACTORS[self.name].estimate_prompt(x, self.prompt, self.moments.means)

    def transform(self, x: Array, prompt: Array) -> Array:
        """Returns standardized features."""
        return (EXTRACTORS[self.name].transform(x, prompt) - self.centre) / self.scale

    def predict(self, features: Any, xp: Any = np) -> Any:
        """Returns the scores of standardized features. `xp` is `numpy` or `keras.ops`.

        As under a Student-t likelihood, they shrink for a window further out than any class.
        """
        moments = self.moments
        limit = _OUTLIER_RATIO * float((moments.means**2 + moments.variances).mean(axis=1).max())
        distances = xp.mean(xp.square(features), axis=-1, keepdims=True) / (limit + EPSILON)
        scores = xp.matmul(features, to_tensor(self.kernel, xp)) + to_tensor(self.bias, xp)
        return scores / xp.maximum(distances, 1.0)


@dataclass(frozen=True)
class ExpertTrainer:
    """One extractor's features of every source, from which it fits experts to any of them.

    Attributes:
        config: The settings.
        name: The extractor's name.
        sources: The labelled sources.
        class_count: The number of classes.
        prompts: Each source's prompt.
        centre: The mean of their features under those.
        scale: The deviation of those features.
        features: Each source's standardized features.
        normalized: Those features, with the moments that all sources share.
    """

    config: AdaptationConfig
    name: str
    sources: list[Domain]
    class_count: int
    prompts: list[Array]
    centre: Array
    scale: Array
    features: list[Array]
    normalized: list[Array]

    @classmethod
    def from_sources(
        cls, config: AdaptationConfig, name: str, sources: list[Domain], class_count: int
    ) -> Self:
        extractor, labels = EXTRACTORS[name], np.concatenate([each.labels for each in sources])
        prompts = extractor.fit_prompts(sources, class_count)
        features = list(map(extractor.transform, (each.x for each in sources), prompts))
        pooled = np.concatenate(features)
        centre, scale = pooled.mean(axis=0), pooled.std(axis=0)
        scale += _RESOLUTION * (np.abs(centre) + _RESOLUTION * scale.mean()) + EPSILON
        normalized = features = [(each - centre) / scale for each in features]
        for _ in range(2):  # The first moments still include the differences between sources.
            moments = ClassMoments.from_features(np.concatenate(normalized), labels, class_count)
            normalized = [
                _normalize(config, moments, own, compute_proportions([source], class_count))
                for own, source in zip(features, sources, strict=True)
            ]
        return cls(config, name, sources, class_count, prompts, centre, scale, features, normalized)

    def fit(self, indices: Array, penalties: tuple[float, ...]) -> list[LinearExpert]:
        """Returns an expert of the sources at `indices` for each ridge penalty."""
        features = np.concatenate([self.normalized[index] for index in indices])
        labels = np.concatenate([self.sources[index].labels for index in indices])
        prompt = np.mean([self.prompts[index] for index in indices], axis=0)
        moments = ClassMoments.from_features(features, labels, self.class_count)
        return [
            LinearExpert(self.name, prompt, self.centre, self.scale, moments, *head)
            for head in fit_ridge(features, labels, self.class_count, penalties)
        ]

    def cross_validate(self, folds: Array) -> Array:
        """Returns scores `(penalties, 3, windows, classes)`, without each source's fold.

        The second axis is: unadapted, normalized under the mean prompt, and normalized under the
        source's own prompt, which is estimated without its labels.
        """
        scores = {}
        for fold in np.unique(folds):
            others = np.flatnonzero(folds != fold)
            experts = self.fit(others, self.config.ridge_penalties)
            proportions = compute_proportions([self.sources[i] for i in others], self.class_count)
            for index in np.flatnonzero(folds == fold).tolist():
                cases = self._transform_held_out(experts[0], index, proportions)
                scores[index] = [expert.predict(cases) for expert in experts]
        return np.concatenate([scores[index] for index in sorted(scores)], axis=2)

    def _transform_held_out(self, expert: LinearExpert, index: int, proportions: Array) -> Array:
        x = self.sources[index].x
        unadapted = adapted = self.features[index]
        if expert.prompt.size:
            unadapted = expert.transform(x, expert.prompt)
        if EXTRACTORS[self.name].reads_labels:
            adapted = expert.transform(x, expert.estimate_prompt(x))
        normalize = partial(_normalize, self.config, expert.moments, proportions=proportions)
        return np.stack([unadapted, normalize(unadapted), normalize(adapted)])


def compute_proportions(sources: list[Domain], class_count: int) -> Array:
    """Returns the mean of the sources' class proportions."""
    return np.mean([encode_labels(each.labels, class_count).mean(axis=0) for each in sources], 0)


def _normalize(
    config: AdaptationConfig, moments: ClassMoments, features: Array, proportions: Array
) -> Array:
    gains, offsets = moments.match(
        features, proportions, config.variance_floor, config.moment_prior_count
    )
    return features * gains + offsets
