from unittest import mock

import numpy as np
import pytest
import synthetic_signals as signals

from pond_keras import Windows
from pond_keras.adaptation import AdaptationConfig
from pond_keras.adaptation.linear.experts import LinearExpert
from pond_keras.adaptation.linear.training import BankTrainer
from pond_keras.data.indexed import IndexedWindows

pytestmark = pytest.mark.one_backend


def cross_validate_templates(windows):
    domains = np.arange(4).repeat(len(signals.LABELS))
    sample = IndexedWindows(windows, np.tile(signals.LABELS, 4), domains)
    sample = sample[np.random.default_rng(0).permutation(len(sample))]
    trainer = BankTrainer.from_sample(AdaptationConfig(), sample, sample.domains, 4)
    result = trainer.cross_validate("templates", sample.domains == 2)
    return result.is_prompted, np.mean(result.logits[1].argmax(axis=1) == sample.labels)


def test_cross_validate_keeps_domain_prompts_unless_they_do_harm():
    is_prompted, accuracy = cross_validate_templates(
        signals.create_windows(signals.create_codes, "abcd")
    )
    assert is_prompted and accuracy > 0.95

    alike = Windows(np.tile(signals.create_windows(signals.create_codes, "a").x, (4, 1, 1)))
    assert cross_validate_templates(alike)[0]
    with mock.patch.object(LinearExpert, "estimate_prompt", lambda expert, _: -expert.prompt):
        is_prompted, accuracy = cross_validate_templates(alike)
    assert not is_prompted and accuracy > 0.95
