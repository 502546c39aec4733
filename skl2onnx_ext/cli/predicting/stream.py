"""Reads, predicts and writes, one batch at a time."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

from ...errors import InputError
from ...onnx_utils.contract import ColumnContract, ColumnKind
from ...serving import load
from ...serving.signature import InputSpec, Signature
from ...utils.arrays import F64, OBJECT
from ...utils.atomic_write import atomic_write
from ..tables.category_notes import CategoryNotes
from ..tables.header import WantedColumns
from ..tables.readers import CsvReader, ParquetReader, format_of, order_note
from ..tables.writers import Columns, writer_for
from .categories import with_known_categories
from .results import ResultColumns
from .scoring import Scorer

#: Counts the cells that are read and those that are written. It sets the memory that the command needs.
CELLS_PER_BATCH = 200_000


@dataclass(frozen=True)
class Summary:
    rows: int
    rows_without_answer: int
    columns: Sequence[str]
    notes: Sequence[str]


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
        if note not in notes:
            notes.append(note)

    write, predictor = writer_for(output), load(file, on_invalid=on_invalid)
    results, signature = ResultColumns(predictor, contributions), predictor.signature
    _check_offset(signature, offset)
    contract = signature.contract if "contract" in predictor.metadata else with_known_categories(file, signature)
    reader, specs = _open(data, signature, contract, [*keep, *offset], decimal)
    doubts = _doubts_about(reader, specs)
    if not signature.column_names and reader.has_header:
        warn(order_note(reader.features))
    elif not reader.has_header and all(spec.dtype == OBJECT or spec.contract[0].holds_times for spec in specs):
        warn("The model has no column names, so the first line was read as a row, and not as a header.")
    scorer = Scorer(file, predictor, results, reader, specs, offset)
    names = [*keep, *(name for name, _ in scorer.score(next(reader.batches(1)))[0])]
    _check_names(names, keep)
    n_rows = n_unanswered = 0

    def batches() -> Iterator[Columns]:
        nonlocal n_rows, n_unanswered
        first_unanswered = ""
        for batch in reader.batches(max(1, CELLS_PER_BATCH // (reader.row_width + len(names))), warn):
            for note in (note for each in doubts for note in each.find(batch)):
                warn(note)
            columns, has_no_answer = scorer.score(batch)
            yield {**{name: reader.kept(batch, name) for name in keep}, **dict(columns)}
            if has_no_answer.any():
                first_unanswered = first_unanswered or batch.place_of(int(has_no_answer.argmax()))
            n_rows, n_unanswered = n_rows + len(batch), n_unanswered + int(has_no_answer.sum())
            on_progress(n_rows, batch.progress)
        if n_unanswered:
            warn(f"Rows that got no answer: {n_unanswered:,} of {n_rows:,}, the first on {first_unanswered}.")
        if scorer.first_fault:
            warn(scorer.first_fault)
        if not n_rows:
            warn(f"{data} has no rows, so the result has only its column names.")

    with atomic_write(output) as out:
        write(out, batches(), warn)
    return Summary(n_rows, n_unanswered, names, notes)


def _open(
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


def _check_names(names: Sequence[str], keep: Sequence[str]) -> None:
    for name in (name for name, count in Counter(names).items() if count > 1):
        if keep.count(name) > 1:
            raise InputError(f"--keep names {name!r} twice. Give it once.")
        if name in keep:
            raise InputError(f"The result has its own column {name!r}. Rename that of the data, or do not keep it.")
        raise InputError(f"Two columns of the result would be named {name!r}. Refit with other names or labels.")
