"""The states that `adaptation.py` puts a trained model into, for one scenario.

Each generator yields a case's name, its number of labels (`None` if unadapted), and the windows to
score, with the model ready to predict them.
"""

import itertools
from dataclasses import replace
from unittest import mock

import numpy as np
from scipy.spatial.transform import Rotation

from pond_keras import Windows
from pond_keras.adaptation.linear.adapter import PoolAdapter
from pond_keras.adaptation.linear.experts import LinearExpert
from pond_keras.adaptation.linear.pool import ExpertPool
from pond_keras.adaptation.linear.training import compute_log_prior
from pond_keras.adaptation.validation import create_default_validation

LABEL_COUNTS = (0, 10)

CONFIG_ABLATIONS = {
    "Labels don't update the weights": {"label_folds": 0},
    "No test for absent classes": {"min_class_separation": 0},
    "No weights for outliers": {"outlier_distance": 1e9},
}
"""Settings that switch one part of the feature or decision stage off."""

CANDIDATE_ABLATIONS = {
    "Only the experts candidate": [1, 0, 0, 0, 0],
    "No experts candidate": [0, 1, 1, 1, 1],
    "No prototypes candidate": [1, 0, 1, 1, 1],
    "No smoothed prototypes": [1, 1, 0, 1, 1],
    "No propagated labels": [1, 1, 1, 0, 1],
    "No label prototypes": [1, 1, 1, 1, 0],
}
"""Masks of the candidates that keep their weights."""


def keep_labels(target, count, seed):
    return target.keep_labels(min(count, len(target)), seed=seed)


def adapt_as_is(model, scenario, rng):
    model.reset_adaptation()
    yield "As it is", None, scenario.test
    for count in LABEL_COUNTS:
        model.adapt(keep_labels(scenario.target, count, model.seed))
        yield "As it is", count, scenario.test


def corrupt_labels(model, scenario, rng):
    target = keep_labels(scenario.target, 10, model.seed)
    y = target.y.copy()
    for row in rng.choice(np.flatnonzero(target.labelled), 2, replace=False):
        others = [name for name in model.schema.class_names if name != y[row]]
        y[row] = others[rng.integers(len(others))]
    model.adapt(target.with_labels(y))
    yield "Two wrong labels", 10, scenario.test


def suggest_labels(model, scenario, rng):
    model.adapt(scenario.target.keep_labels(model.suggest(scenario.target, 10)))
    yield "Suggested labels", 10, scenario.test


def skew_target(model, scenario, rng):
    """Adapts to a subset of the target. The whole test split still scores."""
    target = scenario.target
    subsets = {"Ten windows": rng.permutation(len(target))[:10]} | _draw_skewed_rows(target, rng)
    for (name, rows), count in itertools.product(subsets.items(), LABEL_COUNTS):
        model.adapt(keep_labels(target[rows], count, model.seed))
        yield name, count, scenario.test


def inject_faults(model, scenario, rng):
    """Changes the target and its test split as another device would, with no labels."""
    width, layout = model.schema.width, model.schema.traits.layout
    sensors = layout.get_sensor_groups(width)
    second_sensor = np.isin(range(width), sensors[min(1, len(sensors) - 1)])
    axis = rng.normal(size=3)
    rotation = np.roll(np.eye(width), rng.integers(1, width), axis=1)
    if layout.devices:
        vector = rng.uniform(np.pi / 4, np.pi) * axis / np.linalg.norm(axis)
        rotation = np.kron(np.eye(width // 3), Rotation.from_rotvec(vector).as_matrix())

    def add_glitches(x):
        x.flat[rng.integers(x.size, size=len(x) // 10 + 1)] = rng.choice([32767, -9999])
        return x

    gain, is_dead = 10 ** rng.uniform(-3, 3), np.arange(width) == rng.integers(width)
    target, test = scenario.target, scenario.test
    skewed = target[_draw_skewed_rows(target, rng)["90% one class"]]
    for name, windows, change in [
        ("Rotated", target, lambda x: x @ rotation),
        ("Rotated, and 90% one class", skewed, lambda x: x @ rotation),
        ("Another gain", target, lambda x: x * np.where(second_sensor, gain, 1)),
        ("Glitches", target, add_glitches),
        ("A dead channel", target, lambda x: x * ~is_dead),
    ]:
        changed_target, changed_test = (_apply(change, each) for each in (windows, test))
        model.reset_adaptation()
        yield name, None, changed_test
        model.adapt(changed_target.keep_labels(0))
        yield name, 0, changed_test

    # The target is recorded twice: as it is, and then with the sensor put on again.
    both = _apply(lambda x: np.concatenate([x, x @ rotation]), target.with_labels(None), None)
    model.adapt(both)
    yield "Remounted halfway: the first half", 0, test
    yield "Remounted halfway: the second half", 0, _apply(lambda x: x @ rotation, test)


def ablate_stages(model, scenario, rng):
    """Switches one part off at a time. None of these cases tunes the prompt."""
    classifier = model.window_classifier
    statistics, validation = classifier.statistics, classifier.statistics.validation
    default = create_default_validation(classifier.config, statistics.classes.novelty.spread)

    def with_validation(changed):
        changed = replace(changed, routing=validation.routing)
        return replace(classifier, statistics=replace(statistics, validation=changed))

    variants = {
        "No prompt tuning": classifier,
        "Default candidate weights": with_validation(default),
    }
    for name, settings in CONFIG_ABLATIONS.items():
        variants[name] = replace(classifier, config=replace(classifier.config, **settings))
    for name, mask in CANDIDATE_ABLATIONS.items():
        weights = validation.weights * mask
        weights /= weights.sum(axis=1, keepdims=True)
        variants[name] = with_validation(replace(validation, weights=weights))
    unsigned = replace(classifier, statistics=replace(statistics, signal=None))
    for count in LABEL_COUNTS:
        target = keep_labels(scenario.target, count, model.seed)
        model.profile = unsigned.adapt(target).profile
        yield "No signal stage", count, scenario.test
        # The variants share one result of the signal stage, which is the slowest.
        pipeline, indexed = classifier.pipeline, classifier.validator.index_target(target)
        result = pipeline.run_signal_stage(indexed, np.arange(len(indexed)))
        with mock.patch.object(type(pipeline), "run_signal_stage", return_value=result):
            for name, variant in variants.items():
                model.profile = variant.adapt(target).profile
                yield name, count, scenario.test


def ablate_router(fit_bank, model, scenario, rng):
    """Replaces the router's weights, for a target without labels. No case tunes the prompt."""
    classifier, target = model.window_classifier, scenario.target.keep_labels(0)
    with mock.patch.object(
        PoolAdapter, "adapt", autospec=True, side_effect=PoolAdapter.adapt
    ) as spy:
        profile = classifier.adapt(target).profile
    (adapter, routed_target), bank = spy.call_args.args, fit_bank()
    with mock.patch.object(LinearExpert, "estimate_prompt", lambda expert, _: expert.prompt):
        unprompted = adapter.adapt(routed_target)
    for name, pool in [
        ("Routed", profile.pool),
        ("No domain prompts", unprompted),
        ("Networks", None),
    ]:
        model.profile = replace(profile, pool=pool)
        yield name, 0, scenario.test

    routing = adapter.routing
    routing = replace(
        routing, shares=np.ones_like(routing.shares), weights=np.ones_like(routing.weights)
    )
    config = replace(adapter.config, information_sharpness=0, min_retention=0, weight_floor=1e-9)
    equal = PoolAdapter(config, routing, bank).adapt(routed_target._replace(held_out_score=1))
    biases = routing.calibrations[:, 1, 1:] * compute_log_prior(bank.proportions)
    pools = {"Equal weights": equal} | {
        name.capitalize(): ExpertPool(0.0, bias, (expert,))
        for name, bias, expert in zip(routing.names, biases, equal.experts, strict=True)
    }
    statistics = replace(classifier.statistics, bank=bank)
    for name, pool in pools.items():
        model.window_classifier = replace(
            classifier, statistics=statistics, profile=replace(profile, pool=pool)
        )
        yield name, 0, scenario.test
    model.window_classifier = classifier


def remove_reptile(model):
    """Zeroes the prompts that Reptile learned, permanently."""
    for variable in [model.prompt, model.generators.kernel, model.generators.bias]:
        variable.assign(np.zeros(variable.shape, "float32"))
    model.restore_source_state()
    statistics = replace(model.source_statistics, prompt=model.get_prompt())
    model.window_classifier = model.window_classifier.with_statistics(statistics)


def _draw_skewed_rows(target, rng):
    first, *others = rng.permutation(target.class_names)
    main, rest = np.flatnonzero(target.y == first), np.flatnonzero(target.y != first)
    return {
        "One class": main,
        "Two classes": np.isin(target.y, [first, *others[:1]]),
        "90% one class": np.r_[main, rng.permutation(rest)[: max(1, len(main) // 9)]],
    }


def _apply(change, windows, y=...):
    y = windows.y if y is ... else y
    return Windows(change(windows.x.copy()), y, channels=windows.channels, rate=windows.rate)
