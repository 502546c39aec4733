"""Reads, predicts and writes, one batch at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import InputError, short_message
from ...onnx_utils.files import read_onnx
from ...serving.signature import Signature
from ...utils.arrays import OBJECT
from ...utils.atomic_write import atomic_write
from ..tables.readers import Batch, Request, open_reader
from ..tables.writers import Columns, writer_for
from .categories import known_categories
from .results import Column, ResultColumns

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

    write, model = writer_for(output), read_onnx(file)
    results = ResultColumns(model, contributions)
    _check_offset(results.signature, offset)
    categories = known_categories(model, results.signature)
    request = Request(data, results.signature, categories, keep, offset, decimal, warn)
    reader = open_reader(request)

    # Files declare the shapes of their outputs loosely, so one row shows which columns there are.
    first = next(reader.batches(1), None)
    probed = _compute(results, first or _placeholder(request, reader.n_features), data)
    names = [*keep, *(name for name, _ in probed)]
    _check_names(names, keep)
    n_rows = 0

    def batches() -> Iterator[Columns]:
        nonlocal n_rows
        for batch in reader.batches(max(1, CELLS_PER_BATCH // (reader.row_width + len(names)))):
            yield {**batch.kept, **dict(_compute(results, batch, data))}
            n_rows += len(batch.features)
            on_progress(n_rows, batch.progress)
        if not n_rows:
            warn(f"{data} has no rows, so the result has only its column names.")
            yield {**reader.empty_kept_columns(), **{name: values[:0] for name, values in probed}}

    with atomic_write(output) as out:
        write(out, batches(), warn)
    return Summary(n_rows, names, notes)


def _compute(results: ResultColumns, batch: Batch, data: Path) -> list[Column]:
    try:
        return results.compute(batch.features, batch.offset)
    except InputError as error:
        raise InputError(f"{data}, {batch.place}: {error}") from error
    except Exception as error:  # onnxruntime's errors share no base class
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        raise InputError(
            f"{data}, {batch.place}: the file fails on these rows ({short_message(error)}). "
            "Check them for values that the model rejects, such as an unseen category."
        ) from error


def _placeholder(request: Request, n_features: int) -> Batch:
    """One row that the file is likely to accept."""
    row = [
        max(request.categories.get(i, ()), default="") if spec.dtype == OBJECT else 0
        for i, spec in enumerate(request.specs_by_column(n_features))
    ]
    offset = pd.DataFrame(np.zeros((1, len(request.offset)))) if request.offset else None
    return Batch(pd.DataFrame([row]), offset, {}, "which has no rows, was tried with a row of zeros", 1)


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
