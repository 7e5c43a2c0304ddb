from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from synthetic_features import CONFIG, WIDTH, create_domain, create_target, fit_classes

from pond_keras import Windows
from pond_keras.adaptation.features.candidates import EXPERTS
from pond_keras.adaptation.validation import Validator, select_holdout
from pond_keras.data.indexed import IndexedWindows

pytestmark = pytest.mark.one_backend

CLASSES, LABELS = fit_classes(), np.arange(120) % 4
DEFAULT = Validator(CONFIG, CLASSES, True).default


def validate(source_count=4, is_independent=True, logits=None, shuffle=False, **domain):
    rng, labels = np.random.default_rng(1), np.tile(LABELS, source_count)
    features = np.concatenate([create_domain(rng, LABELS, **domain) for _ in range(source_count)])
    target = create_target(CLASSES, features, labels, logits)
    if shuffle:
        target = replace(target, z=rng.permutation(target.z))
    domains = np.arange(source_count).repeat(len(LABELS))
    return Validator(CONFIG, CLASSES, is_independent).fit(target, domains, rng)[0]


def test_fit_prefers_prototypes_where_they_correct_the_experts():
    validation = validate(shift=5 * np.eye(WIDTH)[0])
    experts_f1, mixture_f1 = validation.scores[:, 0, [EXPERTS, -1], 0].mean(axis=0)
    assert validation.weights[0, EXPERTS] < DEFAULT.weights[0, EXPERTS]
    assert mixture_f1 > experts_f1 + 0.1


def test_fit_prefers_experts_where_features_mislead():
    assert (validate(shuffle=True).weights[:, EXPERTS] > 0.6).all()


def test_fit_raises_temperature_of_experts_at_chance():
    logits = 4 * np.eye(4)[np.random.default_rng(2).integers(4, size=480)]
    assert validate(logits=logits).temperatures[0] > 10 * DEFAULT.temperatures[0]


def test_fit_moves_novelty_threshold_by_amount_of_evidence():
    one, four = (validate(count, drift=4).distances[0] for count in (1, 4))
    assert DEFAULT.distances[0] < one < four
    assert_array_equal(validate(is_independent=False, drift=4).distances, DEFAULT.distances)


@given(st.integers(1, 40), st.integers(1, 60))
def test_select_holdout_takes_whole_sources_and_at_most_half(source_count, size):
    domains = np.arange(source_count).repeat(size)
    windows = Windows(np.zeros((len(domains), 1, 1)))
    mask = select_holdout(CONFIG, IndexedWindows(windows, np.arange(len(domains)) % 2, domains))
    assert mask.mean() <= 0.5
    if source_count > 1 and size >= CONFIG.min_validation_windows:
        assert mask.any() and not set(domains[mask]) & set(domains[~mask])


def test_select_holdout_takes_end_of_each_class_of_one_source():
    sources = IndexedWindows(SimpleNamespace(), np.arange(2).repeat(6), np.zeros(12, int))
    assert np.flatnonzero(select_holdout(CONFIG, sources)).tolist() == [4, 5, 10, 11]


def test_select_holdout_skips_small_source():
    domains = np.repeat([0, 1, 2], [40, 40, 5])
    sources = IndexedWindows(SimpleNamespace(), np.arange(85) % 2, domains)
    assert set(domains[select_holdout(CONFIG, sources)]) == {1}


def test_select_holdout_prefers_source_with_rare_class():
    labels = np.zeros(120, int)
    labels[[0, 40]] = 1
    sources = IndexedWindows(SimpleNamespace(), labels, np.arange(3).repeat(40))
    assert labels[select_holdout(CONFIG, sources)].sum() == 1
