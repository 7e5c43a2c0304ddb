"""The statistics of the sources' classes in feature space, with and without each sensor."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pond_keras.adaptation.config import AdaptationConfig
from pond_keras.adaptation.features.novelty import NoveltyDetector, NoveltyStatistics
from pond_keras.adaptation.features.plda import PLDAModel, PLDAProjector
from pond_keras.adaptation.features.prototypes import PrototypeAdapter
from pond_keras.data.indexed import IndexedWindows
from pond_keras.data.sampling import create_rng, sample_round_robin
from pond_keras.data.sensors import Layout
from pond_keras.data.windows import Windows
from pond_keras.utils.array_types import EPSILON, Array


@dataclass(frozen=True)
class ClassStatistics:
    """The sources' classes under the frozen experts.

    Attributes:
        plda: The class means, and their drift across domains.
        novelty: The location of the sources' windows.
        source_drifts: Each source's offsets from the class means, `(sources, classes, axes)`.
        source_proportions: Each source's class proportions.
        outages: The effect of losing each sensor, followed by that of losing single channels.
    """

    plda: PLDAModel
    novelty: NoveltyStatistics
    source_drifts: Array
    source_proportions: Array
    outages: "tuple[Outage, ...]" = ()

    def compute_coverage(self, counts: Array) -> Array:
        """Returns the fraction of a source's classes that class `counts` contain, up to 1.

        A class counts in full from half of its mean proportion in the sources. Counts past the
        known classes' are ignored.
        """
        counts = counts[..., : len(self.plda.means)]
        proportions = counts / (counts.sum(axis=-1, keepdims=True) + EPSILON)
        sources = self.source_proportions[self.source_proportions.any(axis=1)]
        half = sources.mean(axis=0) / 2 + EPSILON
        actual, expected = (np.minimum(p / half, 1).mean(axis=-1) for p in (proportions, sources))
        return np.minimum(actual / expected.mean(), 1)

    def exclude_channels(self, lost: Array) -> "ClassStatistics":
        """Returns the statistics of windows whose `lost` channels are imputed."""
        if not lost.any():
            return self
        shifts, remaining = np.zeros_like(self.plda.means), lost.copy()
        for outage in self.outages:
            if remaining[outage.channels].all():
                if outage.classes is not None:
                    return outage.classes
                shifts, remaining = shifts + outage.shifts, remaining & ~outage.channels
        centroids = self.novelty.centroids + shifts[self.novelty.classes] * self.plda.shrinkage
        return replace(
            self,
            plda=replace(self.plda, means=self.plda.means + shifts),
            novelty=replace(self.novelty, centroids=centroids.astype(np.float32)),
        )


@dataclass(frozen=True)
class Outage:
    """The effect of imputing some channels.

    Attributes:
        channels: The mask of those channels.
        shifts: The change of each class mean.
        classes: Separate statistics, for an outage so large that the covariances change too.
    """

    channels: Array
    shifts: Array
    classes: ClassStatistics | None


@dataclass(frozen=True)
class ClassEstimator:
    """Computes `ClassStatistics` from a sample of the sources.

    Attributes:
        config: The settings.
        source_proportions: Each whole source's class proportions.
        descriptor_count: The number of trailing features that are fixed descriptors.
    """

    config: AdaptationConfig
    source_proportions: Array
    descriptor_count: int

    def fit(
        self, features: Array, sample: IndexedWindows, max_axes: tuple[int, int] | None = None
    ) -> ClassStatistics:
        """Returns the statistics of the `sample`'s `features`, with no outages."""
        config, (source_count, class_count) = self.config, self.source_proportions.shape
        block_sizes = features.shape[1] - self.descriptor_count, self.descriptor_count
        projector = PLDAProjector(config, block_sizes, max_axes or config.max_axes)
        plda = projector.fit(features, sample.labels, sample.domains, class_count).model
        z, one_hot = plda.transform(features), np.eye(class_count, dtype=np.float32)[sample.labels]
        adapter = PrototypeAdapter(config, plda.means, plda.variances)
        masks = (sample.domains == source for source in range(source_count))
        means = np.array([adapter.update(z[mask], one_hot[mask]).means for mask in masks])
        novelty = NoveltyDetector(config).fit(z * plda.shrinkage, sample.labels).statistics
        return ClassStatistics(plda, novelty, means - adapter.prior_means, self.source_proportions)

    def fit_with_outages(
        self,
        extract_features: Callable[[Windows], Array],
        sample: IndexedWindows,
        layout: Layout,
        channel_means: Array,
    ) -> ClassStatistics:
        """Also measures the `sample` with each sensor, and each channel, set to `channel_means`."""
        config, features, width = self.config, extract_features(sample.windows), len(channel_means)
        statistics = self.fit(features, sample)
        outages: list[Outage] = []
        order = sample_round_robin(sample.labels, create_rng(0, "outages"))
        sensors = [group for group in layout.get_sensor_groups(width) if len(group) < width]
        channels = [[c] for c in range(width) if 1 < width <= config.max_outages // 2]
        for group in [*sensors, *(each for each in channels if each not in sensors)]:
            if len(outages) == config.max_outages:
                break
            is_large = group in sensors and len(group) >= config.large_outage_fraction * width
            rows, mask = order[: config.outage_windows[is_large]], np.isin(range(width), group)
            subset = sample[rows]
            changed = extract_features(_impute_channels(subset.windows, mask, channel_means))
            one_hot = np.eye(len(statistics.plda.means))[subset.labels]
            shifts = one_hot.T @ (changed - features[rows]) / (one_hot.sum(0)[:, None] + EPSILON)
            classes = self.fit(changed, subset, config.max_outage_axes) if is_large else None
            outages.append(
                Outage(mask, (shifts @ statistics.plda.projection).astype(np.float32), classes)
            )
        return replace(statistics, outages=tuple(outages))


def _impute_channels(windows: Windows, mask: Array, values: Array) -> Windows:
    return windows._computed(
        lambda rows: np.where(mask, values, windows.take(rows)), windows.channels
    )
