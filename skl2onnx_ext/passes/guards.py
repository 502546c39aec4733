"""Restates the conditions on which Python rejects a row as one test of each source, as `fold` does for splits.

Behind a scaler, "the forest's input is beyond float32" becomes a range of the graph's input, and needs no scaler in the
graph. A condition that no value can meet, such as NaN behind an imputer, disappears. So does one that earlier
conditions already cover.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..ir.expressions.formula import Formula
from ..ir.table import Column, Source
from ..utils.arrays import OBJECT, Array, ReadOnlyArrays, next_after
from .folding.piecewise import PiecewiseConstant, Tabulated, tabulate, to_piecewise


@dataclass(frozen=True, eq=False)
class Guard(ReadOnlyArrays):
    """The values of one source for which a row gets no answer."""

    #: 1 for such a value, else 0.
    table: Tabulated
    causes: Sequence[str]
    drops_row: bool

    @property
    def source(self) -> Source:
        return self.table.source

    @property
    def rejects_others(self) -> bool:
        """Whether it rejects NaN, or for text whatever its table does not list."""
        return bool(self.table.values[-1])

    @cached_property
    def function(self) -> PiecewiseConstant:
        return to_piecewise([self.table])[0]

    @cached_property
    def accepted_range(self) -> tuple[float, float] | None:
        """The lowest and the highest accepted value of a float source, if it accepts all between them."""
        if self.source.dtype.kind != "f" or len(bins := np.flatnonzero(self.function.values == 0)) != 1:
            return None
        cuts = self.function.cuts
        return (-np.inf, *next_after(cuts, 1).tolist())[bins[0]], (*cuts.tolist(), np.inf)[bins[0]]


def fold_rejections(rejections: Iterable[tuple[Column, str, bool]]) -> list[Guard]:
    """Each rejection is a column that is true for a rejected row, its cause, and whether Python only drops the row."""
    guards: dict[tuple[Source, bool], Guard] = {}
    tables: dict[Hashable, Tabulated] = {}
    for column, cause, drops_row in rejections:
        # The columns of a wide table mostly have the same operations.
        ops = column.source.dtype, *(op.expr if isinstance(op, Formula) else op for op in column.ops)
        if ops not in tables:
            tables[ops] = tabulate(column)
        table, earlier = replace(tables[ops], source=column.source), guards.get((column.source, drops_row))
        if earlier is not None:
            keys = _union(earlier.table.keys, table.keys)
            before, added = _values_at(earlier.table, keys), _values_at(table, keys)
            if (added > before).any():
                merged = Tabulated(column.source, keys, np.maximum(before, added))
                guards[column.source, drops_row] = Guard(merged, [*earlier.causes, cause], drops_row)
        elif table.values.any():
            guards[column.source, drops_row] = Guard(table, [cause], drops_row)
    return list(guards.values())


def _union(first: Array, second: Array) -> Array:
    if first.dtype == OBJECT:
        return np.array(list(dict.fromkeys([*first, *second])), OBJECT)
    return np.union1d(first, second)


def _values_at(table: Tabulated, keys: Array) -> Array:
    """The `values` that the table would have with these keys, which include its own."""
    if keys.dtype == OBJECT:
        position = {key: i for i, key in enumerate(table.keys)}
        return table.values[[*(position.get(key, -1) for key in keys), -1]]
    return table.values[[*np.searchsorted(table.keys, keys), -2, -1]]
