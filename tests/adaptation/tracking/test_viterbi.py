"""`decode_mountings` on scripted log likelihoods."""

import numpy as np
import pytest

from pond_keras.adaptation.tracking.config import TrackingConfig
from pond_keras.adaptation.tracking.viterbi import decode_mountings

pytestmark = pytest.mark.one_backend


def decode(script, recordings=None):
    """A digit is a window that fits only that mounting, and a dot one that fits both."""
    rows = {"0": [0, -1e6], "1": [-1e6, 0], ".": [0, 0]}
    recordings = np.zeros(len(script), int) if recordings is None else np.array(recordings)
    values = np.array([rows[each] for each in script])
    return "".join(map(str, decode_mountings(TrackingConfig(switch_penalty=2), values, recordings)))


def test_decode_mountings_ignores_outliers_and_finds_a_lasting_change():
    assert decode("0001000" + "1110111") == "0" * 7 + "1" * 7


def test_decode_mountings_places_an_ambiguous_change_between_recordings():
    assert decode("000......111", [0] * 5 + [1] * 7) == "0" * 5 + "1" * 7
