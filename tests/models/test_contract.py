"""The contract that every model satisfies on every backend."""

import functools
import inspect
import itertools
import json
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from types import SimpleNamespace
from unittest import mock

import keras
import numpy as np
import pytest
import tiny
from numpy.testing import assert_allclose, assert_array_equal

from pond_keras import Windows, models
from pond_keras.training import epoch
from pond_keras.utils.extras import BACKENDS

pytestmark = pytest.mark.usefixtures("quick_compile")

every_model = pytest.mark.parametrize("name", tiny.NAMES)
source_free = pytest.mark.parametrize("name", ["POND", "paper", "Adapted", "FineTune"])


def create_edge_case_windows(sizes, seed):
    """With a constant channel, a prime length, and a class that the last domain lacks."""
    data = tiny.windows(sizes, seed=seed)
    data.x[..., 2] = 9.81
    return data[(data.domain != list(sizes)[-1]) | (data.y != "sit")]


SOURCES = create_edge_case_windows({"ann": 5, "bob": 500, "cy": 30}, seed=0)
TARGET = create_edge_case_windows({"dee": 24}, seed=1).keep_labels(10)
OTHER = tiny.windows({"eve": 21}, seed=2).keep_labels(6)
X = tiny.windows({"new": 9}, seed=3).x


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Trains and saves each model once. A test that changes one loads its own copy."""

    @functools.cache
    def train(name):
        model, recorder = tiny.model(name), tiny.Recorder()
        history = model.fit(SOURCES, target=TARGET, callbacks=[recorder], **tiny.BRIEF).history
        path = tmp_path_factory.mktemp(name) / "model.keras"
        model.save(path)
        return SimpleNamespace(model=model, history=history, epochs=recorder.epochs, path=path)

    return train


def assert_same_model(first, second):
    assert tiny.same(first.get_weights(), second.get_weights())
    assert_array_equal(first.predict(X), second.predict(X))  # A profile is not among the weights.


def assert_finite(model, history, x):
    assert all(np.isfinite(values).all() for values in history.values())
    assert_allclose(model.predict(x).sum(axis=1), 1, atol=1e-5)


@every_model
def test_fit_on_edge_case_data_gives_finite_losses(name, trained):
    run = trained(name)
    assert_finite(run.model, run.history, X)
    likeliest = run.model.predict(X).argmax(axis=1)
    assert list(run.model.classify(X)) == [tiny.CLASSES[index] for index in likeliest]
    assert len(np.unique(run.model.predict(X), axis=0)) == len(X)
    assert run.model.class_names == list(tiny.CLASSES)


@pytest.mark.parametrize("name", tiny.names(on_jax=["CALDA"]))
def test_fit_accepts_arrays_with_one_source_and_one_channel(name):
    data, model = tiny.windows({0: 30}, classes=(9, 1, 5), channels=1), tiny.model(name, quick=True)
    history = model.fit(data.x, data.y, epochs=1, target=data[:4], **tiny.BRIEF).history
    assert_finite(model, history, data.x[:1])
    assert model.class_names == [1, 5, 9]


@every_model
def test_fit_weights_depend_only_on_seed_and_declared_inputs(name, trained):
    twin, x, y = tiny.model(name), TARGET.x.copy(), TARGET.y
    if "labels" not in twin.reads:
        y = np.roll(y, 1)
    if "windows" not in twin.reads:
        x[~TARGET.labelled] *= -1
    if isinstance(twin, models.SourceFreeModel):
        twin.fit(SOURCES, **tiny.BRIEF)
        twin.adapt(Windows(x, y))
    else:
        twin.fit(SOURCES, target=Windows(x, y), **tiny.BRIEF)
    first = trained(name).model
    twin.position.assign(first.position)
    assert_same_model(twin, first)


@pytest.mark.one_backend
@pytest.mark.parametrize("name", models.ZOO)
def test_fit_is_unaffected_by_absent_labels_and_target_validation(name, trained):
    twin = tiny.model(name)
    target = TARGET if "labels" in twin.reads else TARGET.x if twin.reads else None
    twin.fit(SOURCES, target=target, validation_data=TARGET, **tiny.BRIEF)
    assert_same_model(twin, trained(name).model)


@pytest.mark.one_backend
@pytest.mark.parametrize("term", ["task", "fidelity", "discrimination"])
def test_reptile_terms_train_generators_and_only_task_term_trains_prompt(term):
    model, recorder = tiny.model("POND"), tiny.Recorder()

    def isolate(logs):
        (stage,) = (stage for stage in model.stages if stage.name == "prompts")
        stage.term_weights = {name: float(name == term) for name in stage.term_weights}

    isolator = keras.callbacks.LambdaCallback(on_train_begin=isolate)
    model.fit(SOURCES, callbacks=[isolator, recorder], **tiny.BRIEF)
    before = dict(zip(map(id, model.weights), recorder.epochs[-1][1][0], strict=True))
    for weight in model.generators.weights:
        assert not np.array_equal(weight.numpy(), before[id(weight)]), weight.name
    assert model.prompt.numpy().any() == (term == "task")


@every_model
def test_stage_updates_only_its_variables(name, trained):
    model = trained(name).model
    in_layers = {id(weight) for layer in model.layers for weight in layer.weights}
    statistics = set(map(id, model.non_trainable_weights)) - set(map(id, model.scaling.weights))
    for stage, (before, *_, after) in trained(name).epochs:
        changes = zip(model.weights, before, after, strict=True)
        changed = {id(weight) for weight, *pair in changes if not np.array_equal(*pair)}
        own = set(map(id, stage.variables))
        assert changed & own, stage.name
        assert changed & in_layers <= own | (statistics if stage is model.stages[0] else set())


@pytest.mark.parametrize("name", ["POND", "paper"])
def test_reptile_step_updates_one_generator_and_no_expert(name, trained):
    model, epochs = trained(name).model, trained(name).epochs
    place = {id(weight): index for index, weight in enumerate(model.weights)}
    pretrained = [weights[-1] for stage, weights in epochs if stage is model.stages[0]][-1]
    experts = [weight for expert in model.backbone for weight in expert.weights]
    assert tiny.same(tiny.values(experts), [pretrained[place[id(each)]] for each in experts])

    (steps,) = (weights for stage, weights in epochs if stage.name == "prompts")
    stacks = [place[id(weight)] for weight in model.generators.weights]
    moved = [
        {source for index in stacks for source in np.nonzero(before[index] != after[index])[0]}
        for before, after in itertools.pairwise(steps)
    ]
    assert all(len(sources) == 1 for sources in moved)
    assert set.union(*moved) == {0, 1, 2}


@every_model
def test_predict_is_invariant_to_batching_and_saving(name, trained):
    model, loaded = trained(name).model, keras.saving.load_model(trained(name).path)
    expected = model.predict(X)
    assert_array_equal(loaded.predict(X), expected)
    assert_allclose(model.predict(X[4:5]), expected[4:5], atol=1e-5)
    crowd = np.concatenate([3 * SOURCES.x[:125], X])
    assert_allclose(model.predict(crowd)[125:], expected, atol=1e-5)
    assert (loaded.class_names, loaded.source_names) == (model.class_names, ["ann", "bob", "cy"])
    assert getattr(loaded, "similarities", None) == getattr(model, "similarities", None)


@source_free
def test_adapt_applies_immediately_and_discards_previous_target(name, trained):
    direct = tiny.model(name)
    direct.fit(SOURCES, target=OTHER, **tiny.BRIEF)
    loaded = keras.saving.load_model(trained(name).path)
    first = loaded.predict(X)
    loaded.adapt(OTHER)
    assert_array_equal(loaded.predict(X), direct.predict(X))
    if name != "paper":  # That one only chooses a source, and may choose the same again.
        assert not np.array_equal(loaded.predict(X), first)
    loaded.adapt(TARGET)
    assert_array_equal(loaded.predict(X), first)


@pytest.mark.one_backend
@every_model
def test_get_config_is_json_and_includes_every_argument(name, trained):
    model = trained(name).model
    config = model.get_config()
    own = config | {"backbone": None, "classifier": None}  # Keras's configs hold tuples.
    assert json.loads(json.dumps(own)) == own
    ours = [cls for cls in type(model).__mro__ if issubclass(cls, models.AdaptationModel)]
    assert {key for cls in ours for key in inspect.signature(cls).parameters} - {"kwargs"} < {
        *config
    }
    assert type(model).from_config(config).get_config() == config
    with pytest.raises(ValueError, match="Upgrade pond_keras"):
        type(model).from_config(config | {"format_version": config["format_version"] + 1})


def corrupt_windows(data, value):
    x = data.x.copy()
    x[3, 7, 1] = value
    return Windows(x, data.y, data.domain)


@pytest.mark.one_backend
@every_model
@pytest.mark.parametrize(
    "sources, target, message",
    [
        (
            corrupt_windows(SOURCES, np.nan),
            TARGET,
            "finite values in the sources, got nan.*window 3, step 7",
        ),
        (
            SOURCES,
            corrupt_windows(TARGET, np.inf),
            "finite values in the target, got inf.*channel 1",
        ),
        (SOURCES, TARGET.x.swapaxes(1, 2), r"\(windows, 19, 3\).*got \(16, 3, 19\)"),
        (SOURCES.with_labels("run"), TARGET.x, r"two or more classes, got \['run'\]"),
    ],
    ids=["nan", "inf", "shape", "one class"],
)
def test_fit_rejects_invalid_data_before_training(name, sources, target, message):
    model = tiny.model(name)
    with pytest.raises(ValueError, match=f"Expected .*{message}"):
        model.fit(sources, target=target, **tiny.BRIEF)
    assert not model.built


@pytest.mark.one_backend
@every_model
def test_fit_learns_or_rejects_new_target_class(name):
    model, target = tiny.model(name), TARGET.with_labels("fly")
    if name in ("POND", "Adapted"):
        model.fit(SOURCES, target=target, **tiny.BRIEF)
        assert model.class_names == [*tiny.CLASSES, "fly"]
        return
    with pytest.raises(ValueError, match=r"Expected .*\['run', 'sit', 'walk'\], got \['fly'\]"):
        model.fit(SOURCES, target=target, **tiny.BRIEF)
    assert not model.built


@pytest.mark.one_backend
@pytest.mark.parametrize("name", [name for name, cls in models.ZOO.items() if cls.needs])
def test_fit_without_required_target_names_requirement(name):
    model = tiny.model(name)
    with pytest.raises(ValueError, match=f"{name} needs"):
        model.fit(SOURCES, target=TARGET.x if "labels" in model.needs else None)
    assert not model.built


@pytest.mark.one_backend
@every_model
def test_fit_raises_with_term_name_on_divergence(name):
    model = tiny.model(name, optimizer=keras.optimizers.SGD(float("inf")))
    with pytest.raises(FloatingPointError, match=r"diverged: the 'task' term .* in step 2"):
        model.fit(SOURCES, target=TARGET, **tiny.BRIEF)


def capture_state(model, folder):
    """Returns a model's saved state and its predictions."""
    model.save(folder / "state.keras")
    with zipfile.ZipFile(folder / "state.keras") as file:
        names = sorted(set(file.namelist()) - {"metadata.json", "config.json"})
        return [model.get_build_config(), model.predict(X).tobytes(), *map(file.read, names)]


@pytest.mark.one_backend
@every_model
def test_rejected_fit_leaves_model_unchanged(name, trained, tmp_path):
    model = keras.saving.load_model(trained(name).path)
    before = capture_state(model, tmp_path)
    with pytest.raises(ValueError, match="finite values"):
        model.fit(OTHER, target=corrupt_windows(OTHER, np.nan), **tiny.BRIEF)
    with pytest.raises(ZeroDivisionError):
        refusal = keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: 1 / 0)
        model.fit(SOURCES[::2], target=OTHER, callbacks=[refusal], **tiny.BRIEF)
    assert capture_state(model, tmp_path) == before


@pytest.mark.one_backend
def test_first_fit_with_wrong_target_unit_leaves_model_unbuilt():
    model = tiny.model("DANN")
    with pytest.raises(ValueError, match="in the sources' units"):
        model.fit(SOURCES, target=1000 * X, **tiny.BRIEF)
    assert not model.built


@source_free
def test_failed_adapt_leaves_model_unchanged(name, trained, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = keras.saving.load_model(trained(name).path)
    before = capture_state(model, tmp_path)
    with pytest.raises(KeyboardInterrupt):
        model.adapt(OTHER, callbacks=[keras.callbacks.LambdaCallback(on_train_end=interrupt)])
    assert capture_state(model, tmp_path) == before
    try:
        model.adapt(corrupt_windows(OTHER.with_labels("run"), 3e38))
    except (ValueError, FloatingPointError):
        assert capture_state(model, tmp_path) == before
    assert np.isfinite(model.predict(X)).all()


@pytest.mark.one_backend
@source_free
def test_reset_adaptation_removes_all_target_state(name, trained):
    model, plain = keras.saving.load_model(trained(name).path), tiny.model(name)
    model.reset_adaptation()
    plain.fit(SOURCES, **tiny.BRIEF)
    assert_array_equal(model.predict(X), plain.predict(X))
    assert model.fingerprints == plain.fingerprints
    for pair in zip(model.stages, plain.stages, strict=True):
        assert tiny.same(*(tiny.values(stage.optimizer.variables) for stage in pair))


@every_model
@pytest.mark.parametrize("factor", [1e20, 1e37])
def test_predict_flags_or_rejects_out_of_range_window_and_repairs_glitch(name, factor, trained):
    model = trained(name).model
    glitched = corrupt_windows(Windows(X), factor)
    assert_allclose(model.predict(glitched).sum(axis=1), 1, atol=1e-5)
    x = np.concatenate([X, X[:1] * factor])
    if name in ("POND", "Adapted"):
        probabilities, novelty = model.recognize(x)
        assert np.isfinite(probabilities).all() and novelty[-1] >= 0.5
        return
    for answer in (model.classify, functools.partial(model.evaluate, y="run")):
        with pytest.raises(ValueError, match=r"in the sources' units.* window 9"):
            answer(x)


@pytest.mark.parametrize("name", tiny.names(on_jax=["POND", "DANN"]))
def test_concurrent_predictions_equal_serial_predictions(name, trained):
    def answers(model, data):
        scores = model.evaluate(data, verbose=0)
        return scores, model.predict(data).tolist(), model.classify(data).tolist()

    def slow(labels, probabilities):
        time.sleep(0.01)  # Yields to the other threads during evaluation.
        return probabilities[:, 0]

    alone, shared = (keras.saving.load_model(trained(name).path) for _ in range(2))
    for model in (alone, shared):
        model.compile(metrics=[slow])
    parts = [SOURCES[start : start + 9] for start in range(0, 80, 10)]
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(functools.partial(answers, shared), parts))
    assert found == [answers(alone, part) for part in parts]


@pytest.mark.one_backend
@every_model
def test_fit_with_prefetching_gives_same_weights(name, trained, monkeypatch):
    expected, twin = trained(name).model, tiny.model(name)
    monkeypatch.setattr(epoch, "backend", SimpleNamespace(is_on_accelerator=lambda: True))
    twin.fit(SOURCES, target=TARGET, **tiny.BRIEF)
    assert_same_model(twin, expected)


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="what a GPU turns on there")
@every_model
def test_fit_with_tensorflow_xla_gives_same_predictions(name, trained):
    model = tiny.model(name)
    model.compile(jit_compile=True)
    history = model.fit(SOURCES, target=TARGET, **tiny.BRIEF).history
    assert model.jit_compile
    assert_allclose(history["loss"], trained(name).history["loss"], rtol=0.01)
    assert_allclose(model.predict(X), trained(name).model.predict(X), atol=0.01)


def predict_and_step(path):
    """A saved model's predictions, then those and its weights after a fit of one main step."""
    model = keras.saving.load_model(path)
    predictions = model.predict(X, batch_size=len(X))
    # Adam's first step is the gradient's sign, which would hide a wrong size.
    model.compile(keras.optimizers.SGD(0.1), run_eagerly=keras.backend.backend() != "jax")
    # Rounding exemplars to 8 bits can turn a difference of 1e-7 into a whole level.
    with mock.patch(
        "pond_keras.adaptation.features.classifiers._quantize", lambda values: (values, 1.0)
    ):
        model.fit(SOURCES, target=TARGET, **tiny.BRIEF | {"epochs": 1, "steps_per_epoch": 1})
    return [predictions, model.predict(X, len(X)), *tiny.values(model.trainable_weights)]


@pytest.mark.one_backend
@pytest.mark.parametrize("backend", sorted(set(BACKENDS) - {keras.backend.backend()}))
def test_predict_and_train_step_agree_across_backends(backend, trained):
    if not find_spec(backend):
        pytest.skip(f"{backend} is not installed")
    paths = [trained(name).path for name in tiny.NAMES]
    tiny.python(__file__, *paths, KERAS_BACKEND=backend, JAX_DISABLE_MOST_OPTIMIZATIONS="1")
    for path in paths:
        theirs = np.load(path.with_suffix(".npz")).values()
        for index, pair in enumerate(zip(theirs, predict_and_step(path), strict=True)):
            assert_allclose(*pair, atol=1e-4, rtol=1e-4, err_msg=f"{path}, array {index}")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        np.savez(argument.removesuffix(".keras"), *predict_and_step(argument))
