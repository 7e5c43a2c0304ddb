from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from synthetic_features import CONFIG

from pond_keras.adaptation.decision.stacking import StackingCombiner

pytestmark = pytest.mark.one_backend


def test_fit_recovers_mixture_weights():
    rng, expected = np.random.default_rng(0), np.array([0.6, 0.3, 0.1])
    probabilities = rng.dirichlet(np.full(5, 0.2), (3, 5000))
    labels = rng.multinomial(1, np.tensordot(expected, probabilities, 1)).argmax(axis=1)
    config = replace(CONFIG, probability_floor=1e-9)
    assert_allclose(
        StackingCombiner(config, np.ones(3)).fit(probabilities, labels).weights, expected, atol=0.03
    )
    halfway = StackingCombiner(config, np.ones(3)).fit(probabilities, labels, weight=0.5).weights
    assert_allclose(halfway, (expected + 1 / 3) / 2, atol=0.02)


def test_update_equals_bayes_rule_under_label_noise():
    probabilities = np.array([[[0.8, 0.1, 0.1]], [[0.2, 0.4, 0.4]]])
    config = replace(CONFIG, probability_floor=1e-12, label_noise=0.2)
    combiner = StackingCombiner(config, np.array([0.25, 0.75])).update(probabilities, np.array([0]))
    joint = np.array([0.25 * (0.8 * 0.8 + 0.1 * 0.2), 0.75 * (0.8 * 0.2 + 0.1 * 0.8)])
    assert_allclose(combiner.weights, joint / joint.sum())


def test_update_keeps_accurate_candidate_despite_two_wrong_labels():
    labels = np.arange(10) % 5
    probabilities = np.stack([np.eye(5)[labels], np.full((10, 5), 0.2)])
    labels[:2] += 1
    combiner = StackingCombiner(CONFIG, np.ones(2)).update(probabilities, labels)
    assert combiner.weights[0] > 0.95
    errors = combiner.compute_error_probabilities(probabilities, labels)
    assert (errors > 0.5).tolist() == [True] * 2 + [False] * 8


@given(st.integers(0, 999), st.integers(1, 2000))
def test_fit_and_update_keep_weights_normalized_and_zeros_zero(seed, count):
    rng = np.random.default_rng(seed)
    probabilities, labels = np.eye(3)[rng.integers(3, size=(3, count))], rng.integers(3, size=count)
    combiner = StackingCombiner(CONFIG, np.array([1.0, 0.0, 2.0]))
    weights = combiner.fit(probabilities, labels, 0.5).update(probabilities, labels).weights
    assert weights[1] == 0 and weights.sum() == pytest.approx(1)
