"""OpenVINO reads a subnormal constant as zero, and `x < 0` is `x <=` the first subnormal below it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...ir.forest import Tests
from ...onnx_utils.builder import Value

_LIFT = 2.0**100


def without_subnormals(x: Value, tests: Tests) -> tuple[Value, Tests]:
    """Such tests read a magnified copy of their column. A power of two changes no comparison, even by overflow."""
    is_tiny = (tests.threshold != 0) & (np.abs(tests.threshold) < np.finfo(x.dtype).tiny)
    if not is_tiny.any():
        return x, tests
    threshold = tests.threshold * np.where(is_tiny, _LIFT, 1)
    return x.graph.concat([x, x * _LIFT]), replace(
        tests, feature=tests.feature + x.width * is_tiny, threshold=threshold
    )
