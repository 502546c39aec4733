"""FeatureHasher and DictVectorizer. skl2onnx computes their values, and this adds where they store a zero.

That matters to a library that reads an absent entry of a sparse matrix as missing, and a stored zero as zero.
"""

from __future__ import annotations

import copy
import math
from dataclasses import replace
from typing import Any

from ...ir.column_ops import MayStoreZeros, Replace
from ...ir.table import Table
from ...lowering.features.gather import tensor_of
from ...readers import library_of
from ...utils.arrays import F32
from ..context import Context
from ..fallback import delegate


def emit_feature_hasher(context: Context, model: Any, table: Table) -> Table:
    """Two texts with opposite signs can cancel in one column. A second count, without signs, shows where they did."""
    signed = delegate.emit_transform(context, model, table)
    libraries = filter(None, (library_of(node.model) for node in context.options.nodes))
    if not model.alternate_sign or not any(library.absent_is_missing for library in libraries):
        return signed
    unsigned = delegate.emit_transform(context, copy.copy(model).set_params(alternate_sign=False), table)
    values, counts = (tensor_of(each.columns[0].source).cast(F32) for each in (signed, unsigned))
    marked = Table.from_tensor(context.graph.where(values.equal(0) & (counts > 0), math.nan, values), "FeatureHasher")
    stored_zero = Replace(math.nan, -0.0)
    return marked.sparse().cast(signed.dtype if signed.dtype.kind == "f" else F32).map(lambda c: c.then(stored_zero))


def emit_dict_vectorizer(context: Context, model: Any, table: Table) -> Table:
    """It stores the zero of a numeric key. ONNX's operator gives zero for that as well as for an absent key."""
    result = delegate.emit_transform(context, model, table)
    if not model.sparse:
        return result
    result = result.sparse()
    columns = [
        column if model.separator in str(name) else column.then(MayStoreZeros(str(name)))
        for column, name in zip(result.columns, model.feature_names_, strict=True)
    ]
    return replace(result, columns=columns)
