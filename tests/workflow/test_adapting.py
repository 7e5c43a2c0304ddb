import gzip
from dataclasses import replace
from pathlib import Path

import pytest

from pond_keras import datasets
from pond_keras.cli.opening import open_model
from pond_keras.workflow.adapting import adapt_temporarily

pytestmark = pytest.mark.one_backend

DATA = datasets.synthetic(domains=3, windows=60, length=16, channels=2)


@pytest.fixture
def model(tmp_path):
    stored = Path(__file__).parents[1] / "fixtures" / "export_1" / "model.onnx.gz"
    (tmp_path / "m.onnx").write_bytes(gzip.decompress(stored.read_bytes()))
    return open_model(tmp_path / "m.onnx")


def test_adapt_temporarily_resets_an_unadapted_model(model):
    with adapt_temporarily(model, DATA.test.select(2)) as findings:
        assert model.is_adapted and findings == model.findings
    assert not model.is_adapted


def test_adapt_temporarily_skips_a_model_that_needs_labels(model):
    statistics = replace(model.source_statistics, classes=None, signal=None)
    model.window_classifier = model.window_classifier.with_statistics(statistics)
    with adapt_temporarily(model, DATA.test.select(2)) as findings:
        assert not model.is_adapted and not findings


def test_open_model_rejects_a_profile():
    with pytest.raises(ValueError, match=r"--profile ann\.npz"):
        open_model(Path("ann.npz"))
