"""Spark ML: its tree models, the pipelines around them, and the columns that those take."""

from typing import Any

import numpy as np
import pandas as pd

from ...registry.entry import Entry
from ...registry.toolkit import TreeToolkit
from ...utils.class_names import isinstance_by_name
from . import reader
from .columns import needed_columns
from .pipeline import CLASSIFIERS, TREE_MODELS, TUNING_RESULTS, named_stages, read_pipeline
from .reference import SparkReference
from .stages import sequence

_SPARK_DTYPES = {
    **dict.fromkeys(("tinyint", "smallint", "int", "bigint"), "Int64"),
    **dict.fromkeys(("date", "timestamp", "timestamp_ntz"), "datetime64[us]"),
    "boolean": "boolean",
}


def _is_spark_frame(X: Any) -> bool:
    """The frames of pandas on Spark have the same class name, and do not count."""
    return isinstance_by_name(X, "pyspark.DataFrame") and not isinstance_by_name(X, "pyspark.Frame")


def _collected(frame: Any) -> pd.DataFrame:
    """`toPandas` would make floats of integers that have nulls, and would not tell null from NaN."""
    rows = frame.collect()
    columns = [_spark_series([row[i] for row in rows], kind) for i, (_, kind) in enumerate(frame.dtypes)]
    return pd.concat(columns, axis=1).set_axis(frame.columns, axis=1)


def _spark_series(cells: list[Any], sql_type: str) -> pd.Series:
    if sql_type not in ("float", "double"):
        return pd.Series(cells, dtype=_SPARK_DTYPES.get(sql_type, object))
    values, is_null = np.array(cells, "f4" if sql_type == "float" else "f8"), np.array([c is None for c in cells], bool)
    return pd.Series(pd.arrays.FloatingArray(values, is_null) if is_null.any() else values)


class Spark(TreeToolkit):
    distributions = ("pyspark",)
    model_classes = bare_classes = TREE_MODELS
    classifier_classes = CLASSIFIERS
    standalone_classes = ("pyspark.Transformer", "pyspark.Estimator")
    reference = SparkReference
    reads_integers_as_floats = False
    parse = staticmethod(reader.parse)

    def read_frame(self, X: Any, max_rows: int | None) -> pd.DataFrame | None:
        return _collected(X if max_rows is None else X.limit(max_rows)) if _is_spark_frame(X) else None

    def select_columns(self, model: Any, X: Any) -> Any:
        return needed_columns(read_pipeline(model), X)

    def extra_options(self, model: Any) -> tuple[str, ...]:
        return ("decision_leaf",)


_ENTRIES = {
    "pyspark.PipelineModel": Entry(unwrap=sequence.emit_stages, sub_estimators=named_stages, needs_fit=False),
    **dict.fromkeys(
        TUNING_RESULTS,
        Entry(
            unwrap=lambda context, model, table: (model.bestModel, table),
            sub_estimators=lambda model: [("bestModel", model.bestModel)],
            needs_fit=False,
        ),
    ),
}
TOOLKIT = Spark("Spark ML", "pyspark", _ENTRIES)
