"""Hypothesis strategies for the forest model, and rows that lie on and beside its thresholds."""

import numpy as np
from hypothesis import strategies as st

from skl2onnx_ext.ir.forest import Forest, Splits, SymmetricForest

WIDTH = 3
#: All exact in float32. The last but one is a subnormal.
THRESHOLDS = np.array([-7.5, -1, 0, 0.25, 1, 2, 3, 1e10, 2.0**-140, np.inf])
CODES = np.arange(6)

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def rows(dtype=np.float32, count=40, seed=0):
    """`[count, WIDTH]`"""
    points = np.concatenate([THRESHOLDS, CODES, [-np.inf, -0.0]]).astype(dtype)
    below, above = (np.nextafter(points, dtype(end)) for end in (-np.inf, np.inf))
    values = np.concatenate([points, points, below, above, np.full(8, np.nan, dtype)])
    return np.random.default_rng(seed).choice(values, size=(count, WIDTH))


@st.composite
def splits(draw, with_sets=False):
    rng, count = draw(generators), draw(st.integers(1, 12))
    has_set = np.flatnonzero(rng.random(count) < 0.6 * with_sets)
    sets = {int(i): CODES[rng.random(len(CODES)) < 0.5] for i in has_set}
    return Splits(rng.integers(WIDTH, size=count), rng.choice(THRESHOLDS, count), rng.random(count) < 0.5, sets)


def _tree(rng, n_leaves):
    """Grown by splitting random leaves. Returns each node's left child (the right one follows it) and its cover."""
    left, cover = [-1], [1000.0]
    for _ in range(n_leaves - 1):
        node, share = rng.choice(np.flatnonzero(np.array(left) < 0)), rng.integers(1, 8) / 8
        left[node] = len(left)
        left += [-1, -1]
        cover += [cover[node] * share, cover[node] * (1 - share)]
    return np.array(left), np.array(cover)


@st.composite
def forests(draw, with_sets=False, max_values_per_leaf=2):
    """A forest and its splits. Some trees are a single leaf, and some need several words of a bitmask."""
    conditions, rng = draw(splits(with_sets)), draw(generators)
    leaf_counts = draw(st.lists(st.sampled_from([1, 2, 3, 7, 31, 32, 70]), min_size=1, max_size=6))
    values_per_leaf, n_groups = draw(st.integers(1, max_values_per_leaf)), draw(st.integers(1, 3))
    lefts, covers = zip(*(_tree(rng, count) for count in leaf_counts), strict=True)
    left, cover = np.concatenate(lefts), np.concatenate(covers)
    n_groups = min(n_groups, len(leaf_counts)) if values_per_leaf == 1 else 1
    forest = Forest.from_nodes(
        sizes=np.array([len(each) for each in lefts]),
        left=left,
        right=left + 1,
        values=rng.normal(size=(sum(leaf_counts), values_per_leaf)),
        output_index=np.arange(len(leaf_counts)) % n_groups,
        n_outputs=n_groups * values_per_leaf,
        cover=cover,
        row_counts=cover,
    )
    split_id = rng.integers(len(conditions), size=forest.n_inner)
    return forest.remap_splits(split_id, np.zeros(forest.n_inner, bool)), conditions


@st.composite
def symmetric_forests(draw, uniform_depth=False):
    conditions, rng = draw(splits()), draw(generators)
    depths = np.array(draw(st.lists(st.integers(int(uniform_depth), 5), min_size=1, max_size=5)))
    depths = np.full_like(depths, depths[0]) if uniform_depth else depths
    leaf_id = np.concatenate([np.arange(2**depth) for depth in depths])
    values = rng.normal(size=(len(leaf_id), draw(st.sampled_from([1, 2, 9]))))
    split_id, cover = rng.integers(len(conditions), size=depths.sum()), rng.integers(9, size=len(leaf_id))
    return SymmetricForest(depths, split_id, values, cover.astype(float), leaf_id), conditions
