"""Reads, predicts and writes, one batch at a time."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...errors import InputError, short_message
from ...serving import load
from ...serving.bad_values import UnreadableRowsError
from ...serving.signature import InputSpec, Signature
from ...utils.arrays import F64, OBJECT
from ...utils.atomic_write import atomic_write
from ..tables.category_notes import CategoryNotes
from ..tables.cells import RowBatch
from ..tables.header import WantedColumns
from ..tables.readers import CsvReader, ParquetReader, format_of, order_note
from ..tables.writers import Columns, writer_for
from .categories import with_known_categories
from .results import NamedValues, ResultColumns

#: Counts the cells that are read and those that are written. It sets the memory that the command needs.
CELLS_PER_BATCH = 200_000


@dataclass(frozen=True)
class Summary:
    rows: int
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
    decimal: str | None,
    on_progress: Callable[[int, float], None],
) -> Summary:
    """`on_progress` gets the rows that are done, and their share of `data`."""
    notes: list[str] = []

    def warn(note: str) -> None:
        if note not in notes:
            notes.append(note)

    write, predictor = writer_for(output), load(file)
    results, signature = ResultColumns(predictor, contributions), predictor.signature
    _check_offset(signature, offset)
    reader = _open(data, signature, [*keep, *offset], decimal)
    contract = signature.contract if "contract" in predictor.metadata else with_known_categories(file, signature)
    by_column = [spec for spec in signature.specs for _ in range(spec.width or len(reader.features))]
    specs = [
        replace(spec, name=name, contract=[contract[min(i, len(contract) - 1)]])
        for i, (name, spec) in enumerate(zip(reader.features, by_column, strict=False))
    ]
    specs += [InputSpec(name, F64, [None], None) for name in offset]
    doubts = [CategoryNotes(each.name, each.contract[0].categories) for each in specs if isinstance(reader, CsvReader)]
    if not signature.column_names and reader.has_header:
        warn(order_note(reader.features))
    elif not reader.has_header and all(spec.dtype == OBJECT or spec.contract[0].holds_times for spec in specs):
        warn("The model has no column names, so the first line was read as a row, and not as a header.")

    def compute(batch: RowBatch) -> list[NamedValues]:
        if len(batch):
            columns, place = reader.typed(batch, specs), batch.place
        else:  # one row that the file is likely to accept
            row = [max(spec.contract[0].categories, default="") if spec.dtype == OBJECT else 0 for spec in specs]
            columns, place = [np.array([each]) for each in row], "which has no rows, was tried with a row of zeros"
        with _naming(f"{data}, {place}"):
            computed = results.compute(columns[: len(reader.features)], columns[len(reader.features) :])
        return [(name, values[: len(batch)]) for name, values in computed]

    # Files declare the shapes of their outputs loosely, so one row shows which columns there are.
    names = [*keep, *(name for name, _ in compute(next(reader.batches(1))))]
    _check_names(names, keep)
    n_rows = 0

    def batches() -> Iterator[Columns]:
        nonlocal n_rows
        for batch in reader.batches(max(1, CELLS_PER_BATCH // (reader.row_width + len(names))), warn):
            for note in (note for each in doubts for note in each.find(batch)):
                warn(note)
            yield {**{name: reader.kept(batch, name) for name in keep}, **dict(compute(batch))}
            n_rows += len(batch)
            on_progress(n_rows, batch.progress)
        if not n_rows:
            warn(f"{data} has no rows, so the result has only its column names.")

    with atomic_write(output) as out:
        write(out, batches(), warn)
    return Summary(n_rows, names, notes)


def _open(data: Path, signature: Signature, others: Sequence[str], decimal: str | None) -> CsvReader | ParquetReader:
    widths = [spec.width or 0 for spec in signature.specs]
    wanted, kind = WantedColumns(signature.column_names, sum(widths) if all(widths) else None, others), format_of(data)
    if kind == "npy":
        raise InputError(f"{data} is a .npy file, which `predict` does not read. Save the rows as Parquet or CSV.")
    return ParquetReader(data, wanted) if kind == "parquet" else CsvReader(data, wanted, decimal)


@contextmanager
def _naming(place: str) -> Iterator[None]:
    try:
        yield
    except UnreadableRowsError as error:
        raise InputError(f"{place}: {error.cause}") from error
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
    except Exception as error:  # onnxruntime's errors share no base class
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        raise InputError(
            f"{place}: the file fails on these rows ({short_message(error)}). "
            "Check them for values that the model rejects, such as an unseen category."
        ) from error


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
