"""Dates and durations travel as milliseconds: since 1970 on the column's own clock, and NaN where missing."""

from __future__ import annotations

from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd

from .arrays import F64, I64, Array

MILLISECONDS_PER_DAY = 86_400_000
_EPOCH, _MILLISECOND = datetime(1970, 1, 1), timedelta(milliseconds=1)


def unit_of(dtype: Any) -> str:
    return str(getattr(dtype, "unit", None) or np.datetime_data(dtype)[0])


def to_milliseconds(values: Any) -> Array:
    """From a Series or an array of any shape."""
    array = np.asarray(values.dt.tz_localize(None) if isinstance(values.dtype, pd.DatetimeTZDtype) else values)
    whole = array.astype(f"{array.dtype.kind}8[ms]")
    fraction = (array - whole) / np.timedelta64(1, "ms")
    return np.asarray(whole.astype(I64).astype(F64) + fraction)


def scalar_to_milliseconds(value: Any) -> float:
    """From a date, a duration, a date as ISO text, or a number, which counts as milliseconds already."""
    if isinstance(value, str):
        value = datetime.fromisoformat(value.replace("Z", "+00:00")) if value else None
    if type(value) is datetime:
        return (value.replace(tzinfo=None) - _EPOCH) / _MILLISECOND
    if pd.isna(value):
        return np.nan
    if isinstance(value, timedelta | np.timedelta64):
        return float(to_milliseconds(pd.Timedelta(value).to_timedelta64()))
    if isinstance(value, date | np.datetime64):
        return float(to_milliseconds(pd.Timestamp(value).tz_localize(None).to_datetime64()))
    return float(value)


def from_milliseconds(values: Array, dtype: Any) -> pd.Series:
    """To the microsecond. A local time that does not exist, or exists twice, becomes missing."""
    missing = ~np.isfinite(values)
    microseconds = np.rint(np.where(missing, 0, values) * 1000).astype(I64).astype(f"{dtype.kind}8[us]")
    series = pd.Series(microseconds).mask(missing)
    if isinstance(dtype, pd.DatetimeTZDtype):
        series = series.dt.tz_localize(dtype.tz, ambiguous="NaT", nonexistent="NaT")
    return series.astype(dtype)
