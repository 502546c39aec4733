import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from interpreter import find_leaves
from numpy_features import feature_matrix, feature_values, table_of
from random_columns import operation_chains, with_operations
from random_forests import WIDTH, forests, rows

from skl2onnx_ext.passes.folding.fold import fold
from skl2onnx_ext.passes.quickscorer.bins import CategoryBins, binnings_of
from skl2onnx_ext.passes.quickscorer.bitmasks import BITS_PER_WORD, build_bitmasks, words_per_tree
from skl2onnx_ext.utils.arrays import F32

X = rows()


def bin_of_each_row(binning, features):
    if isinstance(binning, CategoryBins):
        return feature_values(binning.bin_index, X).astype(int)
    values = features[:, binning.features[0]]
    return np.where(np.isnan(values), binning.n_bins - 1, np.searchsorted(binning.cuts, values))


@given(forests(with_sets=True, max_values_per_leaf=1), st.lists(operation_chains, min_size=WIDTH, max_size=WIDTH))
def test_one_bit_of_each_tree_survives_and_it_is_the_rows_leaf(drawn, chains):
    forest, splits = drawn
    # Folding only supplies realistic features here. The reference is the interpreter on the folded forest.
    folded = fold(splits, [with_operations(*pair) for pair in zip(table_of(X).columns, chains, strict=True)], F32, F32)
    forest, features = forest.remap_splits(folded.split_map, folded.flip), feature_matrix(folded.features, X, F32)

    binnings = binnings_of(folded.features, folded.splits)
    bitmasks = build_bitmasks(forest, folded.splits, binnings)

    assert sorted(i for binning in binnings for i in binning.features) == list(range(len(folded.features)))
    first_bins = np.cumsum([0, *(binning.n_bins for binning in binnings)])
    bins = np.column_stack([bin_of_each_row(binning, features) for binning in binnings]) + first_bins[:-1]
    tree_of_word = np.repeat(np.arange(forest.n_trees), words_per_tree(forest))
    for row_bins, leaves in zip(bins, find_leaves(forest, folded.splits, features), strict=True):
        words = np.bitwise_and.reduce(bitmasks.masks[:, row_bins], axis=1)
        word, bit = np.nonzero(words[:, None] >> np.arange(BITS_PER_WORD) & 1)
        assert tree_of_word[word].tolist() == list(range(forest.n_trees))
        assert bitmasks.values[word, bit].tolist() == forest.values[leaves, 0].tolist()
        assert bitmasks.output_index[word].tolist() == forest.output_index.tolist()
