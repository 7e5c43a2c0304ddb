import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from pond_keras.metrics import (
    MacroF1,
    calibration_error,
    compute_class_scores,
    confusion_matrix,
    macro_f1,
)

positions = st.lists(st.integers(0, 5), min_size=8, max_size=8).map(np.int32)


@given(positions, positions)
def test_macro_f1_equals_scikit_learn(true, predicted):
    probabilities, metric = np.eye(6, dtype="float32")[predicted], MacroF1()
    for half in (slice(4), slice(4, None)):
        metric.update_state(true[half], probabilities[half])
    expected = pytest.approx(reference.f1_score(true, predicted, average="macro"))
    assert float(metric.result()) == expected
    assert macro_f1(true, probabilities) == expected
    counts = reference.confusion_matrix(true, predicted, labels=range(6))
    assert np.array_equal(confusion_matrix(true, predicted, 6), counts)


def test_macro_f1_weighs_samples_and_resets():
    true, predicted, weights = np.int32([0, 0, 1, 2]), [0, 1, 1, 1], np.float32([1, 3, 2, 0.5])
    metric = MacroF1()
    assert float(metric.result()) == 0
    metric.update_state(true, np.eye(6, dtype="float32")[true])
    metric.reset_state()
    metric.update_state(true, np.eye(6, dtype="float32")[predicted], weights)
    expected = reference.f1_score(true, predicted, average="macro", sample_weight=weights)
    assert float(metric.result()) == pytest.approx(expected)


@pytest.mark.one_backend
def test_the_confusion_matrix_takes_narrow_integers():
    labels = np.uint8([19])
    assert confusion_matrix(labels, labels, 20)[19, 19] == 1


@pytest.mark.one_backend
def test_calibration_error_is_the_gap_within_bins():
    probabilities = np.array([[0.75, 0.25]] * 4 + [[0.0, 1.0]] * 2)
    assert calibration_error(np.array([0, 0, 0, 1, 1, 1]), probabilities) == 0
    assert calibration_error(np.array([0, 0, 0, 0, 1, 0]), probabilities) == pytest.approx(2 / 6)


@pytest.mark.one_backend
def test_compute_class_scores_equals_scikit_learn_with_ties_and_absent_class():
    rng = np.random.default_rng(0)
    true, probabilities = rng.integers(3, size=80), rng.dirichlet([1] * 4, 80).round(1)
    scores = compute_class_scores(true, probabilities)
    expected = reference.precision_recall_fscore_support(
        true, probabilities.argmax(axis=1), average=None, zero_division=np.nan
    )
    np.testing.assert_allclose(
        [scores[k] for k in ("precision", "sensitivity", "f1")], expected[:3]
    )
    aucs = [reference.roc_auc_score(true == i, probabilities[:, i]) for i in range(3)]
    np.testing.assert_allclose(scores["auc"], [*aucs, np.nan])
