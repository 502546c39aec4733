"""Estimators that only route columns: pipelines, column transformers, unions, selectors and searches."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn import get_config

from ...errors import InputError, UnsupportedModelError
from ...ir.column_ops import Scale
from ...ir.table import Column, Container, Table, hstack
from ...readers.sklearn.reader import matched
from ...request.estimator_tree import holds_trees

if TYPE_CHECKING:
    from ..context import Context

Unwrap = Callable[["Context", Any, Table], tuple[Any, Table]]


def outputs_frames(step: Any) -> bool:
    configured = getattr(step, "_sklearn_output_config", {}).get("transform")
    return (configured or get_config()["transform_output"]) != "default"


def as_output_of(step: Any, table: Table) -> Table:
    """In the container that `set_output` asks for."""
    if outputs_frames(step) and not table.is_sparse and not table.is_frame:
        return Table([replace(column, categories=None) for column in table.columns], Container.FRAME)
    return table


def emit_pipeline_steps(context: Context, model: Any, table: Table) -> tuple[Any, Table]:
    *steps, last = [None if isinstance(step, str) else step for _, step in model.steps]
    for i, step in enumerate(steps):
        if not hasattr(step, "fit_resample"):  # imbalanced-learn's samplers act only in training
            table = context.compared(any(map(holds_trees, [*steps[i + 1 :], last]))).transform(step, table)
    return last, table


def unwrap_search(context: Context, model: Any, table: Table) -> tuple[Any, Table]:
    if not hasattr(model, "best_estimator_"):
        raise UnsupportedModelError(
            "with refit=False it keeps no model. Fit one with its best_params_, and export that."
        )
    return model.best_estimator_, table


def unwrap_frozen(context: Context, model: Any, table: Table) -> tuple[Any, Table]:
    return model.estimator, table


def transformed_by(unwrap: Unwrap) -> Callable[[Context, Any, Table], Table]:
    return lambda context, model, table: context.transform(*unwrap(context, model, table))


def emit_column_transformer(context: Context, model: Any, table: Table) -> Table:
    parts = [
        (name, step, model._transformer_to_input_indices[name])
        for name, step, _ in model.transformers_
        if not (isinstance(step, str) and step == "drop") and len(model._transformer_to_input_indices[name])
    ]
    position = _positions(model, table, sorted({i for _, _, indices in parts for i in indices}))
    tables = [
        _apply_weight(context.transform(step, table.take(position[i] for i in indices)), model, name)
        for name, step, indices in parts
    ]
    dense = Container.FRAME if outputs_frames(model) else Container.ARRAY
    return hstack(tables, Container.SPARSE if model.sparse_output_ else dense)


def _positions(model: Any, table: Table, used: list[int]) -> dict[int, int]:
    """Where each used column of training stands in the table, which may lack the dropped ones."""
    if table.names is not None and hasattr(model, "feature_names_in_"):
        found = table.positions_of([model.feature_names_in_[i] for i in used])
        if found is not None:
            return dict(zip(used, found, strict=True))
    if len(table) != model.n_features_in_ and not (table.names_are_arbitrary and max(used, default=0) < len(table)):
        raise InputError(
            f"it was fitted on {model.n_features_in_} columns, but gets {len(table)}. "
            "Give a sample or `initial_types` with the columns that `predict` takes."
        )
    return {i: i for i in used}


def emit_feature_union(context: Context, model: Any, table: Table) -> Table:
    tables = [
        _apply_weight(context.transform(step, table), model, name)
        for name, step in model.transformer_list
        if not (isinstance(step, str) and step == "drop")
    ]
    if any(each.is_sparse for each in tables):
        return hstack(tables, Container.SPARSE)
    return hstack(tables, Container.FRAME if outputs_frames(model) else Container.ARRAY)


def _apply_weight(table: Table, model: Any, name: str) -> Table:
    weight = (model.transformer_weights or {}).get(name)
    if weight is None:
        return table

    def times(column: Column) -> Column:
        return column.cast(column.dtype if column.dtype.kind == "f" else np.dtype(float)).then(op, dtypes[column.dtype])

    op = Scale(weight)
    dtypes = {c.dtype: op(np.ones(1, c.dtype if c.dtype.kind == "f" else float)).dtype for c in table.columns}
    return table.map(times)


def select_features(context: Context, model: Any, table: Table) -> Table:
    table = matched(model, table)
    kept = table if table.is_frame and outputs_frames(model) else table.validated()
    return as_output_of(model, kept.take(np.flatnonzero(model.get_support())))
