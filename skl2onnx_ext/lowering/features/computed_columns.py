"""Turns expressions into ordinary columns, and leaves as much of each as possible for the trees to fold."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain
from typing import cast

import numpy as np

from ...errors import ExportError
from ...ir.categories import known_values
from ...ir.conditions import input_of
from ...ir.expressions.expr import Expr, evaluate, in_order, inputs_of, node
from ...ir.expressions.formula import Formula
from ...ir.expressions.stacking import shapes_of
from ...ir.table import Column, Source
from ...onnx_utils.builder import Value
from ...passes.folding.formulas import FormulaFinder
from ...utils.arrays import F32, OBJECT, Array, DType, group_by
from .expressions.codes import emit_codes
from .gather import DeferredText, KeyedTensor, Stackable, tensor_of
from .materialize import emitter_for

#: One node each, without the constants that onnxruntime is slow to broadcast over a single column.
_CHEAP = ("add", "subtract", "multiply", "divide", "negative", "absolute", "sqrt", "exp", "log")


@dataclass(frozen=True, eq=False)
class ComputedText(DeferredText):
    expr: Expr
    maker: ColumnMaker
    dtype: DType = OBJECT
    width: int = 1

    def emit_text(self) -> Value:
        return self._named_in_errors(lambda: emitter_for(self.maker.graph, self.maker.widest).emit(self.expr))

    def emit_codes(self, keys: Sequence[str]) -> Value:
        emitter = emitter_for(self.maker.graph, self.maker.widest)
        return self._named_in_errors(lambda: emit_codes(emitter, self.expr, keys))

    def _named_in_errors(self, emit: Callable[[], Value]) -> Value:
        """A later step asks for the nodes, but a fault lies with the step that made the text."""
        try:
            return emit()
        except ExportError as error:
            error.step = error.step or self.maker.step
            raise


@dataclass(frozen=True, eq=False, kw_only=True)
class ComputedNumbers(Stackable):
    expr: Expr
    #: See `ColumnMaker.widest`.
    widest: DType

    @staticmethod
    def emit_stacks(sources: Sequence[Source]) -> list[KeyedTensor]:
        tensors = {source: cast(ComputedNumbers, source.tensor) for source in sources}
        shapes = dict(zip(sources, shapes_of([each.expr for each in tensors.values()]), strict=True))
        stacks = []
        for group in group_by(sources, lambda source: (shapes[source], tensors[source].widest)).values():
            first, exprs = tensors[group[0]], tuple(tensors[source].expr for source in group)
            if len(set(exprs)) > 1 and not _is_faster_alone(first.expr):
                matrix = emitter_for(first.graph, first.widest).emit_stack(exprs)
                stacks.append(KeyedTensor.of(matrix.cast(first.dtype), group))
        return stacks


def _is_faster_alone(expr: Expr) -> bool:
    """As for `a / b` on a frame: copying separate tensors into matrices costs more than such operations on them."""
    return all(
        not each.parameter.ops and each.parameter.source.tensor.width == 1 if each.op == "input" else each.op in _CHEAP
        for each in in_order([expr])
    )


def _for_known_texts(expr: Expr) -> Array | None:
    """What text that is made from one column of text becomes for its categories, which the sample may not show."""
    leaf, *others = inputs_of([expr])
    if others or not (expr.is_text and leaf.is_text and (known := known_values(leaf.parameter))):
        return None
    return evaluate([expr], {leaf: np.array(known, OBJECT)})[0]


def with_function(column: Column, function: Callable[[Expr], Expr], widest: DType, step: str) -> Column:
    """The column with any function of numbers applied last. One that cannot be folded gets its nodes."""

    def sample_of(expr: Expr, n_rows: int | None) -> Array | None:
        given = column.source.sample(n_rows)
        return None if given is None else evaluate([expr], {input_of(column): column(given)})[0]

    return ColumnMaker(column, widest, step, sample_of).column(function(input_of(column)), column.name)


@dataclass(eq=False)
class ColumnMaker:
    #: Any column of the step's input, which tells the number of rows.
    like: Column
    #: The dtype in which float64 is computed.
    widest: DType
    #: For errors.
    step: str
    #: Gives an expression's values for some first rows of the sample, as `Source.sample` does.
    sample_of: Callable[[Expr, int | None], Array | None]
    _finder: FormulaFinder = field(default_factory=FormulaFinder)
    _sources: dict[Expr, Column] = field(default_factory=dict)

    def __post_init__(self) -> None:
        tensor = self.like.source.tensor
        self._rows: Value = tensor.maker._rows if isinstance(tensor, ComputedText) else tensor_of(self.like.source)
        self.graph = self._rows.graph
        self._emitter = emitter_for(self.graph, self.widest)

    def column(self, expr: Expr, name: str, may_fold: bool = True) -> Column:
        """`name` serves messages about a new source."""
        if expr.is_constant:
            zeros = self._rows.broadcast_rows(self.graph.constant([[0]], F32))
            source = Source(zeros, 0, F32, name, sample=lambda n_rows: np.zeros(1, F32), derived_from=())
            column = Column(source, F32)
            return column.then(Formula(expr, node("variable", (), F32), (), True), expr.dtype)
        variable, formula = self._finder.split(expr) if may_fold else (expr, None)
        if variable.op == "input" and may_fold:
            column = variable.parameter
        else:
            column = self._sources.get(variable) or self._sources.setdefault(variable, self._computed(variable, name))
        if formula is None:
            return column
        return replace(column, dtype=variable.dtype).then(formula, expr.dtype)

    def _numbers(self, expr: Expr) -> ComputedNumbers:
        value = self._emitter.emit(expr)
        value = value if expr.dtype.kind == "f" else value.cast(expr.dtype)
        return ComputedNumbers(value.graph, value.name, value.dtype, expr=expr, widest=self.widest)

    def _computed(self, expr: Expr, name: str) -> Column:
        sample = cache(partial(self.sample_of, expr))

        def observed() -> list[object]:
            found = [values.tolist() for values in (sample(None), _for_known_texts(expr)) if values is not None]
            return [each for each in dict.fromkeys(chain(*found)) if each == each]

        tensor = ComputedText(expr, self) if expr.is_text else self._numbers(expr)
        source = Source(tensor, 0, tensor.dtype, name, observed, has_missing=expr.is_text, sample=sample)
        return Column(replace(source, derived_from=[each.parameter.source for each in inputs_of([expr])]), tensor.dtype)
