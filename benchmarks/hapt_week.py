"""Times `pond-keras timeline` on a week of one person at 50 Hz, in seven CSV files.

    python benchmarks/hapt_week.py "HAPT Data Set" week

The week repeats the recordings of one of HAPT's test people. The first run writes it (2 GB) into
the second folder, with a model of the training people.
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

DAY = 86400 * 50
# It reports its own peak, which would otherwise be that of the process that it was forked from.
COMMAND = """
import atexit, pathlib, re, time
from pond_keras.cli.main import main

@atexit.register
def report():
    peak = int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
    print(f"CPU time: {time.process_time():.0f} s. Peak memory: {peak * 1024 / 1e9:.2f} GB.")

main()
"""


def prepare(folder, work):
    import hapt

    from pond_keras import models

    windows, _ = hapt.read_hapt(folder)
    (work / "days").mkdir(parents=True, exist_ok=True)
    signal = windows.select(hapt.TEST[0]).x[:, :64].reshape(-1, 6).round(4)
    for day in range(7):
        rows = np.arange(day * DAY, (day + 1) * DAY)
        table = {"time": np.datetime64("2024-05-06", "ms") + 20 * rows}
        table |= dict(zip(windows.channels, signal[rows % len(signal)].T, strict=True))
        pyarrow.csv.write_csv(pa.table(table), work / "days" / f"{day + 1}.csv")
    model = models.POND(seed=0)
    model.fit(windows[windows.labelled].select(hapt.TRAIN), verbose=0)
    model.save(work / "hapt.keras")


if __name__ == "__main__":
    folder, work = map(Path, sys.argv[1:])
    if not (work / "hapt.keras").exists():
        prepare(folder, work)
    line = ["timeline", work / "hapt.keras", work / "days", "-o", work / "week.html", "--overwrite"]
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", COMMAND, *line], check=True)
    print(f"Wall time: {time.perf_counter() - start:.0f} s.")
