"""The settings of the linear experts and their router."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class LinearConfig:
    """The fields of `AdaptationConfig` that the linear experts and the router read.

    Attributes:
        linear_sample_size: The source windows that the linear experts are fitted to, and the most
            samples times channels in those. Fitting time grows with the square of the first.
        max_linear_sources: The most sources among them, so that each has enough for its own prompt.
        max_linear_channels: More channels are reduced to this many principal components.
        ridge_penalties: The candidates, for standardized features. Validation picks one.
        variance_floor: Is added to a standardized feature's variance before a domain rescales it.
        moment_prior_count: A domain of this many windows has its features corrected by half.
        min_relative_skill: An expert is dropped if it lowers the held-out log loss by less than
            this fraction of what the best one does.
        min_expert_weight: An expert of lower weight is not run.
        min_pool_gain: The linear experts must lower the held-out log loss by this much, or they run
            only for distant targets. A smaller gain is noise, and would slow prediction. The mean
            prompt must beat a domain's own by as much.
        min_network_weight: The least that validation gives the networks, which it sees only on a
            few sources. Calibrated networks that know nothing are harmless.
        router_precision: How strongly the router's weights keep their prior, against the mean log
            loss of one held-out source. The prior is the networks alone.
        router_class_balance: A class's windows weigh its size to minus this power in that loss.
        network_advantage: The linear experts' weights are divided by 1 plus this times the
            networks' share of the information. They are validated before most of their training.
        weight_floor: Is added to the weights on a distant target, where validation doesn't apply.
        information_sharpness: On a distant target, an expert's log weight rises by this times the
            fraction of its held-out mutual information that it retains.
        min_retention: If the linear experts retain less of that information on a centred target,
            it probably lacks most classes, and they are not adapted to it.
        label_router_precision: How strongly the weights resist the log loss of a target's labels.
        proportion_error: The squared error of a target's estimated class proportions. They are
            believed only as far as they differ from the sources' by more.
    """

    linear_sample_size: tuple[int, int] = (2000, 2**25)
    max_linear_sources: int = 32
    max_linear_channels: int = 24
    ridge_penalties: tuple[float, float, float] = (0.03, 0.3, 3.0)
    variance_floor: float = 0.01
    moment_prior_count: float = 4.0
    min_relative_skill: float = 0.35
    min_expert_weight: float = 0.1
    min_pool_gain: float = 0.05
    min_network_weight: float = 0.3
    router_precision: float = 0.05
    router_class_balance: float = 0.5
    network_advantage: float = 1.0
    weight_floor: float = 0.1
    information_sharpness: float = 10.0
    min_retention: float = 0.5
    label_router_precision: float = 10.0
    proportion_error: float = 0.1
