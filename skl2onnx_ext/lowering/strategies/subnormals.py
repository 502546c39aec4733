"""OpenVINO reads a subnormal constant as zero. That matters, because `x < 0` is stored as `x <=` a subnormal."""

from dataclasses import replace

import numpy as np

from ...ir.forest import Splits
from ...onnx_utils.builder import Value

_SCALE = 2.0**100


def emit_subnormal_workaround(x: Value, splits: Splits) -> tuple[Value, Splits]:
    """Such splits read a scaled copy of their column. A power of two changes no comparison, even by overflow."""
    is_tiny = (splits.threshold != 0) & (np.abs(splits.threshold) < np.finfo(x.dtype).tiny)
    if not is_tiny.any():
        return x, splits
    threshold = splits.threshold * np.where(is_tiny, _SCALE, 1)
    feature = splits.feature + x.width * is_tiny
    return x.graph.concat([x, x * _SCALE]), replace(splits, feature=feature, threshold=threshold)
