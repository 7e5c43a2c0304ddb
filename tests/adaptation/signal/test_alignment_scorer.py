"""`AlignmentScorer` on synthetic rotations."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic_motion import CONFIG, create_motion, create_rotation, create_scorer

from pond_keras.adaptation.signal.alignment import SensorAlignment

pytestmark = pytest.mark.one_backend


IDENTITY, ROTATION = SensorAlignment.identity(6), create_rotation(0)
INVERSE = SensorAlignment(np.ones(6), ROTATION.T)


def test_predict_scores_the_true_rotation_highest():
    x, rotations = create_motion(0)[0], [create_rotation(seed) for seed in range(8)]
    candidates = [SensorAlignment(np.ones(6), rotation.T) for rotation in rotations]
    assert create_scorer(x @ rotations[5]).predict(candidates).argmax() == 5


def test_predict_scores_correct_labels_above_wrong_ones():
    x, y = create_motion(0)
    correct, wrong = (create_scorer(x, labels).predict([IDENTITY]) for labels in (y, y[::-1]))
    assert correct > wrong


def test_select_accepts_the_inverse_only_for_rotated_windows():
    x, _ = create_motion(0)
    assert create_scorer(x @ ROTATION).select(IDENTITY, INVERSE, 2) is INVERSE
    assert create_scorer(x).select(IDENTITY, INVERSE, 2) is IDENTITY


def test_select_rejects_a_better_candidate_beyond_max_distance():
    x, _ = create_motion(0)
    assert create_scorer(x @ ROTATION).select(IDENTITY, INVERSE, 0.1) is IDENTITY


def test_select_reports_a_gain_on_too_few_classes_as_ambiguous():
    x, y = create_motion(0)
    scorer = create_scorer(x[y == 0] @ ROTATION)
    (gain,) = np.diff(scorer.predict([IDENTITY, INVERSE]))
    scorer.config = replace(CONFIG, min_evidence=2 * gain)
    selected = scorer.select(IDENTITY, INVERSE, 2)
    assert selected.is_identity and selected.is_ambiguous


def test_select_rejects_a_change_that_only_splits_one_class():
    x, y = create_motion(0, 400)
    scorer = create_scorer(x[y == 0])
    features = scorer.experts(x[y == 0])[0]
    predicted = np.r_[np.zeros(100, int), np.arange(100) % 2]
    scorer.experts = lambda _: (np.r_[features, features], 9 * np.eye(4)[predicted])
    assert scorer.select(IDENTITY, INVERSE, 2).is_identity


def test_compute_distances_is_near_1_only_for_the_true_rotation():
    scorer = create_scorer(create_motion(0)[0] @ ROTATION)
    unaligned, aligned = scorer.compute_distances([IDENTITY, INVERSE])
    assert aligned < CONFIG.max_reduced_distance < CONFIG.max_rotated_distance < unaligned
