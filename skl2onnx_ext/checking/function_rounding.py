"""A function may round a model's result, or compare it with a threshold. That magnifies the rounding of its sums.

So where the file differs, the traced function is evaluated again with the models' results moved a little each way. If
that gives the file's value, it counts as Python's. But a model that computes in double only meets a threshold within
rounding if it lies on it, as a forest's share of votes may. That is no chance, so a given row must keep its decision.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..ir.expressions.expr import Expr, in_order, node, substitute
from ..ir.missing_text import EMPTY_TEXT
from ..probing.data import take_rows
from ..program.predictions import FunctionFacts
from ..program.program import Program
from ..tracing.estimator_calls import EstimatorCall, RejectedRowsError
from ..utils.arrays import F32, OBJECT, Array
from ..utils.number_text import have_close_numbers
from .differences import differences_of
from .runner import Run
from .tolerance import Tolerance
from .usage import ModelUsage

#: As shares of a model's result.
_FLOAT32_STEP, _FLOAT64_STEP = 1e-6, 1e-12
_MAX_DIRECTIONS = 16


def with_rounding_of_models(run: Run, program: Program, usage: ModelUsage, tolerance: Tolerance) -> Run:
    """The run with Python's value in the place of each that the file may give for it."""
    assert program.function is not None
    facts, branches = program.function, []
    has_float32 = any(each.arithmetic.sum_dtype == F32 for each in program.trees) or bool(program.delegated)
    has_float32 |= program.root.precision.float32_only or any(each.dtype == F32 for each in _results(facts))
    step, may_decide = _FLOAT32_STEP if has_float32 else _FLOAT64_STEP, has_float32 or run.batch.probe is not None
    for rows, onnx in run.branches:
        python = run.batch.python.take(rows)
        differs = differences_of(python, onnx, tolerance, ()).any
        moved = list(_moved_outputs(facts, usage, take_rows(run.batch.X, rows[differs]), step)) if differs.any() else []
        extras = {role: each.astype(python.extras[role].dtype) if moved else each for role, each in onnx.extras.items()}
        for role in facts.exprs if moved else ():
            own, actual, others = python.extras[role][differs], extras[role][differs], [each[role] for each in moved]
            if own.dtype.kind == "f":
                nearest = np.clip(actual, np.min(others, axis=0), np.max(others, axis=0))
                is_reached = ~tolerance.of_output(role).exceeded(nearest, actual)
            else:
                is_reached = np.any([each == actual for each in others], axis=0)
            if own.dtype == OBJECT and isinstance(own.item(0), str):  # it may spell a model's result out
                is_reached |= (others[0] != others[1]) & have_close_numbers(own, actual, tolerance.relative)
            is_allowed = may_decide | np.vectorize(_is_last_digit, [bool])(own, actual)
            extras[role][differs] = np.where(is_reached & is_allowed, own, actual)
        branches.append((rows, replace(onnx, extras=extras)))
    return replace(run, branches=branches)


def _results(facts: FunctionFacts) -> list[Expr]:
    found = in_order(each for exprs in facts.exprs.values() for each in exprs)
    return [each for each in found if each.op == "result" and _call_of(each).method != "transform"]


def _moved_outputs(facts: FunctionFacts, usage: ModelUsage, X: Any, step: float) -> Iterator[dict[str, Array]]:
    """For each of a few directions."""
    roots, results = [each for exprs in facts.exprs.values() for each in exprs], _results(facts)
    mixed = np.random.default_rng(0).choice([1, -1], (_MAX_DIRECTIONS, len(results))).tolist()
    for signs in dict.fromkeys(map(tuple, [[1] * len(results), [-1] * len(results), *mixed])) if results else ():
        moved = {each: _moved(each, sign * step) for each, sign in zip(results, signs, strict=True)}
        try:
            values = iter(usage.evaluate(substitute(roots, moved), X))
        except RejectedRowsError:
            return
        columns = {role: np.column_stack([next(values) for _ in exprs]) for role, exprs in facts.exprs.items()}
        texts = {role: np.where(each == EMPTY_TEXT, "", each) for role, each in columns.items() if each.dtype == OBJECT}
        yield columns | texts


def _call_of(result: Expr) -> EstimatorCall:
    call: EstimatorCall = result.operands[0].parameter
    return call


def _moved(result: Expr, step: float) -> Expr:
    """A probability near zero may have been computed as `1 - p`, so the step has a floor."""
    if result.dtype.kind == "f":
        size = node("absolute", [result], result.dtype) + 0.1
        return result + size * step
    call = _call_of(result)
    if len(call.results) > 1 or not all(hasattr(call.estimator, name) for name in ("predict_proba", "classes_")):
        return result
    label = node("call", result.operands[0].operands, OBJECT, partial(_label_after_moving, call, step))
    return node("result", [label], result.dtype, 0)


def _label_after_moving(call: EstimatorCall, step: float, arrays: Sequence[Array]) -> list[Array]:
    """Of classes that tie within rounding, the first or the last."""
    (labels,), scores = call(arrays), np.asarray(replace(call, method="predict_proba").run(arrays))
    is_best = scores >= scores.max(axis=1, keepdims=True) - abs(step)
    chosen = np.where(is_best, step * np.arange(scores.shape[1]), -np.inf).argmax(axis=1)
    return [np.where(is_best.sum(axis=1) > 1, np.asarray(call.estimator.classes_)[chosen].astype(labels.dtype), labels)]


def _is_last_digit(a: Any, b: Any) -> bool:
    """Whether two values look like one number that was rounded up and down, and not like two decisions."""
    if isinstance(a, str):
        return re.sub(r"[\d,]", "", a) == re.sub(r"[\d,]", "", b)
    return abs(float(a) - float(b)) <= 1 and {float(a), float(b)} != {0, 1}
