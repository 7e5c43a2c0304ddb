"""Runs leave-one-domain-out validation of the networks and of the linear experts."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from pond_keras.adaptation.features.candidates import TargetFeatures
from pond_keras.adaptation.linear.training import BankTrainer
from pond_keras.adaptation.sources import SourceSampler
from pond_keras.adaptation.state import Validation
from pond_keras.adaptation.validation import Validator, select_holdout
from pond_keras.data.sampling import create_rng
from pond_keras.data.windows import Windows
from pond_keras.utils.threads import cores


def validate_sources(
    sampler: SourceSampler, run_networks: Callable[[Windows], Any], is_independent: bool
) -> Validation:
    """Treats the windows of `select_holdout` as targets of the others.

    Args:
        sampler: Holds the sources and the settings.
        run_networks: Maps windows to features and logits.
        is_independent: Whether the networks have so far been trained without those windows.
    """
    config, data = sampler.config, sampler.sources.data
    is_held_out = select_holdout(config, data)
    training = sampler.sample_strata(~is_held_out, config.max_source_windows // 2)
    is_independent &= not np.isin(data.domains[is_held_out], training.domains).any()
    sample, count = sampler.sample_holdout(is_held_out, np.isin(data.labels, training.labels))
    names = sampler.sources.linear_experts if count else ()
    is_scored = np.arange(len(sample)) < count

    # The networks' first pass mostly compiles, on one core, so the linear experts use the others.
    with ThreadPoolExecutor(cores()) as executor:
        if names:
            # Where one source is split, its held-out part is a domain of its own.
            groups, class_count = 2 * sample.domains + is_scored, len(sampler.schema.class_names)
            trainer = BankTrainer.from_sample(config, sample, groups, class_count)
            results = executor.map(lambda name: trainer.cross_validate(name, is_scored), names)
        classes = sampler.create_estimator().fit(run_networks(training.windows)[0], training)
        validator = Validator(config, classes, is_independent)
        if not count:
            return validator.default
        features, logits = run_networks(sample.windows[:count])
        held_out = TargetFeatures(
            classes.plda.transform(features), logits, sample.labels[:count], np.ones(count, bool)
        )
        rng = create_rng(sampler.seed, "validation")
        validation, networks = validator.fit(held_out, sample.domains[:count], rng)
        if networks is None or not names:
            return validation
        routing = trainer.fit_router(dict(zip(names, results, strict=True)), networks)
    return replace(validation, routing=routing)
