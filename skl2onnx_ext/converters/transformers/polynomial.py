"""PolynomialFeatures. skl2onnx's converter needs a ReduceProd of doubles, which onnxruntime 1.18 lacks."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from ...ir.table import Table
from ...lowering.features.materialize import emit_columns
from ...onnx_utils.builder import Value
from ...readers.sklearn.reader import matched
from ...utils.arrays import F32, F64, I64
from .compose import as_output_of

if TYPE_CHECKING:
    from ..context import Context


def emit_polynomial_features(context: Context, model: Any, table: Table) -> Table:
    graph, table = context.graph, matched(model, table).floats()
    x = emit_columns(table.columns, F64 if table.dtype == F64 and context.dtype == F64 else F32)
    with_ones = graph.op("Pad", x, graph.constant([0, 0, 0, 1], I64), 1, width=x.width + 1)
    factors = np.full((len(model.powers_), max(model.powers_.sum(axis=1).max(), 1)), x.width)
    for own, powers in zip(factors, model.powers_, strict=True):
        own[: powers.sum()] = np.repeat(np.arange(x.width), powers)[::-1]  # in the order that scikit-learn multiplies
    terms = reduce(Value.__mul__, [with_ones.take(columns) for columns in factors.T])
    result = Table.over(terms, "products")
    return result.sparse() if table.is_sparse else as_output_of(model, result)
