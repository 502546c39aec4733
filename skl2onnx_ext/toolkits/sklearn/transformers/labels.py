"""LabelEncoder and LabelBinarizer, which take a vector of labels."""

from typing import Any

import numpy as np

from ....frontend.context import Context
from ....frontend.outputs import tensor_output
from ....ir.categories import map_categories, read_categories
from ....ir.conditions import input_of
from ....ir.expressions.expr import FALSE, is_in
from ....ir.table import Table
from ....onnx_utils.protos import declared_shape
from ....program.predictions import ModelOutputs
from ....utils.arrays import I64


def encode_labels(context: Context, model: Any, table: Table) -> Table:
    (given,) = table.aligned(1, None).columns
    column, keys = read_categories(given, model.classes_.tolist())
    x, present = input_of(column), [key for key in keys if key == key]
    is_known = is_in(x, present) | (x.is_nan() if len(present) < len(keys) else FALSE)
    # Python first casts to the dtype of its classes, and so takes "ab" for "a", and 1.5 for 1.
    context.reject(
        ~is_known, f"column {column.name!r} holds a label that LabelEncoder has not seen", is_unreadable=True
    )
    return Table([map_categories(column, keys, range(len(keys)), 0).cast(I64)], is_vector=True)


def emit_label_encoder_outputs(context: Context, model: Any, table: Table) -> ModelOutputs:
    """The codes are a vector where skl2onnx declares one."""
    codes = context.emit_columns(context.emit_transform(model, table).columns, I64)
    if [len(declared_shape(each.type)) for each in context.declared_outputs] == [1]:
        return ModelOutputs([tensor_output("variable", codes.reshape(-1), [None])])
    return ModelOutputs([tensor_output("variable", codes)])


def binarize_labels(context: Context, model: Any, table: Table) -> Table:
    """Two classes give one column, for the second."""
    if model.y_type_ == "multilabel-indicator":
        indicators = [map_categories(each, [0], [model.neg_label], model.pos_label) for each in table.columns]
        return Table(indicators).cast(I64)
    (given,) = table.aligned(1, None).columns
    column, keys = read_categories(given, model.classes_.tolist())
    if len(keys) == 2:
        context.cannot_read(column, ~is_in(input_of(column), keys), "holds a third label")  # Python adds a column
    positive = [[key] for key in keys] if len(keys) > 2 else [keys[1:]]
    columns = [map_categories(column, each, np.full(len(each), model.pos_label), model.neg_label) for each in positive]
    return Table(columns).cast(I64)
