"""A model's `AdaptationConfig` reaches the pipeline, and is saved with the model."""

import json
from dataclasses import dataclass, fields

import keras
import numpy as np
import pytest
import tiny

from pond_keras import models
from pond_keras.adaptation import AdaptationConfig
from pond_keras.saving import adaptation_config

pytestmark = [pytest.mark.usefixtures("quick_compile"), pytest.mark.one_backend]

both_models = pytest.mark.parametrize("name", ["POND", "Adapted"])
SOURCES, TARGET = tiny.windows({1: 18, 2: 18}), tiny.windows({3: 30}, seed=1)


@both_models
def test_get_config_stores_every_default_field(name):
    model = models.ZOO[name]()
    assert model.adaptation == AdaptationConfig()
    stored = json.loads(json.dumps(model.get_config()["adaptation"]))
    assert set(stored) == {field.name for field in fields(AdaptationConfig)}


@both_models
@pytest.mark.parametrize("convert", [dict, AdaptationConfig])
def test_constructor_accepts_config_or_dict(name, convert):
    model = models.ZOO[name](adaptation=convert(max_target_windows=12))
    assert model.adaptation == AdaptationConfig(max_target_windows=12)


@pytest.mark.parametrize(
    "value, message", [({"typo": 1}, r"unknown keys \['typo'\] in adaptation"), (3, "got 3")]
)
def test_constructor_rejects_invalid_adaptation(value, message):
    with pytest.raises(ValueError, match=message):
        models.POND(adaptation=value)


@both_models
def test_saved_and_assigned_configs_reach_pipeline(name, tmp_path):
    model = tiny.model(name, quick=True, adaptation={"max_target_windows": 12})
    model.fit(SOURCES, **tiny.BRIEF)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    with pytest.raises(ValueError, match="1 to 12 windows"):
        loaded.suggest(TARGET, 13)
    loaded.adaptation = None
    assert len(loaded.suggest(TARGET, 13)) == 13


def test_config_of_format_2_gets_default_adaptation():
    config = models.POND().get_config() | {"format_version": 2}
    del config["adaptation"]
    assert models.POND.from_config(config).adaptation == AdaptationConfig()


def test_json_round_trip_preserves_tuples_and_numpy_scalars(monkeypatch):
    @dataclass(frozen=True)
    class Config:
        knots: tuple = ((0.0, 1.0), (2.0, 3.0))
        count: int = np.int64(3)

    monkeypatch.setattr(adaptation_config, "AdaptationConfig", Config)
    stored = json.dumps(adaptation_config.encode_adaptation_config(Config()))
    assert adaptation_config.parse_adaptation_config(json.loads(stored)) == Config()
