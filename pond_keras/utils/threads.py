"""For work that is shared out between threads by batch."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

from threadpoolctl import ThreadpoolController

_held = SimpleNamespace(lock=threading.Lock(), users=0, limit=None)


def cores() -> int:
    """Those that this process may use, where the system tells."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keeps NumPy's own threads from waiting for cores that are all busy.

    The limit is the whole process's, so the last thread to leave is the one to lift it.
    """
    with _held.lock:
        if not _held.users:
            _held.limit = _controller().limit(limits=1, user_api="blas")
        _held.users += 1
    try:
        yield
    finally:
        with _held.lock:
            _held.users -= 1
            if not _held.users:
                _held.limit.restore_original_limits()


@functools.cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
