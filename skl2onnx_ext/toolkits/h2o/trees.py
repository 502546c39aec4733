"""Parses the trees of H2O's GBM, DRF and Isolation Forest.

A tree is its inner nodes, depth first. Each has a byte of flags, its column, its direction for missing values, its
test, and its two children. A child is a float32 leaf or a node, and a left node comes after its size.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...ir.forest import Forest, Splits, unreadable_model_error
from ...utils.arrays import BOOL, F64, I64, Array, next_after
from .archive import Archive

_HEAD, _FLOAT, _WIDE_SET = struct.Struct("<BHB"), struct.Struct("<f"), struct.Struct("<HI")
_SINGLE_LEAF = b"\xff\xff"
_TEST, _SHORT_SET, _LONG_SET, _LEFT_IS_LEAF, _RIGHT_IS_LEAF, _SIZE_BYTES = 12, 8, 12, 48, 64, 3
_MISSING_AGAINST_REST = 1
_MISSING_GOES_LEFT = {_MISSING_AGAINST_REST: False, 2: True, 3: False, 4: True, 5: False}
#: An entry of a tree's second file, which has one for each inner node.
_NODE_STATISTICS = np.dtype([("ids", "<i4", 2), ("weights", "<f4", 2), ("rest", "<f4", 6)])


def read_trees(archive: Archive, per_round: int, n_levels: Sequence[int | None]) -> tuple[Forest, Splits]:
    """`n_levels` has None for a feature of numbers. A class without training rows has no trees."""
    n_rounds, nodes, outputs = archive.count("n_trees"), _Nodes(n_levels), []
    for output in (each for each in range(per_round) if per_round == 1 or archive.has(f"trees/t{each:02}_000.bin")):
        for i in range(n_rounds):
            name = f"trees/t{output:02}_{i:03}"
            nodes.add_tree(archive.read(f"{name}.bin"))
            nodes.add_covers(archive.read(f"{name}_aux.bin") if archive.has(f"{name}_aux.bin") else b"")
            outputs.append(output)
    if not outputs or archive.has(f"trees/t{outputs[0]:02}_{n_rounds:03}.bin"):
        raise unreadable_model_error("it has another number of trees than it states")
    left, right = np.array(nodes.children, I64).reshape(-1, 2).T
    values, covers = np.array(nodes.values, F64)[:, None], np.concatenate(nodes.covers)
    forest = Forest.from_nodes(np.array(nodes.sizes), left, right, values, np.array(outputs), per_round, covers, covers)
    bounds = np.array(nodes.bounds, F64)  # a row goes left if it is below its bound
    thresholds = np.where(np.isnan(bounds), np.inf, next_after(bounds, -1))
    return forest, Splits(np.array(nodes.features, I64), thresholds, np.array(nodes.missing_left, BOOL), nodes.sets)


@dataclass
class _Nodes:
    """In the layout of `Forest.from_nodes`."""

    n_levels: Sequence[int | None]
    sizes: list[int] = field(default_factory=list)
    #: Two for each node.
    children: list[int] = field(default_factory=list)
    covers: list[Array] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    features: list[int] = field(default_factory=list)
    bounds: list[float] = field(default_factory=list)
    missing_left: list[bool] = field(default_factory=list)
    sets: dict[int, Array] = field(default_factory=dict)

    def add_tree(self, data: bytes) -> None:
        first, is_leaf = len(self.children), data[1:3] == _SINGLE_LEAF
        at = 3 * is_leaf
        # Each is a child's place in `children`, whether it is a leaf, and the byte at which it must start.
        waiting = [(-1, is_leaf, at)]
        while waiting:
            place, is_leaf, start = waiting.pop()
            if at != start or at + _FLOAT.size > len(data):
                raise unreadable_model_error("a tree is truncated, or a node has another size than it states")
            own = len(self.children)
            self.children += -1, -1
            if place >= 0:
                self.children[place] = (own - first) // 2
            if is_leaf:
                self.values += _FLOAT.unpack_from(data, at)
                at += _FLOAT.size
                continue
            flags, at = data[at], self._add_split(data, at)
            is_leaf, size = flags & _LEFT_IS_LEAF == _LEFT_IS_LEAF, _FLOAT.size
            if not is_leaf:
                size, at = int.from_bytes(data[at : (end := at + (flags & _SIZE_BYTES) + 1)], "little"), end
            waiting += (own + 1, bool(flags & _RIGHT_IS_LEAF), at + size), (own, is_leaf, at)
        if at != len(data):
            raise unreadable_model_error("a tree has bytes after its last leaf")
        self.sizes.append((len(self.children) - first) // 2)

    def add_covers(self, data: bytes) -> None:
        """For the last tree. Without them, `covers` ends up too short to be used."""
        children = np.array(self.children[-2 * self.sizes[-1] :]).reshape(-1, 2)
        children = children[children[:, 0] >= 0]
        covers = np.ones(self.sizes[-1])
        if len(children) and len(data) == len(children) * _NODE_STATISTICS.itemsize:
            covers[children] = np.frombuffer(data, _NODE_STATISTICS)["weights"]
            covers[0] = covers[children[0]].sum()
        elif len(children):
            covers = covers[:0]
        self.covers.append(covers)

    def _add_split(self, data: bytes, at: int) -> int:
        """Returns the position after it."""
        flags, feature, direction = _HEAD.unpack_from(data, at)
        test, at, bound = flags & _TEST, at + _HEAD.size, np.nan
        if feature >= len(self.n_levels) or direction not in _MISSING_GOES_LEFT:
            raise unreadable_model_error("a split has a column or a direction that does not exist")
        if test:
            at = self._add_set(data, at, test, self.n_levels[feature], direction)
        elif direction != _MISSING_AGAINST_REST:
            (bound,), at = _FLOAT.unpack_from(data, at), at + _FLOAT.size
        self.features.append(feature)
        self.bounds.append(bound)
        self.missing_left.append(_MISSING_GOES_LEFT[direction])
        return at

    def _add_set(self, data: bytes, at: int, test: int, n_levels: int | None, direction: int) -> int:
        """A level goes right if its bit is set, and as a missing value does if it has no bit."""
        if n_levels is None or test not in (_SHORT_SET, _LONG_SET) or direction == _MISSING_AGAINST_REST:
            raise unreadable_model_error("a split has a set that does not suit its column")
        first, count = (0, 32) if test == _SHORT_SET else _WIDE_SET.unpack_from(data, at)
        at += _WIDE_SET.size * (test == _LONG_SET)
        bits = np.unpackbits(np.frombuffer(data, np.uint8, -(-count // 8), at), count=count, bitorder="little")
        goes_left = np.full(n_levels, _MISSING_GOES_LEFT[direction])
        goes_left[first : first + count] = bits[: max(n_levels - first, 0)] == 0
        self.sets[len(self.features)] = np.flatnonzero(goes_left)
        return at + -(-count // 8)
