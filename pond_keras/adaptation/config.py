"""The settings of adaptation."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from pond_keras.adaptation.linear.config import LinearConfig
from pond_keras.adaptation.signal.config import SignalConfig
from pond_keras.adaptation.tracking.config import TrackingConfig
from pond_keras.utils.checks import check_at_least, check_in_range, check_positive


@dataclass(frozen=True, kw_only=True)
class AdaptationConfig(SignalConfig, TrackingConfig, LinearConfig):
    """Every setting of `adapt`, and of the validation in `fit`. It is saved with the model.

    The settings marked *prior* are only the starting point of what validation estimates.
    They, and those of validation and of the sources' statistics, act in the first `fit` only. A
    *distance* is a log squared distance on the PLDA axes, relative to the sources' median.

    Attributes:
        holdout_duration: The fraction of the experts' epochs that leave out the held-out sources.
            More brings the validated experts closer to the final ones, and trains those less.
        holdout_stride: One in this many sources is held out, and one in this many of its windows
            is scored in an episode.
        validation_episodes: The most episodes, and held-out sources. It bounds validation's time.
        validation_windows: The windows taken from each held-out source.
        min_validation_windows: A source with fewer is never held out, and fewer held-out windows
            change a temperature only in part.
        validation_labels: The labels revealed in an episode with labels.
        prior_evidence: The number of held-out sources that count as much as the prior weights and
            distances. One source says little about the next.
        temperature_prior_evidence: The same for the experts' temperature, which also sets their
            say in the mixture. It is small, because chance accuracy shows on any one source.
        in_sample_evidence: The number of sources that windows count as if the experts were trained
            on them, or on the rest of their domain.
        candidate_weights: *Prior.* The weights of the experts, prototypes, smoothed prototypes,
            propagated labels and label prototypes. A weight of 0 disables a candidate.
        expert_temperature: *Prior.* Below 1, since label smoothing shrinks the logits.
        max_temperature_ratio: Validation raises a temperature by at most this factor. It never
            lowers one, because a target may differ from the sources more than they do.
        stacking_iterations: The EM iterations that fit the weights.
        probability_floor: The share of a prediction that is spread evenly in any likelihood, so
            that one confident error has a bounded cost.
        label_noise: The prior probability that a target's label is wrong.
        max_labels_per_class: The number of labels that those of one class count as, at most, in
            the update of the weights. Their errors are correlated.
        mislabel_threshold: A label is excluded above this posterior probability of being wrong.
        label_folds: The most folds in which a target's labels are cross-validated. With 0, they
            update neither the candidates' weights nor the router's.
        coverage_range: Without labels, the adapted candidates' weights rise from 0 to full over
            this range of class coverage. Held-out sources are validated with all their classes.
            It also scales `exemplar_extension`, `excess_novelty` and `agreement_smoothing`.
        min_target_windows: A target of this many unlabelled windows gets half of those weights.
        default_distance: *Prior.* The median distance of a new domain.
        novelty_quantile: The quantile of held-out distances that sets the novelty threshold.
        max_distance_spread: The most by which that quantile counts as past the median, so that
            outliers among the sources can't make everything familiar.
        novelty_margin: Novelty is 0.5 at this distance past that quantile.
        median_novelty: The novelty at the held-out median, which sets how fast it rises.
        neighborhood_size: The windows that are averaged to remove noise from a distance.
        neighborhood_gain: Multiplies a neighbourhood's deviation from its target's median, since
            distances vary less within a target than between targets.
        window_novelty_weight: The weight of a window's own distance, against its neighbourhood's.
        excess_novelty: The novelty of a class's windows, times the fraction of them that exceeds
            its plausible proportion. Up to 0.5, an excess alone makes no window unknown.
        excess_deviations: The standard deviations past its expected proportion that are plausible.
        agreement_smoothing: The most probability that is spread evenly at a distant target's
            median distance, if the experts agree with its clusters on every class.
        max_centroids_per_class: The most clusters that represent a source class or a new class.
        covariance_shrinkage: The fraction by which PLDA's covariances are shrunk, since they have
            more entries than there are windows.
        min_feature_scale: Is added to each feature's deviation, as a fraction of the mean one.
        min_drift: The smallest variance of the drift, relative to that within a class. One source
            shows none.
        drift_scale: Multiplies the drift's variance, which is too small on training domains.
        shared_drift_fraction: The fraction of that variance that all classes share.
        label_drift_scale: Multiplies it again for the label prototypes, which may lie anywhere.
        likelihood_scale: Over the root of the number of axes, multiplies log-likelihoods.
        expert_weight: Multiplies the experts' logits before they are added to those.
        prototype_temperature: Divides that sum, for calibrated probabilities.
        em_iterations: The iterations that fit the prototypes.
        pseudo_label_weight: The number of labels that one unlabelled window counts as.
        max_pseudo_label_weight: The number of labels that a class's unlabelled windows count as.
        outlier_distance: A window's weight falls past this multiple of the target's median
            squared distance from the prototypes.
        min_class_separation: A class is absent from a target if its windows differ from another's
            by less than this fraction of the sources' difference.
        sinkhorn_iterations: The steps toward the expected class proportions, in each EM iteration.
        assignment_temperature: Divides the scores that those steps rescale. Without it, no
            rescaling could change a window's class.
        skew_probability: The prior probability that a target's class proportions are sparse,
            whatever the sources' are. The counts of its labels update it.
        proportion_evidence: The Dirichlet concentration at which the expected proportions have
            half of their full strength.
        min_proportion: A class that is said to be rarer than this is predicted less readily.
        smoothing_graph: The neighbour count and prior precision of the smoothed prototypes. With
            more neighbours, edges cross between classes.
        propagation_graph: The same for the propagated labels, each of which claims its cluster.
        labelled_class_discount: Multiplies the prior of a class that has a label, in that graph,
            if every class is expected.
        label_precision: How strongly a window keeps its label in either graph.
        max_exemplars: The most target windows whose features a profile stores.
        exemplar_bytes: Their size. Fewer exemplars keep more axes.
        exemplar_sharpness: See `Exemplars.sharpness`.
        exemplar_range: `Exemplars.near` and `Exemplars.far`, which leave the classes that a target
            lacked to the prototypes.
        exemplar_extension: Is added to both, with the weight of the candidates that need labels,
            if a target has as many classes as a source.
        exemplar_distance_floor: `Exemplars.floor`, for each axis.
        pseudo_label_fraction: The unlabelled windows' share of a batch that tunes the prompt.
        pseudo_label_rate: Multiplies the prompt's learning rate on a target without labels.
        prompt_error_range: The experts' error rates at which that rate starts, and is full.
        min_prompt_gain: The fraction of a target's inferred classes that a tuned prompt must gain,
            since a few labels are easily overfitted. If they confirm those, it may lose as much.
        min_uncertainty: Is added to each window's uncertainty in `suggest`, to cover every cluster.
        rarity_exponent: How much `suggest` prefers rare classes, from 0 to 1.
        advice_threshold: `findings` asks for labels below this confidence or known fraction.
        max_source_windows: The size of the sample from which `fit` computes statistics.
        min_stratum_windows: The least that it takes for each class of each source.
        max_target_windows: The most labelled windows, and the most unlabelled ones, that `adapt`
            learns from. Its time grows with the square of this.
        max_axes: The most principal axes of the learned features, and of the descriptors.
        max_outage_axes: The same for the statistics without a sensor, which keeps files small.
        max_outages: The most sensors and channels whose loss `fit` measures.
        outage_windows: The windows that measure a small outage, and a large one.
        large_outage_fraction: The fraction of the channels from which a sensor's outage is large.
    """

    # Validation and the decision stage.
    holdout_duration: float = 0.3
    holdout_stride: int = 3
    validation_episodes: int = 8
    validation_windows: int = 240
    min_validation_windows: int = 30
    validation_labels: int = 10
    prior_evidence: float = 2.0
    temperature_prior_evidence: float = 0.3
    in_sample_evidence: float = 0.25
    candidate_weights: tuple[float, ...] = (0.1, 0.4, 0.4, 0.05, 0.05)
    expert_temperature: float = 0.75
    max_temperature_ratio: float = 50.0
    stacking_iterations: int = 100
    probability_floor: float = 0.03
    label_noise: float = 0.1
    max_labels_per_class: float = 2.5
    mislabel_threshold: float = 0.5
    label_folds: int = 10
    coverage_range: tuple[float, float] = (0.65, 0.95)
    min_target_windows: float = 10.0

    # Novelty.
    default_distance: float = 0.7
    novelty_quantile: float = 0.95
    max_distance_spread: float = 1.0
    novelty_margin: float = 0.5
    median_novelty: float = 0.015
    neighborhood_size: int = 10
    neighborhood_gain: float = 2.0
    window_novelty_weight: float = 0.3
    agreement_smoothing: float = 0.15
    excess_novelty: float = 0.5
    excess_deviations: float = 2.0
    max_centroids_per_class: int = 8

    # PLDA and prototypes.
    covariance_shrinkage: float = 0.5
    min_feature_scale: float = 0.01
    min_drift: float = 0.1
    drift_scale: float = 1.3
    shared_drift_fraction: float = 0.2
    label_drift_scale: float = 10.0
    likelihood_scale: float = 6.0
    expert_weight: float = 1.67
    prototype_temperature: float = 5.0
    em_iterations: int = 5
    pseudo_label_weight: float = 0.5
    max_pseudo_label_weight: float = 7.5
    outlier_distance: float = 2.0
    min_class_separation: float = 0.1
    sinkhorn_iterations: int = 20
    min_proportion: float = 0.01
    skew_probability: float = 0.1
    proportion_evidence: float = 10.0
    assignment_temperature: float = 2.0

    # Label propagation and exemplars.
    smoothing_graph: tuple[int, float] = (3, 0.01)
    propagation_graph: tuple[int, float] = (8, 0.001)
    labelled_class_discount: float = 0.1
    label_precision: float = 10.0
    max_exemplars: int = 512
    exemplar_bytes: int = 50_000
    exemplar_sharpness: float = 12.0
    exemplar_range: tuple[float, float] = (0.5, 1.0)
    exemplar_extension: float = 0.4
    exemplar_distance_floor: float = 0.01

    # Prompt tuning, suggestions and findings.
    pseudo_label_fraction: float = 1 / 3
    pseudo_label_rate: float = 0.25
    prompt_error_range: tuple[float, float] = (0.05, 0.4)
    min_prompt_gain: float = 0.05
    min_uncertainty: float = 0.1
    rarity_exponent: float = 0.7
    advice_threshold: float = 0.8

    # Limits of time and size.
    max_source_windows: int = 3000
    min_stratum_windows: int = 4
    max_target_windows: int = 1024
    max_axes: tuple[int, int] = (512, 128)
    max_outage_axes: tuple[int, int] = (96, 64)
    max_outages: int = 32
    outage_windows: tuple[int, int] = (96, 1280)
    large_outage_fraction: float = 0.25

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            _check_like_default(field.name, value, field.default)
            if isinstance(value, list):
                object.__setattr__(self, field.name, tuple(value))
            if field.name.endswith("_range") and value[0] >= value[1]:
                raise ValueError(f"Expected {field.name} to increase, got {value}.")
        check_at_least(self.max_exemplars + sum(self.max_axes), exemplar_bytes=self.exemplar_bytes)
        check_in_range(0, 1, coverage_range=self.coverage_range[1])
        check_at_least(2, holdout_stride=self.holdout_stride)
        check_at_least(1, max_temperature_ratio=self.max_temperature_ratio)
        check_in_range(0, 0.5, closed="neither", median_novelty=self.median_novelty)
        check_positive(**{"candidate_weights[0]": self.candidate_weights[0]})
        check_in_range(0, 1, **{name: getattr(self, name) for name in _FRACTIONS})


_FRACTIONS = (
    *("holdout_duration", "probability_floor", "label_noise", "mislabel_threshold"),
    *("novelty_quantile", "window_novelty_weight", "covariance_shrinkage"),
    *("shared_drift_fraction", "pseudo_label_fraction", "min_proportion"),
    *("skew_probability", "excess_novelty", "agreement_smoothing", "min_prompt_gain"),
    "min_network_weight",
)
_OPTIONAL = {  # A value of 0 switches these off.
    *("holdout_duration", "prior_evidence", "temperature_prior_evidence", "candidate_weights"),
    *("label_noise", "label_folds", "coverage_range", "min_target_windows", "min_class_separation"),
    *("sinkhorn_iterations", "pseudo_label_rate", "rarity_exponent", "max_outages"),
    *("skew_probability", "excess_novelty", "exemplar_extension", "min_prompt_gain"),
    *("min_relative_skill", "router_class_balance", "network_advantage", "min_pool_gain"),
    *("min_network_weight", "information_sharpness", "min_retention"),
    *("rotation_penalty", "reflection_penalty"),
}


def _check_like_default(name: str, value: Any, default: Any) -> None:
    """Requires positive numbers, with the shape of `default`, and integers where it has them."""
    items, defaults = (
        each if isinstance(each, tuple | list) else [each] for each in (value, default)
    )
    types = [
        int | np.integer if isinstance(each, int) else int | float | np.number for each in defaults
    ]
    if np.shape(value) != np.shape(default) or not all(map(isinstance, items, types)):
        raise ValueError(
            f"Expected {name} to have the type of its default, {default}, got {value!r}."
        )
    for item in items:
        if name in _OPTIONAL:
            check_at_least(0, **{name: item})
        else:
            check_positive(**{name: item})
