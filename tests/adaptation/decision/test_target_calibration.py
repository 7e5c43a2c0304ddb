"""The feature and decision stages with the prediction head, on synthetic features."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic_features import (
    CONFIG,
    WIDTH,
    adapt_head,
    create_domain,
    create_target,
    fit_classes,
    reveal_labels,
)

pytestmark = pytest.mark.one_backend

CLASSES, LABELS = fit_classes(), np.arange(200) % 4


def recognize(features, labels=None, logits=None, config=CONFIG):
    target = create_target(CLASSES, features, labels, logits)
    return adapt_head(CLASSES, target, config).classify(target.z, target.logits, 0)


def test_calibrate_target_flags_only_unseen_class():
    labels = np.arange(250) % 5
    _, novelty = recognize(create_domain(np.random.default_rng(1), labels))
    assert np.mean(novelty[labels == 4] > 0.5) > 0.9 and novelty[labels < 4].max() < 0.5


def test_calibrate_target_keeps_distant_target_unknown_except_near_labels():
    features = create_domain(np.random.default_rng(1), LABELS, shift=4.0)
    assert np.mean(recognize(features)[1] > 0.5) > 0.95
    _, novelty = recognize(features, reveal_labels(LABELS, [0]))
    assert np.median(novelty[LABELS == 0]) < 0.1
    assert np.median(novelty[LABELS > 0]) > np.median(novelty[LABELS == 0])


def test_calibrate_target_lowers_confidence_only_in_class_that_exceeds_its_proportion():
    labels = np.r_[LABELS, [0] * 50]
    features = create_domain(np.random.default_rng(1), labels, drift=0.2)
    probabilities, novelty = recognize(features)
    confidence = probabilities.max(axis=1)
    assert confidence[labels == 0].max() < 0.9 and np.mean(novelty > 0.5) < 0.02
    without_excess = recognize(features, config=replace(CONFIG, excess_novelty=0.0))[0].max(axis=1)
    assert np.median(without_excess[labels == 0]) > 0.9 < np.median(confidence[labels > 0])


def test_calibrate_target_keeps_confidence_in_target_of_one_class():
    features = create_domain(np.random.default_rng(1), 0 * LABELS, drift=0.2)
    assert np.median(recognize(features)[0].max(axis=1)) > 0.9


def test_calibrate_target_is_confident_in_distant_target_only_if_experts_agree_with_clusters():
    rng = np.random.default_rng(1)
    features = create_domain(rng, LABELS, shift=3.0 * (np.arange(WIDTH) > 3))
    noisy_logits = 0.6 * features[:, :4] + 3 * rng.normal(size=(200, 4))
    agreeing, disagreeing = (recognize(features, logits=each)[0] for each in (None, noisy_logits))
    assert agreeing.max(axis=1).mean() > 0.7 and disagreeing.max(axis=1).mean() < 0.5
