"""Encoders of levels. Each output is read off the encoder's own `transform`, so that all its settings hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn import config_context

from ...ir.categories import ambiguous_missing_error, category_keys, is_missing, map_categories
from ...ir.column_ops import Replace, plain_copy
from ...ir.table import Column, Table
from ...readers.sklearn.reader import matched
from ...utils.arrays import F64, OBJECT, Array
from .compose import as_output_of

if TYPE_CHECKING:
    from ..context import Context


@dataclass(frozen=True, eq=False)
class _EncodedColumn:
    column: Column
    keys: Sequence[Any]
    #: The row of the probe that stands for every other value. The rows before it hold the levels.
    other: int


def encode_one_hot(context: Context, model: Any, table: Table) -> Table:
    clone = plain_copy(model)
    clone.sparse_output = True
    # Where an unseen level would make Python raise or warn, the copy is silent.
    clone.handle_unknown = {"error": "ignore", "warn": "infrequent_if_exist"}.get(
        model.handle_unknown, model.handle_unknown
    )
    clone.drop = None  # only silences a warning: the fitted indices still drop the levels
    inputs, encoded = _tabulate(model, clone, table)
    encoded = sparse.csc_matrix(encoded)
    columns, bounds = [], np.cumsum([0, *model._n_features_outs])
    for each, (first, end) in zip(inputs, pairwise(bounds), strict=True):
        for output in range(first, end):
            rows = encoded.indices[encoded.indptr[output] : encoded.indptr[output + 1]]
            own = rows[rows < len(each.keys)]
            if each.other in rows:
                rest = np.setdiff1d(np.arange(len(each.keys)), own)
                columns.append(map_categories(each.column, [each.keys[i] for i in rest], [0] * len(rest), 1))
            else:
                columns.append(map_categories(each.column, [each.keys[i] for i in own], [1] * len(own), 0))
    flags = Table(columns).cast(np.dtype(model.dtype))
    return flags.sparse() if model.sparse_output else as_output_of(model, flags)


def encode_ordinal(context: Context, model: Any, table: Table) -> Table:
    clone = plain_copy(model)
    clone.dtype = np.float64
    if model.handle_unknown == "error":
        clone.handle_unknown, clone.unknown_value = "use_encoded_value", np.nan
    return as_output_of(model, _dense_table(*_tabulate(model, clone, table)).cast(np.dtype(model.dtype)))


def encode_target(context: Context, model: Any, table: Table) -> Table:
    return as_output_of(model, _dense_table(*_tabulate(model, plain_copy(model), table)))


def _dense_table(inputs: Sequence[_EncodedColumn], encoded: Array) -> Table:
    blocks = np.split(encoded.astype(F64), len(inputs), axis=1)
    return Table(
        [
            map_categories(each.column, each.keys, values[: len(each.keys)].tolist(), values[each.other])
            for each, block in zip(inputs, blocks, strict=True)
            for values in block.T
        ]
    )


def _tabulate(model: Any, clone: Any, table: Table) -> tuple[list[_EncodedColumn], Any]:
    """Encodes each column's levels, and then a value that is none of them."""
    table = matched(model, table)
    probe = np.empty((max(map(len, model.categories_)) + 1, len(table)), OBJECT)
    inputs = []
    for i, (column, levels) in enumerate(zip(table.columns, model.categories_, strict=True)):
        probe[:, i] = _unseen_value(levels)
        probe[: len(levels), i] = levels.tolist()
        column = _with_none_unimputed(column, levels)
        missing = [row for row, level in enumerate(levels) if is_missing(level)]
        raises = getattr(model, "handle_unknown", None) == "error"
        inputs.append(
            _EncodedColumn(column, category_keys(column, levels), missing[0] if raises and missing else len(levels))
        )
    with config_context(transform_output="default"):
        return inputs, clone.transform(probe)


def _unseen_value(levels: Array) -> Any:
    present = [level for level in levels.tolist() if not is_missing(level)]
    if any(isinstance(level, str) for level in present):
        return "?" + max(map(str, present), key=len)
    known = set(present)
    return next(number for number in range(len(present) + 1) if number not in known)


def _with_none_unimputed(column: Column, levels: Array) -> Column:
    """An imputer of NaN lets None through. If None became a level, that is how this column's values go missing."""
    imputed = [op for op in column.ops if isinstance(op, Replace) and op.marker == ""]
    if not imputed or not any(level is None for level in levels):
        return column
    if imputed[0].value == "missing_value" and imputed[0].value in levels:
        raise ambiguous_missing_error(column)
    return replace(column, ops=tuple(op for op in column.ops if op not in imputed))
