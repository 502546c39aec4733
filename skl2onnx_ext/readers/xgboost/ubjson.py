"""The part of Universal Binary JSON that XGBoost writes. Typed arrays come back as numpy arrays."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

_NUMBERS = {
    ord(marker): struct.Struct(f">{code}")
    for marker, code in {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}.items()
}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_STRING, _ARRAY, _END_ARRAY, _OBJECT, _END_OBJECT, _TYPED, _COUNTED = b"S[]{}$#"
_MAX_DEPTH = 32


def loads(data: bytes) -> Any:
    try:
        return _value(data, 0, 0)[0]
    except (struct.error, LookupError) as error:
        raise ValueError("the binary JSON is cut short or has an unknown marker") from error


def _value(data: bytes, at: int, depth: int) -> tuple[Any, int]:
    marker = data[at]
    if depth > _MAX_DEPTH:
        raise ValueError(f"the binary JSON is nested more than {_MAX_DEPTH} deep")
    if marker == _ARRAY:
        return _array(data, at + 1, depth)
    if marker == _STRING:
        return _string(data, at + 1)
    if marker == _OBJECT:
        fields, at = {}, at + 1
        while data[at] != _END_OBJECT:
            name, at = _string(data, at)
            fields[name], at = _value(data, at, depth + 1)
        return fields, at + 1
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at + 1
    number = _NUMBERS[marker]
    return number.unpack_from(data, at + 1)[0], at + 1 + number.size


def _length(data: bytes, at: int) -> tuple[int, int]:
    number = _NUMBERS[data[at]]
    (length,) = number.unpack_from(data, at + 1)
    if not 0 <= length <= len(data):
        raise ValueError(f"the binary JSON has the length {length}")
    return int(length), at + 1 + number.size


def _string(data: bytes, at: int) -> tuple[str, int]:
    length, at = _length(data, at)
    return data[at : at + length].decode(), at + length


def _array(data: bytes, at: int, depth: int) -> tuple[Any, int]:
    if data[at] == _TYPED:
        number = _NUMBERS[data[at + 1]]
        length, at = _length(data, at + 3)
        return np.frombuffer(data, number.format, length, at), at + length * number.size
    length, at = _length(data, at + 1) if data[at] == _COUNTED else (-1, at)
    items: list[Any] = []
    while len(items) < length or (length < 0 and data[at] != _END_ARRAY):
        item, at = _value(data, at, depth + 1)
        items.append(item)
    return items, at + (length < 0)
