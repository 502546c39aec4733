"""The columns of a table of pandas, polars or Arrow, as numpy arrays. No library is needed but the table's own."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..utils.arrays import F64, OBJECT, Array
from ..utils.dates import zone_name
from ..utils.loaded import is_instance


@dataclass(frozen=True, eq=False)
class NamedColumns:
    names: Sequence[Any]
    #: Each is a numpy array, or a column of the table's library.
    columns: Sequence[Any]
    #: They are from a CSV, where an empty cell may be missing or empty, and so is the file's own empty string.
    are_cells: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0]) if self.columns else 0, len(self.columns)


def as_table(X: Any) -> Array | NamedColumns:
    if isinstance(X, np.ndarray):
        return NamedColumns(X.dtype.names, [X[name] for name in X.dtype.names]) if X.dtype.names else np.asarray(X)
    if isinstance(X, NamedColumns):
        return X
    if is_instance(X, "pandas", "DataFrame"):
        return NamedColumns(list(X.columns), [column for _, column in X.items()])
    if is_instance(X, "polars", "DataFrame"):
        return NamedColumns(X.columns, X.get_columns())
    if is_instance(X, "pyarrow", "Table") or is_instance(X, "pyarrow", "RecordBatch"):
        return NamedColumns(X.schema.names, X.columns)
    if is_instance(X, "pandas", "Series") or is_instance(X, "polars", "Series"):
        return NamedColumns(range(1), [X])
    if is_instance(X, "polars", "LazyFrame"):
        raise InputError("X is a LazyFrame, which has no rows yet. Call `collect()` on it.")
    if hasattr(X, "repartition"):
        raise InputError("X is a distributed frame. Score it batch by batch, as docs/serving.md shows.")
    raise InputError(
        f"X must be an array, a sparse matrix, or a table of pandas, polars or Arrow, not {type(X).__name__}."
    )


def take_rows(table: Array | NamedColumns, rows: Array) -> Array | NamedColumns:
    if isinstance(table, np.ndarray):
        return table[rows]
    columns = [each.take(rows) if _is_arrow(each) else getattr(each, "iloc", each)[rows] for each in table.columns]
    return replace(table, columns=columns)


def first_value(column: Any) -> Any:
    value = next(iter(column))
    if isinstance(value, np.number | np.bool_ | np.str_) and not isinstance(value, np.timedelta64):
        return value.item()
    return value.as_py() if _is_arrow(column) else value


def as_array(column: Any) -> Array:
    """Numbers of which some are missing become floats with NaN, and dates are on their own clock."""
    if _is_arrow(column := _unwrapped(column)):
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


def as_objects(column: Any) -> tuple[Array, Array | None, bool]:
    """Python objects, the position of each row among them unless they are the rows, and whether None is a null.

    The position of a missing value may be -1.
    """
    if _is_arrow(column := _unwrapped(column)):
        from ..utils import arrow

        codes, distinct = arrow.factorize(column)
        return np.fromiter([*distinct, None], OBJECT), codes, True
    if is_instance(column, "polars", "Series"):
        polars = sys.modules["polars"]
        if column.dtype in (polars.String, polars.Categorical, polars.Enum):
            return np.asarray(column.cast(str).to_numpy()), None, True
        values = column.to_numpy() if column.dtype.is_float() else column
        return np.fromiter(values, OBJECT, len(column)), None, True
    if isinstance(column.dtype, np.dtype):
        array = np.asarray(column).ravel()
        return (
            array.astype(OBJECT, copy=False) if array.dtype.kind in "OUT" else np.fromiter(array, OBJECT),
            None,
            False,
        )
    if is_instance(column.dtype, "pandas", "CategoricalDtype"):
        return np.fromiter([*column.cat.categories, np.nan], OBJECT), column.cat.codes.to_numpy(), False
    if is_instance(column.dtype, "pandas", "StringDtype"):
        codes, distinct = column.array.factorize()
        return np.append(distinct.to_numpy(OBJECT), np.array([column.dtype.na_value], OBJECT)), codes, False
    return np.asarray(column.astype(object)), None, False


def as_zoned(column: Any) -> tuple[Array, str] | None:
    """For a column of dates with a time zone: those in UTC, and the name of the zone."""
    if _is_arrow(column := _unwrapped(column)):
        from ..utils import arrow

        return arrow.to_utc(column)
    if is_instance(column, "polars", "Series"):
        zone = getattr(column.dtype, "time_zone", None)
        return None if zone is None else (as_array(column.dt.convert_time_zone("UTC")), zone)
    if is_instance(column.dtype, "pandas", "DatetimeTZDtype"):
        return np.asarray(column.dt.tz_convert(None)), str(zone_name(column.dtype))
    return None


def _unwrapped(column: Any) -> Any:
    """The Arrow array behind a column of pandas, if it has one of Arrow's dtypes."""
    return (
        column.array.__arrow_array__()
        if is_instance(getattr(column, "dtype", None), "pandas", "ArrowDtype")
        else column
    )


def _is_arrow(column: Any) -> bool:
    return is_instance(column, "pyarrow", "ChunkedArray") or is_instance(column, "pyarrow", "Array")
