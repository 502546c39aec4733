"""Reads, predicts and writes in a pipeline.

The main thread cuts the file into batches, and writes the results in order. The others do all the rest.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, compress, count
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...onnx_utils.contract import ColumnContract, ColumnKind
from ...serving import load
from ...serving.function_records import function_records
from ...serving.signature import InputSpec, Signature
from ...serving.threads import core_count, default_threads
from ...utils.arrays import F64, OBJECT
from ...utils.atomic_write import atomic_write
from ..tables.category_notes import CategoryNotes
from ..tables.cells import RowBatch
from ..tables.header import WantedColumns
from ..tables.readers import CsvReader, ParquetReader, PendingBatch, Warn, format_of, order_note
from ..tables.writers import writer_for
from .categories import with_known_categories
from .pipeline import map_in_order
from .results import ResultColumns
from .scoring import Scorer, Scores

#: Counts the cells that are read and those that are written. It sets the memory that each thread needs.
CELLS_PER_BATCH = 200_000
#: A short file is cut finer, so that a slow model still uses every core.
_MIN_SHARED_ROWS = 256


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
        self.first_fault = self.first_fault or scores.first_fault
        if scores.has_no_answer.any():
            self.unanswered += int(scores.has_no_answer.sum())
            self.first_unanswered = self.first_unanswered or batch.place_of(int(scores.has_no_answer.argmax()))

    def report(self, data: Path, warn: Warn) -> None:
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
    data: Path,
    output: Path,
    *,
    keep: Sequence[str],
    offset: Sequence[str],
    contributions: bool,
    on_invalid: str | None,
    decimal: str | None,
    on_progress: Callable[[int, float], None],
) -> Summary:
    """`on_progress` gets the rows that are done, and their share of `data`."""
    notes: list[str] = []

    def warn(note: str) -> None:
        if note and note not in notes:
            notes.append(note)

    writer, predictor = writer_for(output), load(file, threads=1, on_invalid=on_invalid)
    results, signature = ResultColumns(predictor, contributions), predictor.signature
    _check_offset(signature, offset)
    contract = signature.contract if "contract" in predictor.metadata else with_known_categories(file, signature)
    reader, specs = open_reader(data, signature, contract, [*keep, *offset], decimal)
    if function := function_records(signature):
        function.check_header(map(str.strip, reader.header))
    doubts = _doubts_about(reader, specs)
    if not signature.column_names and reader.has_header:
        warn(order_note(reader.features))
    elif not reader.has_header and all(spec.dtype == OBJECT or spec.contract[0].holds_times for spec in specs):
        warn("The model has no column names, so the first line was read as a row, and not as a header.")
    scorer = Scorer(file, predictor, results, reader, specs, offset)
    first = next(filter(len, (each() for each in reader.batches(1))), reader.no_rows())
    own = [name for name, _ in scorer.score(first).columns]
    kept_names = [_beside(name, own, keep, warn) for name in keep] if predictor.result_names else keep
    names = [*kept_names, *own]
    _check_names(names, keep)
    tally, threads = _Tally(), default_threads() or core_count()
    shared_rows = max(-(-reader.estimated_rows() // threads), _MIN_SHARED_ROWS)
    max_rows = min(max(1, CELLS_PER_BATCH // (reader.row_width + len(names))), shared_rows)

    def process(read: PendingBatch) -> _Scored:
        batch, own_notes = read(), list[str]()
        if len(first) and not len(batch):
            return _Scored(batch, Scores([], np.zeros(0, bool), ""))
        try:
            scores = scorer.score(batch)
        except InputError as error:
            return _Scored(batch, error)
        kept = {new: reader.kept(batch, name) for new, name in zip(kept_names, keep, strict=True)}
        columns = {**kept, **dict(scores.columns)}
        return _Scored(batch, scores, writer.encode(columns, own_notes.append), own_notes)

    def encoded(results: Iterator[_Scored]) -> Iterator[Any]:
        for result in results:
            for note in chain(*(each.find(result.batch) for each in doubts), result.notes):
                warn(note)
            if isinstance(result.scores, InputError):
                raise result.scores
            tally.add(result.batch, result.scores)
            if result.encoded is not None:
                yield result.encoded
            on_progress(tally.rows, result.batch.progress)

    batches = chain(reader.batches(max_rows), [] if len(first) else [reader.no_rows])
    with closing(map_in_order(process, batches, threads)) as scored, atomic_write(output) as out:
        writer.write(out, names, encoded(scored), warn)
    warn(reader.totals_note)
    tally.report(data, warn)
    return Summary(tally.rows, tally.unanswered, names, notes)


def open_reader(
    data: Path, signature: Signature, contract: Sequence[ColumnContract], others: Sequence[str], decimal: str | None
) -> tuple[CsvReader | ParquetReader, list[InputSpec]]:
    """With a spec for each of the reader's features. Those are the columns that are used, if they have names."""
    if (kind := format_of(data)) == "npy":
        raise InputError(f"{data} is a .npy file, which `predict` does not read. Save the rows as Parquet or CSV.")
    names, has_width = signature.column_names, all(spec.width for spec in signature.specs)
    inputs = [spec for spec in signature.specs for _ in range(spec.width or len(names or spec.contract))]
    specs = [replace(spec, contract=[contract[min(i, len(contract) - 1)]]) for i, spec in enumerate(inputs)]
    specs = [replace(each, dtype=F64) if _is_number_in_text(each) else each for each in specs]
    if names and any(used := [spec.contract[0].used for spec in specs]):
        names, specs = list(compress(names, used)), list(compress(specs, used))
    wanted = WantedColumns(names, len(specs) if has_width else None, others)
    reader = ParquetReader(data, wanted) if kind == "parquet" else CsvReader(data, wanted, decimal)
    return reader, [replace(specs[min(i, len(specs) - 1)], name=name) for i, name in enumerate(reader.features)]


def _is_number_in_text(spec: InputSpec) -> bool:
    return spec.dtype == OBJECT and spec.contract[0].kind is ColumnKind.NUMBER


def _doubts_about(reader: CsvReader | ParquetReader, specs: Sequence[InputSpec]) -> list[CategoryNotes]:
    if not isinstance(reader, CsvReader):
        return []
    texts = [spec for spec in specs if spec.dtype == OBJECT and spec.contract[0].used]
    return [CategoryNotes(spec.name, spec.contract[0], reader.is_padded) for spec in texts]


def _check_offset(signature: Signature, columns: Sequence[str]) -> None:
    if signature.offset is None:
        if columns:
            raise InputError("The file takes no offset. Leave out --offset, or export it with `convert --offset`.")
    elif len(columns) != (width := signature.offset.width or 1):
        raise InputError(
            f"The file takes an offset for each of its outputs, and has {width}. Give --offset COLUMN once for each."
        )


def _beside(name: str, results: Sequence[str], keep: Sequence[str], warn: Warn) -> str:
    """The name of a kept column. A function often returns a column under the name that it came with."""
    if name not in results or keep.count(name) > 1:
        return name
    new = next(new for i in count(1) if (new := name + "_in" * i) not in {*results, *keep})
    warn(f"The function has a result {name!r}, so the kept column is named {new!r}.")
    return new


def _check_names(names: Sequence[str], keep: Sequence[str]) -> None:
    for name in (name for name, n in Counter(names).items() if n > 1):
        if keep.count(name) > 1:
            raise InputError(f"--keep names {name!r} twice. Give it once.")
        if name in keep:
            raise InputError(f"The result has its own column {name!r}. Rename that of the data, or do not keep it.")
        raise InputError(f"Two columns of the result would be named {name!r}. Refit with other names or labels.")
