"""Linear classifiers and constant predictors. skl2onnx has no converter for these, or no usable margin in float64."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse, special

from ....errors import UnsupportedModelError
from ....frontend.context import Context
from ....frontend.fallback import delegate
from ....frontend.scores import emit_class_index, emit_most_likely, emit_normalized
from ....ir.column_ops import plain_copy
from ....ir.table import Table
from ....lowering.features.gather import tensor_of
from ....lowering.features.materialize import emit_columns
from ....lowering.links import emit_binary_probabilities, emit_sigmoid, emit_softmax
from ....onnx_utils.builder import Value
from ....program.predictions import Classification, Prediction
from ....utils.arrays import Array
from ....utils.class_names import isinstance_by_name


def emit_linear_classifier(context: Context, model: Any, table: Table) -> Prediction:
    if getattr(getattr(model, "_label_binarizer", None), "y_type_", "").startswith("multilabel"):
        return delegate.emit_prediction(context, model, table)
    weights = np.atleast_2d(model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_)
    margin = emit_columns(table.aligned_with(model).numbers().columns, context.dtype) @ weights.T + model.intercept_
    probabilities = _link(model, margin.width)(margin) if hasattr(model, "predict_proba") else None
    return Classification(np.asarray(model.classes_), emit_class_index(margin), probabilities, lambda: margin)


def _link(model: Any, width: int) -> Callable[[Value], Value]:
    """Identified by calling `predict_proba`, because it depends on the model's settings and on the release."""
    clone, z = plain_copy(model), np.linspace(0.5, 2, width)[None]
    clone.coef_, clone.intercept_, clone.n_features_in_ = np.eye(width), np.zeros(width), width
    given = clone.predict_proba(z)[:, -1]
    candidates: list[tuple[Array, Callable[[Value], Value]]] = (
        [
            (special.expit(z), emit_binary_probabilities),
            (special.expit(2 * z), lambda m: emit_binary_probabilities(m, 2)),
        ]
        if width == 1
        else [
            (special.softmax(z), emit_softmax),
            (special.expit(z) / special.expit(z).sum(), lambda m: emit_normalized(emit_sigmoid(m), 0)),
        ]
    )
    for expected, link in candidates:
        if np.allclose(expected[:, -1], given, rtol=1e-9):
            return link
    raise UnsupportedModelError("its probabilities follow no known link. Register your own converter for it.")


def emit_constant(context: Context, model: Any, table: Table) -> Prediction:
    if getattr(model, "strategy", None) in ("stratified", "uniform"):
        raise UnsupportedModelError(
            f"strategy={model.strategy!r} is random, not deterministic. Refit it with a different strategy."
        )
    graph, row = context.graph, np.zeros((1, len(table)))

    def emit_repeated(values: Any) -> Value:
        return tensor_of(table.columns[0].source).broadcast_rows(graph.constant(np.ravel(values), context.dtype))

    if isinstance_by_name(model, "sklearn._ConstantPredictor"):  # OneVsRest's member for a label that never changes
        label = float(model.y_[0])
        return emit_most_likely(np.arange(2), emit_repeated([1 - label, label]), lambda: emit_repeated(label))
    clone = plain_copy(model)
    if isinstance_by_name(model, "sklearn.DummyRegressor"):
        return emit_repeated(clone.predict(row))
    return emit_most_likely(model.classes_, emit_repeated(clone.predict_proba(row)))
