"""Composes the signal estimators: channel faults, orientation, gains, exclusion and mixing."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from pond_keras.adaptation.signal.alignment import SensorAlignment
from pond_keras.adaptation.signal.config import SignalConfig, get_window_limit
from pond_keras.adaptation.signal.faults import ChannelFaultDetector
from pond_keras.adaptation.signal.gain import MISFIT_REASON, GainEstimator
from pond_keras.adaptation.signal.moments import to_channel_major
from pond_keras.adaptation.signal.orientation import OrientationEstimator
from pond_keras.adaptation.signal.rotations import refine_matrix
from pond_keras.adaptation.signal.sampling import draw_balanced_sample
from pond_keras.adaptation.signal.scoring import AlignmentScorer
from pond_keras.adaptation.signal.statistics import SignalStatistics
from pond_keras.data.glitches import estimate_valid_range, replace_glitches
from pond_keras.data.traits import Traits
from pond_keras.data.windows import Windows
from pond_keras.utils.array_types import Array


@dataclass(frozen=True)
class SignalStage:
    """Estimates the `SensorAlignment` of a target.

    Attributes:
        config: The settings.
        scorer: Accepts or rejects each proposed change, with the frozen experts.
        statistics: The sources' signal statistics.
        traits: The sources' channel layout and ranges.
    """

    config: SignalConfig
    scorer: AlignmentScorer
    statistics: SignalStatistics
    traits: Traits

    def estimate_alignment(
        self, windows: Windows, labels: Array, rng: np.random.Generator
    ) -> SensorAlignment:
        """Returns the alignment of a target. It draws its own sample, so pass all of the target.

        Args:
            windows: The raw windows. Their `absent` channels are excluded.
            labels: Each window's class index, or -1. Windows of new classes are ignored.
            rng: Draws the sample.
        """
        config, mixture, layout = self.config, self.statistics.mixture, self.traits.layout
        x, labels = self._read_windows(windows, labels, rng)
        detector = ChannelFaultDetector(config).fit(self.statistics.symptoms, self.traits)
        baseline = SensorAlignment.identity(x.shape[2], windows.absent)
        baseline = baseline.with_faults(detector.predict(x))
        x = x * baseline.present
        usable = np.ptp(x, axis=1).any(axis=1) & (labels < self.scorer.class_count)
        if not usable.any():
            return baseline

        sample = draw_balanced_sample(x[usable], labels[usable], layout, config, rng)
        scorer = self.scorer.fit(sample)
        orientation = OrientationEstimator(config, mixture, layout).fit(sample)
        gain = GainEstimator(config, mixture, layout).fit(sample, baseline.present)

        def try_proposal(best: SensorAlignment, proposal: SensorAlignment) -> SensorAlignment:
            # A wrong gain or a faulty sensor can hide the rotation, so that is estimated again.
            candidate = orientation.predict(replace(proposal, is_ambiguous=False), scorer)
            return scorer.select(best, candidate, config.max_rescaled_distance)

        best = orientation.predict(baseline, scorer)
        if ((rescaled := gain.predict(baseline)).gains != 1).any():
            best = try_proposal(best, rescaled)
        if (faults := gain.exclude_misfit(rescaled).faults) != baseline.faults:
            best = try_proposal(best, best.with_faults(faults))
        return self._add_mixing(self._exclude_uncorrected(best, rescaled.gains, scorer), scorer)

    def _add_mixing(self, alignment: SensorAlignment, scorer: AlignmentScorer) -> SensorAlignment:
        """Fits a linear map of each rotated sensor's axes, if the target is still distant.

        Another body site moves further about some axes and less about others.
        """
        identity = np.eye(len(alignment.gains))
        sensors = [
            sensor
            for sensor in self.traits.layout.triples
            if not np.array_equal(alignment.rotation[sensor], identity[sensor])
        ]
        if alignment.faults or not 0 < len(sensors) <= self.config.max_mixed_sensors:
            return alignment
        if scorer.compute_distances([alignment])[0] < self.config.min_mixing_distance:
            return alignment

        def score(matrices: Array) -> Array:
            candidates = [replace(alignment, mixing=each) for each in matrices]
            return scorer.predict(candidates, scorer.sample.with_equal_weights())

        generators = [
            np.outer(identity[row], identity[column])
            for sensor in sensors
            for row, column in itertools.product(sensor, repeat=2)
        ]
        mixing = refine_matrix(identity, np.array(generators), score, self.config)
        return replace(alignment, mixing=mixing)

    def _exclude_uncorrected(
        self, alignment: SensorAlignment, proposed_gains: Array, scorer: AlignmentScorer
    ) -> SensorAlignment:
        """Excludes the sensors whose gains were rejected, if the target fits only without them.

        Their levels are wrong and no gain corrects them, as when a sensor records only noise.
        """
        channels = np.flatnonzero(proposed_gains != alignment.gains).tolist()
        candidate = alignment.with_faults(dict.fromkeys(channels, MISFIT_REASON))
        if candidate.faults == alignment.faults:
            return alignment
        before, after = scorer.compute_distances([alignment, candidate])
        is_misfit = before > self.config.max_rotated_distance
        return candidate if is_misfit and after <= self.config.max_reduced_distance else alignment

    def _read_windows(
        self, windows: Windows, labels: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Returns random labelled and unlabelled windows without glitches, and their labels."""
        _, length, width = windows.shape
        order, limit = rng.permutation(len(labels)), get_window_limit(self.config, length * width)
        labelled = labels[order] >= 0
        rows = np.concatenate([order[labelled][:limit], order[~labelled][:limit]])
        x = to_channel_major(windows.take(rows))
        return replace_glitches(np, x, *estimate_valid_range(x)), labels[rows]
