"""A forest by its leaf masks, for batches. Its cost does not grow with the levels and sets that the trees ask about."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from ...onnx_utils.builder import Graph, Target, Value
from ...passes.folding.fold import Folded
from ...passes.quickscorer.bins import Binning, CategoryBins, NumericBins
from ...passes.quickscorer.bitmasks import BITS_PER_WORD, Bitmasks
from ...utils.arrays import I32, I64, Array, DType, offsets
from ..features.binary_search import emit_bin_index
from ..features.feature_matrix import emit_feature_matrix
from ..features.gather import KeyedTensor
from ..features.lookups import emit_lookups
from .traversal import emit_sum_by_output

_OPSET_OF_BITWISE_AND = 18
_RARE_OPERATORS = ("BitwiseAnd", "BitShift", "Mod", "CumSum", "ScatterElements", "ConstantOfShape")
#: The smallest number by which zero and the bits of a lane all leave different remainders.
_DIVISOR = 37
_U64 = np.dtype(np.uint64)


def is_allowed(target: Target) -> bool:
    return target.opset >= _OPSET_OF_BITWISE_AND and all(map(target.allows, _RARE_OPERATORS))


def size_of(leaves: Bitmasks) -> int:
    """About how many bytes they take in the file."""
    return 5 * int(np.count_nonzero(np.diff(leaves.masks))) + 4 * leaves.values.size


def by_masks(
    matrices: Sequence[KeyedTensor],
    folded: Folded,
    axes: Sequence[Binning],
    leaves: Bitmasks,
    outputs: int,
    dtype: DType,
) -> Value:
    graph = matrices[0].value.graph
    cells = (_cells(matrices, folded, axes) + offsets([axis.size for axis in axes])).transpose()
    table = _two_lanes_a_word(graph, leaves.masks)
    of_axes = (graph.op("Gather", table, graph.op("Gather", cells, i)) for i in range(len(axes)))
    words = reduce(partial(graph.op, "BitwiseAnd"), of_axes)
    lanes = graph.concat([words.cast(I32), graph.op("BitShift", words, 32, direction="RIGHT").cast(I32)])
    bit = np.full(_DIVISOR, BITS_PER_WORD)  # where a lane is empty, the row's leaf is in another
    bit[(1 << np.arange(BITS_PER_WORD)) % _DIVISOR] = np.arange(BITS_PER_WORD)
    by_remainder = graph.indices(bit).gather_from(np.pad(leaves.values.T, ((0, 1), (0, 0))), dtype)
    of_lanes = by_remainder.elements(graph.op("Mod", lanes, _DIVISOR), axis=0)
    return emit_sum_by_output(of_lanes, leaves.target, outputs)


def _cells(matrices: Sequence[KeyedTensor], folded: Folded, axes: Sequence[Binning]) -> Value:
    codes = [axis.cell for axis in axes if isinstance(axis, CategoryBins)]
    parts = [emit_lookups(matrices, codes, I32).take(codes)]
    if ranks := [axis for axis in axes if isinstance(axis, NumericBins)]:
        features = [folded.features[axis.features[0]] for axis in ranks]
        x = emit_feature_matrix(matrices, features, folded.dtype).take(features)
        parts.insert(0, emit_bin_index(x, [axis.cuts for axis in ranks]))
    return parts[0].graph.concat(parts)


def _two_lanes_a_word(graph: Graph, masks: Array) -> Value:
    """BitwiseAnd takes as long for 64 bits as for 8."""
    low, high = (_from_runs(graph, half).cast(I64) for half in np.split(masks, 2))
    return (low + high * 2**32).cast(_U64).transpose(len(masks) // 2)


def _from_runs(graph: Graph, table: Array) -> Value:
    """The file holds each run of equal entries once, and the runtime spreads them when it loads."""
    flat = table.ravel()
    begins = np.union1d(np.flatnonzero(np.diff(flat)) + 1, np.arange(0, len(flat), 255))  # a gap then fits a byte
    marks = graph.ones_at(graph.rising(begins), len(flat), I32)
    return graph.constant(flat[begins]).elements(graph.op("CumSum", marks, 0) - 1, axis=0).reshape(*table.shape)
