"""One row under each input layout, and contributions against each library's own."""

import time

import catboost
import models
import numpy as np
import timing
import xgboost
from sizes import size

from skl2onnx_ext import feeds, load


def layouts():
    """Microseconds for one row: of `session.run` on ready tensors, and of a predictor on a record."""
    records = models.fitted(models.PIPELINE)[1][: timing.ROWS_PER_ROUND].to_dict("records")
    calls = {}
    for layout in ("columns", "flat", "matrix"):
        onx = models.exported(models.PIPELINE, inputs=layout)
        session, predictor = timing.session(onx), load(onx, threads=1)
        fed = [feeds(session, record) for record in records]
        calls[layout, "run"] = lambda session=session, fed=fed: [session.run(None, each) for each in fed]
        calls[layout, "predict"] = lambda predictor=predictor: [predictor.predict(each) for each in records]
    results = {}
    for (layout, call), seconds in timing.best_seconds(calls, size(25)).items():
        results.setdefault(layout, {})[call] = seconds / len(records) * 1e6
    return results


def contributions():
    return {name: _measure_contributions(name) for name in models.BOOSTERS}


def _measure_contributions(name):
    (model, X), onx = models.fitted(name), models.exported(name, contributions=True)
    start, session = time.perf_counter(), timing.session(onx)
    load_seconds = time.perf_counter() - start
    functions = {"own": _own_contributions(model), "file": lambda X: session.run(None, {"X": X})[-1]}
    want, got = (each(X[:200]).reshape(200, -1) for each in functions.values())
    return {
        "one": timing.of_functions(functions, X, 1, rounds=2),
        "batch": timing.of_functions(functions, X, size(500), rounds=1),
        "bytes": onx.ByteSize(),
        "load_seconds": load_seconds,
        "error": float(np.abs(got - want).max() / np.abs(want).max()),
    }


def _own_contributions(model):
    """On one thread."""
    if isinstance(model, xgboost.XGBModel):
        booster = model.get_booster()
        booster.set_param("nthread", 1)
        return lambda X: booster.predict(xgboost.DMatrix(X, nthread=1), pred_contribs=True)
    if isinstance(model, catboost.CatBoost):
        return lambda X: model.get_feature_importance(catboost.Pool(X), type="ShapValues", thread_count=1)
    return lambda X: model.predict(X, pred_contrib=True, num_threads=1)
