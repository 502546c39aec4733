"""Reads the last model of a specification, which makes the prediction."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from ...frontend.support_vectors import SupportVectorMachine
from ...ir.ensemble import Link
from ...ir.forest import unreadable_model_error
from ...lowering.kernels import Kernel
from ...utils.arrays import F64, I64, OBJECT, Array
from ..unknown import unknown_error
from .models import Fitted, GlmClassifier, GlmRegressor, SupportVectorClassifier, SupportVectorRegressor
from .trees import TreeEnsembleClassifier, TreeEnsembleRegressor, read_nodes

Choice = TypeVar("Choice")
_SOFTMAX_WITH_ZERO = 3


def chosen(message: Any, field: str, choices: Mapping[int, Choice]) -> Choice:
    """For an enumeration."""
    if (value := getattr(message, field)) not in choices:
        raise unknown_error(f"the {field} {value}", "coremltools", "Convert the model again")
    return choices[value]


def one_of(message: Any, group: str) -> tuple[str, Any]:
    if (name := message.WhichOneof(group)) is None:
        raise unreadable_model_error(f"its {message.DESCRIPTOR.name} has no {group}")
    return name, getattr(message, name)


def finite(values: Any) -> Array:
    if not np.isfinite(array := np.array(values, F64)).all():
        raise unreadable_model_error("some of its numbers are infinite or NaN")
    return array


def _labels(classifier: Any) -> Array:
    kind, labels = one_of(classifier, "ClassLabels")
    if not 2 <= len({*labels.vector}) == len(labels.vector):
        raise unreadable_model_error("it does not have two or more distinct classes")
    return np.array(list(labels.vector), OBJECT if kind == "stringClassLabels" else I64)


def _require_scores(n_scores: int, classes: Array, may_be_one: bool) -> None:
    if n_scores != len(classes) and not (may_be_one and n_scores == 1 and len(classes) == 2):
        raise unreadable_model_error(f"it gives {n_scores} scores for {len(classes)} classes")


def _tree_parts(model: Any, width: int) -> tuple[Any, Array, Link]:
    """With a reference class, that becomes a first output which stays zero."""
    trees, links = model.treeEnsemble, {0: Link.IDENTITY, 1: Link.SOFTMAX, 2: Link.SIGMOID, 3: Link.SOFTMAX}
    link, base = chosen(model, "postEvaluationTransform", links), finite(trees.basePredictionValue)
    if not 0 < len(base) == trees.numPredictionDimensions:
        raise unreadable_model_error("it does not have a base value for each output")
    nodes = read_nodes(trees.nodes, width, len(base))
    if model.postEvaluationTransform == _SOFTMAX_WITH_ZERO:
        return replace(nodes, term_output=nodes.term_output + 1), np.r_[0, base], link
    return nodes, base, link


def _tree_classifier(model: Any, width: int) -> TreeEnsembleClassifier:
    (nodes, base, link), classes = _tree_parts(model, width), _labels(model)
    _require_scores(len(base), classes, may_be_one=link is not Link.SOFTMAX)
    return TreeEnsembleClassifier(nodes, base, link, classes)


def _coefficients(model: Any, width: int) -> tuple[Array, Array]:
    if {len(each.value) for each in model.weights} != {width} or len(model.offset) != len(model.weights):
        raise unreadable_model_error(f"it lacks an offset, or a weight for each of its {width} features")
    return finite([each.value for each in model.weights]).T, finite(model.offset)


def _glm_regressor(model: Any, width: int) -> GlmRegressor:
    link: Any = chosen(model, "postEvaluationTransform", {0: "identity", 1: "logit", 2: "probit"})
    return GlmRegressor(*_coefficients(model, width), link)


def _glm_classifier(model: Any, width: int) -> GlmClassifier:
    (weights, offsets), classes = _coefficients(model, width), _labels(model)
    link: Any = chosen(model, "postEvaluationTransform", {0: "logit", 1: "probit"})
    of_many = chosen(model, "classEncoding", {0: "softmax", 1: "one_vs_rest"})
    if len(classes) == 2 and len(offsets) == 1:
        return GlmClassifier(weights, offsets, link, classes)
    if link == "probit":
        raise unreadable_model_error("it has the probit link for more than one score")
    if of_many == "softmax":  # the first class is the reference
        weights, offsets = np.c_[np.zeros(width), weights], np.r_[0, offsets]
    _require_scores(len(offsets), classes, may_be_one=False)
    return GlmClassifier(weights, offsets, "softmax" if of_many == "softmax" else "one_vs_rest", classes)


def _kernel(model: Any) -> Kernel:
    name, kernel = one_of(model.kernel, "kernel")
    settings = (getattr(kernel, *each) for each in (("gamma", 1.0), ("degree", 3), ("c", 0.0)))
    return Kernel(name.removesuffix("Kernel"), *settings)  # type: ignore[arg-type]


def _vectors(model: Any, width: int) -> Any:
    kind, stored = one_of(model, "supportVectors")
    if kind == "denseSupportVectors":
        if {len(each.values) for each in stored.vectors} != {width}:
            raise unreadable_model_error(f"its support vectors do not have {width} values each")
        return sparse.csr_matrix(np.array([each.values for each in stored.vectors], F64))
    entries = [(i, node.index - 1, node.value) for i, each in enumerate(stored.vectors) for node in each.nodes]
    row, column, value = np.array(entries, F64).reshape(-1, 3).T
    if not ((column >= 0) & (column < width)).all():
        raise unreadable_model_error(f"a support vector has an index outside 1 to {width}")
    return sparse.csr_matrix((value, (row.astype(I64), column.astype(I64))), (len(stored.vectors), width))


def _support_vector_regressor(model: Any, width: int) -> SupportVectorRegressor:
    coefficients, rho = finite([model.coefficients.alpha]), finite([model.rho])
    return SupportVectorRegressor(SupportVectorMachine(_kernel(model), _vectors(model, width), coefficients, rho))


def _support_vector_classifier(model: Any, width: int) -> SupportVectorClassifier:
    coefficients, rho = finite([each.alpha for each in model.coefficients]), finite(model.rho)
    classes = _labels(model), list(model.numberOfSupportVectorsPerClass)
    sigmoids = finite([model.probA, model.probB]) if model.probA or model.probB else None
    machine = SupportVectorMachine(_kernel(model), _vectors(model, width), coefficients, rho, *classes, sigmoids)
    return SupportVectorClassifier(machine)


#: By the type of the model. Each takes its message, and the number of its features.
PREDICTORS: dict[str, Callable[[Any, int], Fitted]] = {
    "treeEnsembleRegressor": lambda model, width: TreeEnsembleRegressor(*_tree_parts(model, width)),
    "treeEnsembleClassifier": _tree_classifier,
    "glmRegressor": _glm_regressor,
    "glmClassifier": _glm_classifier,
    "supportVectorRegressor": _support_vector_regressor,
    "supportVectorClassifier": _support_vector_classifier,
}
