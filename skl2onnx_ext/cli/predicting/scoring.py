"""Scores one batch, and names a row that gets no answer by its place in the file."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...errors import InputError, RejectedRowError, short_message
from ...onnx_utils.files import read_bytes
from ...serving import Predictor
from ...serving.bad_values import UnreadableRowsError
from ...serving.signature import InputSpec
from ...serving.tables import NamedColumns
from ...serving.tensors import filler_for
from ...utils.arrays import F64, Array
from ..tables.cells import BadRowsError, RowBatch
from ..tables.readers import CsvReader, ParquetReader
from .results import NamedValues, ResultColumns


class Scores(NamedTuple):
    columns: list[NamedValues]
    #: For each row. Its values are then NaN, or masked in other dtypes.
    has_no_answer: Array
    #: Why the first row that could not be converted was left out, if one was.
    first_fault: str


class Scorer:
    """`specs` has one entry for each of the reader's features, and `offset` names further columns."""

    def __init__(
        self,
        file: Path,
        predictor: Predictor,
        results: ResultColumns,
        reader: CsvReader | ParquetReader,
        specs: Sequence[InputSpec],
        offset: Sequence[str],
    ) -> None:
        self._file, self._predictor, self._results, self._reader = file, predictor, results, reader
        self._specs = [*specs, *(InputSpec(name, F64, [None], None) for name in offset)]
        self._names = reader.features if predictor.signature.column_names else range(len(specs))

    def score(self, batch: RowBatch) -> Scores:
        """Several threads may call it at once."""
        rows, part, first_fault = np.arange(len(batch)), batch, ""
        while True:
            try:
                columns, is_rejected = self._score_all(part) if len(part) else self._without_rows
                break
            except BadRowsError as error:
                if not self._predictor.skips_bad_rows:
                    raise
                first_fault = first_fault or str(error)
                rows = np.delete(rows, error.rows)
                part = batch.take(rows)
        has_no_answer = np.ones(len(batch), bool)
        has_no_answer[rows] = is_rejected
        if has_no_answer.any():
            columns = [(name, _spread(values[~is_rejected], has_no_answer)) for name, values in columns]
        return Scores(columns, has_no_answer, first_fault)

    def _score_all(self, batch: RowBatch) -> tuple[list[NamedValues], Array]:
        columns = self._reader.typed(batch, self._specs)
        try:
            return self._run(self._predictor, columns)
        except UnreadableRowsError as error:
            raise InputError(f"{batch.path}, {batch.place_of(error.row)}: {error.cause}") from error
        except RejectedRowError as error:
            fix = "Correct or remove that row, or give --on-invalid nan to score the others."
            raise InputError(f"{batch.path}, {batch.place_of(error.row)}: {error.cause}. {fix}") from error
        except InputError as error:
            raise InputError(f"{batch.path}, {batch.place}: {error}") from error
        except Exception as error:  # onnxruntime's errors share no base class
            if not type(error).__module__.startswith("onnxruntime"):
                raise
            raise InputError(
                f"{batch.path}, {batch.place}: the file fails on these rows ({short_message(error)}). "
                "Check them for values that the model rejects, such as an unseen category."
            ) from error

    @cached_property
    def _without_rows(self) -> tuple[list[NamedValues], Array]:
        """Files declare the shapes of their outputs loosely, so a made-up row shows which columns there are."""
        row = [np.array([max(spec.contract[0].categories, default=filler_for(spec))]) for spec in self._specs]
        try:
            lenient = Predictor(read_bytes(self._file), skips_bad_rows=True, accelerate=False)
            columns, is_rejected = self._run(lenient, row)
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(
                f"The data has no row to score, and the file fails on a row of zeros ({short_message(error)})."
            ) from error
        return [(name, values[:0]) for name, values in columns], is_rejected[:0]

    def _run(self, predictor: Predictor, columns: Sequence[object]) -> tuple[list[NamedValues], Array]:
        features, offset = columns[: len(self._names)], columns[len(self._names) :]
        data = NamedColumns(self._names, features, are_cells=isinstance(self._reader, CsvReader))
        offsets = NamedColumns(range(len(offset)), offset) if offset else None
        return self._results.of(predictor.run(data, offset=offsets, outputs=self._results.outputs), data.shape[0])


def _spread(answers: Array, has_no_answer: Array) -> Array:
    filler = np.nan if answers.dtype.kind == "f" else "" if answers.dtype.kind in "OU" else 0
    values = np.full(len(has_no_answer), filler, answers.dtype)
    values[~has_no_answer] = answers
    return values if answers.dtype.kind == "f" else np.ma.MaskedArray(values, has_no_answer)
