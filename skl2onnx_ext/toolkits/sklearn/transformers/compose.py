"""Estimators that only route columns: pipelines, column transformers, unions, selectors and searches."""

from dataclasses import replace
from typing import Any

import numpy as np

from ....errors import UnsupportedModelError
from ....frontend.context import Context
from ....frontend.set_output import as_in_training, as_output_of, outputs_frames
from ....ir.column_ops import Lookup, OnStoredEntries
from ....ir.expressions.expr import Expr
from ....ir.table import Column, Container, Table, column_count_error, hstack
from ....lowering.features.computed_columns import with_function
from ....onnx_utils.builder import Value
from ....passes.folding.formulas import formula_of
from ....registry.structure import holds_own_code, holds_trees
from ....utils.arrays import F64
from ....utils.class_names import isinstance_by_name
from ....utils.versions import is_at_least


def emit_pipeline_steps(context: Context, model: Any, table: Table) -> tuple[Any, Table]:
    """Converts all steps but the last, and returns that one with its input."""
    *steps, last = [None if isinstance(step, str) else step for _, step in model.steps]
    for i, step in enumerate(steps):
        if not hasattr(step, "fit_resample"):  # imbalanced-learn's samplers act only in training
            feeds_splits = any(map(holds_trees, [*steps[i + 1 :], last]))
            table = context.upstream_of_trees(feeds_splits).emit_transform(step, table)
    return last, table


def emit_pipeline_inverse(context: Context, model: Any, y: Value) -> Value:
    for _, step in reversed(model.steps):
        y = context.emit_inverse_transform(step, y)
    return y


def unwrap_search(context: Context, model: Any, table: Table) -> tuple[Any, Table]:
    if not hasattr(model, "best_estimator_"):
        raise UnsupportedModelError(
            "with refit=False it keeps no model. Fit one with its best_params_, and export that."
        )
    return model.best_estimator_, table


def unwrap_frozen(context: Context, model: Any, table: Table) -> tuple[Any, Table]:
    return model.estimator, table


def unwrap_selector(context: Context, model: Any, table: Table) -> tuple[Any, Table]:
    """Since scikit-learn 1.10 it hands the columns of a frame on as they are, and validates none."""
    if table.is_frame and is_at_least("sklearn", 1, 10):
        return model.estimator_, table.aligned_with(model).take(np.flatnonzero(model.get_support()))
    context.reject_what_transform_rejects(table)
    return model.estimator_, select_features(context, model, table)


def emit_column_transformer(context: Context, model: Any, table: Table) -> Table:
    parts = [
        (name, step, model._transformer_to_input_indices[name], np.isscalar(selection))
        for name, step, selection in model.transformers_
        if not (isinstance(step, str) and step == "drop") and len(model._transformer_to_input_indices[name])
    ]
    position = _positions(model, table, sorted({i for _, _, indices, _ in parts for i in indices}))

    def selected(step: Any, indices: list[int], is_vector: bool) -> Table:
        part = replace(table.take(position[i] for i in indices), is_vector=is_vector)
        needs_labels = hasattr(model, "feature_names_in_") and holds_own_code(step)
        return as_in_training(part, model.feature_names_in_[indices]) if needs_labels else part

    tables = [
        _apply_weight(context, context.emit_transform(step, selected(step, indices, is_vector)), model, name)
        for name, step, indices, is_vector in parts
    ]
    dense = Container.FRAME if outputs_frames(model) else Container.ARRAY
    result = hstack(tables, Container.SPARSE if model.sparse_output_ else dense)
    if not result.is_frame:
        return result
    return as_output_of(model, replace(result, labels=_stacked_labels(model, [name for name, *_ in parts], tables)))


def _stacked_labels(model: Any, names: list[str], tables: list[Table]) -> list[Any] | None:
    """scikit-learn cannot tell the labels beforehand if a member has no `get_feature_names_out`."""
    own = [each.labels or each.names for each in tables]
    if None in own or model.verbose_feature_names_out not in (True, False):
        return None
    prefixes = [f"{name}__" * model.verbose_feature_names_out for name in names]
    return [f"{prefix}{label}" for prefix, labels in zip(prefixes, own, strict=True) for label in labels or ()]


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
    for name, step in model.transformer_list[:-1]:
        if not table.is_frame and table.dtype.kind == "f" and model.n_jobs in (None, 1) and _works_in_place(step):
            raise UnsupportedModelError(
                f"its member {name!r} has copy=False, and so changes the input of the members after it. "
                "Refit it with copy=True."
            )
    tables = [
        _apply_weight(context, context.emit_transform(step, table), model, name)
        for name, step in model.transformer_list
        if not (isinstance(step, str) and step == "drop")
    ]
    if any(each.is_sparse for each in tables):
        return hstack(tables, Container.SPARSE)
    return as_output_of(model, hstack(tables, Container.FRAME if outputs_frames(model) else Container.ARRAY))


def _works_in_place(step: Any) -> bool:
    if isinstance_by_name(step, "sklearn.Pipeline"):
        return _works_in_place(step.steps[0][1])
    is_elementwise = isinstance_by_name(step, "sklearn.OneToOneFeatureMixin", "sklearn.SimpleImputer")
    return is_elementwise and getattr(step, "copy", True) is False


def _apply_weight(context: Context, table: Table, model: Any, name: str) -> Table:
    weight = (model.transformer_weights or {}).get(name)
    if weight is None:
        return table

    def times_weight(x: Expr) -> Expr:
        return x * weight

    def weighted(column: Column) -> Column:
        is_small_integer = column.dtype.kind in "iu" and column.dtype.itemsize <= 2
        if is_small_integer and type(weight) is int and weight not in (0, 1) and not _is_bounded(column, weight):
            raise UnsupportedModelError(
                f"the integer weight {weight} of {name!r} can overflow column {column.name!r}, of {column.dtype}. "
                f"Refit with the weight {float(weight)}."
            )
        if column.dtype.kind in "iu" and type(weight) is int and not is_small_integer and not table.is_sparse:
            return with_function(column, times_weight, context.precision.working_dtype(F64), context.node.label)
        dtype = (np.ones(1, column.dtype) * weight).dtype if column.dtype.kind == "f" else F64
        op = formula_of(times_weight, dtype)
        return column.cast(dtype).then(OnStoredEntries(op) if table.is_sparse else op)

    return table.map(weighted)


def _is_bounded(column: Column, weight: int) -> bool:
    """Whether the column holds an encoder's codes, and those times `weight` fit its dtype."""
    lookups = [op for op in column.ops if isinstance(op, Lookup)]
    codes = [code * weight for op in lookups[-1:] for code in (*op.values.values(), op.default) if code == code]
    return bool(codes) and np.iinfo(column.dtype).min <= min(codes) and max(codes) <= np.iinfo(column.dtype).max


def select_features(context: Context, model: Any, table: Table) -> Table:
    table = table.aligned_with(model)
    kept = table if table.is_frame and outputs_frames(model) else table.validated()
    return as_output_of(model, kept.take(np.flatnonzero(model.get_support())))
