"""The CSV of `--rejects`: each row that got no answer, with its place, its cause and the values that were read."""

from collections.abc import Collection, Mapping, Sequence
from itertools import count
from typing import BinaryIO

import numpy as np

from ...utils.arrays import OBJECT
from ..tables.cells import RowBatch
from ..tables.csv_output import header_line, lines_of
from ..tables.reader import Reader


class RejectsWriter:
    def __init__(self, file: BinaryIO, reader: Reader, keep: Sequence[str], unescaped: bool) -> None:
        self._file, self._reader = file, reader
        own = ["row", "line", "cause"] if reader.no_rows().unit == "line" else ["row", "cause"]
        read = dict.fromkeys([*keep, *(name for name in reader.positions if reader.fits_a_cell(name))])
        #: The name in this file of each column of the data.
        self._names = {name: free_name(name, {*own, *read}) if name in own else name for name in read}
        self._unescaped = [self._names[name] for name in keep if unescaped]
        file.write(header_line([*own, *self._names.values()], _ignore).encode("utf-8-sig"))

    def write(self, batch: RowBatch, causes: Mapping[int, str], rows_before: int) -> None:
        rows = np.array(sorted(causes))
        rejected = batch.take(rows)
        columns = {
            "row": rows_before + rows + 1,
            **({"line": np.array(rejected.numbers)} if batch.unit == "line" else {}),
            "cause": np.array([causes[row] for row in rows.tolist()], OBJECT),
            **{new: self._reader.kept(rejected, name) for name, new in self._names.items()},
        }
        self._file.write(lines_of(columns, _ignore, self._unescaped))


def free_name(name: str, taken: Collection[str]) -> str:
    """For a column of the data whose name the output needs."""
    return next(new for i in count(1) if (new := name + "_in" * i) not in taken)


def _ignore(note: str) -> None:
    """The report's notes on escaped text are about the predictions."""
