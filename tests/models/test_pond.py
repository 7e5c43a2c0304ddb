import numpy as np
import pandas as pd
import pytest
import tiny
from keras import ops

from pond_keras import Windows, models

pytestmark = pytest.mark.usefixtures("quick_compile")


def create_level_windows(offsets, seed, count=90):
    """The class is a level, and each domain adds an offset to it."""
    rng = np.random.default_rng(seed)
    y = np.tile(np.arange(3), count // 3 * len(offsets))
    offset = np.repeat(list(offsets.values()), count)
    x = (y + offset)[:, None, None] + rng.normal(0, 0.4, (len(y), 8, 2))
    return Windows(x, y, np.repeat(list(offsets), count))


def compute_f1(model, windows):
    return model.evaluate(windows, verbose=0, return_dict=True)["macro_f1"]


def compute_max_cosine(prompts):
    rows = ops.convert_to_numpy(prompts).reshape(len(prompts.value), -1)
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return (rows @ rows.T - 2 * np.eye(len(rows))).max()


@pytest.fixture(scope="module")
def trained():
    """Sources with nearly no offset, and one with a little."""
    model = models.POND(
        seed=0,
        backbone=tiny.backbone(),
        augmentation=0,
        learning_rate=0.05,
        prompt_steps=9,
        descriptors=False,
    )
    sources = create_level_windows({"under": -0.15, "level": 0.0, "over": 0.15}, seed=0)
    recorder = tiny.Recorder()
    model.fit(sources, epochs=3, verbose=0, callbacks=[recorder])
    model.before_prompts = dict(zip(map(id, model.weights), recorder.epochs[-1][1][0], strict=True))
    return model


def test_reptile_updates_common_prompt_and_every_generator(trained):
    assert np.abs(ops.convert_to_numpy(trained.prompt)).max() > 5e-3
    for weight in trained.generators.weights:
        change = np.abs(ops.convert_to_numpy(weight) - trained.before_prompts[id(weight)])
        assert (change.reshape(3, -1).max(axis=1) > 1e-3).all()


@pytest.mark.one_backend
def test_reptile_interpolates_common_prompt_by_outer_rate():
    def prompt(outer_rate):
        model = tiny.model("POND", prompt_steps=1, outer_rate=outer_rate, epochs=1)
        model.fit(tiny.windows({"only": 12}), **tiny.BRIEF)
        return ops.convert_to_numpy(model.prompt)

    inner_result = prompt(1.0)
    assert np.abs(inner_result).max() > 1e-3
    np.testing.assert_allclose(prompt(0.25), inner_result / 4, atol=1e-7)


@pytest.mark.one_backend
def test_discrimination_loss_separates_source_prompts():
    def trained_with(weight):
        model = tiny.model(
            "POND", prompt_steps=24, discrimination_weight=weight, epochs=1, augmentation=0
        )
        model.fit(tiny.windows(dict.fromkeys("abcd", 12)), **tiny.BRIEF)
        return compute_max_cosine(model.source_prompts)

    assert trained_with(1.0) < -0.2 < 0 < trained_with(0.0)


@pytest.mark.parametrize(("offset", "nearest"), [(-0.6, "under"), (0.6, "over")])
@pytest.mark.parametrize("labels", [0, 10])
def test_adapt_finds_nearest_source_and_improves_f1(trained, offset, nearest, labels):
    offset *= 1 if labels else 0.75
    test = create_level_windows({"new": offset}, seed=2)
    trained.reset_adaptation()
    assert trained.similarities == {} and trained.nearest_source is None
    before = compute_f1(trained, test)
    trained.adapt(create_level_windows({"new": offset}, seed=1).keep_labels(labels))
    assert trained.nearest_source == nearest
    assert compute_f1(trained, test) > before + 0.05


@pytest.mark.one_backend
def test_nearest_transfer_selects_source_with_matching_prompt():
    settings = {"prototypes": False, "transfer": "nearest", "augmentation": 0, "inner_rate": 0.03}
    model = models.POND(seed=0, backbone=tiny.backbone(), learning_rate=0.05, **settings)
    model.fit(create_level_windows({"low": -0.5, "high": 0.5}, seed=0), epochs=3, verbose=0)
    for name, offset in [("low", -0.5), ("high", 0.5)]:
        test = create_level_windows({"new": offset}, seed=2)
        model.reset_adaptation()
        before = compute_f1(model, test)
        model.adapt(create_level_windows({"new": offset}, seed=1).keep_labels(10))
        assert model.nearest_source == name
        assert compute_f1(model, test) > before + 0.05


def test_adapt_to_single_class_target_preserves_predictions(trained):
    target, test = (
        create_level_windows({"new": 0.1}, seed=1),
        create_level_windows({"new": 0.1}, seed=2),
    )
    trained.reset_adaptation()
    before = trained.predict(test)
    trained.adapt(target[target.y == 1].keep_labels(0))
    np.testing.assert_array_equal(trained.predict(test).argmax(axis=1), before.argmax(axis=1))
    assert trained.profile.prototypes.weight == trained.profile.exemplars.weight == 0


def test_adapt_with_proportions_improves_confused_classes(trained):
    target, test = (
        create_level_windows({"new": 0.8}, seed=1).keep_labels(0),
        create_level_windows({"new": 0.8}, seed=2),
    )
    trained.adapt(target)
    without = compute_f1(trained, test)
    trained.adapt(target, target_proportions={0: 1, 1: 1, 2: 1})
    assert compute_f1(trained, test) > without + 0.1


def test_adapt_with_zero_proportion_suppresses_class(trained):
    target = create_level_windows({"new": 0.5}, seed=1)
    x = target[target.y == 1].x
    trained.adapt(x)
    assert (trained.classify(x) == 2).mean() > 0.2
    trained.adapt(x, target_proportions=pd.Series({1: 0.9, 0: 0.1, 2: 0.0}))
    assert (trained.classify(x) == 1).all()


def test_partial_proportions_leave_remainder_to_other_classes(trained):
    target, test = (
        create_level_windows({"new": 0.0}, seed=1).keep_labels(0),
        create_level_windows({"new": 0.0}, seed=2),
    )
    trained.adapt(target, target_proportions={1: 0.33})
    assert compute_f1(trained, test) > 0.97
    np.testing.assert_allclose(
        trained.schema.parse_proportions({1: 0.4}), [0.3, 0.4, 0.3], atol=1e-6
    )
    np.testing.assert_allclose(trained.schema.parse_proportions({1: 3, 2: 1}), [0, 0.75, 0.25])


def test_call_equals_predict(trained):
    target = create_level_windows({"new": 0.6}, seed=1)
    trained.adapt(target.with_labels(np.where(target.y == 2, 7, target.y)).keep_labels(12))
    called = ops.convert_to_numpy(trained(target.x))
    assert called.shape == (90, 4)
    # With four features, neighbours are so close that float32 rounding shows in their distances.
    np.testing.assert_allclose(called, trained.predict(target), atol=5e-3)


def test_reset_adaptation_removes_target_state_from_saved_weights(trained, tmp_path):
    def saved():
        trained.reset_adaptation()
        trained.position.assign(np.zeros(3, "int32"))
        trained.save_weights(tmp_path / "model.weights.h5")
        return (tmp_path / "model.weights.h5").read_bytes()

    before = saved()
    trained.adapt(create_level_windows({"new": 0.6}, seed=1).keep_labels(10))
    assert saved() == before and not trained.fingerprints.target


def test_second_fit_rejects_different_sources(trained):
    with pytest.raises(ValueError, match="prototypes for the sources"):
        trained.fit(create_level_windows({"level": 0.0}, seed=0), verbose=0)


def test_suggest_covers_classes_and_ignores_previous_targets(trained):
    target = create_level_windows({"new": 0.2}, seed=1)
    rare = target[(target.y != 2) | (np.arange(90) < 12)]
    picks = trained.suggest(rare.x, 4)
    assert set(rare.y[picks]) == {0, 1, 2}
    trained.adapt(create_level_windows({"other": -0.6}, seed=3).keep_labels(10))
    np.testing.assert_array_equal(trained.suggest(rare, 4), picks)
    assert not set(trained.suggest(rare.keep_labels(picks), 4)) & set(picks)
    with pytest.raises(ValueError, match="Expected to suggest 1 to 64"):
        trained.suggest(rare, 65)


@pytest.mark.one_backend
@pytest.mark.parametrize("part", ["moe", "common_prompt", "generator"])
def test_fit_supports_disabling_each_component(part):
    model = tiny.model("paper", **{part: False})
    history = model.fit(
        tiny.windows({"a": 30, "b": 30}), target=tiny.windows({"t": 9}), **tiny.BRIEF
    )
    assert np.isfinite(history.history["loss"]).all()
    assert (len(model.backbone) > 1) == (part != "moe")
    assert ops.convert_to_numpy(model.prompt).any() == (part != "common_prompt")
    assert ("fidelity" in history.history) == (part != "generator")


@pytest.mark.one_backend
def test_from_preset_returns_published_settings():
    model = models.POND.from_preset("paper_ssc", seed=0)
    assert (model.epochs, model.prompt_length, model.fidelity_weight) == (100, 10, 0.1)
    assert [expert.width for expert in model.backbone] == [16] * 3
    assert len({expert.seed for expert in model.backbone}) == 3
    with pytest.raises(ValueError, match="paper_har"):
        models.POND.from_preset("har")
