"""What Spark's own `transform` gives for the rows of a comparison."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...probing.data import columns_of
from ...probing.predictions import Predictions
from ...program.reference import Reference
from ...utils.arrays import BOOL, F32, F64, I64, OBJECT, Array
from ...utils.class_names import isinstance_by_name
from .columns import find_positions, has_nulls, spark_dtype
from .pipeline import SparkPipeline, input_columns, output_columns, read_pipeline
from .reader import class_thresholds

_ROW = "skl2onnx_ext_row"
_SQL_TYPES = {F32: "float", F64: "double", I64: "bigint", BOOL: "boolean", OBJECT: "string"}
_ROWS_PER_PARTITION = 10_000


class SparkReference(Reference):
    """Its stages live in the JVM, and the graph rounds nothing between them."""

    can_run_steps = False
    raises_quietly = False

    @property
    def classes(self) -> Any:
        return read_pipeline(self.model).classes

    @property
    def has_probabilities(self) -> bool:
        return self.classes is not None

    def predict_prepared(self, X: Any) -> Predictions:
        return _predict(self.model, X, self.options, self.extras)


def _predict(model: Any, X: Any, options: Mapping[str, Any], extras: Collection[str]) -> Predictions:
    """One Spark job. The rows that `transform` drops are marked, and repeat the results of another row."""
    pipeline, rows = read_pipeline(model), X.shape[0]
    trees, classes, raw_scores = pipeline.trees, pipeline.classes, bool(options.get("raw_scores"))
    params = {"prediction": trees.predictionCol, **({"leaves": trees.leafCol} if "decision_leaf" in extras else {})}
    if classes is not None:
        params["scores"] = trees.rawPredictionCol if raw_scores else trees.probabilityCol
    unset = {param: f"{_ROW}_{key}" for key, param in params.items() if not trees.getOrDefault(param)}
    names = {key: unset.get(param) or trees.getOrDefault(param) for key, param in params.items()}
    if pipeline.label_stage is not None and not options.get("nocl"):
        (names["prediction"],) = output_columns(pipeline.label_stage)

    kept, *results = _collect(model.transform(_as_spark_frame(pipeline, X), unset), [_ROW, *names.values()])
    place = np.full(rows, -1)
    place[kept] = np.arange(len(kept))
    found = {key: each.reshape(len(kept), -1)[place] for key, each in zip(names, results, strict=True)}

    leaves = {"decision_leaf": found["leaves"].astype(I64)} if "leaves" in found else {}
    result = Predictions(found.get("scores", found["prediction"]), extras=leaves, is_dropped=place < 0)
    if classes is None:
        return result
    listed = {"class_labels": np.tile(classes, (rows, 1))} if "class_labels" in extras else {}
    result = replace(result, labels=found["prediction"], extras={**leaves, **listed})
    return result if raw_scores else replace(result, are_probabilities=True, class_thresholds=class_thresholds(trees))


def _collect(frame: Any, names: Sequence[str]) -> list[Array]:
    types, to_array = dict(frame.dtypes), import_module("pyspark.ml.functions").vector_to_array
    columns = [to_array(frame[_quoted(name)]) if types[name] == "vector" else frame[_quoted(name)] for name in names]
    if not (rows := frame.select(columns).collect()):
        raise InputError("Spark's `transform` drops every row, by handleInvalid='skip'.")
    return [np.array(each) for each in zip(*rows, strict=True)]


def _as_spark_frame(pipeline: SparkPipeline, X: Any) -> Any:
    """With each row's number. It is built from Python objects, because the route through pandas makes NaN null."""
    sql, columns = import_module("pyspark.sql"), columns_of(X)
    names = [str(name) for name in X.columns] if isinstance(X, pd.DataFrame) else None
    positions = find_positions(pipeline, names, len(columns))
    fields: dict[str, tuple[str, list[Any]]] = {_ROW: ("bigint", list(range(X.shape[0])))}
    for name, found in positions.items():
        if isinstance(found, list):
            entries = [pd.Series(columns[i]).to_numpy(F64, na_value=np.nan) for i in found]
            fields[name] = "array<double>", np.column_stack(entries).tolist()
        else:
            fields[name] = _as_cells(pd.Series(columns[found]), pipeline.imputes_null_but_not_nan(name))
    for name, label in _unread_categories(pipeline).items():
        fields[name] = "string", [label] * X.shape[0]

    session = sql.SparkSession.builder.getOrCreate()
    records = list(zip(*(cells for _, cells in fields.values()), strict=True))
    frame = session.createDataFrame(
        session.sparkContext.parallelize(records, 1 + len(records) // _ROWS_PER_PARTITION),
        ", ".join(f"{_quoted(name)} {kind}" for name, (kind, _) in fields.items()),
        verifySchema=False,
    )
    to_vector = import_module("pyspark.ml.functions").array_to_vector
    for name, found in positions.items():
        if isinstance(found, list):  # a VectorAssembler may need its size
            vector = to_vector(frame[_quoted(name)]).alias(name, metadata={"ml_attr": {"num_attrs": len(found)}})
            frame = frame.withColumn(name, vector)
    return frame


def _as_cells(values: pd.Series, nan_is_null: bool) -> tuple[str, list[Any]]:
    """The column's type in Spark, and its values with None for null."""
    dtype = spark_dtype(values.dtype)
    if dtype == OBJECT:
        cells = [None if pd.isna(each) else str(each) for each in values]
    elif has_nulls(values.dtype) or nan_is_null:
        cells = values.astype(OBJECT).where(values.notna(), None).tolist()
    else:
        cells = values.tolist()
    return _SQL_TYPES[dtype], cells


def _unread_categories(pipeline: SparkPipeline) -> dict[str, str]:
    """A valid value for each column that only a StringIndexer reads, such as the label.

    With several columns and handleInvalid="skip", Spark looks for such a column although it needs nothing from it.
    """
    present = {*pipeline.readers, *(name for stage in pipeline.stages for name in output_columns(stage))}
    indexers = [each for each in pipeline.stages if isinstance_by_name(each, "pyspark.StringIndexerModel")]
    return {
        name: stage.labelsArray[i][0]
        for stage in indexers
        for i, name in enumerate(input_columns(stage))
        if name not in present
    }


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
