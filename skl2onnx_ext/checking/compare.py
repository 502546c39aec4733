"""`compare`: runs a file and its model on given and synthetic rows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from ..errors import InputError, short_message
from ..ir.table import Column
from ..onnx_utils import metadata
from ..probing.data import take_rows, width_of
from ..program.program import Program
from ..program.reference import Reference
from ..registry.lookup import entry_of
from ..registry.own_code import is_own_estimator
from ..registry.structure import descendants, final_estimator, holds_trees
from .batches import Batch, BatchMaker, Budget, GivenRows
from .default_tolerance import default_tolerance
from .function_rounding import with_rounding_of_models
from .onnx_model import IncomparableError, LayoutError, OnnxModel
from .report import Report
from .runner import Judge, Run, label_thresholds, run_batches
from .special_faults import Faults
from .summary import has_users_nodes, summary_of, with_coverage, with_rejections
from .tolerance import uniform_tolerance
from .usage import ColumnUsage, ModelUsage, usage_of
from .whole_outputs import contributions_of, require_explained, require_same_pairs

_N_LIKELY_ROWS = 600
_ASK_FOR_SAMPLE = "Give a sample with rows that `predict` takes."

#: The names of the main outputs that skl2onnx's own parsers declare, where Python has the usual counterparts.
_USUAL_LAYOUTS = (
    ["variable"],
    ["label", "probabilities"],
    ["label", "scores"],
    ["output_label", "output_probability"],
)
_METHODS = ("transform", "predict", "predict_proba", "decision_function", "score_samples")


class UncheckedError(Exception):
    """The file cannot be compared with the model, which is no sign of a fault."""


class NoCounterpartError(IncomparableError):
    """No method of the model gives the outputs that the user's own parser has declared."""


class NoAcceptedRowsError(UncheckedError):
    """The model takes none of the user's rows, and few or none of the synthetic ones."""


def compare(
    program: Program | None,
    python: Reference,
    file: OnnxModel,
    rows: GivenRows,
    budget: Budget,
    relative: float | None = None,
    faults: Faults | None = None,
) -> Report:
    """Without a `program`, the synthetic rows do not aim at the splits. May raise an `IncomparableError`.

    Where the file does not give the usual outputs of such a model, it may give the result of one other method.
    `relative` replaces the default tolerance. The special values for which the file is wrong are added to `faults`.
    """
    if [*file.output_names] == ["selected"]:
        python = replace(python, method="transform")
    faults = faults or Faults()
    compared = partial(_compare, program, file=file, rows=rows, budget=budget, relative=relative, faults=faults)
    outcome: Report | IncomparableError = NoCounterpartError("the model has no method that gives the file's outputs.")
    if python.has_main_outputs:
        try:
            outcome = compared(python)
        except LayoutError as error:
            outcome = error
    if isinstance(outcome, Report) and _mostly_agrees(outcome):
        return outcome
    for method in _other_methods(program, python):
        faults.found.clear()
        with suppress(LayoutError, UncheckedError, InputError):
            if _mostly_agrees(report := compared(replace(python, method=method))):
                return replace(report, notes=[*report.notes, f"The file gives the result of `{method}`."])
    faults.found.clear()
    if rows.are_sample and program and _has_own_layout(program, file):
        raise NoCounterpartError("the file's outputs are those of the user's own parser.")
    if isinstance(outcome, IncomparableError):
        raise outcome
    return outcome


def _mostly_agrees(report: Report) -> bool:
    """Then the file is meant to give what it was compared with."""
    return 2 * len(report.rows_differing) < report.rows_given + report.rows_made_up


def _other_methods(program: Program | None, python: Reference) -> list[str]:
    """A user's converter chooses which method it converts, and skl2onnx takes `transform` for a selector."""
    final = final_estimator(python.model)
    if not python.has_main_outputs or (program.has_custom_converter(final) if program else is_own_estimator(final)):
        return [name for name in _METHODS if hasattr(python.model, name)]
    is_selector = any((entry := entry_of(each)).unwrap and entry.transform for each in descendants(python.model))
    return ["transform"] if is_selector and hasattr(python.model, "transform") else []


def _has_own_layout(program: Program, file: OnnxModel) -> bool:
    names = [name.rstrip("0123456789") for name in file.output_names]
    is_usual = any(names[: len(each)] == each for each in _USUAL_LAYOUTS)
    return not is_usual and program.has_custom_converter(final_estimator(program.model))


def _compare(
    program: Program | None,
    python: Reference,
    file: OnnxModel,
    rows: GivenRows,
    budget: Budget,
    relative: float | None,
    faults: Faults,
) -> Report:
    usage = usage_of(program) if program else ModelUsage([ColumnUsage() for _ in range(width_of(rows.given))])
    python, is_our_file = replace(python, extras=file.extras), bool(metadata.read(file.proto))
    maker = BatchMaker(python, replace(usage, max_integer=file.signature.max_integer), budget, rows.declared, file)
    ordinary = _ordinary_batches(maker, rows)
    if not rows.with_synthetic:
        maker.set_aside = [each for each in maker.set_aside if each.probe is None]
    synthetic = [maker.special(), maker.at_splits(program), ordinary[1:], _likely_batches(maker, program)]
    synthetic += [maker.nearby()] if rows.are_real(ordinary[0]) else []
    batches = chain(ordinary[:1], *(synthetic if rows.with_synthetic else []))
    groups = [list(batches)] if budget.is_one_call else ([batch] for batch in batches)
    runs: Iterator[Run] = (run for group in groups for run in run_batches(file, group, budget.small_calls))
    first, samples = next(runs), [each.python for each in ordinary]
    if rows.are_placeholders and len(samples) > 1:  # no prediction is real, and one alone may be small by chance
        samples = samples[1:]
    if relative is None:
        dtype = first.branches[0][1].dtype
        tolerance = default_tolerance(python.model, program, maker.X, samples, dtype, is_our_file)
    else:
        tolerance = uniform_tolerance(relative, samples[0])
    judge = Judge(python, usage, tolerance, label_thresholds(python.model, usage.ensembles))
    runs = chain([first], runs)
    if program and program.function:
        runs = (with_rounding_of_models(run, program, usage, tolerance) for run in runs)
    results = (judge(run, rows.could_be_real(run.batch)) for run in runs)
    report = summary_of(results, program if is_our_file else None, maker, rows, faults)
    report = replace(report, tolerance=tolerance.relative, notes=list(_notes(python.model, program, file, ordinary[0])))
    # Without trees, skl2onnx alone exports a user's converter, which need not raise where its class does.
    report = with_rejections(report, maker, file, faults, has_users_nodes(program) and not holds_trees(python.model))
    if report.ok and program and (contributions := contributions_of(program, file)):
        require_explained(program, contributions, file, maker.X)
    if report.ok:
        require_same_pairs(python, file, ordinary[: 1 + rows.with_synthetic], tolerance.relative)
    # The user's own shape calculator may declare what it likes.
    if not (rows.are_sample and program and program.has_custom_converter(final_estimator(python.model))):
        report = replace(report, problem=file.misdeclared_shape(take_rows(maker.X, np.arange(1))))
    if report.ok and rows.are_sample and maker.problem:
        kind = UncheckedError if rows.are_real(ordinary[0]) else NoAcceptedRowsError
        raise kind(f"{maker.problem} {_ASK_FOR_SAMPLE}")
    return with_coverage(report, maker) if rows.with_synthetic else report


def _ordinary_batches(maker: BatchMaker, rows: GivenRows) -> list[Batch]:
    """The given rows and random ones. Where Python rejects a sample, the other rows start from the random ones."""
    try:
        given = maker.given(rows.given)
    except Exception as error:  # each library has its own exception classes
        reason = f"{type(error).__name__}: {short_message(error)}"
        if not rows.are_sample:
            raise InputError(f"The model cannot predict X: {reason}") from error
        if not (random := maker.random(with_examples=True)):
            raise NoAcceptedRowsError(
                f"It rejects the sample and synthetic rows ({reason}). {_ASK_FOR_SAMPLE}"
            ) from error
        maker.X = random[0].X
        return random
    return [given, *maker.random()]


def _likely_batches(maker: BatchMaker, program: Program | None) -> Iterator[Batch]:
    """Only where a threshold or a tie can magnify a rounding error. That needs a value that the graph computes."""
    columns = [column for each in maker.usage.ensembles for column in each.columns if isinstance(column, Column)]
    if program and (program.delegated or any(column.source not in maker.usage.position for column in columns)):
        yield from maker.likely(_N_LIKELY_ROWS)


def _notes(model: object, program: Program | None, file: OnnxModel, given: Batch) -> Iterator[str]:
    yield from dict.fromkeys(filter(None, (entry_of(each).compared_with(each) for each in descendants(model))))
    if given.python.is_dropped is not None and (n_dropped := given.python.is_dropped.sum()):
        yield f"{n_dropped} of the given rows were not compared, because they get no answer."
    if names := file.uncompared_outputs(given.python):
        yield f"The outputs {names} were not compared, because the model has no counterpart for them."
    if "contributions" in metadata.read(file.proto) and not (program and contributions_of(program, file)):
        yield "The contributions were not checked."
