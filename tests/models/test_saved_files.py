"""Files that earlier releases saved still open. `tools/save_fixtures.py` writes them."""

from pathlib import Path

import keras
import numpy as np
import pytest
import tiny
from numpy.testing import assert_allclose, assert_array_equal

from pond_keras import datasets, models
from pond_keras.adaptation import AdaptationConfig
from pond_keras.backbones.encoder import Encoder
from pond_keras.saving.migrations import FORMAT_VERSION

pytestmark = pytest.mark.usefixtures("quick_compile")

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_every_model_has_fixture_in_current_format():
    saved = {path.stem for path in FIXTURES.glob(f"format_{FORMAT_VERSION}/*.keras")}
    assert saved == set(models.ZOO)


# Keras only warns when an optimizer's state doesn't fit.
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "path",
    sorted(FIXTURES.glob("format_*/*.keras")),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_load_model_reproduces_saved_predictions(path):
    model, expected = keras.saving.load_model(path), np.load(path.with_name("predictions.npz"))
    assert type(model) is models.ZOO[path.stem]
    actual = model.predict(expected["x"])
    assert_array_equal(actual.argmax(axis=1), expected[path.stem].argmax(axis=1))
    # Migrating a profile of format 2 approximates the way in which novelty lowers its confidence.
    is_approximate = path.parent.name == "format_2" and hasattr(model, "profile")
    assert_allclose(actual, expected[path.stem], atol=0.2 if is_approximate else 1e-4)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", ["POND", "FineTune"])
def test_format_1_model_adapts_after_save_and_reload(name, tmp_path):
    old = FIXTURES / "format_1"
    expected, first = (
        np.load(old / "predictions.npz"),
        keras.saving.load_model(old / f"{name}.keras"),
    )
    first.save(tmp_path / "anew.keras")
    model = keras.saving.load_model(tmp_path / "anew.keras")
    assert_allclose(model.predict(expected["x"]), expected[name], atol=1e-4)
    assert len(model.fingerprints.target) == 10 and model.fingerprints == first.fingerprints

    data = datasets.synthetic(domains=3, windows=30, length=16)
    model.reset_adaptation()
    unadapted = model.predict(expected["x"])
    model.adapt(data.train.select(2).keep_labels(10))
    assert np.abs(model.predict(expected["x"]) - unadapted).max() > 1e-4


@pytest.mark.one_backend
@pytest.mark.parametrize("name", ["POND", "Adapted"])
def test_model_saved_on_torch_opens_without_torch(name):
    pytest.importorskip("jax")
    script = f"""
import sys
sys.modules["keras.src.backend.torch"] = None
import keras, pond_keras
model = pond_keras.load_model({str(FIXTURES / "format_2" / f"{name}.keras")!r})
print(type(model.optimizer) is keras.optimizers.Adam)
"""
    assert tiny.python("-c", script, KERAS_BACKEND="jax").split() == ["True"]


@pytest.mark.one_backend
def test_loaded_model_predictions_ignore_changed_defaults(monkeypatch):
    """A later release may change any of them, so a file must hold its own."""
    defaults = AdaptationConfig.__init__.__kwdefaults__
    changed = {name: value / 2 for name, value in defaults.items() if isinstance(value, float)}
    monkeypatch.setattr(AdaptationConfig.__init__, "__kwdefaults__", defaults | changed)
    monkeypatch.setattr(Encoder.__init__, "__defaults__", (None, 4))
    directory = FIXTURES / f"format_{FORMAT_VERSION}"
    model, expected = (
        keras.saving.load_model(directory / "POND.keras"),
        np.load(directory / "predictions.npz"),
    )
    assert_allclose(model.predict(expected["x"]), expected["POND"], atol=1e-4)
    assert model.adaptation.label_noise == defaults["label_noise"]
