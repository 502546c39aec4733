"""Measures how far the features that the graph computes are from Python's, for `passes/shift_thresholds.py`."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import MismatchError
from ..ir.table import Column, Table
from ..passes.shift_thresholds import RoundingErrors
from ..probing.data import stack_rows
from ..program.parts import TreeCall
from ..program.program import Program
from ..utils.arrays import F32, Array
from ..utils.quiet import quiet
from .batches import BatchMaker, GivenRows
from .evaluation import calls_behind, evaluate_values, table_values, values_in
from .export_check import BUDGET, python_and_rows
from .likely_rows import has_repeating_values
from .steps import as_numbers, record_inputs
from .usage import usage_of

_N_ROWS = 300
#: A feature that is exact on nearly every row stays where it is, because trees may split between its last bits.
_MIN_INEXACT_SHARE = 0.005


def with_rounding_errors(program: Program, sample: Any) -> Program:
    """The tree models whose results others read are measured first, because measuring those others lowers them."""
    inputs = {column.source for column in program.inputs.table.columns}
    waiting = [
        call
        for call in program.trees
        if call.ensemble.training_values_go
        and not call.plans
        and any(each.source not in inputs and not each.is_text for each in call.input.columns)
    ]
    if not waiting or not program.reference.can_run_steps:
        return program
    with quiet(), suppress(Exception):  # a model that cannot be copied or run keeps its thresholds, and is then checked
        python, rows = python_and_rows(program, sample)
        X = stack_rows([batch.X for batch in BatchMaker(python, usage_of(program), BUDGET, rows.given).likely(_N_ROWS)])
        given = record_inputs(program, python, [call.node.model for call in waiting], X)
        while waiting:
            ready = [call for call in waiting if not set(calls_behind(program, values_in(call.input))) & set(waiting)]
            values = evaluate_values(program, [value for call in ready for value in values_in(call.input)], X)
            found = {call: _errors_of(call, given.get(id(call.node.model)), values) for call in ready}
            program = replace(program, rounding_errors={**program.rounding_errors, **found})
            waiting = [call for call in waiting if call not in found]
    if program.rounding_errors:
        _require_thresholds_on_values(program, python_and_rows(program, sample)[1])
    return program


def _require_thresholds_on_values(program: Program, rows: GivenRows) -> None:
    """A shift helps the rows that lie on a threshold. It cannot help those that lie a few bits to either side."""
    if not (rows.are_placeholders or has_repeating_values(rows.given)):
        return
    hint = " If your rows do not repeat, show that with a sample: `to_onnx(model, X[:1])`." * rows.are_placeholders
    inexact = {
        call.ensemble.columns[feature].source  # type: ignore[union-attr]
        for call, errors in program.rounding_errors.items()
        for feature in errors
        if call.ensemble.training_values_go == "right"
    }
    for step in program.steps:
        made = (
            {each.source for each in step.result.columns if each.dtype == F32}
            if isinstance(step.result, Table)
            else set()
        )
        if made & inexact and step.entry.rounding.trains_on_other_bits(step.node.model):
            error = MismatchError(
                "in float32, a row that repeats one of training comes within rounding error of the thresholds, on "
                f"either side, so no file can match it. {step.entry.rounding.way_out}{hint}"
            )
            error.step = step.node.label
            raise error


def _errors_of(call: TreeCall, given: Any, values: Mapping[str, Array]) -> RoundingErrors:
    """Each of the ensemble's columns is one of the call's, with the library's casts appended."""
    if given is None or (expected := as_numbers(given)).shape != (actual := table_values(call.input, values)).shape:
        return {}
    errors = np.nan_to_num(np.abs(actual - expected), posinf=0)
    inexact = {
        (column.source, column.ops): i
        for i, column in enumerate(call.input.columns)
        if (errors[:, i] > 0).sum() > _MIN_INEXACT_SHARE * np.count_nonzero(np.nan_to_num(expected[:, i]))
    }
    return {
        feature: (np.nan_to_num(expected[:, i]), errors[:, i])
        for feature, column in enumerate(call.ensemble.columns)
        if isinstance(column, Column) and not any(op.is_discrete for op in column.ops)
        for count in range(len(column.ops) + 1)
        if (i := inexact.get((column.source, column.ops[:count]))) is not None
    }
