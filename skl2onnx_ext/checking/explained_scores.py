"""What only running the graph shows about the score that a file explains: its baseline, and which class it favours."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import OptionError
from ..onnx_utils.builder import Value
from ..probing.data import take_rows
from ..program.contributions import Contributions, Score, Term
from ..program.parts import TreeCall
from ..program.program import Program
from ..serving.sessions import rows_per_run
from ..serving.tensors import tensors_for
from ..utils.arrays import F64, OBJECT, Array
from .evaluation import evaluator_of, input_specs_of
from .export_check import input_columns_of, python_and_rows

_N_ROWS = 32
#: Beyond any threshold. The logarithm of a probability stays finite at the first.
_EXTREME_LOGIT, _EXTREME_MARGIN = 15.0, 1e9


def with_measured_scores(program: Program, sample: Any) -> Program:
    if (contributions := program.contributions) is None:
        return program
    if (linear := contributions.linear) is not None and linear.uncentered is not None:
        linear = replace(linear, shift=linear.shifted_by(_mean_of_sample(program, linear.uncentered, sample)))
    scores = contributions.scores
    if program.label is not None and (program.traced_code or any(each.is_transformed for each in scores)):
        X = python_and_rows(program, sample)[1].given
        scores = _with_classes_of_model(program, contributions, program.label, X)
    return replace(program, contributions=replace(contributions, linear=linear, scores=scores))


def _mean_of_sample(program: Program, value: Value, sample: Any) -> Array:
    """Over the rows for which it is finite."""
    run, specs, total, count = evaluator_of(program, [value]), input_specs_of(program), np.zeros(value.width), 0
    size = rows_per_run(F64.itemsize * max(program.inputs.width, value.width))
    for start in range(0, 0 if sample is None else sample.shape[0], size):
        X = input_columns_of(program, take_rows(sample, np.arange(start, min(start + size, sample.shape[0]))))
        rows = run(tensors_for(specs, X))[value.name]
        rows = rows[np.isfinite(rows).all(axis=1)]
        total, count = total + rows.sum(axis=0, dtype=F64), count + len(rows)
    way_out = "Give the training rows as the sample."
    if not count:
        raise OptionError(
            f"the contributions of a linear model need the mean of some rows that it can score. {way_out}"
        )
    if count == 1:
        warnings.warn(
            f"The contributions of {program.root.label} compare each row with the sample's only row. {way_out}",
            stacklevel=7,
        )
    return total / count


def _with_classes_of_model(program: Program, contributions: Contributions, label: Value, X: Any) -> Sequence[Score]:
    """A wrapper may rename or reverse the classes. So each output in turn is set high and the others low.

    The label that the model then gives is the one that this output favours. A single output is also set low.
    """
    scores, n_outputs = contributions.scores, contributions.total.width
    run = evaluator_of(program, [label], [term.call.margin for _, term in contributions.terms])
    inputs = tensors_for(input_specs_of(program), take_rows(X, np.arange(n_rows := min(X.shape[0], _N_ROWS))))

    def labels_for(is_high: Array) -> Array:
        by_score = np.split(is_high, np.cumsum([each.width for each in scores[:-1]], dtype=int))
        margins = {
            term.call.margin.name: np.tile(_extreme(term, score, own), (n_rows, 1))
            for score, own in zip(scores, by_score, strict=True)
            for term in score.terms
        }
        return run({**inputs, **margins})[label.name].ravel()

    trials = np.eye(n_outputs, dtype=bool) if n_outputs > 1 else np.array([[False], [True]])
    labels = np.column_stack([*map(labels_for, trials)])
    named = {(str(each) if label.dtype == OBJECT else each): each for each in np.asarray(program.classes).tolist()}
    # A rule of the code may decide a row whatever its score is.
    telling = {tuple(map(named.get, row)) for row in labels.tolist() if len(set(row)) == len(row)}
    if len(telling) != 1:  # the inner model's classes stand, unless they could be mistaken for those of the code
        is_ambiguous = program.traced_code and any(each in named.values() for score in scores for each in score.classes)
        return [replace(each, classes=[None] * len(each.classes)) for each in scores] if is_ambiguous else scores
    remaining = iter(telling.pop())
    counts = [2] if n_outputs == 1 else [each.width for each in scores]
    return [replace(each, classes=[next(remaining) for _ in range(n)]) for each, n in zip(scores, counts, strict=True)]


def _extreme(term: Term, score: Score, is_high: Array) -> Array:
    """The term's margin at which its part of the score is high or low."""
    if score.scale == "probability" and isinstance(term.call, TreeCall):
        margin = is_high * term.call.ensemble.divisor
    else:
        size = _EXTREME_LOGIT if score.scale in ("log-odds", "logits") else _EXTREME_MARGIN
        margin = np.where(is_high, size, -size) * np.sign(term.weight)
    return margin.astype(term.call.margin.dtype)
