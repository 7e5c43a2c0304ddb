"""Intervals as other tools write them."""

import json

import numpy as np
import pandas as pd
import pytest

from pond_keras.datasets import RecordingError, read_recordings

pytestmark = pytest.mark.one_backend

EXPECTED = [None, "run", "run", "sit down", "sit down", None]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("onset\tduration\ttrial_type\n1\t2\trun\n2\tn/a\tbeep\n3\t2\tsit down\n", {}),
        ("start_s,end_ms,label\n1,3000,run\n3,5000,sit down\n", {}),
        ("Start,Duration (min),Label\n0:00:01,0.03334,run\n0:00:03,0.03334,sit down\n", {}),
        ("start,end,label\nms,s,\n1000,3,run\n3000,5,sit down\n", {}),
        ("1.000000\t3.000000\trun\n\\\t9.5\t80.0\n2.5\t2.5\tbeep\n3.0\t5.0\tsit down\n", {}),
        ("run,1,3\nsit down,3,5\n", {}),
        ("Behavior,Description,Start (s),Stop (s),Duration (s)\nrun,,1,3,2\nsit down,,3,5,2\n", {}),
        ("kind,label,label_start,label_end\nspan,run,1,3\nspan,sit down,3,5\n", {}),
        (
            "Von;Dauer;Was\n1;2;run\n3;2;sit down\n",
            {"interval_columns": {"start": "Von", "duration": "Dauer", "label": "Was"}},
        ),
        (
            "a\t\t1000\t3000\trun\na\t\t3000\t5000\tsit down\n",
            {"interval_columns": [None, "_", "start", "end", "label"], "interval_unit": "ms"},
        ),
        ("start,end,label\n0.5,2.5,run\n2.5,4.5,sit down\n", {"interval_offset": 0.5}),
        ("start,end,label\n50,150,run\n150,250,sit down\n", {"interval_unit": "rows"}),
        ("start_row,end_row,label\n51,150,run\n151,250,sit down\n", {}),
        ("start_sample,duration,label\n50,100,run\n150,100,sit down\n", {}),
    ],
)
def test_forms(signal, save, text, options):
    signal.loc[20, "x"] = np.nan  # Rows are counted as the file has them.
    windows = read_recordings(save(signal), intervals=save(text, "a.txt"), window=1, **options)
    assert windows.y.tolist() == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("start,end,label\n0,150,run\n", "line 2: lasts 150 s, far longer.*interval_unit='rows'"),
        ("start,end,label\n0,150,run\n150,300,sit\n", "interval_unit='rows'"),
        ("start (frames),end (frames),label\n0,3,run\n", "unknown unit 'frames'"),
        ("1 1 5 50 150\n", r"no header.*5 columns their names with interval_columns=\.$"),
        ("1.000000\t3.000000\t\n", "no interval has a label"),
        ("start,end,what\n1,3,run\n", r"interval_columns=\{'label': 'NAME'\}"),
    ],
)
def test_refusals(signal, save, text, cause):
    with pytest.raises(RecordingError, match=cause):
        read_recordings(save(signal), intervals=save(text, "a.txt"), window=1)


def test_intervals_from_the_start_of_a_dated_recording(signal, save):
    path = save(signal.assign(time=1.7e12 + signal.time * 1000))
    labels = save("1.000000\t3.000000\trun\n3.000000\t5.000000\tsit down\n", "a.txt")
    with pytest.raises(RecordingError, match=r"outside.*interval_offset=0"):
        read_recordings(path, intervals=labels, window=1)
    assert (
        read_recordings(path, intervals=labels, window=1, interval_offset=0).y.tolist() == EXPECTED
    )


def test_audacity_does_not_know_when_the_clock_started(signal, save):
    path = save(signal.assign(time=signal.time + 2))
    labels = save("1.000000\t3.000000\trun\n3.000000\t5.000000\tsit down\n", "a.txt")
    with pytest.raises(RecordingError, match=r"starts at 2.000.*interval_offset=0.*unit='s'"):
        read_recordings(path, intervals=labels, window=1)
    for options, expected in [
        ({"interval_offset": 0}, EXPECTED),
        ({"interval_unit": "s"}, [*EXPECTED[2:], None, None]),
    ]:
        assert read_recordings(path, intervals=labels, window=1, **options).y.tolist() == expected


def test_an_offset_counts_from_the_first_row_even_if_that_is_dropped(signal, save):
    path = save(signal.drop(range(10, 50)))
    labels = save("start,end,label\n1,3,run\n3,5,sit down\n", "a.txt")
    windows = read_recordings(path, intervals=labels, window=1, interval_offset=0)
    assert windows.y.tolist() == EXPECTED[1:]


def test_intervals_across_midnight(signal, save):
    dates = pd.Timestamp("2024-03-15 23:59:58") + pd.to_timedelta(signal.time, unit="s")
    path = save(signal.assign(time=dates.dt.strftime("%H:%M:%S.%f")))
    labels = save("from,to,label\n23:59:59,00:00:01,run\n00:00:01,00:00:03,sit down\n", "a.txt")
    assert read_recordings(path, intervals=labels, window=1).y.tolist() == EXPECTED


def test_one_file_of_rows_for_many_recordings(signal, save):
    for name in ("acc_exp01_user01", "gyro_exp01_user01", "acc_exp10_user02", "gyro_exp10_user02"):
        save(signal[["x", "y", "z"]], f"{name}.txt", header=False, sep=" ")
    labels = save("1 1 5 51 150\n1 1 7 151 200\n10 2 4 1 50\n11 3 4 1 50\n", "labels.txt")
    windows = read_recordings(
        labels.with_name("{sensor}_{take}_user{domain}.txt"),
        columns=["x", "y", "z"],
        rate=50,
        window=1,
        intervals=labels,
        interval_columns=["take", "domain", "label", "start", "end"],
        interval_unit="rows",
    )
    assert windows.y.tolist() == [None, 5, 5, 7, None, None, 4, *[None] * 5]
    assert not windows.report.remarks()


@pytest.mark.parametrize(("name", "ending"), [("Observation id", ""), ("video", ".mp4")])
def test_any_column_that_names_the_recordings_says_which_is_meant(signal, save, name, ending):
    rows = f"log{ending},1,3,run\nlog{ending},3,5,sit down\nother{ending},5,6,swim\n"
    labels = save(f"{name},start,end,label\n{rows}", "a.txt")
    windows = read_recordings(save(signal), intervals=labels, window=1)
    assert windows.y.tolist() == EXPECTED and not windows.report.remarks()


def test_a_file_of_intervals_for_each_recording(signal, save):
    for name in ("run", "sit"):
        save(f"0.000000\t6.000000\t{name}\n", f"{name}.txt")
        folder = save(signal, f"{name}.csv").parent
    with pytest.raises(RecordingError, match=r"line 1 of .*run.txt.*\{file\}.txt"):
        read_recordings(folder, intervals=folder / "*.txt", window=3)
    windows = read_recordings(folder, intervals=folder / "{file}.txt", window=3)
    assert windows.y.tolist() == ["run", "run", "sit", "sit"]


def test_a_duration_in_another_unit_than_a_unix_time(signal, save):
    path = save(signal.assign(time=1.7e12 + signal.time * 1000))
    labels = save("start,duration,label\n1700000001000,2,run\n1700000003000,2,sit down\n", "a.txt")
    with pytest.raises(RecordingError, match="interval_unit="):
        read_recordings(path, intervals=labels, window=1)
    windows = read_recordings(path, intervals=labels, window=1, interval_unit="s")
    assert windows.y.tolist() == EXPECTED


def test_a_duration_with_no_unit_does_not_label_everything(signal, save):
    path = save(signal.assign(time=pd.Timestamp("2024-03-15") + pd.to_timedelta(signal.time, "s")))
    labels = save("start,duration,label\n2024-03-15 00:00:01,2000,run\n", "a.txt")
    with pytest.raises(RecordingError, match=r"far longer.*interval_unit="):
        read_recordings(path, intervals=labels, window=1)
    windows = read_recordings(path, intervals=labels, window=1, interval_unit="ms")
    assert windows.y.tolist() == [*EXPECTED[:3], None, None, None]


def test_times_of_day_need_a_date_for_a_dated_recording(signal, save):
    dates = pd.Timestamp("2024-03-15 10:00") + pd.to_timedelta(signal.time, unit="s")
    path = save(signal.assign(time=dates))
    labels = pd.DataFrame({"start": ["10:00:01"], "end": "10:00:03", "label": "run"})
    with pytest.raises(RecordingError, match="Add a column 'date'"):
        read_recordings(path, intervals=labels, window=1)
    windows = read_recordings(path, intervals=labels.assign(date="2024-03-15"), window=1)
    assert windows.y.tolist() == [*EXPECTED[:3], None, None, None]


def test_a_diary_of_other_days_raises_no_warning(signal, save):
    dates = pd.Timestamp("2024-03-15") + pd.to_timedelta(signal.time, unit="s")
    rows = [f"2024-03-{day} 00:00,2024-03-{day} 01:00,run\n" for day in (13, 14, 15)]
    labels = save("start,end,label\n" + "".join(rows), "a.csv")
    windows = read_recordings(save(signal.assign(time=dates)), intervals=labels, window=1)
    assert windows.labelled.all() and not windows.report.remarks()


@pytest.mark.parametrize("form", ["json", "min.json", "csv"])
@pytest.mark.parametrize("clock", ["ms", "dates"])
def test_label_studio(signal, save, form, clock):
    def region(start, end, label, **more):
        if clock == "dates":
            start, end = (f"2024-03-15T00:00:0{second}.000" for second in (start, end))
        return {"start": start, "end": end, "timeserieslabels": [label], **more}

    def marked(*regions, **more):
        return {"result": [{"type": "timeserieslabels", "value": one} for one in regions], **more}

    dates = pd.Timestamp("2024-03-15") + pd.to_timedelta(signal.pop("time"), unit="s")
    path = save(signal.assign(time_ms=dates if clock == "dates" else np.arange(300) * 20))
    data = {"file": "log.csv", "domain": "0"} | ({"time_unit": "s"} if clock == "ms" else {})
    regions = [region(1, 3, "run"), region(3, 5, "sit down"), region(5, 5, "beep", instant=True)]
    guess = region(0, 1, "guess")
    task = {"data": data, "predictions": [marked(guess)]}
    done = task | {"annotations": [marked(*regions), marked(guess, was_cancelled=True)]}
    row = data | {"label": json.dumps(regions), "annotation_id": 1, "lead_time": 2.5}
    exports = {
        "json": json.dumps([task, done]),
        "min.json": json.dumps([data | {"label": regions}]),
        "csv": pd.DataFrame([row]),
    }
    labels = save(exports[form], f"export.{form}")
    assert read_recordings(path, intervals=labels, window=1).y.tolist() == EXPECTED
    for text, cause in [(json.dumps([task]), "no interval has a label"), ("[1", "Label Studio")]:
        with pytest.raises(RecordingError, match=cause):
            read_recordings(path, intervals=save(text, "tasks.json"), window=1)
