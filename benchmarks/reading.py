"""Times `read_recordings` on large CSV files, and measures its peak memory. Linux only.

    python benchmarks/reading.py [--rows 10000000]

A week at 50 Hz is 30240000 rows. The default size takes about 850 MB of temporary space.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

CHANNELS = ["ax", "ay", "az", "gx", "gy", "gz"]


def samples(rows: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    return {name: rng.normal(size=rows).round(5) for name in CHANNELS}


def tidy(rows: int) -> dict[str, pa.Table]:
    """ISO dates, 10 people, labels, 50 Hz"""
    row = np.arange(rows)
    names = {
        "time": np.datetime64("2024-01-01", "ms") + row * 20,
        "subject": row * 10 // rows,
        "activity": pa.array(["walk", "sit", "run"]).take(row // 3000 % 3),
    }
    return {"log": pa.table(names | samples(rows))}


def messy(rows: int) -> dict[str, pa.Table]:
    """one recording at 100 Hz, with lost, repeated and swapped rows"""
    order = np.arange(rows)
    order[500::1000] -= 1  # Loses a row, and repeats the one before it.
    swapped = np.arange(700, rows - 1, 1000)
    order[swapped], order[swapped + 1] = swapped + 1, swapped
    return {"log": pa.table({"time_s": np.arange(rows) / 100} | samples(rows)).take(order)}


def sensors(rows: int) -> dict[str, pa.Table]:
    """a file for each of two sensors, on their own clocks, 50 Hz"""
    table, times = pa.table(samples(rows)), 1_700_000_000_000 + np.arange(rows) * 20
    return {
        "acc": table.select(CHANNELS[:3]).append_column("time", [times]),
        "gyro": table.select(CHANNELS[3:]).append_column("time", [times + 7]),
    }


def resident(field: str) -> int:
    """Bytes of memory: now for "VmRSS", and at the peak for "VmHWM"."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def measure(path: Path) -> tuple[float, int]:
    """The CPU seconds of one reading, and its peak memory above that of the imports."""
    import pandas  # noqa: F401

    from pond_keras import datasets
    from pond_keras.datasets.recordings import windowing  # noqa: F401

    before, start = resident("VmRSS"), time.process_time()
    datasets.read_recordings(path, window=2.56, stride=1.28, rate=50)
    return time.process_time() - start, resident("VmHWM") - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    print(f"{rows:,} rows of 6 channels are {rows * 6 * 4 / 1e6:.0f} MB as float32.")
    for make in (tidy, messy, sensors):
        # A fresh process for each, since a process's peak memory never goes down.
        fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with tempfile.TemporaryDirectory() as folder, fresh:
            for name, table in make(rows).items():
                pyarrow.csv.write_csv(table, Path(folder, f"{name}.csv"))
            path = Path(folder, "{sensor}.csv" if make is sensors else "log.csv")
            seconds, peak = fresh.submit(measure, path).result()
            size = sum(file.stat().st_size for file in Path(folder).iterdir())
        print(f"{size / 1e6:.0f} MB, {make.__doc__}: {seconds:.1f} s, {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
