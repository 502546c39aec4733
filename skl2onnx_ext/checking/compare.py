"""`compare`: runs a file and its model on given and synthetic rows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ..errors import InputError, short_message
from ..ir.table import Column
from ..onnx_utils import metadata
from ..probing.data import take_rows, width_of
from ..probing.probes import ProbeKind
from ..program.program import Program
from ..program.reference import Reference
from ..registry.lookup import entry_of
from ..registry.structure import descendants, final_estimator, holds_trees
from ..utils.arrays import Array
from .batches import Batch, BatchMaker, Budget
from .onnx_model import IncomparableError, LayoutError, OnnxModel
from .rejected_rows import WRONGLY_ANSWERED, RejectionCheck
from .report import Report, WrongRow
from .runner import ACCELERATOR_CAUSE, Judge, Result, label_thresholds, run_batches
from .special_faults import Faults
from .steps import explain
from .tolerance import default_tolerance, uniform_tolerance
from .usage import ColumnUsage, ModelUsage, usage_of
from .whole_outputs import require_additive, require_same_pairs

_MAX_EXAMPLES = 3
#: Of the splits that were tried. No row at all reaches some, as in a symmetric tree.
_ENOUGH_COVERAGE = 0.75
#: Chance puts a row within rounding of a threshold far less often than this, so real rows would be there too.
_MIN_COMMON_ROWS, _N_LIKELY_ROWS = 4, 600
ROUNDING_CAUSE = "the row is within rounding error of a threshold or of a tie"
TIE_CAUSE = "the scores of two classes tie within rounding error"
NOISE_CAUSE = "large terms cancel, so that rounding decides the result"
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


@dataclass(frozen=True, eq=False)
class GivenRows:
    given: Any
    #: The same in the file's dtypes. Synthetic rows start from these.
    declared: Any
    #: They may only show the types of the data, and so Python may reject them.
    are_sample: bool = False
    #: They stand in for a sample that the user has not given, and so count as synthetic.
    are_placeholders: bool = False
    with_synthetic: bool = True

    def are_real(self, batch: Batch) -> bool:
        return batch.probe is None and not self.are_placeholders

    def could_be_real(self, batch: Batch) -> bool:
        return self.are_real(batch) or (batch.probe is not None and batch.probe.kind is ProbeKind.NEARBY)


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

    `relative` replaces the default tolerance. The special values for which the file is wrong are added to `faults`.
    """
    if [*file.output_names] == ["selected"]:
        python = replace(python, method="transform")
    compared = partial(_compare, program, file=file, rows=rows, budget=budget, relative=relative)
    outcome: Report | IncomparableError = NoCounterpartError("the model has no method that gives the file's outputs.")
    if python.has_main_outputs:
        try:
            outcome = compared(python, faults=faults or Faults())
        except LayoutError as error:
            outcome = error
    if isinstance(outcome, Report) and not outcome.rows_differing:
        return outcome
    for method in _other_methods(program, python):
        with suppress(LayoutError, UncheckedError, InputError):
            if not (report := compared(replace(python, method=method), faults=Faults())).rows_differing:
                return replace(report, notes=[*report.notes, f"The file gives the result of `{method}`."])
    if rows.are_sample and program and _has_own_layout(program, file):
        raise NoCounterpartError("the file's outputs are those of the user's own parser.")
    if isinstance(outcome, IncomparableError):
        raise outcome
    return outcome


def _other_methods(program: Program | None, python: Reference) -> list[str]:
    """A user's converter chooses which method it converts, and skl2onnx takes `transform` for a selector."""
    final = final_estimator(python.model)
    if not python.has_main_outputs or (program and program.has_custom_converter(final)):
        return [name for name in _METHODS if hasattr(python.model, name)]
    is_selector = any((entry := entry_of(each)).unwrap and entry.transform for each in descendants(python.model))
    return ["transform"] if is_selector and hasattr(python.model, "transform") else []


def _has_users_nodes(program: Program | None) -> bool:
    return program is not None and any(map(program.has_custom_converter, program.delegated))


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
    runs = (run for group in groups for run in run_batches(file, group, budget.small_calls))
    first, samples = next(runs), [each.python for each in ordinary]
    if rows.are_placeholders and len(samples) > 1:  # no prediction is real, and one alone may be small by chance
        samples = samples[1:]
    if relative is None:
        dtype = first.branches[0][1].dtype
        tolerance = default_tolerance(python.model, program, maker.X, samples, dtype, is_our_file)
    else:
        tolerance = uniform_tolerance(relative, samples[0])
    judge = Judge(python, usage, tolerance, label_thresholds(python.model, usage.ensembles))
    results = (judge(run, rows.could_be_real(run.batch)) for run in chain([first], runs))
    report = _summary(results, program if is_our_file else None, maker, rows, faults)
    report = replace(report, tolerance=tolerance.relative, notes=list(_notes(program, file, ordinary[0])))
    report = _with_rejections(report, maker, file, faults, _has_users_nodes(program))
    if report.ok and program and program.contributions:
        require_additive(program, program.contributions.total, file, maker.X)
    if report.ok:
        require_same_pairs(python, file, ordinary[: 1 + rows.with_synthetic], tolerance.relative)
    # The user's own shape calculator may declare what it likes.
    if not (rows.are_sample and program and program.has_custom_converter(final_estimator(python.model))):
        report = replace(report, problem=file.misdeclared_shape(take_rows(maker.X, np.arange(1))))
    if report.ok and rows.are_sample and maker.problem:
        kind = UncheckedError if rows.are_real(ordinary[0]) else NoAcceptedRowsError
        raise kind(f"{maker.problem} {_ASK_FOR_SAMPLE}")
    return _with_coverage(report, maker) if rows.with_synthetic else report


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


def _notes(program: Program | None, file: OnnxModel, given: Batch) -> Iterator[str]:
    if given.python.is_dropped is not None and (n_dropped := given.python.is_dropped.sum()):
        yield f"{n_dropped} of the given rows were not compared, because they get no answer."
    if names := file.uncompared_outputs(given.python):
        yield f"The outputs {names} were not compared, because the model has no counterpart for them."
    if "contributions" in metadata.read(file.proto) and not (program and program.contributions):
        yield "The contributions were not checked."


def _summary(
    results: Iterator[Result], program: Program | None, maker: BatchMaker, rows: GivenRows, faults: Faults
) -> Report:
    """`program` is that of the file, if it is ours. It shows which differences come from rounding between the steps."""
    scores, labels, wrong, examples = list[Array](), list[Array](), list[Array](), list[WrongRow]()
    largest, certain = 0.0, {ACCELERATOR_CAUSE, NOISE_CAUSE, TIE_CAUSE}
    has_trees = holds_trees(maker.python.model)
    # Thresholds are known to be rounded only in the nodes of another converter. `verify` is there to show that.
    may_jump = not has_trees or bool(program and program.delegated)
    is_users_choice = _has_users_nodes(program)
    for result in results:
        found, batch = result.differences, result.run.batch
        is_real, is_likely = rows.are_real(batch), batch.probe is not None and batch.probe.kind is ProbeKind.LIKELY
        # Without trees, no option makes near ties rarer. An exact one is decided by a rule, which the file must follow.
        is_tie = (found.ties & is_real if has_trees else found.exact_ties & (is_real or is_likely)) & ~found.any
        found = replace(found, labels=found.labels | is_tie)
        is_unstable = result.is_jump & ~result.is_noise & may_jump & ~is_tie
        explanation = explain(program, maker.python, batch.X, found.any & ~is_tie)
        is_rounding = found.any & (explanation.is_rounding | is_unstable | is_tie) & ~(result.is_noise & ~is_tie)
        is_common = is_likely and not is_users_choice and is_rounding.sum() >= _MIN_COMMON_ROWS
        counts = ~is_rounding | is_real | is_common
        if is_users_choice and not is_real and batch.python.scores is not None:  # outside the domain of the user's step
            counts &= ~np.isnan(batch.python.scores).any(axis=1)
        for collected, each in ((scores, found.scores), (labels, found.labels), (wrong, found.any)):
            collected.append(each & counts)
        faults.add_differing(batch.probe, np.flatnonzero(wrong[-1]), maker.usage)
        largest = max(largest, float(found.errors[counts].max(initial=0)))
        for i in np.flatnonzero(wrong[-1])[: min(_MAX_EXAMPLES - len(examples), 1 if batch.probe else _MAX_EXAMPLES)]:
            if spelling := result.missing_text_cause(int(i), maker.python):
                certain.add(spelling)
            rounding = TIE_CAUSE if is_tie[i] else ROUNDING_CAUSE if is_rounding[i] else None
            is_noise = result.is_noise[i] and not is_tie[i]
            row = result.describe(int(i), spelling or (NOISE_CAUSE if is_noise else rounding))
            examples.append(replace(row, step=explanation.step[i]))
    cause = None
    if np.concatenate(scores).mean() > 0.9:
        cause = "nearly every row differs: the file has a different link function, base score, column order or model"
    elif np.concatenate(labels).any() and not np.concatenate(scores).any():
        cause = "the scores agree, so the file has a different class order or decision threshold"
    return Report(
        rows_given=len(wrong[0]),
        rows_made_up=sum(map(len, wrong[1:])),
        rows_differing=np.flatnonzero(np.concatenate(wrong)).tolist(),
        labels_differing=np.flatnonzero(np.concatenate(labels)).tolist(),
        largest_error=largest,
        examples=[replace(each, cause=cause) if cause and each.cause not in certain else each for each in examples],
    )


def _with_rejections(
    report: Report, maker: BatchMaker, file: OnnxModel, faults: Faults, has_users_nodes: bool
) -> Report:
    """Adds the rows that only one of the two rejects.

    A file without an input contract does not claim to reject anything, so only a given row counts against it for that.
    Nor do the nodes of the user's own converter, beyond the special values for which a guard is added.
    """
    ordinary_row = take_rows(maker.X, np.zeros(1, int))
    check = RejectionCheck(replace(maker.python, extras=()), file, ordinary_row, maker.usage.is_found_unreadable)
    wrong, notes = check.wrong_rows(maker.set_aside, maker.budget.rejected_rows), report.notes
    for part in maker.set_aside if wrong else ():
        faults.add_answered(part, check)
    answered = [each for each in wrong if each.row is None and each.cause == WRONGLY_ANSWERED]
    if answered and ("contract" not in metadata.read(file.proto) or (has_users_nodes and not faults.found)):
        wrong = [each for each in wrong if each.row is not None or each.cause != WRONGLY_ANSWERED]
        notes = [
            *notes,
            f"The file answers synthetic rows that Python rejects ({answered[0].python['error']}). "
            "A new export with skl2onnx_ext rejects them too.",
        ]
    first = report.rows_given + report.rows_made_up
    synthetic = range(first, first + sum(each.row is None for each in wrong))
    return replace(
        report,
        rows_made_up=report.rows_made_up + len(synthetic),
        rows_differing=sorted([*report.rows_differing, *(e.row for e in wrong if e.row is not None), *synthetic]),
        examples=[*report.examples, *wrong][:_MAX_EXAMPLES],
        notes=notes,
    )


def _with_coverage(report: Report, maker: BatchMaker) -> Report:
    """Adds how far the synthetic rows got."""
    notes, limit = [*report.notes, *filter(None, [maker.problem])], maker.budget.splits
    if maker.n_splits > limit:
        notes.append(f"The model is large, so {limit} of its splits were sampled. all_splits=True tries all.")
    is_unread = not maker.usage.ensembles and holds_trees(maker.python.model)
    is_low = is_unread or maker.n_splits_reached < _ENOUGH_COVERAGE * min(maker.n_splits, limit)
    return replace(
        report, splits=maker.n_splits, splits_reached=maker.n_splits_reached, low_coverage=is_low, notes=notes
    )
