"""Scores the batches of a table, and names a row that gets no answer by its place in the file."""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from ...errors import InputError, RejectedRowError
from ...onnx_utils.files import read_onnx
from ...serving import Predictor
from ...serving.bad_values import UnreadableRowsError
from ...serving.rejection_causes import CauseFinder
from ...serving.rejections import naming_failures
from ...serving.results import Results, as_columns, with_numbered_reasons
from ...serving.signature import InputSpec, Signature
from ...serving.tables import NamedColumns
from ...serving.threads import core_count, default_threads
from ...utils.arrays import F64, Array
from ..tables.cells import BadRowsError, RowBatch
from ..tables.sources import Source
from .model_columns import open_reader
from .pipeline import map_in_order

Result = TypeVar("Result")

#: Counts the cells that are read and those that are written. It sets the memory that each thread needs.
CELLS_PER_BATCH = 200_000
#: A short file is cut finer, so that a slow model still uses every core.
_MIN_SHARED_ROWS = 256
_WAY_OUT = "To score the other rows, give --rejects FILE or --on-invalid nan."


class Scores(NamedTuple):
    columns: list[tuple[str, Array]]
    #: For each row. Its values are then NaN, or masked in other dtypes.
    has_no_answer: Array
    #: By the position of the row. Those of the model's own rejections are there only if they were asked for.
    causes: dict[int, str]


class Scorer:
    """`keep` and `offset` name further columns of the table, and `extra_roles` further outputs of the file."""

    def __init__(
        self,
        file: Path,
        predictor: Predictor,
        source: Source,
        *,
        keep: Sequence[str],
        offset: Sequence[str],
        decimal: str | None,
        extra_roles: Collection[str] = (),
        n_reasons: int | None = None,
        finds_causes: bool = False,
    ) -> None:
        self._predictor, self._extra_roles, self._n_reasons = predictor, extra_roles, n_reasons
        _check_offset(predictor.signature, offset)
        #: `specs` has one entry for each of the reader's features.
        self.reader, self.specs = open_reader(source, file, predictor, [*keep, *offset], decimal)
        self._offset_specs = [InputSpec(name, F64, [None], None) for name in offset]
        self._cause_finder = CauseFinder(file) if finds_causes else None
        self._first = next(filter(len, (each() for each in self.reader.batches(1))), self.reader.no_rows())

    @cached_property
    def names(self) -> list[str]:
        """Those of the results."""
        return [name for name, _ in self.score(self._first).columns]

    def map(self, process: Callable[[RowBatch], Result]) -> Generator[Result, None, None]:
        """Calls `process` for each batch, on every core. A table without rows has one batch."""
        threads = default_threads() or core_count()
        shared_rows = max(-(-self.reader.estimated_rows() // threads), _MIN_SHARED_ROWS)
        max_rows = min(max(1, CELLS_PER_BATCH // (self.reader.row_width + len(self.names))), shared_rows)
        batches = chain(self.reader.batches(max_rows), [] if len(self._first) else [self.reader.no_rows])
        return map_in_order(lambda read: process(read()), batches, threads)

    @property
    def has_rows(self) -> bool:
        return len(self._first) > 0

    def score(self, batch: RowBatch) -> Scores:
        """Several threads may call it at once."""
        causes = dict(batch.faults)
        while True:
            rows = np.delete(np.arange(len(batch)), list(causes))
            try:
                if not self._predictor.skips_bad_rows:
                    batch.require_no_faults()
                part = batch.take(rows) if causes else batch
                results, found = self._score_all(part) if len(part) else (self._sample, {})
                break
            except BadRowsError as error:
                if not self._predictor.skips_bad_rows:
                    raise InputError(f"{error} {_WAY_OUT}") from error
                causes.update((int(rows[row]), cause) for row, cause in error.causes.items())
        causes.update((int(rows[row]), cause) for row, cause in found.items())
        fields = with_numbered_reasons(results.fields, self._n_reasons) if self._n_reasons else results.fields
        columns = as_columns(fields, keeps_names=self._predictor.signature.function is not None)
        has_no_answer = np.ones(len(batch), bool)
        has_no_answer[rows] = is_rejected = results.is_rejected[: len(rows)]
        if has_no_answer.any() or not len(rows):
            columns = [(name, _spread(values[: len(rows)][~is_rejected], has_no_answer)) for name, values in columns]
        return Scores(columns, has_no_answer, causes)

    def _score_all(self, batch: RowBatch) -> tuple[Results, dict[int, str]]:
        X, columns = self.reader.data(batch, self.specs), self.reader.typed(batch, self._offset_specs)
        offset = NamedColumns(range(len(columns)), columns) if columns else None
        try:
            with naming_failures():
                results = self._predictor.named_results(X, offset, self._extra_roles)
        except UnreadableRowsError as error:
            raise batch.error_for({row: error.cause_at(i) for i, row in enumerate(error.rows.tolist())}) from error
        except RejectedRowError as error:
            raise InputError(f"{batch.source}, {batch.place_of(error.row)}: {error.cause}. {_WAY_OUT}") from error
        except InputError as error:
            raise InputError(f"{batch.source}, {batch.place}: {error}") from error
        if len(results.is_rejected) != len(batch):
            raise InputError("The file's output does not have values for each row, so it fits no table.")
        return self._cause_finder.with_causes(results, X, offset) if self._cause_finder else (results, {})

    @cached_property
    def _sample(self) -> Results:
        return self._predictor.sample_results(self._extra_roles)


def load_lenient(file: Path) -> Predictor:
    """For a scorer that finds causes. That also tells the rejected rows of a function whose results cannot."""
    return Predictor(read_onnx(file).SerializeToString(), 1, skips_bad_rows=True)


def _check_offset(signature: Signature, columns: Sequence[str]) -> None:
    if signature.offset is None:
        if columns:
            raise InputError("The file takes no offset. Leave out --offset, or export it with `convert --offset`.")
    elif len(columns) != (width := signature.offset.width or 1):
        raise InputError(
            f"The file takes an offset for each of its outputs, and has {width}. Give --offset COLUMN once for each."
        )


def _spread(answers: Array, has_no_answer: Array) -> Array:
    filler = np.nan if answers.dtype.kind == "f" else "" if answers.dtype.kind in "OU" else 0
    values = np.full(len(has_no_answer), filler, answers.dtype)
    values[~has_no_answer] = answers
    return values if answers.dtype.kind == "f" else np.ma.MaskedArray(values, has_no_answer)
