"""The settings of the signal stage."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class SignalConfig:
    """The fields of `AdaptationConfig` that the signal stage reads.

    A score is in nats per window. A level is the natural log of a root-mean-square amplitude.

    Attributes:
        max_search_values: The most samples times channels that are read from a target, beyond
            `scored_window_count` windows. Twice as many are read from the sources.
        scored_window_count: The most windows on which the experts score a candidate alignment.
        screening_window_count: How many of those screen the proposed rotations.
        sample_cluster_count: The number of clusters that those windows are drawn from in turn. It
            exceeds the usual number of classes, so that outliers leave clusters for rare classes.
        density_bandwidth: The squared bandwidth of the kernel density whose inverse weights the
            windows, as a fraction of their mean squared distance. A larger one tends to uniform
            weights, under which one frequent class decides.
        information_weight: The weight of the mutual information between windows and predicted
            classes, in the test of a change. A larger one accepts a change that splits a class.
        search_information_weight: Its weight in ranking and refining rotations. It is larger,
            because distance alone prefers a rotation that merges classes.
        score_temperature: Divides the logits in a score. Below 1, the score depends more on the
            predicted classes, and less on the experts' confidence.
        label_probability_floor: Is added to a label's predicted probability before the log, so
            that a wrong label can't rotate a sensor.
        label_prior_count: The number of labels at which their mean log-likelihood has half weight.
        min_evidence: The score gain, less its standard error, times the effective number of
            classes, that a change must exceed. Unchanged targets seldom reach it.
        fit_quantile: The fraction of windows that must be within the distances below. The rest can
            be outliers or of unknown classes.
        max_rotated_distance: The feature distance to the sources within which rotated windows
            fit, as a multiple of the sources' median. Data from another body site stays beyond it.
        max_rescaled_distance: The same for rescaled windows. It is larger, because the experts
            don't choose the gain. Noise stays beyond it.
        max_reduced_distance: The same for windows without a sensor that no gain corrects. It is
            smaller, because data from another body site is also nearer with fewer sensors.
        rotation_proposal_count: The number of rotations that the experts screen, over all devices.
        rotation_shortlist_size: How many of a device's are then scored on the whole sample.
        rotation_penalty: Is subtracted from a rotation's score, since the best of many gains a
            little by chance.
        reflection_penalty: Is also subtracted for a reflection. A body is nearly symmetric, so a
            mirror image often fits as well as the rotation that is more common.
        refinement_step: The shortest step of gradient ascent, in radians or electrodes. The longest
            is four times it, which spans the grid's gaps, and a finite difference is a quarter.
        refinement_iterations: The most steps of gradient ascent.
        max_mixed_sensors: The most rotated sensors that get a linear map. The time to fit those
            grows with the square of their number.
        min_mixing_distance: The feature distance, as for `max_rotated_distance`, from which a
            rotated sensor also gets a general linear map. A nearer target gains nothing by one.
        min_gain_factor: The smallest factor that is proposed as a gain. People differ by less.
        level_prior_weight: The penalty, in nats per window, on a mean level one standard deviation
            from the sources'. Without it, a gain can map all windows onto one quiet class.
        conversion_tolerance: The log-likelihood per window that a free gain must add to be
            preferred to no change or to a unit conversion.
        max_level_misfit: The log-likelihood per window by which a sensor's levels can contradict
            the other sensors' before its exclusion is tried.
        stuck_margin: The fraction of constant windows, above the sources', of a stuck channel.
        saturation_margin: The fraction of samples at the extremes, above the sources', of a
            saturated channel.
        dead_channel_factor: How many times less a dead channel moves than its sensor's other axes.
        out_of_range_factor: How many times larger an out-of-range channel is than those axes.
        out_of_range_fraction: The fraction of the sources' glitch limit that it must also exceed,
            since gravity alone can make one axis much larger than the others.
        mixture_component_count: The number of Gaussians that model the sources' levels and moments.
        mixture_variance_floor: Their least variance, as a fraction of the sources' total variance.
        stillness_quantile: The fraction of source windows that count as motionless.
        source_window_count: The number of windows from which each source is aligned.
        source_min_gain_factor: The smallest factor by which a source is rescaled.
        source_max_residual: The fraction of its mismatch with the other sources that a source's
            rotation can leave. It is squared for a lone sensor, which often matches by chance.
    """

    max_search_values: int = 2**20
    scored_window_count: int = 96
    screening_window_count: int = 24
    sample_cluster_count: int = 16
    density_bandwidth: float = 1.0

    information_weight: float = 0.25
    search_information_weight: float = 0.5
    score_temperature: float = 0.5
    label_probability_floor: float = 0.1
    label_prior_count: float = 30.0
    min_evidence: float = 0.2
    fit_quantile: float = 0.25
    max_rotated_distance: float = 2.0
    max_rescaled_distance: float = 2.6
    max_reduced_distance: float = 1.5

    rotation_proposal_count: int = 72
    rotation_shortlist_size: int = 7
    rotation_penalty: float = 0.03
    reflection_penalty: float = 0.02
    refinement_step: float = 0.125
    refinement_iterations: int = 3
    max_mixed_sensors: int = 3
    min_mixing_distance: float = 1.2

    min_gain_factor: float = 2.0
    level_prior_weight: float = 2.0
    conversion_tolerance: float = 0.5
    max_level_misfit: float = 8.0

    stuck_margin: float = 0.5
    saturation_margin: float = 0.3
    dead_channel_factor: float = 30.0
    out_of_range_factor: float = 8.0
    out_of_range_fraction: float = 0.25

    mixture_component_count: int = 32
    mixture_variance_floor: float = 0.02
    stillness_quantile: float = 0.003
    source_window_count: int = 96
    source_min_gain_factor: float = 2.5
    source_max_residual: float = 0.5


def get_window_limit(config: SignalConfig, window_size: int) -> int:
    """Returns how many windows of `window_size` samples times channels to read."""
    return config.scored_window_count + config.max_search_values // window_size
