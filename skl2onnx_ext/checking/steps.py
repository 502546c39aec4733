"""Finds the first step at which the graph leaves the Python model, and tells rounding from a fault.

The graph is run with the input and the result of every step as outputs. A copy of the model records what each step
receives in Python. The steps are then compared in the order in which they finish, so inner ones come first.

A difference is due to rounding if the step's two inputs agree within rounding, and Python's own step gives a different
result when it gets the graph's input. That is a row near a threshold after a step that sums over columns.
"""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..ir.table import Table
from ..onnx_utils.builder import Value
from ..probing.data import take_rows
from ..probing.predictions import Predictions, from_scores
from ..program.parts import Step
from ..program.predictions import Classification, MultiTargetClassification
from ..program.program import Program
from ..program.reference import Reference
from ..registry.lookup import entry_of, is_tree_model, respond
from ..registry.scoring_function import ScoringFunction
from ..utils.arrays import F32, F64, OBJECT, Array
from ..utils.frames import FrameKind, as_kind, as_pandas, frame_kind
from ..utils.quiet import quiet
from .default_tolerance import loses_digits
from .differences import differences_of
from .evaluation import evaluate_values, table_values, values_in
from .tolerance import FLOAT32_TOLERANCE, Tolerance, absolute_error
from .usage import ModelUsage, usage_of

_METHODS = ("transform", "predict", "predict_proba", "predict_log_proba", "decision_function")
#: The most by which rounding changes a value, relative to its row and column. Cancellation makes it far above epsilon.
_FLOAT32_ROUNDING, _FLOAT64_ROUNDING = 1e-3, 1e-9
#: How far `passes/shift_thresholds.py` commonly moves a threshold at most, as a share of that.
_SHIFT_PER_ROUNDING = 0.01


@dataclass(frozen=True, eq=False)
class Explanation:
    #: `[rows]`: the label of the first step that differs, or None.
    step: Array
    is_rounding: Array


def explain(program: Program | None, python: Reference, X: Any, differs: Array) -> Explanation:
    """For the rows of `X` on which the outputs differ."""
    found = Explanation(np.full(len(differs), program and program.root.label, OBJECT), np.zeros(len(differs), bool))
    if program is None or not differs.any() or not python.can_run_steps:
        return found
    if len(program.steps) > 1 or not is_tree_model(program.model):
        rows = take_rows(X, np.flatnonzero(differs))
        with quiet(), suppress(Exception):  # a step that cannot be copied or run alone must not hide the difference
            found.step[differs], found.is_rounding[differs] = _explain(program, python, rows)
    return found


def _explain(program: Program, python: Reference, X: Any) -> tuple[list[str], Array]:
    steps, rows = program.steps, X.shape[0]
    labels, is_rounding, is_open = [program.root.label] * rows, np.zeros(rows, bool), np.ones(rows, bool)
    values = evaluate_values(program, [value for step in steps for value in _values_of(step)], X)
    inputs = record_inputs(program, python, [step.node.model for step in steps], X)
    has_delegated_predictor = any(hasattr(each, "predict") for each in program.delegated)  # often in float32
    has_float32 = has_delegated_predictor or any(value.dtype == F32 for value in values.values())
    is_inexact = has_float32 or any(loses_digits(step.node.model) for step in steps)
    rounding = _FLOAT32_ROUNDING if is_inexact else _FLOAT64_ROUNDING
    for step in steps:
        given = inputs.get(id(step.node.model))
        if given is None or np.shape(as_pandas(given))[:1] != (rows,):
            continue
        differs, is_tie = _differences(step, given, values, rounding)
        first = is_open & (differs | is_tie | (step is steps[-1]))
        if first.any():
            excused = (is_tie & ~differs) | entry_of(step.node.model).rounding.tied_rows(step.node.model, given)
            is_rounding |= first & (excused | _is_unstable(step, given, values, rounding, _shifts_of(program, step)))
            labels = [step.node.label if is_first else label for is_first, label in zip(first, labels, strict=True)]
            is_open &= ~first
    return labels, is_rounding


def _values_of(step: Step) -> Iterator[Value]:
    yield from values_in(step.input)
    result = step.result
    if isinstance(result, Table):
        yield from values_in(result)
    elif isinstance(result, Classification):
        yield from (each for each in (result.index, result.probabilities) if each is not None)
    elif isinstance(result, Value):
        yield result


def record_inputs(program: Program, python: Reference, models: Sequence[Any], X: Any) -> dict[int, Any]:
    """By the id of each model, what it first receives.

    A copy of a function still calls the user's own estimators. So their input is computed from its trace.
    """
    inputs = dict[int, Any]()

    def record(model: Any, method: Callable[..., Any], X: Any, *arguments: Any, **keywords: Any) -> Any:
        inputs.setdefault(id(model), copy.deepcopy(X))
        return method(X, *arguments, **keywords)

    if program.function is None:
        intercepted(python, models, record).predict(X)
    calls = [call for code in program.traced_code for call in code.calls if id(call.estimator) not in inputs]
    usage = usage_of(program) if calls else ModelUsage([])
    for call in calls:
        with suppress(Exception):  # it may read a step's result, or not take the rows that a mask keeps from it
            inputs.setdefault(id(call.estimator), data := call.data(usage.evaluate(call.operands, X)))
            respond(intercepted(Reference(call.estimator), models, record).model, call.method, data)
    return {**inputs, id(python.model): python.input_for(python.prepare(X))}


def intercepted(python: Reference, models: Sequence[Any], wrapper: Callable[..., Any]) -> Reference:
    """For a copy of the model, in which a call of one of `models` becomes `wrapper(model, method, *arguments)`."""
    copies = dict[int, Any]()
    clone = copy.deepcopy(python.model, copies)
    for model in models:
        if id(model) in copies and model is not python.model:
            twin = copies[id(model)]
            vars(twin).update({n: _bound(wrapper, model, getattr(twin, n)) for n in _METHODS if hasattr(twin, n)})
    return replace(python, model=clone, extras=())


def _bound(wrapper: Callable[..., Any], model: Any, method: Callable[..., Any]) -> Callable[..., Any]:
    """Not a `partial`, whose arguments a further copy of the model would copy too."""
    return lambda *arguments, **keywords: wrapper(model, method, *arguments, **keywords)


def _differences(step: Step, given: Any, values: Mapping[str, Array], rounding: float) -> tuple[Array, Array]:
    """`[rows]`: whether the step's result differs by more than rounding, and whether only its label does, at a tie."""
    model, result, nowhere = step.node.model, step.result, np.zeros(np.shape(as_pandas(given))[0], bool)
    if result is None or isinstance(result, MultiTargetClassification):
        return nowhere, nowhere
    if isinstance(result, Table):
        expected, actual = as_numbers(model.transform(copy.deepcopy(given))), table_values(result, values)
        return (nowhere if expected.shape != actual.shape else ~_is_close(expected, actual, rounding)), nowhere
    python = _predict(model, given)
    if isinstance(result, Value):
        onnx = from_scores(values[result.name], len(nowhere))
    else:
        index = values[result.index.name].reshape(len(nowhere), -1)
        has_scores = result.probabilities is not None and python.are_probabilities
        scores = values[result.probabilities.name].astype(F64) if result.probabilities and has_scores else None
        onnx = Predictions(scores, index if result.multilabel else result.classes[index])
    if python.scores is not None and onnx.scores is not None and python.scores.shape != onnx.scores.shape:
        return nowhere, nowhere
    found = differences_of(python, onnx, _step_tolerance(python), entry_of(model).rounding.label_thresholds(model))
    return found.any, found.ties


def _predict(model: Any, X: Any) -> Predictions:
    return Reference(model, frame_kind=frame_kind(X)).predict(as_pandas(X))


def _step_tolerance(python: Predictions) -> Tolerance:
    size = 1 if python.scores is None or python.are_probabilities else np.abs(np.nan_to_num(python.scores)).max(axis=0)
    return Tolerance(FLOAT32_TOLERANCE, size)


def _is_unstable(step: Step, given: Any, values: Mapping[str, Array], rounding: float, shifts: Array) -> Array:
    """`[rows]`: whether Python's step changes its result when its input is rounded as in the graph."""
    model, expected, actual = step.node.model, as_numbers(given), table_values(step.input, values)
    if expected.shape != actual.shape or isinstance(model, ScoringFunction):
        return np.zeros(len(expected), bool)
    is_close = _is_close(expected, actual, rounding)
    shifted = actual + shifts * _SHIFT_PER_ROUNDING * rounding * _scale_of(expected)
    changed = with_numbers(given, np.where(is_close[:, None], shifted, expected))
    if isinstance(step.result, Table):
        before, after = (as_numbers(model.transform(copy.deepcopy(each))) for each in (given, changed))
        return is_close & ~_is_close(before, after, rounding)
    old, new = (_predict(model, each) for each in (given, changed))
    found = differences_of(old, new, Tolerance(_FLOAT64_ROUNDING, 0.0), ())
    return is_close & (found.any | found.ties)


def _shifts_of(program: Program, step: Step) -> Array:
    """`[columns]`: 1 or -1 where the file may have moved the thresholds, as if the value were higher or lower."""
    side = getattr(program.ensembles.get(id(step.node.model)), "training_values_go", None)
    inputs = {column.source for column in program.inputs.table.columns}
    return np.array(
        [{"right": 1, "left": -1, None: 0}[side] * (each.source not in inputs) for each in step.input.columns]
    )


def _is_close(expected: Array, actual: Array, rounding: float) -> Array:
    """`[rows]`"""
    return np.asarray((absolute_error(expected, actual) <= rounding * _scale_of(expected)).all(axis=1))


def _scale_of(values: Array) -> Array:
    size = np.nan_to_num(np.abs(values), posinf=0)
    return np.asarray(np.maximum(size.max(axis=0, initial=0), np.median(size, axis=1, keepdims=True)))


def as_numbers(X: Any) -> Array:
    """As a float64 matrix, with NaN in the columns of text."""
    X = X.toarray() if sparse.issparse(X) else as_pandas(X)
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        return X.astype(F64).reshape(len(X), -1)
    columns = [column.astype(object).infer_objects() for _, column in pd.DataFrame(X).items()]
    return (
        np.column_stack([each if each.dtype.kind in "biuf" else np.full(len(each), np.nan) for each in columns]) * 1.0
    )


def with_numbers(X: Any, numbers: Array) -> Any:
    """A copy of `X` whose floats come from `numbers`. A sparse matrix keeps its stored entries."""
    if (kind := frame_kind(X)) is not FrameKind.PANDAS:
        return as_kind(with_numbers(as_pandas(X), numbers), kind)
    if sparse.issparse(X):
        result = sparse.csr_matrix(X, copy=True)
        result.data[:] = numbers[np.repeat(np.arange(X.shape[0]), np.diff(result.indptr)), result.indices]
        return result
    if isinstance(X, pd.DataFrame):
        result = X.copy()
        for i in np.flatnonzero([dtype.kind == "f" for dtype in X.dtypes]):
            result.isetitem(i, pd.Series(numbers[:, i], X.index).astype(X.dtypes.iloc[i]))
        return result
    array = np.asarray(X)
    is_float = np.array([isinstance(each, float | np.floating) for each in array.reshape(len(array), -1)[0]])
    return np.where(is_float, numbers, array.reshape(numbers.shape)).astype(array.dtype).reshape(array.shape)
