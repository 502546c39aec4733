"""Merges the paths through each statement at its end, so that n branches cost 2n runs of a line, and not 2^n of all.

A statement or an expression runs once for each of its paths, always from the same state. Its results, its variables
and the objects that it has changed are then joined, value by value, into choices between them. A variable whose values
cannot be joined, such as two models, becomes a `Choice`, and the branch happens where it is read. If anything else
cannot be joined, the piece branches the code around it. `source.py` cuts the code into such pieces.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from types import CellType
from typing import Any

import numpy as np
import pandas as pd

from ..ir.expressions.expr import FALSE, TRUE, Expr, constant, where
from ..registry.results import fields_of
from ..utils.arrays import I64, OBJECT
from .broadcasting import cell_of, joined_cell
from .cells import choose
from .containers import List, Set
from .fitted_state import indexable
from .paths import explore
from .proxies import Array, Frame, Member, Row, Scalar, Series
from .session import current, refuse
from .snapshots import Choice, Snapshot

#: Of all pieces together. It bounds the time until a refusal.
_MAX_RERUNS = 50_000


class _Unjoinable(BaseException):
    pass


@dataclass(frozen=True, eq=False)
class _Outcome:
    value: Any
    #: Of the snapshot's objects. Empty if the piece had one path, so that they are as it left them.
    states: list[Any]


def merged(piece: Callable[[], Any]) -> Any:
    state = current().function
    assert state is not None
    if not state.merges or piece.__code__ in state.unmergeable or not (snapshot := Snapshot(piece)).is_complete:
        return piece()
    n_runs = 0

    def run() -> _Outcome:
        nonlocal n_runs
        if (n_runs := n_runs + 1) > 1:
            snapshot.restore()
            state.n_reruns += 1
        if state.n_reruns > _MAX_RERUNS:
            refuse("the code has too many branches that cannot be merged", "Let each give the same keys and columns.")
        value = piece()
        return _Outcome(value, snapshot.states() if n_runs > 1 or current().paths[-1].choices else [])

    def join(condition: Expr, yes: _Outcome, no: _Outcome) -> _Outcome:
        pairs = zip(snapshot.objects, snapshot.padded(yes.states), snapshot.padded(no.states), strict=True)
        states = [(_joined_variable if isinstance(e, CellType) else _joined)(condition, a, b) for e, a, b in pairs]
        state.has_merged = True
        return _Outcome(_joined(condition, yes.value, no.value), states)

    try:
        outcome = explore(run, join)
    except _Unjoinable:
        outcome = None
    if n_runs > 1:
        snapshot.restore(outcome.states if outcome else ())
    if outcome is None:
        state.unmergeable.add(piece.__code__)
    return outcome.value if outcome else piece()


def _joined_variable(condition: Expr, yes: Any, no: Any) -> Any:
    try:
        return _joined(condition, yes, no)
    except _Unjoinable:
        return Choice(condition, yes, no)


def _joined(condition: Expr, yes: Any, no: Any) -> Any:
    if yes is no:
        return yes
    if _is_value(yes) and _is_value(no):
        return _joined_values(condition, yes, no)
    if isinstance(yes, list) and isinstance(no, list):
        return _joined_lists(condition, yes, no)
    if isinstance(yes, dict) and isinstance(no, dict) and list(yes) == list(no):
        return indexable({key: _joined(condition, dict.get(yes, key), dict.get(no, key)) for key in yes})
    if type(yes) is not type(no):
        raise _Unjoinable
    if isinstance(yes, tuple) and len(yes) == len(no):
        items = [_joined(condition, *pair) for pair in zip(yes, no, strict=True)]
        return tuple(items) if fields_of(yes) is None else type(yes)(*items)
    if isinstance(yes, Frame | Series | Array | Row) and _layout(yes) == _layout(no):
        pairs = list(zip(yes.cells_, no.cells_, strict=True))
        if not any(a.is_text != b.is_text or a.is_temporal != b.is_temporal for a, b in pairs):
            return yes.with_cells_([joined_cell(condition, a, b) for a, b in pairs])
    if isinstance(yes, pd.DataFrame | pd.Series) and yes.equals(no):
        return yes
    if isinstance(yes, np.ndarray) and (yes.shape, yes.tobytes()) == (no.shape, no.tobytes()):
        return yes
    if isinstance(yes, Set):
        return _joined_sets(condition, yes, no)
    if isinstance(yes, set) and yes == no:
        return yes
    raise _Unjoinable


def _layout(X: Any) -> Any:
    table = X.frame_ if isinstance(X, Row) else X
    return X.rows_, table.labels_ if isinstance(table, Frame) else X.slots_.shape if isinstance(X, Array) else X.name


def _is_value(value: Any) -> bool:
    if isinstance(value, Scalar):
        return not value.cell_.parts
    return value is None or isinstance(value, int | float | str | np.number | np.bool_ | Enum)


def _joined_values(condition: Expr, yes: Any, no: Any) -> Any:
    scalars = [each for each in (yes, no) if isinstance(each, Scalar)]
    if not scalars and repr(yes) == repr(no):
        return yes
    present = [cell_of(each) for each in (yes, no) if each is not None]
    widths = {each.number_dtype.itemsize for each in present if each.number_dtype.kind == "f"}
    mixes_float32 = 4 in widths and present[0].dtype != present[-1].dtype  # arithmetic on it would round otherwise
    if mixes_float32 or len({(each.is_text, each.is_temporal) for each in present}) > 1:
        raise _Unjoinable
    is_python = not any(isinstance(each, np.generic) or not getattr(each, "is_python_", True) for each in (yes, no))
    may_be_none = len(present) < 2 or any(each.may_be_none_ for each in scalars)
    cell = choose(condition, cell_of(yes), cell_of(no))
    cell = cell.with_dtype(OBJECT) if cell.is_text else cell
    (enumeration, *others) = {_enumeration_of(each) for each in (yes, no) if each is not None}
    if others:
        raise _Unjoinable
    return Member(cell, enumeration, may_be_none) if enumeration else Scalar(cell, is_python, may_be_none)


def _enumeration_of(value: Any) -> Any:
    return type(value) if isinstance(value, Enum) else value.enumeration_ if isinstance(value, Member) else None


def _joined_sets(condition: Expr, yes: Set, no: Set) -> Set:
    def presence(items: Set, item: Any) -> Expr:
        return items.optional_.get(item, TRUE) if set.__contains__(items, item) else FALSE

    result = yes.copy()
    set.update(result, set.__iter__(no))
    if any(isinstance(each, Scalar) for each in set.__iter__(result)):
        raise _Unjoinable
    items = sorted(set.__iter__(result), key=repr)
    conditions = {each: where(condition, presence(yes, each), presence(no, each)) for each in items}
    result.optional_ = {item: each for item, each in conditions.items() if each is not TRUE}
    return result


def _joined_lists(condition: Expr, yes: list[Any], no: list[Any]) -> List:
    """Beyond the end of one, the other's items are taken. The result's length then depends on the row."""
    first, second = list.copy(yes), list.copy(no)
    common = [_joined(condition, *pair) for pair in zip(first, second, strict=False)]
    result = List([*common, *first[len(common) :], *second[len(common) :]])
    lengths = [getattr(each, "length_", None) or constant(list.__len__(each), I64) for each in (yes, no)]
    result.length_ = None if (length := where(condition, *lengths)).is_constant else length
    return result
