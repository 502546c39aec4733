"""What the real code makes of NaN and of None in a column of text.

A trace knows only that a text is missing. So the real code runs with each spelling, and the file rejects one for which
the code raises or differs from the trace. Where a result is missing too, the spelling that it has is passed on.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..ir.expressions.expr import Expr, inputs_of, is_in
from ..ir.missing_text import NAN_TEXT, NONE_TEXT, reads_nan_as_missing, spelled
from ..probing.data import series_of
from ..utils.arrays import OBJECT, Array
from .check import Check, TrialRows
from .estimator_calls import RejectedRowsError
from .inputs import sample_of
from .real_data import exprs_of, from_real

_ROWS_PER_COLUMN = 10
_TREATED_DIFFERENTLY = "the code treats {} differently from the missing text of the sample. Export from one that has it"


@dataclass(eq=False)
class MissingSpellings:
    check: Check
    #: By the expression of a result: conditions on the inputs, and how the result is spelled if it is missing then.
    results: dict[Expr, dict[Expr, str]] = field(default_factory=dict)

    def compare(self) -> None:
        """Adds the spellings that must be rejected to the session."""
        check, session = self.check, self.check.session
        given = {cell.expr for cell in check.argument.cells_}
        computed = [cell for cell in check.result.cells_ if cell.expr not in given]
        read = set(inputs_of([*exprs_of(computed), *session.raises]))
        cells = {inputs_of([cell.expr])[0]: cell for cell in check.argument.cells_ if cell.is_text}
        leaves = [
            leaf for leaf, cell in cells.items() if leaf in read and not (cell.is_categorical or cell.is_nullable)
        ]
        if not leaves:
            return
        rows = ordinary_rows(check)
        if not len(rows[0]) or check.real_output(rows, session.missing_text) is None:
            return
        found = {value: self._faults(rows, leaves, value) for value in (np.nan, None)}
        for value, faults in found.items():
            for leaf, raises in faults.items():
                texts = [spelled(value), *["nan"] * (value is not None and reads_nan_as_missing(leaf.parameter))]
                if raises and all(each.get(leaf) for each in found.values()):
                    session.raises.setdefault(cells[leaf].missing, "the code raises for a missing value")
                elif raises:
                    session.raises.setdefault(is_in(leaf, texts), f"the code raises for {value}")
                else:
                    session.unreadable.setdefault(is_in(leaf, texts), _TREATED_DIFFERENTLY.format(value))
        self.results = {expr: each for expr, each in self.results.items() if NONE_TEXT in each.values()}

    def _is_excluded(self, rows: TrialRows) -> Array:
        return self.check.any_holds([*self.check.session.changes_batch, *self.check.session.unreadable], rows)

    def _faults(self, rows: TrialRows, leaves: Sequence[Expr], value: Any) -> dict[Expr, bool]:
        """The inputs in which the code does not treat `value` as the trace does, and whether it raises for that."""
        check, count = self.check, len(rows[0])
        owner = np.repeat(np.arange(len(leaves)), count)
        tried = [
            np.where(owner == leaves.index(leaf), NAN_TEXT, np.tile(each, len(leaves))).astype(OBJECT)
            if leaf in leaves
            else np.tile(each, len(leaves))
            for leaf, each in zip(check.examples, rows, strict=True)
        ]
        is_kept = ~self._is_excluded(tried)
        should_raise = check.any_holds(list(check.session.raises), tried)
        faults: dict[Expr, bool] = {}
        if len(kept := np.flatnonzero(is_kept & ~should_raise)):
            output, tried_rows = self._run(tried, kept, leaves, value, rows), _joined(tried, kept, rows)
            if output is not None and self._agrees(tried_rows, output):
                self._note_results(output, [*(leaves[i] for i in owner[kept]), None], value)
            elif len(leaves) > 1:
                return {leaf: raises for each in leaves for leaf, raises in self._faults(rows, [each], value).items()}
            else:
                ends = (self._run(tried, kept[[i]], leaves, value, rows) for i in (0, -1))
                faults[leaves[0]] = output is None and all(each is None for each in ends)
        for i, leaf in enumerate(leaves):
            rejected = np.flatnonzero(is_kept & should_raise & (owner == i))
            if len(rejected) and self._run(tried, rejected, [leaf], value, rows) is not None:
                faults.setdefault(leaf, False)
        return faults

    def _run(self, rows: TrialRows, chosen: Array, leaves: Sequence[Expr], value: Any, beside: TrialRows) -> Any:
        """With an ordinary row `beside` them, because some code raises for a column that has no value at all."""
        argument = self.check.argument
        if value is None:  # the string dtypes would make it NaN
            cells = [
                each.with_dtype(OBJECT) if each.is_text and inputs_of([each.expr])[0] in leaves else each
                for each in argument.cells_
            ]
            argument = argument.with_cells_(cells)
        return self.check.real_output(_joined(rows, chosen, beside), value, argument)

    def _agrees(self, rows: TrialRows, output: Any) -> bool:
        try:
            return self.check.difference(rows, output) is None
        except RejectedRowsError:
            return True

    def _note_results(self, output: Any, owners: Sequence[Expr | None], value: Any) -> None:
        for cell, column in zip(self.check.result.cells_, series_of(output), strict=True):
            sources = inputs_of([cell.missing]) if cell.is_text else []
            for leaf, result, is_missing in zip(owners, column, column.isna(), strict=True) if sources else ():
                if is_missing and leaf is not None and leaf in sources:
                    self.results.setdefault(cell.expr, {}).setdefault(leaf.equals(spelled(value)), spelled(result))


def ordinary_rows(check: Check) -> TrialRows:
    """A few that the trace expects the code to take."""
    session = check.session
    rows = [np.concatenate([sample[:1], ordinary]) for sample, ordinary, _ in zip(*check.batches(), strict=True)]
    usable = np.flatnonzero(~check.any_holds([*session.changes_batch, *session.unreadable, *session.raises], rows))
    return [each[usable[:_ROWS_PER_COLUMN]] for each in rows]


def _joined(rows: TrialRows, chosen: Array, beside: TrialRows) -> TrialRows:
    return [np.concatenate([each[chosen], other[:1]]) for each, other in zip(rows, beside, strict=True)]


def signs_of_none(check: Check) -> dict[Expr, tuple[str, str]]:
    """The sample need not show whether missing text is NaN or None. Only the second gives these texts."""
    cells, leaves = check.argument.cells_, list(check.examples)
    objects = [i for i, cell in enumerate(cells) if cell.is_text and cell.dtype == OBJECT]
    if check.session.is_missing_text_known or not objects or not any(each.is_text for each in check.result.cells_):
        return {}
    rows = [np.resize(sample_of(each.parameter)[:1], len(objects) + 1) for each in leaves]
    for row, position in enumerate(objects):
        rows[leaves.index(inputs_of([cells[position].expr])[0])][row] = ""
    outputs = [check.real_output(rows, marker) for marker in (np.nan, None)]
    if any(each is None for each in outputs):
        return {}
    signs, advice = {}, "missing text was None. Give a sample in which a value is None, or NaN if it was not."
    for cell, *pair in zip(check.result.cells_, *map(series_of, outputs), strict=True):
        with_nan, with_none = (from_real(each, is_text=True) for each in pair)
        found = sorted(set(filter(None, with_none[with_nan != with_none]))) if cell.is_text else []
        if patterns := ["None" if "None" in each else rf"\A{re.escape(each)}\Z" for each in found]:
            signs[cell.expr] = "|".join(patterns), advice
    return signs
