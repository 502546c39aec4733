"""Dates and durations travel as milliseconds: since 1970 on the column's own clock, and NaN where missing."""

from __future__ import annotations

from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from .arrays import F64, I64, Array
from .loaded import is_instance, isna

if TYPE_CHECKING:
    import pandas as pd

MILLISECONDS_PER_DAY = 86_400_000
_EPOCH, _MILLISECOND = datetime(1970, 1, 1), timedelta(milliseconds=1)


def unit_of(dtype: Any) -> str:
    return str(getattr(dtype, "unit", None) or np.datetime_data(dtype)[0])


def to_milliseconds(values: Any) -> Array:
    """From a Series or an array of any shape."""
    has_zone = is_instance(values.dtype, "pandas", "DatetimeTZDtype")
    array = np.asarray(values.dt.tz_localize(None) if has_zone else values)
    whole = array.astype(f"{array.dtype.kind}8[ms]")
    fraction = (array - whole) / np.timedelta64(1, "ms")
    return np.asarray(whole.astype(I64).astype(F64) + fraction)


def scalar_to_milliseconds(value: Any) -> float:
    """From a date, a duration, a date as ISO text, or a number, which counts as milliseconds already."""
    if isinstance(value, str):
        value = datetime.fromisoformat(value.replace("Z", "+00:00")) if value else None
    if type(value) is datetime:
        return (value.replace(tzinfo=None) - _EPOCH) / _MILLISECOND
    if isna(value):
        return np.nan
    if isinstance(value, datetime):
        value = value.replace(tzinfo=None)
    if isinstance(value, date | timedelta):
        as_numpy = np.datetime64 if isinstance(value, date) else np.timedelta64
        value = value.to_numpy() if hasattr(value, "to_numpy") else as_numpy(value)  # pandas' own hold nanoseconds
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(to_milliseconds(value))
    return float(value)


def from_milliseconds(values: Array, dtype: Any) -> pd.Series:
    """To the microsecond. A local time that does not exist, or exists twice, becomes missing."""
    import pandas as pd

    missing = ~np.isfinite(values)
    microseconds = np.rint(np.where(missing, 0, values) * 1000).astype(I64).astype(f"{dtype.kind}8[us]")
    series = pd.Series(microseconds).mask(missing)
    if isinstance(dtype, pd.DatetimeTZDtype):
        series = series.dt.tz_localize(dtype.tz, ambiguous="NaT", nonexistent="NaT")
    return series.astype(dtype)
