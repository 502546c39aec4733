"""The user's own code as a transformer, as the inverse of a target's transform, and as a predictor."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...errors import UnsupportedModelError
from ...ir.categories import map_categories
from ...ir.conditions import possible_values
from ...ir.table import Column, Container, Table
from ...lowering.features.materialize import emit_columns
from ...onnx_utils.builder import Value
from ...program.predictions import Classification, Prediction
from ...registry.entry import Entry
from ...tracing.inputs import sample_of
from ...utils.arrays import I64, Array
from ...utils.class_names import isinstance_by_name, require_no_instance_methods
from ..context import Context
from ..set_output import output_kind, outputs_frames
from .traced_step import TracedStep


def emit_own_transform(context: Context, model: Any, table: Table) -> Table:
    require_no_instance_methods(model)
    result = TracedStep(context, table).run(model, "transform")
    if outputs_frames(model) and hasattr(model, "get_feature_names_out") and not result.is_sparse:
        return Table(result.columns, Container.FRAME, frame_kind=output_kind(model))
    return result


def emit_own_link(context: Context, link: Any, margin: Value) -> Value:
    result = TracedStep(context, Table.from_tensor(margin, "margin")).run(link, None)
    return context.emit_columns(result.numbers().columns, context.dtype)


def emit_own_function(context: Context, function: Any, keywords: Mapping[str, Any] | None, table: Table) -> Table:
    return TracedStep(context, table).run(function, None, keywords)


def emit_own_inverse(
    context: Context, owner: Any, y: Value, method: str | None = "inverse_transform", keywords: Any = None
) -> Value:
    result = TracedStep(context, Table.from_tensor(y, "target")).run(owner, method, keywords)
    return emit_columns(result.numbers().columns, y.dtype)


def emit_own_prediction(context: Context, model: Any, table: Table) -> Prediction:
    """A classifier's label and probabilities are traced apart, and share the estimators that both call."""
    require_no_instance_methods(model)
    step = TracedStep(context, table)

    def emit_scores(method: str) -> Value:
        return context.emit_columns(step.run(model, method).numbers().columns, context.dtype)

    predicted = step.run(model, "predict")
    listed = None if step.result is None else possible_values(step.result.cells_[0].expr)
    if not predicted.is_vector:
        context.parts.predict_matrices.add(id(model))
    if predicted.names:
        context.parts.result_names[id(model)] = predicted.names
    has_probabilities = hasattr(model, "predict_proba")
    has_classes = hasattr(model, "classes_") and not isinstance_by_name(model, "sklearn.RegressorMixin")
    if not (has_probabilities or has_classes or predicted.columns[0].is_text):
        return context.emit_columns(predicted.numbers().columns, context.dtype)
    if len(predicted) > 1:
        raise UnsupportedModelError(
            "its `predict` gives several labels for a row. Export each target's model by itself."
        )
    probabilities = emit_scores("predict_proba") if has_probabilities else None
    label = predicted.columns[0]
    classes = _classes_of(model, step, label, probabilities, listed)
    keys = [str(each) if label.is_text else each for each in classes.tolist()]
    index = emit_columns([map_categories(label, keys, range(len(keys)), 0)], I64)
    emit_margin = (lambda: emit_scores("decision_function")) if hasattr(model, "decision_function") else None
    if probabilities is None and emit_margin is None:
        probabilities = index.equal(np.arange(len(classes))).cast(context.dtype)
    return Classification(classes, index, probabilities, emit_margin)


def _classes_of(model: Any, step: TracedStep, label: Column, probabilities: Value | None, listed: Any) -> Array:
    """The first that has its labels and width: its `classes_`, those of a classifier that it calls or of an encoder
    that it holds, and positions. Without probabilities the order is free, so the labels `listed` in its code will do.
    """
    inner = [each.classes for each in step.predictions.values() if isinstance(each, Classification)]
    own = [np.asarray(model.classes_)] if hasattr(model, "classes_") else []
    held = getattr(model, "__dict__", {}).values()
    inner += [each.classes_ for each in held if isinstance_by_name(each, "sklearn.LabelEncoder")]
    positions = [np.arange(probabilities.width)] if probabilities else [np.array(sorted(listed))] if listed else []
    seen = set(sample_of(label).tolist())
    for classes in (*own, *inner, *positions):
        keys = {str(each) if label.is_text else each for each in classes.tolist()}
        if seen <= keys and (probabilities is None or probabilities.width == len(classes)):
            return classes
    raise UnsupportedModelError(
        "its classes are not known, or `predict_proba` does not give a column for each. "
        "Give it an attribute `classes_` with the labels that `predict` returns, in the order of those columns."
    )


OWN_CODE_ENTRY = Entry(
    transform=emit_own_transform,
    predict=emit_own_prediction,
    inverse=emit_own_inverse,
    predicts_a_matrix=lambda context, model: (
        id(model) in context.parts.predict_matrices or not hasattr(model, "predict")
    ),
)
