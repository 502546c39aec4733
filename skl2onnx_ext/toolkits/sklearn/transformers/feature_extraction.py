"""FeatureHasher and DictVectorizer. skl2onnx computes their values, and this adds where they store a zero.

That matters to a library that reads an absent entry of a sparse matrix as missing, and a stored zero as zero.
A DictVectorizer on the records of a frame is converted here, column by column.
"""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np

from ....errors import InputError
from ....frontend.context import Context
from ....frontend.fallback import delegate
from ....frontend.outputs import emit_table_outputs
from ....frontend.set_output import as_output_of
from ....ir.categories import map_categories, read_categories
from ....ir.column_ops import Replace, Sparsify
from ....ir.missing_text import MISSING, resolved
from ....ir.table import Column, Container, Table
from ....lowering.features.gather import tensor_of
from ....program.predictions import ModelOutputs
from ....registry.lookup import tree_toolkits_of
from ....utils.arrays import F32, F64, DType


def emit_feature_hasher(context: Context, model: Any, table: Table) -> Table:
    """Two texts with opposite signs can cancel in one column. A second count, without signs, shows where they did."""
    signed = delegate.emit_transform(context, model, table)
    used = tree_toolkits_of(node.model for node in context.options.nodes)
    if not model.alternate_sign or not any(toolkit.absent_is_missing for toolkit in used):
        return signed
    unsigned = delegate.emit_transform(context, copy.copy(model).set_params(alternate_sign=False), table)
    values, counts = (tensor_of(each.columns[0].source).cast(F32) for each in (signed, unsigned))
    marked = Table.from_tensor(context.graph.where(values.equal(0) & (counts > 0), math.nan, values), "FeatureHasher")
    stored_zero = Replace(math.nan, -0.0)
    return marked.sparse().cast(signed.dtype if signed.dtype.kind == "f" else F32).map(lambda c: c.then(stored_zero))


def emit_dict_vectorizer(context: Context, model: Any, table: Table) -> Table:
    """It stores the zero of a numeric key. ONNX's operator gives zero for that as well as for an absent key."""
    if _gets_records_of_frame(context, table):
        return _vectorize_records(model, table)
    result = delegate.emit_transform(context, model, table)
    if not model.sparse:
        return result
    result = result.sparse()
    columns = [
        column if model.separator in str(name) else column.noting(may_store_zeros=str(name))
        for column, name in zip(result.columns, model.feature_names_, strict=True)
    ]
    return replace(result, columns=columns)


def emit_dict_vectorizer_outputs(context: Context, model: Any, table: Table) -> ModelOutputs:
    if not _gets_records_of_frame(context, table):
        return delegate.emit_outputs(context, model, table)
    return emit_table_outputs(context, _vectorize_records(model, table))


def _gets_records_of_frame(context: Context, table: Table) -> bool:
    """Not if `initial_types` declares a map, whatever the sample is."""
    return table.is_frame and context.inputs[0].declared.type.HasField("tensor_type")


def _vectorize_records(model: Any, table: Table) -> Table:
    """As on `frame.to_dict("records")`: text gives the feature "column=text", and a number or NaN "column"."""
    by_label = dict(zip(map(str, table.labels or table.names or ()), table.columns, strict=False))
    texts = sorted((label for label, column in by_label.items() if column.is_text), key=len, reverse=True)
    for key in texts:
        known = [each for each in ("", "nan") if key + model.separator + each in model.vocabulary_]
        by_label[key] = resolved(by_label[key], known, saw_missing=key in model.vocabulary_)
    columns = []
    for name in map(str, model.feature_names_):
        label = next((each for each in texts if name.startswith(each + model.separator)), None)
        if name in by_label:
            columns.append(_own_feature(by_label[name], np.dtype(model.dtype), model.sparse))
        elif label is not None:
            column, keys = read_categories(by_label[label], [name.removeprefix(label + model.separator)])
            indicator = map_categories(column, keys, [1], 0).cast(np.dtype(model.dtype))
            columns.append(indicator.then(Sparsify()) if model.sparse else indicator)
        else:
            raise InputError(
                f"its feature {name!r} comes from no column of the sample. Give a frame with a column for each key of "
                "the records, and with text in those that held text."
            )
    return Table(columns, Container.SPARSE) if model.sparse else as_output_of(model, Table(columns))


def _own_feature(column: Column, dtype: DType, is_sparse: bool) -> Column:
    """A number itself, whose zero is stored. For text it is NaN where that is missing, and absent elsewhere."""
    if column.is_text:
        feature = map_categories(column, MISSING, [math.nan] * len(MISSING), 0).cast(dtype)
        return feature.then(Sparsify()) if is_sparse else feature
    if not is_sparse:
        return column.cast(dtype)
    return column.cast(dtype).cast(dtype if dtype.kind == "f" else F64).then(Sparsify()).then(Replace(0.0, -0.0))
