"""Why each of many rows gets no answer. A failed run names only one cause, and no row."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from ..onnx_utils import metadata
from ..onnx_utils.files import ModelSource, read_onnx
from ..onnx_utils.rejections import guards_as_outputs, with_column
from ..utils.arrays import Array
from .bad_values import UnreadableRowsError
from .feeding import Feeder
from .opening import Opener
from .results import Results
from .sessions import Session
from .signature import signature_of

_NO_CAUSE = "the file gives it no answer, and records no cause"


class CauseFinder:
    """Runs only the tests of a file's guards, with each guard's index as an output."""

    def __init__(self, onx: ModelSource) -> None:
        self._model = read_onnx(onx)
        self._feeder = Feeder(signature_of(self._model))

    @cached_property
    def _guards(self) -> tuple[dict[str, str], Session | None]:
        guards, causes = guards_as_outputs(self._model)
        return causes, Opener(guards.SerializeToString(), 1, accelerate=False).as_it_is() if causes else None

    def with_causes(self, results: Results, X: Any, offset: Any) -> tuple[Results, dict[int, str]]:
        """For the `results` of a predictor that skips bad rows.

        A function's guards decide, where the file has them: a row whose results are all missing may be an answer, and
        a boolean cannot show that it is none.
        """
        function, rows = self._feeder.signature.function, np.arange(len(results.is_rejected))
        doubtful = rows[results.is_rejected] if function is None or function["shows_rejections"] else rows
        causes = self._causes(X, offset, doubtful)
        if function is None or metadata.options_in(self._model).get("on_invalid") == "nan":
            causes = dict.fromkeys(doubtful.tolist(), _NO_CAUSE) | causes
        return results._replace(is_rejected=np.isin(rows, list(causes))), causes

    def _causes(self, X: Any, offset: Any, rows: Array) -> dict[int, str]:
        """For those of the `rows` of `X` that cannot be converted, or that a guard rejects."""
        found: dict[int, str] = {}
        if not len(rows):
            return found
        feeder, (causes, session) = self._feeder, self._guards
        count, take = feeder.rows_of(X)
        while len(rows):
            try:
                inputs = feeder.inputs(take(rows), feeder.offset_of_rows(offset, count, rows))
                break
            except UnreadableRowsError as error:
                found.update((row, error.cause_at(i)) for i, row in enumerate(rows[error.rows].tolist()))
                rows = np.delete(rows, error.rows)
        if session and len(rows):
            for cause, index in zip(causes.values(), session.run(list(causes), inputs), strict=True):
                for i in np.flatnonzero(index).tolist():
                    found.setdefault(int(rows[i]), with_column(cause, index.flat[i]))
        return found
