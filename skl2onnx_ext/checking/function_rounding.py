"""A function may round a model's result, or compare it with a threshold. That magnifies the rounding of its sums.

So where the file differs, the traced function is evaluated again with the models' results moved a little each way. If
that gives the file's value, it counts as Python's. But a model that computes in double only meets a threshold within
rounding if it lies on it, as a forest's share of votes may. That is no chance, so such a decision must not change.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product
from typing import Any

import numpy as np

from ..ir.expressions.expr import Expr, in_order, node, substitute
from ..ir.missing_text import EMPTY_TEXT
from ..probing.data import take_rows
from ..program.predictions import FunctionFacts
from ..tracing.estimator_calls import RejectedRowsError
from ..utils.arrays import F32, Array
from .differences import differences_of
from .runner import Run
from .tolerance import Tolerance
from .usage import ModelUsage

#: As shares of a model's result, by its dtype.
_FLOAT32_STEP, _FLOAT64_STEP = 1e-6, 1e-12
_MAX_DIRECTIONS = 16


def with_rounding_of_models(run: Run, facts: FunctionFacts, usage: ModelUsage, tolerance: Tolerance) -> Run:
    python = run.batch.python
    extras = {role: each.copy() for role, each in python.extras.items()}
    for rows, onnx in run.branches:
        differs = differences_of(python.take(rows), onnx, tolerance, ()).any
        if not differs.any():
            continue
        rows, onnx = rows[differs], onnx.take(differs)
        for may_decide, moved in _moved_results(facts, usage, take_rows(run.batch.X, rows)):
            for role, values in moved.items():
                own, actual = python.extras[role][rows], onnx.extras[role]
                is_file = (
                    ~tolerance.of_output(role).exceeded(values, actual) if own.dtype.kind == "f" else values == actual
                )
                is_allowed = may_decide | np.vectorize(_is_last_digit, [bool])(own, actual)
                extras[role][rows] = np.where(is_file & is_allowed, values, extras[role][rows])
    return replace(run, batch=replace(run.batch, python=replace(python, extras=extras)))


def _moved_results(facts: FunctionFacts, usage: ModelUsage, X: Any) -> Iterator[tuple[bool, dict[str, Array]]]:
    """The outputs for each direction, and whether they may differ from Python's in a decision."""
    roots = [each for exprs in facts.exprs.values() for each in exprs]
    results = [each for each in in_order(roots) if each.op == "result" and each.dtype.kind == "f"]
    results = [each for each in results if each.operands[0].parameter.method != "transform"]
    directions = [
        (1,) * len(results),
        (-1,) * len(results),
        *islice(product((1, -1), repeat=len(results)), _MAX_DIRECTIONS),
    ]
    for signs in dict.fromkeys(directions) if results else ():
        moved = {each: _moved(each, sign) for each, sign in zip(results, signs, strict=True)}
        try:
            values = iter(usage.evaluate(substitute(roots, moved), X))
        except RejectedRowsError:
            return
        columns = {role: np.column_stack([next(values) for _ in exprs]) for role, exprs in facts.exprs.items()}
        yield (
            any(each.dtype == F32 for each in results),
            {
                role: np.where(each == EMPTY_TEXT, "", each) if each.dtype == object else each
                for role, each in columns.items()
            },
        )


def _moved(result: Expr, sign: int) -> Expr:
    """A probability near zero may have been computed as `1 - p`."""
    size = node("absolute", [result], result.dtype) + 0.1
    return result + size * (sign * (_FLOAT32_STEP if result.dtype == F32 else _FLOAT64_STEP))


def _is_last_digit(a: Any, b: Any) -> bool:
    """Whether two values look like one number that was rounded up and down, and not like two decisions."""
    if isinstance(a, str):
        return re.sub(r"[\d,]", "", a) == re.sub(r"[\d,]", "", b)
    return abs(float(a) - float(b)) <= 1 and {float(a), float(b)} != {0, 1}
