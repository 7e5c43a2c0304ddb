"""Estimates each device's rotation or reflection, and each electrode ring's shift."""

import math
from functools import partial
from typing import Self

import numpy as np

from pond_keras.adaptation.signal.alignment import Scorer, SensorAlignment
from pond_keras.adaptation.signal.config import SignalConfig
from pond_keras.adaptation.signal.moments import Mixture, Moments, get_moment_columns
from pond_keras.adaptation.signal.rotations import Device, list_devices, refine_matrix, select_best
from pond_keras.adaptation.signal.sampling import Sample
from pond_keras.data.sensors import Layout
from pond_keras.utils.array_types import Array


class OrientationEstimator:
    """Proposes rotations from the windows' moments, and lets a scorer choose among them.

    Args:
        config: The settings.
        mixture: The model of the sources' levels and moments.
        layout: The sources' devices and rings.

    Attributes:
        proposals: Each device with its likeliest rotations, best first. Set by `fit`.
    """

    def __init__(self, config: SignalConfig, mixture: Mixture, layout: Layout) -> None:
        self.config, self.mixture, self.layout = config, mixture, layout

    def fit(self, sample: Sample) -> Self:
        """Finds the `proposals` of each device that has a signal. No gain changes them."""
        self.sample = sample
        columns = get_moment_columns(self.layout, sample.x.shape[2])
        self.proposals = [
            (device, self._propose_rotations(sample, device, own))
            for device, own in zip(list_devices(self.layout), columns, strict=True)
            if sample.x[..., device.channels].any()
        ]
        return self

    def predict(self, alignment: SensorAlignment, scorer: Scorer) -> SensorAlignment:
        """Returns `alignment` with the rotation of each device for which `scorer` accepts one."""
        # The experts can only score one device once the others are approximately right.
        for device, rotations in self.proposals:
            alignment = alignment.with_rotation(device.channels, rotations[0])
        for device, rotations in self.proposals:
            alignment = self._select_rotation(alignment, device, rotations, scorer)
        return alignment

    def _propose_rotations(self, sample: Sample, device: Device, columns: slice) -> Array:
        config, moments = self.config, Moments.from_windows(sample.x, device)

        def score(rotations: Array) -> Array:
            densities = self.mixture.compute_log_densities(moments.rotate(rotations), columns)
            return densities.max(axis=2) @ sample.weights

        grid, generators = device.create_grid(), device.create_generators()
        count = math.ceil(config.rotation_proposal_count / len(list_devices(self.layout)))
        rotations = select_best(grid, score(grid), count)
        # The mixture is precise where it fits. The rest stay coarse, for when it doesn't.
        leading = rotations[: config.rotation_shortlist_size]
        return np.r_[
            [refine_matrix(each, generators, score, config) for each in leading], rotations
        ]

    def _select_rotation(
        self, alignment: SensorAlignment, device: Device, rotations: Array, scorer: Scorer
    ) -> SensorAlignment:
        """Screens the proposals on a few windows, then ranks, refines and tests on the sample."""
        config, identity = self.config, np.eye(len(device.channels))

        def score(blocks: Array, sample: Sample = self.sample) -> Array:
            candidates = [alignment.with_rotation(device.channels, each) for each in blocks]
            return scorer.predict(candidates, sample) - [*map(compute_penalty, blocks)]

        def compute_penalty(block: Array) -> float:
            penalty = config.reflection_penalty * device.is_reflection(block)
            return 0 if np.allclose(block, identity) else config.rotation_penalty + penalty

        scores = score(rotations, self.sample.take_first(config.screening_window_count))
        rotations = np.r_[
            [identity], select_best(rotations, scores, config.rotation_shortlist_size)
        ]
        best = rotations[score(rotations).argmax()]
        baseline = alignment.with_rotation(device.channels, identity)
        if np.allclose(best, identity):
            return baseline
        score_finely = partial(score, sample=self.sample.with_equal_weights())
        best = refine_matrix(best, device.create_generators(), score_finely, config)
        candidate = alignment.with_rotation(device.channels, best)
        return scorer.select(
            baseline, candidate, config.max_rotated_distance, compute_penalty(best)
        )
