"""Trains a Spark pipeline, exports it, and scores a Spark frame with the file."""

import os
import sys

import pyarrow
import skl2onnx_ext
from pyspark.ml import Pipeline
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.regression import GBTRegressor
from pyspark.sql import SparkSession, functions
from skl2onnx import to_onnx

# A local session. On a cluster use your own, whose workers need skl2onnx_ext and pyarrow.
os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate()

flats = spark.range(2000, numPartitions=4).selectExpr(
    "id",
    "element_at(array('Oslo', 'Rome', 'Bern'), int(id % 3) + 1) AS town",
    "20 + 100 * rand(0) AS area",
    "area * (9 - id % 3) AS rent",
)
stages = [
    StringIndexer(inputCol="town", outputCol="town_index", handleInvalid="keep"),
    VectorAssembler(inputCols=["town_index", "area"], outputCol="features"),
    GBTRegressor(labelCol="rent", maxIter=5),
]
model = Pipeline(stages=stages).fit(flats)

predictor = skl2onnx_ext.load(to_onnx(model, flats))  # or the path of any exported file


def score(batches):
    """Each Python worker opens one session, with as many threads as `spark.task.cpus`."""
    for batch in batches:
        yield pyarrow.record_batch({"id": batch["id"], "estimate": predictor.predict(batch).astype(float)})


scores = flats.select("id", *predictor.signature.column_names).mapInArrow(score, "id long, estimate double")

both = scores.join(model.transform(flats), "id")
error = both.agg(functions.max(functions.abs(both.estimate / both.prediction - 1))).first()[0]
print(f"Scored {scores.count()} rows. The largest relative difference from `transform` is {error:.1e}.")
