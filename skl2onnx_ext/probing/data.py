"""Real arrays, sparse matrices and pandas objects: their rows and columns, and values in the dtype of a column."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..utils.arrays import F64, OBJECT, Array, astype_quiet
from ..utils.dates import from_milliseconds, to_milliseconds

_CAST_ERRORS = (TypeError, ValueError, OverflowError)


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


def series_of(data: Any) -> list[pd.Series]:
    """`columns_of`, each as a Series."""
    if isinstance(data, pd.Series | pd.Categorical):
        return [pd.Series(data)]
    columns = columns_of(data if hasattr(data, "shape") else np.asarray(data))
    return [
        each if isinstance(each, pd.Series) else pd.Series(each, dtype=OBJECT if each.dtype.kind in "OU" else None)
        for each in columns
    ]


def as_series(values: Array | Sequence[Any], dtype: Any) -> pd.Series:
    """In `dtype`, or in the one that pandas takes where that cannot hold them. Dates are given as milliseconds."""
    if dtype.kind in "mM":
        return from_milliseconds(np.asarray(values, F64), dtype)
    is_numbers = isinstance(values, np.ndarray) and values.dtype != OBJECT
    series = pd.Series(np.array(values)) if is_numbers else pd.Series(values, dtype=OBJECT)
    if isinstance(dtype, pd.CategoricalDtype):
        return _as_categorical(series, dtype)
    if isinstance(dtype, pd.StringDtype) and pd.api.types.infer_dtype(series.dropna()) not in ("string", "empty"):
        return series
    if isinstance(dtype, np.dtype):
        return series.astype(F64 if dtype.kind in "biu" and series.isna().any() else dtype)
    try:  # a nullable bool takes no mix of booleans and numbers
        return (series.astype("Float64") if dtype.kind == "b" else series).astype(dtype)
    except _CAST_ERRORS:
        return series.infer_objects()


def _as_categorical(values: pd.Series, dtype: pd.CategoricalDtype) -> pd.Series:
    """New values become new categories, or are missing if the categories' dtype cannot hold them.

    The file spells every category of a text column as a string, and takes booleans and dates as numbers.
    """
    if (known := dtype.categories) is None:
        return values.infer_objects().astype("category")
    spellings = to_milliseconds(known).tolist() if known.dtype.kind in "mM" else known.tolist()
    code = {key: i for keys in (map(str, known), spellings) for i, key in enumerate(keys)}
    new = [each for each in dict.fromkeys(values.dropna().tolist()) if each not in code and _holds(known.dtype, each)]
    code.update({each: i for i, each in enumerate(new, len(known))})
    categories = known.append(pd.Index(new, known.dtype if known.dtype.kind in "biuf" else None)) if new else known
    codes = [-1 if is_missing else code.get(each, -1) for each, is_missing in zip(values, values.isna(), strict=True)]
    return pd.Series(pd.Categorical.from_codes(codes, categories, dtype.ordered))


def _holds(dtype: Any, value: Any) -> bool:
    if dtype.kind not in "biuf":
        return bool(dtype.kind not in "mM")
    try:
        return bool(astype_quiet(value, getattr(dtype, "numpy_dtype", dense_dtype(dtype))).item() == value)
    except _CAST_ERRORS:
        return False


def as_floats(column: Any) -> Array:
    is_plain = isinstance(column.dtype, np.dtype) and column.dtype != OBJECT
    return np.asarray(column, F64) if is_plain else pd.Series(column).to_numpy(F64, na_value=np.nan)


def scaled_numbers(X: Any, factors: Array) -> Any:
    """Each number times its factor in `[rows, columns]`. Integers become floats, unless all their factors are 1."""

    def scaled(values: Any, by: Array) -> Any:
        kind = dense_dtype(values.dtype).kind
        if kind not in "iuf" or (by == 1).all():
            return values
        return (values * by).astype(values.dtype) if kind == "f" else values * by

    if isinstance(X, pd.DataFrame):
        columns = [scaled(column, by) for column, by in zip(columns_of(X), factors.T, strict=True)]
        return pd.DataFrame(dict(enumerate(columns))).set_axis(X.columns, axis=1)
    if sparse.issparse(X):
        return sparse.csr_matrix(scaled(X.toarray(), factors))
    return scaled(X, factors.reshape(X.shape))
