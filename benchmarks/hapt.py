"""Scores timelines: on HAPT's long activities, and on the short bouts of a timed walk.

    python benchmarks/hapt.py "HAPT Data Set" --timed-walk timed_walk.npz --seeds 0 1 2

It resumes, and prints the tables of docs/results-recordings.md, which describes the data and the
scores. With --dev it runs on the other people, on whom the decoder's settings were chosen.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from pond_keras import datasets, models
from pond_keras.data.digests import digest_package
from pond_keras.data.order import Order
from pond_keras.data.origin import Origin
from pond_keras.data.windows import Windows
from pond_keras.timeline.bouts import find_bouts
from pond_keras.timeline.predictions import Predictions

RESULTS = Path(__file__).parent / "results" / "timelines.jsonl"
STEADY, RATE, MARGIN = range(1, 7), 50, 1.5
TEST = [2, 4, 9, 10, 12, 13, 18, 20, 24]
TRAIN = [person for person in range(1, 31) if person not in TEST]
PEOPLE = {False: (TRAIN, TEST), True: (TRAIN[::2], TRAIN[1::2])}
# The people whose phones are the sources, and those whose phones and whose watches are targets.
WALKERS = {
    False: ([5, 7, 16, 18, 21], [1, 2, 3, 4, 6, 8, 9, 10, 12], [1, 2, 3, 4, 6, 8]),
    True: ([11, 13, 14, 15, 22, 23], [5, 7, 16, 17, 18, 19, 20, 21], range(16, 22)),
}


def read_hapt(folder):
    """Windows, labelled within the steady activities; and all activities, in seconds."""
    raw = next(folder.glob("**/RawData"))
    windows = datasets.read_recordings(
        f"{raw}/{{sensor}}_{{take}}_user{{domain}}.txt",
        columns=["x", "y", "z"],
        rate=RATE,
        window=2.56,
        stride=1.28,
    )
    names = ["take", "person", "label", "start", "end"]
    activities = pd.read_csv(raw / "labels.txt", sep=" ", names=names)
    activities = activities.assign(start=(activities.start - 1) / RATE, end=activities.end / RATE)
    files = dict.fromkeys(windows.origin.file)
    by_take = {int(file.split("_exp")[-1][:2]): file for file in files}
    activities["file"] = activities["take"].map(by_take)
    origin, y = windows.origin, np.full(len(windows), None)
    for one in activities[activities.label.isin(STEADY)].itertuples():
        within = (origin.start > one.start - 1e-6) & (origin.end < one.end + 1e-6)
        y[within & (origin.file == one.file)] = one.label
    people = [int(name) for name in windows.domain]
    named = {"channels": windows.channels, "rate": RATE, "origin": origin}
    return Windows(windows.x, y, people, **named), activities


def read_timed_walk(path):
    """The training and the test split. A recording's windows follow each other."""
    data = np.load(path)
    span = data["x"].shape[1] / data["rate"]
    start = pd.Series(0, range(len(data["y"]))).groupby([data["domain"], data["recording"]])
    start = start.cumcount().to_numpy() * span
    origin = Origin(data["recording"], start, start + span)
    named = {"channels": data["channels"], "rate": float(data["rate"]), "origin": origin}
    windows = Windows(data["x"], data["y"], data["domain"], **named)
    return windows[~data["test"]], windows[data["test"]]


def windows_alone(model, windows):
    order = Order.of(windows)
    probabilities, novelty = predictions = Predictions.from_model(model, windows[order.rows])
    states = np.where(novelty >= 0.5, probabilities.shape[1], probabilities.argmax(axis=1))
    return find_bouts(windows, order, predictions, states, model.class_names)


def classes_at(bouts, file, times):
    """The class at each of a recording's times, as text. The unknown is "None"."""
    bouts = bouts[bouts.file == file]
    rows = np.searchsorted(bouts.end_s, times, "right").clip(max=len(bouts) - 1)
    return bouts["class"].to_numpy()[rows].astype(str).tolist()


def macro_f1(true, found):
    """An unknown is wrong, and is no class of its own."""
    return f1_score(true, found, labels=sorted({*true, *found} - {"None"}), average="macro")


def hapt_scores(bouts, activities):
    true, found, changes, middles = [], [], [], []
    for one in activities.itertuples():
        start, end = one.start + MARGIN, one.end - MARGIN
        if one.label not in STEADY:
            middles += classes_at(bouts, one.file, [(one.start + one.end) / 2])
        elif end - start > 0.5:
            seconds = classes_at(bouts, one.file, np.arange(start + 0.5, end))
            true, found = true + [str(one.label)] * len(seconds), found + seconds
            changes.append(bouts.start_s[bouts.file == one.file].between(start, end).sum())
    return {
        "macro-F1": macro_f1(true, found),
        "transitions unknown": np.mean(np.array(middles) == "None"),
        "changes an activity": np.mean(changes),
    }


def walk_scores(bouts, windows):
    true, found, origin = [], [], windows.origin
    for file in np.unique(origin.file):
        rows = origin.file == file
        true += windows.y[rows].tolist()
        found += classes_at(bouts, file, (origin.start[rows] + origin.end[rows]) / 2)
    return macro_f1(true, found)


def decodings(model, target, scored):
    """The bouts of `scored` in each of four ways. No label of the target is used."""
    model.reset_adaptation()
    yield "Unadapted, windows alone", windows_alone(model, scored)
    yield "Unadapted, timeline", model.timeline(scored)
    model.adapt(target.keep_labels(0), verbose=0)
    yield "Adapted, windows alone", windows_alone(model, scored)
    yield "Adapted, timeline", model.timeline(scored)


def hapt(folder, seed, dev):
    (windows, activities), (sources, targets) = read_hapt(folder), PEOPLE[dev]
    model = models.POND(seed=seed)
    model.fit(windows[windows.labelled].select(sources), verbose=0)
    for person in targets:
        target, theirs = windows.select(person), activities[activities.person == person]
        for way, bouts in decodings(model, target, target):
            for score, value in hapt_scores(bouts, theirs).items():
                yield {"target": person, "way": way, "score": score, "value": round(value, 4)}


def timed_walk(path, seed, dev):
    train, test = read_timed_walk(path)

    def domains(people, watch):
        named = (name for name in train.domain_names if name.endswith("watch") == watch)
        return [name for name in named if int(name[1:3]) in people]

    sources, phones, watches = map(domains, WALKERS[dev], (False, False, True))
    model = models.POND(seed=seed)
    model.fit(train.select(sources), verbose=0)
    for name in phones + watches:
        score = "to another pocket" if name in phones else "to the wrist"
        for way, bouts in decodings(model, train.select(name), test.select(name)):
            value = walk_scores(bouts, test.select(name))
            yield {"target": name, "way": way, "score": score, "value": round(value, 4)}


def measure(run, path, seeds, dev, results):
    """The rows of all seeds. Those that this code has written before are not run again."""
    lines = results.read_text().splitlines() if results.exists() else []
    found = []
    for seed in seeds:
        key = {"data": run.__name__, "dev": dev, "code": digest_package(), "seed": seed}
        rows = [row for row in map(json.loads, lines) if key.items() <= row.items()]
        if not rows:
            rows = [key | row for row in run(path, seed, dev)]
            with results.open("a") as file:
                file.write("".join(json.dumps(row) + "\n" for row in rows))
        found += rows
    return pd.DataFrame(found)


def show(rows):
    """The mean over targets and seeds, and the lowest and highest seed."""
    means = rows.groupby(["way", "score", "seed"], sort=False).value.mean()
    print(
        f"\n| {rows.data[0]}, seeds {', '.join(map(str, rows.seed.unique()))} |",
        " | ".join(rows.score.unique()),
        "|",
    )
    print("| --- " * (1 + rows.score.nunique()) + "|")
    for way in rows.way.unique():
        seeds = [means.xs((way, score), level=[0, 1]) for score in rows.score.unique()]
        cells = [f"{each.mean():.3f} ({each.min():.3f}-{each.max():.3f})" for each in seeds]
        print(f"| {way} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, nargs="?", help="HAPT, unpacked")
    parser.add_argument("--timed-walk", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--results", type=Path, default=RESULTS)
    given = parser.parse_args()
    for run, path in [(hapt, given.folder), (timed_walk, given.timed_walk)]:
        if path is not None:
            show(measure(run, path, given.seeds, given.dev, given.results))
