"""`ChannelFaultDetector` on synthetic faults."""

import pytest
from synthetic_motion import (
    CONFIG,
    create_motion,
    create_rotation,
    fit_sources,
)

from pond_keras.adaptation.signal.faults import ChannelFaultDetector

pytestmark = pytest.mark.one_backend


def detect_faults(x):
    _, _, statistics, traits = fit_sources()
    return ChannelFaultDetector(CONFIG).fit(statistics.symptoms, traits).predict(x)


@pytest.mark.parametrize(
    "corrupt, expected",
    [
        (lambda x: 0.25, "is stuck"),
        (lambda x: x.clip(-0.02, 0.02), "is saturated"),
        (lambda x: x / 500, "is dead"),
        (lambda x: x + 500, "is far outside the sources' range"),
    ],
)
def test_predict_names_the_corrupted_channel_and_its_fault(corrupt, expected):
    x, _ = create_motion(0)
    x[..., 4] = corrupt(x[..., 4])
    assert detect_faults(x) == {4: expected}


def test_predict_finds_no_fault_in_a_rotated_or_rescaled_sensor():
    x, _ = create_motion(0)
    assert detect_faults(x @ create_rotation(0) * [1, 1, 1, 57, 57, 57]) == {}
