"""Scores how `adapt`, `timeline` and `stream` follow a change of mounting, on HAPT.

    python benchmarks/mounting.py "HAPT Data Set"

Each test person's recordings are changed from some window on. Every score is the macro-F1 of the
labelled windows, without and with tracking. With --dev it runs on the people on whom the settings
were chosen.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import hapt
import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from pond_keras import Windows, load_model, models


def create_cases(windows, rng):
    """Yields a name and the changed windows, which are in time order."""
    position = np.arange(len(windows)) / len(windows)
    rotations = [np.kron(np.eye(2), each) for each in Rotation.random(2, rng).as_matrix()]
    cases = {
        "No change": [],
        "Rotated halfway": [(position >= 0.5, rotations[0])],
        "Rotated twice": [(position >= 0.35, rotations[0]), (position >= 0.7, rotations[1])],
        "Last file rotated": [(windows.origin.file == windows.origin.file[-1], rotations[1])],
        "m/s² from halfway": [(position >= 0.5, np.diag([9.80665] * 3 + [1] * 3))],
    }
    for name, changes in cases.items():
        x = windows.x.copy()
        for mask, matrix in changes:
            x[mask] = x[mask] @ matrix
        yield name, Windows(x, windows.y, channels=windows.channels, origin=windows.origin)


def classify_by_timeline(model, windows):
    bouts, origin, classes = model.timeline(windows), windows.origin, []
    for file in dict.fromkeys(origin.file):
        centres = (origin.start + origin.end)[origin.file == file] / 2
        classes += hapt.classes_at(bouts, file, centres)
    return classes


def classify_by_stream(model, windows):
    stream, decisions, hop = model.stream(), [], windows.shape[1] // 2
    for file in dict.fromkeys(windows.origin.file):
        x = windows[windows.origin.file == file].x
        decisions += stream.push(np.concatenate([*x[:, :hop], x[-1, hop:]])) + stream.flush()
    return [decision["class"] for decision in decisions]


def score_person(model, windows, rng):
    def score(classes):
        true, predicted = (np.array(each)[windows.labelled] for each in (windows.y, classes))
        return hapt.macro_f1(true.astype(str).tolist(), predicted.astype(str).tolist())

    cases = list(create_cases(windows, rng))
    for is_tracking in (False, True):
        model.adaptation = replace(model.adaptation, max_mounting_count=8 if is_tracking else 1)
        model.adapt(windows.keep_labels(0), verbose=0)
        earlier_profile = model.profile
        for name, changed in cases:
            row = {"case": name, "tracking": is_tracking}
            model.profile = earlier_profile
            row["adapted earlier, timeline"] = score(classify_by_timeline(model, changed))
            row["adapted earlier, stream"] = score(classify_by_stream(model, changed))
            model.adapt(changed.keep_labels(0), verbose=0)
            row["adapt, classify"] = score(model.classify(changed))
            yield row | {"mountings": len(model.profile.transform.split())}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("directory", type=Path, help="HAPT, unpacked")
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--model", type=Path, help="A POND of the training people, to reuse.")
    arguments = parser.parse_args()
    windows, (sources, targets) = hapt.read_hapt(arguments.directory)[0], hapt.PEOPLE[arguments.dev]
    model = load_model(arguments.model) if arguments.model else models.POND(seed=0)
    if not arguments.model:
        model.fit(windows[windows.labelled].select(sources), verbose=0)
    rows = [
        row
        for person in targets
        for row in score_person(model, windows.select(person), np.random.default_rng(person))
    ]
    print(pd.DataFrame(rows).groupby(["case", "tracking"], sort=False).mean().round(3).to_string())
