"""`trace`: from a user's function and its input table to an expression for each column of its result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import MethodType
from typing import Any

import numpy as np
import pandas as pd

from ..errors import ExportError, UnsupportedModelError, short_message
from ..ir.conditions import input_of
from ..ir.expressions.expr import TRUE, Expr
from ..ir.table import Table
from ..probing.data import series_of
from ..probing.values import Examples
from ..registry.own_code import code_objects, disposable_copy, is_formula_module, is_own_class
from ..utils.class_names import without_set_output
from ..utils.frames import FrameKind, as_kind, as_pandas, frame_kind
from . import rules  # noqa: F401
from .broadcasting import as_array, is_row_list, join_results
from .cells import Cell
from .check import Check
from .cross_row import DROPS_ROWS
from .examples import find_examples
from .inputs import cell_of_column, proxy_of, sample_of
from .paths import explore
from .proxies import Array, Frame, Proxy, Series
from .real_data import exprs_of
from .rebinding import stand_in
from .registry import StandIn, real
from .session import (
    GENERAL_FIX,
    Refusal,
    Session,
    current,
    describe_place,
    place_of_error,
    refuse,
    require_usable,
    running,
    traced_frames,
)

_N_EXAMPLE_ROWS = 3


@dataclass(frozen=True, eq=False)
class Trace:
    #: A frame, series or array whose cells are expressions of the input columns.
    result: Proxy
    #: By input expression.
    examples: Mapping[Expr, Examples]
    #: See `Session`.
    raises: Mapping[Expr, str]
    changes_batch: Sequence[Expr]
    warning_signs: Mapping[Expr, tuple[str, str]]
    #: The code has changed or removed a column of the data that it was given.
    changes_input: bool
    #: Of the real result.
    frame_kind: FrameKind


def trace(
    owner: Any,
    method: str | None,
    table: Table,
    keywords: Mapping[str, Any] | None,
    has_default_index: bool,
    reference: Callable[[Any], Any] | None = None,
) -> Trace:
    """Traces `owner.method(X)`, or `owner(X, **keywords)` if `method` is None, and checks it against the real code.

    If the code only restates another function, `reference` is that function, and the check calls it instead.
    """
    cells = {input_of(column): column for column in table.columns}
    session = Session(
        has_default_index=has_default_index,
        is_our_formula=isinstance(owner, partial) and is_formula_module(getattr(owner.func, "__module__", None)),
        known_labels=lambda: _strings_in([owner, keywords, *_frame_values()]),
        example_rows={
            leaf: np.resize(sample_of(each)[:_N_EXAMPLE_ROWS], _N_EXAMPLE_ROWS) for leaf, each in cells.items()
        },
    )
    spellings = [
        each.source.missing_text
        for each in table.columns
        if each.is_text and each.source.has_missing and each.is_unchanged
    ]
    session.is_missing_text_known, session.missing_text = bool(spellings), None if None in spellings else np.nan
    if table.is_polars_or_arrow:
        session.frame_kind, session.is_missing_text_known, session.missing_text = table.frame_kind, True, None
    try:
        with running(session):
            return _trace(owner, method, table, dict(keywords or {}), reference)
    except Refusal as refusal:
        is_polars = session.frame_kind is FrameKind.POLARS and reference is None
        hint = " The code gets polars data, which is traced only after `to_pandas()`." * is_polars
        raise UnsupportedModelError(f"{refusal}{hint}") from refusal.__context__


def _trace(
    owner: Any, method: str | None, table: Table, keywords: dict[str, Any], reference: Callable[[Any], Any] | None
) -> Trace:
    session, cells = current(), [cell_of_column(each) for each in table.columns]
    place, original, arguments = _place_of(owner, method), proxy_of(table, cells), []

    given_kind = session.frame_kind

    def run() -> Any:
        session.stand_ins.clear()
        session.frame_kind = given_kind
        arguments.append(proxy_of(table, cells))
        function = stand_in(owner) if method is None else getattr(stand_in(owner), method)
        return _as_result(function(arguments[-1], **stand_in(keywords)), place)

    try:
        result = explore(run, join_results)
    except ExportError:  # a formula refuses a setting of its step
        raise
    except Exception as error:  # the user's code can raise anything
        problem = f"the code fails on traced data, with {type(error).__name__}: {short_message(error).rstrip('.')}"
        refuse(
            problem,
            f"Check that the sample has the columns and dtypes of training. If so: {GENERAL_FIX}",
            place_of_error(error) or place,
        )
    if session.unused_formatted:
        refuse("a value is formatted into a string that is not the result", "Build the text with `+` and `str`.", place)
    passed_on = {cell.expr for cell in cells}
    require_usable(expr for expr in exprs_of(result.cells_) if expr not in passed_on)
    conditions = [*session.raises, *session.changes_batch]
    leaves = {input_of(column): cell for column, cell in zip(table.columns, cells, strict=True)}
    examples = find_examples(leaves, [*exprs_of(result.cells_), *conditions], session.date_texts)
    twin = disposable_copy(owner)
    function = reference or partial(twin if method is None else _without_set_output(getattr(twin, method)), **keywords)
    kinds = []

    def run_real(X: Any) -> Any:
        output = function(as_kind(X, table.frame_kind))
        kinds.append(frame_kind(output))
        return as_pandas(output)

    check = Check(session, run_real, original, result, examples, place)
    output = check.require_same()
    session.warning_signs.update(check.signs_of_none())
    changes_input = any(_is_changed(original, each) for each in arguments)
    result = _with_real_dtypes(result, output)
    return Trace(
        result, examples, session.raises, list(session.changes_batch), session.warning_signs, changes_input, kinds[0]
    )


def _as_result(value: Any, place: str) -> Proxy:
    if is_row_list(value := real(value)):
        value = as_array(value)
    if not isinstance(value, Frame | Series | Array):
        refuse(f"the code returns a {type(value).__name__} that does not come from its input row by row", place=place)
    if value.rows_.mask is not TRUE:
        refuse(f"a mask {DROPS_ROWS[0]}", DROPS_ROWS[1], value.rows_.place)
    if isinstance(value, Array) and (value.axis_ or value.slots_.ndim > 2):
        refuse("the result does not have one row for each row of the input", "Transpose or reshape it.", place)
    return value


def _with_real_dtypes(result: Proxy, output: Any) -> Proxy:
    """Whether a column is categorical decides how a booster reads it, so the real result has the last word on that."""

    def corrected(cell: Cell, column: pd.Series) -> Cell:
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        if is_categorical == cell.is_categorical:
            return cell
        return replace(cell, dtype=pd.CategoricalDtype() if is_categorical else column.dtype)

    return result.with_cells_(list(map(corrected, result.cells_, series_of(output))))


def _is_changed(before: Proxy, after: Proxy) -> bool:
    count = len(before.cells_)
    return exprs_of(before.cells_) != exprs_of(after.cells_[:count])


def _without_set_output(method: Any) -> Any:
    return (
        MethodType(without_set_output(method.__func__), method.__self__) if isinstance(method, MethodType) else method
    )


def _place_of(owner: Any, method: str | None) -> str:
    owner = owner.func if isinstance(owner, partial) else owner
    code = getattr(without_set_output(getattr(type(owner), method) if method else owner), "__code__", None)
    return describe_place(code.co_filename, code.co_firstlineno) if code else ""


def _frame_values() -> Iterator[Any]:
    for frame in traced_frames():
        yield from (*frame.f_locals.values(), *frame.f_globals.values())
        yield from (code.co_consts for code in code_objects(frame.f_code))


def _strings_in(values: Iterable[Any]) -> list[str]:
    return list(dict.fromkeys(each for each in _reachable(values) if isinstance(each, str)))


def _reachable(values: Iterable[Any], depth: int = 4) -> Iterator[Any]:
    """Through containers and the attributes of the user's objects."""
    for value in values:
        value = value.real_ if isinstance(value, StandIn) else value
        yield value
        if isinstance(value, Proxy) or not depth:
            continue
        if isinstance(value, dict):
            yield from _reachable([*value, *value.values()], depth - 1)
        elif isinstance(value, list | tuple | pd.Index) or (isinstance(value, np.ndarray) and value.dtype.kind in "OU"):
            yield from _reachable(np.ravel(value).tolist() if isinstance(value, np.ndarray) else value, depth - 1)
        elif isinstance(value, set | frozenset):
            yield from sorted(value, key=repr)
        elif is_own_class(type(value)):
            yield from _reachable(getattr(value, "__dict__", {}).values(), depth - 1)
