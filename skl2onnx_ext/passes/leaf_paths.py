"""The paths from the roots to the leaves, in the form that TreeSHAP needs.

An edge leads from a node to one of its children, and has the child's number. A path may test a feature several times.
Its last edge on that feature then stands for all of them, and is called a path feature here.
"""

from dataclasses import dataclass

import numpy as np

from ..ir.forest import Forest
from ..utils.arrays import F64, I64, Array, ReadOnlyArrays

#: Stands in for a share of zero, whose logarithm would be infinite.
_MIN_SHARE = 1e-30


@dataclass(frozen=True, eq=False)
class Edges(ReadOnlyArrays):
    """`[nodes]`. A root has no edge, and -1 as its parent."""

    parent: Array
    is_left: Array
    #: The feature that the parent splits on.
    feature: Array
    #: The nearest edge above on the same feature or -1, and how many such edges there are.
    previous: Array
    repeats: Array
    #: The share of the parent's training weight that takes this edge.
    own_share: Array
    #: That, times those of the edges above on the same feature.
    share: Array
    #: The share of the training weight that reaches the node. Zero if no root leads to it.
    probability: Array


def edges_of(forest: Forest, node_feature: Array) -> Edges:
    """`node_feature` is `[inner nodes]`. The forest must have its `cover`."""
    assert forest.cover is not None
    n_nodes, cover = forest.n_nodes, forest.cover.astype(F64)
    parent, feature, previous = (np.full(n_nodes, -1) for _ in range(3))
    is_left, repeats = np.zeros(n_nodes, bool), np.zeros(n_nodes, I64)
    own_share, share, probability = np.ones(n_nodes), np.ones(n_nodes), np.zeros(n_nodes)
    probability[forest.roots] = 1
    inner = forest.roots[forest.roots < forest.n_inner]
    while len(inner):
        above, children = _nearest_edge(inner, node_feature[inner], parent, feature), (forest.left, forest.right)
        total = sum(cover[each[inner]] for each in children)
        for child in (each[inner] for each in children):
            own_share[child] = own = np.divide(cover[child], total, out=np.full(len(child), 0.5), where=total != 0)
            parent[child], feature[child], previous[child] = inner, node_feature[inner], above
            repeats[child] = np.where(above < 0, 0, repeats[above] + 1)
            share[child], probability[child] = own * np.where(above < 0, 1, share[above]), own * probability[inner]
        is_left[forest.left[inner]] = True
        below = np.concatenate([each[inner] for each in children])
        inner = below[below < forest.n_inner]
    return Edges(parent, is_left, feature, previous, repeats, own_share, np.maximum(share, _MIN_SHARE), probability)


def _nearest_edge(nodes: Array, wanted: Array, parent: Array, feature: Array) -> Array:
    """For each node, the nearest edge at or above it whose feature is the wanted one, or -1."""
    edge, searching = nodes.copy(), np.arange(len(nodes))
    while len(searching):
        searching = searching[(edge[searching] >= 0) & (feature[edge[searching]] != wanted[searching])]
        edge[searching] = parent[edge[searching]]
    return edge


def path_features(edges: Edges, leaves: Array) -> tuple[Array, Array]:
    """For these nodes: how many path features each has, and the edges of all, leaf by leaf."""
    position, edge = np.arange(len(leaves)), leaves
    positions, found = [position[:0]], [edge[:0]]
    while (is_edge := edges.parent[edge] >= 0).any():
        position, edge = position[is_edge], edge[is_edge]
        positions.append(position)
        found.append(edge)
        edge = edges.parent[edge]
    position, edge = np.concatenate(positions), np.concatenate(found)
    deepest = np.unique(position * (edges.feature.max() + 1) + edges.feature[edge], return_index=True)[1]
    return np.bincount(position[deepest], minlength=len(leaves)), edge[deepest]
