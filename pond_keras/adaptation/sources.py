"""The source data that the pipeline is fitted to, and samples of it."""

from dataclasses import dataclass, replace

import numpy as np

from pond_keras.adaptation.config import AdaptationConfig
from pond_keras.adaptation.features.statistics import ClassEstimator
from pond_keras.adaptation.signal.alignment import SensorAlignment
from pond_keras.adaptation.signal.sources import apply_alignments
from pond_keras.adaptation.signal.transform import ChannelTransform, transform_windows
from pond_keras.data.indexed import IndexedWindows
from pond_keras.data.sampling import create_rng, sample_round_robin
from pond_keras.data.schema import Schema
from pond_keras.utils.array_types import EPSILON, Array


@dataclass(frozen=True)
class Sources:
    """The labelled source windows, and what the model knows of them.

    Attributes:
        data: The windows, as recorded.
        weights: Each window's sample weight.
        alignments: What aligns each source with the others. Empty if they are not aligned.
        channel_means: Each channel's mean, which replaces a missing channel.
        descriptor_count: The number of trailing features that are fixed descriptors.
        linear_experts: The names of the linear experts to validate.
    """

    data: IndexedWindows
    weights: Array
    alignments: tuple[SensorAlignment, ...]
    channel_means: Array
    descriptor_count: int
    linear_experts: tuple[str, ...] = ()


@dataclass(frozen=True)
class SourceSampler:
    """Draws aligned windows without glitches from `sources`."""

    sources: Sources
    schema: Schema
    config: AdaptationConfig
    seed: int

    @property
    def linear_sample_size(self) -> int:
        """The most windows to which the linear experts are fitted."""
        config, schema = self.config, self.schema
        window_count, value_count = config.linear_sample_size
        return min(
            window_count,
            value_count // (schema.length * min(schema.width, config.max_linear_channels)),
        )

    def sample_strata(self, mask: Array, limit: int) -> IndexedWindows:
        """Returns about `limit` windows of `mask`, evenly over each class of each source."""
        data = self.sources.data
        strata = data.domains * len(self.schema.class_names) + data.labels
        limit = max(limit, self.config.min_stratum_windows * len(set(strata[mask])))
        return self._read(self._draw_rows(mask, strata, limit))

    def sample_holdout(self, is_held_out: Array, is_scored: Array) -> tuple[IndexedWindows, int]:
        """Returns held-out windows of `is_scored`, followed by others, and the first ones' count.

        Each source's windows have its own class proportions, as a target's do.
        """
        domains, size = self.sources.data.domains, self.linear_sample_size
        limit = min(self.config.validation_windows * len(set(domains[is_held_out])), size)
        held_out = self._draw_rows(is_held_out & is_scored, domains, limit)
        mask = self.limit_sources(~is_held_out)
        others = self._draw_rows(mask, domains, max(size - len(held_out), size // 2))
        return self._read(np.r_[held_out, others]), len(held_out)

    def limit_sources(self, mask: Array) -> Array:
        """Restricts `mask` to `max_linear_sources` sources, which cover every class."""
        data = self.sources.data
        cells = np.unique(np.c_[data.labels, data.domains][mask], axis=0)
        in_turn = cells[sample_round_robin(cells[:, 0], create_rng(self.seed, "sources")), 1]
        return mask & np.isin(
            data.domains, [*dict.fromkeys(in_turn)][: self.config.max_linear_sources]
        )

    def create_estimator(self) -> ClassEstimator:
        """Returns an estimator that knows each whole source's class proportions."""
        data = self.sources.data
        counts = np.zeros((len(self.schema.source_names), len(self.schema.class_names)))
        np.add.at(counts, (data.domains, data.labels), self.sources.weights)
        proportions = counts / (counts.sum(axis=1, keepdims=True) + EPSILON)
        return ClassEstimator(self.config, proportions, self.sources.descriptor_count)

    def _draw_rows(self, mask: Array, groups: Array, limit: int) -> Array:
        rows, rng = np.flatnonzero(mask), create_rng(self.seed, "sample")
        return rows[sample_round_robin(groups[rows], rng, self.sources.weights[rows])[:limit]]

    def _read(self, rows: Array) -> IndexedWindows:
        sample = apply_alignments(self.sources.data, self.sources.alignments)[rows]
        transform = ChannelTransform.unchanged(self.schema.width, self.schema.traits.limits)
        return replace(sample, windows=transform_windows(sample.windows, transform))
