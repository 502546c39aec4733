"""Dates and durations travel as milliseconds: since 1970 on the column's own clock, and NaN where missing."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .arrays import F64, I64, Array

MILLISECONDS_PER_DAY = 86_400_000


def unit_of(dtype: Any) -> str:
    return str(getattr(dtype, "unit", None) or np.datetime_data(dtype)[0])


def to_milliseconds(values: Any) -> Array:
    """From a Series or an array of any shape."""
    array = np.asarray(values.dt.tz_localize(None) if isinstance(values.dtype, pd.DatetimeTZDtype) else values)
    whole = array.astype(f"{array.dtype.kind}8[ms]")
    fraction = (array - whole) / np.timedelta64(1, "ms")
    return np.asarray(whole.astype(I64).astype(F64) + fraction)


def from_milliseconds(values: Array, dtype: Any) -> pd.Series:
    """To the microsecond. A local time that does not exist, or exists twice, becomes missing."""
    missing = ~np.isfinite(values)
    microseconds = np.rint(np.where(missing, 0, values) * 1000).astype(I64).astype(f"{dtype.kind}8[us]")
    series = pd.Series(microseconds).mask(missing)
    if isinstance(dtype, pd.DatetimeTZDtype):
        series = series.dt.tz_localize(dtype.tz, ambiguous="NaT", nonexistent="NaT")
    return series.astype(dtype)
