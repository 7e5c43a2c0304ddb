"""Runs the GPU tests and the speed benchmark on each backend that sees a GPU, and writes a table.

python tools/gpu.py [--out gpu.md] [--backends jax torch]
"""

import argparse
import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[1]
BACKENDS = [name for name in ("jax", "tensorflow", "torch") if find_spec(name)]
DEVICES = ["-c", "import keras; print(*keras.distribution.list_devices())"]
TESTS = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "gpu"]
SPEED = ["benchmarks/speed.py", "--only", "models", "--models", "POND", "DANN", "--shapes", "128x9"]
SIZES = ["--batch-size", "1024", "--windows", "50000"]
TIMES = {"fit": "`fit`", "adapt": "`adapt`", "predict_many": "Predict 100,000"}


def python(backend, arguments):
    """Whether it succeeded, and the lines that it printed."""
    environment = os.environ | {"KERAS_BACKEND": backend}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True)
    print(done.stdout, end="", flush=True)
    return done.returncode == 0, done.stdout.splitlines() or [""]


def measure(backend, devices):
    """Whether all went well on a backend, and its rows of the table."""
    passed, report = python(backend, TESTS)
    timed, lines = python(backend, [*SPEED, *SIZES, "--backends", backend])
    results = [json.loads(line) for line in lines if line.startswith("{")]
    rows = [
        [each["name"], *(f"{each[key]:.3g} s" if key in each else "" for key in TIMES)]
        for each in results
    ]
    rows += [] if timed else [["The benchmark failed", *[""] * len(TIMES)]]
    return passed and timed, [[backend, devices, report[-1], *row] for row in rows]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backends", nargs="+", default=BACKENDS)
    parser.add_argument("--out", type=Path, default=Path("gpu.md"))
    args = parser.parse_args()
    devices = {backend: python(backend, DEVICES)[1][-1] for backend in args.backends}
    gpus = {backend: each for backend, each in devices.items() if each.startswith(("gpu", "cuda"))}
    if not gpus:
        sys.exit(f"No backend sees a GPU, so nothing was run. Their devices: {devices}")
    outcomes = [measure(backend, names) for backend, names in gpus.items()]
    head = ["Backend", "Devices", "Tests", "Model", *TIMES.values()]
    table = [head, ["---"] * len(head), *(row for _, rows in outcomes for row in rows)]
    args.out.write_text("".join(f"| {' | '.join(row)} |\n" for row in table))
    print(args.out.read_text())
    sys.exit(not all(passed for passed, _ in outcomes))


if __name__ == "__main__":
    main()
