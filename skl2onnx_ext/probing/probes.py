"""Synthetic rows, described as changes to the given ones, and their conversion to the data that `predict` takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..utils.arrays import F64, OBJECT, Array, astype_quiet
from ..utils.dates import from_milliseconds

#: In milliseconds. The difference of two such dates still fits pandas' nanoseconds.
_MAX_DATE = 4e12


class ProbeKind(Enum):
    RANDOM = "has a random value"
    THRESHOLD = "lies on or beside a threshold"
    CATEGORY = "is one of the model's categories"
    TEXT = "is text made from the vocabulary"
    EXAMPLE = "is text that the model's own code may treat specially"
    ZERO = "is zero"
    NEGATED = "has the opposite sign"
    MAGNITUDE = "has a different magnitude"
    MISSING = "is missing"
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


def width_of(X: Any) -> int:
    return X.shape[1] if X.ndim == 2 else 1


def take_rows(X: Any, positions: Array) -> Any:
    if isinstance(X, pd.DataFrame | pd.Series):
        rows = X.iloc[positions].reset_index(drop=True)
        is_widened = X.ndim == 2 and not rows.dtypes.equals(X.dtypes)  # pandas 2 does that to sparse columns
        return rows.astype(X.dtypes.to_dict()) if is_widened else rows
    return X.tocsr()[positions] if sparse.issparse(X) else np.asarray(X)[positions]


def stack_rows(parts: Sequence[Any]) -> Any:
    """Raises if that would change the dtype of a frame's column."""
    if isinstance(parts[0], pd.Series):
        return pd.concat(parts, ignore_index=True)
    if not isinstance(parts[0], pd.DataFrame):
        return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)
    if not all(part.dtypes.equals(parts[0].dtypes) for part in parts):
        raise TypeError("the frames differ in their dtypes")
    return pd.concat(parts, ignore_index=True).astype(parts[0].dtypes.to_dict())


def columns_of(X: Any) -> list[Any]:
    """Each as a Series or as a vector."""
    if isinstance(X, pd.DataFrame):
        return [column for _, column in X.items()]
    return list(np.reshape(X.toarray() if sparse.issparse(X) else np.asarray(X), (X.shape[0], -1)).T)


def dense_dtype(dtype: Any) -> Any:
    return dtype.subtype if isinstance(dtype, pd.SparseDtype) else dtype


def can_be_missing(dtype: Any) -> bool:
    dtype = dense_dtype(dtype)
    return not isinstance(dtype, np.dtype) or dtype.kind in "fOmM"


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
        dates.iloc[positions] = from_milliseconds(
            np.clip(astype_quiet(values, F64), -_MAX_DATE, _MAX_DATE), dtype
        ).array
        return dates
    if isinstance(dtype, np.dtype) and dtype != OBJECT:
        numbers = column.to_numpy(copy=True)
        numbers[positions] = astype_quiet(values, dtype)
        return pd.Series(numbers)
    objects = column.to_numpy(OBJECT, copy=True)
    if dtype.kind in "iub" and values.dtype.kind == "f":  # the file takes a nullable integer as a float
        limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype.numpy_dtype).min, np.iinfo(dtype.numpy_dtype).max)
        values = np.clip(np.floor(values.astype(F64)), max(limits[0], -(2**53)), min(limits[1], 2**53))
    objects[positions] = values
    if isinstance(dtype, pd.CategoricalDtype):
        return pd.Series(_as_categorical(objects, dtype))
    if dtype.kind == "b":  # pandas takes no mix of booleans and numbers
        return pd.Series(objects, dtype="Float64").astype(dtype)
    keeps_none = dtype.kind == "O" and any(value is None for value in values)  # the string dtypes would make it NaN
    return pd.Series(objects, dtype=OBJECT if keeps_none else dtype)


def _as_categorical(values: Array, dtype: pd.CategoricalDtype) -> pd.Categorical:
    """New values become new categories. The file spells every category of a text column as a string."""
    by_text = {str(category): category for category in dtype.categories}
    converted = pd.Series([by_text.get(each, each) if isinstance(each, str) else each for each in values], dtype=object)
    new = pd.Index([value for value in converted.dropna().unique() if value not in dtype.categories])
    if len(new) and dtype.categories.dtype.kind in "iuf":
        new = new.astype(dtype.categories.dtype).unique().difference(dtype.categories)
    categories = dtype.categories.append(new) if len(new) else dtype.categories
    return pd.Categorical.from_codes(categories.astype(object).get_indexer(converted), categories, dtype.ordered)
