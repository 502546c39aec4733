"""OpenVINO reads a subnormal constant as zero, and `x < 0` is `x <=` the first subnormal below it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...ir.forest import Splits
from ...onnx_utils.builder import Value

_SCALE = 2.0**100


def emit_subnormal_workaround(x: Value, tests: Splits) -> tuple[Value, Splits]:
    """Such tests read a magnified copy of their column. A power of two changes no comparison, even by overflow."""
    is_tiny = (tests.threshold != 0) & (np.abs(tests.threshold) < np.finfo(x.dtype).tiny)
    if not is_tiny.any():
        return x, tests
    threshold = tests.threshold * np.where(is_tiny, _SCALE, 1)
    return x.graph.concat([x, x * _SCALE]), replace(
        tests, feature=tests.feature + x.width * is_tiny, threshold=threshold
    )
