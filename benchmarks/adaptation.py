"""Measures every figure of docs/results.md, and prints its tables.

    python benchmarks/adaptation.py --data DATA --suites HARD/suites.json    # measures, and resumes
    python benchmarks/adaptation.py                                          # prints the tables

DATA holds the directories HAR, WISDM and myo. With `--only` and `--seeds`, several processes can
share the work. One model is trained for each seed and set of sources. The slowest cases use seed 0,
and the first three targets of each set: the ablation, the skewed targets and the sensor faults.
"""

import argparse
import itertools
import json
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from unittest import mock

import adaptation_cases as cases
import numpy as np
from adaptation_tables import print_tables
from sklearn.metrics import f1_score, roc_auc_score

from pond_keras import Windows, evaluation, models
from pond_keras.adaptation.linear.training import BankTrainer
from pond_keras.data.windows import find_indices
from pond_keras.inference import InputValidator

RESULTS = Path(__file__).parent / "results" / "adaptation.jsonl"
DIRECTORIES = {"har": "HAR", "wisdm": "WISDM", "myo": "myo", "watch": None}
ABLATION_TARGETS = 3
WITHHELD = {"watch": ["external rotation", "pendulum"], "myo": ["hand open", "ulnar deviation"]}
_SHARED = {}


def fit_model(cls, seed, sources):
    model = cls(seed=seed)
    model.fit(sources, verbose=0)
    return model


def fit_shared_pond(seed, scenario):
    """Returns a POND, and a function that fits all its linear experts, the dropped ones too."""
    if _SHARED.get("key") != (seed, id(scenario)):
        with mock.patch.object(
            BankTrainer, "fit", autospec=True, side_effect=BankTrainer.fit
        ) as spy:
            model = fit_model(models.POND, seed, scenario.sources)
        trainer, routing, proportions = spy.call_args.args
        routing = replace(routing, shares=np.ones_like(routing.shares))
        fit_bank = cache(partial(trainer.fit, routing, proportions))
        _SHARED.update(key=(seed, id(scenario)), scenario=scenario, result=(model, fit_bank))
    return _SHARED["result"]


def score_model(model, test):
    return score_predictions(model, test, *model.recognize(test))


def score_predictions(model, test, probabilities, novelty=0):
    """Returns the confusion matrix's non-zero cells, and the sums behind the calibration."""
    true, confidence = find_indices(test.y, model.class_names), probabilities.max(axis=1)
    predicted = probabilities.argmax(axis=1)
    cells, counts = np.unique(np.c_[true, predicted], axis=0, return_counts=True)
    bins = np.minimum(confidence * 10, 9).astype(int)
    return {
        "cells": np.c_[cells, counts].tolist(),
        "gaps": np.bincount(bins, confidence - (predicted == true)).round(1).tolist(),
        "flagged": int(np.sum(novelty >= 0.5)),
    }


def run_cases(model, method, scenarios, *generators):
    for (index, scenario), generate in itertools.product(enumerate(scenarios), generators):
        rng = np.random.default_rng([model.seed, index])
        for case, label_count, test in generate(model, scenario, rng):
            key = {"method": method, "target": scenario.target_name, "case": case}
            yield key | {"labels": label_count} | score_model(model, test)


def measure_pond(name, scenarios, seed):
    """The jobs `pond` and `ablation` share a model. The ablation destroys it, so it comes last."""
    model, _ = fit_shared_pond(seed, scenarios[0])
    generators = cases.adapt_as_is, cases.corrupt_labels, cases.suggest_labels
    yield from run_cases(model, "POND", scenarios, *generators)


def measure_ablation(name, scenarios, seed):
    (model, fit_bank), scenarios = fit_shared_pond(seed, scenarios[0]), scenarios[:ABLATION_TARGETS]
    yield from run_cases(model, "Ablation", scenarios, cases.adapt_as_is, cases.ablate_stages)
    yield from run_cases(model, "Router", scenarios, partial(cases.ablate_router, fit_bank))
    if name in DIRECTORIES:
        yield from run_cases(model, "Skewed targets", scenarios, cases.skew_target)
        yield from run_cases(model, "Faults", scenarios, cases.inject_faults)
    cases.remove_reptile(model)
    yield from run_cases(model, "No Reptile", scenarios, cases.adapt_as_is)


def measure_source_only(name, scenarios, seed):
    model = fit_model(models.SourceOnly, seed, scenarios[0].sources)
    for scenario in scenarios:
        key = {"method": "SourceOnly", "target": scenario.target_name, "case": "As it is"}
        # It would refuse a whole target for one window with a large artifact, as EEG has.
        with mock.patch.object(InputValidator, "check_range"):
            probabilities = model.predict(scenario.test, verbose=0)
        yield key | {"labels": None} | score_predictions(model, scenario.test, probabilities)


def measure_adapted(name, scenarios, seed):
    model = fit_model(models.Adapted, seed, scenarios[0].sources)
    yield from run_cases(model, "Adapted(SourceOnly)", scenarios, cases.adapt_as_is)


def measure_unknown_classes(name, scenarios, seed):
    new, sources = WITHHELD[name], scenarios[0].sources
    model = fit_model(models.POND, seed, sources[~np.isin(sources.y, new)])
    old, rng = model.class_names, np.random.default_rng(seed)

    def compute_f1(windows, classes):
        return f1_score(windows.y, model.classify(windows), labels=classes, average="macro")

    for scenario in scenarios:
        target, test = scenario.target, scenario.test
        is_unknown, row = np.isin(test.y, new), {"target": scenario.target_name}
        model.reset_adaptation()
        for state in ("unadapted", "adapted"):
            if state == "adapted":
                model.adapt(target.keep_labels(0))
            probabilities, novelty = model.recognize(test)
            row |= {
                f"AUROC, {state}": roc_auc_score(is_unknown, novelty),
                f"Unknown over 0.9, {state}": np.mean(probabilities[is_unknown].max(axis=1) > 0.9),
                f"Unknown flagged, {state}": np.mean(novelty[is_unknown] >= 0.5),
                f"Known flagged, {state}": np.mean(novelty[~is_unknown] >= 0.5),
            }
        row["Old classes, before"] = compute_f1(test[~is_unknown], old)
        drawn = [rng.permutation(np.flatnonzero(target.y == each))[:3] for each in new]
        model.adapt(target.keep_labels(np.concatenate(drawn)))
        row["Old classes, after"] = compute_f1(test[~is_unknown], old)
        yield {"unknown": row | {"New classes": compute_f1(test, new)}}


def measure_missing_gyroscope(name, scenarios, seed):
    def drop_gyroscope(windows):
        kept = [
            i for i, each in enumerate(windows.channels) if "gyro" not in each and each[0] != "w"
        ]
        names = [windows.channels[i] for i in kept]
        x, rate = windows.x[..., kept], windows.rate
        return Windows(x, windows.y, windows.domain, channels=names, rate=rate)

    sources = scenarios[0].sources
    for case, own in [("No gyroscope", sources), ("Trained without one", drop_gyroscope(sources))]:
        model = fit_model(models.POND, seed, own)
        for scenario in scenarios:
            key = {"method": "Missing sensor", "target": scenario.target_name, "case": case}
            model.reset_adaptation()
            yield key | {"labels": None} | score_model(model, drop_gyroscope(scenario.test))
            model.adapt(drop_gyroscope(scenario.target).keep_labels(0))
            yield key | {"labels": 0} | score_model(model, drop_gyroscope(scenario.test))


def measure_suite(name, suite, seeds, selected_jobs, results):
    groups = [list(g) for _, g in itertools.groupby(suite, lambda each: each.sources.domain_names)]
    for seed, (index, group) in itertools.product(seeds, enumerate(groups)):
        jobs = [measure_pond, *[measure_ablation] * (seed == 0), measure_source_only]
        jobs += [measure_adapted, *[measure_unknown_classes] * (name in WITHHELD)]
        for job in jobs + [measure_missing_gyroscope] * (name in ("har", "watch") and seed == 0):
            key = {
                "data": name,
                "group": index,
                "seed": seed,
                "job": job.__name__.removeprefix("measure_"),
            }
            is_done = results.exists() and _encode(key)[:-1] in results.read_text()
            if not is_done and key["job"] in (selected_jobs or [key["job"]]):
                lines = [_encode(key | row) + "\n" for row in job(name, group, seed)]
                with results.open("a") as file:
                    file.write("".join(lines))


def _encode(row):
    return json.dumps(row, separators=(",", ":"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="the directory of the public data sets")
    parser.add_argument("--suites", type=Path, help="the suites file of the other data sets")
    parser.add_argument("--only", nargs="+", help="some data sets or suites")
    parser.add_argument(
        "--jobs", nargs="+", help="such as pond, ablation, source_only or unknown_classes"
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    listed = json.loads(args.suites.read_text()) if args.suites else {}
    for name in args.only or [*(DIRECTORIES if args.data else []), *listed]:
        directory = DIRECTORIES.get(name) and args.data / DIRECTORIES[name]
        suite = evaluation.suite(name, "full", directory, args.suites if name in listed else None)
        measure_suite(name, suite, args.seeds, args.jobs, args.results)
    print_tables(args.results)
