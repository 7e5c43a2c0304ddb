"""Features of several domains, drawn from a PLDA model whose parameters are known."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from pond_keras.adaptation import AdaptationConfig
from pond_keras.adaptation.decision.calibration import calibrate_target, create_calibration
from pond_keras.adaptation.decision.posterior import infer_posterior
from pond_keras.adaptation.features.candidates import CandidateSet, TargetFeatures
from pond_keras.adaptation.features.statistics import ClassEstimator
from pond_keras.adaptation.head import PredictionHead
from pond_keras.adaptation.signal.transform import ChannelTransform
from pond_keras.adaptation.state import Profile, SourceStatistics
from pond_keras.adaptation.validation import create_default_validation

CONFIG, WIDTH = AdaptationConfig(), 24


def create_domain(rng, labels, drift=0.5, shift=0.0):
    """Class `k` has unit variance about 6 on axis `k`, plus its `drift` and a shared `shift`."""
    means = 6 * np.eye(WIDTH) + drift * rng.normal(size=(WIDTH, WIDTH)) + shift
    return (means[labels] + rng.normal(size=(len(labels), WIDTH))).astype(np.float32)


def fit_classes(class_count=4, source_count=4, seed=0):
    rng, labels = np.random.default_rng(seed), np.arange(40 * class_count) % class_count
    features = np.concatenate([create_domain(rng, labels) for _ in range(source_count)])
    sample = SimpleNamespace(
        labels=np.tile(labels, source_count), domains=np.arange(source_count).repeat(len(labels))
    )
    proportions = np.full((source_count, class_count), 1 / class_count)
    return ClassEstimator(CONFIG, proportions, 0).fit(features, sample)


def create_target(classes, features, labels=None, logits=None):
    """By default, the experts are the sources' linear classifier, and no window has a label."""
    logits = 0.6 * features[:, : len(classes.plda.means)] if logits is None else logits
    labels = np.full(len(features), -1) if labels is None else labels
    mask = np.ones(len(features), bool)
    return TargetFeatures(classes.plda.transform(features), logits, labels, mask)


def reveal_labels(labels, rows):
    return np.where(np.isin(np.arange(len(labels)), rows), labels, -1)


def adapt_head(classes, target, config=CONFIG):
    """Runs the feature and decision stages under the default validation."""
    validation = create_default_validation(config, classes.novelty.spread)
    statistics = SourceStatistics(np.zeros(1), classes, validation=validation)
    transform, calibration = (
        ChannelTransform.unchanged(1, None),
        create_calibration(config, validation),
    )
    profile = Profile("", transform, statistics.prompt, calibration)
    novelty = PredictionHead(statistics, profile).classify(target.z, target.logits, 0)[1]
    candidates = CandidateSet(config, classes, calibration.expert_temperature, target)
    posterior = infer_posterior(config, candidates, validation, novelty)
    calibration, offsets = calibrate_target(config, validation, candidates, posterior)
    prototypes, exemplars = candidates.create_classifiers(
        posterior.fit, posterior.weights, target.z
    )
    exemplars = replace(exemplars, novelty_offsets=offsets)
    profile = replace(profile, calibration=calibration, prototypes=prototypes, exemplars=exemplars)
    return PredictionHead(statistics, profile)
