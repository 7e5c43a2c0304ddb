from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from synthetic_features import CONFIG, WIDTH, create_domain, create_target, fit_classes

from pond_keras.adaptation.clustering import compute_squared_distances
from pond_keras.adaptation.features.proportions import Proportions
from pond_keras.adaptation.features.prototypes import PrototypeAdapter, add_new_classes

pytestmark = pytest.mark.one_backend

CLASSES, LABELS = fit_classes(), np.arange(200) % 4


def fit_adapter(target, config=CONFIG, proportions=None):
    adapter = PrototypeAdapter(config, CLASSES.plda.means, CLASSES.plda.variances)
    return adapter.fit(target.z, target.logits, target.labels, target.mask, proportions)


@given(st.integers(0, 999))
def test_update_moves_from_prior_to_sample_means_with_weight(seed):
    z = CLASSES.plda.transform(create_domain(np.random.default_rng(seed), LABELS, drift=2))
    adapter, one_hot = (
        PrototypeAdapter(CONFIG, CLASSES.plda.means, CLASSES.plda.variances),
        np.eye(4)[LABELS],
    )
    assert_allclose(adapter.update(z, 0 * one_hot).means, CLASSES.plda.means, atol=1e-3)
    assert_allclose(adapter.update(z, 1e4 * one_hot).means, one_hot.T @ z / 50, atol=1e-2)


def test_fit_corrects_shift_that_misleads_experts():
    shift = 6 * np.eye(WIDTH)[0]
    target = create_target(CLASSES, create_domain(np.random.default_rng(1), LABELS, shift=shift))
    scores = fit_adapter(target).predict(target.z, target.logits)
    assert np.mean(target.logits.argmax(axis=1) == LABELS) < 0.85
    assert np.mean(scores.argmax(axis=1) == LABELS) > 0.97


def test_fit_ignores_distant_outliers():
    features = create_domain(np.random.default_rng(1), LABELS)
    clean = fit_adapter(create_target(CLASSES, features)).means
    features[:4] *= 1000
    target = create_target(CLASSES, features)
    unweighted = fit_adapter(target, replace(CONFIG, outlier_distance=1e12)).means
    assert np.abs(fit_adapter(target).means - clean).max() < 0.5 < np.abs(unweighted - clean).max()


def test_fit_does_not_split_one_cluster_into_absent_class():
    rng, labels = np.random.default_rng(1), np.zeros(200, int)
    features = create_domain(rng, labels, drift=0)
    features[:, -1] += rng.choice([-4, 4], 200)  # Variation that is unrelated to any class.
    logits = np.outer(features[:, -1] < 0, [4, 0, 0, 0]) + np.outer(
        features[:, -1] >= 0, [3, 3.2, 0, 0]
    )
    target = create_target(CLASSES, features, logits=logits + rng.normal(size=(200, 4)) / 9)
    target = replace(target, z=target.z + (CLASSES.plda.means[1] - CLASSES.plda.means[0]) / 2)
    split = fit_adapter(target, replace(CONFIG, min_class_separation=0.0)).assignments
    assert split.mean(axis=0)[1] > 0.3
    assert fit_adapter(target).assignments.mean(axis=0)[0] > 0.95


def test_fit_moves_assignments_toward_given_proportions():
    features = create_domain(np.random.default_rng(1), LABELS % 2, drift=0) / 6
    target = create_target(CLASSES, features)
    given_proportions = Proportions(np.array([0.8, np.nan, 0, 0]), 1.0)
    before, after = (
        fit_adapter(target, proportions=p).assignments.mean(axis=0)
        for p in (None, given_proportions)
    )
    assert abs(after[0] - 0.8) < 0.1 < abs(before[0] - 0.8)


def test_add_new_classes_gives_each_cluster_a_prototype():
    z = (
        create_domain(np.random.default_rng(1), np.arange(60) % 2 + 5, drift=0) * [[1]]
        + 20 * np.eye(WIDTH)[np.arange(60) % 2]
    )
    labels = np.where(np.arange(60) < 10, 4, -1)
    means, membership, indices = add_new_classes(
        np.zeros((4, WIDTH)), z, labels, compute_squared_distances(z, z), CONFIG
    )
    assert len(means) >= 6 and membership[4:].argmax(axis=1).tolist() == [4] * (len(means) - 4)
    assert not set(indices[:10:2]) & set(indices[1:10:2]) and (indices[10:] == -1).all()
