"""A forest as bitmasks, after QuickScorer (Lucchese and others, 2015).

Number a tree's leaves from left to right, one bit each. The outcome of a split rules out the leaves under the child not
taken. Apply that for every split of the tree, on the row's path or not, and exactly one bit survives: the row's leaf.

A row's bin decides all the splits of its binning, so their masks are ANDed ahead of time, once per bin. Scoring a row
then takes one table lookup and one AND per binning, however many splits and categories there are.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...ir.forest import Forest, Splits
from ...utils.arrays import I32, I64, Array, ReadOnlyArrays, offsets
from .bins import Binning

#: An int32 without its sign bit. A tree with more leaves takes several words, and no word is shared by two trees.
BITS_PER_WORD = 31
#: Memory limits, in array entries: of the masks in the runtime, and of one binning's `[splits, bins]` during export.
_MAX_MASKS, _MAX_OUTCOMES = 2**22, 2**24


@dataclass(frozen=True, eq=False)
class Bitmasks(ReadOnlyArrays):
    #: `[words, bins]`: the leaves that a row in that bin can still reach. The bins of all binnings are concatenated.
    masks: Array
    #: `[words, BITS_PER_WORD]`: the value of each bit's leaf.
    values: Array
    #: `[words]`
    output_index: Array


def words_per_tree(forest: Forest) -> Array:
    return -(-forest.leaf_counts // BITS_PER_WORD)


def build_bitmasks(forest: Forest, splits: Splits, binnings: Sequence[Binning]) -> Bitmasks | None:
    """For a pruned forest. None if the tables would be too large, or if a leaf has several values.

    The number of words is padded to be even, so that pairs of them can be packed into 64 bits.
    """
    n_words, n_inner = words_per_tree(forest), forest.n_inner
    if forest.values.shape[1] > 1 or n_words.sum() * sum(binning.n_bins for binning in binnings) > _MAX_MASKS:
        return None
    first, end = _leaf_bit_ranges(forest, BITS_PER_WORD * offsets(n_words))
    node, word = _node_word_pairs(first[:n_inner], end[:n_inner])
    pairs_by_binning = [np.isin(splits.feature[forest.split_id[node]], binning.features) for binning in binnings]
    if any(pairs.sum() * each.n_bins > _MAX_OUTCOMES for each, pairs in zip(binnings, pairs_by_binning, strict=True)):
        return None

    output_index = np.pad(np.repeat(forest.output_index, n_words), (0, n_words.sum() % 2))
    values, is_leaf = np.zeros((len(output_index), BITS_PER_WORD)), np.zeros((len(output_index), BITS_PER_WORD), bool)
    values.flat[first[n_inner:]], is_leaf.flat[first[n_inner:]] = forest.values[:, 0], True
    all_leaves = (is_leaf @ (1 << np.arange(BITS_PER_WORD))).astype(I32)

    def without_leaves_of(child: Array) -> Array:
        low, high = (1 << np.clip(bound[child] - BITS_PER_WORD * word, 0, BITS_PER_WORD) for bound in (first, end))
        return (~(high - low)).astype(I32)[:, None]

    if_left, if_right, parts = without_leaves_of(forest.right[node]), without_leaves_of(forest.left[node]), []
    for binning, pairs in zip(binnings, pairs_by_binning, strict=True):
        masks = np.repeat(all_leaves[:, None], binning.n_bins, axis=1)
        if pairs.any():
            goes_left = binning.goes_left(splits.take(forest.split_id[node[pairs]]))
            words, starts = np.unique(word[pairs], return_index=True)
            masks[words] &= np.bitwise_and.reduceat(np.where(goes_left, if_left[pairs], if_right[pairs]), starts)
        parts.append(masks)
    return Bitmasks(np.hstack(parts), values, output_index)


def _leaf_bit_ranges(forest: Forest, first_bit_of_tree: Array) -> tuple[Array, Array]:
    """For each node, the half-open range of bits of the leaves under it. Counts go up the trees, positions down."""
    nodes, inner_by_depth = forest.roots, []
    while len(nodes := nodes[nodes < forest.n_inner]):
        inner_by_depth.append(nodes)
        nodes = np.concatenate([forest.left[nodes], forest.right[nodes]])
    count, first = np.ones(forest.n_nodes, I64), np.zeros(forest.n_nodes, I64)
    for nodes in reversed(inner_by_depth):
        count[nodes] = count[forest.left[nodes]] + count[forest.right[nodes]]
    first[forest.roots] = first_bit_of_tree
    for nodes in inner_by_depth:
        first[forest.left[nodes]], first[forest.right[nodes]] = first[nodes], first[nodes] + count[forest.left[nodes]]
    return first, first + count


def _node_word_pairs(first: Array, end: Array) -> tuple[Array, Array]:
    """Every pair of an inner node and a word that holds a leaf under it, sorted by word."""
    n_words = (end - 1) // BITS_PER_WORD - first // BITS_PER_WORD + 1
    node = np.repeat(np.arange(len(n_words)), n_words)
    word = first[node] // BITS_PER_WORD + np.arange(len(node)) - offsets(n_words)[node]
    order = np.argsort(word, kind="stable")
    return node[order], word[order]
