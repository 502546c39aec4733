"""Finds the bins of values among sorted cuts, by a binary search unrolled into tensor operators."""

from collections.abc import Sequence

import numpy as np

from ...onnx_utils.builder import Value
from ...utils.arrays import I32, Array, astype_quiet


def emit_count_below(x: Value, cuts: Sequence[Array]) -> Value:
    """For each element of `x`, the number of its column's sorted cuts that fail `x <= cut`.

    The cuts are padded with the highest value to `2**k - 1` rows and stored in descending order. Each of k rounds then
    finds one more bit of the number that pass. NaN passes none, so its count includes the padding.
    """
    span = 1 << max(1, *(len(each) for each in cuts)).bit_length()
    descending = np.full((span - 1, len(cuts)), np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).max, x.dtype)
    for column, column_cuts in zip(descending[::-1].T, cuts, strict=True):
        column[: len(column_cuts)] = astype_quiet(column_cuts, x.dtype)
    stride = span // 2
    passed = (x <= descending[stride - 1]).cast(I32)
    while stride := stride // 2:
        cut = x.graph.constant(descending[stride - 1 :: 2 * stride]).gather_elements(passed, axis=0)
        passed = passed + passed + (x <= cut).cast(I32)
    return span - 1 - passed


def emit_bin_index(x: Value, cuts: Sequence[Array]) -> Value:
    """For floats. There is a bin up to each cut, one above them all, and a last one for NaN."""
    count = emit_count_below(x, [np.append(astype_quiet(each, x.dtype), np.inf) for each in cuts])
    return x.graph.emit("Min", count, [len(each) + 1 for each in cuts])
