"""Paths that give one estimator different values would each put a copy of it in the file. They share one instead."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from ..ir.expressions.expr import Expr, in_order, node, substitute, where
from ..utils.arrays import OBJECT, group_by
from .cells import Cell
from .estimator_calls import EstimatorCall
from .proxies import Frame
from .real_data import exprs_of


def shared_results(roots: Sequence[Expr]) -> dict[Expr, Expr]:
    """What to put in the place of each result of a call.

    No row makes two calls that no run through the code has both made. One call can stand for such calls: its input is
    that of whichever the row reaches. Calls are grouped by how many others they follow, so none gets its own result.
    """
    depth: dict[Expr, int] = {}
    for each in in_order(roots):
        depth[each] = max(map(depth.__getitem__, each.operands), default=0) + (each.op == "call")
    calls = sorted((each for each in depth if each.op == "call"), key=depth.__getitem__)
    groups = [
        group
        for alike in group_by(calls, lambda each: (depth[each], _signature(each.parameter))).values()
        for group in _exclusive([each.parameter for each in alike])
    ]
    if len(groups) == len(calls):
        return {}
    new: dict[Expr, Expr] = {}
    for group in groups:
        columns = zip(*(each.argument.cells_ for each in group), strict=True)
        cells = [with_results(_of_reached(group, each), new) for each in columns]
        call = replace(group[0], argument=group[0].argument.with_cells_(cells))
        call_node = node("call", exprs_of(cells), OBJECT, call)
        call.results = [node("result", [call_node], each.dtype, each.parameter) for each in group[0].results]
        call.is_reached = reduce(Expr.__or__, [each.is_reached for each in group])
        new |= {old: own for each in group for old, own in zip(each.results, call.results, strict=True)}
    for call in {each.operands[0].parameter: None for each in new.values()}:
        (call.is_reached,) = substitute([call.is_reached], new)
    return new


def with_results(cell: Cell, new: dict[Expr, Expr]) -> Cell:
    expr, missing = substitute([cell.expr, cell.missing], new)
    return replace(cell, expr=expr, missing=missing)


def _signature(call: EstimatorCall) -> Any:
    if any(each.op == "call" for each in in_order([call.is_reached])):
        return call
    labels = tuple(call.argument.labels_) if isinstance(call.argument, Frame) else None
    dtypes = tuple((each.expr.dtype, repr(each.dtype)) for each in call.argument.cells_)
    return call.identity, call.method, call.argument.kind_, labels, dtypes


def _exclusive(calls: Sequence[EstimatorCall]) -> list[list[EstimatorCall]]:
    groups: list[list[EstimatorCall]] = []
    for call in calls:
        if group := next((each for each in groups if all(call.runs.isdisjoint(own.runs) for own in each)), None):
            group.append(call)
        else:
            groups.append([call])
    return groups


def _of_reached(calls: Sequence[EstimatorCall], cells: Sequence[Cell]) -> Cell:
    by_value = group_by(zip(calls, cells, strict=True), lambda pair: (pair[1].expr, pair[1].missing))
    (expr, missing), *others = sorted(by_value, key=lambda value: -len(by_value[value]))
    for value in others:
        is_reached = reduce(Expr.__or__, [call.is_reached for call, _ in by_value[value]])
        expr, missing = where(is_reached, value[0], expr), where(is_reached, value[1], missing)
    return replace(cells[0], expr=expr, missing=missing, literal=None)
