"""Tables of polars and Arrow, and lists of records. The package converts them to pandas frames at its edges."""

from enum import Enum
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ..errors import InputError
from .class_names import isinstance_by_name


class FrameKind(Enum):
    PANDAS = "pandas"
    POLARS = "polars"
    ARROW = "pyarrow"
    #: A list with a dict for each row.
    RECORDS = "records"


def frame_kind(X: Any) -> FrameKind:
    """Arrays, and anything else that needs no conversion, count as pandas."""
    if isinstance(X, np.ndarray | pd.DataFrame):  # matching by name is slow
        return FrameKind.PANDAS
    if isinstance_by_name(X, "polars.DataFrame", "polars.Series", "polars.LazyFrame"):
        return FrameKind.POLARS
    if isinstance_by_name(X, "pyarrow.Table", "pyarrow.RecordBatch"):
        return FrameKind.ARROW
    return FrameKind.RECORDS if isinstance(X, list) and X and isinstance(X[0], dict) else FrameKind.PANDAS


def as_pandas(X: Any) -> Any:
    """Any column of polars or Arrow can hold nulls, so integers and booleans get pandas' nullable dtypes."""
    kind = frame_kind(X)
    if kind is FrameKind.PANDAS:
        return X
    if kind is FrameKind.RECORDS:
        return pd.DataFrame(X)
    if isinstance_by_name(X, "polars.LazyFrame"):
        raise InputError("X is a LazyFrame, which has no rows yet. Call `collect()` on it.")
    if isinstance_by_name(X, "polars.Series"):
        return as_pandas(X.to_frame()).iloc[:, 0]
    table = X.to_arrow() if kind is FrameKind.POLARS else pa.table(X)
    nullable = {pa.bool_(): pd.BooleanDtype()}
    for name in (f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)):
        nullable[pa.type_for_alias(name.lower())] = pd.api.types.pandas_dtype(name)
    fields = [each.with_type(pa.float64()) if pa.types.is_decimal(each.type) else each for each in table.schema]
    return table.cast(pa.schema(fields)).to_pandas(types_mapper=nullable.get, date_as_object=False)


def as_kind(X: Any, kind: FrameKind) -> Any:
    """The reverse of `as_pandas`. Missing values become nulls, and for polars an ordered categorical an Enum."""
    if kind is FrameKind.PANDAS or not isinstance(X, pd.DataFrame | pd.Series):
        return X
    if isinstance(X, pd.Series):
        return as_kind(X.to_frame(), kind).to_series() if kind is FrameKind.POLARS else X
    if kind is FrameKind.RECORDS:
        return X.to_dict("records")
    table = pa.Table.from_pandas(X, preserve_index=False)
    if kind is FrameKind.ARROW:
        return table
    polars = import_module("polars")
    enums = {name: polars.Enum(list(each.categories)) for name, each in X.dtypes.items() if getattr(each, "ordered", 0)}
    return polars.from_arrow(table).cast({polars.Null: polars.String}).cast(enums)
