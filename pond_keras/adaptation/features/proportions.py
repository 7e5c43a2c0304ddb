"""A Dirichlet prior on a domain's class proportions, fitted to the sources (Minka, 2000)."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln, softmax

from pond_keras.adaptation.config import AdaptationConfig
from pond_keras.utils.array_types import EPSILON, Array


class Proportions(NamedTuple):
    """The expected class proportions of a target.

    Attributes:
        values: Each class's proportion. Those that are NaN share the remainder.
        strength: From 0, where they constrain nothing, to 1, where they are known.
    """

    values: Array
    strength: float


class ProportionEstimator:
    """A mixture of two Dirichlet distributions about the sources' mean proportions.

    One is as concentrated as the sources' proportions are. The other is sparse, because a target
    may lack classes that every source has.

    Args:
        config: The settings.

    Attributes:
        mean: The sources' mean proportions.
        concentrations: The sum of each component's parameters.
    """

    def __init__(self, config: AdaptationConfig) -> None:
        self.config = config

    def fit(self, source_proportions: Array) -> Self:
        """Fits by the method of moments. One source shows no variance, so it counts as sparse."""
        sources = source_proportions[source_proportions.any(axis=1)]
        self.mean, concentration = sources.mean(axis=0), 1.0
        if len(sources) > 1:
            variance = sources.var(axis=0, ddof=1).sum() / (self.mean @ (1 - self.mean) + EPSILON)
            concentration = max(1 / (float(variance) + EPSILON) - 1, 1.0)
        self.concentrations = np.array([concentration, 1.0])
        return self

    def predict(self, counts: Array) -> Proportions:
        """Returns the posterior proportions, given the `counts` of a target's labels."""
        config, concentrations = self.config, self.concentrations
        prior = np.outer(concentrations, self.mean) + EPSILON
        posterior, totals = prior + counts, concentrations + counts.sum()
        evidence = (gammaln(posterior) - gammaln(prior)).sum(axis=1)
        evidence += gammaln(concentrations) - gammaln(totals)
        odds = np.array([1 - config.skew_probability, config.skew_probability])
        weights = softmax(evidence + np.log(odds + EPSILON))
        strengths = concentrations / (concentrations + config.proportion_evidence)
        return Proportions(weights / totals @ posterior, float(weights @ strengths))
