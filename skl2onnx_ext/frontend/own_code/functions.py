"""A scoring function as the whole model: an output for each of its named results."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from ...errors import OptionError
from ...ir.expressions.expr import Expr, in_order
from ...ir.table import Column, Table
from ...lowering.features.materialize import emit_integer_column, emit_text_column
from ...onnx_utils.builder import Value
from ...onnx_utils.metadata import RESULT
from ...program.predictions import FunctionFacts, ModelOutputs, Output
from ...registry.entry import Entry, SubEstimators
from ...registry.reached import reached_by
from ...registry.results import UNNAMED
from ...registry.scoring_function import ScoringFunction
from ...tracing.cells import Cell
from ...tracing.functions import trace_function
from ...tracing.proxies import Frame
from ...tracing.real_data import exprs_of
from ...utils.arrays import BOOL, F32, F64, I64, OBJECT, DType, group_by
from ..context import Context
from ..outputs import tensor_output
from .rejected_results import shows_rejections
from .traced_step import TracedStep


def emit_function(context: Context, function: ScoringFunction, table: Table) -> ModelOutputs:
    if context.options.is_set("offset") or context.node.options.get("offset"):
        raise OptionError("the option 'offset' needs a tree model, and not a function. Export that model by itself.")
    traced = trace_function(function, table, context.has_default_index)
    for bug in traced.state.likely_bugs:
        warnings.warn(
            f"The file copies a likely bug of {function.name}: {bug}. Use what training has learnt.", stacklevel=2
        )
    result = traced.trace.result
    assert isinstance(result, Frame)
    columns = TracedStep(context, table).emit(traced.trace, _magnifies_rounding(result.cells_)).columns
    taken = {*(each.declared.name for each in context.inputs), *(name for name, _ in result.labels_)}
    outputs, exprs = list[Output](), {}
    for name, positions in group_by(range(len(columns)), lambda i: result.labels_[i][0]).items():
        cells, role = [result.columns_[i] for i in positions], name if name == UNNAMED else RESULT + name
        value = _emit_result(context, [columns[i] for i in positions], _dtype_of(cells, context))
        is_free = name and all(name != each.declared.name for each in context.inputs)
        own_name = name if is_free else next(new for i in count(1) if (new := name + "_out" * i) not in taken)
        outputs.append(replace(tensor_output(own_name, value, [None, len(cells)]), standard_name=role))
        exprs[role] = [each.expr for each in cells]
    labels = table.labels or table.names or range(len(table))
    fields = {
        "name": function.name,
        "takes": function.takes.value,
        "scores_first_row": function.scores_first_row,
        "none_for_nan": [each for each in labels if each in traced.missing.takes_none],
        "none_only": [each for each in labels if each in traced.missing.none_only],
        "keys": [list(each) for each in function.paths.values()]
        if any(len(p) > 1 for p in function.paths.values())
        else None,
        "absent_keys": list(traced.state.absent_keys),
        "shows_rejections": shows_rejections(context, result.columns_),
        "files": [{"name": path.name, "sha256": digest} for path, digest in traced.state.files.items()],
    }
    return ModelOutputs(outputs, function=FunctionFacts(fields, exprs, traced.state.catches_errors))


def _magnifies_rounding(cells: Sequence[Cell]) -> bool:
    """Whether it takes a model's label, or the difference of a prediction and another value of the row."""
    predicted = set[Expr]()
    for each in in_order(exprs_of(cells)):
        if each.op == "result" or not predicted.isdisjoint(each.operands):
            predicted.add(each)
    labels = (each for each in predicted if each.op == "result" and each.dtype.kind != "f")
    return any(labels) or any(e.op == "subtract" and not any(o.is_constant for o in e.operands) for e in predicted)


def _dtype_of(cells: Sequence[Cell], context: Context) -> DType:
    """Python's. An integer or a boolean that can be missing becomes a double, as in pandas."""
    if any(each.is_text for each in cells):
        return OBJECT
    dtype = np.result_type(*(each.expr.dtype for each in cells))
    if dtype.kind != "f":
        return BOOL if dtype == BOOL else I64
    return F32 if context.precision.float32_only or (dtype != F64 and not context.precision.requires_float64) else F64


def _emit_result(context: Context, columns: Sequence[Column], dtype: DType) -> Value:
    widest = context.precision.working_dtype(F64)
    if dtype == OBJECT:
        return context.graph.concat([emit_text_column(each) for each in columns])
    if dtype.kind == "f":
        return context.emit_columns(columns, dtype)
    return context.graph.concat([emit_integer_column(each, widest) for each in columns]).cast(dtype)


def _estimators_of(function: ScoringFunction) -> SubEstimators:
    found = reached_by(model=function.function)
    known = {id(each) for _, each in found}
    return [*found, *(("model", each) for key, each in function.called.items() if key not in known)]


FUNCTION_ENTRY = Entry(
    outputs=emit_function,
    sub_estimators=_estimators_of,
    needs_fit=False,
    predicts_a_matrix=lambda context, function: False,
    validates_input=False,
    is_traced=lambda function: True,
)
