"""Stored records are read by an explicit schema, and validated before they are allocated."""

import gzip
import io
import json
import tracemalloc
import zipfile
from collections import defaultdict
from dataclasses import dataclass, fields, replace
from pathlib import Path

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import pond_keras
from pond_keras import runtime
from pond_keras.adaptation import file_schema
from pond_keras.data.file_schema import decode_description, encode_description
from pond_keras.saving import records as saved_records
from pond_keras.saving.migrations import FORMAT_VERSION
from pond_keras.utils import records
from pond_keras.utils.array_archive import DamagedFileError

pytestmark = pytest.mark.one_backend

FIXTURES = Path(__file__).parents[1] / "fixtures"
PROFILE_BYTES = (FIXTURES / "export_1" / "profile.npz").read_bytes()
with np.load(io.BytesIO(PROFILE_BYTES)) as archive:
    PROFILE_ENTRIES = dict(archive)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    path.write_bytes(gzip.decompress((FIXTURES / "export_1" / "model.onnx.gz").read_bytes()))
    return runtime.Classifier(path)


def read_profile(classifier, data):
    return saved_records.read_profile(data, classifier.schema, classifier.source_statistics)


def replace_entry(name, value, save=np.savez_compressed):
    save(buffer := io.BytesIO(), **PROFILE_ENTRIES | {name: value})
    return buffer.getvalue()


def replace_raw_entry(name, content, compression=zipfile.ZIP_STORED):
    source, buffer = zipfile.ZipFile(io.BytesIO(PROFILE_BYTES)), io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as target:
        for entry in source.namelist():
            target.writestr(entry, content if entry == f"{name}.npy" else source.read(entry))
    return buffer.getvalue()


def build_header(text):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text


def assert_same_archive(actual, expected):
    actual, expected = (dict(np.load(io.BytesIO(data))) for data in (actual, expected))
    assert json.loads(actual.pop("values").tobytes()) == json.loads(
        expected.pop("values").tobytes()
    )
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_array_equal(actual[name], expected[name], strict=True)


def test_migrated_profile_round_trips_in_current_format(classifier):
    packed = records.pack_record(file_schema.PROFILE, read_profile(classifier, PROFILE_BYTES))
    repacked = records.pack_record(file_schema.PROFILE, read_profile(classifier, packed))
    assert_same_archive(repacked, packed)


def test_save_reproduces_stored_records_and_description():
    import h5py

    path = FIXTURES / f"format_{FORMAT_VERSION}" / "POND.keras"
    model, stored = keras.saving.load_model(path), zipfile.ZipFile(path)
    weights = h5py.File(io.BytesIO(stored.read("model.weights.h5")))
    packed = saved_records.pack_model_state(model.source_statistics, model.profile)
    assert_same_archive(packed, weights["vars/records"][()].tobytes())
    assert model.get_build_config() == json.loads(stored.read("config.json"))["build_config"]


def test_schema_stores_every_dataclass_field():
    stored_names = defaultdict(set)

    def collect_names(stored_type):
        if isinstance(stored_type, records.RecordType):
            names = {stored_type.attributes.get(key, key) for key in stored_type.fields}
            stored_names[stored_type.constructor] |= names
            for field_type in stored_type.fields.values():
                collect_names(field_type)
        elif inner := getattr(stored_type, "value_type", getattr(stored_type, "item_type", None)):
            collect_names(inner)

    collect_names(file_schema.PROFILE)
    collect_names(file_schema.STATISTICS)
    assert stored_names == {cls: {field.name for field in fields(cls)} for cls in stored_names}


def test_record_type_reads_file_after_attribute_is_renamed():
    @dataclass
    class Before:
        centre: "any hint"  # noqa: F722

    @dataclass
    class After:
        mean: int

    stored_fields = {"centre": records.ArrayType("width")}
    packed = records.pack_record(records.RecordType(Before, stored_fields), Before(np.ones(3)))
    renamed = records.RecordType(After, stored_fields, {"centre": "mean"})
    stored, context = records.open_record(packed, {"width": 3})
    decoded = renamed.decode(stored, records.ROOT_PATH, context)
    assert_array_equal(decoded.mean, np.ones(3))
    assert_same_archive(records.pack_record(renamed, decoded), packed)


def test_read_profile_preserves_fortran_ordered_array(classifier):
    means = np.asfortranarray(PROFILE_ENTRIES["record.prototypes.means"])
    profile = read_profile(classifier, replace_entry("record.prototypes.means", means))
    assert_array_equal(profile.prototypes.means, means, strict=True)


def test_read_profile_accepts_compressed_copy(classifier):
    compressed = replace_entry("record.prompt", PROFILE_ENTRIES["record.prompt"])
    assert_array_equal(
        read_profile(classifier, compressed).prompt, PROFILE_ENTRIES["record.prompt"]
    )


@pytest.mark.parametrize("name", PROFILE_ENTRIES)
def test_read_profile_refuses_inflated_entry_without_allocating(classifier, name):
    original = PROFILE_ENTRIES[name]
    trailing_shape = [max(size, 1) for size in original.shape[1:]]
    row_count = 2**24 // (original.itemsize * int(np.prod(trailing_shape)))
    data = replace_entry(name, np.zeros((row_count, *trailing_shape), original.dtype))
    tracemalloc.start()
    with pytest.raises(DamagedFileError, match=name):
        read_profile(classifier, data)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2**20


@pytest.mark.parametrize(
    "name, value, message",
    [
        ("record.prompt", np.zeros(7, "f4"), r"record.prompt of shape \(180,\), got \(7,\)"),
        ("record.mounting.matrix", np.eye(3), r"matrix of shape \(2, 2\), got \(3, 3\)"),
        ("record.prototypes.means", np.zeros((3, 28)), r"means of shape \(3, 29\), got \(3, 28\)"),
        ("record.prototypes.bias", np.zeros(4), r"bias of shape \(3,\), got \(4,\)"),
        ("record.exemplars.votes", np.zeros((29, 3)), r"votes of shape \(30, 3\), got \(29, 3\)"),
        ("record.mounting.offset", np.zeros((2, 1)), r"offset of rank 1, got shape \(2, 1\)"),
        ("record.mounting.offset", np.array(["a", "b"]), "offset has the unexpected dtype"),
        ("record.mounting.offset", np.full(2, np.nan), "offset contains NaN"),
    ],
)
def test_read_profile_names_array_that_does_not_fit_model(classifier, name, value, message):
    with pytest.raises(DamagedFileError, match=message):
        read_profile(classifier, replace_entry(name, value))


@pytest.mark.parametrize(
    "content",
    [
        b"",
        build_header(b"{'descr': '<u8', 'fortran_order': False, 'shape': (10, 2"),
        build_header(b"{'descr': '<u8', 'fortran_order': False, 'shape': (99999999999999, 2)}"),
        build_header(b"{'descr': '<u8', 'fortran_order': False, 'shape': (-1, 2)}"),
    ],
)
def test_read_profile_refuses_damaged_header(classifier, content):
    with pytest.raises(DamagedFileError, match=r"record\.fingerprints"):
        read_profile(classifier, replace_raw_entry("record.fingerprints", content))


def test_read_profile_refuses_unbounded_compression_method(classifier):
    with pytest.raises(DamagedFileError, match="compression method"):
        read_profile(classifier, replace_raw_entry("absent", b"", zipfile.ZIP_BZIP2))


@settings(max_examples=300)
@given(st.integers(0, len(PROFILE_BYTES) - 1), st.integers(1, 255))
def test_read_profile_with_changed_byte_refuses_or_is_unchanged(classifier, index, mask):
    data = bytearray(PROFILE_BYTES)
    data[index] ^= mask
    try:
        profile = read_profile(classifier, bytes(data))
    except DamagedFileError:
        return
    expected = read_profile(classifier, PROFILE_BYTES)
    assert_same_archive(*(records.pack_record(file_schema.PROFILE, p) for p in (profile, expected)))


@pytest.mark.parametrize(
    "key, value",
    [("mounting", 3), ("findings", [1]), ("similarities", [0.5]), ("prompt", "record.x"), ("a", 1)],
)
def test_read_profile_refuses_unexpected_json(classifier, key, value):
    stored = json.loads(PROFILE_ENTRIES["values"].tobytes()) | {key: value}
    data = replace_entry("values", np.frombuffer(json.dumps(stored).encode(), np.uint8))
    with pytest.raises(DamagedFileError, match=key):
        read_profile(classifier, data)


def test_decode_description_refuses_limits_of_other_width(classifier):
    stored = encode_description(classifier.schema, classifier.fingerprints)
    assert decode_description(stored) == (classifier.schema, classifier.fingerprints)
    stored["schema"]["traits"]["reach"].append(1.0)
    with pytest.raises(DamagedFileError, match=r"reach of shape \(2,\), got \(3,\)"):
        decode_description(stored)


def test_load_model_refuses_summary_of_other_feature_count(tmp_path):
    model = keras.saving.load_model(FIXTURES / "format_2" / "POND.keras")
    summary = model.source_statistics
    plda = replace(summary.classes.plda, centre=np.zeros(56), projection=np.zeros((56, 55)))
    classes = replace(summary.classes, plda=plda)
    model.window_classifier = model.window_classifier.with_statistics(
        replace(summary, classes=classes)
    )
    model.save(tmp_path / "model.keras")
    with pytest.raises(ValueError, match=r"centre of shape \(55,\), got \(56,\)"):
        pond_keras.load_model(tmp_path / "model.keras")
