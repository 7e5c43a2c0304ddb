"""`SourceAligner` on a synthetic source that is rotated and in another unit."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic_motion import (
    CONFIG,
    compute_relative_error,
    create_motion,
    create_rotation,
    index_sources,
)

from pond_keras.adaptation.signal.sources import SourceAligner

pytestmark = pytest.mark.one_backend


@given(st.integers(0, 999))
def test_fit_aligns_only_the_rotated_and_rescaled_source(seed):
    sources = [create_motion(seed + index) for index in range(3)]
    expected, y = sources[1]
    sources[1] = expected @ create_rotation(seed) * [1, 1, 1, 57, 57, 57], y
    schema, data = index_sources(sources)
    aligner = SourceAligner(CONFIG).fit(data, schema.traits.layout, np.random.default_rng(0))
    assert [alignment.is_identity for alignment in aligner.alignments] == [True, False, True]
    assert compute_relative_error(aligner.transform(data).windows.x[60:120], expected) < 0.25
