"""A model's own `predict` against a predictor on its file. Both times include the conversion of the input."""

import time

import timing
from models import rows_that_differ
from skl2onnx import to_onnx

from skl2onnx_ext import load

SINGLE_ROWS = 20


def compare_with_python(model, X, options=None):
    """One row is a frame for Python, and a record for the predictor."""
    start = time.perf_counter()
    onx = to_onnx(model, X[:1], options=options)
    export_seconds = time.perf_counter() - start
    predictor = load(onx, threads=1)
    frames, records = timing.batches_of(X, 1)[:SINGLE_ROWS], X[:SINGLE_ROWS].to_dict("records")
    calls = {
        "python": lambda: [model.predict(each) for each in frames],
        "file": lambda: [predictor.predict(each) for each in records],
    }
    return {
        "one": {name: seconds / SINGLE_ROWS * 1e6 for name, seconds in timing.best_seconds(calls, 3).items()},
        "all": timing.of_functions({"python": model.predict, "file": predictor.predict}, X, len(X)),
        "export_seconds": export_seconds,
        "differ": rows_that_differ(model, onx, X),
    }
