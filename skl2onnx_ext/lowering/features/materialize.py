"""Computes columns in the graph, for functions that need their values and cannot fold them into thresholds."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import UnsupportedModelError
from ...ir import column_ops as ops
from ...ir.categories import map_categories
from ...ir.expressions.expr import Expr
from ...ir.expressions.formula import Formula
from ...ir.missing_text import ESCAPED_NAN, RESERVED, Respell, respelled
from ...ir.table import Column
from ...onnx_utils.builder import Graph, Value
from ...passes.folding.piecewise import EncodedStrings, tabulate, to_piecewise
from ...utils.arrays import F32, F64, I64, OBJECT, DType, group_by
from .expressions.emitter import Emitter
from .gather import KeyedTensor, emit_hstack, emit_source_codes, emit_source_columns, emit_sources, tensor_of
from .lookups import emit_lookups


class EmittingOp(ops.Op, ABC):
    """An operation that brings its own nodes, such as a toolkit's fitted step."""

    @property
    @abstractmethod
    def signature(self) -> Hashable:
        """Equal for operations that can share their nodes."""

    @abstractmethod
    def emit(self, per_column: Sequence[Any], x: Value) -> Value:
        """Applies one operation of this signature to each column of `x`."""


def emit_columns(columns: Sequence[Column], dtype: DType, widest: DType | None = None) -> Value:
    """The columns as one matrix of `dtype`. No intermediate value is wider than `widest`, by default `dtype`.

    A discrete column is tabulated and looked up, which is exact. The others replay their operations, with one set of
    nodes for all columns that went through the same steps.
    """
    distinct, widest, parts = list(dict.fromkeys(columns)), widest or dtype, []
    if discrete := [column for column in distinct if any(op.is_discrete for op in column.ops)]:
        functions = to_piecewise([tabulate(column) for column in discrete])
        found = emit_lookups(emit_sources(each.source for each in functions), functions, dtype)
        position = [found.position[each] for each in functions]
        parts.append(KeyedTensor(found.value, dict(zip(discrete, position, strict=True))))
    done = set(discrete)
    for group in group_by((column for column in distinct if column not in done), _op_signature).values():
        sources = [column.source for column in group]
        read_as = _working_dtype(sources[0].dtype, widest) if group[0].ops else dtype
        x = emit_source_columns(emit_sources(sources), sources, read_as)
        for at_one_position in zip(*(column.ops for column in group), strict=True):
            x = _emit_op(at_one_position, x, widest)
        parts.append(KeyedTensor.of(x.cast(dtype), group))
    return emit_hstack(parts).take(columns)


def emit_text_column(column: Column) -> Value:
    """With the empty string for both missing and empty text."""
    return _emit_exactly(respelled(column, {**dict.fromkeys(RESERVED, ""), ESCAPED_NAN: "nan"}), F64)


def emit_integer_column(column: Column, widest: DType) -> Value:
    return _emit_exactly(column, widest).cast(I64)


def emitter_for(graph: Graph, widest: DType, variable: Value | None = None) -> Emitter:
    """For expressions whose leaves are columns, or else the one `variable`."""

    def emit_leaves(leaves: Sequence[Expr], dtype: DType) -> Value:
        if variable is not None:
            return variable.cast(dtype)
        columns = [each.parameter for each in leaves]
        if len(columns) == 1:
            return _emit_exactly(columns[0], widest).cast(dtype)
        if columns[0].ops:
            return emit_columns(columns, widest).cast(dtype)
        sources = [column.source for column in columns]
        return emit_source_columns(emit_sources(sources), sources, dtype)

    def emit_leaf_codes(leaf: Expr, keys: Sequence[str]) -> Value:
        if variable is not None:
            return graph.emit_string_codes(variable, keys, first=1)
        if not leaf.parameter.ops:
            return emit_source_codes(EncodedStrings(leaf.parameter.source, keys))
        return emit_columns([map_categories(leaf.parameter, keys, range(1, len(keys) + 1), 0)], I64)

    return Emitter(graph, widest, emit_leaves, emit_leaf_codes)


def _emit_exactly(column: Column, widest: DType) -> Value:
    """One column. Unlike `emit_columns`, this does not take an integer input through floats."""
    if not column.ops:
        return tensor_of(column.source).take([column.source.index])
    if not column.is_text:
        return emit_columns([column], widest)
    # Besides a formula, the only operation that gives text is `Respell`.
    op, before = column.ops[-1], replace(column, ops=column.ops[:-1])
    if isinstance(op, Formula):
        x = _emit_exactly(replace(before, dtype=op.variable.dtype), widest)
        return _emit_formulas([op], x, widest)
    text = _emit_exactly(before, widest)
    return _emit_respelled(text, op.new) if isinstance(op, Respell) else text


def _emit_respelled(text: Value, new: Mapping[str, str]) -> Value:
    changed = {old: each for old, each in new.items() if old != each}
    codes = text.graph.emit_string_codes(text, list(changed), first=1)
    return text.graph.where(codes > 0, codes.gather_from(np.array(["", *changed.values()], OBJECT)), text)


def _emit_formulas(formulas: Sequence[Formula], x: Value, widest: DType) -> Value:
    """One for each column of `x`, all of one shape."""
    result = emitter_for(x.graph, widest, x).emit_stack(tuple(each.expr for each in formulas))
    return x.broadcast_rows(result) if formulas[0].expr.is_constant else result


def _working_dtype(python_dtype: DType, widest: DType) -> DType:
    return F32 if widest == F32 or (python_dtype.kind == "f" and python_dtype != F64) else F64


def _op_signature(column: Column) -> Hashable:
    """Equal for columns that the same nodes can compute at once."""

    def shared(op: ops.Op) -> Hashable:
        if isinstance(op, ops.Replace):
            return "replace", op.marker if op.marker == op.marker else None
        if isinstance(op, Formula):
            return column if op.shape is None else op.shape
        if isinstance(op, ops.OnStoredEntries):
            return shared(op.op)
        return op.signature if isinstance(op, EmittingOp) else op

    return column.source.dtype, tuple(map(shared, column.ops))


def _emit_op(per_column: Sequence[Any], x: Value, widest: DType) -> Value:
    """Applies one operation to each column of `x`. All have the same signature, and differ only in their parameters."""
    per_column = [each.op if isinstance(each, ops.OnStoredEntries) else each for each in per_column]
    op, graph = per_column[0], x.graph
    if isinstance(op, ops.Cast):
        if op.dtype.kind in "iu" or op.dtype == np.float16:
            x = x.cast(op.dtype)
        return x.cast(_working_dtype(op.dtype, widest))
    if isinstance(op, ops.Replace):
        hit = x.equal(op.marker) if op.marker == op.marker else x.emit("IsNaN")
        return graph.where(hit, np.array([each.value for each in per_column], F64), x)
    if isinstance(op, EmittingOp):
        return op.emit(per_column, x)
    if isinstance(op, Formula):
        y = _emit_formulas(per_column, x, widest)
        return y.cast(_working_dtype(op.expr.dtype, widest))
    if isinstance(op, ops.Sparsify | ops.AbsentIsMissing):  # a linear booster takes missing as zero
        return x
    if isinstance(op, ops.Opaque):
        raise UnsupportedModelError(
            f"it needs the values that {op.class_name} gives, but only trees can follow a step that is registered "
            "without a `formula`. Register it with one; see docs/extending.md."
        )
    raise UnsupportedModelError(f"{type(op).__name__} cannot be computed in the graph. Refit without that setting.")
