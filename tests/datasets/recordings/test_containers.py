"""Recordings that are not text."""

import gzip

import numpy as np
import pandas as pd
import pytest
from scipy import io
from scipy.io import wavfile

from pond_keras.datasets import RecordingError, read_recordings

pytestmark = pytest.mark.one_backend

XYZ = ["x", "y", "z"]


@pytest.mark.parametrize("index", ["range", "named", "dates", "durations", "seconds", "levels"])
def test_a_dataframe(signal, assert_signal, index):
    elapsed = pd.to_timedelta(signal.time.to_numpy(), unit="s")
    frame = signal.assign(subject="ann", label=[7] * 150 + ["sit"] * 100 + [None] * 50)
    frame = {
        "range": frame,
        "named": frame.set_index("time"),
        "dates": frame.drop(columns="time").set_index(pd.Timestamp("2024-03-15") + elapsed),
        "durations": frame.drop(columns="time").set_index(elapsed),
        "seconds": frame.set_index("time").rename_axis(None),
        "levels": frame.set_index(["subject", "time"]),
    }[index]
    before = frame.copy()
    windows = read_recordings(frame, window=1)
    assert_signal(windows)
    assert (windows.y.tolist(), windows.domain_names) == ([7, 7, 7, "sit", "sit", None], ["ann"])
    pd.testing.assert_frame_equal(frame, before)


def test_dataframes_and_their_intervals(signal):
    labels = pd.DataFrame({"file": ["DataFrame 2"], "start": 1, "end": 3, "label": "sit"})
    windows = read_recordings([signal, signal], intervals=labels, window=1)
    assert np.flatnonzero(windows.labelled).tolist() == [7, 8]


@pytest.mark.parametrize(
    ("dtype", "scale", "zero"),
    [("u1", 2**7, 128), ("i2", 2**15, 0), ("i4", 2**31, 0), ("f4", 1, 0)],
)
def test_wav_of_any_depth(signal, tmp_path, dtype, scale, zero):
    samples = signal[XYZ].to_numpy() / 8
    wavfile.write(tmp_path / "a.wav", 50, (samples * scale + zero).astype(dtype))
    windows = read_recordings(tmp_path, window=1)
    assert (windows.rate, windows.channels[-1]) == (50, "channel_3")
    np.testing.assert_allclose(windows.x.reshape(-1, 3), samples, atol=1e-6 + (scale > 1) / scale)
    assert read_recordings(tmp_path, window=1, rate=25).shape == (6, 25, 3)


@pytest.mark.parametrize("form", ["rows", "columns", "records", "big-endian"])
def test_npy(signal, tmp_path, assert_signal, form):
    samples = signal[XYZ].to_numpy()
    forms = {"rows": samples, "columns": samples.T, "big-endian": samples.astype(">f8")}
    np.save(tmp_path / "a.npy", forms.get(form, signal.to_records(index=False)))
    options = {} if form == "records" else {"rate": 50, "columns": XYZ}
    assert_signal(read_recordings(tmp_path / "a.npy", window=1, **options))


@pytest.mark.parametrize("scalars", [{"sr": 50, "rate": 25}, {"Fs_Hz": 50, "frequency": 13}])
def test_the_sampling_rate_among_other_rates(signal, tmp_path, assert_signal, scalars):
    io.savemat(tmp_path / "a.mat", {"a": signal[XYZ].to_numpy(), **scalars})
    assert_signal(read_recordings(tmp_path / "a.mat", window=1), ["a_1", "a_2", "a_3"])


def test_a_binary_file_that_starts_with_text(tmp_path):
    (tmp_path / "a.rec").write_bytes(b"patient X " * 100 + np.random.default_rng(0).bytes(4000))
    with pytest.raises(RecordingError, match="binary file of an unknown kind"):
        read_recordings(tmp_path / "a.rec", window=1)


@pytest.mark.parametrize("suffix", ["npz", "mat"])
def test_variables(signal, tmp_path, assert_signal, suffix):
    variables = {"acc": signal[XYZ].to_numpy(), "Fs": 50, "label": np.repeat([1, 2], 150)}
    variables |= {"subject": "ann", "calibration": np.ones(4)}
    path = tmp_path / f"a.{suffix}"
    np.savez(path, **variables) if suffix == "npz" else io.savemat(path, {"trial": variables})
    windows = read_recordings(path, window=1)
    assert_signal(windows, ["acc_1", "acc_2", "acc_3"])
    assert (windows.y.tolist(), windows.domain_names) == ([1, 1, 1, 2, 2, 2], ["ann"])
    assert "'calibration'" in str(windows.report)


def test_y_beside_a_matrix_x_is_the_label(signal, tmp_path, assert_signal):
    np.savez(tmp_path / "a.npz", X=signal[XYZ].to_numpy(), y=np.repeat([1, 2], 150))
    windows = read_recordings(tmp_path, window=1, rate=50)
    assert_signal(windows, ["X_1", "X_2", "X_3"])
    assert windows.class_names == [1, 2]


@pytest.mark.parametrize("suffix", ["wav", "mat", "npy", "npz", "parquet"])
def test_any_container_may_be_compressed(signal, tmp_path, assert_signal, suffix):
    samples, path = signal[XYZ].to_numpy("float32"), tmp_path / f"a.{suffix}"
    {
        "wav": lambda: wavfile.write(path, 50, samples),
        "mat": lambda: io.savemat(path, {"a": samples}),
        "npy": lambda: np.save(path, samples),
        "npz": lambda: np.savez(path, samples),
        "parquet": lambda: signal[XYZ].to_parquet(path),
    }[suffix]()
    (packed := tmp_path / f"a.{suffix}.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert_signal(read_recordings(packed, window=1, rate=50, columns=XYZ))


def test_matlabs_hdf5_files(signal, tmp_path, assert_signal):
    h5py = pytest.importorskip("h5py")
    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=512) as file:
        file.update({name: values.to_numpy()[None] for name, values in signal.items()})
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert_signal(read_recordings(path, window=1))


def test_variables_that_are_named_after_their_file(signal, tmp_path):
    for take in (97, 105):
        io.savemat(tmp_path / f"{take}.mat", {f"X{take}_DE_time": signal.x.to_numpy()[:, None]})
    windows = read_recordings(tmp_path, window=1, rate=50, rename={"*_DE_time": "drive"})
    assert (windows.channels, len(windows)) == (["drive"], 12)


def test_edf_with_annotations_and_a_slow_signal(signal, tmp_path, assert_signal):
    edfio = pytest.importorskip("edfio")
    signals = [edfio.EdfSignal(signal[name].to_numpy(), 50, label=name) for name in XYZ]
    signals.append(edfio.EdfSignal(np.sin(np.arange(6.0)), 1, label="temp"))
    notes = [edfio.EdfAnnotation(*one) for one in [(0, 2, "W"), (1, None, "click"), (3, 3, "N1")]]
    edfio.Edf(signals, annotations=notes).write(tmp_path / "a.edf")
    windows = read_recordings(tmp_path / "a.edf", window=1)
    assert_signal(windows, atol=1e-3)
    assert windows.y.tolist() == ["W", "W", None, "N1", "N1", "N1"]
    assert "Left out 'temp'" in str(windows.report)
    both = read_recordings(tmp_path / "a.edf", window=1, channels=["temp", "x"], label=False)
    np.testing.assert_allclose(both.x[:, 0, 0], np.sin(np.arange(6)), atol=1e-3)
    assert not both.labelled.any()
    edfio.Edf([], annotations=[edfio.EdfAnnotation(1, 1, "REM")]).write(tmp_path / "stages.edf")
    staged = read_recordings(tmp_path, window=1, intervals=tmp_path / "stages.edf")
    assert staged.y.tolist() == [None, "REM", None, None, None, None]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a.bin", "is a binary file of an unknown kind"),
        ("a.csv", "is a binary file of an unknown kind"),
        *(
            (f"a.{one}", f"can't be read as {one.upper()}")
            for one in ("wav", "mat", "edf", "npz", "pq")
        ),
    ],
)
def test_other_bytes(tmp_path, name, cause):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(4000))
    with pytest.raises(RecordingError, match=f"{name}: {cause}"):
        read_recordings(tmp_path / name, window=1, rate=50)


@pytest.mark.parametrize(
    ("array", "cause"),
    [(np.zeros((9, 50, 3)), "ready-cut windows"), (np.array([{}, {}]), "Python objects")],
)
def test_arrays_that_are_no_recording(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(RecordingError, match=cause):
        read_recordings(tmp_path, window=1, rate=50)
