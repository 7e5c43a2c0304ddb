"""Several sensors in one recording, and reading files for a model."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from pond_keras.data.schema import Schema
from pond_keras.datasets import RecordingError, read_recordings
from pond_keras.datasets.recordings import files_by_domain
from pond_keras.workflow.reading import read_for

pytestmark = pytest.mark.one_backend

ACC = ["acc_x", "acc_y", "acc_z"]


def wave(times):
    return pd.DataFrame({"time": times, "x": np.sin(times)})


@pytest.mark.parametrize(("rate", "start"), [(100, 0), (100, 0.504), (25, 1), (200, 0.3), (2, 0)])
def test_sensors_are_joined_on_their_clocks(save, rate, start):
    save(wave(np.arange(1000) / 100), "ann/acc.csv")
    other = save(wave(start + np.arange(12 * rate) / rate).assign(label="sit"), "ann/gyro.csv")
    windows = read_recordings(other.parents[1] / "{domain}/{sensor}.csv", window=1)
    assert (windows.channels, windows.rate) == (["acc_x", "gyro_x"], max(100, rate))
    assert (len(windows), windows.class_names) == (int(10 - start), ["sit"])
    assert windows.origin.start[0] == pytest.approx(start, abs=0.006)
    assert set(windows.origin.file) == {str(other.with_name("{sensor}.csv"))}
    times = windows.origin.start[:, None] + np.arange(windows.shape[1]) / windows.rate
    expected = np.sin(times)[..., None].repeat(2, axis=2)
    np.testing.assert_allclose(windows.x, expected, atol=0.04 if rate == 2 else 0.005)


def test_a_gap_in_one_sensor_is_a_gap_in_all(signal, save):
    save(signal, "acc.csv")
    path = save(signal.drop(range(110, 150)), "gyro.csv").with_name("{sensor}.csv")
    windows = read_recordings(path, window=1)
    assert windows.origin.start.tolist() == [0, 1, 3, 4, 5]
    np.testing.assert_array_equal(windows.x[..., :3], windows.x[..., 3:])


def test_sensors_without_clocks_are_joined_by_row(signal, save, assert_signal):
    save(signal[["x", "y", "z"]], "acc/1_acc.csv")
    folder = save(pd.concat([signal, signal[:2]])[["x"]], "emg/1_emg.csv").parents[1]
    path = folder / "{sensor}/{take}_{sensor}.csv"
    windows = read_recordings(path, window=1, rate=50)
    assert_signal(windows, [*ACC, "emg_x"])
    np.testing.assert_array_equal(windows.x[..., 0], windows.x[..., 3])
    save(signal[["x"]][::2], "emg/1_emg.csv")
    with pytest.raises(RecordingError, match=r"row by row.*'acc': 300, 'emg': 150"):
        read_recordings(path, window=1, rate=50)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda log: log.assign(time=log.time + 100), "share no time.*gyro runs from 100"),
        (lambda log: log.drop(columns="time"), "only some .* have a time column"),
    ],
)
def test_sensors_that_cannot_be_joined(signal, save, change, cause):
    save(signal, "acc.csv")
    path = save(change(signal), "gyro.csv").with_name("{sensor}.csv")
    with pytest.raises(RecordingError, match=cause):
        read_recordings(path, window=1, rate=50)


@pytest.mark.parametrize(
    ("name", "values"), [("sensor", "ab"), ("which", "ab"), ("device", [1, 2]), ("node_id", [1, 2])]
)
def test_rows_of_two_sensors_never_merge(signal, save, assert_signal, name, values):
    other = signal.assign(time=signal.time + 0.009, x=5.0)
    both = pd.concat([signal.assign(**{name: values[0]}), other.assign(**{name: values[1]})])
    path = save(both.sort_values("time"))
    if name != "sensor":
        with pytest.raises(RecordingError, match=f"several sensors.*sensor='{name}'"):
            read_recordings(path, window=1)
    windows = read_recordings(path, window=1, sensor=None if name == "sensor" else name)
    assert_signal(windows, [f"{sensor}_{axis}" for sensor in values for axis in "xyz"])
    assert (windows.x[..., 3] == 5).all()
    assert read_recordings(path, window=1, recording=name).shape == (12, 50, 3)


def two_devices(signal, name, values):
    other = signal.assign(time=signal.time + 0.01, x=signal.x + 20)
    both = pd.concat([signal.assign(**{name: values[0]}), other.assign(**{name: values[1]})])
    return both.sort_values("time")


@pytest.mark.parametrize("name", ["id", "addr", "channel"])
def test_devices_that_are_numbered_never_merge(signal, save, assert_signal, name):
    with pytest.raises(RecordingError, match=f"several sensors.*sensor='{name}'"):
        read_recordings(save(two_devices(signal, name, [104, 105])), window=1)
    assert_signal(read_recordings(save(signal.assign(**{name: signal.index % 2})), window=1))


def test_devices_with_uneven_clocks_never_merge(signal, save):
    both = two_devices(signal, "foot", "LR")
    both["time"] += np.random.default_rng(0).uniform(0, 0.03, len(both))
    with pytest.raises(RecordingError, match="sensor='foot'"):
        read_recordings(save(both.sort_values("time")), window=1, max_gap=0.2)


def test_devices_in_an_ignored_column_never_merge(signal, save):
    path = save(two_devices(signal, "foot", "LR"), header=False)
    with pytest.raises(RecordingError, match=r"'device' in columns=.*sensor='device'"):
        read_recordings(path, window=1, columns=["time", *"xyz", "_"])


def test_two_devices_with_two_sensors_each_never_merge(signal, save):
    both = two_devices(signal, "device", "LR")
    path = save(pd.concat([both.assign(sensor="acc"), both.assign(sensor="gyro")]))
    with pytest.raises(RecordingError, match="recording='device'"):
        read_recordings(path, window=1)
    assert read_recordings(path, window=1, recording="device").shape == (12, 50, 6)


def test_the_files_of_sensors_do_not_pass_for_takes(signal, save):
    save(signal, "ann/Accelerometer_1.csv")
    folder = save(signal, "ann/Gyroscope_1.csv").parent
    with pytest.raises(RecordingError, match=r"two sensors' files.*\{sensor\}"):
        read_recordings(folder, window=1)
    assert read_recordings(folder / "{sensor}_1.csv", window=1).shape == (6, 50, 6)
    assert read_recordings(folder / "{take}.csv", window=1).shape == (12, 50, 3)


def test_sensors_whose_files_are_named_after_their_start(signal, save, assert_signal):
    save(signal, "10.00.01_acc.csv")
    folder = save(signal[["time", "x"]], "10.00.02_gyro.csv").parent
    with pytest.raises(RecordingError, match=r"differ only in \{sensor\}.*rename="):
        read_recordings(folder / "*_{sensor}.csv", window=1)
    rename = {"*acc": "acc", "*gyro": "gyro"}
    windows = read_recordings(folder / "{sensor}.csv", window=1, rename=rename)
    assert_signal(windows, [*ACC, "gyro_x"])


def test_a_sensor_of_one_letter_names_all_its_channels(signal, save):
    for side in "LR":
        path = save(signal, f"{side}.csv", header=["time", "lin", "rot", "L_up"])
    channels = read_recordings(path.with_name("{sensor}.csv"), window=1).channels
    assert channels == ["L_lin", "L_rot", "L_up", "R_lin", "R_rot", "R_L_up"]


def test_a_slow_sensor_and_packets_are_found_too(signal, save, assert_signal):
    slow = signal[::25].assign(time=signal.time + 0.01, what="baro")
    path = save(pd.concat([signal.assign(what="acc"), slow]).sort_values("time"))
    with pytest.raises(RecordingError, match="sensor='what'"):
        read_recordings(path, window=1)
    feet = pd.concat([signal.assign(foot="L"), signal.assign(foot="R")]).drop(columns="time")
    path = save(feet.sort_index(key=lambda rows: rows // 10, kind="stable"))
    with pytest.raises(RecordingError, match="sensor='foot'"):
        read_recordings(path, window=1, rate=50)
    windows = read_recordings(path, window=1, rate=50, sensor="foot")
    assert_signal(windows, [f"{foot}_{axis}" for foot in "LR" for axis in "xyz"])


def test_sensors_prefer_the_clock_that_they_share(save):
    for name, start in (("acc", 0), ("gyro", 1)):
        log = wave(start + np.arange(300) / 50)
        log = log.assign(time=log.time - start, **{"epoc (ms)": 1.7e12 + log.time * 1000})
        path = save(log, f"{name}.csv").with_name("{sensor}.csv")
    windows = read_recordings(path, window=1)
    assert len(windows) == 5
    np.testing.assert_array_equal(windows.x[..., 0], windows.x[..., 1])


def test_a_text_column_that_changes_at_random_parts_nothing(signal, save, assert_signal):
    beat = np.where(np.arange(300) % 25, "plain", "sync")
    link = np.random.default_rng(0).choice(["good", "poor"], 300)
    assert_signal(
        read_recordings(save(signal.assign(link=link, beat=beat, sensor="imu")), window=1)
    )


@pytest.mark.parametrize(
    ("name", "values", "channel"),
    [
        ("sensor1", np.random.default_rng(0).integers(500, 530, 300), True),
        ("sensor", np.random.default_rng(0).integers(500, 530, 300), True),
        ("position", (30 + 25 * np.sin(np.arange(300) / 8)).astype(int), True),
        ("imu_temp", np.random.default_rng(0).integers(30, 32, 300), False),
        ("signal", np.where(np.arange(300) // 100 % 2, "good", "weak"), False),
        ("side", np.where(np.arange(300) // 25 % 2, "L", "R"), False),
    ],
)
def test_one_signal_is_not_taken_for_several(signal, save, assert_signal, name, values, channel):
    windows = read_recordings(save(signal.assign(**{name: values})), window=1)
    assert_signal(windows, [*"xyz", *[name] * channel])


def test_a_row_for_each_value(signal, save, assert_signal):
    path = save(signal.melt("time").sort_values("time", kind="stable"))
    assert_signal(read_recordings(path, window=1))
    assert_signal(read_recordings(path, window=1, channels=["x", "y", "z"]))


def test_renaming(signal, save, assert_signal):
    save(signal.rename(columns={"x": "Y", "y": "X"}), "Accelerometer.csv")
    path = save(signal, "Gyroscope.csv").with_name("{sensor}.csv")
    rename = {"Accelerometer": "acc", "acc_x": "acc_y", "acc_y": "acc_x", "gyroscope_z": "spin"}
    windows = read_recordings(path, window=1, rename=rename, channels=[*ACC, "spin"])
    assert_signal(windows, [*ACC, "spin"])
    assert not windows.report.notes
    assert "called ['spn']" in str(read_recordings(path, window=1, rename={"spn": "a"}).report)
    with pytest.raises(RecordingError, match="'z' could be 'Accelerometer_z' or 'Gyroscope_z'"):
        read_recordings(path, window=1, channels=["z"])


def model(channels, **more):
    schema = Schema(50, len(channels), ["sit", "walk"], [0], channels, 50.0)
    return SimpleNamespace(schema=schema, class_names=schema.class_names, **more)


def test_a_model_with_novelty_takes_the_channels_and_labels_that_there_are(
    signal, save, assert_signal
):
    path = save(signal.assign(label=np.repeat(["Sit", "swim"], 150), empty=np.nan))
    windows = read_for(model(["x", "gx", "y", "empty", "z"], novelty=None), path, stride=1)
    assert_signal(windows)
    assert windows.class_names == ["sit", "swim"] and "no gx, empty" in str(windows.report)
    with pytest.raises(RecordingError, match="expected one column 'gx'"):
        read_for(model(["x", "gx"]), path)
    with pytest.raises(RecordingError, match=r"some of \['gx'\], got \['time', 'x'.*rename="):
        read_for(model(["gx"], novelty=None), path)


@pytest.mark.parametrize(("kept", "warns"), [(None, True), ("the sources' signal", False)])
def test_only_a_model_that_cannot_find_units_is_warned_of_them(signal, save, caplog, kept, warns):
    scaling = SimpleNamespace(mean=np.zeros(3), scale=np.full(3, 9.81))
    summary = SimpleNamespace(signal=kept)
    read_for(
        model(list("xyz"), novelty=None, scaling=scaling, source_statistics=summary), save(signal)
    )
    assert ("m/s²" in caplog.text) == warns


def test_a_model_with_novelty_does_without_a_sensors_file(signal, save):
    for name in ("1_acc.csv", "1_gyro.csv", "2_acc.csv"):
        path = save(signal, name).with_name("{take}_{sensor}.csv")
    assert read_for(model([*ACC, "gyro_x"], novelty=None), path).channels == ACC
    with pytest.raises(RecordingError, match=r"2_\{sensor\}.csv.*expected the channels"):
        read_for(model([*ACC, "gyro_x"]), path)


def test_one_domain_at_a_time(log, save):
    path = save(log, "both/log.csv")
    files = files_by_domain(path.parent)
    assert {name: [file.path for file in each] for name, each in files.items()} == {
        "07": [path],
        12: [path],
    }
    alone, whole = (read_recordings(files[12], window=1, only=only) for only in ([12], None))
    np.testing.assert_array_equal(alone.x, whole.select(12).x)
    with pytest.raises(ValueError, match=r"among \['07', 12\], got \['7'\]"):
        read_recordings(path, window=1, only=[7])


def test_the_files_of_other_domains_stay_closed(signal, save):
    save("not a table", "bo_acc.csv")
    pattern = save(signal, "ann_acc.csv").with_name("{domain}_{sensor}.csv")
    files = files_by_domain(pattern)
    assert list(files) == ["ann", "bo"]
    for windows in (
        read_recordings(files["ann"], window=1),
        read_recordings(pattern, window=1, only=["ann"]),
    ):
        assert (windows.domain_names, windows.channels) == (["ann"], ACC)


@pytest.mark.parametrize(("zone", "seconds"), [("UTC", 0), ("America/St_Johns", -12600)])
def test_the_offset_from_utc_is_kept(signal, save, zone, seconds):
    dates = pd.Timestamp("2024-01-15", tz=zone) + pd.to_timedelta(signal.time, unit="s")
    for source in (signal.assign(time=dates), save(signal.assign(time=dates))):
        windows = read_recordings(source, window=1)
        assert windows.report.offsets == {windows.origin.file[0]: seconds}
