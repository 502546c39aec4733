"""Features that are looked up by a combination of columns: CatBoost's counters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..utils.arrays import Array
from .table import Column


@dataclass(frozen=True, eq=False)
class CtrTables:
    """The key of combination `c` is `elements @ weights[:, c] + c`, in wrapping 64-bit integers.

    A key gives a row, 0 if it is not among `keys`. Counter `i` is then `bins[offsets[i] + row[combination[i]]]`.
    """

    elements: Sequence[Column]
    weights: Array
    keys: Array
    rows: Array
    combination: Array
    offsets: Array
    bins: Array


@dataclass(frozen=True, eq=False)
class Ctr:
    counters: CtrTables
    index: int
