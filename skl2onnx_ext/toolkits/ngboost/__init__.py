"""NGBoost. Each parameter of its distribution is a sum of scikit-learn trees, and `predict` gives the mean."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import UnsupportedModelError
from ...frontend.registered.entries import trees_entry
from ...frontend.registered.flat_trees import Tree, TreeEnsemble
from ...registry.toolkit import Toolkit
from ...utils.arrays import Array
from ...utils.class_names import isinstance_by_name


@dataclass(frozen=True)
class _Mean:
    """The mean is `link(weights @ parameters + offset)`. Trees of a parameter without weight stay out of the file."""

    #: `[outputs, leading parameters]`
    weights: Any
    link: str | Callable[[Any], Any] = "identity"
    offset: float = 0.0


def _lognormal_mean(margin: Array) -> Array:
    return np.exp(margin[:, 0] + np.exp(margin[:, 1]) ** 2 / 2)


def _t_mean(margin: Array) -> Array:
    """scipy gives infinity up to one degree of freedom."""
    return np.where(margin[:, 1] > 0, margin[:, 0], np.inf)


_MEANS = {
    **dict.fromkeys(("Normal", "NormalFixedVar", "Laplace", "TFixedDf", "TFixedDfFixedVar"), _Mean([[1]])),
    **dict.fromkeys(("Exponential", "Poisson"), _Mean([[1]], "exp")),
    "Beta": _Mean([[1, -1]], "sigmoid"),
    "T": _Mean([[1, 0, 0], [0, 0, 1]], _t_mean),
    "HalfNormal": _Mean([[1]], "exp", np.log(2 / np.pi) / 2),
    "Gamma": _Mean([[1, -1]], "exp"),
    "LogNormal": _Mean([[1, 0], [0, 1]], _lognormal_mean),
}


def read(model: Any) -> TreeEnsemble:
    mean, classes = _mean_of(model.Dist), None
    if hasattr(model, "predict_proba"):
        classes = getattr(model, "classes_", np.arange(model.Dist.n_params + 1))
    weights = np.array(mean.weights, float)
    trees = [
        _tree(learners[parameter], columns, -model.learning_rate * scaling * weights[output, parameter], output)
        for learners, scaling, columns in zip(model.base_models, model.scalings, model.col_idxs, strict=True)
        for output, parameter in np.argwhere(weights).tolist()
    ]
    base_score = weights @ np.ravel(model.init_params)[: weights.shape[1]] + mean.offset
    return TreeEnsemble(trees, base_score=base_score, link=mean.link, classes=classes, dtype=np.float32)


def _mean_of(distribution: Any) -> _Mean:
    name, n_params = distribution.__name__, distribution.n_params
    if name == "Categorical":  # the first class has the logit 0
        return _Mean([[1]], "sigmoid") if n_params == 1 else _Mean(np.eye(n_params + 1, n_params, -1), "softmax")
    if name == "MVN":  # k means, and k * (k + 1) / 2 parameters of the covariance
        return _Mean(np.eye((math.isqrt(9 + 8 * n_params) - 3) // 2))
    if name not in _MEANS:
        raise UnsupportedModelError(
            f"the mean of its distribution {name} has no ONNX form here. Refit with one that docs/models.md lists."
        )
    return _MEANS[name]


def _tree(learner: Any, columns: Any, factor: float, output: int) -> Tree:
    if not isinstance_by_name(learner, "sklearn.DecisionTreeRegressor"):
        raise UnsupportedModelError(
            f"its base learner is a {type(learner).__name__}. Refit with a DecisionTreeRegressor as `Base`."
        )
    tree = learner.tree_
    return Tree(
        tree.children_left,
        tree.children_right,
        np.asarray(columns)[np.maximum(tree.feature, 0)],
        tree.threshold,
        tree.value[:, 0, 0] * factor,
        missing_left=getattr(tree, "missing_go_to_left", False),
        output=output,
        cover=tree.n_node_samples,
    )


TOOLKIT = Toolkit("NGBoost", "ngboost", {"ngboost.NGBoost": trees_entry(read)})
