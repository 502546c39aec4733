"""interpret's Explainable Boosting Machines. Each term is a table over the bins of its features, and becomes a tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import UnsupportedModelError
from ...frontend.registered.entries import trees_entry
from ...frontend.registered.flat_trees import Tree, TreeEnsemble
from ...registry.toolkit import Toolkit
from ...utils.arrays import Array, next_after, offsets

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
    for features, scores in zip(model.term_features_, model.term_scores_, strict=True):
        axes = [_axis(feature, model.bins_[feature], len(features)) for feature in features]
        table = scores[np.ix_(*(axis.places for axis in axes))]
        trees.append(_tree(axes, table.reshape(*table.shape[: len(axes)], -1)))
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


def _tree(axes: Sequence[_Axis], scores: Array) -> Tree:
    """A balanced tree with a leaf for each cell of `scores`, which is `[*bins, outputs]`.

    Each node is a block of cells from `low` up to `high`, and an inner node halves its longest side. The nodes are
    numbered level by level. The planner turns such a tree back into a table where that is smaller.
    """
    low, high, levels = np.zeros((1, len(axes)), int), np.array([scores.shape[:-1]]), []
    while len(low):
        rows, axis = np.arange(len(low)), (high - low).argmax(axis=1)
        middle, is_inner = (low + high)[rows, axis] // 2, (high - low)[rows, axis] > 1
        levels.append((is_inner, axis, middle, scores[tuple(low.T)]))
        is_halved = np.arange(len(axes)) == axis[:, None]
        low = np.stack([low, np.where(is_halved, middle[:, None], low)], axis=1)[is_inner].reshape(-1, len(axes))
        high = np.stack([np.where(is_halved, middle[:, None], high), high], axis=1)[is_inner].reshape(-1, len(axes))
    is_inner, axis, middle, values = map(np.concatenate, zip(*levels, strict=True))
    left = np.where(is_inner, 2 * np.cumsum(is_inner) - 1, -1)
    bounds = [each.upper_bounds for each in axes]
    first_bound = offsets([len(each) for each in bounds])[axis]
    threshold = np.concatenate(bounds)[first_bound + np.maximum(middle - 1, 0) * is_inner]
    return Tree(left, left + 1, np.array([each.feature for each in axes])[axis], threshold, values)


TOOLKIT = Toolkit("interpret", "interpret", {"interpret.EBMModel": trees_entry(read)})
