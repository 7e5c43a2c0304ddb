"""A default-sized POND, with its export and three profiles, as release 0.2.0 wrote them.

It was trained on persons 1-5 of the watch data without one class, and adapted to person 7.
"""

import gzip
from pathlib import Path

import numpy as np
import pytest

import pond_keras
from pond_keras import Windows, datasets, runtime

pytestmark = pytest.mark.one_backend

DIRECTORY = Path(__file__).parents[1] / "fixtures" / "full_size_2"
WATCH = datasets.load("watch")
TEST = WATCH.test.select(7)


@pytest.fixture(scope="module", params=["keras", "runtime", "saved again"])
def model(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("full_size")
    if request.param == "runtime":
        path = directory / "model.onnx"
        path.write_bytes(gzip.decompress((DIRECTORY / "model.onnx.gz").read_bytes()))
        return runtime.Classifier(path)
    model = pond_keras.load_model(DIRECTORY / "model.keras")
    assert compute_agreement(model, "new_class", TEST) >= 0.99
    if request.param == "saved again":
        model.save(directory / "model.keras")
        return pond_keras.load_model(directory / "model.keras")
    return model


def compute_agreement(model, name, windows):
    expected = np.load(DIRECTORY / "predictions.npz")[name]
    return np.mean(model.predict(windows).argmax(axis=1) == expected.argmax(axis=1))


@pytest.mark.parametrize("name, width", [("new_class", 6), ("no_labels", 6), ("no_gyroscope", 3)])
def test_load_profile_keeps_classes_of_released_profile(model, name, width):
    model.load_profile(DIRECTORY / f"{name}.npz")
    windows = Windows(TEST.x[..., :width], channels=TEST.channels[:width], rate=TEST.rate)
    assert compute_agreement(model, name, windows) >= 0.99
    assert ("pendulum" in model.class_names) == (name != "no_labels")


def test_adapt_finds_rotation_with_released_model(model):
    target, test = (each[each.y != "pendulum"] for each in (WATCH.train.select(7), TEST))
    order = [1, 2, 0, 4, 5, 3]
    model.adapt(target.x[..., order])
    assert np.mean(model.classify(test.x[..., order]) == test.y) > 0.85
    assert model.validation_scores.empty
