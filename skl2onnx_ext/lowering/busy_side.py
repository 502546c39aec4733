"""Turns the splits of a forest so that onnxruntime's kernel, which has one branch for all of them, is predictable.

The side that most rows take goes right. The directions of missing values go too: where they vary, they are a
second unpredictable branch. NaN is replaced by a number that takes the same way.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..arrays import F32, Array
from ..forest import Forest, Tests
from ..passes.mirror import with_busy_side_right
from .graph import Value

#: How many copies of its features a row may need.
COPIES = 8


def turned(x: Value, forest: Forest, tests: Tests) -> tuple[Value, Forest, Tests]:
    graph, stand_ins = x.graph, _stand_ins(tests, x.width)
    forest, tests = with_busy_side_right(forest, tests, x.width, x.dtype)
    left = tests.sending_nan(left=True)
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


def _stand_ins(tests: Tests, width: int) -> Array | None:
    """For each column a number that all its tests treat as they treat NaN, if every column has one."""
    stand_in, left, right = np.full(width, np.inf), tests.sending_nan(left=True), tests.sending_nan(left=False)
    np.minimum.at(stand_in, tests.feature[left], tests.threshold[left])
    return stand_in if (stand_in[tests.feature[right]] > tests.threshold[right]).all() else None


def _filled(x: Value, values: Array) -> Value:
    if x.dtype == F32 and x.graph.allows_ml("Imputer"):  # one quick node in place of two slow ones
        return x.graph.ml_op("Imputer", x, F32, imputed_value_floats=values.tolist(), replaced_value_float=np.nan)
    return x.graph.where(x.apply("IsNaN"), values, x)
