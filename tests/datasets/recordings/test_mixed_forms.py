"""One signal, written in any mix of the forms that devices use, gives the same windows."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import io

from pond_keras.datasets import read_recordings

pytestmark = pytest.mark.one_backend

ROW = np.arange(200)
CHANNELS = [f"{sensor}_{axis}" for sensor in ("acc", "gyro") for axis in "xyz"]
DATES = pd.Timestamp("2024-03-15 23:59:58") + pd.to_timedelta(ROW * 20, unit="ms")
CLOCKS = {
    "none": {},
    "seconds": {"time": ROW / 50},
    "minutes": {"time_min": ROW / 3000},
    "unix": {"timestamp": 1_700_000_000_000 + ROW * 20},
    "wrapping": {"micros": (ROW * 20_000 - 1_234_567) % 2**32},
    "two": {"time": 1_700_000_000 * 10**9 + ROW * 20_000_000, "seconds_elapsed": ROW / 50},
    "dates": {"time": DATES.strftime("%Y-%m-%dT%H:%M:%S.%f")},
    "midnight": {"time": DATES.strftime("%H:%M:%S:%f").str[:-3]},
}
EXTRAS = {
    "battery": 90 - ROW // 70,
    "n": ROW % 32,
    "ok": ROW // 9 % 2,
    "pulse": np.where(ROW % 10, np.nan, 80 + ROW % 7),
}
LABELS = {
    "ends": ("start,end,label\n0,2,walk\n2,4,sit\n", {"interval_offset": 0}),
    "durations": ("onset;duration_ms;event\n0;2000;walk\n2;2000;sit\n", {"interval_offset": 0}),
    "bare": ("0.000000\t2.000000\twalk\n2.000000\t4.000000\tsit\n", {"interval_offset": 0}),
    "rows": (
        "walk 1 100\nsit 101 200\n",
        {"interval_columns": ["label", "start", "end"], "interval_unit": "rows"},
    ),
}


def write_text(table, path, separator, header, title, closed, packing):
    text = table.to_csv(
        index=False, header=header, sep=separator, na_rep="NaN", lineterminator="\n"
    )
    if separator == " ":
        text = text.replace(" ", "   ")
    data = (title + text.replace("\n", ";\n" if closed and separator != ";" else "\n")).encode()
    if packing == ".zip":
        with zipfile.ZipFile(f"{path}.zip", "w") as archive:
            archive.writestr(path.name, data)
    else:
        path.with_name(path.name + packing).write_bytes(gzip.compress(data) if packing else data)


@settings(max_examples=100)
@given(
    seed=st.integers(0, 99),
    clock=st.sampled_from(sorted(CLOCKS)),
    extras=st.lists(st.sampled_from(sorted(EXTRAS)), unique=True),
    sensors=st.sampled_from(["side by side", "in files", "in rows"]),
    labels=st.sampled_from(["column", *LABELS]),
    suffix=st.sampled_from([".csv", ".txt", ".log", ".parquet", ".npz", ".mat"]),
    text=st.fixed_dictionaries(
        {
            "separator": st.sampled_from(",;\t "),
            "header": st.booleans(),
            "title": st.sampled_from(["", "% Logger\n\n"]),
            "closed": st.booleans(),
            "packing": st.sampled_from(["", ".gz", ".zip"]),
        }
    ),
)
def test_any_mix_of_forms(tmp_path_factory, seed, clock, extras, sensors, labels, suffix, text):
    folder = tmp_path_factory.mktemp("mix")
    samples = np.random.default_rng(seed).normal(size=(200, 6)).round(4)
    shared = CLOCKS[clock] | {name: EXTRAS[name] for name in extras}
    options = {"rate": 50} if clock == "none" else {}
    if labels == "column":
        shared["label"] = np.repeat(["walk", "sit"], 100)
    else:
        (folder / "labels.txt").write_text(LABELS[labels][0])
        options |= LABELS[labels][1] | {"intervals": folder / "labels.txt"}
    tables = {
        sensor: pd.DataFrame(half, columns=list("xyz")).assign(**shared)
        for sensor, half in zip(("acc", "gyro"), np.split(samples, 2, axis=1), strict=True)
    }
    if sensors == "side by side":
        tables = {"all": pd.DataFrame(samples, columns=CHANNELS).assign(**shared)}
    elif sensors == "in rows":
        both = pd.concat(table.assign(sensor=name) for name, table in tables.items())
        tables = {"all": both.sort_index(kind="stable")}
    for name, table in tables.items():
        path = folder / f"ann_{name}{suffix}"
        arrays = {key: np.array(values.tolist()) for key, values in table.items()}
        if suffix == ".parquet":
            table.to_parquet(path, index=False)
        elif suffix == ".npz":
            np.savez(path, **arrays)
        elif suffix == ".mat":
            io.savemat(path, arrays)
        else:
            write_text(table, path, **text)
            options |= {} if text["header"] else {"columns": list(table)}
    ending = path.suffix + text["packing"] * (not path.exists())
    pattern = "{domain}_" + ("{sensor}" if sensors == "in files" else "all") + ending
    windows = read_recordings(folder / pattern, window=1, **options)
    assert (windows.channels, windows.rate, windows.domain_names) == (CHANNELS, 50, ["ann"])
    assert windows.y.tolist() == ["walk", "walk", "sit", "sit"]
    np.testing.assert_array_equal(windows.x.reshape(200, 6), samples.astype("float32"))
