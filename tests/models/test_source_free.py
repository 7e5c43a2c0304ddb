"""A source-free method of the user's own starts each target from the source-trained state."""

import io
import zipfile
from functools import cached_property

import h5py
import keras
import numpy as np
import pytest
import tiny
from keras import ops
from numpy.testing import assert_allclose, assert_array_equal

from pond_keras import Windows, datasets, evaluation, models
from pond_keras.training.stage import Stage

SOURCES = tiny.windows({1: 18, 2: 18})
FIRST, SECOND = (Windows(tiny.windows({3: 12}, seed=1).x + shift) for shift in (2, -1))


class EntropyStage(Stage):
    """Changes weights, normalization statistics and optimizer state, and resets none of them."""

    name = "target"
    term_weights = {"entropy": 1.0}  # noqa: RUF012

    @cached_property
    def variables(self):
        return self.model.trainable_variables

    def length(self, plan):
        return int(len(plan.target) > 0), 3

    def begin(self, plan):
        pass

    def batches(self, plan, steps, rng):
        for rows in rng.integers(len(plan.target), size=(steps, 8)):
            yield {"x": plan.target.windows.take(rows)}

    def objective(self, batch):
        logits = self.model.logits(self.model.scaling(batch["x"]), training=True)
        log_p = ops.log_softmax(logits)
        return {"entropy": -ops.mean(ops.sum(ops.exp(log_p) * log_p, axis=1))}, logits


@keras.saving.register_keras_serializable("tests")
class MinimumEntropy(models.EncoderModel, models.SourceFreeModel):
    restore_count = 0

    def build_stages(self):
        return [*super().build_stages(), EntropyStage(self, keras.optimizers.Adam(0.05))]

    def restore_source_state(self):
        self.restore_count += 1


class FineTuneWithProjection(models.FineTune):
    def build_layers(self, x):
        self.projection = keras.layers.Dense(4)
        super().build_layers(x)

    def features(self, x, training=False):
        return self.projection(super().features(x, training))


class StageWithBias(EntropyStage):
    @cached_property
    def variables(self):
        return [*self.model.trainable_variables, keras.Variable(np.zeros(3, "float32"))]

    def objective(self, batch):
        terms, logits = super().objective(batch)
        return {"entropy": terms["entropy"] + ops.mean((logits - self.variables[-1]) ** 2)}, logits


class MinimumEntropyWithBias(models.EncoderModel, models.SourceFreeModel):
    def build_stages(self):
        return [*super().build_stages(), StageWithBias(self, keras.optimizers.Adam(0.05))]


def train_model(cls=MinimumEntropy, **options):
    model = cls(seed=0, epochs=2, backbone=tiny.backbone())
    model.fit(SOURCES, **tiny.BRIEF, **options)
    return model


@pytest.fixture(scope="module")
def expected():
    """The predictions before adapting, and after adapting to `SECOND` alone."""
    model = train_model()
    unadapted = model.predict(SECOND)
    model.adapt(SECOND)
    assert np.abs(model.predict(SECOND) - unadapted).max() > 0.01
    return unadapted, model.predict(SECOND)


def test_adapt_is_independent_of_previous_target(expected):
    model = train_model(target=FIRST)
    model.adapt(SECOND)
    assert_array_equal(model.predict(SECOND), expected[1])
    model.reset_adaptation()
    assert_array_equal(model.predict(SECOND), expected[0])
    assert model.restore_count == 2


def test_adapt_after_save_and_load_is_independent_of_previous_target(expected, tmp_path):
    train_model(target=FIRST).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    model.adapt(SECOND)
    assert_allclose(model.predict(SECOND), expected[1], atol=1e-6)


@pytest.mark.one_backend
@pytest.mark.parametrize("cls", [MinimumEntropy, models.FineTune])
@pytest.mark.parametrize("initial_epoch", [0, 1])
def test_second_fit_discards_adaptation(cls, initial_epoch):
    plain, adapted = train_model(cls), train_model(cls, target=tiny.windows({3: 12}, seed=1))
    for model in (plain, adapted):
        model.fit(SOURCES, **tiny.BRIEF, initial_epoch=initial_epoch)
    assert_array_equal(adapted.predict(SECOND), plain.predict(SECOND))


@pytest.mark.one_backend
def test_reset_adaptation_restores_layer_that_subclass_adds():
    model = train_model(FineTuneWithProjection)
    unadapted = model.predict(SECOND)
    model.adapt(tiny.windows({3: 12}, seed=1))
    model.reset_adaptation()
    assert_array_equal(model.predict(SECOND), unadapted)


@pytest.mark.one_backend
def test_adapt_restores_variable_that_stage_owns():
    model = train_model(MinimumEntropyWithBias, target=SECOND)
    expected = model.predict(SECOND)
    model.adapt(FIRST)
    model.adapt(SECOND)
    assert_array_equal(model.predict(SECOND), expected)


@pytest.mark.one_backend
def test_adapt_rejects_model_without_target_stage():
    class SingleStage(models.EncoderModel, models.SourceFreeModel):
        pass

    model = train_model(SingleStage)
    expected = model.predict(SECOND)
    with pytest.raises(ValueError, match="only its main stage"):
        model.adapt(FIRST)
    model.reset_adaptation()
    assert_array_equal(model.predict(SECOND), expected)


@pytest.mark.one_backend
def test_file_without_source_state_opens_and_calls_restore_hook(tmp_path):
    """Version 0.2.0 wrote such files."""
    model = train_model(target=FIRST)
    model.save(tmp_path / "new.keras")
    with (
        zipfile.ZipFile(tmp_path / "new.keras") as new,
        zipfile.ZipFile(tmp_path / "old.keras", "w") as old,
    ):
        weights = io.BytesIO(new.read("model.weights.h5"))
        with h5py.File(weights, "r+") as file:
            del file["layers/source_state"]
        old.writestr("model.weights.h5", weights.getvalue())
        for name in ("config.json", "metadata.json"):
            old.writestr(name, new.read(name))
    loaded = keras.saving.load_model(tmp_path / "old.keras")
    assert_array_equal(loaded.predict(SECOND), model.predict(SECOND))
    loaded.reset_adaptation()
    assert loaded.restore_count == 1


@pytest.mark.one_backend
def test_benchmark_adapts_method_without_adapt_needs_to_each_target_alone():
    data = datasets.synthetic(domains=4, windows=30, length=16)
    method = evaluation.Method(MinimumEntropy, epochs=1, batch_size=8, backbone=tiny.backbone())
    both, alone = (
        evaluation.benchmark([method], evaluation.pair(data, [([0, 1], targets)]), verbose=False)
        for targets in ([2, 3], [3])
    )
    assert [row["adapt_steps"] for row in both] == [3, 3]
    assert both[1]["calibration_error"] == alone[0]["calibration_error"]
    assert both[1]["calibration_error"] != both[1]["unadapted"]["calibration_error"]
