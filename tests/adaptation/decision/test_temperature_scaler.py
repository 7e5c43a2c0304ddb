import numpy as np
import pytest
from scipy.special import softmax

from pond_keras.adaptation.decision.temperature import TemperatureScaler

pytestmark = pytest.mark.one_backend


def create_scores(temperature):
    """Returns scores whose labels are drawn from their softmax at `temperature`."""
    rng = np.random.default_rng(0)
    scores = 4 * rng.normal(size=(5000, 4))
    return scores, rng.multinomial(1, softmax(scores / temperature, axis=1)).argmax(axis=1)


@pytest.mark.parametrize("temperature", [1.5, 4.0, 12.0])
def test_fit_recovers_temperature(temperature):
    scaler = TemperatureScaler(1.0, 50, 1e-6).fit(*create_scores(temperature))
    assert scaler.temperature == pytest.approx(temperature, rel=0.1)


def test_fit_shrinks_toward_default_and_never_sharpens():
    assert TemperatureScaler(1.0, 50, 1e-6).fit(
        *create_scores(4), 0.5
    ).temperature == pytest.approx(2, rel=0.05)
    assert TemperatureScaler(1.0, 50, 1e-6).fit(*create_scores(0.3)).temperature == pytest.approx(
        1, abs=0.01
    )


def test_predict_is_nearly_uniform_after_random_labels():
    scores, labels = create_scores(1e9)
    assert TemperatureScaler(1.0, 50, 0.03).fit(scores, labels).predict(scores).max() < 0.35
