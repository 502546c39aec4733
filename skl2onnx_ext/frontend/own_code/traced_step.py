"""Traces a step of the user's own code, and turns the result into a table of ordinary columns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ...errors import OptionError, UnsupportedModelError
from ...ir.conditions import assuming
from ...ir.expressions.expr import FALSE, TRUE, Expr, evaluate, in_order, inputs_of, substitute, where
from ...ir.expressions.operations import OPERATIONS
from ...ir.missing_text import EMPTY_TEXT, NAN_TEXT, NONE_TEXT, respelled
from ...ir.table import Column, Container, Table, TracedText
from ...lowering.features.computed_columns import ColumnMaker
from ...program.estimator_tree import EstimatorNode
from ...program.parts import InnerCall, TracedCode
from ...program.predictions import Prediction
from ...tracing.cells import Cell
from ...tracing.estimator_calls import EstimatorCall
from ...tracing.inputs import cell_of_column, sample_of
from ...tracing.proxies import Array as ArrayProxy
from ...tracing.proxies import Frame, Proxy, Series, SparseMatrix
from ...tracing.real_data import exprs_of
from ...tracing.trace import Trace, trace
from ...utils.arrays import F64, OBJECT, Array
from ...utils.class_names import isinstance_by_name
from ..context import Context
from .inner_estimators import emit_call


@dataclass(eq=False)
class TracedStep:
    context: Context
    table: Table
    #: By the estimator and its input.
    predictions: dict[Any, Prediction] = field(default_factory=dict)
    #: Of the last run.
    result: Proxy | None = None
    #: For each result of an estimator: an input expression for the column that the estimator's converter gave.
    _results: dict[Expr, Expr] = field(default_factory=dict)
    #: The reverse.
    _traced: dict[Expr, Expr] = field(default_factory=dict)
    #: See `TracedCode.columns`.
    _made: dict[Column, list[Column]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        widest = self.context.precision.working_dtype(F64)
        self._maker = ColumnMaker(self.table.columns[0], widest, self.context.node.label, self._sample_of)
        self._inputs = {cell_of_column(column).expr: column for column in self.table.columns}

    def run(
        self,
        owner: Any,
        method: str | None,
        keywords: Mapping[str, Any] | None = None,
        reference: Callable[[Any], Any] | None = None,
    ) -> Table:
        """See `trace` for the arguments."""
        context = self.context
        traced = trace(owner, method, self.table, keywords, context.has_default_index, reference)
        if traced.changes_input and reference is None:
            _require_private_input(context.node)
        return self.emit(traced)

    def emit(self, traced: Trace, has_jumps: bool = False) -> Table:
        context, self.result = self.context, traced.result
        exprs = in_order(expr for cell in traced.result.cells_ for expr in (cell.expr, cell.missing))
        # A threshold in the code magnifies an estimator's rounding error, as a split of a tree does.
        has_jumps |= any(each.operands and OPERATIONS[each.op].has_jumps for each in exprs)
        raises, unreadable = _simplified(traced.raises), _simplified(traced.unreadable)
        calls = _calls_in([*exprs, *raises, *unreadable])
        for call in _calls_in([*(each.is_reached for each in calls), *(each.results[0] for each in calls)]):
            argument = replace(self._table_of(call.argument, traced), frame_kind=call.frame_kind)
            (is_reached,) = substitute([assuming(call.is_reached, raises)], self._results)
            is_reached = TRUE if _calls_in([is_reached]) else is_reached  # two calls, each behind the other on one path
            inner = replace(context.upstream_of_trees(has_jumps), is_reached=context.is_reached & is_reached)
            leaves = emit_call(inner, call, argument, self.predictions)
            self._results.update(zip(call.results, leaves, strict=True))
            self._traced.update(zip(leaves, call.results, strict=True))
        result = self._table_of(traced.result, traced)
        examples = {leaf.parameter: each for leaf, each in traced.examples.items()}
        date_uses = {leaf.parameter: use for leaf, use in traced.date_uses.items()}
        inner_calls = [InnerCall(e.estimator, e.method, exprs_of(e.argument.cells_), e.data) for e in calls]
        code = TracedCode(examples, dict(self._made), traced.changes_batch, date_uses, inner_calls)
        context.parts.traced_code.append(code)
        context.parts.traced_results.setdefault(context.node, []).extend(each.expr for each in traced.result.cells_)
        for causes in (raises, unreadable):
            for condition, cause in zip(substitute(list(causes), self._results), causes.values(), strict=True):
                context.reject(condition, cause, is_unreadable=causes is unreadable)
        return replace(result, frame_kind=traced.frame_kind)

    def _table_of(self, proxy: Proxy, traced: Trace) -> Table:
        labels = proxy.labels_ if isinstance(proxy, Frame) else [proxy.name] if isinstance(proxy, Series) else None
        names = [str(each) for each in labels or range(len(proxy.cells_))]
        columns = [self._column_of(cell, name, traced) for cell, name in zip(proxy.cells_, names, strict=True)]
        if isinstance(proxy, ArrayProxy):
            is_objects = any(cell.dtype == OBJECT or cell.is_text for cell in proxy.cells_)
            table = Table(columns, is_object_array=is_objects, is_vector=proxy.slots_.ndim == 1)
            return table.sparse() if isinstance(proxy, SparseMatrix) else table
        are_text = all(isinstance(each, str) for each in labels or ())
        has_names = isinstance(proxy, Frame) and are_text and len(set(names)) == len(names)
        return Table(
            columns, Container.FRAME, names if has_names else None, labels=labels, is_vector=isinstance(proxy, Series)
        )

    def _column_of(self, cell: Cell, name: str, traced: Trace) -> Column:
        original = self._inputs.get(cell.expr)
        if original is not None and cell.missing is cell_of_column(original).missing:
            if cell.dtype is cell_of_column(original).dtype:
                return original
            column, inputs = original, list[Column]()
            if column.is_text and cell.dtype != OBJECT:  # pandas' own dtypes have one missing value
                column = respelled(column, {NONE_TEXT: NAN_TEXT})
        else:
            column, inputs = self._computed_column(cell, name, traced)
        self._made[column] = inputs
        return _with_dtype(column, cell)

    def _computed_column(self, cell: Cell, name: str, traced: Trace) -> tuple[Column, list[Column]]:
        """With the columns that go into it."""
        expr = cell.expr
        if cell.is_text and _may_be_empty(cell):
            expr = where(expr.equals("") & ~cell.missing, EMPTY_TEXT, expr)
        for condition, text in traced.missing_spellings.get(cell.expr, {}).items():
            expr = where(cell.missing & condition, text, expr)
        (emitted,) = substitute([expr], self._results)
        inputs = [each.parameter for each in inputs_of([emitted])]
        dates = [each for each in inputs if each.unsupported_dtype]
        if dates and self.context.precision.float32_only:
            raise OptionError(f"a float cannot hold the dates of column {dates[0].name!r}. Use precision='auto'.")
        column = self._maker.column(emitted, name, may_fold=not cell.is_temporal)
        if cell.is_temporal:
            held = "dates" if cell.dtype.kind == "M" else "durations"
            return replace(column, source=replace(column.source, unsupported_dtype=held)), inputs
        if not cell.is_text:
            return column, inputs
        earlier = [each.notes.traced_text for each in inputs if each.notes.traced_text]
        signs = [traced.warning_signs[each] for each in in_order([expr]) if each in traced.warning_signs]
        signs += [sign for text in earlier for sign in text.warning_signs]
        intervals = [each for text in earlier for each in text.intervals]
        if cell.is_categorical and isinstance(cell.dtype.categories, pd.IntervalIndex):
            intervals += list(cell.dtype.categories)
        traced_text = TracedText(tuple(dict.fromkeys(signs)), tuple(intervals))
        return column.noting(traced_text=traced_text), inputs

    def _sample_of(self, emitted: Expr, n_rows: int | None) -> Array:
        """Where it depends on an estimator's result, that estimator itself gives the values."""
        (expr,) = substitute([emitted], self._traced)
        given = {each: sample_of(each.parameter, n_rows) for each in inputs_of([expr])}
        count = max(map(len, given.values()))
        return evaluate([expr], {each: np.resize(values, count) for each, values in given.items()})[0]


def _calls_in(exprs: Iterable[Expr]) -> list[EstimatorCall]:
    return [each.parameter for each in in_order(exprs) if each.op == "call"]


def _simplified(raises: Mapping[Expr, str]) -> dict[Expr, str]:
    """Code that follows a check runs only if that passes, which later conditions need not repeat.

    One that cannot be traced belongs to a value that the result does not use. It is left to the export's check.
    """
    result: dict[Expr, str] = {}
    for condition, cause in raises.items():
        if not any(each.op == "refused" for each in in_order([condition])):
            result.setdefault(assuming(condition, result), cause)
    result.pop(FALSE, None)
    return result


def _with_dtype(column: Column, cell: Cell) -> Column:
    """A categorical whose categories depend on the batch keeps those of the input, if it had any."""
    if cell.dtype.kind not in "mM" and isinstance(cell.dtype, np.dtype):
        return replace(column, categories=None, is_extension_dtype=cell.dtype.kind in "OU", pandas_dtype=None)
    categories = None
    if cell.is_categorical:
        categories = list(column.categories or () if cell.dtype.categories is None else cell.dtype.categories)
    return replace(column, categories=categories, is_extension_dtype=True, pandas_dtype=cell.dtype)


def _may_be_empty(cell: Cell) -> bool:
    """Whether the text can be empty without being missing. The answer errs towards True."""
    choices = {cell.expr: None}
    for each in in_order([cell.expr])[::-1]:
        if each in choices and each.op == "where":
            choices.update(dict.fromkeys(each.operands[1:]))

    def is_safe(text: Expr) -> bool:
        if text.op == "lookup":
            _, values, default = text.parameter
            return all(values) and (bool(default) or cell.missing is not FALSE)
        return text.op in ("where", "result", "to_text") or (text.is_constant and bool(text.parameter))

    return not all(map(is_safe, choices))


def _require_private_input(node: EstimatorNode) -> None:
    """The members of a FeatureUnion all get the same object."""
    if (parent := node.parent) is None:
        return
    if isinstance_by_name(parent.model, "sklearn.Pipeline") and node is parent.children[0]:
        _require_private_input(parent)
    elif isinstance_by_name(parent.model, "sklearn.FeatureUnion") and node is not parent.children[-1]:
        raise UnsupportedModelError(
            "it writes into its input, and so changes what the later members of its FeatureUnion get. "
            "Start it with `X = X.copy()`, and refit."
        )
