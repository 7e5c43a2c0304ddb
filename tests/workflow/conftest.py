import numpy as np
import pytest
import scripted

from pond_keras.data.fingerprints import TrainingFingerprints


class Doubter(scripted.NoveltyClassifier):
    """Left to itself, it asks about changes of class, and what it doesn't know."""

    fingerprints, is_adapted = TrainingFingerprints(), True

    def suggest(self, target, n):
        probabilities, novelty = self.recognize(target)
        return np.argsort(probabilities.max(axis=1) - novelty + 9 * target.labelled)[:n]


@pytest.fixture(scope="session")
def doubter():
    return Doubter
