"""The settings of mounting tracking."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class TrackingConfig:
    """The fields of `AdaptationConfig` that govern changes of mounting.

    Attributes:
        max_mounting_count: The most mountings in one `adapt`, or in one block of a timeline. With
            1, no change is searched for.
        tracking_block_size: The most windows that are segmented at once. A timeline takes blocks
            of this size in turn, and `adapt` takes an evenly spaced sample.
        screened_window_count: The most windows of a block on which changes are screened and tested.
        stratified_window_count: The most evenly spaced windows from which those are drawn.
        max_failed_searches: The most suspect intervals of a block that may be searched in vain.
        min_bisected_window_count: After such a search of more screened windows than this, the
            first half of them is searched again.
        window_evidence_cap: The log likelihood ratio, in nats, at which a window counts as one full
            vote for a mounting. Windows are correlated and may be outliers, so none counts more.
        screening_drift: The mean vote that an interval must exceed to be suspect. Some rotation
            always fits a little better than the true one.
        switch_penalty: The votes that a change of mounting costs within a recording, and that an
            interval needs to be suspect.
        min_change_evidence: The decrease in the experts' log squared distance from the sources that
            a change needs, summed over all classes but the one that decreases most.
        class_prior_count: The number of windows at which a class counts half in that sum.
        min_equivalent_cosine: Two mountings are one if their gains differ by under a factor of 2,
            and each device's axes have this mean cosine: about 40 degrees, or half an electrode.
        selector_component_count: The components of the mixture that assigns a window to a mounting.
        stream_check_interval: The windows between a stream's tests for a change, at a stride of
            half a window.
    """

    max_mounting_count: int = 8
    tracking_block_size: int = 8192
    screened_window_count: int = 192
    stratified_window_count: int = 2048
    max_failed_searches: int = 2
    min_bisected_window_count: int = 64
    window_evidence_cap: float = 20.0
    screening_drift: float = 0.2
    switch_penalty: float = 8.0
    min_change_evidence: float = 0.5
    class_prior_count: float = 4.0
    min_equivalent_cosine: float = 0.85
    selector_component_count: int = 24
    stream_check_interval: int = 32
