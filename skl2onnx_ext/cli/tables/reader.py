"""What the readers of all formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ...serving.signature import InputSpec
from ...serving.tables import NamedColumns
from .cells import RowBatch
from .header import WantedColumns
from .sources import Source

#: Takes a note for the report.
Warn = Callable[[str], None]
#: Finishes reading a batch, on any thread.
PendingBatch = Callable[[], RowBatch]


class Reader(ABC):
    """Reads a table in batches, with the types that a model's columns take."""

    has_header = True
    #: What was done with a last row that looks like totals.
    totals_note = ""
    #: See `NamedColumns`.
    _has_cells = False

    def __init__(self, source: Source, wanted: WantedColumns, header: Sequence[str]) -> None:
        self._source, self._is_named = source, bool(wanted.names)
        self.header = header
        #: `features` are the names of the model's columns, in its order. `positions` also has the other wanted ones.
        self.features, self.positions = wanted.find(source, header)
        #: The cells that a row takes in memory.
        self.row_width = len(header)

    @abstractmethod
    def estimated_rows(self) -> int: ...

    @abstractmethod
    def no_rows(self) -> RowBatch: ...

    @abstractmethod
    def batches(self, max_rows: int) -> Iterator[PendingBatch]:
        """A batch may have no rows."""

    @abstractmethod
    def typed(self, batch: RowBatch, specs: Sequence[InputSpec]) -> list[Any]:
        """Each spec stands for one column, and has its name. Raises a `BadRowsError` for values that do not fit."""

    @abstractmethod
    def kept(self, batch: RowBatch, name: str) -> Any:
        """A column as a writer takes it."""

    def with_texts(self, batch: RowBatch, names: Iterable[str]) -> RowBatch:
        """One that has those among its `columns`."""
        return batch

    def fits_a_cell(self, name: str) -> bool:
        """Whether a CSV can hold the values of that column."""
        return True

    def data(self, batch: RowBatch, specs: Sequence[InputSpec]) -> Any:
        """As a predictor takes it. `specs` are those of the features."""
        names = self.features if self._is_named else range(len(specs))
        return NamedColumns(names, self.typed(batch, specs), are_cells=self._has_cells)


def order_note(header: Sequence[str]) -> str:
    return f"The model has no column names, so the columns were read in the file's order: {', '.join(header)}."
