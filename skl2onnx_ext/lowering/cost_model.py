"""Every tuning constant of the planner and the emitters, with its unit, and the estimates made from them.

The constants were measured on onnxruntime's CPU provider. They affect only speed, memory and size, never a result.
Nothing is timed during an export, so the same model always gives the same file.

Two units need a word. A *comparison* is one split that a row passes through. A *node* is the fixed cost of running one
small ONNX node, about a microsecond, which matters for a single row and not for a batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..ir.forest import Forest, SymmetricForest
from ..passes.quickscorer.bins import Binning
from ..passes.quickscorer.bitmasks import words_per_tree


@dataclass(frozen=True)
class HotPathCost:
    """What the hot-path layout adds ahead of the tree operator."""

    nodes: float
    #: Copies of the feature matrix.
    copies: int


# Latency of a single row. Helper nodes speed up batches, and a model gets as many as its own latency hides.
COMPARISONS_PER_HELPER_NODE = 300
#: An If on the size of the batch still costs a single row less than sorting every batch would.
NODES_PER_IF = 5
NODES_PER_CLASS_LABEL = 2
COLUMNS_COPIED_PER_NODE = 400
#: Models on the same columns usually share their helper nodes. At most this many models are assumed to.
MAX_MODELS_SHARING_HELPERS = 3
#: In a forest with more tree nodes than this, comparisons get slower in proportion, through cache misses.
TREE_NODES_IN_CACHE = 100_000

# The hot-path layout, by how it handles NaN. The second of each pair applies when the Imputer operator is available.
HOT_PATH_WITHOUT_NAN = HotPathCost(nodes=2, copies=3)
HOT_PATH_FILLING_NAN = HotPathCost(nodes=5.5, copies=6), HotPathCost(nodes=3, copies=4)
HOT_PATH_COPYING_NAN = HotPathCost(nodes=6.5, copies=12), HotPathCost(nodes=4, copies=8)

# Time per row in a batch, in nanoseconds.
OPERATOR_NS_PER_COMPARISON = 4
OPERATOR_NS_PER_FEATURE = 4
QUICKSCORER_NS_PER_WORD = 3.5
QUICKSCORER_NS_PER_WORD_AND_BINNING = 0.6
QUICKSCORER_NS_PER_WORD_AND_OUTPUT = 0.05
QUICKSCORER_NS_PER_BINNING = 30
#: In nanoseconds per call, whatever the number of rows.
QUICKSCORER_NS_PER_CALL = 70_000
#: A ratio. It covers the error of these estimates.
QUICKSCORER_MIN_SPEEDUP = 1.3

# Where a strategy starts to pay.
MIN_COMPARISONS_TO_SORT_ROWS = 500
MIN_COMPARISONS_FOR_SYMMETRIC = 1600
OPERATOR_BATCH_THRESHOLD_ROWS = 1000
SYMMETRIC_BATCH_THRESHOLD_ROWS = 20
#: onnxruntime loads a function once for each call of it, so a larger forest is not put in both branches of an If.
MAX_TREE_NODES_LOADED_TWICE = 300_000
#: With more outputs, gathering whole rows of leaf values beats gathering each output separately.
MAX_OUTPUTS_GATHERED_SEPARATELY = 8
MAX_UNROLLED_DEPTH = 12
#: Dense tables: the mean leaves of a tree from which they pay, and the most that a table may read and hold.
MIN_LEAVES_FOR_TABLES, MAX_FEATURES_PER_TABLE, MAX_CELLS_PER_LEAF = 200, 3, 4
#: A bin takes several times more bytes in a lookup tree than in a table.
MAX_BINS_IN_LOOKUP_TREES = 2000
MAX_SETS_PER_GROUP = 64
#: Copying a column costs this many times less than gathering it.
COLUMNS_COPIED_PER_COLUMN_GATHERED = 4
#: From this many columns on, a `WideMatrix` is computed in chunks of so many rows times columns.
MIN_WIDE_COLUMNS, WIDE_CELLS_PER_CHUNK = 1024, 2**17

# Working memory.
#: A model that needs more than this runs its batches in chunks.
MAX_UNCHUNKED_BYTES_PER_ROW = 400
BYTES_PER_CHUNK = 2**22
MIN_ROWS_PER_CHUNK = 128
#: Two of the library's tasks, so that a second thread has work.
ACCELERATOR_MIN_ROWS_PER_CHUNK = 1024
#: The `[rows, trees]` or `[rows, words]` elements of one chunk, for the symmetric and QuickScorer strategies.
TENSOR_ELEMENTS_PER_CHUNK = 2**18
TENSOR_MIN_ROWS_PER_CHUNK, TENSOR_MAX_ROWS_PER_CHUNK = 64, 512
TRAVERSAL_ELEMENTS_PER_CHUNK = 2**16
#: For distances and kernels. A matrix product packs its weights on each call, so it gets rows beyond the cache.
PAIRWISE_ELEMENTS_PER_CHUNK, PAIRWISE_MAX_ELEMENTS_PER_CHUNK, PAIRWISE_MIN_ROWS_PER_CHUNK = 2**17, 2**22, 64
#: SHAP values: the elements of a chunk's largest tensor, and the path features of a block of trees. Indices into such a
#: block fit 16 bits.
SHAP_ELEMENTS_PER_CHUNK, SHAP_PATH_FEATURES_PER_BLOCK = 2**18, 60_000
#: The most that the runtime computes from the file's constants, at load.
SHAP_MAX_TABLE_BYTES = 2**29
#: The most columns that one ReduceSum adds in a sum by segments.
MAX_SEGMENT_WIDTH = 64
#: In bytes per row and feature, besides the feature matrix itself.
BYTES_PER_INDICATOR, BYTES_PER_LOOKUP, BYTES_PER_CTR, BYTES_PER_LINEAR_TERM = 2, 32, 80, 32
#: Copies of the column.
COPIES_PER_RANGE_AS_MISSING = 4

# File size, in bytes.
OPERATOR_BYTES_PER_TREE_NODE, OPERATOR_BYTES_PER_LEAF_VALUE = 27, 13
QUICKSCORER_BYTES_PER_RUN, QUICKSCORER_BYTES_PER_LEAF = 5, 4
TRAVERSAL_BYTES_PER_SLOT = 8
BYTES_PER_CTR_KEY = 14
#: A 0/1 table is stored as the positions of its ones if that saves more than the nodes that expand it.
SPARSE_TABLE_BYTES_PER_ONE, SPARSE_TABLE_BYTES = 2, 256
#: The typical number of limbs into which an exact sum splits a leaf value.
LIMBS_PER_LEAF_VALUE = 4


def comparisons_per_row(forest: Forest) -> float:
    """As if the trees were balanced."""
    return float(np.log2(forest.leaf_counts).sum())


def affords_hot_path(forest: Forest, helper_nodes: float, n_models: int) -> bool:
    n_sharing = min(max(n_models, 1), MAX_MODELS_SHARING_HELPERS)
    return _single_row_comparisons(forest) * n_sharing >= COMPARISONS_PER_HELPER_NODE * helper_nodes


def affords_batch_branch(forest: Forest, helper_nodes: float) -> bool:
    """Whether a single row can also pay for an If on the size of the batch."""
    nodes = helper_nodes + NODES_PER_CLASS_LABEL * (forest.n_outputs > 1) + NODES_PER_IF
    return _single_row_comparisons(forest) >= COMPARISONS_PER_HELPER_NODE * nodes


def _single_row_comparisons(forest: Forest) -> float:
    return comparisons_per_row(forest) * max(1, forest.n_nodes / TREE_NODES_IN_CACHE)


def quickscorer_break_even_rows(forest: Forest, binnings: Sequence[Binning]) -> int | None:
    """The batch size above which QuickScorer beats the tree operator. None if it never clearly does."""
    n_features = sum(len(binning.features) for binning in binnings)
    operator_ns = OPERATOR_NS_PER_COMPARISON * comparisons_per_row(forest) + OPERATOR_NS_PER_FEATURE * n_features
    ns_per_word = (
        QUICKSCORER_NS_PER_WORD
        + QUICKSCORER_NS_PER_WORD_AND_BINNING * len(binnings)
        + QUICKSCORER_NS_PER_WORD_AND_OUTPUT * forest.n_outputs
    )
    quickscorer_ns = words_per_tree(forest).sum() * ns_per_word + QUICKSCORER_NS_PER_BINNING * len(binnings)
    if operator_ns <= QUICKSCORER_MIN_SPEEDUP * quickscorer_ns:
        return None
    return int(QUICKSCORER_NS_PER_CALL / (operator_ns - quickscorer_ns))


def operator_chunk_rows(working_bytes: int, matrix_bytes: int) -> int:
    """Both arguments are per row. Leaves room for the costliest hot-path layout."""
    return max(MIN_ROWS_PER_CHUNK, BYTES_PER_CHUNK // (working_bytes + HOT_PATH_COPYING_NAN[0].copies * matrix_bytes))


def tensor_chunk_rows(elements_per_row: int) -> int:
    rows = TENSOR_ELEMENTS_PER_CHUNK // elements_per_row
    return int(np.clip(rows, TENSOR_MIN_ROWS_PER_CHUNK, TENSOR_MAX_ROWS_PER_CHUNK))


def symmetric_chunk_rows(trees: Forest | SymmetricForest) -> int:
    """Where a row has an element for each level and output of a tree."""
    return max(1, TENSOR_ELEMENTS_PER_CHUNK // (len(trees.split_id) + trees.n_trees * trees.n_outputs))


def traversal_chunk_rows(forest: Forest) -> int:
    return max(1, TRAVERSAL_ELEMENTS_PER_CHUNK // (forest.n_trees * forest.values.shape[1]))


def linear_leaves_chunk_rows(terms_per_row: int) -> int:
    return max(1, BYTES_PER_CHUNK // (BYTES_PER_LINEAR_TERM * terms_per_row))


def pairwise_chunk_rows(elements_per_row: int) -> int:
    fewest = np.clip(PAIRWISE_MAX_ELEMENTS_PER_CHUNK // elements_per_row, 1, PAIRWISE_MIN_ROWS_PER_CHUNK)
    return max(PAIRWISE_ELEMENTS_PER_CHUNK // elements_per_row, int(fewest))
