import numpy as np
import pytest
from numpy.testing import assert_allclose
from synthetic_features import CONFIG

from pond_keras.adaptation.features.proportions import ProportionEstimator

pytestmark = pytest.mark.one_backend

BALANCED = ProportionEstimator(CONFIG).fit(np.full((3, 7), 1 / 7))


@pytest.mark.parametrize("concentration", [2, 20, 200])
def test_fit_recovers_dirichlet_concentration(concentration):
    mean = np.array([0.7, 0.2, 0.1])
    sources = np.random.default_rng(0).dirichlet(concentration * mean, 2000)
    estimator = ProportionEstimator(CONFIG).fit(sources)
    assert estimator.concentrations[0] == pytest.approx(concentration, rel=0.15)
    assert_allclose(estimator.mean, mean, atol=0.02)


def test_predict_expects_classes_that_random_labels_miss_if_sources_are_balanced():
    values, strength = BALANCED.predict(np.array([3, 2, 2, 2, 1, 0, 0]))
    assert strength > 0.9 and values.min() > 0.13


def test_predict_follows_labels_that_show_only_two_classes():
    values, strength = BALANCED.predict(np.array([5, 5, 0, 0, 0, 0, 0]))
    assert strength < 0.15 and values[:2].sum() > 0.9


@pytest.mark.parametrize("sources", [[[1, 0, 0], [0.5, 0.5, 0], [0.5, 0, 0.5]], [[0.4, 0.3, 0.3]]])
def test_predict_is_weak_if_sources_are_inconsistent_or_only_one(sources):
    estimator = ProportionEstimator(CONFIG).fit(np.array(sources))
    assert estimator.predict(np.array([4, 3, 3])).strength < 0.2
