"""Scores candidate alignments with the frozen experts, and tests whether one beats a baseline."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import entr, rel_entr, softmax

from pond_keras.adaptation.features.statistics import ClassStatistics
from pond_keras.adaptation.signal.alignment import SensorAlignment
from pond_keras.adaptation.signal.config import SignalConfig
from pond_keras.adaptation.signal.sampling import Sample
from pond_keras.utils.array_types import Array


class _Evaluation(NamedTuple):
    """The experts' view of the sample under one alignment.

    Attributes:
        proximity: Minus each window's log distance to the sources, relative to their median.
        information: Each window's term of the mutual information.
        likelihood: The labels' mean log-likelihood, weighted by their number.
        class_count: The effective number of predicted classes: the exponential of their entropy.
        distance: The `fit_quantile` of the distances to the sources, over the sources' median.
    """

    proximity: Array
    information: Array
    likelihood: float
    class_count: float
    distance: float


class AlignmentScorer:
    """Scores an alignment by how near to the sources' classes, and how distinct, it makes windows.

    The second term is the information maximization of SHOT (Liang et al., 2020).

    Args:
        config: The settings.
        experts: Maps raw windows to features and logits.
        classes: The sources' class statistics.
        channel_means: The sources' mean of each channel.
    """

    def __init__(
        self,
        config: SignalConfig,
        experts: Callable[[Array], Any],
        classes: ClassStatistics,
        channel_means: Array,
    ) -> None:
        self.config, self.experts, self.classes = config, experts, classes
        self.channel_means, self.class_count = channel_means, len(classes.plda.means)

    def fit(self, sample: Sample) -> Self:
        """Stores the target windows on which alignments are scored."""
        self.sample = sample
        return self

    def predict(self, alignments: Sequence[SensorAlignment], sample: Sample | None = None) -> Array:
        """Returns each alignment's score on `sample`, or on the stored one. Higher is better."""
        sample, weight = sample or self.sample, self.config.search_information_weight
        return np.array(
            [
                (each.proximity + weight * each.information) @ sample.weights + each.likelihood
                for each in self._evaluate(alignments, sample)
            ]
        )

    def compute_distances(self, alignments: Sequence[SensorAlignment]) -> list[float]:
        """Returns each alignment's distance to the sources, as a multiple of their median."""
        return [each.distance for each in self._evaluate(alignments, self.sample)]

    def select(
        self,
        baseline: SensorAlignment,
        candidate: SensorAlignment,
        max_distance: float,
        penalty: float = 0.0,
    ) -> SensorAlignment:
        """Returns `candidate` if it fits the sources and beats `baseline` significantly.

        Otherwise returns `baseline`. Windows of one class are not independent evidence, since some
        transform makes any one class resemble another, so the gain counts once for each class.
        `penalty` is subtracted from the gain, as minus the candidate's log prior odds.
        """
        config, weights = self.config, self.sample.weights
        before, after = self._evaluate([baseline, candidate], self.sample)
        if after.distance > max_distance:
            return baseline
        gains = config.information_weight * (after.information - before.information)
        # Distances without a sensor are measured in another space, and can't be compared.
        if candidate.faults == baseline.faults:
            gains += after.proximity - before.proximity
        gain = gains @ weights
        error = np.linalg.norm(weights * (gains - gain))
        lower_bound = gain + after.likelihood - before.likelihood - penalty - error
        # A wrong change can scatter one class over several, so the smaller count holds.
        if lower_bound * min(before.class_count, after.class_count) > config.min_evidence:
            return candidate
        if lower_bound * self.class_count > config.min_evidence:
            return replace(baseline, is_ambiguous=True)
        return baseline

    def _evaluate(self, alignments: Sequence[SensorAlignment], sample: Sample) -> list[_Evaluation]:
        maps = [alignment.to_affine(self.channel_means) for alignment in alignments]
        outputs = self.experts(np.concatenate([sample.x @ m + b for m, b in maps]))
        features, logits = (np.split(output, len(maps)) for output in outputs)
        return list(map(partial(self._evaluate_outputs, sample), alignments, features, logits))

    def _evaluate_outputs(
        self, sample: Sample, alignment: SensorAlignment, features: Array, logits: Array
    ) -> _Evaluation:
        config, (_, labels, weights) = self.config, sample
        classes = self.classes.exclude_channels(alignment.lost > 0.5)
        points = classes.plda.transform(features) * classes.plda.shrinkage
        log_distances = classes.novelty.compute_distances(points) / 2
        p = softmax(logits.astype(float) / config.score_temperature, axis=1)
        rows = np.flatnonzero(labels >= 0)
        likelihood = np.log(p[rows, labels[rows]] + config.label_probability_floor).sum()
        return _Evaluation(
            -log_distances,
            rel_entr(p, weights @ p).sum(axis=1),
            likelihood / (len(rows) + config.label_prior_count),
            np.exp(entr(np.bincount(logits.argmax(axis=1), weights)).sum()),
            float(np.exp(np.quantile(log_distances, config.fit_quantile))),
        )
