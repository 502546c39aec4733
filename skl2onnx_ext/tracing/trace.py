"""`trace`: from a user's function and its input table to an expression for each column of its result."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from types import MethodType
from typing import Any

import numpy as np
import pandas as pd

from ..errors import ExportError, UnsupportedModelError, short_message
from ..ir.conditions import input_of
from ..ir.date_use import DateUse
from ..ir.expressions.expr import TRUE, Expr, in_order
from ..ir.table import Table
from ..probing.data import series_of
from ..probing.values import Examples
from ..registry.own_code import disposable_copy, is_formula_module
from ..utils.class_names import without_set_output
from ..utils.frames import FrameKind, as_kind, as_pandas, frame_kind
from . import rules  # noqa: F401
from .broadcasting import as_array, is_row_list, join_results
from .cells import Cell
from .check import Check, Run
from .cross_row import DROPS_ROWS
from .examples import find_examples
from .hooks import QUOTED_ERROR
from .inputs import cell_of_column, proxy_of, sample_of
from .missing_spellings import MissingSpellings, signs_of_none
from .paths import explore, is_raised_by_code
from .proxies import Array, Frame, Proxy, Series
from .real_data import exprs_of
from .rebinding import stand_in, strings_in_reach
from .registry import call, real
from .session import (
    GENERAL_FIX,
    Refusal,
    Session,
    current,
    describe_place,
    note_used,
    place_of_error,
    refuse,
    require_usable,
    running,
)
from .zones import note_passed_on

_N_EXAMPLE_ROWS = 3


@dataclass(frozen=True, eq=False)
class Trace:
    #: A frame, series or array whose cells are expressions of the input columns.
    result: Proxy
    #: By input expression.
    examples: Mapping[Expr, Examples]
    #: See `Session`.
    raises: Mapping[Expr, str]
    unreadable: Mapping[Expr, str]
    date_uses: Mapping[Expr, DateUse]
    changes_batch: Sequence[Expr]
    warning_signs: Mapping[Expr, tuple[str, str]]
    #: See `MissingSpellings.results`.
    missing_spellings: Mapping[Expr, Mapping[Expr, str]]
    #: The code has changed or removed a column of the data that it was given.
    changes_input: bool = False
    #: Of the real result.
    frame_kind: FrameKind = FrameKind.PANDAS


def trace(
    owner: Any,
    method: str | None,
    table: Table,
    keywords: Mapping[str, Any] | None,
    has_default_index: bool,
    reference: Run | None = None,
) -> Trace:
    """Traces `owner.method(X)`, or `owner(X, **keywords)` if `method` is None, and checks it against the real code.

    If the code only restates another function, `reference` is that function, and the check calls it instead.
    """
    session = new_session(table, has_default_index, lambda: strings_in_reach(owner, keywords))
    session.is_our_formula = isinstance(owner, partial) and is_formula_module(getattr(owner.func, "__module__", None))
    try:
        with running(session):
            return _trace(session, owner, method, table, dict(keywords or {}), reference)
    except Refusal as refusal:
        is_polars = session.frame_kind is FrameKind.POLARS and reference is None
        hint = " The code gets polars data, which is traced only after `to_pandas()`." * is_polars
        raise UnsupportedModelError(f"{refusal}{hint}") from refusal.__context__


def new_session(table: Table, has_default_index: bool, known_labels: Callable[[], Iterable[str]]) -> Session:
    first_rows = {input_of(column): sample_of(column)[:_N_EXAMPLE_ROWS] for column in table.columns}
    session = Session(
        has_default_index=has_default_index,
        known_labels=known_labels,
        example_rows={leaf: np.resize(values, _N_EXAMPLE_ROWS) for leaf, values in first_rows.items()},
    )
    texts = [each.source for each in table.columns if each.is_text and each.is_unchanged]
    spellings = [source.missing_text for source in texts if source.has_missing]
    session.is_missing_text_known, session.missing_text = bool(spellings), None if None in spellings else np.nan
    if table.is_polars_or_arrow:
        session.frame_kind, session.is_missing_text_known, session.missing_text = table.frame_kind, True, None
    return session


@contextmanager
def errors_refused(place: str) -> Iterator[None]:
    try:
        yield
    except ExportError:  # a formula refuses a setting of its step
        raise
    except Exception as error:  # the user's code can raise anything
        while error.__context__ is not None and is_raised_by_code(error):
            error = error.__context__  # type: ignore[assignment]
        fix = f"Check that the sample has the columns and dtypes of training. If so: {GENERAL_FIX}"
        refuse(failure_on_traced_data(error), fix, place_of_error(error) or place)


def failure_on_traced_data(error: BaseException) -> str:
    message = short_message(error).replace(QUOTED_ERROR, "").rstrip(".")
    return f"the code fails on traced data, with {type(error).__name__}: {message}"


def _trace(
    session: Session, owner: Any, method: str | None, table: Table, keywords: dict[str, Any], reference: Run | None
) -> Trace:
    cells = [cell_of_column(each) for each in table.columns]
    place, original, arguments = place_of(owner, method), proxy_of(table, cells), []
    given_kind = session.frame_kind

    def run() -> Any:
        session.stand_ins.clear()
        session.frame_kind = given_kind
        arguments.append(proxy_of(table, cells))
        function = stand_in(owner) if method is None else getattr(stand_in(owner), method)
        return _as_result(function(arguments[-1], **stand_in(keywords)), place)

    with errors_refused(place):
        result = explore(run, join_results)
    twin = disposable_copy(owner)
    code = twin if method is None else getattr(twin, method)
    if method is not None and isinstance(code, MethodType):
        code = MethodType(without_set_output(code.__func__), code.__self__)
    function = reference or partial(code, **keywords)
    kinds = []

    def run_real(X: Any) -> Any:
        output = function(as_kind(X, table.frame_kind))
        kinds.append(frame_kind(output))
        return as_pandas(output)

    found, given = checked(table, original, result, run_real, place), original.cells_
    changes_input = any(exprs_of(each.cells_[: len(given)]) != exprs_of(given) for each in arguments)
    return replace(found, changes_input=changes_input, frame_kind=kinds[0])


def checked(
    table: Table, argument: Proxy, result: Proxy, run: Run, place: str, prepare: Callable[[Check], None] | None = None
) -> Trace:
    """Compares what the code has made of `argument` with the real code. `prepare` may first rule out some rows."""
    session, cells = current(), [cell_of_column(each) for each in table.columns]
    note_used(exprs_of(result.cells_))
    if session.unused_formatted:
        refuse("a formatted string is compared, looked up or dropped", "Build the text with `+` and `str`.", place)
    passed_on = {cell.expr for cell in cells}
    require_usable(expr for expr in exprs_of(result.cells_) if expr not in passed_on)
    calls = [each.parameter for each in in_order(exprs_of(result.cells_)) if each.op == "call"]
    note_passed_on(cell for proxy in (result, *(call.argument for call in calls)) for cell in proxy.cells_)
    conditions = [*session.raises, *session.unreadable, *session.changes_batch]
    conditions += session.branches if session.function else ()
    leaves = {input_of(column): cell for column, cell in zip(table.columns, cells, strict=True)}
    examples = find_examples(leaves, [*exprs_of(result.cells_), *conditions], session.date_texts)
    check = Check(session, run, argument, result, examples, place)
    if prepare:
        prepare(check)
    output = check.require_same()
    session.warning_signs.update(signs_of_none(check))
    spellings = MissingSpellings(check)
    if not table.is_polars_or_arrow and not session.takes_record:
        spellings.compare()
    return Trace(
        result=_with_real_dtypes(result, output),
        examples=examples,
        raises=session.raises,
        unreadable=session.unreadable,
        date_uses=session.date_uses,
        changes_batch=list(session.changes_batch),
        warning_signs=session.warning_signs,
        missing_spellings=spellings.results,
    )


def _as_result(value: Any, place: str) -> Proxy:
    if is_row_list(value := real(value)):
        value = call("pandas.DataFrame", value) if isinstance(value[0], dict) else as_array(value)
    if not isinstance(value, Frame | Series | Array) or value.rows_.is_single:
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


def place_of(owner: Any, method: str | None) -> str:
    while isinstance(owner, partial):
        owner = owner.func
    method = method or (None if hasattr(owner, "__code__") else "__call__")
    code = getattr(without_set_output(getattr(type(owner), method) if method else owner), "__code__", None)
    return describe_place(code.co_filename, code.co_firstlineno) if code else ""
