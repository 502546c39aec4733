"""`Tree` and `TreeEnsemble`: the public description of a model that `register_trees` takes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike


@dataclass(frozen=True, eq=False)
class Tree:
    """A binary tree as arrays with an entry for each node. Node 0 is the root.

    A row goes to the left child where `x[feature] <= threshold`. Only a leaf's `value` counts, and only an inner node's
    `feature`, `threshold` and `missing_left`.
    """

    #: The numbers of the children. `left` is negative at a leaf.
    left: ArrayLike
    right: ArrayLike
    feature: ArrayLike
    threshold: ArrayLike
    #: `[nodes]`, or `[nodes, k]` for a tree that adds to `k` outputs.
    value: ArrayLike
    _: KW_ONLY
    #: Whether NaN goes left: for each node, or for all.
    missing_left: ArrayLike = False
    #: By node: the whole numbers, such as category codes, that go left there. It replaces the node's threshold.
    left_sets: Mapping[int, Sequence[int]] = field(default_factory=dict)
    #: The first output that the tree adds to.
    output: int = 0
    #: The training rows that reached each node. SHAP values need it, and it puts the likelier branch first.
    cover: ArrayLike | None = None


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """Predicts `link(margin)`, where the margin is `base_score` plus the sum of the trees."""

    trees: Sequence[Tree]
    _: KW_ONLY
    #: A number, or one for each output.
    base_score: ArrayLike = 0.0
    #: "identity", "exp", "sigmoid" or "softmax". For a regressor, also numpy code on the `[rows, outputs]` margin.
    link: str | Callable[[Any], Any] = "identity"
    #: A classifier's labels, in the order of its probabilities. A single margin is that of the second of two.
    classes: ArrayLike | None = None
    #: The dtype to which the model converts its input before it compares.
    dtype: DTypeLike = np.float64
    #: By feature: the categories whose positions the trees read. An unseen value is -1, and a missing one NaN.
    categories: Mapping[int, Sequence[Any]] = field(default_factory=dict)
