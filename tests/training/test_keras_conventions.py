"""Keras conventions in `fit`, `evaluate` and `predict`."""

import itertools
from collections import Counter

import keras
import numpy as np
import pytest
import tiny
from keras import callbacks, ops
from numpy.testing import assert_allclose, assert_array_equal

from pond_keras import Windows, models
from pond_keras.layers.constants import Constant
from pond_keras.metrics import MacroF1
from pond_keras.training import backend, inputs
from pond_keras.training.forward import map_batches, split_batches

pytestmark = pytest.mark.usefixtures("quick_compile")

SOURCES = tiny.windows({1: 18, 2: 18})
TARGET = tiny.windows({4: 12}, seed=1)


def fit(model, data=SOURCES, **options):
    return model.fit(data, **tiny.BRIEF | options).history


@pytest.fixture(scope="module")
def trained():
    fit(model := tiny.model("SourceOnly"))
    return model


def test_every_stage_calls_overridden_train_step():
    class Pinned(models.FineTune):
        def train_step(self, batch):
            logs = super().train_step(batch)
            self.classifier.bias.assign(ops.full((3,), float(len(self.stage.name))))
            return logs | {"windows": ops.shape(batch["x"])[0]}

    model, recorder = Pinned(backbone=tiny.backbone(), adapt_steps=2, epochs=1), tiny.Recorder()
    history = fit(model, target=TARGET, callbacks=[recorder])
    assert history["windows"] == [8, 32]
    bias = next(i for i, weight in enumerate(model.weights) if weight is model.classifier.bias)
    assert [weights[-1][bias][0] for _, weights in recorder.epochs] == [8, 6]


def record_sampled_rows(name="SourceOnly", fits=1, stage=0, **options):
    """The indices in `SOURCES` of the windows that a stage trains on, for each `fit`."""
    model = tiny.model(name, augmentation=0, class_balance=0, epochs=1)
    position, seen = {x.tobytes(): index for index, x in enumerate(SOURCES.x)}, []

    def spy(*given):
        for batch in type(model.stages[stage]).batches(model.stages[stage], *given):
            seen[-1] += [position[x.tobytes()] for x in batch["x"]]
            yield batch

    def watch(logs):
        seen.append([])
        model.stages[stage].batches = spy

    for _ in range(fits):
        fit(model, callbacks=[callbacks.LambdaCallback(on_train_begin=watch)], **options)
    return seen


@pytest.mark.one_backend
@pytest.mark.parametrize("name, stage", [("SourceOnly", 0), ("DIRTT", 1)])
def test_repeated_fit_samples_new_batches(name, stage):
    target = {"target": SOURCES} if stage else {}
    assert len(set(map(tuple, record_sampled_rows(name, 3, stage, **target)))) == 3


@pytest.mark.one_backend
def test_weights_scale_sampling_probability_across_classes_and_sources():
    weights = np.where(SOURCES.domain == 2, 3.0, 1.0) * (np.arange(36) >= 3)
    (rows,) = record_sampled_rows(
        sample_weight=weights, class_weight={"run": 4, "sit": 0}, batch_size=8000
    )
    # The sources are sampled evenly before weighting, and the first has 15 windows left.
    chances = weights * np.tile([4, 0, 1], 12) / np.where(SOURCES.domain == 2, 18, 15)
    counts = np.bincount(rows, minlength=36)
    assert_allclose(counts / counts.sum(), chances / chances.sum(), atol=0.006)
    assert not counts[chances == 0].any()
    assert (
        record_sampled_rows(sample_weight=np.full(36, 2.0), class_weight={})
        == record_sampled_rows()
    )


@pytest.mark.one_backend
@pytest.mark.parametrize("name", ["POND", "CALDA"])
def test_fit_excludes_zero_weight_windows(name):
    kept, weighted, plain = np.arange(36) % 7 > 0, tiny.model(name), tiny.model(name)
    fit(weighted, sample_weight=kept, validation_split=0.2)
    fit(plain, SOURCES[kept], validation_split=0.2)
    assert_array_equal(weighted.predict(TARGET), plain.predict(TARGET))


@pytest.mark.one_backend
@pytest.mark.parametrize(
    "name, options, message",
    [
        ("SourceOnly", {"sample_weight": [1, 2]}, r"sample_weight of shape \(36,\)"),
        ("SourceOnly", {"sample_weight": [-1] + [1] * 35}, "0 or more"),
        ("SourceOnly", {"sample_weight": [0] * 36}, "not all zero"),
        ("SourceOnly", {"class_weight": {0: 2}}, r"labels among \['run', 'sit', 'walk'\]"),
        ("SourceOnly", {"class_weight": {"run": np.nan}}, "finite"),
        ("TargetOnly", {"class_weight": {"run": 2}}, "doesn't train on"),
    ],
)
def test_fit_rejects_invalid_weights(name, options, message):
    with pytest.raises(ValueError, match=message):
        fit(tiny.model(name), target=TARGET, **options)


def test_evaluate_applies_sample_weight_to_loss_and_weighted_metrics():
    model, weights = tiny.model("SourceOnly"), np.arange(12.0)
    model.compile(weighted_metrics=[keras.metrics.SparseCategoricalAccuracy(name="weighted")])
    history = fit(model, validation_data=(TARGET.x, TARGET.y, weights))
    scores = model.evaluate(TARGET, sample_weight=weights, verbose=0, return_dict=True)
    losses = -np.log(model.predict(TARGET)[np.arange(12), np.arange(12) % 3])
    right = model.classify(TARGET) == TARGET.y
    expected = [np.mean(weights * losses), right.mean(), np.average(right, weights=weights)]
    assert_allclose([scores[key] for key in ("loss", "accuracy", "weighted")], expected, 1e-5)
    assert history["val_loss"][-1] == scores["loss"]


class Batches(keras.utils.PyDataset):
    def __init__(self, *batches, is_infinite=False):
        super().__init__()
        self.batches, self.is_infinite = batches, is_infinite

    def __getitem__(self, index):
        return self.batches[index]

    @property
    def num_batches(self):
        return None if self.is_infinite else len(self.batches)


def create_loader(kind, columns):
    """Batches of five, from a tuple or a dictionary of arrays."""

    def at(rows):
        return keras.tree.map_structure(lambda column: column[rows], columns)

    count = len(keras.tree.flatten(columns)[0])
    if kind == "tf.data":
        return pytest.importorskip("tensorflow").data.Dataset.from_tensor_slices(columns).batch(5)
    if kind == "DataLoader":
        rows = [at(row) for row in range(count)]
        rows = keras.tree.map_structure(lambda v: str(v) if isinstance(v, str) else v, rows)
        return pytest.importorskip("torch.utils.data").DataLoader(rows, 5)
    batches = [at(slice(start, start + 5)) for start in range(0, count, 5)]
    return Batches(*batches) if kind == "PyDataset" else iter(batches)


@pytest.mark.one_backend
@pytest.mark.parametrize("kind", ["tf.data", "PyDataset", "DataLoader", "generator"])
def test_loader_input_equals_array_input(kind):
    weights, pair = 1.0 + np.arange(36), (TARGET.x, TARGET.y)
    plain, fed = tiny.model("DANN"), tiny.model("DANN")
    expected = fit(plain, sample_weight=weights, target=TARGET, validation_data=pair)
    columns = {"x": SOURCES.x, "y": SOURCES.y, "domain": SOURCES.domain, "sample_weight": weights}
    others = {"target": create_loader(kind, TARGET.x), "validation_data": create_loader(kind, pair)}
    assert fit(fed, create_loader(kind, columns), **others) == expected
    assert_array_equal(fed.predict(create_loader(kind, pair)), plain.predict(TARGET))
    scores = plain.evaluate(TARGET, sample_weight=weights[:12], verbose=0)
    assert fed.evaluate(create_loader(kind, (*pair, weights[:12])), verbose=0) == scores


@pytest.mark.one_backend
@pytest.mark.parametrize(
    "data, options, message",
    [
        (Batches(is_infinite=True), {}, "infinite"),
        (itertools.repeat((TARGET.x, TARGET.y)), {}, "at most"),
        (Batches(), {}, "one or more batches"),
        (
            Batches((TARGET.x, TARGET.y), (TARGET.x[:, :9], TARGET.y)),
            {},
            "same keys and window shape",
        ),
        (Batches((TARGET.x[0], "run")), {}, "Is the data set batched"),
        (Batches((TARGET.x, np.eye(12, 3))), {}, r"one y for each of 12 windows, got \(12, 3\)"),
        (Batches({"series": TARGET.x}), {}, "from_tf_data"),
        (Batches((TARGET.x, TARGET.y)), {"domain": TARGET.domain}, "may shuffle"),
    ],
)
def test_invalid_loader_raises_with_reason(data, options, message, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_LOADER_BYTES", 2**16)
    with pytest.raises(ValueError, match=message):
        fit(tiny.model("SourceOnly"), data, **options)


class Listener(callbacks.Callback):
    def __init__(self, *kinds):
        super().__init__()
        self.heard, self.logs = [], {}
        for kind, moment in itertools.product(kinds, ["begin", "batch_begin", "batch_end", "end"]):
            setattr(self, f"on_{kind}_{moment}", self._hook(moment))

    def _hook(self, moment):
        def note(*given, logs=None):
            self.heard.append(moment)
            self.logs[moment] = logs or given[-1]

        return note


def test_predict_evaluate_and_validation_call_their_hooks(trained):
    expected = ["begin", *["batch_begin", "batch_end"] * 3, "end"]
    listener = Listener("predict")
    probabilities = trained.predict(TARGET, 5, callbacks=[listener])
    assert listener.heard == expected
    assert_array_equal(probabilities, trained.predict(TARGET, 5))
    assert_array_equal(listener.logs["batch_end"]["outputs"], probabilities[10:])

    listener = Listener("test")
    scores = trained.evaluate(TARGET, None, 5, 0, True, callbacks=[listener])
    assert listener.heard == expected and listener.logs["end"] == scores
    assert listener.logs["batch_end"] == pytest.approx({k: scores[k] for k in ("loss", "accuracy")})

    listener = Listener("test")
    fit(tiny.model("SourceOnly"), validation_data=TARGET, callbacks=[listener])
    assert Counter(listener.heard) == dict.fromkeys(expected, 2)


@pytest.mark.parametrize("swap_on_epoch", [False, True])
def test_swap_ema_weights_validates_main_stage_average(swap_on_epoch):
    def run(*listeners):
        optimizer = keras.optimizers.SGD(0.5, use_ema=True, ema_momentum=0.9)
        model = tiny.model("FineTune", optimizer=optimizer, backbone=keras.layers.Identity())
        return model, fit(model, target=TARGET, validation_data=TARGET, callbacks=listeners)

    averages = []

    def average(epoch, logs):
        if not epoch:
            averages.extend(tiny.values(note.model.optimizer.variables[-2:]))

    plain, expected = run(note := callbacks.LambdaCallback(on_epoch_end=average))
    swapped, history = run(callbacks.SwapEMAWeights(swap_on_epoch))
    assert_allclose(swapped.predict(TARGET), plain.predict(TARGET), atol=1e-5)
    assert_allclose(history["val_loss"][1:], expected["val_loss"][1:], rtol=1e-4)
    plain.classifier.set_weights(averages)
    assert history["val_loss"][0] == pytest.approx(plain.evaluate(TARGET, verbose=0)[0], rel=1e-4)
    assert history["val_loss"][0] != pytest.approx(expected["val_loss"][0], rel=1e-3)


@pytest.mark.one_backend
def test_unsupported_keras_options_warn_or_raise(trained):
    for option in ({"steps_per_execution": 4}, {"loss_weights": 2.0}, {"auto_scale_loss": False}):
        with pytest.warns(UserWarning, match=f"{next(iter(option))} has no effect"):
            tiny.model("SourceOnly").compile(**option)
    with pytest.warns(UserWarning, match="Own.test_step is never called"):
        type("Own", (models.SourceOnly,), {"test_step": lambda self, data: {}})
    with pytest.raises(NotImplementedError, match="train_on_batch"):
        trained.train_on_batch(TARGET.x, TARGET.y)
    assert_array_equal(trained.predict_on_batch(TARGET.x), trained.predict(TARGET))


@pytest.mark.parametrize("asked", ["auto", True])
@pytest.mark.skipif(keras.backend.backend() == "torch", reason="compiles nothing")
@pytest.mark.filterwarnings("ignore:.* doesn't support")
def test_jit_compile_is_disabled_for_unsupported_backbone(asked, monkeypatch):
    # What Keras decides on a GPU, for a model that has no backbone yet.
    monkeypatch.setattr(keras.Model, "_resolve_auto_jit_compile", lambda self: True)
    for supported in (True, False):
        layer = keras.layers.Identity()
        layer.supports_jit = supported
        model = models.SourceOnly(backbone=keras.Sequential([layer]), epochs=1)
        if asked != "auto":
            model.compile(jit_compile=asked)
        fit(model)
        assert model.jit_compile == supported


def test_compile_function_distinguishes_functions_with_same_name(trained):
    assert_array_equal(map_batches(trained.compile_function(lambda x: x + 1), TARGET), TARGET.x + 1)
    assert_array_equal(map_batches(trained.compile_function(lambda x: x * 2), TARGET), TARGET.x * 2)


def test_map_batches_composes_numpy_with_compiled_function(trained):
    def method(x, extra):
        return {"sum": x + extra["shift"]}

    def compute_batch(x):
        outputs = trained.compile_function(method)(x[:, 0], {"shift": np.float32([1, 2, 3])})
        return outputs["sum"].max(1)

    found = map_batches(compute_batch, TARGET, 5)
    assert_array_equal(found, (TARGET.x[:, 0] + np.float32([1, 2, 3])).max(1))
    assert trained.compile_function(method) is trained.compile_function(method)


def test_evaluate_scores_unknown_class_column():
    model = tiny.model("SourceOnly")
    model.compile(metrics=[MacroF1(name="own")])
    fit(model)
    data = model._index_labels(TARGET, "x")
    model._index_labels = lambda *_: type(data)(data.windows, np.int32([0, 1, 3] * 4), data.domains)
    model._predict_labelled = lambda *_: np.eye(4, dtype="float32")[[0, 3, 3] * 4]
    scores = model.evaluate(TARGET, verbose=0, return_dict=True)
    assert_allclose([scores[key] for key in ("accuracy", "macro_f1", "own")], [2 / 3, 5 / 9, 5 / 9])


@pytest.mark.one_backend
def test_progress_bar_reads_no_tensor_during_epoch(monkeypatch):
    model, reads, convert = tiny.model("SourceOnly"), [], ops.convert_to_numpy
    monkeypatch.setattr(ops, "convert_to_numpy", lambda x: reads.append(1) or convert(x))
    counts = []
    counter = callbacks.Callback()
    counter.on_train_batch_begin = lambda batch, logs: counts.append(len(reads))
    fit(model, epochs=1, steps_per_epoch=5, verbose=1, callbacks=[counter])
    assert len(counts) == 5 and len(set(counts)) == 1


def test_constant_is_converted_to_tensor_once():
    constant = Constant(np.arange(3, dtype="float32"))
    layer = keras.layers.Lambda(lambda x: x + constant.value)
    assert layer(keras.Input((3,))).shape == (None, 3)
    assert_array_equal(ops.convert_to_numpy(layer(ops.ones((1, 3)))), [[1, 2, 3]])
    assert constant.value is constant.value
    assert ops.is_tensor(constant.value) == (keras.backend.backend() == "torch")


@pytest.mark.one_backend
def test_split_batches_default_size_depends_on_device(monkeypatch):
    windows = Windows(np.zeros((3000, 128, 9), "float32"))
    monkeypatch.setattr(backend, "is_on_accelerator", lambda: False)
    assert split_batches(windows, None)[0] == 128
    monkeypatch.setattr(backend, "is_on_accelerator", lambda: True)
    assert split_batches(windows, None)[0] == 1024
