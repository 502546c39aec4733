"""The library-neutral forest model. Readers produce it, passes rewrite it, and lowering turns it into ONNX nodes.

The conditions (`Splits`) are stored apart from the shape of the trees (`Forest`, `SymmetricForest`), so that a pass can
rewrite one without the other, and many nodes can share a condition. tests/interpreter.py defines what they compute.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..errors import UnsupportedModelError
from ..utils.arrays import F64, I64, Array, ReadOnlyArrays, offsets


@dataclass(frozen=True, eq=False)
class Splits(ReadOnlyArrays):
    """Split conditions, as arrays of shape `[splits]`. A row goes left when `x[feature] <= threshold`.

    A split listed in `sets` sends the category codes in its set left instead. NaN follows `missing_left` in both cases.
    """

    feature: Array
    threshold: Array
    missing_left: Array
    sets: Mapping[int, Array] = field(default_factory=dict)
    #: Whether the split's feature can be NaN at all. None if that is unknown.
    can_be_nan: Array | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.feature.shape == self.threshold.shape == self.missing_left.shape:
            raise unreadable_model_error("its arrays of splits differ in length")

    def __len__(self) -> int:
        return len(self.feature)

    def sends_nan(self, left: bool) -> Array:
        """Which splits can receive a NaN, and send it to that side."""
        return (self.missing_left == left) & (True if self.can_be_nan is None else self.can_be_nan)

    def take(self, ids: Array) -> Splits:
        """The splits at `ids`, none of which may have a set."""
        can_be_nan = None if self.can_be_nan is None else self.can_be_nan[ids]
        return Splits(self.feature[ids], self.threshold[ids], self.missing_left[ids], can_be_nan=can_be_nan)

    def distinct(self) -> tuple[Splits, Array]:
        """Sorted by their feature, and the position of each split among them. None may have a set."""
        conditions = np.column_stack([self.feature, self.threshold, self.missing_left])
        _, first, position = np.unique(conditions, axis=0, return_index=True, return_inverse=True)
        return self.take(first), position.ravel()

    @property
    def always_left(self) -> Array:
        return (self.threshold == np.inf) & self.missing_left


@dataclass(frozen=True, eq=False)
class Forest(ReadOnlyArrays):
    """Binary trees as flat arrays. The inner nodes of all trees come first: leaf `i` is node `n_inner + i`.

    A leaf of tree `t` adds its row of `values` to the outputs that start at `output_index[t]`.
    """

    #: `[trees]`
    roots: Array
    #: `[inner nodes]`: each node's entry in `Splits`, and its two children.
    split_id: Array
    left: Array
    right: Array
    #: `[leaves, values per leaf]`
    values: Array
    #: `[trees]`
    output_index: Array
    n_outputs: int
    #: `[nodes]`: the training weight that reached each node, as the library defines it for SHAP values.
    cover: Array | None = None
    #: `[leaves]`: the number by which the library itself reports each leaf within its tree.
    leaf_id: Array | None = None
    #: `[inner nodes]`: whether the left child is the likelier one. Sample weights make this differ from `cover`.
    left_is_hot: Array | None = None

    @classmethod
    def from_nodes(
        cls,
        sizes: Array,
        left: Array,
        right: Array,
        values: Array,
        output_index: Array,
        n_outputs: int,
        cover: Array | None = None,
        row_counts: Array | None = None,
    ) -> Forest:
        """From the usual layout: trees concatenated, each numbered from its root at 0, with `left < 0` at leaves.

        `values` has a row for each leaf; `left`, `right`, `cover` and `row_counts` have an entry for each node. Inner
        node `i` gets split `i`, and a leaf's id is its node number within its tree.
        """
        is_inner, tree_start = left >= 0, np.repeat(offsets(sizes), sizes)
        size, start = np.repeat(sizes, sizes)[is_inner], tree_start[is_inner]
        left, right = left[is_inner], right[is_inner]
        if (sizes < 1).any() or ((left >= size) | (right >= size) | (right < 0)).any():
            raise unreadable_model_error("a child lies outside its tree")
        number = np.where(is_inner, np.cumsum(is_inner), len(left) + np.cumsum(~is_inner)) - 1
        cover, row_counts = (
            each if each is not None and len(each) == len(number) else None for each in (cover, row_counts)
        )
        return cls(
            roots=number[offsets(sizes)],
            split_id=np.arange(len(left)),
            left=number[left + start],
            right=number[right + start],
            values=values,
            output_index=output_index,
            n_outputs=n_outputs,
            cover=None if cover is None else np.concatenate([cover[is_inner], cover[~is_inner]]),
            leaf_id=(np.arange(len(number)) - tree_start)[~is_inner],
            left_is_hot=None if row_counts is None else row_counts[left + start] > row_counts[right + start],
        )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.output_index) != self.n_trees or not self.n_inner == len(self.left) == len(self.right):
            raise unreadable_model_error("its arrays of nodes differ in length")
        if any(((nodes < 0) | (nodes >= self.n_nodes)).any() for nodes in (self.roots, self.left, self.right)):
            raise unreadable_model_error("a child lies outside its tree")
        if ((self.output_index < 0) | (self.output_index + self.values.shape[1] > self.n_outputs)).any():
            raise unreadable_model_error("a tree adds to an output that does not exist")

    @property
    def n_trees(self) -> int:
        return len(self.roots)

    @property
    def n_inner(self) -> int:
        return len(self.split_id)

    @property
    def n_nodes(self) -> int:
        return self.n_inner + len(self.values)

    @cached_property
    def _breadth_first(self) -> tuple[Array, int]:
        """`tree_of_node` and `max_depth`, from one descent of all trees together. Refuses what is not a tree."""
        tree_of_node = np.full(self.n_nodes, -1, np.int32)
        nodes, trees, depth, seen = self.roots, np.arange(self.n_trees), -1, 0
        while len(nodes):
            seen += len(nodes)
            if seen > self.n_nodes or (tree_of_node[nodes] >= 0).any():
                raise unreadable_model_error("a tree has a cycle or a shared node")
            tree_of_node[nodes] = trees
            is_inner = nodes < self.n_inner
            nodes = np.concatenate([self.left[nodes[is_inner]], self.right[nodes[is_inner]]])
            trees, depth = np.tile(trees[is_inner], 2), depth + 1
        tree_of_node.flags.writeable = False
        return tree_of_node, max(depth, 0)

    @property
    def tree_of_node(self) -> Array:
        """`[nodes]`, with -1 for a node that no root leads to."""
        return self._breadth_first[0]

    @property
    def max_depth(self) -> int:
        return self._breadth_first[1]

    @property
    def tree_of_leaf(self) -> Array:
        return self.tree_of_node[self.n_inner :]

    @property
    def leaf_counts(self) -> Array:
        """`[trees]`: the leaves that each root leads to."""
        return np.bincount(self.tree_of_leaf + 1, minlength=self.n_trees + 1)[1:]

    def remap_splits(self, split_map: Array, flip: Array) -> Forest:
        """Uses split `split_map[s]` in place of each split `s`, and swaps the children where `flip[s]`."""
        swap = flip[self.split_id]
        left, right = np.where(swap, self.right, self.left), np.where(swap, self.left, self.right)
        left_is_hot = None if self.left_is_hot is None else self.left_is_hot ^ swap
        return replace(self, split_id=split_map[self.split_id], left=left, right=right, left_is_hot=left_is_hot)

    def with_leaf_outputs(self, leaf_values: Array) -> Forest:
        """The same trees with one output each, which holds the entry of `leaf_values` for the leaf reached."""
        return replace(
            self, values=leaf_values.reshape(-1, 1), output_index=np.arange(self.n_trees), n_outputs=self.n_trees
        )


@dataclass(frozen=True, eq=False)
class SymmetricForest(ReadOnlyArrays):
    """Symmetric (oblivious) trees: all nodes at one depth share a split.

    Going right at a tree's split `d` sets bit `d` of the leaf's position within that tree.
    """

    #: `[trees]`
    depths: Array
    #: `[sum of depths]`: the splits of all trees, concatenated.
    split_id: Array
    #: `[leaves, outputs]`
    values: Array
    #: `[leaves]`: the training weight that reached each leaf, and the library's number for it.
    leaf_cover: Array
    leaf_id: Array

    def __post_init__(self) -> None:
        super().__post_init__()
        has_all_leaves = (2**self.depths).sum() == len(self.values) == len(self.leaf_cover)
        if self.depths.sum() != len(self.split_id) or not has_all_leaves:
            raise unreadable_model_error("the number of leaves does not match the depth of the trees")

    @property
    def n_trees(self) -> int:
        return len(self.depths)

    @property
    def n_outputs(self) -> int:
        return self.values.shape[1]

    @property
    def n_nodes(self) -> int:
        return 2 * len(self.values) - self.n_trees

    def remap_splits(self, split_map: Array, flip: Array) -> SymmetricForest:
        """As `Forest.remap_splits`. Flipping split `d` inverts bit `d`, so the leaves are permuted by an XOR."""
        tree = np.repeat(np.arange(self.n_trees), self.depths)
        bit = np.arange(len(tree)) - offsets(self.depths)[tree]
        flipped_bits = np.bincount(tree, flip[self.split_id] * 2**bit, self.n_trees).astype(I64)
        leaf_counts = 2**self.depths
        start = np.repeat(offsets(leaf_counts), leaf_counts)
        old = start + ((np.arange(len(start)) - start) ^ np.repeat(flipped_bits, leaf_counts))
        return SymmetricForest(
            self.depths, split_map[self.split_id], self.values[old], self.leaf_cover[old], self.leaf_id[old]
        )

    def take_trees(self, trees: Array) -> SymmetricForest:
        """Only the trees with these sorted numbers."""
        is_kept = np.isin(np.arange(self.n_trees), trees)
        splits, leaves = np.repeat(is_kept, self.depths), np.repeat(is_kept, 2**self.depths)
        values, cover, leaf_id = self.values[leaves], self.leaf_cover[leaves], self.leaf_id[leaves]
        return SymmetricForest(self.depths[trees], self.split_id[splits], values, cover, leaf_id)

    def add_bias(self, bias: Array) -> SymmetricForest:
        """A copy with `bias` added to the leaves of the last tree."""
        values = self.values.copy()
        values[-(2 ** int(self.depths[-1])) :] += bias
        return replace(self, values=values)

    def to_forest(self) -> Forest:
        """The same trees node by node, each in heap order.

        The root takes the tree's last split, which is the highest bit, so the leaves keep their order. A node then
        covers a contiguous range of leaves, and its cover is a difference of two cumulative sums.
        """
        sizes = 2 ** (self.depths + 1) - 1
        tree = np.repeat(np.arange(self.n_trees), sizes)
        node = np.arange(len(tree)) - offsets(sizes)[tree]
        bit = self.depths[tree] - np.frexp(node + 1)[1]  # -1 at the leaves
        left = np.where(bit >= 0, 2 * node + 1, -1)
        n_leaves, cumulative = 2 ** (bit + 1), np.append(0, np.cumsum(self.leaf_cover))
        first_leaf = offsets(2**self.depths)[tree] + (node + 1) * n_leaves - 2 ** self.depths[tree]
        cover = cumulative[first_leaf + n_leaves] - cumulative[first_leaf]
        output_index = np.zeros(self.n_trees, I64)
        forest = Forest.from_nodes(sizes, left, left + 1, self.values, output_index, self.n_outputs, cover, cover)
        split_id = self.split_id[(offsets(self.depths)[tree] + bit)[bit >= 0]]
        return replace(forest, split_id=split_id, leaf_id=self.leaf_id)


def expected_depth(samples: Array) -> Array:
    """The mean depth of an unsuccessful search in a binary search tree, as the Isolation Forest paper defines it."""
    n = np.maximum(samples, 2).astype(F64)
    return np.where(samples <= 2, np.maximum(samples - 1, 0), 2 * (np.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n)


def unreadable_model_error(what: str) -> UnsupportedModelError:
    """Only the library can tell whether the model is at fault, or our reading of it."""
    return UnsupportedModelError(
        f"skl2onnx_ext cannot read it: {what}. If the model predicts in Python, that is a gap or a bug in "
        "skl2onnx_ext, so please report it. Otherwise load the model again from an intact file."
    )
