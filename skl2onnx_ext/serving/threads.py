"""Spreads the rows of a batch over threads. Arrow, numpy and onnxruntime all release the GIL."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import pairwise
from math import isqrt
from typing import TypeVar

Result = TypeVar("Result")

#: Deep forests and repeated values gain from large parts. Beyond this size, the tensors only outgrow the cache.
_MAX_PART_ROWS = 2**16
#: A small model scores this many rows in the time that it takes to start a part.
_ROWS_PER_START = 1000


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
    count = threads * -(-n_rows // (threads * _MAX_PART_ROWS))
    return [slice(*bounds) for bounds in pairwise(n_rows * i // count for i in range(count + 1))]


def map_parts(function: Callable[[slice], Result], parts: Sequence[slice], threads: int) -> list[Result]:
    """Raises what the first part that fails has raised. No thread outlives the call, so a later fork is safe."""
    if threads == 1:
        return list(map(function, parts))
    with ExitStack() as stack:
        try:
            from concurrent.futures import ThreadPoolExecutor

            results = stack.enter_context(ThreadPoolExecutor(threads)).map(function, parts)
        except RuntimeError:  # the main thread has ended, or the process may start no more threads
            results = map(function, parts)
        return list(results)
