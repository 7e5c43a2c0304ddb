"""`adapt`, `timeline` and `stream` on a synthetic sensor with known changes of mounting."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_motion import compute_features, create_motion, create_rotation, index_sources

from pond_keras import Windows
from pond_keras.adaptation import AdaptationConfig, SourceStatistics
from pond_keras.adaptation.pipeline import create_unadapted_profile
from pond_keras.adaptation.sources import Sources
from pond_keras.data.fingerprints import TrainingFingerprints
from pond_keras.data.origin import Origin
from pond_keras.inference import ProfileMethods, WindowClassifier
from pond_keras.timeline import Timelines

pytestmark = pytest.mark.one_backend

COUNT, LENGTH = 96, 64
SAME, ROTATED, OTHER = np.eye(6), create_rotation(0), create_rotation(7)
RESCALED = np.diag([9.80665] * 3 + [1] * 3)


@cache
def create_classifier():
    schema, data = index_sources([create_motion(seed, 120) for seed in range(1000, 1003)])
    x, config = data.windows.x, AdaptationConfig()
    means = [compute_features(x[data.labels == label]).mean(axis=0) for label in range(4)]

    def run_experts(x, prompt):
        features = compute_features(x).astype("float32")
        return features, -4 * np.square(features[:, None] - means).sum(axis=2)

    statistics = SourceStatistics(np.zeros(1, np.float32))
    return WindowClassifier(
        experts=run_experts,
        map_batches=lambda function, windows, *_: function(windows.x),
        schema=schema,
        config=config,
        seed=0,
        has_prototypes=True,
        statistics=statistics,
        profile=create_unadapted_profile(schema, config, statistics),
    ).fit(Sources(data, np.ones(len(x)), (), x.mean(axis=(0, 1)), 0))


class Model(ProfileMethods, Timelines):
    def __init__(self, target=None, **settings):
        classifier = replace(create_classifier(), config=AdaptationConfig(**settings))
        self.window_classifier = classifier if target is None else classifier.adapt(target)
        self.schema, self.fingerprints = classifier.schema, TrainingFingerprints()


def create_recording(*matrices, seed=0):
    """Returns `COUNT` windows under each matrix, in bouts of 12, and their classes."""
    parts = [create_motion(seed + index, COUNT) for index in range(len(matrices))]
    order = np.arange(COUNT).reshape(2, -1, 4).swapaxes(1, 2).ravel()
    x = np.concatenate([x[order] @ m for (x, _), m in zip(parts, matrices, strict=True)])
    return x.astype("float32"), np.concatenate([y[order] for _, y in parts])


def add_origin(x, file="log", domain=0):
    start = np.arange(len(x)) * float(LENGTH)
    return Windows(
        x, None, domain, origin=Origin(np.broadcast_to(file, len(x)), start, start + LENGTH)
    )


def get_accuracy(model, x, y):
    return np.mean(model.recognize(x)[0].argmax(axis=1) == y)


def expand_bouts(bouts):
    counts = np.rint((bouts["end_s"] - bouts["start_s"]) / LENGTH).astype(int)
    return np.repeat(bouts["class"].to_numpy(), counts)


def run_stream(model, x, chunk_size=10**9, delay=None):
    stream, samples = model.stream(delay, stride=LENGTH), x.reshape(-1, 6)
    chunks = np.split(samples, range(chunk_size, len(samples), chunk_size))
    decisions = [decision for chunk in chunks for decision in stream.push(chunk)] + stream.flush()
    return np.array([decision["class"] for decision in decisions])


@pytest.mark.parametrize(
    "matrices",
    [(SAME, ROTATED), (OTHER, ROTATED), (SAME, RESCALED), (SAME, ROTATED, OTHER)],
    ids=["rotation", "both rotated", "gain", "two changes"],
)
def test_adapt_finds_each_mounting_and_classifies_its_held_out_windows(matrices):
    model = Model(Windows(create_recording(*matrices)[0]))
    starts = [each for each in model.findings if "starts at" in each]
    assert starts == [
        f"Mounting {i + 1} starts at window {i * COUNT}." for i in range(len(matrices))
    ]
    for matrix in matrices:
        assert get_accuracy(model, *create_recording(matrix, seed=50)) > 0.95


def test_adapt_uses_one_mounting_for_a_sensor_that_is_put_back():
    x, _ = create_recording(SAME, ROTATED, SAME)
    shuffled = np.random.default_rng(0).permutation(len(x))
    groups = Model().group_by_mounting(add_origin(x)[shuffled])
    assert [set(shuffled[rows] // COUNT) for rows in groups] == [{0, 2}, {1}]


@pytest.mark.parametrize("matrix", [SAME, ROTATED, RESCALED], ids=["same", "rotated", "rescaled"])
def test_adapt_without_a_change_equals_adapt_without_tracking(matrix):
    x, y = create_recording(matrix, matrix)
    target = Windows(x[np.argsort(y, kind="stable")])
    model, expected = Model(target), Model(target, max_mounting_count=1)
    assert model.findings == expected.findings
    assert_array_equal(model.recognize(x)[0], expected.recognize(x)[0])


def test_adapt_finds_a_rotation_with_a_dead_gyroscope():
    x, _ = create_recording(SAME, ROTATED)
    groups = Model().group_by_mounting(Windows(x * [1, 1, 1, 0, 0, 0]))
    assert len(groups) == 2 and abs(len(groups[0]) - COUNT) <= 12


def test_adapt_and_timeline_ignore_one_rotated_posture():
    x, y = create_recording(SAME, SAME)
    x = np.concatenate([x, *[x[y == 3] @ ROTATED] * 4])
    assert len(Model().group_by_mounting(Windows(x))) == 1
    assert not Model().timeline(add_origin(x)).attrs


def test_predict_with_two_mountings_is_independent_of_the_batch_and_survives_saving(tmp_path):
    model, restored = Model(Windows(create_recording(SAME, RESCALED)[0])), Model()
    model.save_profile(tmp_path / "profile.npz")
    restored.load_profile(tmp_path / "profile.npz")
    x = create_recording(SAME, RESCALED, seed=50)[0][::8]
    probabilities, novelty = model.recognize(x)
    alone = np.concatenate([restored.recognize(window[None])[0] for window in x])
    assert_allclose(alone, probabilities, atol=1e-4)
    assert np.mean(novelty >= 0.5) < 0.1


@pytest.mark.parametrize("is_adapted", [False, True])
@pytest.mark.parametrize("block_size", [8192, 110])
def test_timeline_follows_changes_and_leaves_the_model_unchanged(is_adapted, block_size):
    target = Windows(create_recording(SAME, seed=50)[0]) if is_adapted else None
    model, (x, y) = (
        Model(target, tracking_block_size=block_size),
        create_recording(SAME, ROTATED, ROTATED, SAME, RESCALED, RESCALED),
    )
    classifier, bouts = model.window_classifier, model.timeline(add_origin(x))
    untracked = Model(target, max_mounting_count=1).timeline(add_origin(x))
    assert np.mean(expand_bouts(bouts) == y) > 0.97 > 0.8 > np.mean(expand_bouts(untracked) == y)
    assert f"Mounting 2 starts at {COUNT * LENGTH}.0 s in log." in bouts.attrs["findings"]
    assert model.window_classifier is classifier


def test_timeline_keeps_a_new_class_of_large_amplitude_in_another_unit():
    x, y = create_recording(SAME)
    means = x[y == 0].mean(axis=1, keepdims=True)
    x = np.concatenate([x, (means + 20 * (x[y == 0] - means))[:12]])
    expected = [*y.tolist(), *[4] * 12]
    bouts = Model(Windows(x, expected)).timeline(add_origin(x * 1000))
    assert expand_bouts(bouts).tolist() == expected


def test_timeline_keeps_the_mounting_of_windows_whose_labels_adapt_read():
    x, y = create_recording(SAME)
    model = Model(Windows(x, y))
    transform = replace(model.profile.transform, matrix=ROTATED.astype("float32"))
    model.window_classifier = model.window_classifier.with_transform(transform)
    assert model.timeline(add_origin(create_recording(SAME, seed=50)[0])).attrs
    assert not model.timeline(add_origin(x)).attrs


def test_timeline_starts_each_domain_from_the_model_mounting():
    x, y = create_recording(ROTATED, SAME)
    rows = np.r_[:COUNT, COUNT : COUNT + 12]
    bouts = Model().timeline(add_origin(x[rows], domain=rows // COUNT))
    assert np.mean(expand_bouts(bouts) == y[rows]) > 0.97


def test_timeline_uses_all_mountings_of_the_profile_without_findings():
    model = Model(Windows(create_recording(SAME, ROTATED)[0]))
    x, y = create_recording(ROTATED, SAME, seed=50)
    bouts = model.timeline(add_origin(x))
    assert np.mean(expand_bouts(bouts) == y) > 0.97 and not bouts.attrs


def test_stream_follows_a_change_within_two_tests_for_any_chunk_size():
    model, (x, y) = Model(), create_recording(SAME, ROTATED, ROTATED)
    classes, settled = run_stream(model, x), np.r_[:COUNT, COUNT + 64 : len(x)]
    untracked = run_stream(Model(max_mounting_count=1), x)
    assert np.mean((classes == y)[settled]) > 0.97 > 0.8 > np.mean((untracked == y)[settled])
    assert_array_equal(run_stream(model, x, chunk_size=151), classes)


def test_stream_with_infinite_delay_equals_timeline_without_a_change():
    model, (x, _) = Model(), create_recording(SAME, SAME)
    expected = expand_bouts(model.timeline(add_origin(x)))
    assert_array_equal(run_stream(model, x, delay=math.inf), expected)


def test_stream_keeps_a_bounded_history():
    stream = Model(screened_window_count=40).stream(stride=LENGTH)
    stream.push(create_recording(SAME)[0].reshape(-1, 6))
    assert len(stream._tracker.history) == 40
    assert all(window.base is None for window in stream._tracker.history)
