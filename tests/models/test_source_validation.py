"""How `fit` holds sources out, and validates adaptation on them."""

from unittest import mock

import keras
import numpy as np
import pytest
import tiny
from numpy.testing import assert_array_equal

from pond_keras import Windows, load_model, models
from pond_keras.adaptation import AdaptationConfig
from pond_keras.models.pond.source_stages import ExpertStage

pytestmark = pytest.mark.one_backend

SOURCES = tiny.windows(dict.fromkeys("abc", 30))


def record_domains(model, **options):
    """Fits `model`, and returns the set of sources that each epoch of the experts drew from."""
    epochs, draw_batches = [], ExpertStage.batches

    def record_batches(*arguments):
        batches = list(draw_batches(*arguments))
        epochs.append(set(np.concatenate([batch["domain"] for batch in batches]).tolist()))
        return batches

    with mock.patch.object(ExpertStage, "batches", record_batches):
        model.fit(SOURCES, epochs=3, **tiny.BRIEF | options)
    return epochs


def test_fit_holds_source_out_only_until_validation():
    model = tiny.model("POND")
    assert record_domains(model) == [{0, 1}, {0, 1, 2}, {0, 1, 2}]
    validation = model.source_statistics.validation
    assert record_domains(model) == [{0, 1, 2}] * 3
    assert model.source_statistics.validation is validation


def test_fit_holds_nothing_out_if_early_epoch_can_be_kept_or_duration_is_zero():
    callbacks = [keras.callbacks.EarlyStopping("loss", patience=9)]
    assert record_domains(tiny.model("POND"), callbacks=callbacks) == [{0, 1, 2}] * 3
    model = tiny.model("POND", adaptation=AdaptationConfig(holdout_duration=0.0))
    assert record_domains(model) == [{0, 1, 2}] * 3


@pytest.mark.parametrize("name", ["POND", "Adapted"])
def test_validation_scores_lists_held_out_source_and_survives_saving(name, tmp_path):
    model = tiny.model(name)
    model.fit(SOURCES, **tiny.BRIEF)
    scores = model.validation_scores
    assert list(scores) == ["source", "labels", "stage", "macro_f1", "log_loss", "weight"]
    networks = scores[~scores.stage.isin(model.linear_experts)]
    assert set(networks.source) == {"c"} and scores.macro_f1.between(0, 1).all()
    assert len(scores) - len(networks) == 3 * len(model.linear_experts)
    weights = networks[networks.stage != "mixture"].groupby("labels").weight.sum()
    assert weights.to_dict() == pytest.approx({0: 1, 10: 1})
    model.save(tmp_path / "model.keras")
    assert_array_equal(load_model(tmp_path / "model.keras").validation_scores, scores)


def test_fit_on_random_labels_gives_low_confidence_despite_memorizing_them():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(150, 16, 2)).cumsum(axis=1), rng.integers(3, size=150)
    backbone = keras.Sequential(
        [keras.layers.Flatten(), keras.layers.Dense(256, activation="relu")]
    )
    model = models.POND(
        seed=0, backbone=[backbone], augmentation=0, outages=0, steps=500, prompt_length=1
    )
    history = model.fit(Windows(x[:90], y[:90], np.arange(90) % 3), verbose=0).history
    assert max(history["accuracy"]) > 0.9
    model.adapt(x[90:])
    assert model.predict(x[90:]).max(axis=1).mean() < 0.45
