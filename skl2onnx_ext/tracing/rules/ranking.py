"""Positions within a row: `argsort`, `nonzero`, and the values at positions that depend on the row."""

from functools import reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ...ir.expressions.expr import FALSE, Expr, lookup
from ...utils.arrays import I64
from ..broadcasting import as_array, common_rows
from ..cells import Cell, as_number, choose, number, truth
from ..cross_row import READS_OTHER_ROWS
from ..paths import decide
from ..proxies import Array, RowCount, RowIndex, Rows
from ..registry import Unusable, rule
from ..row_statistics import position_at, ranks, sorted_values
from ..session import python_raises_if, refuse, unreadable_if_used

_TIE = "values tie in `argsort`, whose order then depends on the processor unless it has kind='stable'"


def _precedes(a: Expr, b: Expr) -> Expr:
    """NaN comes last."""
    return (a < b) | (b.is_nan() & ~a.is_nan())


def _order(cells: list[Cell], is_stable: bool) -> list[Cell]:
    """Without a stable sort, a place has no answer if its value equals that of a neighbour."""
    values = [as_number(each).expr for each in cells]
    places, ordered = ranks(values, _precedes), sorted_values(values)
    ties = [FALSE, *(~_precedes(a, b) for a, b in pairwise(ordered)), FALSE]

    def cell_at(place: int) -> Cell:
        found = position_at(places, place)
        return number(found if is_stable else unreadable_if_used(found, ties[place] | ties[place + 1], _TIE))

    return list(map(cell_at, range(len(values))))


@rule("numpy.argsort", "ndarray.argsort")
def argsort(X: Any, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> Any:
    array = as_array(X)
    if axis is None or axis % array.slots_.ndim == array.axis_:
        return Unusable(f"`argsort` {READS_OTHER_ROWS[0]}", READS_OTHER_ROWS[1])
    slots, is_stable = np.moveaxis(array.slots_, axis, -1), bool(stable) or kind in ("stable", "mergesort")
    lines = slots.reshape(-1, slots.shape[-1])
    cells = [cell for line in lines for cell in _order([array.store_[i] for i in line], is_stable)]
    return Array(cells, np.moveaxis(np.arange(len(cells)).reshape(slots.shape), -1, axis), array.axis_, array.rows_)


@rule("numpy.take_along_axis")
def take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Array:
    array, chosen = as_array(arr), as_array(indices)
    last, leading = array.slots_.ndim - 1, array.slots_.shape[:-1]
    if axis not in (-1, last) or array.axis_ == last or set(leading) - {1} or leading != chosen.slots_.shape[:-1]:
        refuse("`take_along_axis` is traced only along the columns of a matrix")
    options, rows = array.cells_, common_rows([array, chosen])

    def taken(index: Cell) -> Cell:
        position, count = index.expr.cast(I64), len(options)
        if position.op != "limited":  # `argsort` gave it
            python_raises_if((position < -count) | (position >= count), "an index is out of bounds")
        found = options[0]
        for i, option in enumerate(options[1:], 1):
            found = choose(position.equals(i) | position.equals(i - count), option, found, option.dtype)
        return found

    return Array.of(list(map(taken, chosen.cells_)), chosen.slots_.shape, array.axis_, rows)


@rule("numpy.flatnonzero")
def flatnonzero(a: Any) -> Any:
    """For a vector of one row. Each number of positions gets a path."""
    array = as_array(a)
    if array.axis_ is not None:
        return Unusable(f"the positions of rows are taken, which {READS_OTHER_ROWS[0]}", "Use the mask itself.")
    holds = [truth(each) for each in array.cells_]
    if (only := _position_of_only(holds)) is not None:
        positions = [only] if decide(only >= 0) else []
    else:
        counts = list(accumulate(each.cast(I64) for each in holds))
        count = next((n for n in range(len(holds)) if decide(counts[-1].equals(n))), len(holds))
        positions = [reduce(Expr.__add__, [(each <= n).cast(I64) for each in counts]) for n in range(count)]
    return Array.of(list(map(number, positions)), (len(positions),), rows=array.rows_)


def _position_of_only(conditions: list[Expr]) -> Expr | None:
    """For tests of one text against different keys, as in `columns == city`: the one that holds, or -1."""
    tests = {i: each for i, each in enumerate(conditions) if each is not FALSE}
    if len({each.operands for each in tests.values()}) != 1:
        return None
    if any(each.op != "lookup" or each.parameter[2] for each in tests.values()):
        return None
    pairs = [(key, i) for i, each in tests.items() for key in each.parameter[0]]
    return lookup(conditions[pairs[0][1]].operands[0], dict(pairs), -1, I64) if len(dict(pairs)) == len(pairs) else None


@rule("numpy.nonzero", "ndarray.nonzero")
def nonzero(a: Any) -> Any:
    if as_array(a).slots_.ndim > 1:
        refuse("`nonzero` is traced only for a vector")
    return (flatnonzero(a),)


class RowPositions(RowIndex):
    """`np.arange(len(X))`, as a vector or a column. It serves to give each row its own columns."""

    def __getitem__(self, key: Any) -> Any:
        return self if key == (slice(None), None) else super().__getitem__(key)

    def reshape(self, *shape: Any) -> Any:
        return self


@rule("numpy.arange")
def arange(count: Any) -> RowPositions:
    if not isinstance(count, RowCount):
        refuse("`arange` gets a value of the data")
    return RowPositions(Rows("default", count.rows.mask))
