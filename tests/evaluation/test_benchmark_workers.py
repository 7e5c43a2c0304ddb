import json
import os
import subprocess
import sys

import pytest

from pond_keras import backbones, datasets, evaluation, models
from pond_keras.utils.workers import execute

pytestmark = pytest.mark.one_backend

BACKBONE = backbones.ConvEncoder([4], [3], [2], seed=0)
METHOD = evaluation.Method("SourceOnly", backbone=BACKBONE, epochs=1, batch_size=8, augmentation=0)
SCENARIOS = evaluation.pair(datasets.synthetic(windows=12, length=16), [([0, 1], [2, 3])])


def run(path=None, scenarios=SCENARIOS, **options):
    return evaluation.benchmark([METHOD], scenarios, path, seeds=range(4), verbose=False, **options)


def stored(path):
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    return sorted((row["run"], row["calibration_error"]) for row in rows)


@pytest.fixture(scope="module")
def expected():
    return sorted((row["run"], pytest.approx(row["calibration_error"], abs=1e-3)) for row in run())


def test_processes_give_the_results_of_one_and_report_errors(tmp_path, expected):
    first, path = SCENARIOS[0], tmp_path / "r.jsonl"
    one_class = first.sources[first.sources.y == "class_0"]
    broken = evaluation.Scenario("own", one_class, first.target, first.test)
    with pytest.raises(evaluation.BenchmarkError, match=r"4 of 12 runs.*two or more classes"):
        run(path, [broken, *SCENARIOS], processes=2)
    assert stored(path) == expected


class Fatal:
    def __iter__(self):
        os._exit(1)


def test_jobs_that_wait_outlive_a_dead_process():
    outcomes = [each for _, each in execute([Fatal(), Fatal(), [{"row": 1}]], processes=2)]
    assert len(outcomes) == 3 and outcomes[-1] == {"row": 1}


def test_a_class_of_ones_own_can_be_benchmarked(expected):
    class Own(models.SourceOnly):
        pass

    method = evaluation.Method(Own, **METHOD.settings).vary("mine")
    (row,) = evaluation.benchmark([method], SCENARIOS[:1], verbose=False)
    assert (row["model"], row["method"]) == ("Own", "mine")
    assert row["calibration_error"] in [error for _, error in expected]


def test_a_killed_dask_worker_loses_and_doubles_nothing(tmp_path, expected):
    distributed = pytest.importorskip("distributed")
    workers, given = {}, []

    class KillSecondJob(distributed.SchedulerPlugin):
        """Kills the first worker that has finished one job and is given another."""

        def __init__(self):
            self.served, self.victim = set(), None

        def transition(self, key, start, finish, *args, **kwargs):
            if finish == "memory":
                self.served |= {each.name for each in cluster.scheduler.tasks[key].who_has}
            elif finish == "processing":
                given.append(key)
                name = cluster.scheduler.tasks[key].processing_on.name
                if name in self.served and self.victim is None:
                    self.victim = workers[name]
                    self.victim.kill()

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=0, scheduler_kwargs={"dashboard": False}, **loopback
    ) as cluster:
        cluster.scheduler.add_plugin(killer := KillSecondJob())
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        command += ["--no-nanny", "--nthreads=1", f"--local-directory={tmp_path}"]
        try:
            for name in ("first", "second"):
                workers[name] = subprocess.Popen([*command, f"--name={name}"])
            cluster.wait_for_workers(2, timeout=120)
            run(tmp_path / "r.jsonl", cluster=cluster.scheduler_address)
        finally:
            for worker in workers.values():
                worker.kill()
                worker.wait()
    assert killer.victim is not None and len(given) > len(set(given)) == 4
    assert stored(tmp_path / "r.jsonl") == expected


def test_workers_are_told_to_share_a_gpus_memory(monkeypatch):
    names = ["XLA_PYTHON_CLIENT_PREALLOCATE", "TF_FORCE_GPU_ALLOW_GROWTH"]
    for name in names:
        monkeypatch.delenv(name, raising=False)
    assert [value for _, value in execute([map(os.getenv, names)])] == [None, None]
    found = [value for _, value in execute([map(os.getenv, names)], processes=2)]
    assert found == ["false", "true"]
