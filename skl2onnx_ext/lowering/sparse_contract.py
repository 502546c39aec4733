"""How a sparse matrix becomes a dense input, for the libraries that take an absent entry for a missing value."""

from __future__ import annotations

import numpy as np

from ..ir.column_ops import AbsentIsMissing
from ..ir.table import Column, Table
from ..onnx_utils.contract import TINY, SparseValue
from ..program.parts import TreeCall
from ..program.program import Program
from ..registry.lookup import tree_toolkit_of
from ..utils.arrays import F32, F64


def sparse_values(program: Program) -> tuple[SparseValue | None, SparseValue | None]:
    """What stands for an absent entry, and for a stored zero.

    The file of a sparse sample takes zero for an absent entry, and that of a dense sample takes it for zero. The other
    of the two needs another value, which only trees that get the input itself are sure to read as meant.
    """
    table, zero = program.inputs.table, SparseValue.ZERO
    sources = {column.source for column in table.columns}
    calls = [call for call in program.trees if _takes_absent_for_missing(call)]
    if table.is_frame or not any(each.source in sources for call in calls for each in call.input.columns):
        return zero, zero
    has_only_trees = not program.delegated and not any(isinstance(step.result, Table) for step in program.steps)
    holds_floats = all(source.dtype in (F32, F64) for source in sources)
    if not table.is_sparse:
        return SparseValue.NAN if has_only_trees and holds_floats and len(calls) == len(program.trees) else None, zero
    if not any(map(_tells_zero_from_absent, calls)):
        return zero, zero
    thresholds = np.concatenate([call.ensemble.splits.threshold for call in program.trees])
    fits = has_only_trees and holds_floats and not ((thresholds >= 0) & (thresholds < TINY)).any()
    return zero, SparseValue.TINY if fits else None


def _takes_absent_for_missing(call: TreeCall) -> bool:
    toolkit = tree_toolkit_of(call.node.model)
    return toolkit is not None and toolkit.absent_is_missing


def _tells_zero_from_absent(call: TreeCall) -> bool:
    """Not if the matrix has become dense on the way, or if the model takes a zero for missing too."""
    column, splits = call.ensemble.columns[0], call.ensemble.splits
    ops = column.ops if isinstance(column, Column) else ()
    if (first := next((i for i, op in enumerate(ops) if isinstance(op, AbsentIsMissing)), None)) is None:
        return False
    stored = np.array([-0.0])
    for op in ops[first:]:
        stored = op(stored)
    return not np.isnan(stored[0]) and (
        bool(splits.sets) or bool(((splits.threshold >= 0) != splits.missing_left).any())
    )
