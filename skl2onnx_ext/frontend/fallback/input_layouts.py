"""The ways to pass a table to a converter of skl2onnx or of the user, which may support only some of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...ir.column_ops import Cast
from ...ir.table import Column, Table
from ...lowering.features.gather import tensor_of
from ...lowering.features.materialize import emit_columns, emit_text_column
from ...onnx_utils.builder import Value
from ...program.estimator_tree import EstimatorNode
from ...registry.lookup import is_tree_model
from ...registry.structure import holds_trees
from ...utils.arrays import F32, F64, OBJECT, Array, DType
from ...utils.class_names import isinstance_by_name
from ..context import Context
from ..inputs import skl2onnx_type
from .inlining import SubgraphInput

PROBE_ROWS = 6
Layout = Sequence[SubgraphInput]


def emit_input_layouts(context: Context, model: Any, table: Table, dtype: DType) -> list[Layout]:
    """Best first. For a user's transformer that is what plain skl2onnx passes.

    That is one merged matrix inside a ColumnTransformer, and elsewhere the inputs as they are.
    """
    unchanged, is_custom = _unchanged_inputs(context, table), context.has_custom_converter(model)
    is_merged = is_custom and _is_in_column_transformer(context.node)
    if any(column.is_text for column in table.columns):
        values = [emit_text_column(c) if c.is_text else context.emit_columns([c], dtype) for c in table.columns]
        separate = [*unchanged, [SubgraphInput(each.name, x) for each, x in zip(table.columns, values, strict=True)]]
        is_all_text = all(value.dtype == OBJECT for value in values)
        merged: list[Layout] = [[SubgraphInput("X", context.graph.concat(values))]] if is_all_text else []
        return [*merged, *separate] if is_merged and len(values) > 1 else [*separate, *merged]
    columns = table.aligned_with(model).numbers().columns
    probe, x = probe_rows(model, len(columns), dtype), context.emit_columns(columns, dtype)
    if holds_trees(model) and not context.precision.float32_only:  # they must see Python's values
        x = emit_columns(columns, F64 if any(map(_needs_float64, columns)) else dtype)
        x = x.cast(dtype) if is_tree_model(model) else x  # the user's converter rounds its thresholds anyway
    dtypes = [x.dtype] if _must_stay_double(context, model, table, x) else dict.fromkeys([x.dtype, F32])
    matrices: list[Layout] = [[SubgraphInput("X", x.cast(each), probe=probe)] for each in dtypes]
    unchanged = [[replace(each[0], probe=probe)] if len(each) == 1 else each for each in unchanged]
    as_in_skl2onnx = (table.is_frame and hasattr(model, "transform")) or context.declared_outputs
    return [*unchanged, *matrices] if is_custom and as_in_skl2onnx and not is_merged else [*matrices, *unchanged]


def probe_rows(model: Any, width: int, dtype: DType) -> Array:
    rows = np.random.default_rng(0).uniform(0.5, 2, (PROBE_ROWS, width)).astype(dtype)
    if hasattr(model, "missing_values") and width > 1:  # an imputer does nothing to complete rows
        rows[np.arange(PROBE_ROWS), np.arange(PROBE_ROWS) % width] = model.missing_values
    return rows


def _must_stay_double(context: Context, model: Any, table: Table, x: Value) -> bool:
    """Rounding the input would change the leaves of later trees, or lose the accuracy that the user asked for."""
    if x.dtype != F64 or is_tree_model(model):
        return False
    has_later_splits = context.feeds_splits or holds_trees(model)
    return context.precision.requires_float64 or (has_later_splits and table.dtype != F32)


def _is_in_column_transformer(node: EstimatorNode) -> bool:
    parent = node.parent
    if parent is None:
        return False
    return isinstance_by_name(parent.model, "sklearn.ColumnTransformer") or _is_in_column_transformer(parent)


def _needs_float64(column: Column) -> bool:
    dtypes = [column.source.dtype, column.dtype, *(op.dtype for op in column.ops if isinstance(op, Cast))]
    return not all(np.can_cast(dtype, F32) or dtype == OBJECT for dtype in dtypes)


def _unchanged_inputs(context: Context, table: Table) -> list[Layout]:
    """One layout if the table consists of whole tensors without ops, as plain skl2onnx would pass them. Else none."""
    inputs = {each.declared.name: each for each in context.inputs}
    tensors = list(dict.fromkeys(tensor_of(column.source) for column in table.columns))
    places = [(column.source.tensor, column.source.index) for column in table.columns if not column.ops]
    if places != [(tensor, i) for tensor in tensors for i in range(tensor.width)] or len(places) < len(table):
        return []

    def as_input(tensor: Value) -> SubgraphInput:
        if tensor.name in inputs:
            return SubgraphInput(inputs[tensor.name].original_name, tensor, inputs[tensor.name].skl2onnx_type)
        return SubgraphInput("X", tensor, skl2onnx_type(tensor.dtype, [None, tensor.width]))

    return [[as_input(tensor) for tensor in tensors]]
