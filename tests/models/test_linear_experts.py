"""POND with its linear experts, on signals that its networks can't classify."""

import keras
import numpy as np
import pytest
import synthetic_signals as signals
import tiny
from keras import ops
from numpy.testing import assert_allclose, assert_array_equal

from pond_keras import Windows, layers, load_model, models, workflow
from pond_keras.adaptation.linear.extractors import EXTRACTORS
from pond_keras.runtime import Classifier

SOURCES = signals.create_windows(signals.create_codes, "abcd")
TARGET, TEST = signals.create_windows(signals.create_codes, "t", seed=1).split(0.6)
needs_tensorflow = pytest.mark.skipif(
    keras.backend.backend() != "tensorflow", reason="Export needs TensorFlow"
)


def compute_accuracy(model, windows=TEST):
    return np.mean(model.classify(windows) == windows.y)


@pytest.fixture(scope="module")
def fitted():
    model = tiny.model("POND", quick=True)
    model.fit(SOURCES, **tiny.BRIEF)
    return model


@pytest.fixture
def model(fitted):
    fitted.adapt(TARGET.keep_labels(0))
    return fitted


def test_adapt_without_labels_finds_spatial_filter_and_runs_only_that_expert(model):
    assert compute_accuracy(model) > 0.95
    assert "The router adds these linear experts to the networks: templates." in model.findings
    weights = model.validation_scores.groupby("stage").weight.max()
    assert weights["templates"] > 0.5 and weights["order spectrum"] == 0


def test_call_and_saved_files_predict_as_adapted_model(model, tmp_path):
    expected = model.predict(TEST)
    assert_allclose(ops.convert_to_numpy(model(TEST.x)), expected, atol=1e-4)
    model.save_profile(tmp_path / "profile.npz")
    model.reset_adaptation()
    model.save(tmp_path / "model.keras")
    loaded = load_model(tmp_path / "model.keras")
    loaded.load_profile(tmp_path / "profile.npz")
    assert_allclose(loaded.predict(TEST), expected, atol=1e-6)


@pytest.mark.one_backend
def test_adapt_keeps_known_classes_beside_new_one(model):
    y = np.where(np.arange(len(TARGET)) == 0, 9, TARGET.y)
    model.adapt(TARGET.with_labels(y).keep_labels(np.arange(5)))
    probabilities = model.predict(TEST)
    assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert np.mean(probabilities[:, :4].argmax(axis=1) == TEST.y) > 0.95


@pytest.mark.one_backend
def test_adapt_with_zero_proportion_suppresses_class(model):
    before = np.mean(model.predict(TEST)[:, 3])
    model.adapt(TARGET.keep_labels(0), target_proportions={3: 0})
    assert np.mean(model.predict(TEST)[:, 3]) < before / 4


@pytest.mark.one_backend
def test_fit_under_early_stopping_still_routes_to_linear_expert():
    model = tiny.model("POND")
    model.fit(SOURCES, callbacks=[keras.callbacks.EarlyStopping("loss")], **tiny.BRIEF)
    model.adapt(TARGET.keep_labels(0))
    assert compute_accuracy(model) > 0.95


@pytest.mark.one_backend
def test_adapt_to_one_class_keeps_accuracy_on_the_others():
    model = tiny.model("POND", linear_experts=["random kernels"])
    model.fit(signals.create_windows(signals.create_sawtooths, "abc"), **tiny.BRIEF)
    target = signals.create_windows(signals.create_sawtooths, "t", seed=1)
    model.adapt(target[target.y == 0].keep_labels(0))
    assert compute_accuracy(model, target) > 0.95


@pytest.mark.one_backend
def test_pond_has_linear_experts_by_default_only_with_its_own_networks():
    assert models.POND().linear_experts == tuple(EXTRACTORS)
    assert not models.POND(backbone=tiny.backbone()).linear_experts
    assert not models.POND(moe=False).linear_experts
    with pytest.raises(ValueError, match=r"linear_experts.*'fourier'"):
        models.POND(linear_experts=["fourier"])


@needs_tensorflow
@pytest.mark.parametrize("suffix", [".onnx", ".tflite"])
def test_export_matches_adapted_model(model, suffix, tmp_path):
    assert workflow.export(model, tmp_path / f"model{suffix}", check=TEST) < 1e-4


@needs_tensorflow
def test_runtime_adapts_linear_experts_as_keras_model_does(model, tmp_path):
    expected = model.classify(TEST)
    model.reset_adaptation()
    workflow.export(model, tmp_path / "model.onnx")
    classifier = Classifier(tmp_path / "model.onnx")
    classifier.adapt(TARGET.keep_labels(0))
    assert_array_equal(classifier.classify(TEST), expected)


@pytest.mark.parametrize("name", EXTRACTORS)
def test_expert_features_layer_matches_numpy_and_exports(name):
    x, extractor = np.random.default_rng(0).normal(size=(3, 600, 2)).astype("f4"), EXTRACTORS[name]
    expected = extractor.extract(x.transpose(0, 2, 1), extractor.create_neutral_prompt(600, 2))
    layer = layers.ExpertFeatures(name)
    assert_allclose(ops.convert_to_numpy(layer(x)), expected, atol=1e-3)
    if keras.backend.backend() == "tensorflow":
        from onnxruntime import InferenceSession

        from pond_keras.saving.onnx_graphs import to_onnx

        session = InferenceSession(to_onnx(layer, x=(None, 600, 2)).SerializeToString())
        assert_allclose(session.run(None, {"x": x})[0], expected, atol=1e-3)


@pytest.mark.one_backend
def test_adapt_to_one_class_keeps_mean_filter_of_similar_sources():
    rng, labels = np.random.default_rng(0), np.tile(signals.LABELS, 4)
    x = rng.normal(0.15 * signals.CODES[labels, :, None], 1, (len(labels), 64, 12))
    windows = Windows(x, labels, np.arange(4).repeat(len(signals.LABELS)))
    model, target = tiny.model("POND", linear_experts=["templates"]), windows.select(3)
    model.fit(windows.select([0, 1, 2]), **tiny.BRIEF)
    unadapted = compute_accuracy(model, target)
    model.adapt(target[target.y == 0].keep_labels(0))
    assert compute_accuracy(model, target) >= unadapted > 0.8
