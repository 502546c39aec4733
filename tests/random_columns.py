"""Hypothesis strategies for chains of column operations, which stand for the steps ahead of the trees."""

import numpy as np
from hypothesis import strategies as st

from skl2onnx_ext.ir.column_ops import Cast, Lookup, Op, Replace
from skl2onnx_ext.ir.expressions.expr import where
from skl2onnx_ext.passes.folding.formulas import floor, with_formula
from skl2onnx_ext.utils.arrays import F32, F64

#: Each is an `Op`, or the function of a formula.
OPERATIONS = [
    lambda x: x * 0.1,
    lambda x: x * -3.0,
    lambda x: (x - 0.0) * 0.0 + 1.0,
    Cast(F32),
    lambda x: x.apply("absolute"),
    floor,
    lambda x: x.apply("sqrt"),
    lambda x: x.apply("log1p"),
    lambda x: x.apply("clip", parameter=(-1, 2)),
    Replace(np.nan, 1.0),
    Replace(2.0, np.nan),
    lambda x: where(x.apply("absolute") <= 0.5, np.nan, x),
    lambda x: (~(x <= 1.0)).cast(F64),
    Lookup({1.0: 3.0, 2.0: 0.0, 4.0: np.nan}, default=1.0, missing=2.0),
    Lookup({3.0: 1.0}, default=0.0, missing=0.0),
]

operation_chains = st.lists(st.sampled_from(OPERATIONS), max_size=3)


def with_operations(column, operations):
    for op in operations:
        column = column.then(op, getattr(op, "dtype", None)) if isinstance(op, Op) else with_formula(column, op)
    return column
