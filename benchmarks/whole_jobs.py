"""From the user's table to the answer: a predictor under default settings, beside every other way to score."""

import time
from functools import partial

import baselines
import jobs
import numpy as np
import polars
import pyarrow
import timing
from sizes import size
from skl2onnx import to_onnx

from skl2onnx_ext import load

SINGLE_ROWS = 50


def measure():
    return {name: _measure(name) for name in jobs.JOBS}


def _measure(name):
    """Microseconds per row."""
    model, sample, X = jobs.fitted(name)
    content = to_onnx(model, sample).SerializeToString()
    start, ours = time.perf_counter(), load(content, threads=1).predict
    load_seconds = time.perf_counter() - start
    others = baselines.ways_to_score(model, X, jobs.cached_file(name, ".lleaves"))
    ways = {"ours": ours, "plain": load(content, threads=1, accelerate=False).predict, **others}

    want = others["predict"](X)
    differ = {way: int((np.abs(np.ravel(f(X)) - want) > 1e-5 * np.abs(want).max()).sum()) for way, f in ways.items()}
    calls = {way: partial(f, X) for way, f in ways.items()} | {
        "arrow": partial(ours, pyarrow.Table.from_pandas(X, preserve_index=False)),
        "polars": partial(ours, polars.from_pandas(X)),
        "two_threads": partial(load(content, threads=2).predict, X),
    }
    frames, records = timing.batches_of(X, 1)[:SINGLE_ROWS], X[:SINGLE_ROWS].to_dict("records")
    singles = {way: partial(_each, f, frames) for way, f in ways.items()} | {"record": partial(_each, ours, records)}
    return {
        "all": {way: seconds / len(X) * 1e6 for way, seconds in timing.best_of_turns(calls, size(3)).items()},
        "one": {way: seconds / SINGLE_ROWS * 1e6 for way, seconds in timing.best_of_turns(singles, size(3)).items()},
        "differ": differ,
        "load_seconds": load_seconds,
    }


def _each(function, rows):
    return [function(row) for row in rows]
