"""Encoders of categories. Each output is tabulated from the encoder's own `transform`, so all its settings hold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context

from ....frontend.context import Context
from ....frontend.set_output import as_output_of
from ....frontend.trees import emit_trees
from ....ir.categories import ambiguous_missing_error, category_keys, is_missing, map_categories, with_missing_marker
from ....ir.column_ops import Replace, plain_copy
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
    """Transforms a probe in which each column lists its categories, followed by unseen values.

    If Python would raise on an unseen category, that counts as missing, provided that missing is a category.
    """
    table = table.aligned_with(model)
    probe = np.empty((max(map(len, model.categories_)) + 1, len(table)), OBJECT)
    inputs = []
    for i, (column, categories) in enumerate(zip(table.columns, model.categories_, strict=True)):
        present = [each for each in categories.tolist() if not is_missing(each)]
        probe[:, i] = unseen_categories(present, is_text=any(isinstance(each, str) for each in present))[0]
        probe[: len(categories), i] = categories.tolist()
        column = with_missing_marker(_without_imputation_of_none(column, categories), categories)
        missing = [row for row, category in enumerate(categories) if is_missing(category)]
        raises = getattr(model, "handle_unknown", None) == "error"
        keys = category_keys(column, categories)
        context.reject_categories(column, keys, unseen=raises, missing=raises and not missing and "" not in keys)
        inputs.append(_EncodedColumn(column, keys, missing[0] if raises and missing else len(categories)))
    with config_context(transform_output="default"):
        return inputs, clone.transform(probe)


def _without_imputation_of_none(column: Column, categories: Array) -> Column:
    """An imputer of NaN lets None through. If None became a category, missing values reach the encoder unimputed."""
    imputed = [op for op in column.ops if isinstance(op, Replace) and op.marker == ""]
    if not imputed or not any(category is None for category in categories):
        return column
    if imputed[0].value == "missing_value" and imputed[0].value in categories:
        raise ambiguous_missing_error(column)
    return replace(column, ops=tuple(op for op in column.ops if op not in imputed))


def emit_tree_embedding(context: Context, model: Any, table: Table) -> Table:
    """RandomTreesEmbedding: the leaf that a row reaches in each tree, one-hot encoded."""
    leaves = Table.from_tensor(emit_trees(context, model, table).margin, "leaves")
    return encode_one_hot(context, model.one_hot_encoder_, leaves)
