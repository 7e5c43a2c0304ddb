import numpy as np
import pytest
import synthetic_signals as signals
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import sqrtm
from sklearn.linear_model import Ridge
from synthetic_signals import CLASS_COUNT, LABELS

from pond_keras.adaptation import AdaptationConfig
from pond_keras.adaptation.linear.experts import ExpertTrainer
from pond_keras.adaptation.linear.extractors import EXTRACTORS
from pond_keras.adaptation.linear.extractors.base import MAX_FEATURES, Domain
from pond_keras.adaptation.linear.extractors.spectra import _compute_matrix_root
from pond_keras.adaptation.linear.heads import ClassMoments, fit_ridge
from pond_keras.adaptation.linear.training import fit_channel_map

pytestmark = pytest.mark.one_backend

CONFIG = AdaptationConfig()


def create_trainer(name, create_signals):
    rng = np.random.default_rng(1)
    sources = [Domain(create_signals(rng), LABELS) for _ in range(4)]
    return ExpertTrainer.from_sources(CONFIG, name, sources, CLASS_COUNT)


@pytest.mark.parametrize(
    "name, create_signals, min_gain",
    [
        ("whitened spectrum", signals.create_flicker, 0.1),
        ("templates", signals.create_codes, 0.3),
        ("order spectrum", signals.create_impacts, 0.3),
        ("covariances", signals.create_rhythms, 0),
        ("random kernels", signals.create_sawtooths, 0),
        ("waveform", signals.create_drifting_features, 0.1),
    ],
)
def test_cross_validate_classifies_held_out_domains_without_labels(name, create_signals, min_gain):
    scores = create_trainer(name, create_signals).cross_validate(np.arange(4))[1]
    unadapted, _, adapted = (scores.argmax(axis=2) == np.tile(LABELS, 4)).mean(axis=1)
    assert adapted > 0.9 and adapted >= unadapted + min_gain


def test_estimate_prompt_recovers_speed_ratio_of_resampled_target():
    (expert,) = create_trainer("order spectrum", signals.create_impacts).fit([0, 1, 2], (0.3,))
    x = signals.create_impacts(np.random.default_rng(5))
    slower = x[..., np.arange(1024) * 3 // 4]
    speeds = [expert.estimate_prompt(each).item() for each in (x, slower)]
    assert 2 ** (speeds[1] - speeds[0]) == pytest.approx(0.75, abs=0.02)


def test_predict_shrinks_scores_of_outlier():
    trainer = create_trainer("spectrum", signals.create_sawtooths)
    (expert,), features = trainer.fit([0, 1, 2], (0.3,)), trainer.features[3]
    assert np.abs(expert.predict(100 * features)).max() < np.abs(expert.predict(features)).max()


@pytest.mark.parametrize("name", EXTRACTORS)
@given(st.integers(1, 40), st.integers(1, 4), st.integers(1, 6), st.sampled_from([0, 1]))
def test_fit_gives_finite_scores_for_any_shape(name, length, width, count, scale):
    rng = np.random.default_rng(0)
    x, labels = np.float32(scale * rng.normal(size=(count, width, length))), np.arange(count) % 2
    trainer = ExpertTrainer.from_sources(CONFIG, name, [Domain(x, labels)] * 2, 3)
    (expert,) = trainer.fit([0, 1], (0.3,))
    prompt = expert.estimate_prompt(x)
    assert prompt.shape == EXTRACTORS[name].create_neutral_prompt(length, width).shape
    features = expert.transform(x, prompt)
    assert np.isfinite(expert.predict(features)).all()
    assert_allclose(expert.transform(x[:1], prompt), features[:1], rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("name", EXTRACTORS)
def test_extract_bounds_feature_count_of_long_wide_window(name):
    extractor, x = EXTRACTORS[name], np.ones((1, CONFIG.max_linear_channels, 5120), np.float32)
    prompt = extractor.create_neutral_prompt(x.shape[2], x.shape[1])
    assert extractor.extract(x, prompt).shape[1] <= MAX_FEATURES + 1


def test_compute_matrix_root_matches_scipy():
    x = np.random.default_rng(0).normal(size=(5, 8))
    covariance = x @ x.T / np.square(x).sum() + 0.002 * np.eye(5)
    assert_allclose(_compute_matrix_root(covariance[None], np)[0], sqrtm(covariance), atol=1e-4)


@pytest.mark.parametrize("feature_count", [5, 50])
def test_fit_ridge_matches_scikit_learn_with_balanced_classes(feature_count):
    x = np.random.default_rng(0).normal(size=(20, feature_count)).astype(np.float32)
    labels = np.repeat([0, 1], [15, 5])
    weights = 0.5 / np.bincount(labels)[labels]
    expected = Ridge(0.3).fit(x, np.eye(2)[labels], sample_weight=weights).predict(x)
    ((kernel, bias),) = fit_ridge(x, labels, 2, [0.3])
    assert_allclose(x @ kernel + bias + 0.5, expected, atol=1e-5)


def test_match_removes_shift_and_keeps_class_imbalance():
    moments = ClassMoments(np.array([[-3.0], [3.0]]), np.ones((2, 1)))
    labels = np.repeat([0, 1], [900, 100])
    features = 5 + 2 * np.random.default_rng(0).normal(moments.means[labels])
    gains, offsets = moments.match(features, np.array([0.9, 0.1]), 0.01, 4)
    assert_allclose([gains[0], offsets[0]], [0.5, -2.5], atol=0.1)


def test_fit_channel_map_keeps_shared_source_among_many_channels():
    rng = np.random.default_rng(0)
    source = rng.normal(size=2000)
    samples = rng.normal(source[:, None], 1, (2000, 40)) * np.geomspace(1e-3, 1e3, 40)
    reduced = samples @ fit_channel_map(samples, 4)
    assert reduced.shape == (2000, 4) and abs(np.corrcoef(source, reduced[:, -1])[0, 1]) > 0.97
