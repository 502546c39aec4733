"""The stages that work on numbers: Imputer, Bucketizer, VectorAssembler and the scalers."""

from dataclasses import replace
from typing import Any

import numpy as np

from ....frontend.context import Context
from ....ir.column_ops import Replace
from ....ir.conditions import holds_no_value, input_of
from ....ir.expressions.expr import Expr, where
from ....ir.table import Column, Source, column_count_error
from ....lowering.features.materialize import emit_columns
from ....passes.folding.formulas import with_formula
from ....utils.arrays import F32, F64, I64, Array, astype_quiet, next_after
from ..columns import Columns, SparkColumn


def impute(context: Context, stage: Any, inputs: Columns) -> Columns:
    """Spark compares with `missingValue` as doubles, and casts the surrogate to the type of the column."""
    marker, results = stage.getMissingValue(), []
    for each, surrogate in zip(inputs, stage.surrogateDF.first(), strict=True):
        column, value = each.scalar, astype_quiet(surrogate, each.dtype).item()
        column = column.cast(column.dtype)  # refuses text and dates
        if column.dtype.kind == "f":
            column = column.then(Replace(np.nan, value))
        if (stored := astype_quiet(marker, column.dtype).item()) == marker:
            column = column.then(Replace(stored, value))
        results.append(SparkColumn([column], dtype=each.dtype))
    return results


def emit_buckets(context: Context, stage: Any, inputs: Columns) -> Columns:
    all_splits = stage.getSplitsArray() if stage.isDefined("inputCols") else [stage.getSplits()]
    return [
        _emit_bucket(context, each, np.array(splits, F64), stage.getHandleInvalid())
        for each, splits in zip(inputs, all_splits, strict=True)
    ]


def _emit_bucket(context: Context, given: SparkColumn, splits: Array, handle_invalid: str) -> SparkColumn:
    """A null stays null, and NaN gets an extra bucket. Spark's binary search puts -0.0 below 0.0."""
    column, inner = given.scalar, splits[1:-1]
    x = input_of(column.cast(F64))
    context.reject((x < splits[0]) | (x > splits[-1]), f"column {column.name!r} lies outside its splits")
    if handle_invalid == "skip" or (handle_invalid == "error" and not given.missing_is_null):
        context.reject(x.is_nan(), f"column {column.name!r} is missing", drops_row=handle_invalid == "skip")
    is_index = any(op.is_discrete for op in column.ops)
    if given.dtype.kind == "f" and not is_index and ((inner == 0) & ~np.signbit(inner)).any():
        column = _emit_negative_zero_below_zero(column)
    cuts, missing = tuple(next_after(inner, -1).tolist()), np.nan if given.missing_is_null else len(splits) - 1

    def bucket(x: Expr) -> Expr:
        return where(x.is_nan(), missing, x.apply("count_below", dtype=I64, parameter=cuts).cast(F64))

    return SparkColumn([with_formula(column.cast(F64), bucket)], missing_is_null=given.missing_is_null)


def _emit_negative_zero_below_zero(column: Column) -> Column:
    """The column with a tiny negative number for -0.0. No comparison can tell -0.0 from 0.0, but a division can."""
    x = emit_columns([column], column.dtype)
    is_negative_zero = (x.graph.constant([1], x.dtype) / x).equal(-np.inf)
    result = x.graph.where(is_negative_zero, -float(np.finfo(F32).tiny), x)
    source = Source(result, 0, x.dtype, column.name, derived_from=[column.source], near_copy_of=column.source)
    return Column(source, source.dtype)


def assemble(context: Context, stage: Any, inputs: Columns) -> Columns:
    """NaN inside a vector is never invalid."""
    parts = [[column.cast(F64) for column in each.values] for each in inputs]
    for each, part in zip(inputs, parts, strict=True):
        if stage.getHandleInvalid() != "keep" and part and (each.missing_is_null or not each.is_vector):
            message = f"column {part[0].name!r} is missing"
            context.reject(holds_no_value(part[0]), message, drops_row=stage.getHandleInvalid() == "skip")
    values = [column for part in parts for column in part]
    return [SparkColumn(values, is_vector=True, sparsity_from=values)]


def scale_standard(context: Context, stage: Any, inputs: Columns) -> Columns:
    spread = stage.std.toArray() if stage.getWithStd() else 1
    return [_standardized(inputs[0], stage.mean.toArray(), stage.getWithMean(), spread)]


def scale_robust(context: Context, stage: Any, inputs: Columns) -> Columns:
    spread = stage.range.toArray() if stage.getWithScaling() else 1
    return [_standardized(inputs[0], stage.median.toArray(), stage.getWithCentering(), spread)]


def scale_max_abs(context: Context, stage: Any, inputs: Columns) -> Columns:
    largest = stage.maxAbs.toArray()
    return [_affine(inputs[0], 0, 1 / np.where(largest == 0, 1, largest), 0)]


def scale_min_max(context: Context, stage: Any, inputs: Columns) -> Columns:
    """A constant column gets the middle of the range."""
    low, high, smallest = stage.getMin(), stage.getMax(), stage.originalMin.toArray()
    factor = _ratio(high - low, stage.originalMax.toArray() - smallest)
    scaled = _affine(inputs[0], smallest, factor, np.where(factor == 0, (low + high) / 2, low))
    return [replace(scaled, sparsity_from=scaled.values)]


def _standardized(vector: SparkColumn, center: Array, is_centered: bool, spread: Array | int) -> SparkColumn:
    scaled = _affine(vector, center if is_centered else np.zeros_like(center), _ratio(1, spread), 0)
    return replace(scaled, sparsity_from=None) if is_centered else scaled


def _ratio(numerator: float, spread: Array | int) -> Array:
    """0 where `spread` is. Spark multiplies by this ratio, which rounds differently from a division by `spread`."""
    return np.where(spread == 0, 0, numerator / np.where(spread == 0, 1, spread))


def _affine(vector: SparkColumn, center: Array | int, factor: Array, offset: Array | int) -> SparkColumn:
    parameters = np.column_stack(np.broadcast_arrays(center, factor, offset)).tolist()
    if len(parameters) != len(vector.values):
        raise column_count_error(len(parameters), len(vector.values))
    values = [_affine_column(column, *each) for column, each in zip(vector.values, parameters, strict=True)]
    return replace(vector, values=values)


def _affine_column(column: Column, center: float, factor: float, offset: float) -> Column:
    return with_formula(column.cast(F64), lambda x: (x - center) * factor + offset)
