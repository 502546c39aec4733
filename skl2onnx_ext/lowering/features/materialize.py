"""Computes columns in the graph, for whatever needs their values and not only their side of a threshold."""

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
from ..links import emit_log1p, emit_sigmoid
from .gather import KeyedTensor, emit_hstack, emit_source_columns, emit_sources, emit_string_codes
from .lookups import emit_lookups
from .scalers import SCALERS

_OPERATORS = {
    **{"log": "Log", "exp": "Exp", "sqrt": "Sqrt", "absolute": "Abs", "fabs": "Abs", "negative": "Neg"},
    **{"tanh": "Tanh", "sign": "Sign", "floor": "Floor", "ceil": "Ceil", "rint": "Round"},
}
_FORMULAS: dict[str, Callable[[Value], Value]] = {
    "log1p": emit_log1p,
    "log2": lambda x: x.apply("Log") / math.log(2),
    "log10": lambda x: x.apply("Log") / math.log(10),
    "expm1": lambda x: x.apply("Exp") - 1,
    "exp2": lambda x: x.graph.op("Pow", 2, x),
    "reciprocal": lambda x: x.graph.op("Div", 1, x),
    "square": lambda x: x * x,
    "cbrt": lambda x: x.apply("Sign") * x.graph.op("Pow", x.apply("Abs"), 1 / 3),
    "trunc": lambda x: x.apply("Sign") * x.apply("Abs").apply("Floor"),
    "sinh": lambda x: (x.apply("Exp") - (-x).apply("Exp")) * 0.5,
    "arcsinh": lambda x: x.apply("Sign") * emit_log1p(x.apply("Abs") + x * x / ((x * x + 1).apply("Sqrt") + 1)),
    "expit": emit_sigmoid,
    "logit": lambda x: (x / (1 - x)).apply("Log"),
}


def emit_columns(columns: Sequence[Column], dtype: DType) -> Value:
    """The columns side by side as `dtype`. For float, no step on the way is computed in double."""
    distinct, parts = list(dict.fromkeys(columns)), []
    if stepped := [column for column in distinct if any(op.is_discrete for op in column.ops)]:
        steps = to_piecewise([tabulate(column) for column in stepped])
        found = emit_lookups(emit_sources(each.source for each in steps), steps, dtype)
        parts.append(
            KeyedTensor(found.value, {c: found.position[each] for c, each in zip(stepped, steps, strict=True)})
        )
    done = set(stepped)
    for alike in group_by((column for column in distinct if column not in done), _recipe).values():
        sources = [column.source for column in alike]
        x = emit_source_columns(emit_sources(sources), sources, _working_type(sources[0].dtype, dtype))
        for same_place in zip(*(column.ops for column in alike), strict=True):
            x = _applied(same_place, x, dtype)
        parts.append(KeyedTensor.of(x.cast(dtype), alike))
    return emit_hstack(parts).take(columns)


def emit_text_column(column: Column) -> Value:
    """A text column, which can only have been imputed."""
    text = column.source.tensor.take([column.source.index])
    for op in column.ops:
        if isinstance(op, ops.Replace):
            text = text.graph.where(emit_string_codes([op.marker], text, first=1) > 0, np.array(op.value, OBJECT), text)
    return text


def emit_function(function: ops.Function, x: Value) -> Value:
    name = function.function.__name__
    if name == "clip":
        low, high = (function.arguments.get(key, function.arguments.get(f"a_{key}")) for key in ("min", "max"))
        return x.clip(-np.inf if low is None else low, np.inf if high is None else high)
    if name in _OPERATORS:
        return x.apply(_OPERATORS[name])
    if name in _FORMULAS:
        return _FORMULAS[name](x)
    raise UnsupportedModelError(
        f"{name} can be folded into trees, but not computed for another kind of step. "
        "Apply it outside the pipeline, or register a converter for a transformer of your own."
    )


def _working_type(python: DType, widest: DType) -> DType:
    return F32 if widest == F32 or (python.kind == "f" and python != F64) else F64


def _recipe(column: Column) -> Hashable:
    """Equal for columns that the same nodes can compute at once."""

    def shared(op: ops.Op) -> Hashable:
        if isinstance(op, ops.Replace):
            return "replace", op.marker if op.marker == op.marker else None
        return id(op.step) if isinstance(op, ops.SklearnStep) else op

    return column.source.dtype, tuple(map(shared, column.ops))


def _applied(each: Sequence[Any], x: Value, widest: DType) -> Value:
    op, graph = each[0], x.graph
    if isinstance(op, ops.Cast):
        if op.dtype.kind in "iu" or op.dtype == np.float16:
            x = x.cast(op.dtype)
        return x.cast(_working_type(op.dtype, widest))
    if isinstance(op, ops.Replace):
        hit = x.equal(op.marker) if op.marker == op.marker else x.apply("IsNaN")
        return graph.where(hit, np.array([own.value for own in each], F64), x)
    if isinstance(op, ops.SklearnStep):
        y = SCALERS[op.kind][0](op.step, x, [own.index for own in each])
        return graph.where(x.equal(0), x, y) if op.is_sparse else y
    if isinstance(op, ops.Function):
        return emit_function(op, x)
    if isinstance(op, ops.Scale):
        return x * op.factor
    if isinstance(op, ops.Sparsify | ops.AbsentIsMissing):  # only gblinear gets here, to which missing is zero
        return x
    raise UnsupportedModelError(f"{type(op).__name__} cannot be computed in the graph. Refit without that setting.")
