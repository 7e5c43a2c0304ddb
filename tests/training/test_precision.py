"""Mixed precision, on the CPU and on a GPU if there is one."""

import keras
import numpy as np
import pytest
import tiny
from numpy.testing import assert_allclose, assert_array_equal

from pond_keras import Windows, backbones, models
from pond_keras.layers.precision import dtype_policy

pytestmark = pytest.mark.usefixtures("quick_compile")

MIXED = ("mixed_float16", "mixed_bfloat16")


def create_raw_windows(sizes, seed):
    """In counts too large for float16."""
    data = tiny.windows(sizes, seed=seed)
    return Windows(1e5 + 1e4 * data.x, data.y, data.domain)


SOURCES, TARGET = create_raw_windows({1: 30, 2: 30}, seed=0), create_raw_windows({4: 12}, seed=1)


class Dtypes(keras.callbacks.Callback):
    """Records the dtype of every term of every objective."""

    def on_train_begin(self, logs=None):
        self.seen = set()
        for stage in self.model.stages:

            def objective(batch, original=stage.objective):
                terms, logits = original(batch)
                self.seen |= {keras.backend.standardize_dtype(x.dtype) for x in terms.values()}
                return terms, logits

            stage.objective = objective


def measure_update_norms(name, policy, quick):
    """How far each stage moves its weights, and how far Reptile moves the common prompt."""
    recorder, dtypes = tiny.Recorder(), Dtypes()
    with dtype_policy(policy):
        # Adam would take a full step from a gradient of any size.
        model = tiny.model(name, quick, keras.optimizers.SGD(0.1), epochs=1)
        history = model.fit(SOURCES, target=TARGET, callbacks=[recorder, dtypes], **tiny.BRIEF)
    assert dtypes.seen == {"float32"}
    assert all(np.isfinite(values).all() for values in history.history.values())
    moved = [np.linalg.norm(model.prompt.numpy())] if isinstance(model, models.POND) else []
    for stage, (before, *_, after) in recorder.epochs:
        own = set(map(id, stage.variables))
        rows = zip(model.weights, before, after, strict=True)
        moved.append(np.sqrt(sum(np.square(b - a).sum() for w, a, b in rows if id(w) in own)))
    return moved


@pytest.mark.parametrize("name", tiny.names(on_jax=["POND"]))
def test_mixed_precision_step_size_matches_float32(name):
    expected = measure_update_norms(name, "float32", quick=True)
    assert min(expected) > 0
    for policy in MIXED:
        assert_allclose(
            measure_update_norms(name, policy, quick=True), expected, rtol=0.15, err_msg=policy
        )


@pytest.mark.parametrize("policy", MIXED)
def test_encoders_keep_saved_dtype_policy_under_another_global_policy(policy, tmp_path):
    with dtype_policy(policy):
        encoders = [
            backbones.SpectralEncoder(2, [4], seed=0),
            backbones.FilterBankEncoder(4, units=[4], seed=0),
            backbones.ConvEncoder([4], [3], [2], seed=0),
            backbones.PatchTransformer(4, 1, 2, 4, stride=4, seed=0),
        ]
        model = tiny.model("SourceOnly", backbone=backbones.JoinedEncoder(encoders), epochs=1)
        model.fit(SOURCES, **tiny.BRIEF)
    assert int(model.optimizer.iterations.numpy()) == 2, "Loss scaling skipped a step."
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_array_equal(loaded.predict(TARGET), model.predict(TARGET))
    assert_allclose(model.predict(TARGET).sum(axis=1), 1, atol=1e-6)
    assert keras.config.dtype_policy().name == "float32"


@pytest.mark.gpu
@pytest.mark.parametrize("name", tiny.NAMES)
def test_mixed_precision_step_size_on_gpu_matches_float32(name):
    expected = measure_update_norms(name, "float32", quick=False)
    for policy in MIXED:
        assert_allclose(
            measure_update_norms(name, policy, quick=False), expected, rtol=0.15, err_msg=policy
        )


@pytest.mark.gpu
@pytest.mark.parametrize("name", models.ZOO)
def test_gpu_trained_model_predicts_same_on_cpu(name, tmp_path):
    model = models.ZOO[name](seed=0)
    model.fit(SOURCES, target=TARGET, epochs=1, **tiny.BRIEF)
    model.save(tmp_path / "model.keras")
    with keras.device("cpu:0"):
        on_cpu = keras.saving.load_model(tmp_path / "model.keras").predict(TARGET)
    # A GPU may multiply in TensorFloat-32, which keeps three digits.
    assert_allclose(model.predict(TARGET), on_cpu, atol=1e-2)
