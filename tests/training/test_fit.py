"""The behaviour of `fit` over several stages."""

import csv

import keras
import numpy as np
import pytest
import tiny
from keras import callbacks, ops
from numpy.testing import assert_allclose, assert_array_equal

from pond_keras import Windows, backbones, models
from pond_keras.training.stage import compute_warmup_cosine

pytestmark = pytest.mark.usefixtures("quick_compile")

SOURCES = tiny.windows({1: 20, 2: 20, 3: 20})
TARGET = tiny.windows({4: 12}, seed=1)


def fit(model, *listeners, **options):
    options = {"target": TARGET, **tiny.BRIEF, **options}
    return model.fit(SOURCES, callbacks=listeners, **options).history


def create_score_callback(*scores):
    """Logs a `score` that is lowest at a chosen epoch."""

    def log(epoch, logs):
        logs["score"] = scores[min(epoch, len(scores) - 1)]

    return callbacks.LambdaCallback(on_epoch_end=log)


def create_early_stopping(**options):
    return callbacks.EarlyStopping("score", mode="min", restore_best_weights=True, **options)


def rate(optimizer):
    return float(ops.convert_to_numpy(optimizer.learning_rate))


class Killed(Exception):
    pass


def create_interrupt_callback():
    raise Killed


class Killer(callbacks.Callback):
    """Ends the run in the middle of an epoch, as a crash would."""

    def __init__(self, epoch):
        super().__init__()
        self.fatal = epoch

    def on_epoch_begin(self, epoch, logs=None):
        self.epoch = epoch

    def on_train_batch_begin(self, batch, logs=None):
        if (self.epoch, batch) == (self.fatal, 1):
            raise Killed


def test_callbacks_observe_all_stages_as_one_run(tmp_path, capsys):
    events, model = [], tiny.model("POND", quick=True)
    listener = callbacks.LambdaCallback(
        on_train_begin=lambda logs: events.append("begin"),
        on_epoch_begin=lambda epoch, logs: events.append(epoch),
        on_train_end=lambda logs: events.append("end"),
    )
    logger = callbacks.CSVLogger(tmp_path / "log.csv")
    history = fit(model, listener, logger, epochs=3, validation_data=TARGET, verbose=2)
    assert events == ["begin", *range(6), "end"]
    assert history["stage"] == [0, 0, 0, 1, 2, 3]
    assert model.history.history is history
    assert "Epoch 5/6, stage 3/4: prompts" in capsys.readouterr().out
    assert {"loss", "fidelity", "macro_f1", "val_loss", "val_accuracy"} < set(history)
    rows = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
    assert {key: [float(row[key]) for row in rows] for key in history} == history
    scores = model.evaluate(TARGET, verbose=0, return_dict=True)
    assert history["val_loss"][-1] == scores["loss"]


@pytest.mark.one_backend
def test_epoch_logs_and_progress_bar_report_step_means(capsys):
    model, running = tiny.model("DeepCORAL", coral_weight=2.0), []
    listener = callbacks.LambdaCallback(on_train_batch_end=lambda _, logs: running.append(logs))
    history = fit(model, listener, epochs=1, verbose=1)
    assert history["loss"][0] == pytest.approx(running[1]["loss"])
    assert history["loss"][0] != pytest.approx(running[0]["loss"])
    assert history["loss"][0] == pytest.approx(history["task"][0] + 2 * history["coral"][0])
    assert f"loss: {history['loss'][0]:.4f}" in capsys.readouterr().out.splitlines()[-1]


def test_early_stopping_applies_only_to_main_stage(tmp_path):
    model, recorder = tiny.model("POND", quick=True), tiny.Recorder()
    best = callbacks.ModelCheckpoint(tmp_path / "best.keras", "score", 0, True, mode="min")
    history = fit(
        model, create_score_callback(2, 1, 3), create_early_stopping(), best, recorder, epochs=9
    )
    assert history["stage"] == [0, 0, 0, 1, 2, 3]
    experts = {id(weight) for expert in model.backbone for weight in expert.weights}
    for weight, at_best in zip(model.weights, recorder.epochs[1][1][-1], strict=True):
        assert id(weight) not in experts or np.array_equal(weight.numpy(), at_best)
    assert model.nearest_source in model.source_names
    saved = keras.saving.load_model(tmp_path / "best.keras")
    assert tiny.same(saved.get_weights(), model.get_weights())


@pytest.mark.one_backend
def test_best_only_checkpoint_of_single_stage_holds_best_epoch(tmp_path):
    model, recorder = tiny.model("SourceOnly"), tiny.Recorder()
    best = callbacks.ModelCheckpoint(tmp_path / "best.keras", "score", 0, True, mode="min")
    fit(model, create_score_callback(2, 1, 3), best, recorder, epochs=3)
    saved = keras.saving.load_model(tmp_path / "best.keras")
    assert_array_equal(saved.classifier.kernel.numpy(), recorder.epochs[1][1][-1][-2])


def test_schedule_scales_learning_rate_set_by_callbacks():
    model, recorder = tiny.model("FineTune", optimizer=keras.optimizers.SGD(0.5)), tiny.Recorder()
    # The first bias's gradient is then 1, so each step moves it by the rate.
    model.task_loss = lambda labels, logits: ops.mean(logits[:, 0])
    plateau = callbacks.ReduceLROnPlateau("score", 0.5, patience=1, mode="min")
    history = fit(model, create_score_callback(1), plateau, recorder, epochs=3)
    assert history["learning_rate"] == pytest.approx([0.5, 0.5, 0.25, model.adapt_rate])
    assert rate(model.optimizer) == 0.125
    bias = next(i for i, weight in enumerate(model.weights) if weight is model.classifier.bias)
    steps = [-np.diff([each[bias][0] for each in weights]) for _, weights in recorder.epochs[:3]]
    factors = ops.convert_to_numpy(compute_warmup_cosine(np.arange(6, dtype="float32") / 6))
    assert_allclose(np.ravel(steps), np.repeat([0.5, 0.5, 0.25], 2) * factors, atol=1e-6)


def test_compile_sets_main_optimizer_and_saved_metrics(tmp_path):
    model = tiny.model("FineTune")
    top = keras.metrics.SparseTopKCategoricalAccuracy(2, name="top")
    model.compile(keras.optimizers.RMSprop(0.01), metrics=["accuracy", top])
    assert {"accuracy", "macro_f1", "top"} < set(fit(model))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert [type(stage.optimizer).__name__ for stage in loaded.stages] == ["RMSprop", "Adam"]
    assert [int(stage.optimizer.iterations.numpy()) for stage in loaded.stages] == [4, 2]
    for ours, theirs in zip(model.stages, loaded.stages, strict=True):
        assert tiny.same(*(tiny.values(each.optimizer.variables) for each in (ours, theirs)))
    scores = loaded.evaluate(TARGET, verbose=0, return_dict=True)
    assert list(scores) == ["loss", "accuracy", "macro_f1", "top"]
    assert list(scores.values()) == model.evaluate(TARGET.x, TARGET.y, verbose=0)


@pytest.mark.one_backend
@pytest.mark.parametrize("from_logits", [False, True])
def test_compile_loss_replaces_task_loss(from_logits):
    plain, own = tiny.model("SourceOnly", label_smoothing=0), tiny.model("SourceOnly")
    own.compile(loss=keras.losses.SparseCategoricalCrossentropy(from_logits))
    expected, history = (fit(model, validation_data=TARGET) for model in (plain, own))
    for key in ("loss", "val_loss"):
        assert_allclose(history[key], expected[key], rtol=1e-4)


@pytest.mark.one_backend
def test_fit_uses_optimizer_schedule_and_ema():
    schedule = keras.optimizers.schedules.PiecewiseConstantDecay([1], [0.1, 0.0])
    model, recorder = tiny.model("SourceOnly"), tiny.Recorder()
    model.compile(keras.optimizers.SGD(schedule, use_ema=True, ema_momentum=0.5))
    fit(model, recorder)
    (_, first), (_, second) = recorder.epochs
    assert_array_equal(first[2][-1], second[2][-1])
    assert_allclose(model.classifier.bias.numpy(), first[1][-1] / 8 + first[2][-1] * 7 / 8, 1e-5)


@pytest.mark.one_backend
@pytest.mark.parametrize("name", ["SourceOnly", "POND"])
def test_second_fit_continues_from_current_weights(name):
    model, recorder = tiny.model(name), tiny.Recorder()
    fit(model, target=None)
    present = model.get_weights()
    model.fit(Windows(3 * SOURCES.x, SOURCES.y, SOURCES.domain), callbacks=recorder, **tiny.BRIEF)
    for weight, *pair in zip(model.weights, present, recorder.epochs[0][1][0], strict=True):
        assert weight is model.position or np.array_equal(*pair), weight.path
    assert int(model.optimizer.iterations.numpy()) == 8


def test_eager_fit_equals_compiled_fit():
    def kernel(**options):
        model = tiny.model("SourceOnly", backbone=keras.layers.Identity(), epochs=1)
        model.compile("sgd", **options)
        fit(model)
        return model.classifier.kernel.numpy()

    assert_allclose(
        kernel(run_eagerly=True), kernel(jit_compile=keras.backend.backend() != "torch"), atol=1e-6
    )


@pytest.mark.one_backend
def test_initial_epoch_resumes_interrupted_run():
    whole, halves = tiny.model("DIRTT"), tiny.model("DIRTT")
    fit(whole)
    with pytest.raises(Killed):
        fit(
            halves,
            callbacks.LambdaCallback(
                on_epoch_begin=lambda epoch, _: epoch == 3 and create_interrupt_callback()
            ),
        )
    assert fit(halves, initial_epoch=3)["stage"] == [1]
    assert tiny.same(halves.get_weights(), whole.get_weights())


@pytest.mark.parametrize(
    "name, dropout",
    [
        ("POND", 0),
        ("DIRTT", 0),
        ("FineTune", 0.3),
        pytest.param("POND", 0.3, marks=pytest.mark.one_backend),
        pytest.param("DIRTT", 0.3, marks=pytest.mark.one_backend),
    ],
)
def test_fit_interrupted_in_every_epoch_gives_same_weights(name, dropout, tmp_path):
    whole = tiny.model(name, quick=True, dropout=dropout)
    expected = fit(whole)
    last = len(expected["stage"]) - 1
    for epoch in range(1, last + 1):
        model = tiny.model(name, quick=True, dropout=dropout)
        with pytest.raises(Killed):
            fit(model, callbacks.BackupAndRestore(tmp_path), Killer(epoch))
        assert model.history.epoch == [epoch - 1]
        assert model.history.history["loss"] == [expected["loss"][epoch - 1]]
    model = tiny.model(name, quick=True, dropout=dropout)
    assert fit(model, callbacks.BackupAndRestore(tmp_path))["stage"] == expected["stage"][last:]
    assert tiny.same(model.get_weights(), whole.get_weights())
    assert not tmp_path.exists()


@pytest.mark.one_backend
@pytest.mark.parametrize("patience", [0, 9])
def test_backup_preserves_early_stopping_result(patience, tmp_path):
    def run(model, *more):
        return fit(
            model,
            *more,
            create_score_callback(1, 2),
            create_early_stopping(patience=patience),
            epochs=3,
        )

    whole, resumed = tiny.model("FineTune"), tiny.model("FineTune")
    last = len(run(whole)["stage"]) - 1
    with pytest.raises(Killed):
        run(tiny.model("FineTune"), callbacks.BackupAndRestore(tmp_path), Killer(last))
    assert run(resumed, callbacks.BackupAndRestore(tmp_path))["stage"] == [1]
    assert tiny.same(resumed.get_weights(), whole.get_weights())


@pytest.mark.one_backend
def test_mid_epoch_backup_repeats_that_epoch(tmp_path):
    with pytest.raises(Killed):
        fit(tiny.model("DIRTT"), callbacks.BackupAndRestore(tmp_path, save_freq=1), Killer(3))
    model = tiny.model("DIRTT")
    assert fit(model, callbacks.BackupAndRestore(tmp_path, save_freq=1))["stage"] == [1]
    assert model.history.epoch == [3]


@pytest.mark.one_backend
def test_seed_initializes_experts_differently_without_global_state():
    def experts(seed):
        model = tiny.model("POND", backbone=None, experts=["convolutional"] * 2, seed=seed)
        with pytest.raises(Killed):
            fit(
                model,
                callbacks.LambdaCallback(on_train_begin=lambda _: create_interrupt_callback()),
            )
        return [expert.get_weights() for expert in model.backbone]

    state = np.random.get_state()[1].copy()
    (first, second), (again, _), (other, _) = experts(0), experts(0), experts(1)
    assert tiny.same(first, again)
    assert not tiny.same(first, second)
    assert not tiny.same(first, other)
    assert_array_equal(np.random.get_state()[1], state)


def test_fit_supports_backbone_with_dropout_regularizers_and_frozen_layers(tmp_path):
    frozen = keras.layers.Dense(4, trainable=False)
    penalized = keras.layers.Dense(4, kernel_regularizer="l2", activity_regularizer="l1")
    backbone = keras.Sequential([frozen, keras.layers.Dropout(0.5), penalized])
    backbone.build((None, 19, 3))
    before, model = frozen.get_weights(), tiny.model("FineTune", backbone=backbone)
    model.task_loss = lambda labels, logits: 0 * ops.sum(logits)
    history = fit(model, validation_data=TARGET)
    assert history["loss"][0] > 0.01 * np.square(penalized.get_weights()[0]).sum()
    assert tiny.same(frozen.get_weights(), before)
    probabilities = model.predict(TARGET)
    chosen = probabilities[np.arange(12), np.arange(12) % 3]
    assert history["val_loss"][-1] == pytest.approx(-np.log(chosen).mean(), rel=1e-5)
    model.save(tmp_path / "model.keras")
    assert_array_equal(
        keras.saving.load_model(tmp_path / "model.keras").predict(TARGET), probabilities
    )


@pytest.mark.one_backend
def test_fit_applies_validation_split_and_validation_freq():
    model = tiny.model("FineTune")
    history = fit(model, validation_split=0.2, validation_freq=2)
    kept, held_out = SOURCES.split(0.8)
    assert history["val_loss"][1:] == model.evaluate(held_out, verbose=0)[:1]
    assert_allclose(model.scaling.mean.numpy(), kept.x.mean((0, 1)), rtol=1e-5)


@pytest.mark.one_backend
def test_fit_raises_when_last_step_diverges():
    model = tiny.model("SourceOnly", optimizer=keras.optimizers.SGD(float("inf")))
    with pytest.raises(FloatingPointError, match="diverged"):
        fit(model, epochs=1, steps_per_epoch=1)


@pytest.mark.one_backend
@pytest.mark.parametrize(
    "options, message",
    [
        ({"epochs": 0}, "epochs to be 1 or more, got 0"),
        ({"validation_freq": 0}, "validation_freq to be 1 or more, got 0"),
        ({"initial_epoch": -1}, "initial_epoch to be 0 or more, got -1"),
        ({"validation_split": 20}, "validation_split to be at least 0 and below 1, got 20"),
        ({"validation_data": TARGET.x}, "labelled windows to validate on"),
        ({"y": SOURCES.y}, "no y or domain beside Windows"),
        ({"target_proportions": {"fly": 1}}, r"got \['fly'\]"),
        ({"target_proportions": [1, -1, 1]}, "a share of 0 or more"),
        ({"target_proportions": [1, 1, 1], "target": None}, "needs a target with windows"),
    ],
)
def test_fit_rejects_invalid_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        fit(tiny.model("CALDA"), **options)


@pytest.mark.one_backend
def test_fit_warns_of_unused_target_proportions():
    with pytest.warns(UserWarning, match="DANN does not read target_proportions"):
        fit(tiny.model("DANN"), target_proportions=[1, 1, 1])


@pytest.mark.one_backend
def test_untrained_model_raises_call_fit_first():
    model = models.FineTune(backbone=backbones.ConvEncoder())
    for method in (model.predict, model.classify, model.evaluate, model.adapt):
        with pytest.raises(ValueError, match="Call fit first"):
            method(TARGET)


@pytest.mark.one_backend
def test_model_rejects_mismatched_channels_and_rate():
    model, y = tiny.model("SourceOnly"), [1, "two"] * 30
    model.fit(Windows(SOURCES.x, y, channels="xyz", rate=50), **tiny.BRIEF)
    assert set(model.classify(Windows(SOURCES.x, channels="XYZ", rate=50.1))) <= {1, "two"}
    assert model.predict(SOURCES[:0]).shape == (0, 2)
    with pytest.raises(ValueError, match=r"channels \['x', 'y', 'z'\], got \['z', 'y', 'x'\]"):
        model.predict(Windows(TARGET.x, channels="zyx"))
    with pytest.raises(ValueError, match="at 50 Hz, got 100 Hz"):
        model.predict(Windows(TARGET.x, rate=100))
    with pytest.raises(ValueError, match="batch_size to be 1 or more"):
        model.predict(TARGET, batch_size=-1)


@pytest.mark.one_backend
def test_target_in_larger_unit_is_rejected_without_side_effects():
    fit(model := tiny.model("FineTune"))
    before, schema = model.predict(TARGET), model.schema
    with pytest.raises(ValueError, match="in the sources' units"):
        model.adapt(Windows(TARGET.x * 1000, TARGET.y))
    assert_array_equal(model.predict(TARGET), before)
    assert model.schema is schema


@pytest.mark.one_backend
@pytest.mark.parametrize("weights", [{"task": 1.0}, {"task": 1.0, "size": 1.0, "typo": 1.0}])
def test_fit_rejects_terms_that_mismatch_term_weights(weights):
    class Own(models.UnsupervisedModel):
        def term_weights(self):
            return weights

        def adaptation_terms(self, encoded):
            return {"size": ops.mean(encoded.features)}

    with pytest.raises(ValueError, match="a scalar for each of"):
        fit(Own(backbone=tiny.backbone()))


def test_validation_accepts_target_new_classes_and_channel_subset():
    sources = Windows(SOURCES.x, SOURCES.y, SOURCES.domain, channels=["p", "q", "r"])
    labels = np.where(TARGET.y == "run", "hop", TARGET.y)
    target = Windows(TARGET.x[..., :2], labels, channels=["p", "q"])
    model = tiny.model("POND")
    with pytest.raises(ValueError, match=r"labels in validation .* got \['hop'\]"):
        model.fit(sources, validation_data=target, **tiny.BRIEF)
    history = model.fit(sources, target=target, validation_data=target, **tiny.BRIEF).history
    scores = model.evaluate(target, verbose=0, return_dict=True)
    assert history["val_loss"][-1] == pytest.approx(scores["loss"])


@pytest.mark.parametrize("name", ["POND", "Adapted", "FineTune"])
def test_reset_adaptation_of_untrained_model_has_no_effect(name):
    model = tiny.model(name)
    model.reset_adaptation()
    assert not model.built
