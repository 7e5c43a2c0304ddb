import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pond_keras.adaptation.clustering import compute_squared_distances
from pond_keras.adaptation.features.propagation import LabelPropagator

pytestmark = pytest.mark.one_backend


def fit_propagator(z):
    return LabelPropagator(3, 0.01, 10).fit(compute_squared_distances(z, z))


def test_predict_applies_label_to_its_cluster_only():
    z = np.r_[np.arange(8.0), np.arange(8.0) + 100][:, None]
    prior, labels = np.array([[0.9, 0.1]] * 16), np.where(np.arange(16) == 0, 1, -1)
    assert fit_propagator(z).predict(prior, labels).argmax(axis=1).tolist() == [1] * 8 + [0] * 8


@given(st.integers(0, 999), st.integers(1, 30), st.booleans())
def test_predict_returns_probabilities_that_keep_labels(seed, count, has_duplicates):
    rng = np.random.default_rng(seed)
    z = rng.integers(0, 2, (count, 2)) * 1.0 if has_duplicates else rng.normal(size=(count, 3))
    labels = np.where(rng.random(count) < 0.3, rng.integers(3, size=count), -1)
    probabilities = fit_propagator(z).predict(rng.dirichlet(np.ones(3), count), labels)
    assert probabilities.min() >= 0
    assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)
    assert_array_equal(probabilities[labels >= 0].argmax(axis=1), labels[labels >= 0])
