"""Computes columns in the graph, for functions that need their values and cannot fold them into thresholds."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ...errors import UnsupportedModelError
from ...ir import column_ops as ops
from ...ir.table import Column
from ...onnx_utils.builder import Value
from ...passes.folding.piecewise import tabulate, to_piecewise
from ...utils.arrays import F32, F64, OBJECT, DType, group_by
from ..links import emit_expm1, emit_log1p, emit_sigmoid
from .gather import KeyedTensor, emit_hstack, emit_source_columns, emit_sources, tensor_of
from .lookups import emit_lookups
from .scalers import SCALERS

_OPERATORS = {
    **{"log": "Log", "exp": "Exp", "sqrt": "Sqrt", "absolute": "Abs", "fabs": "Abs", "negative": "Neg"},
    **{"tanh": "Tanh", "sign": "Sign", "floor": "Floor", "ceil": "Ceil", "rint": "Round"},
}
_FORMULAS: dict[str, Callable[[Value], Value]] = {
    "log1p": emit_log1p,
    "log2": lambda x: x.emit("Log") / math.log(2),
    "log10": lambda x: x.emit("Log") / math.log(10),
    "expm1": emit_expm1,
    "exp2": lambda x: x.graph.emit("Pow", 2, x),
    "reciprocal": lambda x: x.graph.emit("Div", 1, x),
    "square": lambda x: x * x,
    "cbrt": lambda x: x.emit("Sign") * x.graph.emit("Pow", x.emit("Abs"), 1 / 3),
    "trunc": lambda x: x.emit("Sign") * x.emit("Abs").emit("Floor"),
    "sinh": lambda x: (emit_expm1(x) - emit_expm1(-x)) * 0.5,
    "arcsinh": lambda x: x.emit("Sign") * emit_log1p(x.emit("Abs") + x * x / ((x * x + 1).emit("Sqrt") + 1)),
    "expit": emit_sigmoid,
    "logit": lambda x: (x / (1 - x)).emit("Log"),
}


def emit_columns(columns: Sequence[Column], dtype: DType) -> Value:
    """The columns as one matrix of `dtype`. If that is float32, no intermediate value is float64.

    A discrete column is tabulated and looked up, which is exact. The others replay their operations, with one set of
    nodes for all columns that went through the same steps.
    """
    distinct, parts = list(dict.fromkeys(columns)), []
    if discrete := [column for column in distinct if any(op.is_discrete for op in column.ops)]:
        functions = to_piecewise([tabulate(column) for column in discrete])
        found = emit_lookups(emit_sources(each.source for each in functions), functions, dtype)
        parts.append(
            KeyedTensor(found.value, {c: found.position[each] for c, each in zip(discrete, functions, strict=True)})
        )
    done = set(discrete)
    for group in group_by((column for column in distinct if column not in done), _op_signature).values():
        sources = [column.source for column in group]
        x = emit_source_columns(emit_sources(sources), sources, _working_dtype(sources[0].dtype, dtype))
        for at_one_position in zip(*(column.ops for column in group), strict=True):
            x = _emit_op(at_one_position, x, dtype)
        parts.append(KeyedTensor.of(x.cast(dtype), group))
    return emit_hstack(parts).take(columns)


def emit_text_column(column: Column) -> Value:
    """A text column. The only operation that keeps text as text is imputation."""
    text = tensor_of(column.source).take([column.source.index])
    for op in column.ops:
        if isinstance(op, ops.Replace):
            text = text.graph.where(
                text.graph.emit_string_codes(text, [op.marker], first=1) > 0, np.array(op.value, OBJECT), text
            )
    return text


def emit_function(function: ops.Function, x: Value) -> Value:
    name = function.function.__name__
    if name == "clip":
        low, high = (function.arguments.get(key, function.arguments.get(f"a_{key}")) for key in ("min", "max"))
        return x.clip(-np.inf if low is None else low, np.inf if high is None else high)
    if name in _OPERATORS:
        return x.emit(_OPERATORS[name])
    if name in _FORMULAS:
        return _FORMULAS[name](x)
    raise UnsupportedModelError(
        f"{name} can be folded into trees, but not computed for another kind of step. "
        "Apply it outside the pipeline, or write a transformer class and register a converter for it."
    )


def _working_dtype(python_dtype: DType, widest: DType) -> DType:
    return F32 if widest == F32 or (python_dtype.kind == "f" and python_dtype != F64) else F64


def _op_signature(column: Column) -> Hashable:
    """Equal for columns that the same nodes can compute at once."""

    def shared(op: ops.Op) -> Hashable:
        if isinstance(op, ops.Replace):
            return "replace", op.marker if op.marker == op.marker else None
        return id(op.step) if isinstance(op, ops.SklearnStep) else op

    return column.source.dtype, tuple(map(shared, column.ops))


def _emit_op(per_column: Sequence[Any], x: Value, widest: DType) -> Value:
    """Applies one operation to each column of `x`. All have the same signature, and differ only in their parameters."""
    op, graph = per_column[0], x.graph
    if isinstance(op, ops.OnStoredEntries):
        return _emit_op([each.op for each in per_column], x, widest)
    if isinstance(op, ops.Cast):
        if op.dtype.kind in "iu" or op.dtype == np.float16:
            x = x.cast(op.dtype)
        return x.cast(_working_dtype(op.dtype, widest))
    if isinstance(op, ops.Replace):
        hit = x.equal(op.marker) if op.marker == op.marker else x.emit("IsNaN")
        return graph.where(hit, np.array([each.value for each in per_column], F64), x)
    if isinstance(op, ops.SklearnStep):
        y = SCALERS[op.class_name].emit_transform(op.step, x, [each.index for each in per_column])
        return graph.where(x.equal(0), x, y) if op.is_sparse else y
    if isinstance(op, ops.Function):
        return emit_function(op, x)
    if isinstance(op, ops.Scale):
        return x * op.factor
    if isinstance(op, ops.Sparsify | ops.MayStoreZeros | ops.AbsentIsMissing):  # a linear booster takes missing as zero
        return x
    raise UnsupportedModelError(f"{type(op).__name__} cannot be computed in the graph. Refit without that setting.")
