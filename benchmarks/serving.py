"""The runtime's `adapt` beside POND's on some suites, and the memory of 1,000 people. Linux only.

    python benchmarks/serving.py har --data-dir DATA/HAR
    python benchmarks/serving.py pocket wrist --suites suites.json

Each suite trains a default POND on its first set of sources, and prints lines of JSON.
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from speed import measure

from pond_keras import evaluation
from pond_keras.runtime import Classifier

PEOPLE, THREADS = 1000, 8


def compare(folder, name, data_dir, suites, seed):
    """Mean macro-F1 over the targets. It leaves the model, and a profile and windows of each."""
    from sklearn.metrics import f1_score

    from pond_keras import models, workflow

    suite = evaluation.suite(name, "full", data_dir, suites)
    suite = [each for each in suite if each.sources is suite[0].sources]
    model = models.POND(seed=seed)
    model.fit(suite[0].sources, verbose=0)
    workflow.export(model, f"{folder}/model.onnx")
    served, scores = Classifier(f"{folder}/model.onnx"), {}
    for number, each in enumerate(suite):
        for labels in (0, 10):
            for side, one in {"keras": model, "runtime": served}.items():
                one.adapt(each.target.keep_labels(labels, seed))
                score = f1_score(each.test.y, one.classify(each.test), average="macro")
                scores.setdefault(f"{side}, {labels} labels", []).append(score)
        served.save_profile(f"{folder}/{number}.npz")
        np.save(f"{folder}/{number}.npy", each.test.x[:32])
    return {"targets": len(suite)} | {key: round(np.mean(v), 3) for key, v in scores.items()}


def serve(folder, targets):
    """Holds every person's profile, each read by itself, and answers each three times."""
    model = Classifier(f"{folder}/model.onnx")
    people = [model.with_profile(f"{folder}/{each % targets}.npz") for each in range(PEOPLE)]
    windows = [np.load(f"{folder}/{each}.npy") for each in range(targets)]
    alone = [person.predict(x) for person, x in zip(people, windows, strict=False)]

    def agrees(each):
        answer = people[each].predict(windows[each % targets])
        return np.array_equal(answer, alone[each % targets])

    with ThreadPoolExecutor(THREADS) as pool:
        agreed = list(pool.map(agrees, 3 * list(range(PEOPLE))))
    return {"people": PEOPLE, "threads": THREADS, "answers_as_from_one_thread": all(agreed)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="+", help="public data sets, or suites of --suites")
    parser.add_argument("--data-dir")
    parser.add_argument("--suites")
    parser.add_argument("--seed", type=int, default=0)
    options = vars(parser.parse_args())
    for name in options.pop("names"):
        with tempfile.TemporaryDirectory() as folder:
            found = measure("tensorflow", "compare", "serving", folder=folder, name=name, **options)
            measure(None, "serve", "serving", folder=folder, targets=found["targets"])


if __name__ == "__main__":
    main()
