"""Encoders of categories. Each output is tabulated from the encoder's own `transform`, so all its settings hold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context

from ....errors import UnsupportedModelError
from ....frontend.context import Context
from ....frontend.set_output import as_output_of
from ....frontend.trees import emit_trees
from ....ir.categories import is_missing, map_categories, read_categories
from ....ir.column_ops import plain_copy
from ....ir.conditions import input_of, is_infinite
from ....ir.expressions.expr import FALSE, is_in
from ....ir.expressions.formula import Formula
from ....ir.missing_text import NONE_TEXT, Respell
from ....ir.table import Column, Table
from ....probing.values import unseen_categories
from ....utils.arrays import F64, OBJECT, Array


@dataclass(frozen=True, eq=False)
class _EncodedColumn:
    column: Column
    keys: Sequence[Any]
    #: The row of the probe that stands for any value that is not among `keys`. Row `i` holds category `i`.
    unseen_row: int


def encode_one_hot(context: Context, model: Any, table: Table) -> Table:
    clone = plain_copy(model)
    clone.sparse_output = True
    # Where an unseen category would make Python raise or warn, the copy is silent.
    silent = {"error": "ignore", "warn": "infrequent_if_exist"}
    clone.handle_unknown = silent.get(model.handle_unknown, model.handle_unknown)
    clone.drop = None  # only silences a warning: the fitted indices still drop the categories
    inputs, encoded = _tabulate(context, model, clone, table)
    encoded = sparse.csc_matrix(encoded)
    columns, bounds = [], np.cumsum([0, *model._n_features_outs])
    for each, (first, end) in zip(inputs, pairwise(bounds), strict=True):
        for output in range(first, end):
            rows = encoded.indices[encoded.indptr[output] : encoded.indptr[output + 1]]
            active = rows[rows < len(each.keys)]
            if each.unseen_row in rows:
                inactive = np.setdiff1d(np.arange(len(each.keys)), active)
                columns.append(map_categories(each.column, [each.keys[i] for i in inactive], [0] * len(inactive), 1))
            else:
                columns.append(map_categories(each.column, [each.keys[i] for i in active], [1] * len(active), 0))
    indicators = Table(columns).cast(np.dtype(model.dtype))
    return indicators.sparse() if model.sparse_output else as_output_of(model, indicators)


def encode_ordinal(context: Context, model: Any, table: Table) -> Table:
    clone = plain_copy(model)
    clone.dtype = np.float64
    if model.handle_unknown == "error":
        clone.handle_unknown, clone.unknown_value = "use_encoded_value", np.nan
    return as_output_of(model, _dense_table(*_tabulate(context, model, clone, table)).cast(np.dtype(model.dtype)))


def encode_target(context: Context, model: Any, table: Table) -> Table:
    return as_output_of(model, _dense_table(*_tabulate(context, model, plain_copy(model), table)))


def _dense_table(inputs: Sequence[_EncodedColumn], encoded: Array) -> Table:
    blocks = np.split(encoded.astype(F64), len(inputs), axis=1)
    return Table(
        [
            map_categories(each.column, each.keys, values[: len(each.keys)].tolist(), values[each.unseen_row])
            for each, block in zip(inputs, blocks, strict=True)
            for values in block.T
        ]
    )


def _tabulate(context: Context, model: Any, clone: Any, table: Table) -> tuple[list[_EncodedColumn], Any]:
    """Transforms a probe in which each column lists its categories, followed by unseen values."""
    table = table.aligned_with(model)
    probe = np.empty((max(map(len, model.categories_)) + 1, len(table)), OBJECT)
    inputs = []
    for i, (column, categories) in enumerate(zip(table.columns, model.categories_, strict=True)):
        present = [each for each in categories.tolist() if not is_missing(each)]
        _require_exact_values(context, column, present)
        probe[:, i] = unseen_categories(present, is_text=any(isinstance(each, str) for each in present))[0]
        probe[: len(categories), i] = categories.tolist()
        column, keys = read_categories(_without_imputation_of_none(column, categories), categories)
        if getattr(model, "handle_unknown", None) == "error":
            x = input_of(column)
            is_known = is_in(x, [key for key in keys if key == key]) | (
                x.is_nan() if len(present) < len(keys) else FALSE
            )
            context.reject(
                ~is_known, f"column {column.name!r} holds a category that {type(model).__name__} has not seen"
            )
        if not (table.is_object_array or (column.is_extension_dtype and column.pandas_dtype is None)):  # not objects
            context.reject_values(column, is_infinite(input_of(column)), "is infinite")
        inputs.append(_EncodedColumn(column, keys, len(categories)))
    with config_context(transform_output="default"):
        return inputs, clone.transform(probe)


def _require_exact_values(context: Context, column: Column, categories: Sequence[Any]) -> None:
    """A sum along a row, as in TF-IDF or PCA, need not have Python's last bit."""
    is_computed = column.source.derived_from is None and column.source.tensor in context.parts.computed_from
    may_be_rounded = any(op.is_discrete or isinstance(op, Formula) for op in column.ops)
    if is_computed and not may_be_rounded and any(isinstance(each, float) and each % 1 for each in categories):
        raise UnsupportedModelError(
            f"its categories of {column.name!r} are fractions that an earlier step computes, so the last bit decides "
            "which one a row has. Round or bin that column ahead of it, and refit."
        )


def _without_imputation_of_none(column: Column, categories: Array) -> Column:
    """An imputer of NaN lets None through. If None became a category, that is how the data spells a missing value."""
    last = column.ops[-1] if column.ops else None
    if isinstance(last, Respell) and NONE_TEXT not in last.new and any(each is None for each in categories):
        return replace(column, ops=(*column.ops[:-1], Respell({**last.new, "": NONE_TEXT})))
    return column


def emit_tree_embedding(context: Context, model: Any, table: Table) -> Table:
    """RandomTreesEmbedding: the leaf that a row reaches in each tree, one-hot encoded."""
    leaves = Table.from_tensor(emit_trees(context, model, table).margin, "leaves")
    return encode_one_hot(context, model.one_hot_encoder_, leaves)
