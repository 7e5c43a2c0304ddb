"""Groups the windows of an `adapt` target by mounting, and fits one transform for them all."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pond_keras.adaptation.signal.alignment import SensorAlignment
from pond_keras.adaptation.signal.selector import MountingSelector
from pond_keras.adaptation.signal.transform import ChannelTransform, apply_transforms
from pond_keras.adaptation.tracking.config import TrackingConfig
from pond_keras.adaptation.tracking.tracker import Mounting, MountingTracker, sort_by_time
from pond_keras.data.glitches import estimate_valid_range
from pond_keras.data.indexed import IndexedWindows
from pond_keras.data.windows import Windows


@dataclass(frozen=True)
class MountingGroups:
    """The mountings of a target.

    Attributes:
        mountings: In the order of their first use. All exclude the same channels.
        indices: Each window's index in `mountings`.
    """

    mountings: list[Mounting]
    indices: NDArray[np.intp]

    @classmethod
    def estimate(cls, tracker: MountingTracker, target: IndexedWindows) -> Self:
        """Segments a target. Without a change, it has the alignment of the whole target."""
        overall, (rows, recordings) = (
            tracker.estimate_alignment(target),
            sort_by_time(target.windows),
        )
        step = 1 + (len(rows) - 1) // tracker.config.tracking_block_size
        data = target[rows[::step]]
        # A sensor whose unit changes can pass for a faulty one, which the screen would ignore.
        absent = {channel: overall.faults[channel] for channel in target.windows.absent}
        for faults in [overall.faults] + [absent] * (absent != overall.faults):
            initial = tracker.create_mounting(replace(overall, faults=faults))
            identity = SensorAlignment.identity(len(overall.gains)).with_faults(faults)
            default = tracker.create_mounting(identity)
            found, sampled = tracker.segment(data, recordings[::step], initial, default)
            if len(set(sampled)) > 1:
                break
        else:
            return cls([tracker.create_mounting(overall)], np.zeros(len(rows), np.intp))
        indices, segments = np.zeros(len(rows), np.intp), sampled.repeat(step)[: len(rows)]
        groups = {index: rows[segments == index] for index in dict.fromkeys(sampled)}
        if 0 in groups and not overall.is_identity:  # That change was estimated on a mix.
            found[0] = tracker.search(target[groups[0]])
        alignments = [each for index in groups if (each := found[index].alignment)]
        # One set of prototypes must serve all mountings, so all lack the same channels.
        faults = {channel: fault for each in alignments for channel, fault in each.faults.items()}
        mountings: list[Mounting] = []
        for group, alignment in zip(groups.values(), alignments, strict=True):
            mounting = tracker.create_mounting(alignment.with_faults(faults))
            matches = [tracker.is_equivalent(mounting, each) for each in mountings]
            indices[group] = [*matches, True].index(True)
            mountings += [] if any(matches) else [mounting]
        return cls(mountings if indices.any() else [tracker.create_mounting(overall)], indices)

    def admit(self, windows: Windows, rows: NDArray[np.intp]) -> Self:
        """Returns a copy whose glitch limits include the range of the windows at `rows`."""
        mountings = list(self.mountings)
        for index in np.unique(self.indices[rows]):
            transform, alignment = mountings[index]
            if transform.limits is not None:
                centre, reach = transform.limits
                middle, extent = estimate_valid_range(
                    windows.take(rows[self.indices[rows] == index])
                )
                limits = np.array([centre, np.maximum(reach, np.abs(middle - centre) + extent)])
                mountings[index] = Mounting(replace(transform, limits=limits), alignment)
        return replace(self, mountings=mountings)

    def align(self, windows: Windows) -> Windows:
        """Returns the target's windows under their own mountings, computed when they are read."""
        transforms = [each.transform for each in self.mountings]
        return windows._computed(
            lambda rows: apply_transforms(windows.take(rows), transforms, self.indices[rows]),
            windows.channels,
        )

    def fit_transform(
        self, config: TrackingConfig, windows: Windows, rows: NDArray[np.intp]
    ) -> ChannelTransform:
        """Returns one transform for all mountings, whose selector is fitted to some `rows`."""
        first, *others = (each.transform for each in self.mountings)
        if not others:
            return first
        aligned, one_hot = (
            self.align(windows)[rows],
            np.eye(len(self.mountings))[self.indices[rows]],
        )
        selector = MountingSelector.fit(aligned, one_hot, config.selector_component_count)
        return replace(first, alternatives=tuple(others), selector=selector)
