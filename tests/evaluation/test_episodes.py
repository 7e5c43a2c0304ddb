import numpy as np
import pytest
from scripted import create_windows

from pond_keras.evaluation.reporting.episodes import compute_episode_scores

pytestmark = pytest.mark.one_backend


def score_class_1(true, predicted, skipped=(), **options):
    """Each character is a window's class index, or . for no label. Windows are shuffled."""
    hop = options.get("hop", 8)
    windows = create_windows(np.zeros((8 + hop * (len(true) - 1), 4)), **options)
    true, predicted = (np.array(["012".find(c) for c in each]) for each in (true, predicted))
    scored = (true >= 0) & ~np.isin(np.arange(len(true)), skipped)
    rows = np.random.default_rng(0).permutation(len(true))
    scores = compute_episode_scores(windows[rows], true[rows], predicted[rows], scored[rows], 2)
    return [values[1] for values in scores.values()]


def test_compute_episode_scores_counts_true_predicted_and_detected_episodes_and_seconds():
    assert score_class_1("0111001100010", "0101002200101") == [3, 4, 1, 12, 8, 4]


def test_compute_episode_scores_counts_overlapping_time_once():
    assert score_class_1("0.111.0", "0111110", hop=4) == [1, 1, 1, 4, 4, 4]


def test_compute_episode_scores_splits_at_new_file_but_not_at_unscored_window():
    assert score_class_1("11111", "11111", skipped=[1], file=list("aaabb")) == [2, 2, 2, 8, 8, 8]


def test_compute_episode_scores_ignores_predictions_in_unlabelled_time():
    assert score_class_1("00...00", "0001000") == [0] * 6
