"""Synthetic rows, described as changes to the given ones, and their conversion to the data that `predict` takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..utils.arrays import F64, OBJECT, Array, astype_quiet
from .data import as_series, columns_of, dense_dtype, take_rows
from .values import representable

#: In milliseconds. The difference of two such dates still fits pandas' nanoseconds.
_MAX_DATE = 4e12


class ProbeKind(Enum):
    RANDOM = "has a random value"
    NEARBY = "is close to the sample's value"
    LIKELY = "has a value like the sample's"
    THRESHOLD = "lies on or beside a threshold"
    CATEGORY = "is one of the model's categories"
    TEXT = "is text made from the vocabulary"
    EXAMPLE = "is text that the model's own code may treat specially"
    ZERO = "is zero"
    NEGATED = "has the opposite sign"
    MAGNITUDE = "has a different magnitude"
    MISSING = "is missing"
    NONE = "is None"
    EMPTY = "is empty text"
    INFINITE = "is infinite"
    UNSEEN = "is a category that the model has not seen"
    SPLIT = "leads to one side of a split"


@dataclass(frozen=True, eq=False)
class Probe:
    kind: ProbeKind
    #: `[rows]`: the position of the given row that each synthetic row starts from.
    base: Array
    #: By column: the synthetic rows in which it changes, and its values there.
    changes: Mapping[int, tuple[Array, Array]]
    #: `[rows]`: the column that each row is meant to test, or -1.
    column: Array


def rows_of(X: Any, probe: Probe) -> Any:
    """In the container and the dtypes of `X`."""
    rows = take_rows(X, probe.base)
    if isinstance(X, pd.DataFrame):
        columns = [
            _changed_column(column, *probe.changes[i]) if i in probe.changes else column
            for i, column in enumerate(columns_of(rows))
        ]
        return pd.DataFrame(dict(enumerate(columns))).set_axis(X.columns, axis=1)
    if isinstance(X, pd.Series):
        return _changed_column(rows, *probe.changes[0]).rename(X.name) if probe.changes else rows
    array = rows.toarray() if sparse.issparse(X) else np.array(rows, OBJECT if rows.dtype.kind in "OU" else None)
    for i, (positions, values) in probe.changes.items():
        array.reshape(len(array), -1)[positions, i] = astype_quiet(values, array.dtype)
    return sparse.csr_matrix(array) if sparse.issparse(X) else array


def _changed_column(column: pd.Series, positions: Array, values: Array) -> pd.Series:
    dtype = column.dtype
    if isinstance(dtype, pd.SparseDtype):  # through its dense form, so that no zero is stored
        return _changed_column(column.sparse.to_dense().astype(dtype.subtype), positions, values).astype(dtype)
    if dtype.kind in "mM":
        dates = column.copy()
        dates.iloc[positions] = as_series(np.clip(astype_quiet(values, F64), -_MAX_DATE, _MAX_DATE), dtype).array
        return dates
    if isinstance(dtype, np.dtype) and dtype != OBJECT:
        numbers = column.to_numpy(copy=True)
        numbers[positions] = astype_quiet(values, dtype)
        return pd.Series(numbers)
    objects = column.to_numpy(OBJECT, copy=True)
    held = dtype.categories.dtype if isinstance(dtype, pd.CategoricalDtype) else dtype
    if held.kind in "iub" and values.dtype.kind == "f":  # the file takes a nullable integer as a float
        values = representable(np.floor(values.astype(F64)), held)
    elif held.kind == "f" and values.dtype.kind == "f":
        values = astype_quiet(values, getattr(held, "numpy_dtype", dense_dtype(held)))
    elif held == OBJECT and values.dtype.kind == "f" and pd.api.types.infer_dtype(objects) == "integer":
        values = np.array([int(each) if np.isfinite(each) else each for each in values.tolist()], OBJECT)
    elif held is dtype and (spelled := _spelled_objects(objects)):
        values = np.fromiter(map(spelled.get, values, objects[positions]), OBJECT, len(values))
    objects[positions] = values
    # The string dtypes would make None NaN.
    keeps_none = (
        dtype.kind == "O" and not isinstance(dtype, pd.CategoricalDtype) and any(each is None for each in values)
    )
    return as_series(objects, OBJECT if keeps_none else dtype)


def _spelled_objects(objects: Array) -> dict[str, Any]:
    """By their text, if the column holds only such objects as dates. No other text can be made into one of those."""
    present = objects[~pd.isna(objects)]
    is_plain = any(isinstance(each, str | Number | np.bool_ | tuple) for each in present)
    return {} if is_plain else {str(each): each for each in present}
