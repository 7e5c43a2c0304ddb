import json
from dataclasses import replace

import keras
import logs
import numpy as np
import pytest
import tiny

from pond_keras import Windows, datasets, models, workflow
from pond_keras.adaptation.signal.selector import MountingSelector
from pond_keras.data.schema import Schema

ON_TENSORFLOW = keras.backend.backend() == "tensorflow"
on_tensorflow = pytest.mark.skipif(not ON_TENSORFLOW, reason="Export needs TensorFlow")


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    return datasets.read_recordings(logs.write_sources(tmp_path_factory.mktemp("logs")), window=1)


def perturbed(model, windows):
    """Built, with every weight moved as training would: that is much quicker, and as telling."""
    model._build_from_schema(Schema.of(windows))
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if weight.dtype == "float32":
            weight.assign_add(rng.uniform(0, 0.02, weight.shape))
    model.scaling.adapt(windows.chunks())
    return model


@pytest.fixture(scope="module", params=["POND", "Raincoat"])
def model(request, windows):
    if request.param != "POND":
        return perturbed(models.ZOO[request.param](seed=0), windows)
    # Adapted, so that the graph has every part of a profile.
    pond = models.POND(seed=0, router_steps=1, prompt_steps=1, inner_steps=1, adapt_steps=1)
    pond.compile(run_eagerly=True)
    pond.fit(windows, target=windows.select("ann").keep_labels(4), epochs=1, **tiny.BRIEF)
    return pond


@on_tensorflow
@pytest.mark.parametrize("suffix", [".onnx", ".tflite"])
def test_the_default_networks_export(model, windows, tmp_path, suffix):
    assert model.predict(windows).std(axis=0).min() > 1e-3
    assert workflow.export(model, tmp_path / f"m{suffix}", windows) < 1e-4
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"m{suffix}", f"m{suffix}.json"]
    assert json.loads((tmp_path / f"m{suffix}.json").read_text()) == {
        "input_shape": [None, 20, 3],
        "channels": logs.CHANNELS,
        "rate": 20,
        "class_names": ["sit", "walk"],
    }


@on_tensorflow
@pytest.mark.parametrize("suffix", [".onnx", ".tflite"])
def test_export_selects_between_two_mountings(windows, tmp_path, suffix):
    model = tiny.model("POND", quick=True)
    model.fit(windows, **tiny.BRIEF)
    first, expected = model.profile.transform, model.predict(windows)
    second = replace(first, matrix=first.matrix / 1000, limits=first.limits * 1000)
    selector = MountingSelector.fit(windows, np.ones((len(windows), 2)), 4)
    transform = replace(first, alternatives=(second,), selector=selector)
    model.profile = replace(model.profile, transform=transform)
    mixed = Windows(windows.x * np.resize([1, 1000, 1], len(windows))[:, None, None])
    np.testing.assert_allclose(model.predict(mixed), expected, atol=1e-4)
    assert workflow.export(model, tmp_path / f"m{suffix}", mixed) < 1e-4


@on_tensorflow
def test_an_export_that_disagrees_is_not_kept(windows, tmp_path):
    model = perturbed(tiny.model("SourceOnly"), windows)
    right = model.predict
    model.predict = lambda x: right(x) + 0.01
    with pytest.raises(ValueError, match="differ from predict's"):
        workflow.export(model, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(ON_TENSORFLOW, reason="Tests the refusal")
def test_other_backends_say_which_to_use(tmp_path):
    with pytest.raises(ValueError, match="KERAS_BACKEND=tensorflow"):
        workflow.export(tiny.model("SourceOnly"), tmp_path / "m.onnx")


@on_tensorflow
def test_a_recurrent_backbone_is_told_to_go_to_onnx(windows, tmp_path):
    recurrent = keras.Sequential([keras.layers.LSTM(2, return_sequences=True)])
    model = perturbed(tiny.model("SourceOnly", backbone=recurrent), windows)
    with pytest.raises(ValueError, match=r"can't go to LiteRT.*Export it to \.onnx"):
        workflow.export(model, tmp_path / "m.tflite")
    assert not list(tmp_path.iterdir())
    assert workflow.export(model, tmp_path / "m.onnx") < 1e-5
