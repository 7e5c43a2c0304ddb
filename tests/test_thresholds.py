import math

import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from scripted import CLASSES, MeanClassifier, create_signal, create_windows

from pond_keras import Windows, evaluation, workflow
from pond_keras.data.fingerprints import TrainingFingerprints
from pond_keras.data.thresholds import apply_thresholds
from pond_keras.inference import ThresholdMethods

pytestmark = pytest.mark.one_backend


class CalibratedClassifier(ThresholdMethods, MeanClassifier):
    fingerprints = TrainingFingerprints()


def create_calibration_windows(rng, count):
    """Returns windows of the class "walk", whose probability is uniform from 0 to 1."""
    x = rng.normal(0, 1e-4, (count, 8, 4))
    x[:, :, 2] += rng.random((count, 1))
    return Windows(x, ["walk"] * count)


@given(st.integers(0, 99), st.floats(0.001, 0.999))
def test_apply_thresholds_predicts_class_exactly_where_it_reaches_threshold(seed, threshold):
    probabilities = np.random.default_rng(seed).dirichlet([0.3] * 3, 200)
    probabilities[0] = [(1 - threshold) / 2, (1 - threshold) / 2, threshold]
    probabilities[1:4] = np.eye(3)
    predicted = apply_thresholds(probabilities, CLASSES, {"walk": threshold}).argmax(axis=1)
    expected = np.where(probabilities[:, 2] >= threshold, 2, probabilities[:, :2].argmax(axis=1))
    np.testing.assert_array_equal(predicted, expected)


def test_apply_thresholds_selects_highest_odds_ratio_when_every_class_has_threshold():
    probabilities = np.array([[0.5, 0.3, 0.2], [0.6, 0.35, 0.05]])
    scores = apply_thresholds(probabilities, [1, 5, 9], {1: 0.45, "5": 0.9, 9: 0.1})
    assert scores.argmax(axis=1).tolist() == [2, 0]
    scores = apply_thresholds(probabilities, [1, 5, 9], {1: 0.99, 5: 0.4, 9: 0.99})
    assert scores.argmax(axis=1).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("thresholds", "message"),
    [
        ({"swim": 0.5}, "labels in thresholds to be among .* got 'swim'"),
        ({"sit": 20}, r"thresholds\['sit'\] to be from 0 to 1, got 20"),
        ({"sit": math.nan}, "got nan"),
        ({"sit": "0.2"}, "got '0.2'"),
        (0.2, "thresholds to map labels to numbers.* got 0.2"),
    ],
)
def test_timeline_and_stream_reject_invalid_thresholds(thresholds, message):
    with pytest.raises(ValueError, match=message):
        MeanClassifier().timeline(create_windows(create_signal("ss")), thresholds=thresholds)
    with pytest.raises(ValueError, match=message):
        MeanClassifier().stream(thresholds=thresholds)


def test_timeline_and_stream_find_weak_bout_with_threshold_and_report_its_probability():
    samples, model = create_signal("s" * 30), MeanClassifier([60.0] * 3)
    samples[80:120, :3] = [0, 0.7, 0.3]
    windows = create_windows(samples)
    assert model.timeline(windows)["class"].tolist() == ["sit"]
    bouts = model.timeline(windows, thresholds={"walk": 0.1})
    assert bouts["class"].tolist() == ["sit", "walk", "sit"]
    assert (bouts.start_s[1], bouts.end_s[1], bouts.probability[1]) == pytest.approx((20, 30, 0.3))
    stream = model.stream(stride=2, thresholds={"walk": 0.1})
    decisions = stream.push(samples) + stream.flush()
    assert [each["start_s"] for each in decisions if each["class"] == "walk"] == [*range(20, 30, 2)]


@pytest.mark.parametrize(("count", "sensitivity"), [(9, 0.9), (19, 0.8), (39, 0.5)])
def test_estimate_thresholds_reaches_sensitivity_on_new_windows_on_average(count, sensitivity):
    rng, model = np.random.default_rng(0), CalibratedClassifier()
    thresholds = [
        model.estimate_thresholds(create_calibration_windows(rng, count), {"walk": sensitivity})
        for _ in range(300)
    ]
    actual = 1 - np.mean([each["walk"] for each in thresholds])
    assert actual == pytest.approx(sensitivity, abs=0.015)


def test_estimate_thresholds_rejects_too_few_windows_and_sensitivity_of_1():
    windows = create_calibration_windows(np.random.default_rng(0), 8)
    with pytest.raises(ValueError, match=r"at least 9 labelled windows of 'walk'.* got 8"):
        CalibratedClassifier().estimate_thresholds(windows, {"walk": 0.9})
    with pytest.raises(ValueError, match=r"sensitivity\['walk'\] to be above 0 and below 1"):
        CalibratedClassifier().estimate_thresholds(windows, {"walk": 1})


def test_estimate_thresholds_skips_adaptation_labels_and_assess_skips_calibration_windows(caplog):
    sources, target = tiny.windows({1: 18, 2: 18}), tiny.windows({4: 60}, seed=1)
    model = tiny.model("FineTune")
    model.fit(sources, **tiny.BRIEF)
    model.adapt(target.keep_labels(range(6)))
    thresholds = model.estimate_thresholds(target[:30], {"sit": 0.7})
    assert thresholds == pytest.approx(model.estimate_thresholds(target[6:30], {"sit": 0.7}))
    result, rows = evaluation.assess(model, target, thresholds=thresholds), np.arange(60)
    np.testing.assert_array_equal(result.scored, (rows >= 30) | ((rows >= 6) & (target.y != "sit")))
    is_detected = model.classify(target[30:], thresholds=thresholds) == "sit"
    expected = is_detected[target.y[30:] == "sit"].mean()
    assert result.class_scores["sit"]["sensitivity"] == pytest.approx(expected)
    assert "calibration windows" not in caplog.text
    model.estimate_thresholds(sources, {"sit": 0.7})
    assert "trained on some of the calibration windows" in caplog.text


def test_predictions_reports_probability_of_class_that_reaches_threshold():
    model = MeanClassifier()
    model.predict = lambda windows, verbose: np.array([[0.1, 0.6, 0.3], [0.1, 0.8, 0.1]])
    windows = create_windows(create_signal("ss"))
    table = workflow.predictions(model, windows, thresholds={"walk": 0.2})
    assert (table["class"], table["probability"]) == (["walk", "sit"], [0.3, 0.8])
