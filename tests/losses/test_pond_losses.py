"""The fidelity, discrimination and adversarial losses, against their equations."""

import itertools

import keras
import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from keras import ops
from numpy.testing import assert_allclose

from pond_keras import layers
from pond_keras.losses import (
    DiscriminationLoss,
    DomainAdversarialLoss,
    FidelityLoss,
    reversal_strength,
)
from pond_keras.losses.common import cross_entropy

LABELS = np.int32([0, 2, 1, 2, 0, 3])
LOGITS = np.random.default_rng(0).normal(0, 2, (6, 4)).astype("float32")
PROBABILITIES = np.exp(LOGITS) / np.exp(LOGITS).sum(axis=1, keepdims=True)
CROSS_ENTROPY = -np.log(PROBABILITIES[np.arange(6), LABELS]).mean()
SLOPE = (PROBABILITIES - np.eye(4)[LABELS]) / 6
PROMPTS = np.random.default_rng(1).normal(size=(8, 2, 3)).astype("float32")


def cosines_of_means(domains, prompts):
    means = np.array([prompts[domains == each].mean(axis=0).ravel() for each in np.unique(domains)])
    means /= np.linalg.norm(means, axis=1, keepdims=True)
    return means @ means.T


def discrimination(form, domains, prompts):
    cosine = cosines_of_means(domains, prompts)
    pairs = list(itertools.permutations(range(len(cosine)), 2))
    if not pairs:
        return 0
    if form == "log_mean_exp" or len(cosine) < 4:
        return np.log(np.mean([np.exp(cosine[pair] / 0.5) for pair in pairs]))
    ratios = [np.exp(cosine[i, j]) / np.exp(np.delete(cosine[i], [i, j])).sum() for i, j in pairs]
    return np.log(ratios).mean()


@pytest.mark.parametrize("loss", [FidelityLoss, DomainAdversarialLoss])
def test_the_cross_entropies_equal_numpy(loss):
    assert_allclose(float(loss()(LABELS, LOGITS)), CROSS_ENTROPY, rtol=1e-5)
    assert_allclose(float(loss()(LABELS[:, None], LOGITS)), CROSS_ENTROPY, rtol=1e-5)
    assert_allclose(tiny.gradient(lambda x: loss()(LABELS, x), LOGITS), SLOPE, atol=1e-6)


@pytest.mark.one_backend
@pytest.mark.parametrize("loss", [FidelityLoss, DomainAdversarialLoss, DiscriminationLoss])
def test_one_hot_labels_are_refused(loss):
    with pytest.raises(ValueError, match=r"one integer per row.*got shape \(6, 4\)"):
        loss()(np.eye(4)[LABELS], LOGITS)


def test_label_smoothing_equals_numpy():
    expected = 0.8 * CROSS_ENTROPY - 0.2 * np.log(PROBABILITIES).mean()
    assert_allclose(float(ops.mean(cross_entropy(LABELS, LOGITS, 0.2))), expected, rtol=1e-5)


def test_the_adversarial_gradient_is_reversed_by_the_loss_or_by_the_layer():
    by_loss, plain = DomainAdversarialLoss(reversal=0.5), DomainAdversarialLoss()
    layer = layers.GradientReversal(0.5)
    assert_allclose(float(by_loss(LABELS, LOGITS)), CROSS_ENTROPY, rtol=1e-5)
    for function in (lambda x: by_loss(LABELS, x), lambda x: plain(LABELS, layer(x))):
        assert_allclose(tiny.gradient(function, LOGITS), -0.5 * SLOPE, atol=1e-6)


def test_the_reversal_starts_at_zero():
    progress = np.float32([0, 0.1, 0.5, 1])
    strength = ops.convert_to_numpy(reversal_strength(progress))
    assert_allclose(strength, 2 / (1 + np.exp(-10 * progress)) - 1, atol=1e-6)


@pytest.mark.parametrize("form", ["log_mean_exp", "leave_one_out"])
@given(domains=st.lists(st.sampled_from([0, 1, 5, 9, 40]), min_size=8, max_size=8))
def test_discrimination_equals_numpy_for_any_mix_of_domains(form, domains):
    domains, loss = np.int32(domains), DiscriminationLoss(form)
    assert_allclose(
        float(loss(domains, PROMPTS)), discrimination(form, domains, PROMPTS), atol=1e-5
    )


@pytest.mark.parametrize("form", ["log_mean_exp", "leave_one_out"])
@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_discrimination_has_a_gradient_from_two_domains_up(form, count):
    def loss(prompts):
        return DiscriminationLoss(form)(np.arange(8, dtype="int32") % count, prompts)

    slope = tiny.gradient(loss, PROMPTS)
    assert np.isfinite(slope).all()
    assert (np.abs(slope).max() > 1e-3) == (count > 1)
    assert np.isfinite(tiny.gradient(loss, 0 * PROMPTS)).all()


@pytest.mark.one_backend
@pytest.mark.parametrize("count", [2, 3, 4, 15])
def test_discrimination_spreads_the_prompts_evenly(count):
    domains, loss = np.arange(count), DiscriminationLoss()
    prompts = np.random.default_rng(0).normal(1, 0.3, (count, 16)).astype("float32")
    for _ in range(200):
        prompts /= np.linalg.norm(prompts, axis=1, keepdims=True)
        prompts -= 0.2 * count * tiny.gradient(lambda x: loss(domains, x), prompts) / 2
    largest = cosines_of_means(domains, prompts)[~np.eye(count, dtype=bool)].max()
    assert largest == pytest.approx(-1 / (count - 1), abs=0.01)


@pytest.mark.parametrize(
    "loss",
    [FidelityLoss(), DiscriminationLoss("leave_one_out", 0.2), DomainAdversarialLoss(0.3)],
    ids=lambda loss: type(loss).__name__,
)
def test_a_loss_survives_its_config_and_computes_in_float32(loss):
    copy = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(loss))
    assert copy.get_config() == loss.get_config()
    value = copy(LABELS, ops.cast(LOGITS, "float16"))
    assert keras.backend.standardize_dtype(value.dtype) == "float32"
    assert float(value) == pytest.approx(float(loss(LABELS, LOGITS)), abs=0.01)


@pytest.mark.one_backend
def test_senseless_settings_are_refused():
    with pytest.raises(ValueError, match="form to be one of"):
        DiscriminationLoss("printed")
    with pytest.raises(ValueError, match="temperature to be positive"):
        DiscriminationLoss(temperature=0)
    with pytest.raises(ValueError, match="2 or more domains"):
        DomainAdversarialLoss()(0 * LABELS, LOGITS[:, :1])
