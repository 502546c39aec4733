"""A Spark frame as a pandas one."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ...utils.class_names import isinstance_by_name

_SPARK_DTYPES = {
    **dict.fromkeys(("tinyint", "smallint", "int", "bigint"), "Int64"),
    **dict.fromkeys(("date", "timestamp", "timestamp_ntz"), "datetime64[us]"),
    "boolean": "boolean",
}


def is_spark_frame(X: Any) -> bool:
    """The frames of pandas on Spark have the same class name, and do not count."""
    return isinstance_by_name(X, "pyspark.DataFrame") and not isinstance_by_name(X, "pyspark.Frame")


def collected(frame: Any) -> pd.DataFrame:
    """`toPandas` would make floats of integers that have nulls, and would not tell null from NaN."""
    rows = frame.collect()
    columns = [_spark_series([row[i] for row in rows], kind) for i, (_, kind) in enumerate(frame.dtypes)]
    return pd.concat(columns, axis=1).set_axis(frame.columns, axis=1)


def _spark_series(cells: list[Any], sql_type: str) -> pd.Series:
    if sql_type not in ("float", "double"):
        return pd.Series(cells, dtype=_SPARK_DTYPES.get(sql_type, object))
    values, is_null = np.array(cells, "f4" if sql_type == "float" else "f8"), np.array([c is None for c in cells], bool)
    return pd.Series(pd.arrays.FloatingArray(values, is_null) if is_null.any() else values)
