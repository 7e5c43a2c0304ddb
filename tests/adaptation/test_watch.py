"""The default POND, trained in full on the shipped data, on realistic targets."""

from dataclasses import replace

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from pond_keras import Windows, datasets, models
from pond_keras.adaptation.file_schema import PROFILE
from pond_keras.data.origin import Origin
from pond_keras.utils.records import pack_record

pytestmark = pytest.mark.one_backend

WATCH, WITHHELD = datasets.load("watch"), "pendulum"
WHOLE, WHOLE_TEST = WATCH.train.select(7), WATCH.test.select(7)
TARGET, TEST = (each[each.y != WITHHELD] for each in (WHOLE, WHOLE_TEST))
ROTATION = np.kron(np.eye(2), Rotation.from_rotvec([1.0, -2.0, 0.5]).as_matrix())
GYROSCOPE = np.arange(6) >= 3


@pytest.fixture(scope="module")
def trained():
    model, sources = models.POND(seed=0), WATCH.train.select(range(1, 6))
    model.fit(sources[sources.y != WITHHELD], verbose=0)
    return model


@pytest.fixture
def model(trained):
    trained.reset_adaptation()
    return trained


def apply_change(windows, change, channels=None):
    x = change(windows.x.copy()).astype("float32")
    return Windows(x, windows.y, channels=channels or windows.channels, rate=windows.rate)


def compute_f1(model, windows):
    return model.evaluate(windows, verbose=0, return_dict=True)["macro_f1"]


def score_adapted(model, change, channels=None):
    model.adapt(apply_change(TARGET, change, channels).keep_labels(0))
    return compute_f1(model, apply_change(TEST, change, channels))


def test_adapt_to_unchanged_target_is_accurate_and_reports_no_change(model):
    assert len(model.backbone) == 3 and model.findings == []
    assert compute_f1(model, TEST) > 0.75
    assert score_adapted(model, lambda x: x) > 0.9
    assert "taken as it is" in model.findings[0]
    assert np.mean(model.novelty(TEST) >= 0.5) < 0.1


@pytest.mark.parametrize(
    "change, finding",
    [
        (lambda x: x @ ROTATION, "(ax to wz) is"),
        (lambda x: x[..., [1, 0, 2, 4, 3, 5]], "(ax to wz) is"),
        (lambda x: x * np.where(GYROSCOPE, 180 / np.pi, 1), "(wx, wy, wz) reads"),
        (lambda x: x @ ROTATION * np.where(GYROSCOPE, 1, 9.80665), "m/s² for g?"),
        (lambda x: x / 1000, "(ax, ay, az) reads 0.001"),
    ],
    ids=["turned", "swapped", "deg/s", "turned and in m/s2", "a thousandth"],
)
def test_adapt_corrects_and_reports_rotation_and_gain(model, change, finding):
    assert compute_f1(model, apply_change(TEST, change)) < 0.75
    assert score_adapted(model, change) > 0.88
    assert finding in " ".join(model.findings)


def test_recognize_reports_wrong_unit_as_unknown(model):
    for factor in (1e-3, 9.81, 1e20):
        probabilities, novelty = model.recognize(TEST.x * np.float32(factor))
        assert np.mean(novelty >= 0.5) > 0.95 and np.median(probabilities.max(axis=1)) < 0.5


@pytest.mark.parametrize("noise", [0, 0.002, 0.02])
def test_adapt_ignores_motionless_windows_and_reports_them_unknown(model, noise):
    table = np.random.default_rng(0).normal([0, 0, 1, 0, 0, 0], noise, (400, 128, 6))
    assert (model.novelty(table) >= 0.5).all()
    model.adapt(np.concatenate([TARGET.x, table]))
    assert (model.novelty(table) >= 0.5).all() and model.predict(table).max() < 0.5
    assert compute_f1(model, TEST) > 0.9


def test_adapt_to_one_class_changes_no_prediction(model):
    before = model.classify(TEST)
    for name in model.class_names:
        model.adapt(TARGET[TARGET.y == name].keep_labels(0))
        assert_array_equal(model.profile.transform.matrix, np.eye(6))
        assert_array_equal(model.classify(TEST), before)


def corrupt_channel(channel, values):
    def change(x):
        x[..., channel] = values(x[..., channel])
        return x

    return change


@pytest.mark.parametrize(
    "change, finding",
    [
        (corrupt_channel(3, lambda x: 0.25), "wx is stuck"),
        (corrupt_channel(3, lambda x: x / 500), "wx is dead"),
        (corrupt_channel(3, lambda x: x.clip(-0.05, 0.05)), "wx is saturated"),
        (corrupt_channel(3, lambda x: 80 + x), "wx is far outside"),
        (corrupt_channel(slice(3, 6), lambda x: 80 + x / 100), "(wx, wy, wz) is unlike"),
    ],
)
def test_adapt_excludes_faulty_channel(model, change, finding):
    assert score_adapted(model, change) > 0.8
    assert finding in model.findings[0]


def test_adapt_with_glitches_keeps_score(model):
    def with_glitches(x):
        x[::7, 50, 1], x[3::11, 9, 4], x[0, 0, 0] = 32767, -9999, 3e38
        return x

    assert abs(score_adapted(model, with_glitches) - score_adapted(model, lambda x: x)) < 0.01


def test_predict_accepts_missing_and_reordered_channels(model):
    backwards = apply_change(TEST, lambda x: x[..., ::-1], TEST.channels[::-1])
    assert_array_equal(model.predict(backwards), model.predict(TEST))
    lacking = lambda x: x[..., :3], ["AX", "AY", "AZ"]
    assert compute_f1(model, apply_change(TEST, *lacking)) > 0.7
    assert score_adapted(model, *lacking) > 0.8
    assert "(wx, wy, wz) is missing" in model.findings[0]
    model.adapt(TARGET.keep_labels(0))
    with pytest.raises(ValueError, match=r"\['wx', 'wy', 'wz'\] are missing"):
        model.predict(apply_change(TEST, *lacking))


def test_adapt_reports_unseen_class_unknown_until_labelled(model):
    unseen = WHOLE_TEST.y == WITHHELD
    model.adapt(WHOLE.keep_labels(0))
    probabilities, novelty = model.recognize(WHOLE_TEST)
    assert np.mean(novelty[unseen] >= 0.5) > 0.7 and probabilities[unseen].max() < 0.9
    scores = model.evaluate(WHOLE_TEST, verbose=0, return_dict=True)
    right = np.where(novelty >= 0.5, unseen, model.classify(WHOLE_TEST) == WHOLE_TEST.y)
    assert scores["accuracy"] == pytest.approx(right.mean())
    before = compute_f1(model, TEST)

    y = np.full(len(WHOLE), None)
    y[np.flatnonzero(WHOLE.y == WITHHELD)[[2, 9, -3]]] = "swing", " Swing", "swing"
    y[np.flatnonzero(WHOLE.y == "upright row")[0]] = "Upright  Row"
    model.adapt(WHOLE.with_labels(y))
    assert model.class_names[:-1] == model.schema.class_names
    assert (
        model.class_names[-1].strip().lower() == "swing" and "is a new class" in model.findings[1]
    )
    assert np.mean(model.classify(WHOLE_TEST)[unseen] == model.class_names[-1]) > 0.9
    assert np.mean(model.classify(TEST) == TEST.y) > before - 0.02
    model.reset_adaptation()
    assert model.class_names == model.schema.class_names


def test_adapt_follows_labels_that_contradict_experts(model):
    names = model.class_names
    renamed = dict(zip(names, np.roll(names, 1).tolist(), strict=True))
    target, test = (each.with_labels([renamed[y] for y in each.y]) for each in (TARGET, TEST))
    model.adapt(target.keep_labels(model.suggest(target, 18)))
    assert compute_f1(model, test) > 0.8


def test_group_by_mounting_separates_two_rotations(model):
    x = np.concatenate([TARGET.x, TARGET.x @ ROTATION, TEST.x, TEST.x @ ROTATION])
    files = np.repeat(list("abcd"), [len(TARGET), len(TARGET), len(TEST), len(TEST)])
    times = np.arange(len(x)) * 2.56
    groups = model.group_by_mounting(Windows(x, origin=Origin(files, times, times + 2.56)))
    assert [set(files[rows]) for rows in groups] == [{"a", "c"}, {"b", "d"}]


def test_adapt_follows_a_rotation_halfway_in_predict_and_in_call(model):
    model.adapt(TARGET.x)
    expected = compute_f1(model, TEST)
    model.adapt(np.concatenate([TARGET.x, TARGET.x @ ROTATION]))
    assert f"Mounting 2 starts at window {len(TARGET)}." in model.findings
    rotated = apply_change(TEST, lambda x: x @ ROTATION)
    assert min(compute_f1(model, TEST), compute_f1(model, rotated)) > expected - 0.03
    x = np.concatenate([TEST.x[:4], rotated.x[:4]])
    assert_allclose(keras.ops.convert_to_numpy(model(x)), model.predict(x), atol=1e-4)


def test_load_profile_restores_target_from_small_file(model, tmp_path):
    path = tmp_path / "ann.npz"
    with pytest.raises(ValueError, match="not adapted"):
        model.save_profile(path)
    model.adapt(apply_change(WHOLE, lambda x: x @ ROTATION).keep_labels(12))
    expected = model.predict(TEST), model.findings, model.class_names, model.fingerprints
    model.save_profile(path)
    assert path.stat().st_size < 100_000
    model.adapt(TARGET.keep_labels(3))
    model.load_profile(path)
    assert_array_equal(model.predict(TEST), expected[0])
    assert (model.findings, model.class_names, model.fingerprints) == expected[1:]


@pytest.mark.parametrize(
    "corrupt, message",
    [
        (lambda own: pack_record(PROFILE, replace(own, model="0" * 32)), "another model"),
        (lambda own: pack_record(PROFILE, replace(own, format_version=99)), "newer format"),
        (lambda own: pack_record(PROFILE, own)[:-500], "damaged"),
        (lambda own: pack_record(PROFILE, replace(own, prompt=np.array([print]))), "damaged"),
        (lambda own: b"", "damaged"),
    ],
)
def test_load_profile_of_invalid_file_changes_nothing(model, tmp_path, corrupt, message):
    model.adapt(TARGET[::4].keep_labels(0))
    own = model.profile
    (tmp_path / "other.npz").write_bytes(corrupt(own))
    with pytest.raises(ValueError, match=message):
        model.load_profile(tmp_path / "other.npz")
    assert model.profile is own


@pytest.mark.parametrize("label", [-1, "", "None", 3])
def test_adapt_rejects_placeholder_or_index_as_new_class(model, label):
    with pytest.raises(ValueError, match="An unlabelled window has the label None"):
        model.adapt(TARGET.with_labels([*TARGET.y[:5], *[label] * (len(TARGET) - 5)]))


def test_adapt_to_noise_leaves_it_unknown(model):
    noise = np.random.default_rng(0).normal(size=(200, 128, 6))
    model.adapt(noise)
    assert np.mean(model.novelty(noise) >= 0.5) > 0.95 and model.findings[1].startswith("0%")


def test_adapt_learns_new_class_outside_source_range(model):
    amplified = WHOLE[WHOLE.y == WITHHELD].x * 10
    y = [None] * len(TARGET) + ["shake" if i % 5 == 0 else None for i in range(len(amplified))]
    model.adapt(Windows(np.concatenate([TARGET.x, amplified]), y))
    assert (model.classify(amplified) == "shake").all() and (model.novelty(amplified) < 0.5).all()


@pytest.mark.parametrize("label_count", [0, 10, len(TARGET)])
def test_adapt_to_known_classes_keeps_alarm_for_later_unknown_windows(model, label_count):
    unseen, swapped = WHOLE_TEST[WHOLE_TEST.y == WITHHELD], TEST.x[..., [3, 4, 5, 0, 1, 2]]
    model.adapt(TARGET.keep_labels(label_count))
    assert np.mean(model.predict(unseen).max(axis=1) > 0.9) <= 0.2
    assert np.mean(model.novelty(swapped) >= 0.5) > 0.9
    assert np.mean(model.novelty(TEST) >= 0.5) < 0.1


def test_adapt_with_labels_of_known_classes_leaves_unseen_class_unknown(model):
    model.adapt(WHOLE.keep_labels(np.flatnonzero(WHOLE.y != WITHHELD)[::20]))
    assert np.mean(model.novelty(WHOLE_TEST[WHOLE_TEST.y == WITHHELD]) >= 0.5) > 0.7
