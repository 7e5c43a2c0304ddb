"""This package's side of `speed.py`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from speed_clock import seconds, warm_seconds

from pond_keras import Windows, datasets, evaluation, models


def zoo():
    return {"names": list(models.ZOO)}


def made_up(shape, windows, sources):
    """Synthetic sources, and a target with ten labels."""
    length, channels = map(int, shape.split("x"))
    sizes = [windows // sources] * sources + [200]
    data = datasets.synthetic(
        domains=sources + 1, classes=6, windows=sizes, length=length, channels=channels
    ).train
    return data.select(range(sources)), data.select(sources).keep_labels(10)


def life_cycle(name, shape, windows, predictions, batch_size, epochs):
    sources, target = made_up(shape, windows, 5)
    model = models.ZOO[name](seed=0, batch_size=batch_size, epochs=epochs)
    times = {"fit": seconds(model.fit, sources, target=target, verbose=0)}
    if isinstance(model, models.SourceFreeModel):
        times["adapt"] = warm_seconds(model.adapt, target)
    times["predict_one"] = warm_seconds(model.predict, target.x[:1], repeats=20)
    model.predict(target)
    many = Windows(sources.x, rows=np.arange(predictions) % len(sources))
    times["predict_many"] = seconds(model.predict, many)
    with tempfile.TemporaryDirectory() as folder:
        times["save"] = seconds(model.save, f"{folder}/model.keras")
        times["load"] = seconds(keras.saving.load_model, f"{folder}/model.keras")
    return times


def command():
    """Whole commands, start-up included, on the `watch` windows laid end to end in a CSV file."""
    data = datasets.load("watch").train.select(1, 2, 3)[::2]
    log = pd.DataFrame(data.x.reshape(-1, 6), columns=data.channels)
    log["subject"], log["label"] = np.repeat(data.domain, 128), np.repeat(data.y, 128)
    commands = {
        "help": "--help",
        "train": "train log.csv --rate 50 --window 2.56 --only 1,2 --set epochs=1 -o a.keras",
        "adapt": "adapt a.keras log.csv --only 3 -o b.keras",
        "predict": "predict b.keras log.csv -o out.csv",
    }
    with tempfile.TemporaryDirectory() as folder:
        log.to_csv(f"{folder}/log.csv", index=False)
        program = Path(sys.executable).with_name("pond-keras")
        options = {"cwd": folder, "check": True, "capture_output": True}
        return {
            name: seconds(subprocess.run, [program, *words.split()], **options)
            for name, words in commands.items()
        }


def epoch_seconds(model, sources, timed=3, **options):
    """The median time of some epochs of the main stage, after one that compiles."""
    ends = []

    def note(epoch, logs):
        ends.append(time.perf_counter())
        if epoch == timed:
            raise StopIteration

    timer = keras.callbacks.LambdaCallback(on_epoch_end=note)
    try:
        model.fit(sources, epochs=timed + 1, callbacks=[timer], verbose=0, **options)
    except StopIteration:
        return round(float(np.median(np.diff(ends))), 3)


def scaling():
    """POND's seconds an epoch, with ten times the windows and with ten times the sources."""
    # Each is timed for as many steps, since a CPU may run faster for a moment than for long.
    sizes = {"base": (3200, 5, 30), "windows_x10": (32000, 5, 3), "sources_x10": (32000, 50, 3)}
    return {
        name: epoch_seconds(models.POND(seed=0), made_up("128x9", windows, sources)[0], timed)
        for name, (windows, sources, timed) in sizes.items()
    }


def dann_step(steps=200):
    """Milliseconds a step, with the network and batch of `speed_peers.dann_step`."""
    plain = {"augmentation": 0, "weight_decay": 0, "label_shift": False, "schedule": False}
    model = models.DANN(backbone="adatime", adversary_units=(64, 64), **plain)
    sources, target = made_up("128x9", 1000, 5)
    epoch = epoch_seconds(model, sources, target=target, batch_size=32, steps_per_epoch=steps)
    return {"ms": round(epoch * 1000 / steps, 1)}


def throughput(har):
    """The default POND on HAR 1-15: `fit`, `adapt`, and windows a second."""
    data, model = datasets.load("har", har), models.POND(seed=0)
    return {
        "fit": seconds(model.fit, data.train.select(range(1, 16)), verbose=0),
        "adapt": warm_seconds(model.adapt, data.train.select(16).keep_labels(10)),
        "windows_per_second": round(len(data.test) / warm_seconds(model.predict, data.test.x)),
    }


def time_to_score(har, goal):
    """Doubles POND's epochs until it reaches the goal, with no labels, over HAR 16-20 to 1-5."""
    suite = evaluation.suite("har", "small", har)
    for epochs in (1, 2, 4, 8, 16):
        model, scores = models.POND(seed=0), []
        spent = seconds(model.fit, suite[0].sources, epochs=epochs, verbose=0)
        for scenario in suite:
            spent += seconds(model.adapt, scenario.target.keep_labels(0))
            scores.append(model.evaluate(scenario.test, verbose=0, return_dict=True)["macro_f1"])
        if np.mean(scores) >= goal:
            break
    return {"epochs": epochs, "seconds": round(spent, 1), "macro_f1": round(np.mean(scores), 3)}
