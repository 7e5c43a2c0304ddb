"""Many devices, many targets, long windows, and more data than memory."""

import sys
from functools import partial

import keras
import numpy as np
import pytest
import tiny
from numpy.testing import assert_allclose

from pond_keras import models
from pond_keras.training.backend import CompiledFunction

pytestmark = pytest.mark.usefixtures("quick_compile")

SOURCES = tiny.windows({1: 30, 2: 30})
TARGET = tiny.windows({3: 12}, seed=1)


def only_on(*backends):
    return pytest.mark.skipif(keras.backend.backend() not in backends, reason=f"for {backends}")


@only_on("jax")
@pytest.mark.parametrize("name", ["DeepCORAL", "POND"])
def test_data_parallel_fit_equals_single_device_fit_with_batch_losses(name):
    import jax

    def train():
        model, shards = tiny.model(name, optimizer=keras.optimizers.SGD(0.1)), set()
        scale = model.scaling.call

        def note(shape, sharding):
            shards.add(sharding.shard_shape(shape)[0] / shape[0])

        def spy(x):
            if isinstance(x, jax.core.Tracer) and model.stage and x.shape[0] < 100:
                jax.debug.inspect_array_sharding(x, callback=partial(note, x.shape))
            return scale(x)

        model.scaling.call = spy
        history = model.fit(SOURCES, target=TARGET, **tiny.BRIEF).history
        weights = tiny.values(model.trainable_weights)
        return shards, [history["loss"], model.predict(TARGET), *weights]

    whole, expected = train()
    with keras.distribution.DataParallel(devices=jax.devices("cpu")).scope():
        halves, results = train()
    assert (whole, halves) == ({1}, {0.5})
    for pair in zip(results, expected, strict=True):
        assert_allclose(*pair, atol=1e-4, rtol=1e-4)


@only_on("tensorflow")
def test_fit_rejects_multi_replica_strategy():
    import tensorflow as tf

    refused = pytest.raises(NotImplementedError, match=r"several replicas.*KERAS_BACKEND=jax")
    outside = tiny.model("DANN")
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        inside = tiny.model("DANN")
        with refused:
            outside.fit(SOURCES, target=TARGET, **tiny.BRIEF)
    with refused:
        inside.fit(SOURCES, target=TARGET, **tiny.BRIEF)


@only_on("jax", "tensorflow")
@pytest.mark.parametrize("name", ["POND", "FineTune"])
def test_new_source_or_target_causes_no_recompilation(name):
    model, traces = tiny.model(name), []
    scale = model.scaling.call
    model.scaling.call = lambda x: traces.append(x.shape) or scale(x)
    model.fit(SOURCES, target=TARGET.keep_labels(5), **tiny.BRIEF)
    model.predict(TARGET)
    first = len(traces)
    assert first
    model.fit(tiny.windows({1: 9, 2: 50}, seed=2), **tiny.BRIEF)
    for size in (7, 140):
        target = tiny.windows({size: size}, seed=size)
        model.adapt(target.keep_labels(size // 2))
        model.predict(target)
    assert len(traces) == first


@pytest.mark.one_backend
@pytest.mark.parametrize("preset", [None, "paper_mfd"])
def test_fit_on_long_windows_keeps_model_small(preset):
    short = {"epochs": 1, "prompt_steps": 1, "router_steps": 1, "adapt_steps": 1, "seed": 0}
    model = models.POND.from_preset(preset, **short) if preset else models.POND(**short)
    data = tiny.windows({1: 15, 2: 15, 3: 6}, length=5120, channels=1)
    history = model.fit(data.select(1, 2), target=data.select(3), **tiny.BRIEF).history
    assert np.isfinite(history["loss"]).all()
    assert_allclose(model.predict(data[:1]).sum(), 1, atol=1e-5)
    assert model.count_params() < 500_000


CAPPED = """
import re, resource, sys
import numpy as np, tiny
from keras.layers import Cropping1D
from pond_keras import Windows

def train_and_predict(x):
    rows, model = np.arange(len(x)), tiny.model("FineTune", backbone=Cropping1D((0, 5110)))
    model.fit(x, rows % 3, domain=rows % 2, target=Windows(x[:9], rows[:9] % 3), **tiny.BRIEF)
    return model.predict(x)

train_and_predict(np.zeros((12, 5120, 8), "float32"))
used = 1024 * int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1])
cap, window = used + 2**27, 5120 * 8 * 8
with open(sys.argv[1], "wb") as file:
    file.truncate((cap // window + 100) * window)  # Sparse, so it uses no disk space.
x = np.memmap(sys.argv[1], "float64", "r").reshape(-1, 5120, 8)
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
print(x.nbytes > cap, train_and_predict(x).shape == (len(x), 3))
try:
    np.array(x)
except MemoryError:
    print("capped")
"""


@pytest.mark.one_backend
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on private memory")
def test_fit_and_predict_handle_memory_map_larger_than_memory_limit(tmp_path):
    assert tiny.python("-c", CAPPED, tmp_path / "x").split() == ["True", "True", "capped"]


@only_on("jax")
def test_train_step_donates_buffers_and_keeps_variables_readable():
    model = tiny.model("SourceOnly")
    variable = keras.Variable(np.zeros(3, "float32"))
    step = CompiledFunction(lambda x: variable.assign_add(x), model, [variable], is_training=True)
    with step:
        step(np.ones(3, "float32"))
        (between,) = step._pending
        step(np.ones(3, "float32"))
        assert between.is_deleted()
        assert not variable.numpy().any()
    assert (variable.numpy() == 2).all()
