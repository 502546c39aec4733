"""The stages that work on categories: StringIndexer, IndexToString, OneHotEncoder and VectorIndexer.

An invalid value gets the result of handleInvalid="keep", because a graph can neither raise nor drop a row.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ....errors import ColumnTypeError, UnsupportedModelError
from ....frontend.context import Context
from ....ir.categories import map_categories, read_categories
from ....ir.column_ops import Lookup
from ....ir.conditions import input_of
from ....ir.expressions.expr import lookup
from ....ir.table import Column, Source, column_count_error
from ....lowering.features.materialize import emit_columns
from ....onnx_utils.builder import Value
from ....passes.folding.formulas import floor, with_formula
from ....utils.arrays import BOOL, F32, F64, OBJECT
from ..columns import Columns, SparkColumn
from ..pipeline import UNKNOWN_LABEL

#: How Spark spells a number as text, by the kind of its dtype.
_SPELLINGS = {"i": r"0|-?[1-9]\d*", "f": r"-?(\d+\.\d+(E-?\d+)?|Infinity)|NaN"}


def index_strings(context: Context, stage: Any, inputs: Sequence[SparkColumn | None]) -> list[SparkColumn | None]:
    """None stands for a column that the data lacks."""
    return [
        None if each is None else _string_index(context, each, labels, stage.getHandleInvalid())
        for each, labels in zip(inputs, stage.labelsArray, strict=True)
    ]


def _string_index(context: Context, given: SparkColumn, labels: Sequence[str], handle_invalid: str) -> SparkColumn:
    known, unknown = labels if given.scalar.is_text else [_as_number(given, label) for label in labels], len(labels)
    column, keys = read_categories(given.scalar, known)
    codes = [unknown if key != key and given.missing_is_null else code for code, key in enumerate(keys)]
    index = map_categories(column, keys, codes, unknown)
    if not (keeps := handle_invalid == "keep"):
        message = f"column {column.name!r} is null, or holds a category that it has not seen"
        context.reject(input_of(index).equals(unknown), message, drops_row=handle_invalid == "skip")
    return SparkColumn([index], labels=[*labels, *[UNKNOWN_LABEL] * keeps])


def _as_number(given: SparkColumn, label: str) -> int | float:
    """Spark casts a number to text, so to it 1 and 1.0 are different categories."""
    kind, name = given.dtype.kind, given.scalar.name
    if kind not in _SPELLINGS or not re.fullmatch(_SPELLINGS[kind], label):
        raise ColumnTypeError(
            f"column {name!r} was fitted with categories such as {label!r}, but is given as {given.dtype}. "
            "Give the sample the types of the training data. In pandas, integers with nulls have the dtype Int64.",
            name,
        )
    if label == "-0.0":
        raise UnsupportedModelError(
            f"column {name!r} has the category -0.0, which a graph takes for 0.0. Add 0.0 to the column, and refit."
        )
    return given.dtype.type(label).item()


def name_indices(context: Context, stage: Any, inputs: Columns) -> Columns:
    labels = stage.getLabels() if stage.isDefined("labels") else inputs[0].labels
    if labels is None:
        raise UnsupportedModelError("its labels are not part of the pipeline. Set its `labels`.")
    index = inputs[0].scalar.cast(F64)
    is_outside = (input_of(index) <= -1) | (input_of(index) >= len(labels))
    context.reject(is_outside, f"column {index.name!r} holds an index that has no label")
    name = with_formula(index, lambda x: lookup(x.apply("trunc"), dict(enumerate(labels)), "", OBJECT))
    return [SparkColumn([name], dtype=OBJECT)]


def encode_one_hot(context: Context, stage: Any, inputs: Columns) -> Columns:
    keeps, drops_last = stage.getHandleInvalid() == "keep", stage.getDropLast()
    sizes = stage.categorySizes
    return [_one_hot(context, each, size, keeps, drops_last) for each, size in zip(inputs, sizes, strict=True)]


def _one_hot(context: Context, given: SparkColumn, size: int, keeps: bool, drops_last: bool) -> SparkColumn:
    """With `keeps`, the invalid values are one more category. A null gives a null vector."""
    column = given.scalar.cast(F64)
    if not any(op.is_discrete for op in column.ops):
        column = with_formula(column, floor) if given.dtype.kind == "f" else column
        column = column.then(Lookup({i: i for i in range(size)}, size, np.nan if given.missing_is_null else size))
    if not keeps:
        context.reject(input_of(column) >= size, f"column {column.name!r} holds an index that it has not seen")
    lookups = [Lookup({i: 1}, 0, np.nan) for i in range(size)] + [Lookup(dict.fromkeys(range(size), 0), 1, np.nan)]
    values = [column.then(each) for each in lookups[: size + keeps - drops_last]]
    return SparkColumn(values, is_vector=True, missing_is_null=given.missing_is_null)


def emit_vector_indices(context: Context, stage: Any, inputs: Columns) -> Columns:
    """Spark indexes only the entries that a vector stores. So in a sparse vector 0 stays 0, even where it is unseen."""
    vector, keeps = inputs[0], stage.getHandleInvalid() == "keep"
    if stage.numFeatures != len(vector.values):
        raise column_count_error(stage.numFeatures, len(vector.values))
    values, depend_on_storage = [column.cast(F64) for column in vector.values], {}
    for position, codes in sorted(stage.categoryMaps.items()):
        column, known = values[position], {key: code for key, code in codes.items() if key == key}
        values[position] = column.then(Lookup(known, len(codes), len(codes)))
        if not keeps:
            message = f"column {column.name!r} holds a category that it has not seen"
            is_unseen = input_of(values[position]).equals(len(codes))
            if 0 not in known and vector.sparsity_from is not None:
                is_dense = _emit_is_dense(vector.sparsity_from)
                source = Source(is_dense, 0, BOOL, column.name, derived_from=[column.source])
                is_unseen &= ~input_of(column).equals(0) | input_of(Column(source, BOOL))
            context.reject(is_unseen, message, stage.getHandleInvalid() == "skip")
        if 0 not in known and len(known) > 1 and vector.sparsity_from is not None:  # no tree splits on a constant
            in_sparse_rows = column.then(Lookup({**known, 0.0: 0}, len(codes), len(codes)))
            if keeps:
                depend_on_storage[position] = in_sparse_rows
            else:
                values[position] = in_sparse_rows
    if depend_on_storage:
        values = _emit_by_storage(values, depend_on_storage, vector.sparsity_from or ())
    return [replace(vector, values=values)]


def _emit_is_dense(entries: Sequence[Column]) -> Value:
    """Spark stores a vector as a sparse one where that is smaller."""
    n_nonzero = emit_columns([column.then(Lookup({0.0: 0}, 1, 1)) for column in entries], F32).sum()
    return (n_nonzero + 1) * 1.5 >= len(entries)


def _emit_by_storage(
    dense: Sequence[Column], sparse: Mapping[int, Column], sparsity_from: Sequence[Column]
) -> list[Column]:
    """`dense`, but `sparse` in the rows whose vector Spark stores as a sparse one."""
    is_dense = _emit_is_dense(sparsity_from)
    if_dense, if_sparse = (emit_columns([columns[i] for i in sparse], F32) for columns in (dense, sparse))
    chosen, result = is_dense.graph.where(is_dense, if_dense, if_sparse), list(dense)
    for index, i in enumerate(sparse):
        result[i] = Column(Source(chosen, index, F32, dense[i].name, derived_from=[dense[i].source]), F32).cast(F64)
    return result
