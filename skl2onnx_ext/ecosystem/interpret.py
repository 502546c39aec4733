"""interpret's Explainable Boosting Machines. Each term is a table over the bins of its features, and becomes a tree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import UnsupportedModelError
from ..extending import register_trees
from ..readers.flat_trees import Tree, TreeEnsemble
from ..utils.arrays import Array, next_after

_LINKS = {"identity": "identity", "log": "exp", "logit": "sigmoid", "mlogit": "softmax"}


@dataclass(frozen=True, eq=False)
class _Axis:
    """One feature of a term, with its bins in ascending order and the bin of missing values last."""

    feature: int
    #: Each bin's place along the term's own table.
    places: Array
    #: The highest value of each bin but the last. The last of them is infinite, which only NaN fails.
    upper_bounds: Array


def read(model: Any) -> TreeEnsemble:
    if model.link_ not in _LINKS:
        raise UnsupportedModelError(
            f"its link {model.link_!r} is not supported. Refit it with its default objective, and two classes or more."
        )
    trees = []
    for features, scores, weights in zip(model.term_features_, model.term_scores_, model.bin_weights_, strict=True):
        axes = [_axis(feature, model.bins_[feature], len(features)) for feature in features]
        cells = np.ix_(*(axis.places for axis in axes))
        trees.append(_tree(axes, scores[cells].reshape(*weights[cells].shape, -1), weights[cells]))
    bins = {feature: model.bins_[feature][0] for features in model.term_features_ for feature in features}
    categories = {feature: list(each) for feature, each in bins.items() if isinstance(each, dict)}
    link, classes = _LINKS[model.link_], getattr(model, "classes_", None)
    return TreeEnsemble(trees, base_score=model.intercept_, link=link, classes=classes, categories=categories)


def _axis(feature: int, levels: Sequence[Any], n_features: int) -> _Axis:
    """A table's first place is for missing values and its last for unseen ones. Pairs may have coarser bins."""
    bins = levels[min(len(levels), n_features) - 1]
    if isinstance(bins, dict):  # the trees read positions among the first level's categories, and -1 for unseen ones
        places = [-1, *(bins.get(category, -1) for category in levels[0]), 0]
        return _Axis(feature, np.array(places), np.append(np.arange(-1, len(levels[0]) - 1), np.inf))
    return _Axis(feature, np.append(np.arange(1, len(bins) + 2), 0), np.append(next_after(bins, -1), np.inf))


def _tree(axes: Sequence[_Axis], scores: Array, weights: Array) -> Tree:
    """Cuts the table in two until each block has one score. `scores` is `[*bins, outputs]`.

    Boosting leaves large blocks of equal scores. So that few of them are cut through, a cut goes where the two sides
    differ along the most of its length. Among such places the middle one is taken, which keeps the tree shallow.
    """
    differs = [(np.diff(scores, axis=i) != 0).any(axis=-1) for i in range(len(axes))]
    blocks, nodes = [tuple(slice(0, size) for size in weights.shape)], []
    for block in blocks:
        cut = _best_cut(differs, block)
        if cut is None:
            nodes.append((-1, 0, 0.0))
            continue
        i, end = cut
        nodes.append((len(blocks), axes[i].feature, axes[i].upper_bounds[end - 1]))
        blocks += [_narrowed(block, i, block[i].start, end), _narrowed(block, i, end, block[i].stop)]
    left, feature, threshold = map(np.array, zip(*nodes, strict=True))
    values = [scores[tuple(each.start for each in block)] for block in blocks]
    return Tree(left, left + 1, feature, threshold, values, cover=[weights[block].sum() for block in blocks])


def _best_cut(differs: Sequence[Array], block: tuple[slice, ...]) -> tuple[int, int] | None:
    """The axis, and the first bin of the second half. None if the block has one score."""
    best, best_share = None, 0.0
    for i, along in enumerate(differs):
        inside = along[_narrowed(block, i, block[i].start, block[i].stop - 1)]
        share = inside.mean(axis=tuple(j for j in range(len(block)) if j != i))
        if share.max(initial=0) > best_share:
            best_share = share.max()
            places = np.flatnonzero(share == best_share)
            best = i, block[i].start + int(places[len(places) // 2]) + 1
    return best


def _narrowed(block: tuple[slice, ...], axis: int, start: int, stop: int) -> tuple[slice, ...]:
    return (*block[:axis], slice(start, stop), *block[axis + 1 :])


register_trees("interpret.EBMModel", read)
