"""The one model of a tree ensemble that stands between the readers and the lowering."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..errors import UnsupportedModelError
from ..utils.arrays import Array, offsets


@dataclass(frozen=True, eq=False)
class Splits:
    """The questions that trees ask. A row goes left when `x[feature] <= threshold`.

    A test listed in `sets` sends left the codes in its set instead. NaN follows `missing_left` either way.
    """

    feature: Array
    threshold: Array
    missing_left: Array
    sets: dict[int, Array] = field(default_factory=dict)
    #: Which tests can meet a NaN at all, where that is known.
    can_be_nan: Array | None = None

    def __post_init__(self) -> None:
        if not self.feature.shape == self.threshold.shape == self.missing_left.shape:
            raise corrupt_model_error("its arrays of splits differ in length")

    def sends_nan(self, left: bool) -> Array:
        """The tests that can meet a NaN, and send it that way."""
        return (self.missing_left == left) & (True if self.can_be_nan is None else self.can_be_nan)

    def take(self, ids: Array) -> Splits:
        """For tests without sets."""
        can_be_nan = None if self.can_be_nan is None else self.can_be_nan[ids]
        return Splits(self.feature[ids], self.threshold[ids], self.missing_left[ids], can_be_nan=can_be_nan)

    @property
    def always_left(self) -> Array:
        return (self.threshold == np.inf) & self.missing_left


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees as flat arrays. Nodes below `len(test)` are splits; node `len(test) + i` is leaf `i`.

    A leaf of tree `t` adds its row of `values` to the outputs from `target[t]` on.
    """

    roots: Array
    test: Array
    left: Array
    right: Array
    values: Array
    target: Array
    outputs: int
    #: For each split, whether more rows went left in training.
    left_is_hot: Array | None = None

    @classmethod
    def from_nodes(
        cls,
        sizes: Array,
        left: Array,
        right: Array,
        values: Array,
        target: Array,
        outputs: int,
        rows: Array | None = None,
    ) -> Forest:
        """From trees laid end to end, root first, numbered apart, with `left < 0` at the leaves.

        `values` has a row for each leaf, and split `i` asks test `i`. `rows` tells how many reached each node.
        """
        is_split = left >= 0
        size, offset = (np.repeat(per_tree, sizes)[is_split] for per_tree in (sizes, offsets(sizes)))
        left, right = left[is_split], right[is_split]
        if (sizes < 1).any() or ((left >= size) | (right >= size) | (right < 0)).any():
            raise corrupt_model_error("a child lies outside its tree")
        number = np.where(is_split, np.cumsum(is_split), len(left) + np.cumsum(~is_split)) - 1
        children = number[left + offset], number[right + offset]
        busier = None if rows is None or len(rows) != len(number) else rows[left + offset] > rows[right + offset]
        return cls(number[offsets(sizes)], np.arange(len(left)), *children, values, target, outputs, busier)

    def __post_init__(self) -> None:
        if len(self.target) != len(self.roots) or not len(self.test) == len(self.left) == len(self.right):
            raise corrupt_model_error("its arrays of nodes differ in length")
        if any(((nodes < 0) | (nodes >= self.size)).any() for nodes in (self.roots, self.left, self.right)):
            raise corrupt_model_error("a child lies outside its tree")
        if ((self.target < 0) | (self.target + self.values.shape[1] > self.outputs)).any():
            raise corrupt_model_error("a tree feeds an output that does not exist")

    @property
    def size(self) -> int:
        return len(self.test) + len(self.values)

    @cached_property
    def walk(self) -> tuple[Array, int]:
        """The tree of each node, -1 where no root leads to it, and the greatest depth."""
        tree = np.full(self.size, -1, np.int32)
        nodes, owners, depth, seen = self.roots, np.arange(len(self.roots)), -1, 0
        while len(nodes):
            seen += len(nodes)
            if seen > self.size or (tree[nodes] >= 0).any():
                raise corrupt_model_error("a tree has a cycle or a shared node")
            tree[nodes] = owners
            inner = nodes < len(self.test)
            nodes = np.concatenate([self.left[nodes[inner]], self.right[nodes[inner]]])
            owners, depth = np.tile(owners[inner], 2), depth + 1
        return tree, max(depth, 0)

    @property
    def tree_of_leaf(self) -> Array:
        return self.walk[0][len(self.test) :]

    @property
    def leaf_counts(self) -> Array:
        """Of each tree, once all nodes are reached."""
        return np.bincount(self.tree_of_leaf, minlength=len(self.roots))

    def remap_splits(self, split_map: Array, flip: Array) -> Forest:
        """Asks `new_test[t]` in place of each test `t`, with the answers swapped where `flip[t]`."""
        swap = flip[self.test]
        left, right = np.where(swap, self.right, self.left), np.where(swap, self.left, self.right)
        busier = None if self.left_is_hot is None else self.left_is_hot ^ swap
        return replace(self, test=split_map[self.test], left=left, right=right, left_is_hot=busier)

    def giving(self, leaf_values: Array) -> Forest:
        """The same trees, each with an output of its own that holds its leaf's entry of `leaf_values`."""
        trees = len(self.roots)
        return replace(self, values=leaf_values.reshape(-1, 1), target=np.arange(trees), outputs=trees)


@dataclass(frozen=True, eq=False)
class SymmetricForest:
    """Trees that ask one test at each level. Going right at level `d` sets bit `d` of the leaf's number.

    `test` holds the levels of all trees end to end, and `values` their leaves, with a column for each output.
    """

    depths: Array
    test: Array
    values: Array
    #: How many rows reached each leaf in training.
    rows: Array

    def __post_init__(self) -> None:
        if self.depths.sum() != len(self.test) or not (2**self.depths).sum() == len(self.values) == len(self.rows):
            raise corrupt_model_error("the number of leaves does not fit the depth of the trees")

    @property
    def outputs(self) -> int:
        return self.values.shape[1]

    @property
    def size(self) -> int:
        return 2 * len(self.values) - len(self.depths)

    def remap_splits(self, split_map: Array, flip: Array) -> SymmetricForest:
        tree = np.repeat(np.arange(len(self.depths)), self.depths)
        level = np.arange(len(tree)) - offsets(self.depths)[tree]
        flipped_bits = np.bincount(tree, flip[self.test] * 2**level, len(self.depths)).astype(np.int64)
        leaves = 2**self.depths
        first = np.repeat(offsets(leaves), leaves)
        source = first + ((np.arange(len(first)) - first) ^ np.repeat(flipped_bits, leaves))
        return SymmetricForest(self.depths, split_map[self.test], self.values[source], self.rows[source])

    def plus(self, base: Array) -> SymmetricForest:
        """With `base` added to the leaves of the last tree."""
        values = self.values.copy()
        values[-(2 ** int(self.depths[-1])) :] += base
        return replace(self, values=values)

    def expanded(self) -> Forest:
        """The same trees node by node, in heap order. The root asks the last level, so leaves keep their order."""
        sizes = 2 ** (self.depths + 1) - 1
        tree = np.repeat(np.arange(len(sizes)), sizes)
        node = np.arange(len(tree)) - offsets(sizes)[tree]
        level = self.depths[tree] - np.frexp(node + 1)[1]
        left = np.where(level >= 0, 2 * node + 1, -1)
        span, before = 2 ** (level + 1), np.append(0, np.cumsum(self.rows))
        first_leaf = offsets(2**self.depths)[tree] + (node + 1) * span - 2 ** self.depths[tree]
        rows = before[first_leaf + span] - before[first_leaf]
        forest = Forest.from_nodes(sizes, left, left + 1, self.values, np.zeros(len(sizes), int), self.outputs, rows)
        return replace(forest, test=self.test[(offsets(self.depths)[tree] + level)[level >= 0]])


def corrupt_model_error(what: str) -> UnsupportedModelError:
    return UnsupportedModelError(f"the model is damaged: {what}. Load it again from an intact file, or refit it.")
