"""Compares our export with the baseline's, each library's own `predict`, and lleaves. Prints Markdown tables."""

import argparse
import warnings

import baselines
import datasets
import numpy as np
import timing
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from skl2onnx_ext import feeds

BATCHES, THREADS = (1, 100, 10_000), (1, 2)
BOOSTERS = {
    "LightGBM": lambda: LGBMRegressor(n_estimators=500, verbose=-1),
    "XGBoost": lambda: XGBRegressor(n_estimators=500, max_depth=6, learning_rate=0.1),
    "CatBoost": lambda: CatBoostRegressor(iterations=1000, depth=6, verbose=0, allow_writing_files=False),
}


def jobs():
    """The name, a function that fits the model, and the rows to time."""
    for table in (datasets.flights, datasets.diamonds):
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


def rows_that_differ(model, onx, X):
    want = getattr(model, "predict_proba", model.predict)(X).reshape(len(X), -1)
    got = timing.session(onx).run(None, feeds(onx, X))[-1].reshape(want.shape)
    return int((np.abs(got - want) > 1e-5 * np.abs(want).max()).any(axis=1).sum())


def measure(model, X):
    options = {"zipmap": False} if hasattr(model, "predict_proba") else None
    exports = {
        "baseline": lambda: baselines.baseline_export(model, X),
        "ours": lambda: to_onnx(model, X[:1], options=options),
    }
    files, compiled = {name: export() for name, export in exports.items()}, baselines.compiled_by_lleaves(model)
    result = {
        "seconds": timing.best_seconds(exports, rounds=1 if isinstance(model, MultiOutputRegressor) else 7),
        "bytes": {name: onx.ByteSize() for name, onx in files.items()},
        "differ": {name: rows_that_differ(model, onx, X) for name, onx in files.items()},
    }
    for threads in THREADS:
        functions = {"predict": baselines.own_predict(model, threads)}
        if compiled is not None:
            functions["lleaves"] = lambda rows, threads=threads: compiled.predict(rows, n_jobs=threads)
        for rows in BATCHES:
            result[threads, rows] = timing.of_files(files, X, rows, threads) | timing.of_functions(functions, X, rows)
    return result


def speedup(pair):
    return pair["baseline"] / pair["ours"]


def print_table(headings, lines):
    print(
        "\n".join("| " + " | ".join(cells) + " |" for cells in (headings, ["---"] * len(headings), *lines)), end="\n\n"
    )


def report(results):
    print("The baseline's time or size divided by ours:\n")
    runs = [(threads, rows) for threads in THREADS for rows in BATCHES]
    print_table(
        [
            "model",
            *(f"{rows:,} row{'s' * (rows > 1)}{', 2 threads' * (threads > 1)}" for threads, rows in runs),
            "file size",
            "conversion",
        ],
        [[name, *(f"{speedup(own[key]):.2f}" for key in (*runs, "bytes", "seconds"))] for name, own in results.items()],
    )
    print("Microseconds per row on one thread, for 1 / 100 / 10,000 rows:\n")
    contenders = ("ours", "baseline", "predict", "lleaves")
    print_table(
        ["model", *contenders],
        [
            [
                name,
                *(
                    " / ".join(f"{own[1, rows][each]:.1f}" for rows in BATCHES) if each in own[1, 1] else ""
                    for each in contenders
                ),
            ]
            for name, own in results.items()
        ],
    )
    print("Ours / baseline:\n")
    formats = {"bytes": lambda size: f"{size / 1e6:.2f}", "seconds": "{:.2f}".format, "differ": str}
    print_table(
        ["model", "file, MB", "conversion, s", "rows of 10,000 that differ from Python"],
        [
            [name, *(f"{show(own[key]['ours'])} / {show(own[key]['baseline'])}" for key, show in formats.items())]
            for name, own in results.items()
        ],
    )


def plot(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 6), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(results))
    for i, rows in enumerate(BATCHES):
        speedups = [speedup(own[1, rows]) for own in results.values()]
        axes.barh(places + 0.27 * (i - 1), np.subtract(speedups, 1), 0.27, left=1, label=f"{rows:,}")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="Speed-up over onnxmltools 1.16 (CatBoost: its own export), one thread")
    axes.set_xticks([0.8, 1, 1.5, 2, 3, 5, 10], [f"{tick}x" for tick in (0.8, 1, 1.5, 2, 3, 5, 10)])
    axes.set_yticks(places, results)
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.legend(title="Rows per call")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the jobs whose name holds one of these")
    parser.add_argument("--plot", metavar="PNG")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    chosen = (job for job in jobs() if not arguments.words or any(word in job[0] for word in arguments.words))
    results = {name: measure(fit(), X) for name, fit, X in chosen}
    report(results)
    if arguments.plot:
        plot(results, arguments.plot)
