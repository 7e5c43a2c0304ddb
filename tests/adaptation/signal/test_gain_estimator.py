"""`GainEstimator` on synthetic changes of unit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from synthetic_motion import CONFIG, create_motion, create_sample, fit_sources

from pond_keras.adaptation.signal.alignment import SensorAlignment
from pond_keras.adaptation.signal.gain import GainEstimator

pytestmark = pytest.mark.one_backend


IDENTITY = SensorAlignment.identity(6)


def fit_estimator(x):
    _, _, statistics, traits = fit_sources()
    estimator = GainEstimator(CONFIG, statistics.mixture, traits.layout)
    return estimator.fit(create_sample(x), IDENTITY.present)


@pytest.mark.parametrize("factor, tolerance", [(180 / np.pi, 1e-6), (1e-3, 1e-6), (200, 0.2)])
def test_predict_recovers_the_gain_of_one_sensor(factor, tolerance):
    factors = np.repeat([1, factor], 3)
    gains = fit_estimator(create_motion(0)[0] * factors).predict(IDENTITY).gains
    assert_allclose(gains * factors, 1, atol=tolerance)


def test_predict_and_exclude_misfit_leave_unchanged_sensors_alone():
    estimator = fit_estimator(create_motion(0)[0])
    assert estimator.exclude_misfit(estimator.predict(IDENTITY)).is_identity


def test_exclude_misfit_excludes_a_sensor_that_no_gain_fits():
    x, _ = create_motion(0)
    x[..., 3:] = 80 + x[..., 3:] / 100
    estimator = fit_estimator(x)
    assert set(estimator.exclude_misfit(estimator.predict(IDENTITY)).faults) == {3, 4, 5}
