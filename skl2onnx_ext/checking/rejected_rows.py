"""Compares the rows that get no answer: the file must reject those that Python rejects, and no others.

Python raises for a batch as a whole, so each call can confirm only one rejected row. The calls go to one row for each
kind of value and column first.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from ..errors import short_message
from ..probing.data import stack_rows, take_rows
from ..probing.predictions import Predictions
from ..probing.probes import Probe
from ..program.reference import Reference
from ..utils.arrays import Array, group_by
from .differences import describe_row
from .onnx_model import OnnxModel
from .report import WrongRow

WRONGLY_ANSWERED = "the file answers a row that Python rejects"
WRONGLY_REJECTED = "the file rejects a row that Python accepts"
_NOTHING = Predictions(None)
_ANSWER = {"error": None}
_MAX_WRONG_ROWS = 3


@dataclass(frozen=True, eq=False)
class SetAside:
    """The rows of a batch for which Python has given no answer, or has not been asked."""

    X: Any
    #: None for the given rows.
    probe: Probe | None
    #: The positions of those that the file rejects, and of those that it answers.
    rejected: Array
    answered: Array
    #: `[rows]`: those on which the description of the model expects Python to raise, if that was worked out.
    is_expected: Array


@dataclass(frozen=True, eq=False)
class RejectionCheck:
    python: Reference
    file: OnnxModel
    #: One that Python accepts.
    ordinary_row: Any
    #: See `ModelUsage`.
    is_found_unreadable: Callable[[Any], Array]

    def wrong_rows(self, parts: Sequence[SetAside], max_calls: int) -> list[WrongRow]:
        """The first few. `max_calls` limits how many of the file's rejections are confirmed."""
        answered = (row for part in parts if len(part.answered) and (row := self.wrongly_answered(part)))
        candidates = islice(self._to_confirm(parts), max_calls)
        rejected = (row for part, i in candidates if (row := self._wrongly_rejected(part, i)))
        return [*islice(answered, _MAX_WRONG_ROWS), *islice(rejected, _MAX_WRONG_ROWS)]

    def wrongly_answered(self, part: SetAside) -> WrongRow | None:
        """Halves the rows, for as long as Python raises for one half."""
        rows = part.answered
        if (error := self._error(take_rows(part.X, rows))) is None:
            return None
        while len(rows) > 1:
            for half in np.array_split(rows, 2):
                if (error := self._error(take_rows(part.X, half))) is not None:
                    rows = half
                    break
            else:
                return None
        row = take_rows(part.X, rows)
        # Some code raises for a single row, or for a column's dtype. That is not the row's own fault.
        beside = self._ordinary_like(row)
        if beside is None or self._error(beside) or not self._error(stack_rows([row, beside])):
            return None
        if self.file.failure(row) is not None:  # as a file from another converter may
            return None
        return self._describe(part, rows[0], {"error": error}, _ANSWER, WRONGLY_ANSWERED)

    def _wrongly_rejected(self, part: SetAside, i: int) -> WrongRow | None:
        row = take_rows(part.X, np.array([i]))
        if self._error(row) or (
            (beside := self._ordinary_like(row)) is not None and self._error(stack_rows([row, beside]))
        ):
            return None
        if self.is_found_unreadable(row).any():
            return None
        onnx = {"error": failure} if (failure := self.file.failure(row)) else {"error": "no answer"}
        return self._describe(part, i, _ANSWER, onnx, WRONGLY_REJECTED)

    def _to_confirm(self, parts: Sequence[SetAside]) -> Iterator[tuple[SetAside, int]]:
        """A row of each batch in turn, and within a batch, one for each column in turn. Unexpected ones come first."""

        def in_turn(groups: Any) -> Iterator[Any]:
            return (each for turn in zip_longest(*groups) for each in turn if each is not None)

        def of(part: SetAside, rows: Array) -> Iterator[tuple[SetAside, int]]:
            by_column = group_by(rows.tolist(), lambda i: i if part.probe is None else int(part.probe.column[i]))
            return ((part, i) for i in in_turn(by_column.values()))

        for is_expected in (False, True) if self.python.raises_quietly else (False,):
            yield from in_turn(
                of(each, each.rejected[each.is_expected[each.rejected] == is_expected]) for each in parts
            )

    def _error(self, X: Any) -> str | None:
        """Why Python gives no answer for some row."""
        try:
            found = self.python.predict(X)
        except Exception as error:  # each library has its own exception classes
            return f"{type(error).__name__}: {short_message(error)}"
        if found.is_dropped is not None and found.is_dropped.any():
            return "it drops the row"
        if found.scores is None and found.labels is None:  # the results of a function
            results = [each if each.dtype.kind == "f" else each.astype(str) for each in found.extras.values()]
            is_empty = [(each != each if each.dtype.kind == "f" else np.isin(each, ["", "False"])) for each in results]
            return "no value" if np.hstack(is_empty).all(axis=1).any() else None
        return "NaN" if found.scores is not None and np.isnan(found.scores).all(axis=1).any() else None

    def _ordinary_like(self, row: Any) -> Any:
        """The ordinary row in the dtypes of `row`, or None if they cannot hold it."""
        try:
            return self.ordinary_row.astype(row.dtypes.to_dict() if isinstance(row, pd.DataFrame) else row.dtype)
        except (TypeError, ValueError):
            return None

    def _describe(self, part: SetAside, i: int, python: Any, onnx: Any, cause: str) -> WrongRow:
        return replace(describe_row(part.X, int(i), part.probe, _NOTHING, _NOTHING, cause), python=python, onnx=onnx)
