"""Compares our exports with the baseline's, each library's `predict`, lleaves and daal4py. Prints Markdown tables."""

import argparse
import warnings
from functools import partial

import baselines
import datasets
import numpy as np
import reports
import timing
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from reports import BATCHES
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from skl2onnx_ext import feeds

BOOSTERS = {
    "LightGBM": lambda: LGBMRegressor(n_estimators=500, verbose=-1),
    "XGBoost": lambda: XGBRegressor(n_estimators=500, max_depth=6, learning_rate=0.1),
    "CatBoost": lambda: CatBoostRegressor(iterations=1000, depth=6, verbose=0, allow_writing_files=False),
}


def jobs():
    """The name, a function that fits the model, and the rows to time."""
    for table in (datasets.flights, datasets.diamonds, datasets.wide):
        X, y, rows = table()
        for name, make in BOOSTERS.items():
            yield (
                f"{name}, {table.__name__}",
                lambda m=make, X=X, y=y: m().fit(X.astype(np.float32), y),
                rows.astype(np.float32),
            )
    X, y, rows = datasets.flights()
    for name, make in BOOSTERS.items():
        yield f"{name}, flights in double", lambda m=make: m().fit(X / 7, y), rows / 7
    X32, rows32, grades = X.astype(np.float32), rows.astype(np.float32), np.digitize(y, [-15, 0, 15, 60])
    yield "LightGBM, 5 classes", lambda: LGBMClassifier(verbose=-1).fit(X32, grades), rows32
    targets = y[:, None] + (X / X.std(axis=0)) @ np.random.default_rng(0).normal(0, 10, (X.shape[1], 50))
    yield "LightGBM, 50 targets", lambda: MultiOutputRegressor(LGBMRegressor(verbose=-1)).fit(X32, targets), rows32
    yield "LightGBM, 100 trees", lambda: LGBMRegressor(verbose=-1).fit(X32, y), rows32
    yield "XGBoost, 100 trees, 2 classes", lambda: XGBClassifier().fit(X32, y > 10), rows32
    yield (
        "LightGBM, categories",
        lambda: BOOSTERS["LightGBM"]().fit(X32, y, categorical_feature=[9, 10, 11]),
        rows32,
    )
    yield "Random forest", lambda: RandomForestRegressor(n_jobs=2, random_state=0).fit(X32, y), rows32
    frame, delay, frame_rows = datasets.flights(text=True)
    columns = make_column_transformer(
        (StandardScaler(), datasets.FLIGHT_NUMBERS),
        (OneHotEncoder(handle_unknown="ignore"), [*datasets.FLIGHT_CATEGORICALS, "tailnum"]),
    )
    yield (
        "One-hot pipeline",
        lambda: make_pipeline(columns, LGBMRegressor(n_estimators=200, verbose=-1)).fit(frame, delay),
        frame_rows,
    )


def rows_that_differ(model, onx, X, instruction_set=None):
    want = getattr(model, "predict_proba", model.predict)(X).reshape(len(X), -1)
    got = timing.session(onx, instruction_set).run(None, feeds(onx, X))[-1].reshape(want.shape)
    return int((np.abs(got - want) > 1e-5 * np.abs(want).max()).any(axis=1).sum())


def export(model, X, trees):
    tensors = {"zipmap": False} if hasattr(model, "predict_proba") else {}
    return to_onnx(model, X[:1], options={"trees": trees, **tensors})


def measure(model, X):
    import skl2onnx_ext_accelerator  # the other benchmarks import this module, and do not need it

    exports = {"baseline": lambda: baselines.baseline_export(model, X), "default": lambda: export(model, X, "auto")}
    files = {name: each() for name, each in exports.items()}
    accelerated, instruction_sets = export(model, X, "accelerated"), skl2onnx_ext_accelerator.instruction_sets()
    is_slow = isinstance(model, MultiOutputRegressor | RandomForestRegressor)
    result = {
        "seconds": timing.best_seconds(exports, rounds=1 if is_slow else 5),
        "bytes": {name: onx.ByteSize() for name, onx in {**files, "accelerated": accelerated}.items()},
        "differ": {name: rows_that_differ(model, onx, X) for name, onx in files.items()},
    }
    result["differ"]["accelerated"] = rows_that_differ(model, accelerated, X, instruction_sets[0])
    result["second thread"] = timing.gain_of_second_thread(accelerated, X, instruction_sets[0])
    rivals = {"predict": baselines.own_predict(model), "daal4py": baselines.converted_by_daal4py(model)}
    if (compiled := baselines.compiled_by_lleaves(model)) is not None:
        rivals["lleaves"] = partial(compiled.predict, n_jobs=1)
    rivals = {name: predict for name, predict in rivals.items() if predict}
    for rows, times in timing.of_files_by_batch(
        files | dict.fromkeys(instruction_sets, accelerated), X, BATCHES, 1
    ).items():
        result[1, rows] = times | {"accelerated": times[instruction_sets[0]]} | timing.of_functions(rivals, X, rows)
    for rows, times in timing.of_files_by_batch(files, X, BATCHES, threads=2).items():
        result[2, rows] = times
    standard = {"operator": export(model, X, "operator"), "without the library": accelerated}
    for rows, times in timing.of_files_by_batch(standard, X, BATCHES, threads=1).items():
        result[1, rows] |= times
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the jobs whose name holds one of these")
    parser.add_argument("--plot", metavar="PNG")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    chosen = (job for job in jobs() if not arguments.words or any(word in job[0] for word in arguments.words))
    results = {name: measure(fit(), X) for name, fit, X in chosen}
    reports.print_tables(results)
    if arguments.plot:
        reports.plot(results, arguments.plot)
