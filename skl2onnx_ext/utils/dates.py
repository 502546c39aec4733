"""Dates and durations travel as milliseconds: since 1970 on the column's own clock, and NaN where missing."""

from __future__ import annotations

from datetime import date, datetime, timedelta, timezone, tzinfo
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import numpy as np

from .arrays import F64, I64, Array
from .loaded import is_instance, isna

if TYPE_CHECKING:
    import pandas as pd

MILLISECONDS_PER_DAY = 86_400_000
_EPOCH, _MILLISECOND = datetime(1970, 1, 1), timedelta(milliseconds=1)
#: The range of `datetime`, with room for an offset.
_FIRST, _LAST = ((each - _EPOCH) / _MILLISECOND for each in (datetime(1, 1, 3), datetime(9999, 12, 29)))


def unit_of(dtype: Any) -> str:
    return str(getattr(dtype, "unit", None) or np.datetime_data(dtype)[0])


def zone_of(dtype: Any) -> tzinfo | None:
    """Of a dtype of pandas."""
    if name := getattr(getattr(dtype, "pyarrow_dtype", None), "tz", None):
        return zone_named(name)
    return getattr(dtype, "tz", None)


def zone_name(dtype: Any) -> str | None:
    """Such as "Europe/Oslo", "UTC" or "+05:30"."""
    if (zone := zone_of(dtype)) is None:
        return None
    if (offset := zone.utcoffset(None)) is not None:
        return datetime(2000, 1, 1, tzinfo=timezone(offset)).isoformat()[19:] if offset else "UTC"
    return str(getattr(zone, "_filename", zone)).rpartition("zoneinfo/")[2]  # dateutil knows a zone by its file


def zone_named(name: str) -> tzinfo:
    if name == "UTC":
        return timezone.utc
    return datetime.strptime(name, "%z").tzinfo or timezone.utc if name[:1] in "+-" else ZoneInfo(name)


def to_milliseconds(values: Any) -> Array:
    """From a Series or an array of any shape."""
    if is_instance(values.dtype, "pandas", "ArrowDtype"):
        from . import arrow

        values = arrow.to_numpy(values.array.__arrow_array__())
    has_zone = is_instance(values.dtype, "pandas", "DatetimeTZDtype")
    array = np.asarray(values.dt.tz_localize(None) if has_zone else values)
    floored = array.astype(f"{array.dtype.kind}8[ms]")
    whole, fraction = floored.astype(I64).astype(F64), (array - floored) / np.timedelta64(1, "ms")
    # Rounding must not carry the last nanosecond of a day into the next.
    return np.asarray(np.minimum(whole + fraction, np.maximum(np.nextafter(whole + 1, whole), whole)))


def scalar_to_milliseconds(value: Any) -> float:
    """From a date, a duration, or a number, which counts as milliseconds already."""
    if type(value) is datetime and value.microsecond <= 999_000:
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


def utc_offsets(instants: Array, zone: tzinfo) -> Array:
    """The zone's offset at each of these times in UTC, all in milliseconds.

    No zone changes its offset twice in a day, so only the times on a day with a change are looked up one by one.
    """
    days, day_of = np.unique(np.floor(np.nan_to_num(instants) / MILLISECONDS_PER_DAY), return_inverse=True)
    first, last = (
        [utc_offset(each * MILLISECONDS_PER_DAY, zone) for each in ends.tolist()] for ends in (days, days + 1)
    )
    offsets, changes = np.array(first, F64)[day_of], np.not_equal(first, last)[day_of]
    offsets[changes] = [utc_offset(each, zone) for each in np.nan_to_num(instants[changes]).tolist()]
    return offsets


def utc_offset(instant: float, zone: tzinfo) -> float:
    """`utc_offsets` for one time."""
    when = _EPOCH.replace(tzinfo=timezone.utc) + min(max(instant, _FIRST), _LAST) * _MILLISECOND
    return (when.astimezone(zone).utcoffset() or timedelta()) / _MILLISECOND


def from_milliseconds(values: Array, dtype: Any) -> pd.Series:
    """To the microsecond. A local time that does not exist becomes missing, and one that occurs twice is the first."""
    import pandas as pd

    missing = ~np.isfinite(values)
    microseconds = np.rint(np.where(missing, 0, values) * 1000).astype(I64).astype(f"{dtype.kind}8[us]")
    series = pd.Series(microseconds).mask(missing)
    if (zone := zone_of(dtype)) is not None:
        series = series.dt.tz_localize(zone, ambiguous=np.ones(len(series), bool), nonexistent="NaT")
    return series.astype(dtype)
