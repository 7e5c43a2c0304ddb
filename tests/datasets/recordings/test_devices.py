"""The forms that loggers write, and the columns in them that are no channels."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest

from pond_keras.datasets import RecordingError, read_recordings

pytestmark = pytest.mark.one_backend

XYZ = ["x", "y", "z"]


@pytest.mark.parametrize(
    ("header", "scale"),
    [
        ("Time,x,y,z\n(ms),(V),(V),(V)", 1e3),
        ("Time,x,y,z\nRAW,CAL,CAL,CAL\nµs,g,g,g", 1e6),
        ("t,x,y,z\nmin,g,g,g", 1 / 60),
        ("Time [hours],x,y,z", 1 / 3600),
        ("time_days,x,y,z", 1 / 86400),
        ("Time (ms since boot),x,y,z", 1e3),
        ("elapsedMinutes,x,y,z", 1 / 60),
    ],
)
def test_a_stated_unit(signal, save, assert_signal, header, scale):
    rows = signal.assign(time=signal.time * scale).to_csv(index=False, header=False)
    assert_signal(read_recordings(save(f"{header}\n{rows}"), window=1))


@pytest.mark.parametrize(
    "header", ["Time (10 ms)", "time_ticks", "t [1/100 s]", "time,x,y,z\nticks"]
)
def test_an_unknown_unit_is_not_guessed(signal, save, assert_signal, header):
    rows = signal.assign(time=signal.time * 100).to_csv(index=False, header=False)
    path = save(header + (",g,g,g\n" if "\n" in header else ",x,y,z\n") + rows)
    with pytest.raises(RecordingError, match=r"unknown unit.*time_unit="):
        read_recordings(path, window=1)
    assert_signal(read_recordings(path, window=1, time_unit=0.01))


@pytest.mark.parametrize(
    ("name", "per_second", "period", "low"),
    [
        ("micros", 1e6, 2**32, 0),
        ("time_ms", 1e3, 2**32, -(2**31)),
        ("time_ms", 1e3, 2**16, 0),
        ("time_ms", 1e3, 10**6, 0),
        ("time_s", 1, 60, 0),
        ("time_s", 1, 86400, 0),
        ("time_ms", 1e3, 7 * 86400e3, 0),
        ("time_s", 1, 2**32 / 1e6, 0),
    ],
)
def test_a_counter_that_wraps(signal, save, assert_signal, name, per_second, period, low):
    times = ((signal.pop("time") - 2.51) * per_second).round(3) % period + low
    windows = read_recordings(save(signal.assign(**{name: times})), window=1)
    assert_signal(windows)
    assert (windows.report.gaps, windows.report.remarks()) == (0, [])


@pytest.mark.parametrize(
    "spell",
    [
        lambda t: f"{t:%H:%M:%S.%f}",
        lambda t: f"{t:%M:%S.%f}",
        lambda t: f"{t:%H:%M:%S}:{t.microsecond // 1000:03}",
        lambda t: f"{t:%Y-%m-%d %H:%M:%S}:{t.microsecond // 1000}",
        lambda t: f"{t.hour}:{t.minute}:{t.second}:{t.microsecond // 1000}",
    ],
)
def test_midnight_and_milliseconds_after_a_colon(signal, save, assert_signal, spell):
    dates = pd.Timestamp("2024-03-15 23:59:57.5") + pd.to_timedelta(signal.time, unit="s")
    windows = read_recordings(save(signal.assign(time=dates.dt.round("ms").map(spell))), window=1)
    assert_signal(windows)
    assert windows.report.gaps == 0


def test_a_clock_that_goes_back_is_noted(signal, save, assert_signal):
    windows = read_recordings(save(pd.concat([signal[120:], signal[:120]])), window=1)
    assert_signal(windows)
    assert "goes back at line 182" in str(windows.report)


def test_a_stamp_that_repeats_now_and_then(signal, save, assert_signal):
    signal.loc[9::10, "time"] = signal.time[8::10].to_numpy()
    assert_signal(read_recordings(save(signal), window=1))


def test_several_clocks(signal, save, assert_signal):
    nanos = (signal.time * 1e9).round().astype(int) + 1_700_000_000 * 10**9
    coarse = pd.to_datetime(nanos).dt.floor("s")
    saved = signal.assign(timestamp=nanos, datetime=coarse, uptime=signal.time + 9)
    windows = read_recordings(save(saved), window=1)
    assert_signal(windows)
    assert windows.origin.start[0] == pytest.approx(1.7e9, abs=1e-3)
    with pytest.raises(RecordingError, match=r"disagree. Name one with time="):
        read_recordings(save(signal.assign(seconds=signal.time * 2)), window=1)


def test_a_rate_serves_better_than_a_coarse_clock(signal, save, assert_signal):
    path = save(signal[XYZ].assign(host_time=signal.time // 1))
    assert_signal(read_recordings(path, window=1, rate=50))


def test_names_that_differ_only_in_case(signal, save, assert_signal):
    path = save(signal, header=["t", "T", "v", "V"])
    assert_signal(read_recordings(path, window=1, channels=["T", "v", "V"]), ["T", "v", "V"])


ROW = np.arange(300)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Vbat", 3.7 + np.sin(ROW) / 100),
        ("Packet Counter", ROW % 7 * 3),
        ("n", ROW % 16),
        ("odometer", ROW**2),
        ("host_time", 1.7e9 + ROW / 50),
        ("level", 90 - ROW // 100),
        ("charge", 90 - ROW / 100),
        ("gain", 8),
        ("Voltage (V)", 3.9 + np.sin(ROW) / 100),
        ("Power(%)", 85 + ROW**2 % 11),
        ("worn", ROW % 5 // 3),
        ("pulse", np.repeat([80, 83, 79], 100)),
        ("pulse", np.where(ROW % 10, np.nan, 80 + np.sin(ROW))),
    ],
)
def test_housekeeping_is_left_out_unless_asked_for(signal, save, assert_signal, name, values):
    path = save(signal.assign(**{name: values}))
    windows = read_recordings(path, window=1)
    assert_signal(windows)
    assert repr(name) in str(windows.report)
    assert windows.report.columns[name][0] == "ignored"
    asked = read_recordings(path, window=1, channels=[*XYZ, name])
    assert_signal(asked, [*XYZ, name])
    first = signal.assign(more=values).more[::50]
    np.testing.assert_allclose(asked.x[:, 0, 3], first, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("yaw", ROW * 2.1 % 360),
        ("heel", ROW // 30 % 2),
        ("impact", np.where((ROW > 100) & (ROW < 112), np.sin(ROW), 0)),
        ("Marker X (mm)", np.sin(ROW)),
        ("voltage", 230 + np.sin(ROW)),
        ("voltage", np.sin(ROW)),
    ],
)
def test_signals_that_resemble_housekeeping_stay(signal, save, assert_signal, name, values):
    assert_signal(read_recordings(save(signal.assign(**{name: values})), window=1), [*XYZ, name])


def test_a_battery_alone_is_the_signal(signal, save, assert_signal):
    names = ["battery_voltage", "battery_current", "battery_temp"]
    assert_signal(read_recordings(save(signal, header=["time", *names]), window=1), names)


def test_a_counter_among_numbered_channels(signal, save, assert_signal):
    path = save(signal.assign(time=ROW), header=["c0", "c1", "c2", "c3"])
    assert_signal(read_recordings(path, window=1, rate=50), ["c1", "c2", "c3"])


def test_a_clock_that_is_set_back_is_noted(signal, save):
    signal.loc[150:, "time"] -= 0.207
    assert "goes back at line 152" in str(read_recordings(save(signal), window=1).report)


def test_a_repeated_name_can_be_replaced(signal, save, assert_signal):
    path = save(signal, header=["second", "Volt", "Volt", "Volt"])
    with pytest.raises(RecordingError, match=r"found 3.*columns="):
        read_recordings(path, window=1)
    assert_signal(read_recordings(path, window=1, columns=["time", *XYZ]))


def test_a_dead_channel_is_still_a_channel(signal, save):
    path = save(signal.assign(z=0.0, emg1=signal.x, emg2=0.0, load=0.0), "a.csv")
    assert read_recordings(path, window=1).channels == [*XYZ, "emg1", "emg2"]
    save(signal.assign(emg1=0.0, emg2=0.0, load=signal.x), "b.csv")
    assert read_recordings(path.parent, window=1).channels == [*XYZ, "emg1", "emg2", "load"]


def test_a_channel_at_half_the_rate_is_interpolated(signal, save, assert_signal):
    windows = read_recordings(save(signal.assign(w=np.sin(signal.time * 3)[::2])), window=1)
    assert_signal(windows, [*XYZ, "w"])
    np.testing.assert_allclose(windows.x[..., 3].ravel()[:-1], np.sin(ROW[:-1] * 0.06), atol=2e-3)


@pytest.mark.parametrize("separator", [",", "\t", " ", ";"])
def test_no_header(signal, save, assert_signal, separator):
    rows = signal.assign(label="run", spare=ROW % 9).to_csv(
        index=False, header=False, sep=separator
    )
    title = separator.join(["Started 10:00:00", "", "", "", "", ""])
    path = save(f"--- Logger ---\n{title}\n{rows}", "log.dat")
    with pytest.raises(RecordingError, match=r"line 3: found no header.* 6 columns .*columns="):
        read_recordings(path, window=1)
    with pytest.raises(RecordingError, match=r"expected 3 cells.*got 6"):
        read_recordings(path, window=1, columns=XYZ)
    windows = read_recordings(path, window=1, columns=["time", *XYZ, "label", None])
    assert_signal(windows)
    assert windows.class_names == ["run"]


def test_columns_replace_a_header_but_not_its_unit(signal, save, assert_signal):
    path = save(signal.assign(time=signal.time / 60), header=["Zeit (min)", "a", "b", "c"])
    assert_signal(read_recordings(path, window=1, columns=["time", *XYZ]))


def test_numbers_above_the_samples(signal, save, assert_signal):
    path = save("1.7e9, 1.7e9, 1.7e9\n50, 50, 50\n" + signal[XYZ].to_csv(index=False, header=False))
    with pytest.raises(RecordingError, match=r"line 1: .*skip_rows="):
        read_recordings(path, window=1, rate=50, columns=XYZ)
    assert_signal(read_recordings(path, window=1, rate=50, columns=XYZ, skip_rows=2))


def test_aligned_columns(signal, save, assert_signal):
    path = save(signal.rename(columns={"time": "Time (s)"}).to_string(index=False), "a.out")
    assert_signal(read_recordings(path.parent / "{domain}.out", window=1))


@pytest.mark.parametrize(
    ("name", "value", "share"),
    [("event", "blink", 0.02), ("event", "a", 0.9), ("label", "1", 0.97)],
)
def test_rows_without_their_empty_last_cell(signal, save, assert_signal, name, value, share):
    events = np.where(np.random.default_rng(0).random(300) < share, value, "")
    text = signal.assign(**{name: events}).to_csv(index=False, lineterminator="\n")
    assert_signal(read_recordings(save(text.replace(",\n", "\n")), window=1))


@pytest.mark.parametrize("quoting", [0, 1])
def test_a_closing_semicolon(signal, save, assert_signal, quoting):
    path = save(signal.assign(z=signal.z.astype(str) + ";"), quoting=quoting)
    assert_signal(read_recordings(path, window=1))


def test_an_archive_is_a_folder(signal, tmp_path, assert_signal):
    with zipfile.ZipFile(tmp_path / "ann.zip", "w") as archive:
        archive.writestr("day/acc.csv", signal.to_csv(index=False))
        archive.writestr("day/README.txt", "Hello")
        archive.writestr("__MACOSX/day/._acc.csv", "\0\5")
    for path in (tmp_path, tmp_path / "ann.zip/day/acc.csv", tmp_path / "{domain}.zip"):
        assert_signal(read_recordings(path, window=1))
    windows = read_recordings(tmp_path / "{domain}.zip/*/{sensor}.csv", window=1)
    assert_signal(windows, ["acc_x", "acc_y", "acc_z"])
    assert windows.domain_names == ["ann"]


def test_a_file_beside_its_compressed_copy_is_read_once(signal, save, assert_signal):
    path = save(signal)
    path.with_suffix(".csv.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert_signal(read_recordings(path.parent, window=1))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.zip", "a.csv.xz"])
def test_a_cut_off_archive(signal, tmp_path, name):
    signal.to_csv(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(RecordingError, match=f"{name}: is damaged or cut off"):
        read_recordings(path, window=1)
