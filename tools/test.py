"""Runs the tests on every installed backend, each in its own process. Arguments go to pytest."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

# Torch compiles nothing, so the tests that any backend can run are quickest there.
BACKENDS = [name for name in ("torch", "jax", "tensorflow") if find_spec(name)]


def run(backend):
    skipped = [] if backend == BACKENDS[0] else ["-m", "not one_backend"]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *skipped]
    environment = os.environ | {"KERAS_BACKEND": backend, "OMP_NUM_THREADS": "1"}
    done = subprocess.run([*command, *sys.argv[1:]], env=environment, capture_output=True)
    print(
        f"== {backend}", (done.stdout + done.stderr).decode(errors="replace"), sep="\n", flush=True
    )
    return done.returncode


if __name__ == "__main__":
    if not BACKENDS:
        sys.exit("No backend is installed. Run: sh tools/install.sh test")
    with ThreadPoolExecutor(len(BACKENDS)) as pool:
        codes = list(pool.map(run, BACKENDS))
    # 5 is pytest's "nothing selected", which a filter may leave on some backends.
    sys.exit(0 if 0 in codes and set(codes) <= {0, 5} else 1)
