"""Compares a trace with the real code. Tracing alone is not sound: code can learn that it has proxies, or keep state.

The rows come in three batches: the sample, ordinary values, and dirty values among ordinary ones. Rows for which the
trace expects an error are left out of those. A few of them are then tried alone, in case the code catches that error.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import short_message
from ..ir.expressions.expr import Expr, evaluator, in_order, inputs_of
from ..probing.accepted import accepted_parts
from ..probing.data import series_of
from ..probing.values import Examples
from ..utils.arrays import BOOL, F32, F64, OBJECT, Array
from ..utils.number_text import have_close_numbers
from ..utils.quiet import quiet
from .batch_conditions import values_in_other_batches
from .estimator_calls import RejectedRowsError
from .inputs import sample_of
from .proxies import Frame, Proxy
from .real_data import exprs_of, from_real, to_real, values_by_cell
from .session import GENERAL_FIX, Session, refuse

_MAX_SAMPLE_ROWS, _N_ORDINARY_ROWS, _N_DIRTY_ROWS, _MAX_VALUES = 30, 150, 300, 300_000
#: Calls of the real code: to find the rows of a batch that it accepts, and with rows that it should reject.
_MAX_RETRIES, _MAX_REJECTED_ROWS = 14, 12
_EXACT, _AFTER_INEXACT_SUM, _FLOAT32_AFTER_INEXACT_SUM = 1e-12, 1e-7, 1e-4

#: The values of each input.
TrialRows = list[Array]
#: The real code, from its input to its output.
Run = Callable[[Any], Any]


@dataclass(eq=False)
class Check:
    session: Session
    run: Run
    argument: Proxy
    result: Proxy
    examples: Mapping[Expr, Examples]
    #: Where the code is, as the start of a sentence.
    place: str
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    last_error: str = ""

    def require_same(self) -> Any:
        """Returns what the code gave for some rows."""
        sample, ordinary, dirty = self.batches()
        self._require_readable(sample)
        outputs = [each for rows in (sample, ordinary, dirty) for each in self._compare_accepted(rows)]
        if not outputs:
            problem = f"the code rejects the sample and all other rows ({self.last_error})"
            refuse(problem, "Give a sample with rows that `predict` takes.", self.place)
        for rows in (sample, ordinary, dirty):
            self._require_same_in_any_batch(rows)
        for rows in (*self._rejected_rows(ordinary), *self._rejected_rows(dirty)):
            if self._compare(rows) is not None:
                self._note_accepted(rows)
        return outputs[0]

    def _note_accepted(self, row: TrialRows) -> None:
        """The code takes a row on which the trace expects it to raise, and so may catch the error.

        Whether it does for other such rows is not known, so the file still rejects them all.
        """
        for condition in [each for each in self.session.raises if self.any_holds([each], row)[0]]:
            self.session.unreadable.setdefault(condition, self.session.raises.pop(condition))

    def _require_readable(self, sample: TrialRows) -> None:
        """A file that can read no row of its sample is of no use."""
        for condition, cause in self.session.unreadable.items():
            leaves = inputs_of([condition])
            is_shown = all(leaf.parameter.source.sample(1) is not None for leaf in leaves)
            if is_shown and self.any_holds([condition], sample).all():
                given = {a.parameter.name: b.item(0) for a, b in zip(self.examples, sample, strict=True) if a in leaves}
                fix = "Give a sample with other rows, or convert such values before the pipeline."
                refuse(f"the file could not read the sample, in which {cause}: {str(given)[:300]}", fix, self.place)

    def _require_same_in_any_batch(self, rows: TrialRows) -> None:
        """Whether or not one of these rows meets the mask of an `if mask.any():`."""
        cells, roots = self.result.cells_, exprs_of(self.result.cells_)
        if not any(each.op == "in_batch" for each in in_order(roots)):
            return
        kept = ~self.any_holds([*self.session.raises, *self.session.unreadable, *self.session.changes_batch], rows)
        rows = [each[kept] for each in rows]
        with suppress(RejectedRowsError):
            alone = list(values_by_cell(cells, evaluator(roots, self.examples)(rows)))
            for found in values_in_other_batches(roots, list(self.examples), rows):
                for cell, own, other in zip(cells, alone, values_by_cell(cells, found), strict=True):
                    if (own != other if cell.is_text else ~self._is_close(own, other)).any():
                        names = ", ".join(repr(each.parameter.name) for each in inputs_of([cell.expr])[:3])
                        problem = f"an `if` on `any` or `all` changes what the other rows make of {names}"
                        fix = "Decide that in `fit`, or for each row with `np.where`."
                        refuse(
                            f"a row's result depends on the rows that are served with it: {problem}", fix, self.place
                        )

    def batches(self) -> tuple[TrialRows, TrialRows, TrialRows]:
        """A dirty row starts from the sample or from an ordinary row, and has about one dirty value."""
        width = len(self.examples)
        n_ordinary, n_dirty = (max(min(each, _MAX_VALUES // width), 8) for each in (_N_ORDINARY_ROWS, _N_DIRTY_ROWS))
        given = [sample_of(each.parameter) for each in self.examples]
        count = min(max(map(len, given)), _MAX_SAMPLE_ROWS)
        sample, ordinary, dirty = [np.resize(each, count) for each in given], [], []
        share = np.where(np.arange(n_dirty) % 4, min(1.5 / width, 0.5), 0.3)
        for own, each in zip(sample, self.examples.values(), strict=True):
            keeps_sample = self.rng.random(n_ordinary) < np.linspace(0, 1 - min(1 / width, 0.5), n_ordinary)
            drawn = self.rng.choice(each.ordinary, n_ordinary)
            ordinary.append(np.where(keeps_sample, np.resize(own, n_ordinary), drawn))
            is_dirty = self.rng.random(n_dirty) < share
            dirty.append(np.where(is_dirty, self.rng.choice(each.dirty, n_dirty), np.resize(ordinary[-1], n_dirty)))
        return sample, ordinary, dirty

    def _holds(self, conditions: Sequence[Expr], rows: TrialRows) -> list[Array]:
        """Conditions that need an estimator's result are left out, because the estimator may reject the rows."""
        plain = [each for each in conditions if not any(own.op in ("call", "refused") for own in in_order([each]))]
        return evaluator(plain, self.examples)(rows)

    def any_holds(self, conditions: Sequence[Expr], rows: TrialRows) -> Array:
        return np.asarray(np.any([np.zeros(len(rows[0]), BOOL), *self._holds(conditions, rows)], axis=0))

    def _compare_accepted(self, rows: TrialRows) -> Iterator[Any]:
        """Halves the batch wherever the code raises. Missing values are the usual cause, so those rows go first."""
        has_missing = np.any([each == "" if each.dtype == OBJECT else each != each for each in rows], axis=0)
        session = self.session
        tried = np.flatnonzero(~self.any_holds([*session.raises, *session.unreadable, *session.changes_batch], rows))

        def halve(part: Array) -> list[Array]:
            halves = [part[~has_missing[part]], part[has_missing[part]]]
            return halves if all(map(len, halves)) else np.array_split(part, 2)

        parts = accepted_parts(tried, lambda part: self._compare([each[part] for each in rows]), halve, _MAX_RETRIES)
        return (output for _, output in parts)

    def _rejected_rows(self, rows: TrialRows) -> Iterator[TrialRows]:
        """For each condition, the row that meets it and the fewest others."""
        is_excluded = self.any_holds([*self.session.unreadable, *self.session.changes_batch], rows)
        holds = [each & ~is_excluded for each in self._holds(list(self.session.raises), rows)]
        n_held = np.sum(holds, axis=0)
        best = [int(np.flatnonzero(each)[n_held[each].argmin()]) for each in holds if each.any()]
        for row in list(dict.fromkeys(best))[:_MAX_REJECTED_ROWS]:
            yield [each[[row]] for each in rows]

    def real_output(self, rows: TrialRows, missing_text: Any, argument: Proxy | None = None) -> Any:
        """None if the code raises."""
        count = len(rows[0])
        index = None if self.session.has_default_index else 3 * self.rng.permutation(count) + 1
        arrays = evaluator(exprs_of(self.argument.cells_), self.examples)(rows)
        X = to_real(self.argument if argument is None else argument, arrays, missing_text, index)
        try:
            with quiet():
                return self.run(X)
        except Exception as error:  # the user's code can raise anything
            self.last_error = f"{type(error).__name__}: {short_message(error)}"
            return None

    def _compare(self, rows: TrialRows) -> Any:
        """Returns the code's output, or None if it or an estimator in the trace raises.

        A row that differs is tried alone, to name the cause.
        """
        output = self.real_output(rows, self.session.missing_text)
        try:
            if output is None or (found := self.difference(rows, output)) is None:
                return output
        except RejectedRowsError as error:
            self.last_error = str(error)
            return None
        row, description = found
        single = [each[[row]] for each in rows]
        alone = self.real_output(single, self.session.missing_text) if len(rows[0]) > 1 else None
        if alone is not None and self.difference(single, alone) is None:
            if self.session.takes_record:  # only the trace has given its models a batch
                return self._compare([np.delete(each, row) for each in rows])
            fix = "Find what the code takes from the whole batch, such as a dtype or a statistic, and set it in `fit`."
            refuse(f"a row's result depends on the rows that are served with it: {description}", fix, self.place)
        fix = (
            "Unless the code keeps state between calls, this is a gap in the export and no fault of the code. "
            f"Please report it. {GENERAL_FIX}"
        )
        refuse(f"the traced code differs from the real one: {description}", fix, self.place)

    def difference(self, rows: TrialRows, output: Any) -> tuple[int, str] | None:
        """A row that differs, and a description."""
        cells, columns = self.result.cells_, series_of(output)
        labels = self.result.labels_ if isinstance(self.result, Frame) else list(range(len(cells)))
        real_labels, count = list(getattr(output, "columns", range(len(columns)))), np.shape(output)[0]
        if (count, real_labels) != (len(rows[0]), labels):
            return 0, f"it gives {count} rows of {real_labels[:20]}, and not {len(rows[0])} rows of {labels[:20]}"
        roots, unreadable = exprs_of(cells), list(self.session.unreadable)  # some are known only from an estimator
        found = evaluator([*roots, *unreadable], self.examples)(rows)
        traced, is_read = values_by_cell(cells, found), ~np.any([np.zeros(count, BOOL), *found[len(roots) :]], axis=0)
        for label, cell, column, actual in zip(labels, cells, columns, traced, strict=True):
            expected = from_real(column, cell.is_text)
            differs = expected != actual if cell.is_text else ~self._is_close(expected, actual)
            if cell.is_text and self.session.function and self.session.has_inexact_sum:
                differs &= ~have_close_numbers(expected, actual, _FLOAT32_AFTER_INEXACT_SUM)
            if not cell.is_text and (cell.alternative or self.session.function):
                is_text = column.map(lambda each: isinstance(each, str)).to_numpy(BOOL)
                # Text that is left among numbers makes the next step raise, but a function's result has no next step.
                differs = differs | is_text if self.session.function else differs & ~is_text
            for row in np.flatnonzero(differs & is_read)[:1].tolist():
                used = inputs_of(exprs_of([cell]))
                given = {a.parameter.name: b.item(row) for a, b in zip(self.examples, rows, strict=True) if a in used}
                values = f"{expected.item(row)!r} and not {actual.item(row)!r}"
                return row, f"column {label!r} is {values} for {str(given)[:300]}"
        return None

    def _is_close(self, expected: Array, actual: Array) -> Array:
        tolerance = _EXACT
        if self.session.has_inexact_sum:
            is_float32 = expected.dtype == F32 or self.session.has_float32_sum
            tolerance = _FLOAT32_AFTER_INEXACT_SUM if is_float32 else _AFTER_INEXACT_SUM
        expected, actual = expected.astype(F64), actual.astype(F64)
        sizes = np.abs(expected[np.isfinite(expected)])
        floor = tolerance * np.median(sizes) if self.session.has_inexact_sum and len(sizes) else 0
        return np.isclose(actual, expected, rtol=tolerance, atol=floor, equal_nan=True)
