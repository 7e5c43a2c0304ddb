"""The feature and decision stages together, on synthetic features."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic_features import (
    CONFIG,
    WIDTH,
    create_domain,
    create_target,
    fit_classes,
    reveal_labels,
)

from pond_keras.adaptation.decision.posterior import accepts_prompt, infer_posterior
from pond_keras.adaptation.features.candidates import EXEMPLAR_BASED, EXPERTS, CandidateSet
from pond_keras.adaptation.validation import create_default_validation

pytestmark = pytest.mark.one_backend

CLASSES, LABELS = fit_classes(), np.arange(200) % 4


def infer(features, labels=None, classes=CLASSES, novelty=0.0, held_out_f1=1.0):
    candidates = CandidateSet(CONFIG, classes, 0.75, create_target(classes, features, labels))
    scores = np.full((1, 2, 6, 2), held_out_f1)
    validation = replace(create_default_validation(CONFIG, 0.5), scores=scores)
    return infer_posterior(CONFIG, candidates, validation, np.full(len(features), novelty))


def compute_accuracy(posterior, labels):
    return np.mean(posterior.probabilities.argmax(axis=1) == labels)


@pytest.mark.parametrize("seed", range(3))
def test_infer_posterior_excludes_two_wrong_labels_of_ten(seed):
    labels = reveal_labels(LABELS, range(10))
    labels[[2, 7]] = 0
    posterior = infer(create_domain(np.random.default_rng(seed), LABELS), labels)
    assert posterior.mislabeled_indices.tolist() == [2, 7]
    assert compute_accuracy(posterior, LABELS) > 0.97


def test_infer_posterior_keeps_contradicted_labels_if_held_out_accuracy_is_low():
    labels = reveal_labels(LABELS, range(10))
    labels[2] = 0
    features = create_domain(np.random.default_rng(0), LABELS)
    assert not len(infer(features, labels, held_out_f1=0.7).mislabeled_indices)


def test_infer_posterior_follows_labels_that_contradict_sources():
    permuted = (LABELS + 1) % 4
    features = create_domain(np.random.default_rng(1), LABELS, drift=1.5)
    posterior = infer(features, reveal_labels(permuted, range(10)), novelty=0.5)
    assert posterior.weights[EXEMPLAR_BASED].sum() > 0.95 and not len(posterior.mislabeled_indices)
    assert compute_accuracy(posterior, permuted) > 0.95


def test_infer_posterior_keeps_rare_class_that_labels_miss():
    labels = np.r_[np.arange(194) % 3, [3] * 6]
    features = create_domain(np.random.default_rng(1), labels)
    predicted = infer(features, reveal_labels(labels, range(10))).probabilities.argmax(axis=1)
    assert (predicted[-6:] == 3).all() and np.mean(predicted == labels) > 0.97


@pytest.mark.parametrize("seed", range(3))
def test_infer_posterior_loses_nothing_by_ten_labels_among_19_classes(seed):
    rng, classes, labels = np.random.default_rng(seed), fit_classes(19), np.arange(570) % 19
    features = create_domain(rng, labels, drift=1)
    revealed = reveal_labels(labels, rng.permutation(570)[:10])
    before, after = (
        compute_accuracy(infer(features, y, classes), labels) for y in (None, revealed)
    )
    assert after > before - 0.01 > 0.9


def test_infer_posterior_changes_nothing_for_unlabelled_target_of_one_class():
    posterior = infer(create_domain(np.random.default_rng(1), np.zeros(100, int)))
    assert posterior.weights[EXPERTS] == 1


def test_infer_posterior_gives_mistaken_cluster_to_class_without_label():
    features = create_domain(np.random.default_rng(1), LABELS, drift=0.2)
    features[LABELS == 3] += [5, 0, 0, -5, 8, *[0] * (WIDTH - 5)]
    posterior = infer(features, reveal_labels(LABELS, np.flatnonzero(LABELS < 3)[:9]))
    assert np.mean(posterior.fit.probabilities[EXPERTS].argmax(axis=1) == LABELS) < 0.8
    assert compute_accuracy(posterior, LABELS) > 0.97


def test_create_classifiers_leaves_classes_that_labelled_target_lacks_to_prototypes():
    rng, labels = np.random.default_rng(1), LABELS % 2
    target = create_target(CLASSES, create_domain(rng, labels), reveal_labels(labels, range(10)))
    candidates = CandidateSet(CONFIG, CLASSES, 0.75, target)
    fit, weights = candidates.fit(target.labels >= 0), np.array([0, 0.1, 0, 0.9, 0])
    prototypes, exemplars = candidates.create_classifiers(fit, weights, target.z)
    test = create_target(CLASSES, create_domain(rng, labels + 2, drift=1))
    prior = prototypes.predict(test.z, test.logits, 0.75)
    predicted = exemplars.predict(test.z, prior, prototypes.means)[0].argmax(axis=1)
    assert np.mean(predicted == labels + 2) > 0.95


@pytest.mark.parametrize("wrong_rows", [[], [2, 7]])
def test_accepts_prompt_requires_gain_only_if_labels_contradict_prototypes(wrong_rows):
    rng, labels = np.random.default_rng(1), reveal_labels(LABELS, range(10))
    labels[wrong_rows] = 0
    features = create_domain(rng, LABELS)
    clean = create_target(CLASSES, features, labels)
    noisy = replace(clean, logits=clean.logits + 20 * rng.normal(size=(200, 4)))
    posterior = infer(features, labels)

    def accepts(before, after):
        candidates = CandidateSet(CONFIG, CLASSES, 0.75, before)
        return accepts_prompt(CONFIG, candidates, posterior, after.z, after.logits)

    assert accepts(noisy, clean) and not accepts(clean, noisy)
    assert accepts(clean, clean) == (not wrong_rows)
