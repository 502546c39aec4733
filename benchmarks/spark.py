"""Rows a second under Spark: its own `transform`, and the exported file in `mapInArrow`."""

import os
import sys
import tempfile
import time

import numpy as np
import pyarrow
from datasets import FLIGHT_CATEGORICALS, FLIGHT_NUMBERS, all_flights
from pyspark.ml import Pipeline, feature, regression
from pyspark.sql import SparkSession, functions
from sizes import size
from skl2onnx import to_onnx

import skl2onnx_ext

FITTED_ROWS, SCORED_ROWS, COPIES, TASKS = size(10_000), size(100_000), 4, 4
MODELS = {
    "GBT, 20 trees of depth 5 (Spark's defaults)": (regression.GBTRegressor, {"maxIter": size(20)}),
    "GBT, 100 trees of depth 6": (regression.GBTRegressor, {"maxIter": size(100), "maxDepth": 6}),
    "random forest, 50 trees of depth 8": (regression.RandomForestRegressor, {"numTrees": size(50), "maxDepth": 8}),
}
ACCELERATE = {"default": True, "plain": False}


def start_spark():
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    settings = {
        "spark.driver.memory": "6g",
        "spark.sql.execution.arrow.pyspark.enabled": "true",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    return spark


def fit(kind, params, train):
    indices = [f"{name}_index" for name in FLIGHT_CATEGORICALS]
    stages = [
        feature.StringIndexer(inputCols=FLIGHT_CATEGORICALS, outputCols=indices, handleInvalid="keep"),
        feature.VectorAssembler(inputCols=[*FLIGHT_NUMBERS, *indices], outputCol="features"),
        kind(labelCol="arr_delay", maxBins=128, seed=0, **params),
    ]
    return Pipeline(stages=stages).fit(train)


def scored(rows, predict):
    def score(batches):
        for batch in batches:
            yield pyarrow.record_batch({"prediction": predict(batch).astype(np.float64)})

    return rows.mapInArrow(score, "prediction double")


def total(scores):
    """A new plan for each call, so that Spark cannot reuse a result."""
    return scores.agg(functions.sum(functions.abs("prediction"))).first()[0]


def rows_per_second(frames, n_rows):
    """The better of two rounds, and the first also warms the workers up. All frames must give the same total."""
    best, totals = dict.fromkeys(frames, 0.0), []
    for name in [*frames, *frames]:
        start = time.perf_counter()
        totals.append(total(frames[name]))
        best[name] = max(best[name], n_rows / (time.perf_counter() - start))
    np.testing.assert_allclose(totals, totals[0], rtol=1e-6)
    return best


def measure():
    with tempfile.TemporaryDirectory() as scratch, start_spark() as spark:
        spark.sparkContext.setCheckpointDir(scratch)  # or boosting slows down with each tree
        table = all_flights()[[*FLIGHT_NUMBERS, *FLIGHT_CATEGORICALS, "arr_delay"]]
        table = table.astype(dict.fromkeys(FLIGHT_NUMBERS, float) | dict.fromkeys(FLIGHT_CATEGORICALS, object))
        train = spark.createDataFrame(table[:FITTED_ROWS]).repartition(1).localCheckpoint()
        rows = spark.createDataFrame(table[FITTED_ROWS:][:SCORED_ROWS].drop(columns="arr_delay"))
        rows = rows.crossJoin(spark.range(COPIES)).drop("id").repartition(TASKS).localCheckpoint().cache()
        n_rows = rows.count()
        results = {name: _measure(fit(*how, train), train, rows, n_rows) for name, how in MODELS.items()}
        no_model = rows_per_second({"no_model": scored(rows, lambda batch: np.zeros(len(batch)))}, n_rows)
    return {"rows": n_rows, **no_model, "models": results}


def _measure(model, train, rows, n_rows):
    start = time.perf_counter()
    onx = to_onnx(model, train)
    export_seconds = time.perf_counter() - start
    frames = {each: scored(rows, skl2onnx_ext.load(onx, accelerate=on).predict) for each, on in ACCELERATE.items()}
    return {"export_seconds": export_seconds, **rows_per_second({"transform": model.transform(rows), **frames}, n_rows)}
