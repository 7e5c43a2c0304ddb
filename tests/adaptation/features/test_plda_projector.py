import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pond_keras.adaptation import AdaptationConfig
from pond_keras.adaptation.features.plda import PLDAProjector

pytestmark = pytest.mark.one_backend

UNREGULARIZED = AdaptationConfig(covariance_shrinkage=1e-9, drift_scale=1.0)


@given(st.integers(0, 999))
def test_fit_recovers_drift_axis_and_variance_under_any_mixing(seed):
    rng = np.random.default_rng(seed)
    labels, domains = np.tile(np.arange(2), 10_000), np.arange(200).repeat(100)
    latent = rng.normal(size=(20_000, 3)) + 5 * np.eye(3)[labels]
    latent[:, 2] += 3 * rng.normal(size=(200, 2))[domains, labels]
    features = latent @ (np.eye(3) + rng.normal(size=(3, 3)) / 5)
    projector = PLDAProjector(UNREGULARIZED, (3, 0), (8, 8)).fit(features, labels, domains, 2)
    assert projector.model.variances[-1] == pytest.approx(9, rel=0.3)
    assert projector.model.variances[:-1].max() < 0.1
    z = projector.model.transform(features)
    assert abs(np.corrcoef(z[:, -1], latent[:, 2])[0, 1]) > 0.85
    assert_allclose(np.linalg.norm(np.diff(projector.model.means, axis=0)), 50**0.5, rtol=0.1)


def test_fit_reduces_each_block_and_accepts_one_source_with_constant_feature():
    features = np.random.default_rng(0).normal(size=(60, 12)) * (np.arange(12) > 0)
    projector = PLDAProjector(AdaptationConfig(), (8, 4), (3, 2))
    model = projector.fit(features, np.arange(60) % 2, np.zeros(60, int), 3).model
    assert model.projection.shape == (12, 5) and model.means.shape == (3, 5)
    assert np.isfinite(model.projection).all() and model.variances.min() > 0
