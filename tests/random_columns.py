"""Hypothesis strategies for chains of column operations, which stand for the steps ahead of the trees."""

from functools import reduce

import numpy as np
from hypothesis import strategies as st

from skl2onnx_ext.ir.column_ops import Binarize, Cast, Function, Lookup, NearZeroIsMissing, Replace, Scale
from skl2onnx_ext.utils.arrays import F32

OPERATIONS = [
    Scale(0.1),
    Scale(-3.0),
    Cast(F32),
    Function(np.abs),
    Function(np.floor),
    Function(np.sqrt),
    Function(np.log1p),
    Function(np.clip, {"a_min": -1, "a_max": 2}),
    Replace(np.nan, 1.0),
    Replace(2.0, np.nan),
    NearZeroIsMissing(0.5),
    Binarize(1.0, missing=True),
    Lookup({1.0: 3.0, 2.0: 0.0, 4.0: np.nan}, default=1.0, missing=2.0),
    Lookup({3.0: 1.0}, default=0.0, missing=0.0),
]

operation_chains = st.lists(st.sampled_from(OPERATIONS), max_size=3)


def with_operations(column, operations):
    return reduce(lambda column, op: column.then(op), operations, column)
