import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pond_keras import Windows
from pond_keras.data.sensors import Layout
from pond_keras.data.traits import Traits
from pond_keras.training.augmentation import Augmentation

pytestmark = pytest.mark.one_backend


def apply_augmentation(x, strength=1.0, seed=0):
    augment = Augmentation(
        strength, x.mean((0, 1)), x.std((0, 1)), Traits(Layout.of(x, None).devices)
    )
    return augment(x, np.random.default_rng(seed))


def generate_noise(*shape):
    return np.random.default_rng(1).normal(size=shape).astype("float32")


@given(st.integers(1, 40), st.integers(1, 9), st.floats(0.1, 3))
def test_augmentation_of_any_shape_is_changed_and_finite(length, channels, strength):
    x = generate_noise(5, length, channels)
    changed = apply_augmentation(x, strength)
    assert (changed.shape, changed.dtype) == (x.shape, x.dtype)
    assert np.isfinite(changed).all()
    assert not np.array_equal(changed, x)
    assert_array_equal(x, generate_noise(5, length, channels))


def test_augmentation_is_seeded_and_is_identity_at_zero_strength():
    x = generate_noise(5, 16, 3)
    assert_array_equal(apply_augmentation(x), apply_augmentation(x))
    assert not np.array_equal(apply_augmentation(x), apply_augmentation(x, seed=1))
    assert_array_equal(apply_augmentation(x, 0), x)


@pytest.mark.parametrize("units", [[1000.0] * 3, [1e-3, 1e4]])
def test_augmentation_is_equivariant_to_units(units):
    x, units = generate_noise(5, 16, len(units)), np.float32(units)
    assert_allclose(apply_augmentation(x * units) / units, apply_augmentation(x), atol=1e-4)


@pytest.mark.parametrize(
    "offset, scale", [([0, 0, 0], [1e-3, 1, 1e3]), ([1013, 21, 40], [1, 1, 1])]
)
def test_augmentation_does_not_rotate_unrelated_channels(offset, scale):
    changed = apply_augmentation(
        generate_noise(200, 16, 3) * np.float32(scale) + np.float32(offset)
    )
    assert_allclose(changed.std((0, 1)), scale, rtol=0.3)


def test_augmentation_does_not_mix_windows():
    levels = np.arange(50, dtype="float32")[:, None, None] * np.ones((1, 16, 1), "float32")
    assert_allclose(np.ptp(apply_augmentation(levels, 3), axis=1), 0, atol=1e-4)


@pytest.mark.parametrize("differing", ["amplitude", "frequency"])
def test_augmentation_preserves_classes_defined_by_gain_or_speed(differing):
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    amplitude, frequency = (
        (1.1**y, 0.3 + 0 * y) if differing == "amplitude" else (1 + 0 * y, 0.3 * 1.1**y)
    )
    waves = np.sin(np.outer(frequency, np.arange(256)) + rng.uniform(0, 7, (400, 1)))
    x = (amplitude[:, None] * waves)[..., None].astype("float32")
    changed = Augmentation(1.0, x.mean((0, 1)), x.std((0, 1)), Traits.of(Windows(x, y)))(x, rng)
    telling = np.diff(changed, axis=1).std(axis=(1, 2))
    assert np.mean((telling > np.median(telling)) == y) > 0.97


def test_outage_sets_sensor_or_channel_to_its_mean():
    x, traits = generate_noise(400, 16, 6), Traits([[[0, 1, 2], [3, 4, 5]]])
    mean = np.arange(6, dtype="float32")
    changed = Augmentation(1.0, mean, np.ones(6, "float32"), traits, 0.5)(
        x, np.random.default_rng(0)
    )
    lost = (changed == mean).all(axis=1)
    assert set(lost.sum(axis=1)) == {0, 1, 3} and 0.4 < lost.any(axis=1).mean() < 0.6
