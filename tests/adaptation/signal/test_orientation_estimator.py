"""`OrientationEstimator`, and the rotation search under it, on synthetic rotations."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import expm
from synthetic_motion import (
    CONFIG,
    IMU,
    compute_relative_error,
    create_motion,
    create_rotation,
    create_sample,
    create_scorer,
    fit_sources,
)

from pond_keras.adaptation.signal.alignment import SensorAlignment
from pond_keras.adaptation.signal.moments import Mixture, Moments, compute_descriptors
from pond_keras.adaptation.signal.orientation import OrientationEstimator
from pond_keras.adaptation.signal.rotations import Ring, refine_matrix

pytestmark = pytest.mark.one_backend


def estimate_orientation(x):
    _, _, statistics, traits = fit_sources()
    estimator = OrientationEstimator(CONFIG, statistics.mixture, traits.layout)
    return estimator.fit(create_sample(x)).predict(SensorAlignment.identity(6), create_scorer(x))


@pytest.mark.parametrize("seed", range(4))
def test_predict_recovers_a_rotation(seed):
    x, rotation = create_motion(seed)[0], create_rotation(seed)
    found = estimate_orientation(x @ rotation).rotation
    assert compute_relative_error(x @ rotation @ found, x) < 0.25


@pytest.mark.parametrize("seed", range(3))
def test_predict_recovers_a_rotation_that_the_mixture_ranks_low(seed):
    x, y = create_motion(seed, 96)
    layout, offset = fit_sources()[3].layout, np.kron(np.eye(2), np.roll(np.eye(3), 1, axis=0))
    mixture = Mixture.fit(compute_descriptors(x @ offset, layout), y, CONFIG)
    config, rotated = replace(CONFIG, rotation_proposal_count=384), x @ IMU.create_grid()[seed + 5]
    estimator = OrientationEstimator(config, mixture, layout).fit(create_sample(rotated))
    found = estimator.predict(SensorAlignment.identity(6), create_scorer(rotated)).rotation
    # These experts ignore the gyroscope's sign.
    assert compute_relative_error((rotated @ found)[..., :3], x[..., :3]) < 0.25


def test_predict_leaves_an_unrotated_device_alone():
    assert estimate_orientation(create_motion(0)[0]).is_identity


@given(st.integers(0, 999))
def test_rotate_equals_the_moments_of_rotated_windows(seed):
    x, rotation = create_motion(seed, 6)[0], create_rotation(seed)
    expected = Moments.from_windows(x @ rotation, IMU).flatten()
    assert_allclose(Moments.from_windows(x, IMU).rotate(rotation[None])[0], expected, atol=1e-4)


@given(st.integers(0, 999))
def test_refine_matrix_comes_near_any_rotation_from_the_grid(seed):
    expected, grid = create_rotation(seed), IMU.create_grid()

    def score(rotations):
        return (rotations * expected).sum(axis=(1, 2))

    found = refine_matrix(grid[score(grid).argmax()], IMU.create_generators(), score, CONFIG)
    assert np.abs(found - expected).max() < 0.2


def test_create_generators_of_a_ring_gives_the_derivative_of_its_shifts():
    (generator,) = Ring([list(range(7))]).create_generators()
    assert_allclose(expm(generator), np.roll(np.eye(7), 1, axis=1), atol=1e-3)


@pytest.mark.parametrize("count", [7, 8])
def test_create_grid_shifts_a_ring_by_whole_and_half_electrodes(count):
    ring = Ring([list(range(count))])
    shifts = ring.create_grid()
    assert_allclose(shifts[4], np.roll(np.eye(count), 2, axis=1), atol=1e-9)
    assert ring.describe(shifts[3]) == "moved round by about 1.5 electrodes"
    assert list(map(ring.is_reflection, shifts)) == [False] * 2 * count + [True] * 2 * count
