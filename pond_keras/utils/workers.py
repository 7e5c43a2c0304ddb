"""Where jobs run: in this process, in several local ones, or on a Dask cluster."""

import multiprocessing
import os
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from contextlib import suppress
from typing import Any

from pond_keras.utils.checks import check_at_least
from pond_keras.utils.extras import require

_ONE_AT_A_TIME = threading.Lock()


def prepare(processes: int, cluster: str | None) -> None:
    """Checks where jobs are to run. Call it before making any model, which would claim the GPU."""
    check_at_least(1, processes=processes)
    if cluster is not None and processes > 1:
        raise ValueError("Expected either several processes or a cluster, got both.")
    if cluster is not None or processes > 1:
        _share_gpu()


def execute[T](
    jobs: Sequence[Iterable[T]], processes: int = 1, cluster: str | None = None
) -> Iterator[tuple[Any, T | Exception]]:
    """Each job's results as they come, and then its error if it had one. The other jobs go on.

    Args:
        jobs: Objects that can be pickled, and that do their work when they are iterated over.
        processes: How many local processes to run on. With 1, the jobs run in this one.
        cluster: The address of a Dask scheduler, to run on instead.

    Yields:
        A job, with one of its results or its error.
    """
    prepare(processes, cluster)
    if not jobs:
        return
    waiting = list(reversed(jobs))
    if cluster is not None:
        distributed = require("distributed", "dask")
        with distributed.Client(cluster, set_as_default=False) as client:
            client.register_worker_callbacks(_share_gpu)
            # A job carries its data. What is scattered beforehand would die with its worker.
            pool = client.get_executor(pure=False)
            yield from _spread(waiting, pool, lambda: 1 + sum(client.nthreads().values()))
    elif processes > 1:
        # No backend survives a fork.
        spawn = multiprocessing.get_context("spawn")
        while waiting:  # A worker that dies breaks its pool.
            with futures.ProcessPoolExecutor(processes, spawn, _end_with_parent) as pool:
                yield from _spread(waiting, pool, lambda: processes)
    else:
        yield from ((job, outcome) for job in jobs for outcome in _attempt(job))


def _spread[T](
    waiting: list[Iterable[T]], pool: Any, places: Callable[[], int]
) -> Iterator[tuple[Any, T | Exception]]:
    """Takes jobs off `waiting` until the pool breaks, and only as many as can run at once.

    Each job is a copy of its data.
    """
    running: dict[futures.Future[list[T | Exception]], Iterable[T]] = {}
    while True:
        with suppress(futures.BrokenExecutor):
            while waiting and len(running) < places():
                future = pool.submit(_complete, waiting[-1])
                running[future] = waiting.pop()
        if not running:
            return
        for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
            job = running.pop(future)
            try:
                outcomes = future.result()
            except Exception as error:  # The worker died.
                outcomes = [error]
            yield from ((job, outcome) for outcome in outcomes)


def _attempt[T](job: Iterable[T]) -> Iterator[T | Exception]:
    try:
        yield from job
    except Exception as error:
        yield error


def _complete[T](job: Iterable[T]) -> list[T | Exception]:
    with _ONE_AT_A_TIME:  # A Dask worker may have threads, and Keras has process-wide state.
        return [_portable(each) if isinstance(each, Exception) else each for each in _attempt(job)]


def _portable(error: Exception) -> Exception:
    """An error that can't be pickled would take the job's finished results with it."""
    portable = RuntimeError(f"{type(error).__name__}: {error}")
    portable.add_note("".join(traceback.format_exception(error)))
    return portable


def _share_gpu() -> None:
    """JAX and TensorFlow would each take most of a GPU's memory at once. Children inherit this."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


def _end_with_parent() -> None:
    """Without this, the workers of a killed benchmark would wait for work for ever."""

    def watch(parent: Any) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, args=[multiprocessing.parent_process()], daemon=True).start()
