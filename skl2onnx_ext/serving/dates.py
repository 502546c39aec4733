"""Dates and durations for an input of milliseconds, and real dates for an input of text."""

from __future__ import annotations

import re
from datetime import date, datetime, timedelta, tzinfo
from functools import partial
from typing import Any

import numpy as np

from ..errors import InputError
from ..onnx_utils.contract import ISO_8601, ColumnContract, ColumnKind
from ..utils.arrays import F64, OBJECT, Array
from ..utils.dates import scalar_to_milliseconds, to_milliseconds, utc_offset, utc_offsets, zone_named
from .bad_values import convert_each, refuse_where
from .tables import as_array, as_zoned

_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
#: What Python 3.10's `fromisoformat` does not take: Z, an offset without a colon, and some lengths of a fraction.
_ISO_END = re.compile(r"(?<=:\d\d)(?:\.(\d+))?(?:(Z)|([+-]\d\d):?(\d\d)?)?$")
_NOT_A_DATE = "but takes dates. Write them as 2024-12-31T23:59:00."
_NOT_A_DURATION = "but takes durations. Give them as timedelta, or in milliseconds."


def to_times(column: Any, contract: ColumnContract) -> Array:
    """In milliseconds, with one axis. Numbers count as those already."""
    array = as_array(column).ravel()
    if array.dtype.kind in "iuf":
        return array.astype(F64, copy=False)
    if array.dtype.kind not in "mM":
        values = array.astype(OBJECT, copy=False)
        return convert_each(partial(time_of, contract), values, np.ones(len(values), bool), np.empty(len(values)))
    local, zoned = to_milliseconds(array), as_zoned(column)
    is_present = ~np.isnan(local)
    if cause := _mismatch(contract, array.dtype.kind == "M", zoned is not None):
        refuse_where(is_present, array, cause)
    if zoned is None or contract.zone in (None, zoned[1]) or not contract.reads_instant:
        return local
    instants = to_milliseconds(zoned[0])
    converted = instants + utc_offsets(instants, _zone_of(contract))
    if contract.reads_clock:
        refuse_where(is_present & (np.abs(converted - local) >= 1), array, _other_zone(contract))
    return converted


def time_of(contract: ColumnContract, value: Any) -> float:
    """`to_times` for one value, which may also be ISO text. Raises a ValueError with the cause."""
    is_text = isinstance(value, str | bytes)
    try:
        if isinstance(value, bool | np.bool_):
            raise TypeError
        value = _from_iso(value) if is_text else value
        local = scalar_to_milliseconds(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(_NOT_A_DURATION if contract.kind is ColumnKind.DURATION else _NOT_A_DATE) from None
    if local != local or not isinstance(value, date | timedelta | np.datetime64 | np.timedelta64):
        return local
    offset = value.utcoffset() if isinstance(value, datetime) else None
    if cause := _mismatch(contract, isinstance(value, date | np.datetime64), offset is not None):
        raise ValueError(cause)
    # Text does not show whether its offset is that of the place, or whether JSON or a database has chosen it.
    if offset is None or contract.zone is None or not (contract.reads_instant or is_text):
        return local
    given = offset.total_seconds() * 1000
    shift = utc_offset(local - given, _zone_of(contract)) - given
    if shift and contract.reads_clock:
        raise ValueError(_other_zone(contract))
    return local + shift


def _from_iso(text: str) -> datetime | None:
    def respelled(end: re.Match[str]) -> str:
        fraction, is_utc, hours, minutes = end.groups()
        offset = "+00:00" if is_utc else f"{hours}:{minutes or '00'}" if hours else ""
        return (f".{fraction[:6]:0<6}" if fraction else "") + offset

    if text in ("", "NaT"):
        return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return datetime.fromisoformat(_ISO_END.sub(respelled, text, count=1))


def _mismatch(contract: ColumnContract, is_date: bool, has_zone: bool) -> str | None:
    if contract.kind is (ColumnKind.DURATION if is_date else ColumnKind.DATE):
        return _NOT_A_DURATION if is_date else _NOT_A_DATE
    if not contract.reads_instant or contract.assumes_utc or has_zone == (contract.zone is not None):
        return None
    if has_zone:
        return "with a time zone, but the model converts, subtracts or compares dates that have none. Remove the zone."
    return (
        f"without a time zone, but the model takes instants, as it did in {contract.zone}. Add the zone or the offset."
    )


def _other_zone(contract: ColumnContract) -> str:
    return f"in another time zone than {contract.zone}, whose local times the model reads. Convert it to that zone."


def _zone_of(contract: ColumnContract) -> tzinfo:
    try:
        return zone_named(str(contract.zone))
    except (KeyError, ValueError, OSError) as error:
        raise InputError(f"Python does not know the file's time zone {contract.zone!r}. Install tzdata.") from error


def date_as_text(value: date | np.datetime64, date_format: str) -> str:
    """Python's parser passes a real date through, so the text must hold all of it. Raises a ValueError if it cannot."""
    when = value.astype("M8[us]").item() if isinstance(value, np.datetime64) else value
    if not isinstance(when, date):
        raise ValueError("which is not in the years 1 to 9999. Correct it.")
    when = when if isinstance(when, datetime) else datetime(when.year, when.month, when.day)
    if date_format == ISO_8601:
        return when.isoformat(" ")
    numeric = re.sub("%[bB]", "%m", date_format)  # the names of months follow the locale
    if datetime.strptime(when.strftime(numeric), numeric) != when:
        raise ValueError(
            f"but takes text in the format {date_format!r}, which cannot hold all of that. Give such text."
        )
    month = _MONTHS[when.month - 1]
    return when.strftime(date_format.replace("%B", month).replace("%b", month[:3]))
