import numpy as np
import pytest
from synthetic_features import CONFIG, create_domain, create_target, fit_classes

from pond_keras.adaptation.clustering import compute_squared_distances
from pond_keras.adaptation.features.novelty import NoveltyDetector

pytestmark = pytest.mark.one_backend

CLASSES, LABELS = fit_classes(), np.arange(250) % 5


def measure_distances():
    target = create_target(CLASSES, create_domain(np.random.default_rng(1), LABELS))
    shrinkage, distances = CLASSES.plda.shrinkage, compute_squared_distances(target.z, target.z)
    return NoveltyDetector(CONFIG, CLASSES.novelty).predict(
        target.z * shrinkage, CLASSES.plda.means * shrinkage, target.logits, distances, LABELS < 0
    )


def test_predict_separates_unseen_class_better_by_neighborhood():
    windows, neighborhoods, *_ = measure_distances()
    gaps = [d[LABELS == 4].min() - d[LABELS < 4].max() for d in (windows, neighborhoods)]
    assert gaps[1] > max(gaps[0], 0)


def test_predict_gives_unseen_class_the_lowest_margins():
    margins = measure_distances().margins
    assert margins[LABELS == 4].max() < margins[LABELS < 4].min()
