"""Normalizer. ONNX's operator of that name returns only float32, and its MAX ignores the sign."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....frontend.context import Context
from ....frontend.set_output import as_output_of
from ....ir.table import Container, Table
from ....lowering.features.materialize import emit_columns
from ....onnx_utils.builder import Value


def emit_normalizer(context: Context, model: Any, table: Table) -> Table:
    table = table.aligned_with(model).numbers().floats()
    x = emit_columns(table.columns, context.precision.working_dtype(table.dtype))
    if table.is_sparse:
        return Table.from_tensor(emit_unit_rows(x, model.norm), "Normalizer", Container.SPARSE)
    min_norm = 10 * np.finfo(table.dtype).eps  # scikit-learn leaves a dense row as it is if its norm is almost zero
    return as_output_of(model, Table.from_tensor(emit_unit_rows(x, model.norm, min_norm), "Normalizer"))


def emit_unit_rows(x: Value, norm: str, min_norm: float = 0.0) -> Value:
    """Each row divided by its "l1", "l2" or "max" norm, unless that is zero or below `min_norm`."""
    length = (
        (x * x).sum().emit("Sqrt") if norm == "l2" else x.emit("Abs").sum() if norm == "l1" else x.emit("Abs").max()
    )
    return x / x.graph.where(~(length >= min_norm) if min_norm else length.equal(0), 1, length)
