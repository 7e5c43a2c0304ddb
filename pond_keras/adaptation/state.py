"""The state of adaptation: what `fit` keeps of the sources, and what `adapt` learns of a target."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pond_keras.adaptation.features.classifiers import Exemplars, Prototypes
from pond_keras.adaptation.features.statistics import ClassStatistics
from pond_keras.adaptation.linear.pool import ExpertBank, ExpertPool
from pond_keras.adaptation.linear.router import Routing
from pond_keras.adaptation.signal.statistics import SignalStatistics
from pond_keras.adaptation.signal.transform import ChannelTransform
from pond_keras.data.windows import Name
from pond_keras.utils.array_types import Array

PROFILE_FORMAT_VERSION = 2
"""The version of a profile's file."""


@dataclass(frozen=True)
class Validation:
    """The decision stage's parameters, as leave-one-domain-out validation estimates them.

    Attributes:
        temperatures: That of the experts, followed by that of each row of `weights`.
        weights: The candidates' weights, for a target without labels and for one with.
        distances: The median and the `novelty_quantile` of held-out log squared distances from the
            sources, relative to the sources' own median.
        label_count: The number of labels that were revealed to a target with labels.
        sources: The indices of the held-out sources.
        scores: The macro-F1 and the log loss, `(sources, 2, candidates + 1, 2)`. The second axis is
            that of `weights`, and the last candidate is their mixture.
        routing: The router's parameters, if there are linear experts.
    """

    temperatures: Array
    weights: Array
    distances: Array
    label_count: int
    sources: Array
    scores: Array
    routing: Routing | None = None

    def get_score(self, has_labels: bool) -> float:
        """Returns the mixture's held-out macro-F1, or 1 if nothing was held out."""
        return float(self.scores[:, int(has_labels), -1, 0].mean()) if len(self.scores) else 1.0


@dataclass(frozen=True)
class SourceStatistics:
    """All that adaptation knows of a trained model and its sources. It holds no raw window.

    Attributes:
        prompt: The prompt vector that a target starts from.
        classes: Absent in a POND without prototypes, and until training ends.
        signal: Also absent in a model that was saved in format 1.
        validation: Present with `classes`, and from the epoch in which `fit` validates.
        findings: How each source was aligned with the others.
        bank: The linear experts. Present with `classes` if `validation` has a routing.
    """

    prompt: Array
    classes: ClassStatistics | None = None
    signal: SignalStatistics | None = None
    validation: Validation | None = None
    findings: tuple[str, ...] = ()
    bank: ExpertBank | None = None

    @cached_property
    def digest(self) -> str:
        """Identifies the trained model."""
        projection = b"" if self.classes is None else self.classes.plda.projection.tobytes()
        return hashlib.sha256(self.prompt.tobytes() + projection).hexdigest()[:32]


@dataclass(frozen=True)
class Calibration:
    """Converts the experts' logits to probabilities, and distances to novelty.

    Attributes:
        expert_temperature: Divides the experts' logits.
        mixture_temperature: Divides the log-probabilities of an adapted model's mixture.
        novelty_slope: The novelty logit's increase for each unit of log squared distance.
        novelty_intercept: That logit at the sources' median distance.
        smoothing_range: The novelty logits over which the probabilities become uniform.
        smoothing_floor: The lowest novelty logit that is used for that.
    """

    expert_temperature: float
    mixture_temperature: float
    novelty_slope: float
    novelty_intercept: float
    smoothing_range: tuple[float, float]
    smoothing_floor: float


@dataclass(frozen=True, eq=False)
class Profile:
    """What adapts a model to one target. It holds no raw sample, and is immutable.

    Attributes:
        model: The digest of the model that it belongs to.
        transform: Is applied to each window first.
        prompt: Is given to the experts with the window.
        calibration: Is applied to their outputs.
        prototypes: Absent before `adapt`.
        exemplars: Absent before `adapt`.
        pool: Absent if the networks decide alone.
        new_classes: The target's labels that the sources lack.
        similarities: The cosine similarity of each source to the target. Empty before `adapt`.
        findings: The diagnostics of `adapt`, as sentences.
        fingerprints: Those of the windows whose labels it read.
    """

    model: str
    transform: ChannelTransform
    prompt: Array
    calibration: Calibration
    prototypes: Prototypes | None = None
    exemplars: Exemplars | None = None
    pool: ExpertPool | None = None
    new_classes: tuple[Name, ...] = ()
    similarities: tuple[float, ...] = ()
    findings: tuple[str, ...] = ()
    fingerprints: Array = field(default_factory=lambda: np.zeros((0, 2), np.uint64))
    format_version: int = PROFILE_FORMAT_VERSION

    @property
    def is_adapted(self) -> bool:
        return bool(self.similarities)
