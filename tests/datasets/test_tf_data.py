import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pond_keras import datasets

pytestmark = pytest.mark.one_backend

ROUND_TRIP = """
import numpy as np, pytest, tensorflow as tf
from tensorflow_datasets.core.utils import gcs_utils
from pond_keras import datasets

# A local folder stands in for the bucket, and any look at it fails.
gcs_utils.GCS_ROOT_DIR = "bucket"
gcs_utils.exists = lambda path: pytest.fail(f"TFDS looked for {path}")
gcs_utils._is_gcs_disabled = False

for name, folder in [("watch", None), ("hhar", "files")]:
    datasets.tfds_builder(name, folder, tfds_dir="records").download_and_prepare()
    builder = datasets.tfds_builder(name, tfds_dir="records")
    original = datasets.load(name, folder)
    assert set(builder.info.splits) == set(original.splits)
    stored = builder.as_dataset(split="test")
    back = datasets.from_tf_data(stored, builder.info)
    for field in ("x", "y", "domain", "channels", "rate"):
        np.testing.assert_array_equal(getattr(back, field), getattr(original.test, field))

own = tf.data.Dataset.from_tensor_slices((np.ones((2, 5, 3)), ["sit", "g\\u00e5"], [7, 8]))
assert datasets.from_tf_data(own, series=0, label=1, domain=2).y.tolist() == ["sit", "g\\u00e5"]
for bad, message in [(own.repeat(), "endless"), (own.batch(2), "batched")]:
    with pytest.raises(ValueError, match=message):
        datasets.from_tf_data(bad, series=0, label=1, domain=2)
"""


@pytest.mark.skipif(
    not (find_spec("tensorflow") and find_spec("tensorflow_datasets")), reason="needs TFDS"
)
def test_round_trip_without_the_bucket(tmp_path, wisdm_files):
    (tmp_path / "files").mkdir()
    (tmp_path / "files" / "test_2.pt").write_bytes(wisdm_files["test_2.pt"])
    environment = os.environ | {"KERAS_BACKEND": "tensorflow", "POND_KERAS_CACHE": str(tmp_path)}
    subprocess.run([sys.executable, "-c", ROUND_TRIP], cwd=tmp_path, env=environment, check=True)


def test_a_missing_extra_or_a_wrong_name_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    monkeypatch.delitem(sys.modules, "pond_keras.datasets.tfds", raising=False)
    with pytest.raises(ModuleNotFoundError, match="'tfds' extra"):
        datasets.tfds_builder("watch")
    with pytest.raises(ValueError, match="Expected name to be one of"):
        datasets.tfds_builder("clock")


def test_other_keys_one_channel_and_no_labels():
    elements = [{"eeg": np.full(4, at), "who": b"07", "at": at} for at in (10, 0, 9)]
    windows = datasets.from_tf_data(elements, series="eeg", label=None, domain="who", position="at")
    assert_array_equal(windows.x, np.ones((3, 4, 1)) * [[[0]], [[9]], [[10]]])
    assert (windows.class_names, windows.domain_names) == ([], ["07"])


@pytest.mark.parametrize(
    ("elements", "message"),
    [
        ([], "empty"),
        ([{"x": np.ones(4)}], r"series= to be one of the keys \['x'\]"),
        ([{"series": np.ones(length)} for length in (4, 5)], "one length"),
        ([{"series": np.ones((2, 4, 3))}], "Unbatch"),
    ],
)
def test_unusable_elements_are_explained(elements, message):
    with pytest.raises(ValueError, match=message):
        datasets.from_tf_data(elements, label=None, domain=None)
