import gzip
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pond_keras import datasets, export_metadata, runtime

pytestmark = pytest.mark.one_backend


@pytest.mark.parametrize("version", range(1, export_metadata.FORMAT_VERSION + 1))
def test_stored_export_predicts_loads_profile_and_adapts(version, tmp_path):
    directory = Path(__file__).parent / "fixtures" / f"export_{version}"
    (tmp_path / "m.onnx").write_bytes(gzip.decompress((directory / "model.onnx.gz").read_bytes()))
    model, stored = runtime.Classifier(tmp_path / "m.onnx"), np.load(directory / "predictions.npz")
    # A migration approximates the way in which novelty lowers the confidence.
    tolerance = 1e-4 if version == export_metadata.FORMAT_VERSION else 0.1
    for name, classifier in [
        ("unadapted", model),
        ("adapted", model.with_profile(directory / "profile.npz")),
    ]:
        actual = classifier.predict(stored["x"])
        assert_array_equal(actual.argmax(axis=1), stored[name].argmax(axis=1))
        assert np.abs(actual - stored[name]).mean() < tolerance
    data = datasets.synthetic(domains=3, windows=30, length=16, channels=2)
    model.adapt(data.train.select(2))
    assert np.mean(model.classify(data.test.select(2)) == data.test.select(2).y) > 0.9
