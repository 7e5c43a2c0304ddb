import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pond_keras.adaptation import AdaptationConfig
from pond_keras.adaptation.linear.router import Evidence, Router, compute_information

pytestmark = pytest.mark.one_backend

ROUTER, LABELS = Router(AdaptationConfig()), np.arange(600) % 3


def create_evidence(*separations, labels=LABELS):
    """Independent experts with exact logits, from Gaussian classes that are so far apart."""
    rng = np.random.default_rng(0)
    logits = [each * rng.normal(each * np.eye(3)[labels]) for each in separations]
    return Evidence(np.array(logits), labels)


def test_calibrate_recovers_scale_of_exact_logits():
    scores = create_evidence(1.5).logits[0] / 20
    (factor, _), _ = ROUTER.calibrate(scores, np.log(np.full(3, 1 / 3)), LABELS)
    assert factor == pytest.approx(20, rel=0.2)


def test_fit_shares_drops_unskilled_expert_and_keeps_complementary_ones():
    shares = ROUTER.fit_shares(create_evidence(1.5, 0.1, 1.5), np.array([0.5, 0.01, 0.5]))
    assert shares[1] == 0 and (shares[[0, 2]] > 0.5).all()


def test_fit_weights_adds_linear_expert_only_if_it_lowers_the_loss():
    assert_array_equal(ROUTER.fit_weights(create_evidence(4, 1), np.ones(1), 2), [1, 0])
    assert ROUTER.fit_weights(create_evidence(0.1, 2), np.ones(1), 2)[1] > 0.7


def test_update_by_information_moves_weight_only_on_distant_target():
    weights, shares, retention = np.array([1.0, 0, 0]), np.ones(2), np.array([0.2, 0.5, 1.0])
    assert_allclose(ROUTER.update_by_information(weights, shares, retention, 0), weights)
    assert ROUTER.update_by_information(weights, shares, retention, 1)[2] > 0.9


def test_update_by_labels_moves_weight_to_expert_that_predicts_them():
    evidence = create_evidence(2, 2, labels=LABELS[:9])
    evidence.logits[0] = np.roll(evidence.logits[0], 1, axis=1)
    wrong, right = ROUTER.update_by_labels(np.array([0.5, 0.5]), evidence, 1)
    assert wrong < 0.2 < 0.5 < right


@given(st.integers(0, 99), st.floats(0, 50))
def test_compute_information_lies_between_zero_and_log_class_count(seed, scale):
    logits = scale * np.random.default_rng(seed).normal(size=(20, 4))
    assert -1e-9 <= compute_information(logits) <= np.log(4) + 1e-9


@pytest.mark.parametrize("separation, is_favored", [(0.01, False), (4, True)])
def test_update_by_agreement_favors_networks_only_if_they_are_accurate(separation, is_favored):
    logits = create_evidence(separation, 1).logits
    _, linear = ROUTER.update_by_agreement(np.array([0.3, 1.0]), logits, 0.35)
    assert linear < 0.2 if is_favored else linear > 0.9
