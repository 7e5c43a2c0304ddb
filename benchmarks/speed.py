"""Times the models on each backend, and the peers beside them. Linux only; use an idle machine.

    pip install aeon skada skorch
    python benchmarks/speed.py --har DATA_DIR                  # everything: hours on two cores
    python benchmarks/speed.py --only models --models POND --backends jax --shapes 128x9
    python benchmarks/speed.py --only models --batch-size 1024 --windows 50000    # for a GPU

Each measurement runs in a fresh process, so it includes compilation and has its own peak memory.
It prints a line of JSON. `speed_headline.py` measures the main figures alone, in a few minutes.
"""

import argparse
import importlib
import itertools
import json
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

PARTS = ("models", "command", "scaling", "step", "accuracy", "throughput")
UNSHOWN = ("har", "folder", "started")


def measure(backend, function, module=None, **arguments):
    """Calls a function of `module`: by default `speed_ours` or, with no backend, `speed_peers`."""
    module = module or ("speed_ours" if backend else "speed_peers")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result = pool.submit(in_fresh_process, backend, module, function, arguments).result()
    shown = {name: value for name, value in arguments.items() if name not in UNSHOWN}
    if function != "zoo":
        print(json.dumps({"what": function, "backend": backend, **shown, **result}), flush=True)
    return result


def in_fresh_process(backend, module, function, arguments):
    os.environ["KERAS_BACKEND"] = backend or "torch"
    result = getattr(importlib.import_module(module), function)(**arguments)
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return {"peak_mb": int(peak[1]) // 1024, **result}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--backends", nargs="+", default=["jax", "tensorflow", "torch"])
    parser.add_argument("--models", nargs="+", help="all by default")
    parser.add_argument("--shapes", nargs="+", default=["128x9", "5120x1", "125x45"])
    parser.add_argument("--windows", type=int, default=2000, help="to train on")
    parser.add_argument("--predictions", type=int, default=100_000)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--epochs", type=int, help="each model's default by default")
    parser.add_argument("--har", help="a folder with HAR's files; else they are downloaded")
    args = parser.parse_args()

    if "models" in args.only:
        names = args.models or measure(args.backends[0], "zoo")["names"]
        sizes = {key: vars(args)[key] for key in ("windows", "predictions", "batch_size", "epochs")}
        for backend, name, shape in itertools.product(args.backends, names, args.shapes):
            measure(backend, "life_cycle", name=name, shape=shape, **sizes)
    for part, backend in itertools.product(("command", "scaling"), args.backends):
        if part in args.only:
            measure(backend, part)
    if "step" in args.only:
        # In rounds, so that a slow spell of the machine falls on both sides of a ratio.
        for _, backend in itertools.product(range(3), [None, *args.backends]):
            measure(backend, "dann_step")
    if "throughput" in args.only:
        for backend in [None, *args.backends]:
            measure(backend, "throughput", har=args.har)
    if "accuracy" in args.only:
        goal = measure(None, "skada_dann", har=args.har)["macro_f1"]
        for backend in args.backends:
            measure(backend, "time_to_score", har=args.har, goal=goal)


if __name__ == "__main__":
    main()
