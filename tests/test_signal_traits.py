"""What is inferred from raw windows: the sensor layout, glitches, and label spellings."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic_motion import create_motion

from pond_keras import Windows
from pond_keras.data.glitches import estimate_valid_range, replace_glitches
from pond_keras.data.schema import unify_label_spelling
from pond_keras.data.sensors import Layout

pytestmark = pytest.mark.one_backend

seeds = st.integers(0, 999)


@pytest.mark.parametrize(
    "names, devices",
    [
        ("ax ay az wx wy wz", [[[0, 1, 2], [3, 4, 5]]]),
        ("AccZ AccY AccX GyroX GyroY GyroZ", [[[2, 1, 0], [3, 4, 5]]]),
        (
            "x_acc[g] y_acc[g] z_acc[g] x_gyro[dps] y_gyro[dps] z_gyro[dps]",
            [[[0, 1, 2], [3, 4, 5]]],
        ),
        (
            "hand_acc_x hand_acc_y hand_acc_z hip_acc_x hip_acc_y hip_acc_z",
            [[[0, 1, 2]], [[3, 4, 5]]],
        ),
        ("acc1 acc2 acc3 pulse flux oxygen", [[[0, 1, 2]]]),
        ("pressure flow torque speed current voltage", []),
        ("ch1 ch2 ch3 ch4 ch5 ch6", [[[0, 1, 2], [3, 4, 5]]]),
        ("V1 V2 V3 V4 V5 V6", []),
        ("c0 c1 c2 c3 c4 c5", [[[0, 1, 2], [3, 4, 5]]]),
        ("", [[[0, 1, 2], [3, 4, 5]]]),
    ],
)
def test_layout_groups_axes_by_name_or_magnitude(names, devices):
    assert Layout.of(create_motion(0)[0], names.split() or None) == Layout(devices, [])


def test_layout_finds_repeated_devices_and_ring_without_names():
    x = np.concatenate([create_motion(seed)[0] for seed in range(3)], axis=2)
    assert Layout.of(x, None).devices == np.arange(18).reshape(3, 2, 3).tolist()
    rng = np.random.default_rng(0)
    bumps = np.exp(np.cos(rng.uniform(0, 7, (200, 1, 1)) + np.arange(6) * np.pi / 3))
    assert Layout.of(bumps * rng.normal(size=(200, 40, 6)), None) == Layout([], [list(range(6))])


@given(seeds, st.sampled_from([32767, -9999, 3e38]))
def test_replace_glitches_changes_only_glitches(seed, value):
    x, rng = create_motion(seed)[0], np.random.default_rng(seed)
    corrupted, indices = x.copy(), rng.choice(x.size, 5, replace=False)
    corrupted.flat[indices] = value
    repaired = replace_glitches(np, corrupted, *estimate_valid_range(corrupted))
    assert set(np.flatnonzero(repaired != x)) <= set(indices)
    assert np.abs(repaired).max() <= np.abs(x).max()


def test_unify_label_spelling_merges_case_and_spacing():
    windows = Windows(np.zeros((5, 1, 1)), ["Sit Down", " walk", None, "Jog", "jog "])
    assert unify_label_spelling(windows, ["sit_down", "walk"]).y.tolist() == [
        "sit_down",
        "walk",
        None,
        "Jog",
        "Jog",
    ]
