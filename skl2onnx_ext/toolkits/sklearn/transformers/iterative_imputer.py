"""IterativeImputer. The file replays its fitted sequence of regressors, each on the values filled in so far."""

from typing import Any

import numpy as np

from ....errors import UnsupportedModelError
from ....frontend.context import Context
from ....ir.categories import is_missing
from ....ir.table import Table
from ....onnx_utils.builder import Value
from ....onnx_utils.control_flow import emit_if
from ....registry.entry import SubEstimators
from ....utils.arrays import I64
from ....utils.class_names import isinstance_by_name, package_of
from .imputers import imputer_output


def in_imputation_sequence(model: Any) -> SubEstimators:
    """Linear regressors are left out, because only their coefficients are read."""
    estimators = (each.estimator for each in vars(model).get("imputation_sequence_", ()))
    return [("estimator", each) for each in estimators if not _is_linear(each)]


def emit_iterative_imputer(context: Context, model: Any, table: Table) -> Table:
    if model.sample_posterior:
        raise UnsupportedModelError("sample_posterior=True draws random values. Refit it with sample_posterior=False.")
    graph, table = context.graph, table.aligned_with(model).floats()
    dtype, fills = context.precision.working_dtype(table.dtype), model.initial_imputer_.statistics_.astype(table.dtype)
    is_empty = np.asarray(getattr(model, "_is_empty_feature", np.isnan(fills)))
    kept = np.flatnonzero(~is_empty | model.keep_empty_features)
    given = context.emit_columns(table.take(kept).columns, dtype)
    mask = given.emit("IsNaN") if is_missing(model.missing_values) else given.equal(model.missing_values)
    initial = graph.where(mask, fills[kept], given)
    sequence = [each for each in model.imputation_sequence_ if not is_empty[kept[each.feat_idx]]]

    def emit_imputed() -> Value:
        x = initial
        for column, neighbours, estimator in sequence:
            prediction = _emit_regression(context, estimator, x, neighbours, table)
            low, high = model._min_value[column], model._max_value[column]
            prediction = prediction if (low, high) == (-np.inf, np.inf) else prediction.clip(low, high)
            x = graph.where(mask & graph.constant(np.arange(x.width) == column), prediction, x)
        return x

    if sequence and graph.target.subgraphs and not in_imputation_sequence(model):  # most batches miss no value
        filled = emit_if(mask.emit("NonZero", dtype=I64).emit("Size", dtype=I64) > 0, emit_imputed, lambda: given)
    else:
        filled = emit_imputed()
    result = Table.derived(filled, "IterativeImputer", ([each] for each in table.take(kept).columns))
    return imputer_output(model, result, table)


def _emit_regression(context: Context, estimator: Any, x: Value, neighbours: Any, table: Table) -> Value:
    if not _is_linear(estimator):
        features = Table.from_tensor(x, "IterativeImputer").take(neighbours).cast(table.dtype)
        return context.upstream_of_trees(True).emit_regression(estimator, features).cast(x.dtype)
    weights = np.zeros((x.width, 1))
    weights[neighbours, 0] = estimator.coef_
    return x @ weights + float(estimator.intercept_)


def _is_linear(estimator: Any) -> bool:
    return package_of(type(estimator)) == "sklearn" and isinstance_by_name(estimator, "sklearn.LinearModel")
