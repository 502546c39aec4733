"""Reads, predicts and writes in a pipeline.

The main thread cuts the file into batches, and writes the results in order. The others do all the rest.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ...errors import InputError
from ...serving import load
from ...utils.arrays import OBJECT
from ...utils.atomic_write import atomic_write
from ..tables.category_notes import CategoryNotes
from ..tables.cells import RowBatch
from ..tables.csv_reader import CsvReader
from ..tables.parquet_reader import ParquetReader
from ..tables.reader import Warn, order_note
from ..tables.sources import Source
from ..tables.writers import open_output, writer_for
from .rejects import RejectsWriter, free_name
from .scoring import Scorer, Scores, load_lenient


@dataclass(frozen=True)
class Summary:
    rows: int
    rows_without_answer: int
    columns: Sequence[str]
    notes: Sequence[str]


@dataclass(frozen=True, eq=False)
class _Scored:
    batch: RowBatch
    #: The error waits its turn, because the checks of the batch's text may name a better cause.
    scores: Scores | InputError
    encoded: Any = None
    notes: Sequence[str] = ()


@dataclass
class _Tally:
    rows: int = 0
    unanswered: int = 0
    empty: int = 0
    first_unanswered: str = ""
    first_empty: int = 0
    first_fault: str = ""

    def add(self, batch: RowBatch, scores: Scores) -> None:
        self.rows, self.empty = self.rows + len(batch), self.empty + len(batch.empty_lines)
        self.first_empty = self.first_empty or min(batch.empty_lines, default=0)
        if scores.causes and not self.first_fault:
            self.first_fault = str(batch.error_for(scores.causes))
        if scores.has_no_answer.any():
            self.unanswered += int(scores.has_no_answer.sum())
            self.first_unanswered = self.first_unanswered or batch.place_of(int(scores.has_no_answer.argmax()))

    def report(self, data: Source, warn: Warn) -> None:
        if self.empty:
            warn(f"Rows with only empty cells were skipped: {self.empty:,}, the first on line {self.first_empty}.")
        if self.unanswered:
            share = f"{self.unanswered:,} of {self.rows:,}"
            warn(f"Rows that got no answer: {share}, the first on {self.first_unanswered}.")
        warn(self.first_fault)
        if not self.rows:
            warn(f"{data} has no rows, so the result has only its column names.")


def predict_table(
    file: Path,
    data: Source,
    output: Path | BinaryIO,
    *,
    keep: Sequence[str],
    unescaped: bool,
    offset: Sequence[str],
    contributions: bool,
    reasons: int | None,
    on_invalid: str | None,
    rejects: Path | None,
    decimal: str | None,
    on_progress: Callable[[int, float], None],
) -> Summary:
    """`on_progress` gets the rows that are done, and their share of `data`."""
    notes: list[str] = []

    def warn(note: str) -> None:
        if note and note not in notes:
            notes.append(note)

    writer = writer_for(output)
    predictor = load_lenient(file) if rejects else load(file, threads=1, on_invalid=on_invalid)
    if contributions and "contributions" not in predictor.output_roles.values():
        raise InputError("The file has no contributions. Export the model again with `convert --contributions`.")
    if reasons and reasons > (count := predictor.n_reasons):
        raise InputError(f"The file has {count} reasons. Export the model again with `convert --reasons {reasons}`.")
    extra_roles = ["contributions"] * contributions + ["reasons", "reason_values"] * bool(reasons)
    scorer = Scorer(
        file,
        predictor,
        data,
        keep=keep,
        offset=offset,
        decimal=decimal,
        extra_roles=extra_roles,
        n_reasons=reasons,
        finds_causes=bool(rejects),
    )
    reader, doubts, tally = scorer.reader, _doubts_about(scorer), _Tally()
    if not predictor.signature.column_names and reader.has_header:
        warn(order_note(reader.features))
    elif not reader.has_header and all(spec.dtype == OBJECT or spec.contract[0].holds_times for spec in scorer.specs):
        warn("The model has no column names, so the first line was read as a row, and not as a header.")
    kept_names = [_beside(name, scorer.names, keep, warn) for name in keep] if predictor.result_names else keep
    names = [*kept_names, *scorer.names]
    _check_names(names, keep)

    def process(batch: RowBatch) -> _Scored:
        batch, own_notes = reader.with_texts(batch, [each.name for each in doubts]), list(batch.notes)
        if scorer.has_rows and not len(batch):
            return _Scored(batch, Scores([], np.zeros(0, bool), {}))
        try:
            scores = scorer.score(batch)
        except InputError as error:
            return _Scored(batch, error)
        kept = {new: reader.kept(batch, name) for new, name in zip(kept_names, keep, strict=True)}
        columns = {**kept, **dict(scores.columns)}
        return _Scored(batch, scores, writer.encode(columns, own_notes.append, kept if unescaped else ()), own_notes)

    def encoded(results: Iterator[_Scored], set_aside: RejectsWriter | None) -> Iterator[Any]:
        for result in results:
            for note in chain(*(each.find(result.batch) for each in doubts), result.notes):
                warn(note)
            if isinstance(result.scores, InputError):
                raise result.scores
            if set_aside and result.scores.causes:
                set_aside.write(result.batch, result.scores.causes, tally.rows)
            tally.add(result.batch, result.scores)
            if result.encoded is not None:
                yield result.encoded
            on_progress(tally.rows, result.batch.progress)

    with ExitStack() as stack:
        set_aside = None
        if rejects:
            set_aside = RejectsWriter(stack.enter_context(atomic_write(rejects)), reader, keep, unescaped)
        scored = stack.enter_context(closing(scorer.map(process)))
        writer.write(stack.enter_context(open_output(output)), names, encoded(scored, set_aside), warn)
    warn(reader.totals_note)
    tally.report(data, warn)
    return Summary(tally.rows, tally.unanswered, names, notes)


def _doubts_about(scorer: Scorer) -> list[CategoryNotes]:
    """Parquet is written by programs, which do not misspell."""
    reader = scorer.reader
    texts = [spec for spec in scorer.specs if spec.dtype == OBJECT and spec.contract[0].used]
    return [
        CategoryNotes(name, contract, reader.spellings(contract) if isinstance(reader, CsvReader) else None)
        for name, contract in ((spec.name, spec.contract[0]) for spec in texts)
        if name in reader.positions and not isinstance(reader, ParquetReader)
    ]


def _beside(name: str, results: Sequence[str], keep: Sequence[str], warn: Warn) -> str:
    """The name of a kept column. A function often returns a column under the name that it came with."""
    if name not in results or keep.count(name) > 1:
        return name
    new = free_name(name, {*results, *keep})
    warn(f"The function has a result {name!r}, so the kept column is named {new!r}.")
    return new


def _check_names(names: Sequence[str], keep: Sequence[str]) -> None:
    for name in (name for name, n in Counter(names).items() if n > 1):
        if keep.count(name) > 1:
            raise InputError(f"--keep names {name!r} twice. Give it once.")
        if name in keep:
            raise InputError(f"The result has its own column {name!r}. Rename that of the data, or do not keep it.")
        raise InputError(f"Two columns of the result would be named {name!r}. Refit with other names or labels.")
