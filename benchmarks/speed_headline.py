"""The headline figures of speed, side by side with the peers, in about five minutes on idle cores.

    pip install aeon
    python benchmarks/speed_headline.py --har DATA_DIR

Each measurement has a fresh process and prints a line of JSON. A table follows. Each function
imports what it needs itself, so that a first result pays for its own imports and no others.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from speed import measure
from speed_clock import seconds, warm_seconds

BACKENDS = ("jax", "tensorflow", "torch")
SOURCES, TARGET = range(1, 16), 16
PLACES = ("chest", "arm", "wrist", "thigh", "ankle")


def read_har(har):
    from pond_keras import datasets

    return datasets.load("har", har)


def minirocket(har, started, sources):
    """The seconds since the process was started, and then windows a second."""
    from aeon.classification.convolution_based import MiniRocketClassifier

    data, cores = read_har(har), len(os.sched_getaffinity(0))
    train, test = data.train.select(sources), data.test.select(TARGET)
    model = MiniRocketClassifier(n_jobs=cores, random_state=0)
    model.fit(train.x.transpose(0, 2, 1), train.y)
    right = model.predict(test.x.transpose(0, 2, 1)) == test.y
    first = {"first_result": time.time() - started, "accuracy": right.mean()}
    x = data.test.x.transpose(0, 2, 1).copy()
    return first | {"windows_per_second": len(x) / seconds(model.predict, x)}


def pond(har, started, folder):
    """The same for the default POND, and then the cost of another person."""
    from pond_keras import models

    data, model = read_har(har), models.POND(seed=0)
    model.fit(data.train.select(SOURCES), verbose=0)
    model.adapt(data.train.select(TARGET).keep_labels(0))
    test = data.test.select(TARGET)
    right = model.classify(test) == test.y
    first = {"first_result": time.time() - started, "accuracy": right.mean()}
    times = another_person(model, data.train.select(TARGET), folder)
    if os.environ["KERAS_BACKEND"] == "tensorflow":
        export(model, f"{folder}/har.onnx")
    return first | times


def export(model, path):
    from pond_keras import workflow

    model.reset_adaptation()
    workflow.export(model, path)


def another_person(model, target, folder):
    """A compiled `adapt` with ten labels, to a target as it is and turned; and its profile."""
    target = target.keep_labels(10)
    times = {"adapt": warm_seconds(model.adapt, target, repeats=1)}
    times["adapt_turned"] = seconds(model.adapt, turned(target))
    model.save_profile(profile := Path(folder, f"{os.getpid()}.npz"))
    times["load_profile"] = warm_seconds(model.load_profile, profile, repeats=50)
    return times | {"profile_kb": profile.stat().st_size / 1000}


def turned(windows):
    """Each device, which is nine channels, under its own random rotation."""
    import numpy as np
    from scipy.spatial.transform import Rotation

    from pond_keras import Windows

    count, length, width = windows.shape
    turns = Rotation.random(width // 9, random_state=0).as_matrix()
    x = np.einsum("ntdsi,dij->ntdsj", windows.x.reshape(count, length, -1, 3, 3), turns)
    return Windows(x.reshape(windows.shape), windows.y, channels=windows.channels, rate=50)


def on_five_devices(windows):
    """125 x 45 windows. Each joins five of HAR's that have one person and class."""
    import numpy as np

    from pond_keras import Windows

    rng, keys = np.random.default_rng(0), (windows.y, windows.domain)
    orders = [np.lexsort((rng.random(len(windows)), *keys)) for _ in PLACES]
    x = np.concatenate([windows.take(order)[:, :125] for order in orders], axis=2)
    names = [f"{place}_{channel}" for place in PLACES for channel in windows.channels]
    return Windows(x, *(key[orders[0]] for key in keys), channels=names, rate=50)


def five_devices(har, folder):
    """Another person, for a POND of 45 channels that is trained for one epoch."""
    from pond_keras import models

    train, model = read_har(har).train, models.POND(seed=0)
    model.fit(on_five_devices(train.select(range(1, 6))), epochs=1, verbose=0)
    times = another_person(model, on_five_devices(train.select(TARGET)), folder)
    export(model, f"{folder}/five.onnx")
    return times


def runtime(har, folder):
    """The exported models: another person, and the windows a second of the adapted one."""
    from pond_keras.runtime import Classifier

    data, model = read_har(har), Classifier(f"{folder}/har.onnx")
    target, x = data.train.select(TARGET), data.test.x.copy()
    times = another_person(model, target, folder)
    model.adapt(target.keep_labels(10))
    times["windows_per_second"] = len(x) / warm_seconds(model.predict, x, repeats=9)
    times["predict_one"] = warm_seconds(model.predict, x[:1], repeats=200)
    five = another_person(Classifier(f"{folder}/five.onnx"), on_five_devices(target), folder)
    return times | {f"five_{name}": value for name, value in five.items()}


def commands(har, folder):
    """Whole commands with the exported model, on ten minutes of a person's windows end to end."""
    import numpy as np
    import pandas as pd

    windows = read_har(har).train.select(TARGET)
    log = pd.DataFrame(np.resize(windows.x, (30_000, 9)), columns=windows.channels)
    log.assign(time=log.index / 50).to_csv(f"{folder}/log.csv", index=False, float_format="%.5f")
    lines = [
        "--help",
        "inspect log.csv",
        "suggest har.onnx log.csv",
        "adapt har.onnx log.csv -o ann.npz --overwrite",
        "predict har.onnx log.csv --profile ann.npz",
        "timeline har.onnx log.csv --profile ann.npz",
    ]
    program = Path(sys.executable).with_name("pond-keras")
    options = {"cwd": folder, "check": True, "capture_output": True}
    return {
        words[0]: statistics.median(
            seconds(subprocess.run, [program, *words], **options) for _ in range(3)
        )
        for words in map(str.split, lines)
    }


def table(rocket, ours, served, steps, five, light):
    """Rows of the work, our figure, the peer's, and how many times as fast ours is."""
    for backend, each in ours.items():
        a, b = each["first_result"], rocket["first_result"]
        yield f"A first result, {backend}", f"{a:.1f} s", f"MiniRocket: {b:.1f} s", f"{b / a:.2f}x"
    a, b = served["windows_per_second"], rocket["windows_per_second"]
    yield "Windows a second, runtime", f"{a:,.0f}", f"MiniRocket: {b:,.0f}", f"{a / b:.1f}x"
    for backend in BACKENDS:
        a, b = steps[backend], steps[None]
        yield f"A DANN step, {backend}", f"{a:.1f} ms", f"PyTorch: {b:.1f} ms", f"{b / a:.2f}x"
    wide = {key.removeprefix("five_"): value for key, value in served.items() if "five_" in key}
    people = {f"128 x 9, {name}": each for name, each in (ours | {"runtime": served}).items()}
    people |= {"125 x 45, tensorflow": five, "125 x 45, runtime": wide}
    for name, each in people.items():
        yield f"`adapt`, {name}", f"{each['adapt']:.2f} s; turned, {each['adapt_turned']:.2f} s"
    for name, each in people.items():
        cost = f"{1000 * each['load_profile']:.1f} ms, {each['profile_kb']:.0f} kB"
        yield f"`load_profile`, {name}", cost
    yield "One window, runtime", f"{1000 * served['predict_one']:.2f} ms"
    for name, spent in light.items():
        if name != "peak_mb":
            yield f"`pond-keras {name}`", f"{spent:.2f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--har", help="a folder with HAR's files; else they are downloaded")
    har = parser.parse_args().har
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)

    def run(backend, function, **arguments):
        return measure(backend, function, "speed_headline", har=har, **arguments)

    run(None, "minirocket", started=time.time(), sources=[1])  # Numba caches its kernels.
    rocket = run(None, "minirocket", started=time.time(), sources=list(SOURCES))
    with tempfile.TemporaryDirectory() as folder:
        ours = {each: run(each, "pond", started=time.time(), folder=folder) for each in BACKENDS}
        five = run("tensorflow", "five_devices", folder=folder)
        served, light = run(None, "runtime", folder=folder), run(None, "commands", folder=folder)
    steps = {each: measure(each, "dann_step", steps=60)["ms"] for each in (None, *BACKENDS)}
    rows = [("Work", "Ours", "Beside it", "Ratio"), 4 * ("---",)]
    for row in [*rows, *table(rocket, ours, served, steps, five, light)]:
        print("|", " | ".join([*row, "", ""][:4]), "|")


if __name__ == "__main__":
    main()
