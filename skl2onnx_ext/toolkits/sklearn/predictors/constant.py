"""Predictors that ignore their input."""

from typing import Any

import numpy as np

from ....errors import UnsupportedModelError
from ....frontend.context import Context
from ....frontend.scores import emit_most_likely
from ....ir.column_ops import plain_copy
from ....ir.table import Table
from ....lowering.features.gather import tensor_of
from ....onnx_utils.builder import Value
from ....program.predictions import Prediction
from ....utils.class_names import isinstance_by_name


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
