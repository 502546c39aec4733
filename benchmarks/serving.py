"""One row under each input layout, one record through `load`, and contributions against each library's own."""

import sys
import time
import warnings

import baselines
import catboost
import numpy as np
import pandas as pd
import timing
import xgboost
from run import jobs
from skl2onnx import to_onnx

from skl2onnx_ext import feeds, load

LAYOUTS = ("columns", "flat", "matrix")


def fitted(name):
    return next((fit(), X) for each, fit, X in jobs() if each == name)


def table(*rows):
    for cells in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else cell for cell in cells), "|")
    print()


def layouts():
    model, X = fitted("One-hot pipeline")
    files = {"baseline": baselines.baseline_export(model, X)}
    files |= {f'`"{layout}"`': to_onnx(model, X[:1], options={"inputs": layout}) for layout in LAYOUTS}
    times = timing.of_files_by_batch(files, X, [1, 10_000], threads=1)
    table(
        ["`inputs`", "1 row, µs", "speed-up", "10,000 rows, µs per row", "speed-up"],
        *(
            [name, *(x for each in times.values() for x in (each[name], each["baseline"] / each[name]))]
            for name in files
        ),
    )


def records():
    rows = []
    for name in ("One-hot pipeline", "LightGBM, 100 trees"):
        model, X = fitted(name)
        if isinstance(X, np.ndarray):
            X = pd.DataFrame(X).add_prefix("x")
        given = X[: timing.ROWS_PER_ROUND].to_dict("records")
        for layout in LAYOUTS:
            onx = to_onnx(model, X[:1], options={"inputs": layout})
            session, predictor = timing.session(onx), load(onx, threads=1)
            fed = [feeds(session, record) for record in given]
            calls = {
                "bare": lambda session=session, fed=fed: [session.run(None, each) for each in fed],
                "predict": lambda predictor=predictor, given=given: [predictor.predict(each) for each in given],
            }
            bare, whole = (each / len(given) * 1e6 for each in timing.best_seconds(calls, 40).values())
            rows.append([name, f'`"{layout}"`', bare, whole, whole / bare])
    table(["model", "`inputs`", "`session.run`, µs", "`predict` of a record, µs", "ratio"], *rows)


def own_contributions(model):
    """On one thread."""
    if isinstance(model, xgboost.XGBModel):
        booster = model.get_booster()
        booster.set_param("nthread", 1)
        return lambda X: booster.predict(xgboost.DMatrix(X, nthread=1), pred_contribs=True)
    if isinstance(model, catboost.CatBoost):
        return lambda X: model.get_feature_importance(catboost.Pool(X), type="ShapValues", thread_count=1)
    return lambda X: model.predict(X, pred_contrib=True, num_threads=1)


def contributions():
    rows = []
    for name in (
        *("LightGBM, flights", "LightGBM, diamonds", "LightGBM, wide", "LightGBM, 100 trees"),
        *("LightGBM, 5 classes", "LightGBM, categories", "XGBoost, flights", "CatBoost, flights"),
    ):
        model, X = fitted(name)
        plain, onx = (to_onnx(model, X[:1], options={"contributions": each}) for each in (False, True))
        start, session = time.perf_counter(), timing.session(onx)
        seconds = time.perf_counter() - start
        functions = {"own": own_contributions(model), "ours": lambda X, s=session: s.run(None, {"X": X})[-1]}
        want, got = (each(X[:200]).reshape(200, -1) for each in functions.values())
        one, many = (timing.of_functions(functions, X, size) for size in (1, 500))
        ratios = [each["own"] / each["ours"] for each in (one, many)]
        sizes, error = f"{plain.ByteSize() / 1e6:.2f} / {onx.ByteSize() / 1e6:.2f}", np.abs(got - want).max()
        rows.append([name, *ratios, f"{many['ours']:.0f}", sizes, seconds, f"{error / np.abs(want).max():.0e}"])
    heads = ["speed-up, 1 row", "speed-up, 500 rows", "µs per row", "file without / with, MB", "load, s"]
    table(["model", *heads, "largest relative error"], *rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (layouts, records, contributions):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
