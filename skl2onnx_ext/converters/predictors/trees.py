"""Tree models: read, summed, and passed through their link."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import UnsupportedModelError
from ...ir.ensemble import ClassSpec, Ensemble, Link
from ...ir.table import Table
from ...lowering import ensemble as trees
from ...lowering.links import LINKS, emit_binary_probabilities, emit_softmax
from ...onnx_utils.builder import Value
from ...readers import READERS, read
from ...readers.sklearn import reader as sklearn
from ...utils.arrays import F32, I64, OBJECT, offsets
from ...utils.class_names import dispatch_by_mro, isinstance_by_name
from ..outputs import Output, emit_outputs, tensor_output
from ..predictions import Classification, MultiTargetClassification, Prediction, emit_most_likely, emit_with_complement
from ..transformers.encoders import encode_one_hot

if TYPE_CHECKING:
    from ..context import Context


def predicted(context: Context, model: Any, table: Table) -> Prediction:
    if isinstance_by_name(model, "sklearn.IsolationForest"):
        raise UnsupportedModelError("it can be the last step of a model, but not a member. Export it apart.")
    return _prediction(context, model, table, ensemble_of(model, table))


def outputs(context: Context, model: Any, table: Table) -> tuple[list[Output], Any]:
    ensemble = ensemble_of(model, table)
    prediction = _prediction(context, model, table, ensemble)
    if isinstance_by_name(model, "sklearn.IsolationForest") and isinstance(prediction, Value):
        return _outlier_outputs(context, -prediction, model.offset_), None
    main, classes = emit_outputs(context, prediction)
    return [*main, *(_leaf_outputs(context, model, ensemble) if has_leaf_outputs(model) else [])], classes


def embedding(context: Context, model: Any, table: Table) -> Table:
    ensemble = read(sklearn.read_forest, model, table)
    context.ensembles.append(ensemble)
    numbers = np.concatenate([np.flatnonzero(tree.children_left < 0) for tree in sklearn.trees_of(model)])
    leaves = Table.over(trees.leaf_numbers(context.graph, ensemble, numbers, context.demands), "leaves")
    return encode_one_hot(context, model.one_hot_encoder_, leaves)


def has_leaf_outputs(model: Any) -> bool:
    return isinstance_by_name(model, "sklearn.BaseDecisionTree", "sklearn.BaseForest")


def ensemble_of(model: Any, table: Table) -> Ensemble:
    reader = dispatch_by_mro(model, READERS)
    assert reader is not None
    return read(reader, model, table)


def _prediction(context: Context, model: Any, table: Table, ensemble: Ensemble) -> Prediction:
    context.ensembles.append(ensemble)
    demands = context.demands
    if ensemble.adds_in_float and context.is_compared and context.site.precision != "double":
        demands = replace(demands, dtype=F32, exact=False, in_order=True)
    margin = trees.margin(context.graph, ensemble, demands)
    if isinstance_by_name(model, "sklearn.BaseGradientBoosting") and sklearn.starts_from_a_model(model):
        margin = margin + _first_guess(context, model, table, ensemble).cast(margin.dtype)
    mean = margin / ensemble.divisor
    if not ensemble.class_specs:
        return LINKS[ensemble.link](mean * ensemble.scale).cast(context.dtype)
    if ensemble.link is not Link.PROBABILITIES:
        return _classification(context, ensemble, ensemble.class_specs[0], margin)
    values = ensemble.trees.values
    stays_within = not demands.exact and values.min() >= 0 and values.max() <= 1  # rounding keeps the order of sums
    shares = mean if stays_within else LINKS[Link.PROBABILITIES](mean)
    sizes = [len(each.classes) for each in ensemble.class_specs]
    targets = [
        emit_most_likely(each.classes, shares.take(first + np.arange(len(each.classes))))
        for each, first in zip(ensemble.class_specs, offsets(sizes), strict=True)
    ]
    return targets[0] if len(targets) == 1 else MultiTargetClassification(targets, as_sequence=False)


def _classification(context: Context, ensemble: Ensemble, class_spec: ClassSpec, margin: Value) -> Classification:
    mean = margin / ensemble.divisor
    if margin.width == 1 and ensemble.link is Link.SIGMOID:
        index, probabilities = _of_two_classes(ensemble, class_spec, mean, context.is_compared)
    else:
        probabilities = LINKS[ensemble.link](mean * ensemble.scale)
        if margin.width > 1 and not class_spec.multilabel:
            index = (margin if ensemble.link is Link.SOFTMAX else probabilities).argmax()
        elif ensemble.link is Link.SIGMOID:
            index = _above_boundary(class_spec, mean)
        else:
            index = (probabilities > 0.5).cast(I64)
        probabilities = emit_with_complement(probabilities) if margin.width == 1 else probabilities
    classes, dtype = np.asarray(class_spec.classes), context.dtype
    if len(classes) == 1:  # training saw one class, but the library still gives two columns
        classes = np.repeat(classes, probabilities.width)
    return Classification(classes, index, probabilities.cast(dtype), lambda: margin.cast(dtype), class_spec.multilabel)


def _of_two_classes(ensemble: Ensemble, class_spec: ClassSpec, mean: Value, is_compared: bool) -> tuple[Value, Value]:
    """The index and the probabilities.

    Softmax takes the fewest nodes, but no infinite margin, and its last bit differs more often from Python's.
    """
    is_bounded = ensemble.weights is None and ensemble.linear_leaves is None
    if is_compared or not is_bounded or class_spec.decision_threshold or ensemble.scale <= 0:
        return _above_boundary(class_spec, mean), emit_binary_probabilities(mean, ensemble.scale)
    both = mean * (np.array([-0.5, 0.5]) * ensemble.scale)
    return both.argmax(last=class_spec.second_wins_ties), emit_softmax(both)


def _above_boundary(class_spec: ClassSpec, mean: Value) -> Value:
    return (
        mean >= class_spec.decision_threshold if class_spec.second_wins_ties else mean > class_spec.decision_threshold
    ).cast(I64)


def _first_guess(context: Context, model: Any, table: Table, ensemble: Ensemble) -> Value:
    """GradientBoosting's `init` estimator, as a margin."""
    table = sklearn.matched(model, table).cast(F32)
    if not ensemble.class_specs:
        return context.regress(model.init_, table)
    guess = context.classify(model.init_, table).response("predict_proba")
    tiny = float(np.finfo(np.float64 if hasattr(model._loss, "link") else np.float32).eps)
    log = guess.clip(tiny, 1 - tiny).apply("Log")
    if ensemble.link is Link.SIGMOID:
        return (log.take([1]) - log.take([0])) / ensemble.scale
    return log - log.sum() / log.width if hasattr(model._loss, "link") else log


def _outlier_outputs(context: Context, score: Value, offset: float) -> list[Output]:
    decision = score - offset
    found = [tensor_output("label", context.graph.where(decision >= 0, 1, -1, I64)), tensor_output("scores", decision)]
    return [*found, tensor_output("score_samples", score)] if context.site.options.get("score_samples") else found


def _leaf_outputs(context: Context, model: Any, ensemble: Ensemble) -> list[Output]:
    wanted = [name for name in ("decision_path", "decision_leaf") if context.site.options.get(name)]
    if not wanted:
        return []
    fitted = sklearn.trees_of(model)
    own_numbers = [np.flatnonzero(tree.children_left < 0) for tree in fitted]
    numbers = np.concatenate(own_numbers)
    leaf = trees.leaf_numbers(context.graph, ensemble, np.arange(len(numbers)), context.demands).cast(I64)
    tables = {"decision_leaf": numbers}
    if "decision_path" in wanted:
        context.graph.reserve(sum(tree.node_count * tree.n_leaves for tree in fitted))
        paths = [path for tree, own in zip(fitted, own_numbers, strict=True) for path in _paths(tree, own)]
        tables["decision_path"] = np.array(paths, OBJECT)
    return [tensor_output(name, leaf.gather_from(tables[name])) for name in wanted]


def _paths(tree: Any, leaves: Any) -> list[str]:
    """For each leaf a digit for each node: 1 for those on the way to it."""
    digits, parent, node = np.full((len(leaves), tree.node_count), b"0"), sklearn.parents_of(tree), leaves
    for _ in range(tree.max_depth + 1):
        digits[np.arange(len(leaves)), node] = b"1"
        node = parent[node]
    return [row.tobytes().decode() for row in digits]
