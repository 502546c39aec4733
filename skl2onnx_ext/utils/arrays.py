"""Names and small helpers for numpy arrays, shared by every layer."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
DType = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
F32: DType = np.dtype(np.float32)
F64: DType = np.dtype(np.float64)
I32: DType = np.dtype(np.int32)
I64: DType = np.dtype(np.int64)
U8: DType = np.dtype(np.uint8)
OBJECT: DType = np.dtype(object)

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


def offsets(sizes: ArrayLike) -> Array:
    """Where each piece begins when pieces of these sizes are laid end to end."""
    counts = np.asarray(sizes, np.int64)
    return np.cumsum(counts) - counts


def astype_quiet(values: ArrayLike, dtype: DType) -> Array:
    """`astype`, for which an overflow to infinity is the wanted result."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(values).astype(dtype)


def next_after(values: Array, direction: int) -> Array:
    """The next value of the same type, upwards for 1 and downwards for -1."""
    if values.dtype.kind == "b":
        return np.full_like(values, direction > 0)
    if values.dtype.kind != "f":
        return values + 1 if direction > 0 else values - 1
    with np.errstate(over="ignore"):
        return np.nextafter(values, values.dtype.type(direction * np.inf))


def bitset_members(words: Array) -> Array:
    """The members of a bitset of 32-bit words, lowest bit first."""
    return np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))


def group_by(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
