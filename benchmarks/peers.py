"""Measures the outside tools of docs/results.md, and prints the best of them for each suite.

    pip install aeon pyriemann torch                                 # aeon's QUANT needs Torch
    python benchmarks/peers.py --data DATA --suites HARD/suites.json # measures, and resumes
    python benchmarks/peers.py                                       # prints the table

The arguments are those of `adaptation.py`, and `peer_methods.py` has the peers. Each one's features
are standardized over the sources, or in each domain. With ten labels, its classifier is refitted
on the sources and the ten at weight 10, or on the ten alone. The ten are those that `pond-keras
benchmark` draws with the same seed. The best of a cell is chosen by its test score, in the peers'
favor.
"""

import argparse
import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import confusion_matrix, f1_score
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from pond_keras import evaluation

RESULTS = Path(__file__).parent / "results" / "peers.jsonl"
DIRECTORIES = {"har": "HAR", "wisdm": "WISDM", "myo": "myo", "watch": None}
LABEL_COUNT, LABEL_WEIGHT = 10, 10
MAX_SOURCE_WINDOWS = 4000  # For the suites of `--suites`.
POOLED_SUITES = ("ecg",)  # Most of its targets lack a class, so they are scored together.


def get_samples(windows):
    return windows.x.transpose(0, 2, 1).astype(float)


def transform_per_domain(transformer, x, domains):
    """Returns `x` after a clone of `transformer` that is fitted on each domain."""
    rows = [np.flatnonzero(domains == name) for name in np.unique(domains)]
    parts = [clone(transformer).fit_transform(x[each]) for each in rows]
    return np.concatenate(parts)[np.argsort(np.concatenate(rows))]


def fit_with_labels(classifier, source_x, source_y, x, y):
    """Yields each way to use a target's labelled features `x` and `y`, with its classifier."""
    # The penalty that the sources selected is kept.
    template = RidgeClassifier(classifier.alpha_) if hasattr(classifier, "alpha_") else classifier
    weights = np.repeat([1, LABEL_WEIGHT], [len(source_y), len(y)])
    joined = np.vstack([source_x, x]), np.concatenate([source_y, y])
    yield "refitted", clone(template).fit(*joined, sample_weight=weights)
    yield "labels only", (clone(classifier) if len(set(y)) > 1 else DummyClassifier()).fit(x, y)


def score_predictions(name, true, predicted, class_names):
    row = {"macro_f1": round(f1_score(true, predicted, average="macro"), 5)}
    if name in POOLED_SUITES:
        row["confusion"] = confusion_matrix(true, predicted, labels=class_names).tolist()
    return row


def measure_peer(name, peer, sources, scenarios, seed):
    """Yields a row for each scaling, scenario and use of labels."""
    preprocessing, extractor = peer.preprocessing or FunctionTransformer(), clone(peer.features)
    source_y = sources.y.astype(str)
    samples = transform_per_domain(preprocessing, get_samples(sources), sources.domain)
    features = extractor.fit(samples, source_y).transform(samples)
    targets = []
    for scenario in scenarios:
        fitted = clone(preprocessing).fit(get_samples(scenario.target))
        splits = (fitted.transform(get_samples(each)) for each in (scenario.target, scenario.test))
        targets.append([extractor.transform(each) for each in splits])
    for scaling in peer.scalings:
        shared_scaler = FunctionTransformer() if scaling == "none" else StandardScaler()
        if scaling == "domain":
            source_x = transform_per_domain(StandardScaler(), features, sources.domain)
        else:
            source_x = shared_scaler.fit_transform(features)
        classifier = clone(peer.classifier).fit(source_x, source_y)
        for scenario, splits in zip(scenarios, targets, strict=True):
            scaler = StandardScaler().fit(splits[0]) if scaling == "domain" else shared_scaler
            x, test_x = map(scaler.transform, splits)
            rows = scenario.target.keep_labels(LABEL_COUNT, seed=seed).labelled
            y, true = scenario.target.y[rows].astype(str), scenario.test.y.astype(str)
            refitted = fit_with_labels(classifier, source_x, source_y, x[rows], y)
            for training, model in [("sources", classifier), *refitted]:
                labels = 0 if training == "sources" else LABEL_COUNT
                row = {"target": scenario.target_name, "scaling": scaling, "training": training}
                scores = score_predictions(name, true, model.predict(test_x), classifier.classes_)
                yield row | {"labels": labels} | scores


def read_rows(results):
    return list(map(json.loads, results.read_text().splitlines())) if results.exists() else []


def measure_suite(name, suite, seeds, peer_names, results):
    """Appends the rows of each peer, seed and set of sources that `results` lacks."""
    from peer_methods import create_peers  # The table needs neither aeon nor pyRiemann.

    groups = [list(g) for _, g in itertools.groupby(suite, lambda each: each.sources.domain_names)]
    for seed, (index, group) in itertools.product(seeds, enumerate(groups)):
        sources = group[0].sources
        if name not in DIRECTORIES and len(sources) > MAX_SOURCE_WINDOWS:
            sources = sources[sources.keep_labels(MAX_SOURCE_WINDOWS, seed=seed).labelled]
        peers = create_peers(name, sources, seed)
        if unknown := [each for each in peer_names or [] if each not in peers]:
            print(f"Skipping {unknown} on {name}, whose peers are {list(peers)}.")
        for peer_name, peer in peers.items():
            key = {"data": name, "group": index, "seed": seed, "peer": peer_name}
            is_done = any(key.items() <= row.items() for row in read_rows(results))
            if not is_done and peer_name in (peer_names or peers):
                rows = measure_peer(name, peer, sources, group, seed)
                text = "".join(json.dumps(key | row, separators=(",", ":")) + "\n" for row in rows)
                with results.open("a") as file:
                    file.write(text)


def compute_suite_score(rows):
    """Returns one seed's macro-F1: the targets' mean, or that of their summed confusion matrix."""
    if "confusion" not in rows or rows.confusion.isna().any():
        return rows.macro_f1.mean()
    counts = np.sum(rows.confusion.tolist(), axis=0)
    with np.errstate(invalid="ignore"):
        return np.nanmean(2 * counts.diagonal() / (counts.sum(axis=0) + counts.sum(axis=1)))


def print_table(results):
    print("| Suite | Labels | Macro-F1 | Best peer | Scaling | Training | Peers measured |")
    print("| --- " * 7 + "|")
    if not (rows := read_rows(results)):
        return
    settings = ["peer", "scaling", "training"]
    for (name, labels), cell in pd.DataFrame(rows).groupby(["data", "labels"], sort=False):
        scores = cell.groupby([*settings, "seed"]).apply(compute_suite_score)
        scores = scores.groupby(settings).mean()
        columns = name, labels, f"{scores.max():.3f}", *scores.idxmax(), cell.peer.nunique()
        print("|", " | ".join(map(str, columns)), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="the directory of the public data sets")
    parser.add_argument("--suites", type=Path, help="the suites file of the other data sets")
    parser.add_argument("--only", nargs="+", help="some data sets or suites")
    parser.add_argument("--peers", nargs="+", help="such as minirocket, quant or band_powers")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    listed = evaluation.read_suites(args.suites) if args.suites else {}
    for name in args.only or [*(DIRECTORIES if args.data else []), *listed]:
        directory = args.data and DIRECTORIES.get(name) and args.data / DIRECTORIES[name]
        suite = evaluation.suite(name, "full", directory, args.suites if name in listed else None)
        measure_suite(name, suite, args.seeds, args.peers, args.results)
    print_table(args.results)
