"""Evaluates the bitmasks of `passes/quickscorer`. The cost per row does not grow with the number of categories.

It relies on BitwiseAnd, which is slower in onnxruntime 1.18 than in later releases. The bitmasks are stored as runs and
expanded at load, which trades some load time for a smaller file.
"""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from ...onnx_utils.builder import Graph, Target, Value
from ...passes.quickscorer.bins import CategoryBins, NumericBins
from ...passes.quickscorer.bitmasks import BITS_PER_WORD, Bitmasks
from ...utils.arrays import I32, I64, Array, offsets
from .. import cost_model
from ..features.binary_search import emit_bin_index
from ..features.feature_matrix import emit_feature_matrix
from ..features.gather import KeyedTensor
from ..features.lookups import emit_lookups
from ..folded_ensemble import FoldedEnsemble
from .traversal import emit_sum_by_output

_OPSET_OF_BITWISE_AND = 18
_EXTRA_OPERATORS = ("BitwiseAnd", "BitShift", "Mod", "CumSum", "ScatterElements", "ConstantOfShape")
#: The smallest modulus for which zero and all powers of two in a word have different remainders.
_MODULUS = 37
#: So that the distance between the starts of two runs fits a byte.
_MAX_RUN_LENGTH = 255


def is_allowed(target: Target) -> bool:
    return target.opset >= _OPSET_OF_BITWISE_AND and all(map(target.allows, _EXTRA_OPERATORS))


def file_bytes(bitmasks: Bitmasks) -> int:
    """An estimate."""
    n_runs = int(np.count_nonzero(np.diff(bitmasks.masks)))
    return cost_model.QUICKSCORER_BYTES_PER_RUN * n_runs + cost_model.QUICKSCORER_BYTES_PER_LEAF * bitmasks.values.size


def emit_quickscorer(sources: Sequence[KeyedTensor], folded: FoldedEnsemble) -> Value:
    """The sum of the trees, `[rows, outputs]`.

    ANDing the masks of a row's bins gives `[rows, words]`, with at most one bit set in each word. ONNX cannot count
    trailing zeros, so `word % 37` serves as a perfect hash of that bit, and indexes a `[37, words]` table of leaf
    values. A word of zero, whose tree has its leaf in another word, finds the value 0.
    """
    graph, bitmasks, binnings = sources[0].value.graph, folded.bitmasks, folded.binnings
    assert bitmasks is not None
    bins = (_emit_bins(sources, folded) + offsets([binning.n_bins for binning in binnings])).transpose()
    table = _emit_word_pairs(graph, bitmasks.masks)
    masks = (graph.emit("Gather", table, graph.emit("Gather", bins, i)) for i in range(len(binnings)))
    pairs = reduce(partial(graph.emit, "BitwiseAnd"), masks)
    words = graph.concat([pairs.cast(I32), graph.emit("BitShift", pairs, 32, direction="RIGHT").cast(I32)])

    bit_of_remainder = np.full(_MODULUS, BITS_PER_WORD)
    bit_of_remainder[(1 << np.arange(BITS_PER_WORD)) % _MODULUS] = np.arange(BITS_PER_WORD)
    value_of_bit = np.pad(bitmasks.values.T, ((0, 1), (0, 0)))
    value_of_remainder = graph.indices(bit_of_remainder).gather_from(value_of_bit, folded.arithmetic.sum_dtype)
    values = value_of_remainder.gather_elements(graph.emit("Mod", words, _MODULUS), axis=0)
    return emit_sum_by_output(values, bitmasks.output_index, folded.forest.n_outputs)


def _emit_bins(sources: Sequence[KeyedTensor], folded: FoldedEnsemble) -> Value:
    """`[rows, binnings]`"""
    parts = []
    if lookups := [binning.bin_index for binning in folded.binnings if isinstance(binning, CategoryBins)]:
        parts.append(emit_lookups(sources, lookups, I32).take(lookups))
    if numeric := [binning for binning in folded.binnings if isinstance(binning, NumericBins)]:
        features = [folded.features[binning.features[0]] for binning in numeric]
        x = emit_feature_matrix(sources, features, folded.dtype).take(features)
        parts.insert(0, emit_bin_index(x, [binning.cuts for binning in numeric]))
    return parts[0].graph.concat(parts)


def _emit_word_pairs(graph: Graph, masks: Array) -> Value:
    """`[bins, words / 2]` as uint64, because BitwiseAnd takes as long for 64 bits as for 8."""
    low, high = (_emit_run_length_encoded(graph, half).cast(I64) for half in np.split(masks, 2))
    return (low + high * 2**32).cast(np.dtype(np.uint64)).transpose(len(masks) // 2)


def _emit_run_length_encoded(graph: Graph, table: Array) -> Value:
    """The file stores each run of equal entries once, and constant folding expands them at load."""
    flat = table.ravel()
    starts = np.union1d(np.flatnonzero(np.diff(flat)) + 1, np.arange(0, len(flat), _MAX_RUN_LENGTH))
    is_start = graph.emit_indicator(graph.emit_delta_encoded(starts), len(flat), I32)
    run_values = graph.constant(flat[starts])
    return run_values.gather_elements(graph.emit("CumSum", is_start, 0) - 1, axis=0).reshape(*table.shape)
