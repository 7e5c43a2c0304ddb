"""Runs methods on scenarios, and keeps each result as it comes."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import keras
from tqdm.auto import tqdm

from pond_keras.data.digests import digest, digest_code, digest_windows
from pond_keras.evaluation.benchmarking.jobs import Job, shares_training
from pond_keras.evaluation.benchmarking.methods import Method, as_method
from pond_keras.evaluation.benchmarking.results import FORMAT_VERSION, Row, appending, table
from pond_keras.evaluation.benchmarking.scenarios import Scenario
from pond_keras.utils.workers import execute, prepare


class BenchmarkError(RuntimeError):
    """Some runs failed. `rows` holds the others, which are in the results file too."""

    def __init__(self, message: str, rows: Sequence[Row] = ()) -> None:
        super().__init__(message)
        self.rows = list(rows)


class _PlannedRun(NamedTuple):
    method: Method
    scenario: Scenario
    plan: Row  # The part of its row that is known beforehand.
    training: Any  # Equal for the runs that one trained model serves.


def benchmark(
    methods: Iterable[Method | str],
    scenarios: Iterable[Scenario],
    path: str | os.PathLike[str] | None = None,
    *,
    labels: Iterable[int] = (0,),
    seeds: Iterable[int] = (0,),
    proportion_noise: Iterable[float | None] = (None,),
    processes: int = 1,
    cluster: str | None = None,
    verbose: bool = True,
    pooled: bool = False,
) -> list[Row]:
    """Runs each method on each scenario, with each label budget and seed.

    A model that reads nothing from the target, or has `adapt`, is trained once per set of sources
    and seed. One that reads no labels runs once, as a budget of 0; likewise for proportions.

    Args:
        methods: `Method`s, or text for `Method.parse`.
        scenarios: From `suite`, `pair` or `leave_one_out`.
        path: A JSON-lines file that each row is appended to. The runs that it holds are not redone,
            unless the code has changed since.
        labels: How many of the target's windows keep their label.
        seeds: Each seeds a model, the draw of the labels and the noise of the proportions.
        proportion_noise: `None` gives no class proportions, and 0 the target's true ones. Up to 1,
            that share of them is replaced by random ones.
        processes: How many local processes to run on. With several, a script that calls this
            needs `if __name__ == "__main__":`.
        cluster: The address of a Dask scheduler, to run on instead.
        verbose: Whether to show progress, and print the table of results.
        pooled: Whether that table scores all the targets' test windows as one set.

    Returns:
        A row for each run that was asked for, and none of the file's others.

    Raises:
        BenchmarkError: If any run failed, once all the others are done.
    """
    methods = [as_method(each) for each in _listed("methods", methods)]
    grid = (
        _listed("scenarios", scenarios),
        _listed("labels", labels),
        _listed("seeds", seeds),
        _listed("proportion_noise", proportion_noise),
    )
    _check(methods, *grid[1:])
    prepare(processes, cluster)
    runs = [run for method in methods for run in _plan(method, *grid)]

    failures: list[tuple[Any, Exception]] = []
    store: Any = nullcontext(([], lambda row: None)) if path is None else appending(Path(path))
    with store as (stored, append):
        done = {row["run"]: row for row in stored}
        distinct = {run.plan["run"]: run for run in runs}  # Two labels may name one method.
        left = [run for name, run in distinct.items() if name not in done]
        jobs: dict[Any, Job] = {}
        for run in left:
            jobs.setdefault(run.training, Job(run.method)).runs.append((run.scenario, run.plan))
        total = len(distinct)
        with tqdm(total=total, initial=total - len(left), unit="run", disable=not verbose) as bar:
            for job, outcome in execute(list(jobs.values()), processes, cluster):
                if isinstance(outcome, Exception):
                    failures.append((job, outcome))
                    bar.set_postfix(failed_jobs=len(failures))
                else:
                    append(outcome)
                    done[outcome["run"]] = outcome
                    bar.update()

    rows = [done[run.plan["run"]] | run.plan for run in runs if run.plan["run"] in done]
    if verbose and rows:
        print(table(rows, pooled=pooled))
    if failures:
        job, error = failures[0]
        raise BenchmarkError(
            f"{len(runs) - len(rows)} of {len(runs)} runs failed. The others are kept, and running "
            f"again retries these. The first was {job}: {error}",
            rows,
        ) from error
    return rows


def _listed(name: str, values: Any) -> list[Any]:
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if not listed:
        raise ValueError(f"Expected {name} to be a list of one or more, got {values!r}.")
    return listed


def _check(
    methods: list[Method], labels: list[int], seeds: list[int], noises: list[float | None]
) -> None:
    if any(value < 0 or value % 1 for value in [*labels, *seeds]):
        raise ValueError(f"Expected whole labels and seeds of 0 or more, got {labels}, {seeds}.")
    if not all(noise is None or 0 <= noise <= 1 for noise in noises):
        raise ValueError(f"Expected proportion noise from 0 to 1, got {noises}.")
    if len(set(names := [method.label for method in methods])) < len(names):
        raise ValueError(f"Expected a different label for each method, got {names}.")


def _plan(
    method: Method,
    scenarios: list[Scenario],
    labels: list[int],
    seeds: list[int],
    noises: list[float | None],
) -> Iterator[_PlannedRun]:
    """A method's runs, less those that differ only in what it does not read."""
    code = digest_code(method.cls)
    for data in dict.fromkeys(scenario.data for scenario in scenarios):
        model, resolved = method.build(data, seed=0), method.resolve(data)
        budgets = labels if "labels" in model.reads else [0]
        budgets = [budget for budget in budgets if budget or "labels" not in model.needs]
        levels = noises if "proportions" in model.reads else [None]
        if not budgets:
            raise ValueError(f"{method.label} needs target labels: give a label budget above 0.")
        own = {each.digest: each for each in scenarios if each.data == data}.values()
        sources = {each: digest_windows(each) for each in {scenario.sources for scenario in own}}
        for seed, scenario, budget, noise in product(
            dict.fromkeys(seeds), own, dict.fromkeys(budgets), dict.fromkeys(levels)
        ):
            identity = {
                "model": method.model,
                "data": data,
                "sources": scenario.sources.domain_names,
                "target": scenario.target_name,
                "labels": int(budget),
                "proportion_noise": None if noise is None else float(noise),
                "seed": int(seed),
                "backend": keras.backend.backend(),
                "data_digest": scenario.digest,
                "settings_digest": resolved["settings_digest"],
                "code_digest": code,
            }
            run = digest(identity)
            shared = data, resolved["settings_digest"], code, sources[scenario.sources], seed
            head = {"format": FORMAT_VERSION, "run": run, "method": method.label}
            training = shared if shares_training(model) else run
            yield _PlannedRun(method, scenario, head | identity | resolved, training)
