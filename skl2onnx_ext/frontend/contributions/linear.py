"""The contributions of linear models: each coefficient times its feature's distance from a baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from ...ir.table import Column, Source, Table
from ...lowering.linear import emit_linear_of_columns
from ...lowering.segment_sum import emit_segment_sum
from ...onnx_utils.builder import Value
from ...program.contributions import LinearContributions, Score, placed_terms
from ...program.parts import LinearCall, Step
from ...utils.arrays import F64, Array, group_by
from ...utils.class_names import isinstance_by_name
from ..context import Context


def emit_linear_contributions(
    context: Context, scores: Sequence[Score], column_of: Mapping[Source, int], width: int
) -> LinearContributions | None:
    """`width` counts the columns and the base value. None if no score has a linear model."""
    n_outputs, scaled = sum(each.width for each in scores), _scaled_columns(context.parts.steps)
    baseline, bias = np.zeros((n_outputs, width)), np.zeros((n_outputs, width))
    parts: dict[bool, list[Value]] = {True: [], False: []}
    for first, term in placed_terms(scores):
        if not isinstance(call := term.call, LinearCall):
            continue
        columns, weights, outputs = call.input.columns, call.weights * term.weight, first + np.arange(call.margin.width)
        targets = np.array([column_of.get(each.source, width - 1) for each in columns])
        places, means = outputs * width + targets[:, None], np.array([_mean_of(each, scaled) for each in columns])
        np.add.at(baseline.ravel(), places, weights * np.nan_to_num(means)[:, None])
        bias[outputs, -1] += call.bias * term.weight
        for is_known, own in group_by(range(len(columns)), lambda i: not np.isnan(means[i])).items():  # noqa: B023
            parts[is_known].append(_emit_sums(context, [columns[i] for i in own], weights[own], places[own], bias.size))
    if not any(parts.values()):
        return None
    uncentered = reduce(Value.__add__, parts[False]) if parts[False] else None
    result = LinearContributions(reduce(Value.__add__, [*parts[False], *parts[True]]), bias, uncentered)
    return replace(result, shift=result.shifted_by(baseline))


def _scaled_columns(steps: Sequence[Step]) -> dict[Source, list[tuple[Column, float]]]:
    """The results of scalers that know the mean of the training rows, each with its own mean."""
    found: list[tuple[Column, float]] = []
    for step in steps:
        if isinstance_by_name(scaler := step.node.model, "sklearn.StandardScaler") and scaler.mean_ is not None:
            assert isinstance(step.result, Table)
            means = 0 * scaler.mean_ if scaler.with_mean else scaler.mean_ / scaler.scale_
            found += zip(step.result.columns, means.tolist(), strict=True)
    return group_by(found, lambda each: each[0].source)


def _mean_of(column: Column, scaled: Mapping[Source, Sequence[tuple[Column, float]]]) -> float:
    """What the later steps make of a scaler's mean. NaN if the column has not passed one."""
    for earlier, mean in reversed(scaled.get(column.source, ())):
        if column.ops[: len(earlier.ops)] == earlier.ops:
            later = replace(column, ops=column.ops[len(earlier.ops) :])
            return float(later(np.array([mean], earlier.dtype))[0])
    return np.nan


def _emit_sums(context: Context, columns: Sequence[Column], weights: Array, places: Array, size: int) -> Value:
    """`[rows, size]`. Each column times its `weights` is added at its `places`. Both are `[columns, outputs]`."""
    dtype, groups = context.precision.working_dtype(F64), group_by(range(len(columns)), lambda i: int(places[i, 0]))
    shared = [own for own in groups.values() if len(own) > 1]
    parts = [
        emit_linear_of_columns([columns[i] for i in own], weights[own], 0.0, dtype, context.emit_columns)
        for own in shared
    ]
    if alone := [own[0] for own in groups.values() if len(own) == 1]:
        x = context.emit_columns([columns[i] for i in alone], dtype)
        parts.append(x.take(np.repeat(np.arange(len(alone)), weights.shape[1])) * weights[alone].ravel())
    return emit_segment_sum(context.graph.concat(parts), places[[*(own[0] for own in shared), *alone]].ravel(), size)
