"""Stopwatches for the speed benchmarks."""

import statistics
import time


def seconds(function, *args, **kwargs):
    start = time.perf_counter()
    function(*args, **kwargs)
    return round(time.perf_counter() - start, 6)


def warm_seconds(function, *args, repeats=3, **kwargs):
    """The median time of a call, after one that compiles."""
    function(*args, **kwargs)
    return statistics.median(seconds(function, *args, **kwargs) for _ in range(repeats))
