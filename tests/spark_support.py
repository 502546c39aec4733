"""A local Spark session, and comparisons with Spark's `transform` that share no code with the package."""

import importlib.util
import os
import shutil
import sys
from functools import cache

import numpy as np
import onnx
import pandas as pd
import pytest
from skl2onnx import to_onnx
from support import instruction_sets_for, keep_for_replay, run

if not importlib.util.find_spec("pyspark"):
    pytest.skip("needs the extra `spark`", allow_module_level=True)
if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
    pytest.skip("Spark needs Java 17 or later, and none is installed", allow_module_level=True)

from pyspark.sql import SparkSession

SETTINGS = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    # The rest only makes many small jobs quick.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.shuffle.partitions": "1",
}


@cache
def spark():
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    with pytest.MonkeyPatch.context() as environment:
        environment.delenv("OMP_NUM_THREADS", raising=False)  # Spark is to set it for its workers
        session = SparkSession.builder.master("local[1]").config(map=SETTINGS).getOrCreate()
    assert session.sparkContext.master == "local[1]", "a library has started a session of its own"
    session.sparkContext.setLogLevel("OFF")
    return session


def spark_frame(frame):
    """With the column `row`. NaN stays NaN in a column of numpy floats, and any other missing value is null."""
    types = {"float32": "float", "float64": "double", "int64": "bigint", "bool": "boolean", "boolean": "boolean"}
    frame = frame.assign(row=np.arange(len(frame)))
    schema = ", ".join(f"`{name}` {types.get(dtype.name.lower(), 'string')}" for name, dtype in frame.dtypes.items())
    columns = [
        each.tolist() if each.dtype.name.startswith("float") else each.astype(object).where(each.notna(), None).tolist()
        for _, each in frame.items()
    ]
    return spark().createDataFrame(list(zip(*columns, strict=True)), schema).cache()


def transformed(model, frame):
    """The results by row number. Rows that Spark drops are absent."""
    result = model.transform(spark_frame(frame) if isinstance(frame, pd.DataFrame) else frame)
    names = [name for name in ("row", "prediction", "probability", "predicted", "leaves") if name in result.columns]
    return pd.DataFrame(result.select(names).collect(), columns=names).set_index("row")


def assert_matches(onx, X, want, tolerance=1e-6):
    """For a file without a ZipMap. `want` comes from `transformed`."""
    for instruction_set in instruction_sets_for(onx):
        outputs = run(onx, X, instruction_set)
        assert len(outputs[0]) == len(X)
        got = {declared.name: value[want.index] for declared, value in zip(onx.graph.output, outputs, strict=True)}
        if "probability" in want:
            np.testing.assert_allclose(got["probabilities"], np.stack(want.probability), rtol=0, atol=tolerance)
            assert got["label"].tolist() == want.get("predicted", want.prediction).tolist()
        else:
            allowed = tolerance * want.prediction.abs().max()
            np.testing.assert_allclose(got["variable"][:, 0], want.prediction, rtol=0, atol=allowed)
        if "decision_leaf" in got:
            np.testing.assert_array_equal(got["decision_leaf"], np.vstack(want.leaves.map(np.array)))


def exported(model, sample, X, **options):
    """Exports from `sample`, and compares the saved file with Spark on the pandas frame `X`."""
    want = transformed(model, X)
    options = {"zipmap": False, **options} if "probability" in want else options
    onx = to_onnx(model, sample, options=options)
    onnx.checker.check_model(onx, full_check=True)
    keep_for_replay(onx, X)
    assert_matches(onx, X, want)
    return onx
