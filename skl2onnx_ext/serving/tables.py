"""The columns of a table of pandas, polars or Arrow, as numpy arrays. No library is needed but the table's own."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InputError
from ..utils.arrays import F64, OBJECT, Array
from ..utils.loaded import is_instance, is_sparse, isna


@dataclass(frozen=True, eq=False)
class NamedColumns:
    names: Sequence[Any]
    #: Each is a numpy array, or a column of the table's library.
    columns: Sequence[Any]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0]) if self.columns else 0, len(self.columns)


def as_table(X: Any) -> Array | NamedColumns:
    if isinstance(X, np.ndarray):
        return np.asarray(X)
    if isinstance(X, NamedColumns):
        return X
    if is_instance(X, "pandas", "DataFrame"):
        return NamedColumns(list(X.columns), [column for _, column in X.items()])
    if is_instance(X, "polars", "DataFrame"):
        return NamedColumns(X.columns, X.get_columns())
    if is_instance(X, "pyarrow", "Table") or is_instance(X, "pyarrow", "RecordBatch"):
        return NamedColumns(X.schema.names, X.columns)
    if is_instance(X, "pandas", "Series"):
        return np.asarray(X)
    if is_instance(X, "polars", "Series"):
        return as_array(X)
    if is_sparse(X):
        return np.asarray(X.toarray())
    if is_instance(X, "polars", "LazyFrame"):
        raise InputError("X is a LazyFrame, which has no rows yet. Call `collect()` on it.")
    if hasattr(X, "repartition"):
        raise InputError("X is a distributed frame. Score it batch by batch, as docs/serving.md shows.")
    raise InputError(
        f"X must be an array, a sparse matrix, or a table of pandas, polars or Arrow, not {type(X).__name__}."
    )


def as_array(column: Any) -> Array:
    """Numbers of which some are missing become floats with NaN, and dates are on their own clock."""
    if _is_arrow(column):
        from ..utils import arrow

        return arrow.to_numpy(column)
    if is_instance(column, "polars", "Series"):
        column = column.dt.replace_time_zone(None) if getattr(column.dtype, "time_zone", None) else column
        return np.asarray((column.cast(float) if column.dtype.is_decimal() else column).to_numpy())
    if isinstance(column.dtype, np.dtype):
        return np.asarray(column)
    if column.dtype.kind in "biuf":  # pandas' nullable dtypes
        return np.asarray(column.to_numpy(F64, na_value=np.nan) if column.hasnans else column.to_numpy())
    has_zone = is_instance(column.dtype, "pandas", "DatetimeTZDtype")
    return np.asarray(column.dt.tz_localize(None) if has_zone else column.astype(object))


def as_text(column: Any) -> Array:
    """With "" for a missing value. Where it can, it makes a Python string for each distinct value, not for each row."""
    if _is_arrow(column):
        from ..utils import arrow

        codes, distinct = arrow.factorize(column)
        return _to_text(np.fromiter([*distinct, ""], OBJECT))[codes]  # the code of a missing value is -1
    if is_instance(column, "polars", "Series"):
        polars = sys.modules["polars"]
        if column.dtype in (polars.String, polars.Categorical, polars.Enum):
            return np.asarray(column.cast(str).fill_null("").to_numpy())
        return _to_text(column.to_numpy() if column.dtype.is_float() else np.fromiter(column, OBJECT, len(column)))
    if isinstance(column.dtype, np.dtype):
        return _to_text(np.asarray(column))
    if is_instance(column.dtype, "pandas", "CategoricalDtype"):
        return np.array([*map(str, column.cat.categories), ""], OBJECT)[column.cat.codes.to_numpy()]
    if is_instance(column.dtype, "pandas", "StringDtype"):
        codes, distinct = column.array.factorize()
        return np.append(distinct.to_numpy(OBJECT), "")[codes]
    return _to_text(np.asarray(column.astype(object)))


def _is_arrow(column: Any) -> bool:
    return is_instance(column, "pyarrow", "ChunkedArray") or is_instance(column, "pyarrow", "Array")


def _to_text(array: Array) -> Array:
    if array.dtype == OBJECT and {str}.issuperset(map(type, array.flat)):
        return np.ascontiguousarray(array)
    missing = isna(array)
    if array.dtype == OBJECT and all(issubclass(kind, str) for kind in set(map(type, array[~missing]))):
        return np.where(missing, "", array)
    text = ["" if absent else str(value) for value, absent in zip(array.flat, missing.flat, strict=True)]
    return np.array(text, OBJECT).reshape(array.shape)
