"""`draw_balanced_sample` on a target that is mostly one class."""

import numpy as np
import pytest
from synthetic_motion import CONFIG, create_motion, fit_sources, hide_labels

from pond_keras.adaptation.signal.sampling import draw_balanced_sample

pytestmark = pytest.mark.one_backend


def test_draw_balanced_sample_gives_rare_classes_half_of_the_weight():
    x, y = create_motion(0, 2000)
    rows = np.r_[np.flatnonzero(y == 0), np.flatnonzero(y)[:30]]
    layout, rng = fit_sources()[3].layout, np.random.default_rng(0)
    sample = draw_balanced_sample(x[rows], hide_labels(rows), layout, CONFIG, rng)
    is_rare = np.isin(sample.x[:, 0, 0], x[y > 0, 0, 0])
    assert len(sample.x) == CONFIG.scored_window_count and sample.weights[is_rare].sum() > 0.5
