"""Names and small helpers for numpy arrays, shared by every layer."""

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


class ReadOnlyArrays:
    """Base of frozen dataclasses that hold arrays: `frozen` protects the fields, and this protects their contents.

    It stores read-only views, so an array that belongs to the user's model keeps its own flags.
    """

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray) and value.flags.writeable:
                view = value.view()
                view.flags.writeable = False
                object.__setattr__(self, name, view)


def offsets(sizes: ArrayLike) -> Array:
    """The start of each piece when pieces of these sizes are concatenated.

    >>> offsets([2, 3, 1]).tolist()
    [0, 2, 5]
    """
    counts = np.asarray(sizes, np.int64)
    return np.cumsum(counts) - counts


def astype_quiet(values: ArrayLike, dtype: DType) -> Array:
    """`astype` without warnings, for casts in which overflow to infinity is intended."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(values).astype(dtype)


def next_after(values: Array, direction: int) -> Array:
    """The next representable value of the same dtype: above for `direction` 1, below for -1."""
    if values.dtype.kind == "b":
        return np.full_like(values, direction > 0)
    if values.dtype.kind != "f":
        return values + 1 if direction > 0 else values - 1
    with np.errstate(over="ignore"):
        return np.nextafter(values, values.dtype.type(direction * np.inf))


def equal_nan(a: Array, b: Array) -> Array:
    """Elementwise equality under which NaN equals NaN."""
    return (a == b) | (np.isnan(a) & np.isnan(b))


def bitset_members(words: Array) -> Array:
    """The positions of the set bits in an array of 32-bit words, lowest bit first."""
    return np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))


def group_positions(key: Array, positions: Array) -> list[Array]:
    """The positions, grouped by their entry in `key`, with the groups in ascending order of that."""
    ordered = positions[np.argsort(key[positions], kind="stable")]
    return np.split(ordered, np.flatnonzero(np.diff(key[ordered])) + 1) if len(ordered) else []


def group_by(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
