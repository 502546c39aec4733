"""The part of Universal Binary JSON that XGBoost writes. Typed arrays come back as numpy arrays."""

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
#: All but the last byte of a 64-bit length below 256.
_SHORT_LENGTH = b"L" + bytes(7)


def loads(data: bytes) -> Any:
    try:
        return _value(data, 0, 0)[0]
    except (struct.error, LookupError) as error:
        raise ValueError("the binary JSON is truncated or has an unknown marker") from error


def _value(data: bytes, position: int, depth: int) -> tuple[Any, int]:
    """Like the other parsers here, returns what it read and the position after it."""
    marker = data[position]
    if depth > _MAX_DEPTH:
        raise ValueError(f"the binary JSON is nested more than {_MAX_DEPTH} deep")
    if marker == _ARRAY:
        return _array(data, position + 1, depth)
    if marker == _STRING:
        return _string(data, position + 1)
    if marker == _OBJECT:
        fields, position = {}, position + 1
        while data[position] != _END_OBJECT:
            name, position = _string(data, position)
            fields[name], position = _value(data, position, depth + 1)
        return fields, position + 1
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], position + 1
    number = _NUMBERS[marker]
    return number.unpack_from(data, position + 1)[0], position + 1 + number.size


def _length(data: bytes, position: int) -> tuple[int, int]:
    number = _NUMBERS[data[position]]
    (length,) = number.unpack_from(data, position + 1)
    if not 0 <= length <= len(data):
        raise ValueError(f"the binary JSON has the length {length}")
    return int(length), position + 1 + number.size


def _string(data: bytes, position: int) -> tuple[str, int]:
    if data.startswith(_SHORT_LENGTH, position):  # nearly every key, and there are dozens for each tree
        length, position = data[position + len(_SHORT_LENGTH)], position + len(_SHORT_LENGTH) + 1
    else:
        length, position = _length(data, position)
    return data[position : position + length].decode(), position + length


def _array(data: bytes, position: int, depth: int) -> tuple[Any, int]:
    if data[position] == _TYPED:
        number = _NUMBERS[data[position + 1]]
        length, position = _length(data, position + 3)
        return np.frombuffer(data, number.format, length, position), position + length * number.size
    length, position = _length(data, position + 1) if data[position] == _COUNTED else (-1, position)
    items: list[Any] = []
    while len(items) < length or (length < 0 and data[position] != _END_ARRAY):
        item, position = _value(data, position, depth + 1)
        items.append(item)
    return items, position + (length < 0)
