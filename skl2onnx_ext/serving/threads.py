"""Spreads the work of one batch over threads. Arrow, numpy and onnxruntime all release the GIL."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from math import isqrt
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Deep forests and repeated values gain from large parts. Beyond this size, the tensors only outgrow the cache.
MAX_PART_ROWS = 2**16
#: A small model scores this many rows in the time that it takes to start a part.
_ROWS_PER_START = 1000
#: For all the calls of a process. A thread is started only if none is idle.
_MAX_HELPERS = 256


def default_threads() -> int | None:
    """Spark, Dask and joblib set this variable in their workers, to the cores that one task may use."""
    given = os.environ.get("OMP_NUM_THREADS", "")
    return (int(given) or None) if given.isdecimal() else None


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def useful_threads(n_rows: int, file_bytes: int) -> int:
    """Parts start one after another, so n threads take `work / n + n * start`, which is least at a square root.

    The work for a row grows about as the square root of the file's megabytes.
    """
    return max(isqrt(n_rows * max(isqrt(file_bytes >> 20), 1) // _ROWS_PER_START), 1)


def equal_parts(n_rows: int, threads: int) -> list[slice]:
    """As few as give every thread the same number."""
    count = threads * -(-n_rows // (threads * MAX_PART_ROWS))
    return [slice(*bounds) for bounds in pairwise(n_rows * i // count for i in range(count + 1))]


def map_on_threads(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int, cost: Callable[[Item], int] | None = None
) -> list[Result]:
    """As `map`, also in which error it raises. The caller is one of the threads. The costliest items start first."""
    if threads == 1:
        return list(map(function, items))
    waiting = iter(sorted(range(len(items)), key=lambda i: -cost(items[i]) if cost else 0))
    results: dict[int, Result] = {}
    errors: dict[int, Exception] = {}

    def work() -> None:
        for i in waiting:
            try:
                results[i] = function(items[i])
            except Exception as error:
                errors[i] = error

    helpers = []
    with suppress(RuntimeError):  # the main thread has ended, or the process may start no more threads
        for _ in range(min(threads, len(items)) - 1):
            helpers.append(_helpers().submit(work))
    try:
        work()
    finally:
        deque(waiting, 0)  # after Ctrl-C, the helpers take no further item
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    if errors:
        raise errors[min(errors)]
    return [results[i] for i in range(len(items))]


@cache
def _helpers() -> Any:
    """They sleep between calls, and do not spin."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_MAX_HELPERS, "skl2onnx_ext")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)
