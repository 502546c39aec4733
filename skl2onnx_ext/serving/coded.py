"""A column as its distinct values and each row's position among them, so that a value is converted only once."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..utils.arrays import I64, Array
from .utf8 import ArrowTexts

#: With fewer rows, finding the repeats costs more than it saves.
MIN_CODED_ROWS = 1024
#: A sample is this many runs of as many neighbouring rows, so it shows the repeats of sorted data too.
_SAMPLE_RUNS = 24
#: Coding pays from this many further rows for each distinct value.
_MIN_REPEATS = 0.25
#: Counting costs time for every possible code, and sorting only for the rows.
_MAX_CODES_PER_ROW = 16


@dataclass(frozen=True, eq=False)
class Coded:
    """Stands for `values[positions]`. Some row holds each value, so no other can fail a batch. Values may repeat."""

    values: Array | ArrowTexts
    positions: Array

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: slice | Array) -> Coded:
        positions, holders = renumbered(codes := self.positions[rows])
        return Coded(self.values[codes[holders]], positions)


def expanded(column: Array | Coded) -> Array:
    return values_of(column).take(column.positions, 0) if isinstance(column, Coded) else column


def values_of(column: Array | Coded) -> Array:
    values = column.values if isinstance(column, Coded) else column
    return values.objects() if isinstance(values, ArrowTexts) else values


def reshaped(column: Array | Coded, row_shape: tuple[int, ...]) -> Array | Coded:
    if isinstance(column, Coded):
        return Coded(column.values.reshape((len(column.values), *row_shape)), column.positions)
    return column.reshape(len(column), *row_shape)


def map_values(function: Callable[[Array], Array], column: Array | Coded) -> Array | Coded:
    """`function` treats each value by itself."""
    return Coded(function(values_of(column)), column.positions) if isinstance(column, Coded) else function(column)


def renumbered(codes: Array) -> tuple[Array, Array]:
    """The codes counted from 0 without gaps, and for each new code a row that holds it. The lowest code is -1.

    >>> [each.tolist() for each in renumbered(np.array([7, -1, 7, 2]))]
    [[1, 2, 1, 0], [3, 2, 1]]
    """
    codes = codes.astype(I64, copy=False)
    size = int(codes.max(initial=0)) + 2
    if size > _MAX_CODES_PER_ROW * max(len(codes), MIN_CODED_ROWS):
        _, holders, positions = np.unique(codes, return_index=True, return_inverse=True)
        return positions.astype(I64, copy=False), holders
    holders = _holders(codes, size)
    is_held = holders >= 0
    if is_held[:-1].all() and not is_held[-1]:
        return codes, holders[:-1]
    return (np.cumsum(is_held, dtype=I64) - 1).take(codes), holders[is_held]


def _holders(codes: Array, size: int) -> Array:
    """For each code a row that holds it, or -1."""
    holders = np.full(size, -1)
    holders[codes] = np.arange(len(codes))
    return holders


def repeats(n_rows: int, count_distinct: Callable[[Array], int]) -> bool:
    """Whether enough values repeat for coding to pay. `count_distinct` is asked about a sample of the rows.

    If every value has r further rows, a sample of s out of n rows holds about r s² / 2n pairs of equal values.
    """
    if n_rows < MIN_CODED_ROWS:
        return False
    steps = np.arange(_SAMPLE_RUNS)
    rows = (steps[:, None] * (n_rows // _SAMPLE_RUNS) + steps).ravel()
    return len(rows) - count_distinct(rows) > _MIN_REPEATS * len(rows) ** 2 / (2 * n_rows)


def coded_by_identity(objects: Array) -> Array | Coded:
    """Readers of files share one object among equal cells. Its address is quick to hash, and tells 1 from True."""
    if len(objects) < MIN_CODED_ROWS or (pandas := sys.modules.get("pandas")) is None:
        return objects
    addresses = np.frombuffer(objects.tobytes(), np.intp) >> 3  # those bits are always 0, and would spoil the hash
    if not repeats(len(objects), lambda rows: len(set(addresses[rows].tolist()))):
        return objects
    positions, distinct = pandas.factorize(addresses)
    return Coded(objects[_holders(positions, len(distinct))], positions.astype(I64, copy=False))
