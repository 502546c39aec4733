"""The columns of a table of pandas, polars or Arrow, as numpy arrays. No library is needed but the table's own."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..utils.arrays import F64, I64, OBJECT, Array
from ..utils.dates import zone_name
from ..utils.loaded import is_instance
from .coded import MIN_CODED_ROWS, Coded, coded_by_identity, renumbered, repeats, values_of
from .utf8 import ArrowTexts

#: Listing that many takes less time than pandas needs to pick some.
_FEW_CATEGORIES = 256
#: Each operation of polars has a fixed cost, in which this many rows can be read as they are.
_MIN_POLARS_ROWS = 4096


@dataclass(frozen=True, eq=False)
class NamedColumns:
    names: Sequence[Any]
    #: Each is a numpy array, an array of pandas, or a column of polars or Arrow.
    columns: Sequence[Any]
    #: They are from a CSV, where an empty cell may be missing or empty, and so is the file's own empty string.
    are_cells: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0]) if self.columns else 0, len(self.columns)


def opened(X: Any) -> Any:
    """A frame as its `NamedColumns`, so that it is taken apart only once. Any other `X` as it is."""
    if type(X) in (dict, list):
        return X
    if is_instance(X, "pandas", "DataFrame"):
        return NamedColumns(X.columns.tolist(), _arrays_of(X))
    if is_instance(X, "polars", "DataFrame"):
        return NamedColumns(X.columns, X.get_columns())
    if is_instance(X, "pyarrow", "Table") or is_instance(X, "pyarrow", "RecordBatch"):
        return NamedColumns(X.schema.names, X.columns)
    return X


def as_table(X: Any) -> Array | NamedColumns:
    if isinstance(X, np.ndarray):
        return NamedColumns(X.dtype.names, [X[name] for name in X.dtype.names]) if X.dtype.names else np.asarray(X)
    if isinstance(X := opened(X), NamedColumns):
        return X
    if is_instance(X, "pandas", "Series"):
        return NamedColumns(range(1), _arrays_of(X.to_frame()))
    if is_instance(X, "polars", "Series"):
        return NamedColumns(range(1), [X])
    if is_instance(X, "polars", "LazyFrame"):
        raise InputError("X is a LazyFrame, which has no rows yet. Call `collect()` on it.")
    if hasattr(X, "repartition"):
        raise InputError("X is a distributed frame. Score it batch by batch, as docs/serving.md shows.")
    raise InputError(
        f"X must be an array, a sparse matrix, or a table of pandas, polars or Arrow, not {type(X).__name__}."
    )


def _arrays_of(frame: Any) -> list[Any]:
    """pandas' public ways build a Series for each column, which takes ten times as long."""
    if hasattr(frame, "_get_column_array"):
        return list(map(frame._get_column_array, range(len(frame.columns))))
    return [each.to_numpy() if isinstance(each.dtype, np.dtype) else each.array for _, each in frame.items()]


def take_rows(table: Array | NamedColumns, rows: Array | slice) -> Array | NamedColumns:
    if isinstance(table, np.ndarray):
        return table[rows]
    if isinstance(rows, slice):
        return replace(table, columns=[each[rows] for each in table.columns])
    return replace(table, columns=[_take(each, rows) for each in table.columns])


def _take(column: Any, rows: Array) -> Any:
    if not _is_arrow(column):
        return column[rows]
    from ..utils import arrow

    return column.take(arrow.from_numpy(rows))


def first_value(column: Any) -> Any:
    value = next(iter(column))
    if isinstance(value, np.number | np.bool_ | np.str_) and not isinstance(value, np.timedelta64):
        return value.item()
    return value.as_py() if _is_arrow(column) else value


def as_array(column: Any) -> Array:
    """Numbers of which some are missing become floats with NaN, and dates are on their own clock."""
    if type(column) is np.ndarray:
        return column
    if _is_arrow(column := _unwrapped(column)):
        from ..utils import arrow

        return arrow.to_numpy(column)
    if is_instance(column, "polars", "Series"):
        column = column.dt.replace_time_zone(None) if getattr(column.dtype, "time_zone", None) else column
        return np.asarray((column.cast(float) if column.dtype.is_decimal() else column).to_numpy())
    if isinstance(column.dtype, np.dtype):
        return np.asarray(column)
    if column.dtype.kind in "biuf":  # pandas' nullable dtypes
        return np.asarray(column.to_numpy(F64, na_value=np.nan) if column.isna().any() else column.to_numpy())
    if is_instance(column, "pandas", "Categorical") and _has_numbers(column.categories):
        return np.asarray(column)
    has_zone = is_instance(column.dtype, "pandas", "DatetimeTZDtype")
    return np.asarray(column.tz_localize(None) if has_zone else column.astype(object))


def _has_numbers(categories: Any) -> bool:
    return isinstance(categories.dtype, np.dtype) and categories.dtype.kind in "iuf"


def as_objects(column: Any) -> tuple[Array | Coded, bool]:
    """Python objects with one axis, and whether None among them is a null. Rows that repeat a value may share it."""
    if _is_arrow(column := _unwrapped(column)):
        return _from_arrow(column), True
    if is_instance(column, "polars", "Series"):
        return _from_polars(column), True
    if isinstance(column.dtype, np.dtype):
        array = np.asarray(column).ravel()
        objects = array.astype(OBJECT, copy=False) if array.dtype.kind in "OUT" else np.fromiter(array, OBJECT)
        return _from_objects(objects), False
    if is_instance(column, "pandas", "Categorical"):
        return _by_codes(column.codes, lambda rows: _categories(column, rows)), False
    if is_instance(column.dtype, "pandas", "StringDtype") and column.dtype.storage != "python":
        return _from_arrow(column.__arrow_array__(), column.dtype.na_value), False
    return _from_objects(np.asarray(column.astype(object))), False


def _from_objects(objects: Array) -> Array | Coded:
    """Arrow checks and compares strings faster than Python can, and mostly without the GIL."""
    coded = coded_by_identity(objects)
    values = values_of(coded)
    if len(values) < MIN_CODED_ROWS or not (sys.modules.get("pandas") and sys.modules.get("pyarrow")):
        return coded
    from ..utils import arrow

    if (texts := arrow.from_string_objects(values)) is None:
        return coded
    nulls = values[arrow.to_numpy(texts.is_null())] if texts.null_count else [None]
    if len(set(map(type, nulls))) > 1:
        return coded
    by_value = _from_long_arrow(texts, nulls[0])
    return Coded(by_value.values, by_value.positions.take(coded.positions)) if isinstance(coded, Coded) else by_value


def _by_codes(codes: Array, objects_in: Callable[[Array], Array]) -> Array | Coded:
    """Reads one row for each code. So the categories that no row holds are never looked at."""
    if len(codes) < MIN_CODED_ROWS:
        return objects_in(np.arange(len(codes)))
    positions, holders = renumbered(codes)
    return Coded(objects_in(holders), positions)


def _categories(column: Any, rows: Array) -> Array:
    codes, categories = column.codes[rows], column.categories
    if len(categories) > _FEW_CATEGORIES:
        is_present = codes >= 0
        categories, codes = categories.take(codes[is_present]), np.where(is_present, np.cumsum(is_present) - 1, -1)
    return np.fromiter([*categories.tolist(), np.nan], OBJECT).take(codes)


def _from_arrow(column: Any, null: Any = None) -> Array | Coded:
    """`null` is for a column of strings."""
    from ..utils import arrow

    column = arrow.with_plain_layout(column)
    if len(column) < MIN_CODED_ROWS or arrow.is_nested(column):
        return ArrowTexts(arrow.contiguous(column), null).objects() if null is not None else arrow.to_objects(column)
    return _from_long_arrow(column, null)


def _from_long_arrow(column: Any, null: Any) -> Coded:
    from ..utils import arrow

    has_repeats = arrow.is_coded(column) or repeats(len(column), lambda rows: len(_take(column, rows).unique()))
    if has_repeats and arrow.is_text(column):
        positions, column = arrow.distinct_texts(column)
    elif has_repeats:
        codes, column = arrow.encode(column)
        positions, holders = renumbered(codes)
        column = _take(column, holders)
    else:
        positions = np.arange(len(column), dtype=I64)
    values = arrow.decoded(column)
    return Coded(ArrowTexts(values, null) if arrow.is_text(values) else arrow.to_objects(values), positions)


def _from_polars(column: Any) -> Array | Coded:
    polars = sys.modules["polars"]
    if column.dtype not in (polars.String, polars.Categorical, polars.Enum):
        return np.fromiter(column.to_numpy() if column.dtype.is_float() else column, OBJECT, len(column))
    is_coded = column.dtype != polars.String
    if not is_coded and len(column) >= MIN_CODED_ROWS and sys.modules.get("pyarrow"):  # twice as quick
        return _from_arrow(column.to_arrow())
    if len(column) < _MIN_POLARS_ROWS or not (is_coded or repeats(len(column), lambda rows: column[rows].n_unique())):
        return np.fromiter(column.to_list(), OBJECT, len(column))
    codes = (column if is_coded else column.cast(polars.Enum(column.unique().drop_nulls()))).to_physical()
    codes = codes.cast(polars.Int64).fill_null(-1) if codes.null_count() else codes
    return _by_codes(codes.to_numpy(), lambda rows: np.fromiter(column[rows].to_list(), OBJECT, len(rows)))


def as_zoned(column: Any) -> tuple[Array, str] | None:
    """For a column of dates with a time zone: those in UTC, and the name of the zone."""
    if _is_arrow(column := _unwrapped(column)):
        from ..utils import arrow

        return arrow.to_utc(column)
    if is_instance(column, "polars", "Series"):
        zone = getattr(column.dtype, "time_zone", None)
        return None if zone is None else (as_array(column.dt.convert_time_zone("UTC")), zone)
    if is_instance(column.dtype, "pandas", "DatetimeTZDtype"):
        return np.asarray(column.tz_convert(None)), str(zone_name(column.dtype))
    return None


def _unwrapped(column: Any) -> Any:
    """The Arrow array behind a column of pandas, if it has one of Arrow's dtypes."""
    return column.__arrow_array__() if is_instance(getattr(column, "dtype", None), "pandas", "ArrowDtype") else column


def _is_arrow(column: Any) -> bool:
    return is_instance(column, "pyarrow", "ChunkedArray") or is_instance(column, "pyarrow", "Array")
