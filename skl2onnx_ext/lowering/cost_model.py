"""What the forms cost in onnxruntime, estimated from a forest's shape. docs/benchmarks.md has the measurements."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..ir.forest import Forest
from ..passes.quickscorer.bins import Binning
from ..passes.quickscorer.bitmasks import words_per_tree

# Each gain on batches costs a single row some nodes, of about a microsecond each, which only so many levels pay for.
_LEVELS_A_NODE = 300
_NODES_OF_A_BRANCH, _NODES_OF_A_LABELLING = 5, 2
#: Models on the same columns mostly share the nodes that turn them, but not always.
_MOST_SHARING = 3
#: In a larger forest a single row waits for memory at each level.
_NODES_IN_CACHE = 100_000
_FEWEST_LEVELS_TO_SORT = 500
_MASKS_NANOSECONDS_A_CALL = 70_000


def levels(forest: Forest) -> float:
    """The tests that a row would meet if the trees were balanced."""
    return float(np.log2(forest.leaf_counts).sum())


def _single_row_levels(forest: Forest) -> float:
    return levels(forest) * max(1, forest.size / _NODES_IN_CACHE)


def affords_turning(forest: Forest, nodes: float, models: int) -> bool:
    return _single_row_levels(forest) * min(max(models, 1), _MOST_SHARING) >= _LEVELS_A_NODE * nodes


def affords_branching(forest: Forest, other_nodes: float) -> bool:
    for_classes = _NODES_OF_A_LABELLING * (forest.outputs > 1)
    return _single_row_levels(forest) >= _LEVELS_A_NODE * (other_nodes + for_classes + _NODES_OF_A_BRANCH)


def is_worth_sorting(forest: Forest) -> bool:
    return levels(forest) >= _FEWEST_LEVELS_TO_SORT


def fewest_rows_for_masks(forest: Forest, axes: Sequence[Binning]) -> int | None:
    """From which they are quicker than the operator. None if they never clearly are."""
    operator = 4 * (levels(forest) + sum(len(axis.features) for axis in axes))
    masks = words_per_tree(forest).sum() * (3.5 + 0.6 * len(axes) + 0.05 * forest.outputs) + 30 * len(axes)
    return int(_MASKS_NANOSECONDS_A_CALL / (operator - masks)) if operator > 1.3 * masks else None
