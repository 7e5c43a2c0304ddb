"""`SignalStage` on synthetic targets."""

import numpy as np
import pytest
from synthetic_motion import (
    CONFIG,
    compute_relative_error,
    create_motion,
    create_rotation,
    create_scorer,
    fit_sources,
    hide_labels,
)

from pond_keras import Windows
from pond_keras.adaptation.signal.stage import SignalStage

pytestmark = pytest.mark.one_backend


def estimate_alignment(x, labels=None):
    labels = hide_labels(x) if labels is None else labels
    stage = SignalStage(CONFIG, create_scorer(x, labels), *fit_sources()[2:])
    return stage.estimate_alignment(Windows(x), labels, np.random.default_rng(0))


def test_estimate_alignment_recovers_a_rotation_and_a_gain_together():
    expected, _ = create_motion(0)
    x = expected @ create_rotation(0) * np.repeat([9.80665, 1], 3)
    matrix, _ = estimate_alignment(x).to_affine(np.zeros(6))
    assert compute_relative_error(x @ matrix, expected) < 0.25


def test_estimate_alignment_undoes_a_stretch_of_a_rotated_sensor_only():
    expected, _ = create_motion(0, 96)
    stretched = expected * [1.4, 0.7, 1, 1.4, 0.7, 1]
    x = stretched @ create_rotation(0)
    matrix, _ = estimate_alignment(x).to_affine(np.zeros(6))
    error = compute_relative_error(x @ matrix, expected)
    assert error < 0.6 * compute_relative_error(stretched, expected)
    assert estimate_alignment(stretched).mixing is None
    assert estimate_alignment(expected @ create_rotation(0)).mixing is None


@pytest.mark.parametrize("classes", [[0], [3], [1, 2]])
def test_estimate_alignment_leaves_an_unrotated_target_of_few_classes_alone(classes):
    x, y = create_motion(0, 200)
    assert estimate_alignment(x[np.isin(y, classes)]).is_identity


@pytest.mark.parametrize("frequent_class", range(4))
@pytest.mark.parametrize("count", [60, 900])
def test_estimate_alignment_rotates_a_skewed_target_only_if_it_is_rotated(frequent_class, count):
    (x, y), rotation = create_motion(0, 4 * count), create_rotation(1)
    rare_rows = np.flatnonzero(y != frequent_class)[: count // 9]
    target = np.concatenate([x[y == frequent_class], x[rare_rows]])
    assert estimate_alignment(target).is_identity
    found = estimate_alignment(target @ rotation).rotation
    assert compute_relative_error(x @ rotation @ found, x) < 0.3


def test_estimate_alignment_ignores_two_wrong_labels_in_ten():
    x, y = create_motion(0)
    labels = np.r_[y[2:4], y[2:10], hide_labels(y[10:])]
    assert estimate_alignment(x, labels).is_identity


@pytest.mark.parametrize("amplitude", [0.01, 100])
def test_estimate_alignment_leaves_noise_alone(amplitude):
    noise = np.random.default_rng(0).normal(0, amplitude, (100, 64, 6))
    assert estimate_alignment(noise).is_identity


def test_estimate_alignment_excludes_a_sensor_that_records_only_noise():
    x, _ = create_motion(0)
    x[..., 3:] = np.random.default_rng(0).normal(0, 1e-3, x[..., 3:].shape)
    alignment = estimate_alignment(x)
    assert set(alignment.faults) == {3, 4, 5} and (alignment.gains == 1).all()


def test_estimate_alignment_keeps_a_noise_sensor_if_the_other_sensor_does_not_fit():
    x, _ = create_motion(0)
    x[..., :3] = np.random.default_rng(1).normal(0, 3, (len(x), 1, 3)) + x[::-1, :, 3:]
    x[..., 3:] = np.random.default_rng(0).normal(0, 1e-3, x[..., 3:].shape)
    assert not estimate_alignment(x).faults
