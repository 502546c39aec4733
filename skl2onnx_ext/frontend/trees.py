"""Tree models of every library. Their trees are only read here, and `lowering/trees.py` emits them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import OptionError, UnsupportedModelError
from ..ir.conditions import input_of, is_infinite
from ..ir.ensemble import ClassSpec, Ensemble, InitEstimator, Link
from ..ir.table import Table
from ..lowering.links import LINKS, emit_binary_probabilities, emit_softmax, emit_softmax_in_float32
from ..onnx_utils.builder import Value
from ..program.parts import TreeCall
from ..program.predictions import Classification, ModelOutputs, MultiTargetClassification, Output, Prediction
from ..registry.entry import Entry
from ..registry.lookup import toolkits_among, tree_toolkit_of
from ..registry.structure import final_estimator
from ..registry.toolkit import TreeToolkit
from ..utils.arrays import F32, F64, I64, OBJECT, offsets
from .context import Context
from .options import LEAF_OPTIONS
from .outputs import emit_outputs, tensor_output
from .own_code.roles import emit_own_link
from .reading import read
from .scores import emit_most_likely, emit_with_complement


def tree_model_entry(toolkit: TreeToolkit) -> Entry:
    return Entry(
        predict=emit_tree_prediction,
        outputs=emit_tree_outputs,
        predicts_a_matrix=lambda context, model: toolkit.predicts_a_matrix(model),
        sub_estimators=toolkit.sub_estimators,
        trees=toolkit,
        validates_input=toolkit.validates_input,
    )


def emit_trees(context: Context, model: Any, table: Table, leaf_outputs: Sequence[str] = ()) -> TreeCall:
    """Reads a tree model, and declares its results in the graph."""
    graph, toolkit = context.graph, _toolkit_of(model)
    ensemble, arithmetic = read(toolkit, model, table), context.tree_arithmetic(toolkit.sums_in_float32)
    if ensemble.predicts_leaf_ids:
        arithmetic = arithmetic.for_leaf_numbers()
    if leaf_outputs and not ensemble.trees.n_trees:
        raise OptionError("it has no trees, and so no leaves. Remove the option 'decision_leaf'.")
    tree_sum = graph.declare(arithmetic.output_dtype, len(ensemble.base_score))
    leaves = {
        name: graph.declare(I64 if name == "decision_leaf" else OBJECT, ensemble.trees.n_trees) for name in leaf_outputs
    }
    paths = partial(toolkit.decision_paths, model)
    call = TreeCall(context.node, table, ensemble, arithmetic, tree_sum, tree_sum, leaves=leaves, decision_paths=paths)
    if context.node.options.get("offset") and model is final_estimator(context.request.model):
        call = _emit_offset(call)
    context.parts.trees.append(call)
    for each in ensemble.rejected_values:
        context.reject_values(*each)
    if ensemble.linear_leaves is not None or ensemble.linear_coef is not None:  # a zero weight would make it NaN
        for column in (each for each in table.columns if not each.is_text):
            context.cannot_read(column, is_infinite(input_of(column)), "is infinite")
    return call


def emit_tree_prediction(context: Context, model: Any, table: Table) -> Prediction:
    trees = emit_trees(context, model, table)
    if trees.ensemble.outlier_threshold is not None:
        raise UnsupportedModelError("it can be the last step of a model, but not a member. Export it separately.")
    return _emit_link(context, trees)


def emit_tree_outputs(context: Context, model: Any, table: Table) -> ModelOutputs:
    offered = _toolkit_of(model).extra_options(model)
    trees = emit_trees(
        context, model, table, [name for name in LEAF_OPTIONS if name in offered and context.node.options.get(name)]
    )
    prediction, threshold = _emit_link(context, trees), trees.ensemble.outlier_threshold
    if threshold is not None and isinstance(prediction, Value):
        return ModelOutputs(_emit_outlier_outputs(context, -prediction, -threshold))
    main = emit_outputs(context, prediction)
    return ModelOutputs([*main.outputs, *(tensor_output(*each) for each in trees.leaves.items())], main.classes)


def _toolkit_of(model: Any) -> TreeToolkit:
    """A transformer that is made of trees is no tree model, and is read by the toolkit of its package."""
    return tree_toolkit_of(model) or next(each for each in toolkits_among([model]) if isinstance(each, TreeToolkit))


def _emit_offset(trees: TreeCall) -> TreeCall:
    margin, default = trees.margin, trees.ensemble.default_offset
    if default is None:
        raise OptionError(
            "its library has no offsets; docs/inputs.md lists those that have. Remove the option 'offset'."
        )
    graph = margin.graph
    offset = graph.emit_node(
        "Identity", [margin.broadcast_rows(graph.constant(default, margin.dtype))], margin.dtype, len(default)
    )
    return replace(trees, margin=margin + (offset - default if default.any() else offset), offset=offset)


def _emit_link(context: Context, trees: TreeCall) -> Prediction:
    ensemble, margin = trees.ensemble, trees.margin
    if ensemble.init is not None:
        margin = margin + _emit_init_margin(context, ensemble, ensemble.init).cast(margin.dtype)
    mean = margin / ensemble.divisor
    if ensemble.link_function is not None:
        return emit_own_link(context, ensemble.link_function, mean)
    if not ensemble.class_specs:
        return LINKS[ensemble.link](mean * ensemble.scale).cast(context.dtype)
    if ensemble.link is Link.PROBABILITIES:
        prediction = _emit_mean_probabilities(trees, mean)
    else:
        prediction = _emit_classification(context, ensemble, margin, mean)
    if (thresholds := ensemble.class_specs[0].class_thresholds) is not None and isinstance(prediction, Classification):
        # In the type of the sum, so that a probability that equals its threshold is rounded as that is.
        dtype = F64 if trees.arithmetic.sums_in_float64 else F32
        return replace(prediction, index=(prediction.emit_response("predict_proba").cast(dtype) / thresholds).argmax())
    return prediction


def _emit_init_margin(context: Context, ensemble: Ensemble, init: InitEstimator) -> Value:
    if not ensemble.class_specs:
        return context.emit_regression(init.model, init.table)
    probabilities = context.emit_classification(init.model, init.table).emit_response("predict_proba")
    log = probabilities.clip(init.epsilon, 1 - init.epsilon).emit("Log")
    if ensemble.link is Link.SIGMOID:
        return (log.take([1]) - log.take([0])) / ensemble.scale
    return log - log.sum() / log.width if init.is_centered else log


def _emit_mean_probabilities(trees: TreeCall, mean: Value) -> Prediction:
    """For a forest whose leaves hold probabilities.

    Rounding is monotone, so a plain mean of values in [0, 1] stays in [0, 1]. A sum by limbs may not, and is clipped.
    """
    values, class_specs = trees.ensemble.trees.values, trees.ensemble.class_specs
    stays_in_range = not trees.arithmetic.sums_in_float64 and values.min() >= 0 and values.max() <= 1
    probabilities = mean if stays_in_range else LINKS[Link.PROBABILITIES](mean)
    targets = [
        emit_most_likely(spec.classes, probabilities.take(first + np.arange(len(spec.classes))))
        for spec, first in zip(class_specs, offsets([len(spec.classes) for spec in class_specs]), strict=True)
    ]
    return targets[0] if len(targets) == 1 else MultiTargetClassification(targets, as_sequence=False)


def _emit_classification(context: Context, ensemble: Ensemble, margin: Value, mean: Value) -> Classification:
    spec = ensemble.class_specs[0]
    if margin.width == 1 and ensemble.link is Link.SIGMOID:
        index, probabilities = _emit_binary_classification(ensemble, mean, context.feeds_splits)
    else:
        keeps_last_bit = context.feeds_splits and margin.dtype != context.dtype and ensemble.link is Link.SOFTMAX
        probabilities = (emit_softmax_in_float32 if keeps_last_bit else LINKS[ensemble.link])(mean * ensemble.scale)
        if margin.width > 1 and not spec.multilabel:
            index = (margin if ensemble.link is Link.SOFTMAX else probabilities).argmax()
        elif ensemble.link is Link.SIGMOID:
            index = _emit_above_threshold(spec, mean)
        else:
            index = (probabilities > 0.5).cast(I64)
        probabilities = emit_with_complement(probabilities) if margin.width == 1 else probabilities
    classes, dtype = np.asarray(spec.classes), context.dtype
    if len(classes) == 1:  # training saw one class, but the library still gives two columns
        classes = np.repeat(classes, probabilities.width)
    return Classification(classes, index, probabilities.cast(dtype), lambda: margin.cast(dtype), spec.multilabel)


def _emit_binary_classification(ensemble: Ensemble, mean: Value, feeds_splits: bool) -> tuple[Value, Value]:
    """The class index and both probabilities.

    A Softmax takes the fewest nodes. But it fails on an infinite margin, which linear terms can give, and its last bit
    differs more often from Python's.
    """
    spec, is_bounded = ensemble.class_specs[0], ensemble.linear_coef is None and ensemble.linear_leaves is None
    if feeds_splits or not is_bounded or spec.decision_threshold or ensemble.scale <= 0:
        return _emit_above_threshold(spec, mean), emit_binary_probabilities(mean, ensemble.scale)
    logits = mean * (np.array([-0.5, 0.5]) * ensemble.scale)
    return logits.argmax(last=spec.second_wins_ties), emit_softmax(logits)


def _emit_above_threshold(spec: ClassSpec, mean: Value) -> Value:
    return (mean >= spec.decision_threshold if spec.second_wins_ties else mean > spec.decision_threshold).cast(I64)


def _emit_outlier_outputs(context: Context, score_samples: Value, offset: float) -> list[Output]:
    decision = score_samples - offset
    label = context.graph.where(decision >= 0, 1, -1, I64)
    outputs = [tensor_output("label", label), tensor_output("scores", decision)]
    if context.node.options.get("score_samples"):
        outputs.append(tensor_output("score_samples", score_samples))
    return outputs
