"""Contributions through `load`, beside each library's own, the package shap and Woodelf."""

import importlib.util
import os
import time

import catboost
import datasets
import lightgbm
import models
import numpy as np
import pandas as pd
import shap
import xgboost
from sizes import size
from skl2onnx_ext_accelerator import instruction_sets
from threadpoolctl import threadpool_limits

from skl2onnx_ext import load

BATCHES = {"one": 1, "thousand": size(1000), "all": size(100_000)}
#: A way that works row by row gets only as many rows of a batch as it takes in this time, and is repeated within it.
SECONDS = size(4000) / 1000
_COMPARED_ROWS = 20


def measure():
    with threadpool_limits(1):
        return {name: _measure(name) for name in (*models.BOOSTERS, "random forest")}


def _measure(name):
    model, onx, X = (
        models.fitted(name)[0],
        models.exported(name, contributions=True),
        datasets.flights(BATCHES["all"])[2],
    )
    ways, start = {}, time.process_time()
    for instruction_set in instruction_sets():
        os.environ["SKL2ONNX_EXT_INSTRUCTION_SET"] = instruction_set
        ways[instruction_set] = _of_predictor(load(onx, threads=1), X)
    figures = {"bytes": onx.ByteSize(), "load_seconds": (time.process_time() - start) / len(ways)}
    ways |= {"standard": _of_predictor(load(onx, threads=1, accelerate=False), X), **_rivals(model)}
    want = ways.get("own", ways["shap"])(X[:_COMPARED_ROWS])
    shares_work = ("woodelf", *(("own", "shap") if isinstance(model, catboost.CatBoost) else ()))
    times, errors = {batch: {} for batch in BATCHES}, {}
    for way, explain in ways.items():
        microseconds = 0
        for batch, n_rows in BATCHES.items():
            if microseconds and way not in shares_work:
                n_rows = int(np.clip(SECONDS * 1e6 / microseconds, min(_COMPARED_ROWS, n_rows), n_rows))
            microseconds, values = _best(explain, X, n_rows)
            times[batch][way] = microseconds
        error = float(np.abs(values[:_COMPARED_ROWS] - want).max() / np.abs(want).max())
        errors[way] = None if np.isnan(error) else error
    return {**figures, **times, "errors": errors}


def _best(explain, X, n_rows):
    """Microseconds of CPU time for a row, and the values of the first call. Each call takes other rows."""
    best, first, end = np.inf, None, time.process_time() + SECONDS / 4
    for start in range(0, len(X) - n_rows + 1, n_rows):
        before = time.process_time()
        values = explain(X[start : start + n_rows])
        best, first = min(best, time.process_time() - before), values if first is None else first
        if time.process_time() > end:
            break
    return best / n_rows * 1e6, first


def _of_predictor(predictor, X):
    def explain(rows):
        return predictor.run(rows, outputs=["contributions"])["contributions"][:, :-1]

    explain(X[:1])  # opens its session
    return explain


def _rivals(model):
    """Each gives the values without the base value. What an explainer can prepare is not timed."""
    explainer = shap.TreeExplainer(model)
    rivals = {"shap": lambda X: explainer.shap_values(X, check_additivity=False)}
    if isinstance(model, xgboost.XGBModel):
        booster = model.get_booster()
        booster.set_param("nthread", 1)
        rivals["own"] = lambda X: booster.predict(xgboost.DMatrix(X, nthread=1), pred_contribs=True)[:, :-1]
    elif isinstance(model, lightgbm.LGBMModel):
        rivals["own"] = lambda X: model.predict(X, pred_contrib=True, num_threads=1)[:, :-1]
    elif isinstance(model, catboost.CatBoost):
        rivals["own"] = lambda X: model.get_feature_importance(catboost.Pool(X), type="ShapValues", thread_count=1)[
            :, :-1
        ]
    if importlib.util.find_spec("woodelf") and "own" in rivals:
        from woodelf import WoodelfExplainer

        woodelf = WoodelfExplainer(model)
        rivals["woodelf"] = lambda X: woodelf.shap_values(pd.DataFrame(X).add_prefix("f"), verbose=False)
    return rivals
