"""Loops over the groups of the rows, as in `for plan, part in rows.groupby("plan")`.

A row is changed only by the turn of its own group. So the loop makes that one turn, with the row's value as the key.
The check against the real code finds a loop in which one group affects another.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ...ir.expressions.expr import in_order
from ..cells import Cell
from ..comprehensions import starts_for_statement
from ..cross_row import CROSS_ROW
from ..paths import decide
from ..proxies import Array, Frame, Proxy, Scalar, Series
from ..registry import Unusable, rule
from ..row_values import value_of
from ..session import current


@rule("groups._spread")
def spread(arguments: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """What depends only on the key is the same for all rows of its turn. Beside a column, it becomes a column."""
    rows = next(
        (each.rows_ for each in arguments if isinstance(each, Frame | Series | Array) and not each.rows_.is_single),
        None,
    )

    def as_column(value: Any) -> Any:
        if rows is None or not isinstance(value, Scalar):
            return value
        if any(each.op == "input" for each in in_order([value.cell_.expr], current().group_keys)):
            return value
        return Series(value.cell_, rows) if rows.index else Array.of(value.cells_, (1,), rows=rows)

    return list(map(as_column, arguments)), {name: as_column(each) for name, each in keywords.items()}


class Groups(Unusable):
    """A `for` statement can loop over it. Any other use depends on the batch."""

    def __init__(self, name: str, turns: Callable[[], list[Any]], **members: Callable[[], Any]) -> None:
        super().__init__(f"`{name}` {CROSS_ROW[name][0]}", CROSS_ROW[name][1])
        self._turns, self._members = turns, members

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return iter(self._turns()) if starts_for_statement(sys._getframe(1)) else self.refuse_()

    def __getattr__(self, name: str) -> Any:
        super().__getattr__(name)
        return self._members[name]() if name in self._members else self._other()

    def _other(self, *arguments: Any, **keywords: Any) -> Unusable:
        other = Unusable(*self._reason[:2])
        other._reason = self._reason
        return other

    __getitem__ = _other


def _key_of(cell: Cell) -> Any:
    current().group_keys.add(cell.expr)
    return value_of(cell, is_python=cell.is_text)


@rule("DataFrame.groupby")
def groupby(X: Frame, by: Any = None, *arguments: Any, dropna: bool = True, **settings: Any) -> Groups:
    def turns(part: Any) -> list[Any]:
        keys = [each if isinstance(each, Series) else X[each] for each in (by if isinstance(by, list) else [by])]
        if not decide(X.rows_.mask) or (dropna and any(decide(each.cell_.is_missing) for each in keys)):
            return []
        values = tuple(_key_of(each.cell_) for each in keys)
        return [(values if isinstance(by, list) else values[0], part)]

    def indices() -> Groups:
        return Groups("groupby", list, items=lambda: lambda: Groups("groupby", lambda: turns(X.index)))

    return Groups("groupby", lambda: turns(X.copy()), groups=indices, indices=indices)


@rule("Series.unique", "numpy.unique")
def unique(X: Proxy, *arguments: Any, **keywords: Any) -> Unusable:
    def turns() -> list[Any]:
        if arguments or keywords or not isinstance(X, Series | Array) or len(X.cells_) != 1:
            found.refuse_()
        return [_key_of(X.cells_[0])] if decide(X.rows_.mask) else []

    found: Groups = Groups("unique", turns, tolist=lambda: lambda: found)
    return found
