"""Segments a sequence of windows by the mounting of their sensors."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pond_keras.adaptation.signal.alignment import SensorAlignment
from pond_keras.adaptation.signal.rotations import list_devices
from pond_keras.adaptation.signal.statistics import SignalStatistics
from pond_keras.adaptation.signal.transform import ChannelTransform, apply_transforms
from pond_keras.adaptation.tracking.config import TrackingConfig
from pond_keras.adaptation.tracking.screening import ChangeScreen
from pond_keras.adaptation.tracking.viterbi import convert_to_votes, decode_mountings
from pond_keras.data.indexed import IndexedWindows
from pond_keras.data.order import Order
from pond_keras.data.sampling import create_rng, sample_round_robin
from pond_keras.data.traits import Traits
from pond_keras.data.windows import Windows
from pond_keras.utils.array_types import Array

Indices = NDArray[np.intp]


class Mounting(NamedTuple):
    """A transform, and the alignment that it was made from, if that is known."""

    transform: ChannelTransform
    alignment: SensorAlignment | None = None


@dataclass(frozen=True)
class MountingTracker:
    """Finds changes of mounting in four steps, of which an unchanged sequence needs only the first.

    1. The screen finds the interval that would fit the sources best under another mounting.
    2. The signal stage searches that interval for its mounting.
    3. The Viterbi algorithm assigns each window to one of the mountings so far.
    4. A segment is kept only if the experts prefer its mounting on several classes, since some
       rotation makes any one posture look like another.

    Attributes:
        config: The settings.
        statistics: The sources' signal statistics.
        traits: The sources' channel layout and ranges.
        estimate_alignment: Runs the signal stage on raw windows.
        run_experts: Takes raw windows and a transform. Returns each window's log squared distance
            from the known classes, and its class index.
    """

    config: TrackingConfig
    statistics: SignalStatistics
    traits: Traits
    estimate_alignment: Callable[[IndexedWindows], SensorAlignment]
    run_experts: Callable[[Array, ChannelTransform], tuple[Array, Array]]

    @cached_property
    def screen(self) -> ChangeScreen:
        return ChangeScreen(self.config, self.statistics.mixture, self.traits.layout)

    def create_mounting(self, alignment: SensorAlignment) -> Mounting:
        return Mounting(alignment.to_transform(self.statistics.mean, self.traits), alignment)

    def search(self, data: IndexedWindows) -> Mounting:
        return self.create_mounting(self.estimate_alignment(data))

    def track(
        self, data: IndexedWindows, recordings: Array, known: list[Mounting]
    ) -> tuple[list[Mounting], Indices]:
        """Segments any number of windows, a block at a time, starting from the first of `known`.

        Returns:
            `known` followed by the new mountings, and each window's index in that list.
        """
        known, indices, current = list(known), np.zeros(len(data), np.intp), 0
        block_count = math.ceil(len(data) / self.config.tracking_block_size)
        for block in np.array_split(np.arange(len(data)), block_count):
            found, local = self.segment(data[block], recordings[block], known[current], known[0])
            lookup = [current]
            for mounting in found[1:]:
                matches = [self.is_equivalent(mounting, each) for each in known]
                lookup.append([*matches, True].index(True))
                known += [] if any(matches) else [mounting]
            indices[block] = np.take(lookup, local)
            if (start := block[0]) and indices[start] != current:
                # The change may precede the block, and have shown too few classes until now.
                rows = np.arange(list_segments(indices[:start])[-1][0], start + 1)
                pair = [known[index].transform for index in (current, indices[start])]
                columns = [self._classify(data[rows], each)[1] for each in pair]
                decoded = decode_mountings(self.config, np.transpose(columns), recordings[rows])
                indices[rows[np.minimum.accumulate(decoded[::-1])[::-1] == 1]] = indices[start]
            current = indices[block[-1]]
        return known, indices

    def segment(
        self, data: IndexedWindows, recordings: Array, initial: Mounting, default: Mounting
    ) -> tuple[list[Mounting], Indices]:
        """Returns a list of mountings that begins with `initial`, and each window's index in it.

        Args:
            data: Raw windows in time order.
            recordings: Each window's recording index.
            initial: The mounting that holds unless the windows show another.
            default: A likely mounting, which is tested without screening or searching.
        """
        config, mountings, indices = self.config, [initial], np.zeros(len(data), np.intp)
        if config.max_mounting_count < 2 or len(data) <= config.switch_penalty:
            return mountings, indices
        rows = self._sample_rows(data, initial.transform)
        x, is_searched, failure_count = data.windows.take(rows), np.zeros(len(rows), bool), 0

        @cache
        def evaluate(transform: ChannelTransform) -> tuple[Array, ...]:
            return self._classify(data, transform)[1], *self.run_experts(x, transform)

        def add_mounting(new: Mounting) -> bool:
            """Segments again with `new`, and keeps the result only if that is used."""
            if any(each is new or self.is_equivalent(new, each) for each in mountings):
                return False
            outputs = zip(*(evaluate(each.transform) for each in (*mountings, new)), strict=True)
            log_likelihoods, distances, classes = map(np.array, outputs)
            proposal = decode_mountings(config, log_likelihoods.T, recordings)
            scores = convert_to_votes(config, log_likelihoods.T)
            proposal = self._prune_segments(proposal, scores, rows, distances, classes)
            if is_used := len(mountings) in proposal:
                indices[:] = proposal
                mountings.append(new)
            return is_used

        add_mounting(default)
        votes = None
        while failure_count < config.max_failed_searches:
            if votes is None:
                aligned = apply_transforms(x, [each.transform for each in mountings], indices[rows])
                votes = self.screen.compute_votes(aligned, initial.transform.lost)
            interval = self.screen.find_suspect_interval(np.where(is_searched, 0, votes))
            if interval is None or len(mountings) >= config.max_mounting_count:
                break
            if add_mounting(self.search(data[rows[interval][0] : rows[interval][-1] + 1])):
                votes, is_searched[:] = None, False
                continue
            start, stop, failure_count = interval.start, interval.stop, failure_count + 1
            # A long interval may hold two new mountings, so its first half stays suspect.
            is_long = stop - start > config.min_bisected_window_count
            is_searched[(start + stop) // 2 if is_long else start : stop] = True
        return mountings, indices

    def is_equivalent(self, one: Mounting, other: Mounting) -> bool:
        """Whether `one` is about equal to `other`, or to one of that transform's alternatives."""
        return any(self._is_close(one.transform, each) for each in other.transform.split())

    def _is_close(self, one: ChannelTransform, other: ChannelTransform) -> bool:
        if not np.array_equal(one.missing, other.missing):
            return False
        # An excluded channel has a row of zeros, which must compare as equal.
        gains = [np.linalg.norm(each.matrix, axis=1) + each.missing for each in (one, other)]
        cosines = (one.matrix * other.matrix).sum(axis=1) / (gains[0] * gains[1]) + one.missing
        return np.abs(np.log2(gains[0] / gains[1])).max() < 1 and all(
            cosines[device.channels].mean() >= self.config.min_equivalent_cosine
            for device in list_devices(self.traits.layout)
        )

    def _classify(self, data: IndexedWindows, transform: ChannelTransform) -> list[Array]:
        """Returns the screen's components and log likelihoods for raw windows."""
        outputs = [
            self.screen.classify(transform(x), transform.lost) for x in data.windows.chunks()
        ]
        return [np.concatenate(each) for each in zip(*outputs, strict=True)]

    def _sample_rows(self, data: IndexedWindows, transform: ChannelTransform) -> Indices:
        """Returns sorted row indices, stratified so that no long activity outnumbers the others."""
        count = self.config.screened_window_count
        rows = np.arange(0, len(data), 1 + len(data) // self.config.stratified_window_count)
        components = self._classify(data[rows], transform)[0]
        return np.sort(rows[sample_round_robin(components, create_rng(0, "tracking"))[:count]])

    def _prune_segments(
        self, indices: Indices, votes: Array, rows: Indices, distances: Array, classes: Array
    ) -> Indices:
        """Relabels segments until each beats its neighbours' mountings and the initial one.

        The failing segment with the fewest `votes` goes first, as under a rising switch penalty.
        `distances` and `classes` are the experts' outputs for `rows`, under each mounting.
        """
        totals = np.cumsum(np.pad(votes, [(1, 0), (0, 0)]), axis=0)
        while True:
            tests = [
                (sums[indices[start]] - sums[rival], start, stop, rival)
                for start, stop in list_segments(indices)
                for sums in [totals[stop] - totals[start]]
                for rival in {0, indices[max(start - 1, 0)], indices[min(stop, len(indices) - 1)]}
                if rival != indices[start] and (start or indices[start])
            ]
            for _, start, stop, rival in sorted(tests):
                own, columns = indices[start], slice(*np.searchsorted(rows, [start, stop]))
                decreases = distances[rival, columns] - distances[own, columns]
                evidence = self._compute_evidence(decreases, classes[own, columns])
                if evidence < self.config.min_change_evidence:
                    indices[start:stop] = rival
                    break
            else:
                return indices

    def _compute_evidence(self, decreases: Array, classes: Array) -> float:
        counts = np.bincount(classes, minlength=1) + self.config.class_prior_count
        means = np.bincount(classes, decreases, minlength=1) / counts
        return float(means.sum() - means.max())


def list_segments(indices: Array) -> list[tuple[int, int]]:
    """Returns the start and the stop of each run of equal values."""
    edges = np.flatnonzero(np.diff(indices, prepend=-1, append=-1)).tolist()
    return list(itertools.pairwise(edges))


def sort_by_time(windows: Windows) -> tuple[Indices, Indices]:
    """Returns the row indices by recording and time, and the recording index of each.

    Windows without an origin are taken as one recording, in the order given.
    """
    if windows.origin is None:
        return np.arange(len(windows)), np.zeros(len(windows), np.intp)
    order = Order.of(windows)
    return order.rows, np.cumsum(np.isinf(order.steps))
