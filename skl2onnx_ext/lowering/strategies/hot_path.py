"""Turns the splits of a forest so that onnxruntime's kernel, which has one branch for all of them, is predictable.

The side that most rows take goes right. The directions of missing values go too: where they vary, they are a
second unpredictable branch. NaN is replaced by a number that takes the same way.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...ir.forest import Forest, Splits
from ...onnx_utils.builder import Graph, Value
from ...passes.flip_splits import flip_to_hot_path
from ...utils.arrays import F32, Array, DType

#: The most copies of its features that a row may need.
MOST_COPIES = 12
_COLUMNS_A_NODE = 400


@dataclass(frozen=True)
class Price:
    #: It takes a single row as long as so many small nodes do.
    nodes: float
    copies: int


def price(graph: Graph, forest: Forest, tests: Splits, width: int, dtype: DType) -> Price:
    copying, is_quick = width // _COLUMNS_A_NODE, _has_imputer(graph, dtype)
    if forest.left_is_hot is None or not flip_to_hot_path(forest, tests, width, dtype)[1].sends_nan(left=True).any():
        return Price(copying + 2, 3)
    if _stand_ins(tests, width) is not None:
        return Price(copying + 3, 4) if is_quick else Price(copying + 5.5, 6)
    return Price(copying + 4, 8) if is_quick else Price(copying + 6.5, MOST_COPIES)


def turned(x: Value, forest: Forest, tests: Splits) -> tuple[Value, Forest, Splits]:
    graph, stand_ins = x.graph, _stand_ins(tests, x.width)
    forest, tests = flip_to_hot_path(forest, tests, x.width, x.dtype)
    left = tests.sends_nan(left=True)
    tests = replace(tests, missing_left=np.zeros_like(left))
    if stand_ins is not None and left.any():
        x = _filled(x, stand_ins)
    both = graph.concat([x, -x])
    if stand_ins is not None or not left.any():
        return both, forest, tests
    # A test that sends NaN left reads a copy of its column in which NaN is the lowest number.
    columns = np.unique(tests.feature[left])
    columns = columns if 4 * len(columns) <= both.width else np.arange(both.width)
    feature = np.where(left, both.width + np.searchsorted(columns, tests.feature), tests.feature)
    return (
        graph.concat([both, _filled(both.take(columns), np.array([-np.inf]))]),
        forest,
        replace(tests, feature=feature),
    )


def _stand_ins(tests: Splits, width: int) -> Array | None:
    """For each column a number that all its tests treat as they treat NaN, if every column has one.

    Zeros come first, because several models can then share the nodes.
    """
    highest, left, right = np.full(width, np.inf), tests.sends_nan(left=True), tests.sends_nan(left=False)
    np.minimum.at(highest, tests.feature[left], tests.threshold[left])
    for stand_in in (np.zeros(width), highest):
        if (stand_in <= highest).all() and (stand_in[tests.feature[right]] > tests.threshold[right]).all():
            return stand_in
    return None


def _has_imputer(graph: Graph, dtype: DType) -> bool:
    return dtype == F32 and graph.allows_ml("Imputer")


def _filled(x: Value, values: Array) -> Value:
    if _has_imputer(x.graph, x.dtype):  # one quick node in place of two slow ones
        return x.graph.emit_ml("Imputer", x, F32, imputed_value_floats=values.tolist(), replaced_value_float=np.nan)
    return x.graph.where(x.apply("IsNaN"), values, x)
