"""Which columns of a sample a Spark pipeline takes, and with which of Spark's types.

A vector is the whole of a matrix, or the columns `name[0]`, `name[1]` and so on of a frame.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...ir.table import Column
from ...utils.arrays import BOOL, F32, F64, I64, OBJECT, Array, DType
from ...utils.class_names import find_base
from .pipeline import SparkPipeline


@dataclass(frozen=True, eq=False)
class SparkColumn:
    """A column of a Spark frame, which may be a vector."""

    #: One for each entry of a vector.
    values: Sequence[Column]
    is_vector: bool = False
    #: Its type in Spark; see `spark_dtype`. The graph carries a nullable integer as a float.
    dtype: DType = F64
    #: Whether NaN in the graph stands for a null in Spark.
    missing_is_null: bool = False
    #: The categories that a StringIndexer has left in its metadata.
    labels: Sequence[str] | None = None
    #: Spark stores the vector as a sparse one in the rows where few of these are non-zero. None for a dense vector.
    sparsity_from: Sequence[Column] | None = None

    @classmethod
    def from_input(cls, column: Column) -> SparkColumn:
        given = column.source.sample_dtype
        if not has_nulls(given) or column.dtype.kind != "f":
            return cls([column], dtype=spark_dtype(column.dtype))
        dtype = spark_dtype(given)
        if dtype.kind == "f":
            dtype = min(dtype, column.dtype)
            column = column.cast(dtype)
        return cls([column], dtype=dtype, missing_is_null=True)

    @property
    def scalar(self) -> Column:
        if self.is_vector:
            raise InputError("it takes single values, but gets a vector. Give a sample like the training data.")
        return self.values[0]


Columns = Sequence[SparkColumn]


#: For each column that the pipeline needs: its position, or a list of positions for a vector.
Positions = dict[str, int | list[int]]

_TELL_NULL_FROM_NAN = ("pyspark.Bucketizer", "pyspark.OneHotEncoderModel", "pyspark.StringIndexerModel")


def find_positions(pipeline: SparkPipeline, names: Sequence[str] | None, width: int) -> Positions:
    """Columns are found by name. A pipeline that needs only one can also take all of a table."""
    place, found = {name: i for i, name in enumerate(names or ())}, Positions()
    for name in pipeline.readers:
        entries = [place[each] for each in takewhile(place.__contains__, (f"{name}[{i}]" for i in count()))]
        is_vector = pipeline.is_read_as_vector(name)
        if name in place:
            found[name] = [place[name]] if is_vector else place[name]
        elif entries:
            found[name] = entries
        elif len(pipeline.readers) == 1 and (is_vector or names is None):
            found[name] = list(range(width)) if is_vector or width > 1 else 0
        else:
            raise InputError(
                f"The Spark model reads the column {name!r}, which the data lacks. "
                f"Give a frame with the columns {list(pipeline.readers)[:20]}."
            )
    return found


def spark_dtype(dtype: Any) -> DType:
    """The type in which Spark gets a column of this dtype. The width of an integer changes no stage's result."""
    dtype = getattr(dtype, "numpy_dtype", dtype)
    if dtype.kind == "f":
        return F32 if dtype.itemsize <= 4 else F64
    return {"i": I64, "u": I64, "b": BOOL}.get(dtype.kind, OBJECT)


def has_nulls(dtype: Any) -> bool:
    """Whether a missing number of this dtype is a null to Spark, and not NaN."""
    return isinstance(dtype, pd.api.extensions.ExtensionDtype) and dtype.kind in "biuf"


def needed_columns(pipeline: SparkPipeline, X: Any) -> Any:
    """A frame without the label and whatever else the pipeline does not read. A lone vector becomes a matrix."""
    if not isinstance(X, pd.DataFrame):
        return X
    columns: dict[str, Any] = {}
    for name, values in X.reset_index(drop=True).items():
        if name in pipeline.readers and (vectors := _as_matrix(name, values)) is not None:
            columns.update({f"{name}[{i}]": pd.Series(entries) for i, entries in enumerate(vectors.T)})
        else:
            columns[str(name)] = _with_plain_dtype(pipeline, name, values) if name in pipeline.readers else values
    frame, positions = pd.DataFrame(columns), find_positions(pipeline, list(columns), len(columns))
    frame = frame.iloc[:, np.unique(np.hstack(list(positions.values())))]
    is_one_vector = len(positions) == 1 and all(isinstance(each, list) for each in positions.values())
    if is_one_vector and all(dtype.kind in "biuf" for dtype in frame.dtypes):
        return frame.to_numpy(F32 if set(frame.dtypes) == {F32} else F64, na_value=np.nan)
    return frame


def _as_matrix(name: str, values: pd.Series) -> Array | None:
    """None unless the cells are Spark's vectors, arrays or lists."""
    if values.dtype != OBJECT or not len(values):
        return None
    vector_types = {kind for kind in set(map(type, values)) if find_base(kind, ("pyspark.Vector",))}
    cells = [each.toArray() if type(each) in vector_types else each for each in values]
    shapes = {np.shape(each) if isinstance(each, np.ndarray | list) else () for each in cells}
    if len(shapes) > 1:
        raise InputError(f"Column {name!r} holds nulls, or vectors of different sizes. Leave those rows out.")
    return None if shapes == {()} else np.array(cells, F64)


def _with_plain_dtype(pipeline: SparkPipeline, name: str, values: pd.Series) -> pd.Series:
    """Numbers in a dtype from which `spark_dtype` and `has_nulls` tell what Spark makes of them."""
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.categories.dtype.kind in "biuf":
        values = values.astype(OBJECT)
    held = pd.api.types.infer_dtype(values)
    if held == "decimal" and pipeline.is_read_by(name, "pyspark.ImputerModel", "pyspark.StringIndexerModel"):
        raise InputError(
            f"Column {name!r} holds decimals, whose scale changes what an Imputer or a StringIndexer gives. "
            "ONNX has no such type. Cast the column to double, and refit."
        )
    if values.dtype == OBJECT and held in ("integer", "boolean", "floating", "mixed-integer-float", "decimal"):
        values = values.astype({"integer": "Int64", "boolean": "boolean"}.get(held, F64))
    needs_nulls = pipeline.is_read_by(name, *_TELL_NULL_FROM_NAN) or pipeline.imputes_null_but_not_nan(name)
    if values.dtype.kind == "f" and not needs_nulls:
        return pd.Series(values.to_numpy(spark_dtype(values.dtype), na_value=np.nan))
    return values
