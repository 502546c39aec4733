"""Estimators that only route columns: pipelines, column transformers, unions, selectors and searches."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...errors import UnsupportedModelError
from ...ir.column_ops import Scale
from ...ir.table import Column, Container, Table, column_count_error, hstack
from ...utils.arrays import F64
from ..context import Context
from ..set_output import as_output_of, outputs_frames


def emit_pipeline_steps(context: Context, model: Any, table: Table) -> tuple[Any, Table]:
    """Converts all steps but the last, and returns that one with its input."""
    *steps, last = [None if isinstance(step, str) else step for _, step in model.steps]
    for i, step in enumerate(steps):
        if not hasattr(step, "fit_resample"):  # imbalanced-learn's samplers act only in training
            feeds_splits = any(map(context.registry.holds_trees, [*steps[i + 1 :], last]))
            table = context.upstream_of_trees(feeds_splits).emit_transform(step, table)
    return last, table


def unwrap_search(context: Context, model: Any, table: Table) -> tuple[Any, Table]:
    if not hasattr(model, "best_estimator_"):
        raise UnsupportedModelError(
            "with refit=False it keeps no model. Fit one with its best_params_, and export that."
        )
    return model.best_estimator_, table


def unwrap_frozen(context: Context, model: Any, table: Table) -> tuple[Any, Table]:
    return model.estimator, table


def unwrap_selector(context: Context, model: Any, table: Table) -> tuple[Any, Table]:
    return model.estimator_, select_features(context, model, table)


def emit_column_transformer(context: Context, model: Any, table: Table) -> Table:
    parts = [
        (name, step, model._transformer_to_input_indices[name])
        for name, step, _ in model.transformers_
        if not (isinstance(step, str) and step == "drop") and len(model._transformer_to_input_indices[name])
    ]
    position = _positions(model, table, sorted({i for _, _, indices in parts for i in indices}))
    tables = [
        _apply_weight(context.emit_transform(step, table.take(position[i] for i in indices)), model, name)
        for name, step, indices in parts
    ]
    dense = Container.FRAME if outputs_frames(model) else Container.ARRAY
    return hstack(tables, Container.SPARSE if model.sparse_output_ else dense)


def _positions(model: Any, table: Table, used: list[int]) -> dict[int, int]:
    """The position in the table of each training column that is used. The table may lack the dropped ones."""
    if table.names is not None and hasattr(model, "feature_names_in_"):
        found = table.positions_of([model.feature_names_in_[i] for i in used])
        if found is not None:
            return dict(zip(used, found, strict=True))
    if len(table) != model.n_features_in_ and not (table.names_are_arbitrary and max(used, default=0) < len(table)):
        raise column_count_error(model.n_features_in_, len(table))
    return {i: i for i in used}


def emit_feature_union(context: Context, model: Any, table: Table) -> Table:
    tables = [
        _apply_weight(context.emit_transform(step, table), model, name)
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
    op = Scale(weight)

    def weighted(column: Column) -> Column:
        dtype = column.dtype if column.dtype.kind == "f" else F64
        return column.cast(dtype).then(op, op(np.ones(1, dtype)).dtype)

    return table.map(weighted)


def select_features(context: Context, model: Any, table: Table) -> Table:
    table = table.aligned_with(model)
    kept = table if table.is_frame and outputs_frames(model) else table.validated()
    return as_output_of(model, kept.take(np.flatnonzero(model.get_support())))
