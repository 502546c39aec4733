"""The inputs that a sample stands for: an array is one input, and a DataFrame is one for each column."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..errors import InputError
from ..registry.results import fields_of
from ..registry.table import toolkits
from ..utils.arrays import F32, F64, I64, OBJECT, Array, DType, astype_quiet
from ..utils.dates import to_milliseconds
from ..utils.frames import FrameKind, as_kind, as_pandas, frame_kind

_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "boolean", "decimal")


@dataclass(frozen=True, eq=False)
class SampleInput:
    name: str
    dtype: DType
    shape: tuple[int | None, ...]


def is_sample(X: Any) -> bool:
    return isinstance(X, np.ndarray | pd.DataFrame | pd.Series) or sparse.issparse(X)


def require_sample(X: Any) -> None:
    if not is_sample(X):
        raise InputError(
            f"X must be an array, a sparse matrix, or a table of pandas, polars or Arrow, not {type(X).__name__}. "
            "Score a distributed frame batch by batch, as docs/serving.md shows."
        )


def inputs_of(X: Any) -> list[SampleInput]:
    if not isinstance(X, pd.DataFrame):
        return [SampleInput("X", input_dtype(X), (None, *X.shape[1:]))]
    names = [str(name) for name in X.columns]
    if len(set(names)) < len(names):
        duplicate = next(name for name in names if names.count(name) > 1)
        raise InputError(f"The sample has two columns named {duplicate!r}. Give each column a unique name.")
    return [SampleInput(name, input_dtype(X.iloc[:, i]), (None, 1)) for i, name in enumerate(names)]


def input_dtype(values: Any) -> DType:
    """The dtype of the graph input for these values. Numbers that can be missing need a dtype with NaN."""
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = dtype.categories
        if categories.dtype.kind in "iu" and len(categories) and np.abs(categories.to_numpy(F64)).max() >= 2**53:
            return np.dtype(np.uint64) if categories.max() > np.iinfo(I64).max else I64
        return OBJECT if input_dtype(categories) == OBJECT else F64
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return dtype.newbyteorder("=") if dtype.itemsize <= 8 else F64
    return F64 if dtype.kind in "biufmM" or holds_numbers(values) else OBJECT


def holds_numbers(values: Any) -> bool:
    """Whether a column of Python objects holds numbers. One with only missing values counts as text."""
    if values.dtype != object:
        return False
    flat = np.asarray(values).ravel()
    present = flat[~pd.isna(flat)]
    return len(present) > 0 and pd.api.types.infer_dtype(present) in _NUMBER_KINDS


def unsupported_dtype(values: Any) -> str | None:
    """What a column holds, if that is neither text nor a number."""
    return {"M": "dates", "m": "durations", "c": "complex numbers", "S": "bytes"}.get(values.dtype.kind)


def as_source_values(values: Any, dtype: DType) -> Array:
    """A column of a sample as its input would hold it."""
    if dtype != OBJECT and values.dtype.kind in "mM":
        return to_milliseconds(values)
    if dtype != OBJECT and isinstance(values.dtype, np.dtype) and values.dtype != OBJECT:
        return astype_quiet(values, dtype)
    series = pd.Series(values)
    if dtype == OBJECT:
        return np.array(
            ["" if absent else str(each) for each, absent in zip(series, series.isna(), strict=True)], OBJECT
        )
    return astype_quiet(pd.to_numeric(series.astype(OBJECT), errors="coerce"), dtype)


def has_default_index(X: Any) -> bool:
    return not isinstance(X, pd.DataFrame | pd.Series) or X.index.equals(pd.RangeIndex(len(X)))


def observed_categories(values: Any) -> list[Any]:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return list(values.dtype.categories)
    return list(pd.Series(values).dropna().unique())


def rounded_to_float(X: Any) -> Any:
    """Its double columns as floats. The other columns and the names stay as they are."""
    if (kind := frame_kind(X)) is not FrameKind.PANDAS:
        return as_kind(rounded_to_float(as_pandas(X)), kind)
    if not isinstance(X, pd.DataFrame):
        return X.astype(F32) if input_dtype(X) == F64 and X.dtype.kind not in "mM" else X

    return X.astype({name: F32 for name, dtype in X.dtypes.items() if _needs_rounding(X[name], dtype)})


def _needs_rounding(values: Any, dtype: Any) -> bool:
    """Integers and categories are fed as float64 only to have a NaN. A model may need their dtype, so they keep it."""
    if isinstance(dtype, pd.CategoricalDtype) or dtype.kind in "mM" or input_dtype(values) != F64:
        return False
    return dtype.kind == "f" or bool((np.abs(values.astype(F64)) > 2**24).any())


def read_sample(X: Any, max_rows: int | None = None) -> tuple[Any, FrameKind]:
    """As an array or a pandas object, with its kind. A list of rows or of texts becomes an array.

    Records are left alone: a frame would hide which keys they lack.
    `max_rows` limits what is fetched from a toolkit's own frame, which may be distributed.
    """
    for toolkit in toolkits():
        if (frame := toolkit.read_frame(X, max_rows)) is not None:
            return frame, FrameKind.PANDAS
    if isinstance(X, list | tuple) and X and not _is_object(X[0]) and not lists_types(X):
        rows = pd.DataFrame(list(X))
        X = (rows if np.ndim(X[0]) else rows.iloc[:, 0]).to_numpy()
    kind = frame_kind(X)
    return (X, FrameKind.PANDAS) if kind is FrameKind.RECORDS else (as_pandas(X), kind)


def _is_object(value: Any) -> bool:
    return fields_of(value) is not None and not isinstance(value, tuple)


def lists_types(X: Any) -> bool:
    """`to_onnx` also takes `initial_types` in the place of a sample."""
    first = X[0] if isinstance(X, list) and X else None
    return hasattr(first, "onnx_name") or (isinstance(first, tuple | list) and hasattr(first[-1], "to_onnx_type"))
