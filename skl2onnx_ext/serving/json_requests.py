"""The body of a request: one row or a list of rows, as strict JSON. `json_schemas.py` describes the same forms."""

from __future__ import annotations

import json
import math
from typing import Any

from ..errors import InputError
from .signature import Signature

#: A longer integer may be beyond a double, and Python refuses to parse a much longer one.
_MAX_DIGITS = 308
#: Far below the depth at which Python could no longer quote a value in a message.
_MAX_DEPTH = 32


def parse_json(text: str | bytes) -> Any:
    """Raises a ValueError with the cause."""
    try:
        return json.loads(text, parse_int=_integer)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _integer(text: str) -> float:
    return int(text) if len(text) <= _MAX_DIGITS else float(text)


def read_request(body: str | bytes, signature: Signature) -> tuple[list[Any], list[Any] | None]:
    """The rows, and their offsets if the file takes any."""
    try:
        value = parse_json(body)
    except ValueError as error:
        raise InputError(f"The request is not JSON: {error}.") from None
    is_one_list = not signature.takes_objects and row_width(signature) != 1 and not _holds_lists(value)
    rows = value if isinstance(value, list) and not (value and is_one_list) else [value]
    for i, row in enumerate(rows):
        try:
            rows[i] = checked_row(row, signature.takes_objects, row_width(signature))
            _check_values(rows[i])
        except ValueError as error:
            raise InputError(f"Row {i}: {error}.") from None
    return (rows, None) if signature.offset is None or not rows else _without_offsets(rows, signature)


def row_width(signature: Signature) -> int | None:
    """That of a row as a list, which ends in the offset if there is one. None if the file leaves it open."""
    first = signature.specs[0]
    if first.width is None and len(first.contract) == 1 and first.dtype.kind != "O":
        return None
    return len(signature.contract) + (signature.offset.width or 1 if signature.offset else 0)


def checked_row(row: Any, is_object: bool, width: int | None) -> Any:
    """An object, or else a flat list. Raises a ValueError with the cause."""
    if is_object:
        if not isinstance(row, dict):
            raise ValueError("it must be an object with a key for each column")
        return row
    row = [row] if width == 1 and not isinstance(row, list | dict) else row
    if not isinstance(row, list) or width not in (None, len(row)):
        raise ValueError(f"it must be a list of {width or 'its'} values, because the file has no column names")
    for i in (i for i, value in enumerate(row) if isinstance(value, list | dict)):
        raise ValueError(f"column {i} holds a {type(row[i]).__name__}, and takes one value")
    return row


def _holds_lists(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, list) for each in value[:1])


def _check_values(row: Any) -> None:
    """Python's parser takes NaN, and reads 1e999 as infinity."""
    parts: list[tuple[tuple[Any, ...], Any]] = [((), row)]
    while parts:
        path, part = parts.pop()
        if len(path) > _MAX_DEPTH:
            raise ValueError(f"column {path[0]!r:.200} is nested too deeply")
        for key, value in part.items() if isinstance(part, dict) else enumerate(part):
            if type(value) is float and not math.isfinite(value):
                what = "NaN, which JSON lacks. Send null" if value != value else "a number that no double can hold"
                raise ValueError(f"column {'.'.join(map(str, (*path, key)))!r:.200} holds {what}")
            if type(value) in (dict, list):
                parts.append(((*path, key), value))


def _without_offsets(rows: list[Any], signature: Signature) -> tuple[list[Any], list[Any]]:
    assert signature.offset
    name, width = signature.offset.name, signature.offset.width or 1
    if signature.takes_objects:
        offsets = [row.get(name) if width > 1 else [row.get(name)] for row in rows]
    else:
        rows, offsets = [row[:-width] for row in rows], [row[-width:] for row in rows]
    for i, offset in enumerate(offsets):
        if not isinstance(offset, list) or len(offset) != width or not {int, float}.issuperset(map(type, offset)):
            raise InputError(f"Row {i}: {name!r} must be {f'a list of {width} numbers' if width > 1 else 'a number'}.")
    return rows, offsets
