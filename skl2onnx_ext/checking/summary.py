"""Decides which of the rows that differ count against a file, and makes the `Report`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..onnx_utils import metadata
from ..probing.data import take_rows
from ..probing.probes import ProbeKind
from ..program.program import Program
from ..registry.structure import holds_trees
from ..utils.arrays import Array
from .batches import BatchMaker, GivenRows
from .onnx_model import OnnxModel
from .rejected_rows import WRONGLY_ANSWERED, RejectionCheck
from .report import MAX_EXAMPLES, Report, WrongRow
from .runner import ACCELERATOR_CAUSE, Result
from .special_faults import Faults
from .steps import explain

#: Of the splits that were tried. No row at all reaches some, as in a symmetric tree.
_ENOUGH_COVERAGE = 0.75
ROUNDING_CAUSE = "the row is within rounding error of a threshold or of a tie"
TIE_CAUSE = "the scores of two classes tie within rounding error"
NOISE_CAUSE = "large terms cancel, so that rounding decides the result"
#: Chance puts a row within rounding of a threshold far less often than this, so real rows would be there too.
_MIN_COMMON_ROWS = 4


def has_users_nodes(program: Program | None) -> bool:
    return program is not None and any(map(program.has_custom_converter, program.delegated))


def summary_of(
    results: Iterator[Result], program: Program | None, maker: BatchMaker, rows: GivenRows, faults: Faults
) -> Report:
    """`program` is that of the file, if it is ours. It shows which differences come from rounding between the steps."""
    scores, labels, wrong, examples = list[Array](), list[Array](), list[Array](), list[WrongRow]()
    largest, certain = 0.0, {ACCELERATOR_CAUSE, NOISE_CAUSE, TIE_CAUSE}
    has_trees = holds_trees(maker.python.model)
    for result in results:
        found, batch, is_real = result.differences, result.run.batch, rows.are_real(result.run.batch)
        is_likely = batch.probe is not None and batch.probe.kind is ProbeKind.LIKELY
        if has_trees:
            is_tie = found.ties & ~found.any & is_real
        else:  # No option makes a tie rarer. But another converter may break equal votes by another rule.
            is_tie = found.exact_ties & ~found.any & (is_real or is_likely) & (not program or bool(program.delegated))
        found = replace(found, labels=found.labels | is_tie)
        explanation = explain(program, maker.python, batch.X, found.any & ~is_tie)
        # Another converter may round thresholds. An export accepts that, and `verify` is there to show it.
        is_jump = result.is_jump & (not has_trees or bool(program and program.delegated))
        is_rounding = is_tie | (found.any & (explanation.is_rounding | is_jump) & ~result.is_noise)
        is_common = is_likely and not has_users_nodes(program) and is_rounding.sum() >= _MIN_COMMON_ROWS
        counts = ~is_rounding | is_real | is_common
        if has_users_nodes(program) and not is_real and batch.python.scores is not None:
            counts &= ~np.isnan(batch.python.scores).any(axis=1)  # outside the domain of the user's step
        for collected, each in ((scores, found.scores), (labels, found.labels), (wrong, found.any)):
            collected.append(each & counts)
        faults.add_differing(batch.probe, np.flatnonzero(wrong[-1]), maker.usage)
        largest = max(largest, float(found.errors[counts].max(initial=0)))
        for i in np.flatnonzero(wrong[-1])[: min(MAX_EXAMPLES - len(examples), 1 if batch.probe else MAX_EXAMPLES)]:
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


def with_rejections(report: Report, maker: BatchMaker, file: OnnxModel, faults: Faults, is_lenient: bool) -> Report:
    """Adds the rows that only one of the two rejects.

    A file without an input contract does not claim to reject anything, so only a given row counts against it for that.
    The same holds with `is_lenient`, but for the special values for which a guard is added.
    """
    ordinary_row = take_rows(maker.X, np.zeros(1, int))
    check = RejectionCheck(replace(maker.python, extras=()), file, ordinary_row, maker.usage.is_found_unreadable)
    n_confirmed = 0 if maker.usage.catches_errors else maker.budget.rejected_rows
    wrong, notes = check.wrong_rows(maker.set_aside, n_confirmed), report.notes
    for part in maker.set_aside if wrong else ():
        faults.add_answered(part, check)
    answered = [each for each in wrong if each.row is None and each.cause == WRONGLY_ANSWERED]
    if is_lenient and not faults.found:
        wrong = [each for each in wrong if each.row is not None]
    elif answered and "contract" not in metadata.read(file.proto):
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
        examples=[*report.examples, *wrong][:MAX_EXAMPLES],
        notes=notes,
    )


def with_coverage(report: Report, maker: BatchMaker) -> Report:
    """Adds how far the synthetic rows got."""
    notes, limit = [*report.notes, *filter(None, [maker.problem])], maker.budget.splits
    if maker.n_splits > limit:
        notes.append(f"The model is large, so {limit} of its splits were sampled. all_splits=True tries all.")
    is_unread = not maker.usage.ensembles and holds_trees(maker.python.model)
    is_low = is_unread or maker.n_splits_reached < _ENOUGH_COVERAGE * min(maker.n_splits, limit)
    return replace(
        report, splits=maker.n_splits, splits_reached=maker.n_splits_reached, low_coverage=is_low, notes=notes
    )
