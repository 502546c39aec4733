"""Finds where values lie among sorted cuts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...onnx_utils.builder import Value
from ...utils.arrays import I32, Array, astype_quiet


def emit_count_below(x: Value, cuts: Sequence[Array]) -> Value:
    """For each column of `x`, how many of its sorted cuts fail `x <= cut`. NaN fails all, padding included."""
    span = 1 << max(1, *(len(each) for each in cuts)).bit_length()
    falling = np.full((span - 1, len(cuts)), np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).max, x.dtype)
    for column, own in zip(falling[::-1].T, cuts, strict=True):
        column[: len(own)] = astype_quiet(own, x.dtype)
    step = span // 2
    passed = (x <= falling[step - 1]).cast(I32)
    while step := step // 2:  # each round finds one more bit of how many cuts pass
        cut = x.graph.constant(falling[step - 1 :: 2 * step]).elements(passed, axis=0)
        passed = passed + passed + (x <= cut).cast(I32)
    return span - 1 - passed


def emit_bin_index(x: Value, cuts: Sequence[Array]) -> Value:
    """For floats: a cell up to each cut, one above them all, and one for NaN."""
    count = emit_count_below(x, [np.append(astype_quiet(own, x.dtype), np.inf) for own in cuts])
    return x.graph.op("Min", count, [len(own) + 1 for own in cuts])
