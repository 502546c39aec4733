"""What a traced scoring function returns on its paths, as one frame with a column for each named value."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from ..ir.expressions.expr import FALSE, TRUE, Expr, in_order, where
from ..registry.results import Label, plain_value, record_values
from .broadcasting import as_column, is_row_list, joined_cell
from .cells import Cell, choose, literal
from .containers import List, real_label
from .cross_row import DROPS_ROWS
from .hooks import QUOTED_ERROR
from .paths import decide
from .proxies import Array, Frame, Proxy, Row, RowCount, Rows, Scalar, Series
from .record_classes import record_fields
from .registry import Unusable
from .session import Refusal, current, file_cannot_read_if, is_met_by_sample, refuse
from .snapshots import Choice

Values = dict[Label, Cell]
_MISSING = literal(np.nan)


@dataclass(frozen=True, eq=False)
class _Item:
    """Of a list whose length depends on the row."""

    is_present: Expr
    value: Any


def values_of(result: Any, in_frames: set[Any], is_table: bool, place: str) -> Values:
    """It adds the labels of the frames in the result to `in_frames`."""

    def plain(value: Any) -> Any:
        if isinstance(value, _Item):
            return _masked(value.is_present, plain(value.value))
        if isinstance(value, Proxy):
            return _plain_proxy(value, in_frames, place)
        if isinstance(value, List) and (length := value.length_) is not None:
            return [_Item(length > i, each) for i, each in enumerate(list.copy(value))]
        if (fields := record_fields(value)) is not None:
            return {_real_key(key): each for key, each in fields.items()}
        return value[0] if is_row_list(value) else plain_value(value)

    def is_text(value: Any) -> bool | None:
        return None if (cell := _cell_of(value)).is_missing_literal else cell.is_text

    found = list(record_values(result, is_text, plain))
    if is_table and any(i and not isinstance(each, Scalar) for (_, i), each in found):
        refuse("the result holds a list that does not come from the rows", "Leave it out.", place)
    values = {label: _cell_of(each) for label, each in found}
    for cell in values.values():
        file_cannot_read_if(_quotes_error(cell.expr), "the function returns the message of an error")
    return values


def _quotes_error(text: Expr) -> Expr:
    found: dict[Expr, Expr] = {}
    for each in in_order([text]) if text.is_text else ():
        inner = [found[operand] for operand in each.operands]
        if each.op == "where":
            found[each] = where(each.operands[0], *inner[1:])
        elif each.is_constant:
            found[each] = TRUE if each.is_text and QUOTED_ERROR in each.parameter else FALSE
        else:
            found[each] = reduce(Expr.__or__, inner, FALSE) if each.is_text else FALSE
    return found.get(text, FALSE)


def _masked(is_present: Expr, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _Item(is_present, each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_Item(is_present, each) for each in value)
    return Scalar(choose(is_present, _cell_of(value), _MISSING))


def _real_key(key: Any) -> Any:
    """One that the row decides, such as the likeliest class, gets a path for each of its values."""
    return real_label(key, ()) if isinstance(key, Scalar) else key


def _plain_proxy(value: Proxy, in_frames: set[Any], place: str) -> Any:
    if value.rows_.mask is not TRUE and not (value.rows_.is_single and decide(value.rows_.mask)):
        refuse(f"a mask {DROPS_ROWS[0]}", DROPS_ROWS[1], value.rows_.place)
    if isinstance(value, Array) and value.axis_:
        refuse("the result does not have one row for each row of the input", "Transpose or reshape it.", place)
    if isinstance(value, Frame | Row):
        pairs = list(zip((value.frame_ if isinstance(value, Row) else value).labels_, value.cells_, strict=True))
        in_frames.update(label for label, _ in pairs)
        is_numbered = isinstance(value, Row) and [label for label, _ in pairs] == [*range(len(pairs))]
        return [Scalar(cell) for _, cell in pairs] if is_numbered else {a: Scalar(b) for a, b in pairs}
    if isinstance(value, Series | Array):
        return [Scalar(each) for each in value.cells_] if isinstance(value, Array) else Scalar(value.cell_)
    return Scalar(value.cells_[0])


def _cell_of(value: Any) -> Cell:
    """In the search for further refusals, it goes on after one."""
    session = current()
    try:
        if isinstance(value, RowCount):
            int(value)
        if isinstance(value, Unusable):
            value.refuse_()
        cell = literal(value) if value is None else as_column(value)
        if cell.parts:
            refuse("the result holds a list from `split`", "Return the parts that you need.")
        return cell
    except Refusal as refusal:
        if session.function is None or session.function.refusals is None:
            raise
        session.function.refusals[str(refusal)], session.refusal = None, None
        return _MISSING


def frame_of_paths(tree: Any, unchanged: Mapping[str, Cell], place: str) -> Frame:
    """The path of the sample's first row says what a result is. A value that another path lacks is missing there.

    A path with none of those values, or with text in the place of a number, returns an error, as in
    `{"error": "no such city"}` or None. The file rejects its rows. A result is left out if it is the input that
    `unchanged` has under its name.
    """
    usual = tree
    while isinstance(usual, Choice):
        usual = usual.yes if is_met_by_sample(usual.condition) else usual.no
    present = {label: cell for label, cell in usual.items() if not cell.is_missing_literal}
    if not present:
        refuse("the function returns no value for the sample", "Give a sample for which it has an answer.", place)

    def joined(node: Any, is_reached: Expr) -> Values | None:
        if not isinstance(node, Choice):
            shared = [
                (node[key], own) for key, own in present.items() if not node.get(key, _MISSING).is_missing_literal
            ]
            if shared and all(a.is_text == b.is_text for a, b in shared):
                return dict(node)
            file_cannot_read_if(is_reached, "the function returns an error, or another kind of result")
            return None
        yes, no = joined(node.yes, is_reached & node.condition), joined(node.no, is_reached & ~node.condition)
        if yes is None or no is None:
            return yes or no
        return {key: _joined(node.condition, yes.get(key, _MISSING), no.get(key, _MISSING)) for key in {**yes, **no}}

    values = joined(tree, TRUE) or {}
    inputs = {label: unchanged.get(label[0].rpartition(".")[2], _MISSING) for label in values}
    values = {label: cell for label, cell in values.items() if not _is_same(cell, inputs[label])} or values
    names = list(dict.fromkeys(name for name, _ in (*usual, *values)))
    labels = sorted(values, key=lambda label: (names.index(label[0]), label[1]))
    return Frame(labels, [replace(values[each], literal=None) for each in labels], Rows("input"))


def _joined(condition: Expr, yes: Cell, no: Cell) -> Cell:
    if yes.is_missing_literal or no.is_missing_literal:
        return choose(condition, yes, no) if condition is not FALSE and yes is not no else no
    return joined_cell(condition, yes, no)


def _is_same(cell: Cell, given: Cell) -> bool:
    return given is not _MISSING and cell.expr is given.expr
