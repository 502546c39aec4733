"""Notes on the cells of a CSV, or the texts of JSON, that the model may not read as the text that was meant."""

import re
from collections.abc import Iterator

import numpy as np

from ...errors import InputError
from ...onnx_utils.contract import ISO_8601, ColumnContract
from ...utils.arrow import factorize
from .cells import RowBatch
from .header import MISSING, normalize_spelling
from .spellings import Spellings

_DATE_FIELDS = {"%Y": r"\d{4}", "%f": r"\d+", "%b": r"\pL+", "%B": r"\pL+", "%z": "[-+Z].*"}


class CategoryNotes:
    """For one column of text. Each kind of note is given once, for its first cell."""

    def __init__(self, name: str, contract: ColumnContract, spellings: Spellings | None) -> None:
        """`spellings` is None where each text is read as it stands."""
        self.name, self._known = name, set(contract.categories)
        self._read = spellings.read if spellings else str
        texts = sorted(each for each in self._known if isinstance(each, str) and each)
        self._spellings = {normalize_spelling(text): text for text in texts}
        # A file without a contract lists no category that it treats like unseen text, so NA may have been one.
        self._doubtful = MISSING - {""} if spellings and "" in self._known else set()
        self._date_format, self._has_seen_dates = contract.date_format, False
        self._notes_spaces = not any(text.startswith(" ") for text in texts)

    def find(self, batch: RowBatch) -> Iterator[str]:
        if self._date_format is not None:
            yield from self._of_dates(batch, self._date_format)
        if not self._spellings and not self._doubtful and not batch.matches(self.name, r"\s.*|.*\s", trims=False).any():
            return
        codes, distinct = factorize(batch.columns[self.name])
        for code, cell in enumerate(distinct):
            if cell in self._known or (text := self._read(cell)) in self._known:
                continue
            if meant := self._spellings.get(normalize_spelling(cell)):
                what, self._spellings = f"is not the model's category {meant!a} as it is spelled.", {}
            elif cell in self._doubtful:
                what = "was read as a missing value. If it is a category, give the data as Parquet."
                self._doubtful = set()
            elif self._notes_spaces and text and text != text.strip():
                what, self._notes_spaces = "was read with its spaces, as pandas reads it.", False
            else:
                continue
            yield str(batch.error_at(self.name, (codes == code).argmax(), what))

    def _of_dates(self, batch: RowBatch, date_format: str) -> Iterator[str]:
        """Code that coerces would take every date for missing, once a spreadsheet has saved them its own way."""
        is_date = batch.matches(self.name, _pattern_of(date_format))
        self._has_seen_dates |= bool(is_date.any())
        if not is_date.all() and len(others := np.flatnonzero(~is_date & batch.matches(self.name, r".*\d.*"))):
            spelling = "such as 2024-12-31" if date_format == ISO_8601 else f"in the format {date_format}"
            error = batch.error_at(self.name, others, f"is not a date {spelling}, as the model reads them.")
            if not self._has_seen_dates:
                raise InputError(f"{error} Save the column in that form.")
            self._date_format = None
            yield str(error)


def _pattern_of(date_format: str) -> str:
    if date_format == ISO_8601:
        return r"\d{4}-\d+-\d+.*"
    parts = re.split("(%.)", date_format)
    return "".join(_DATE_FIELDS.get(each, r"\d\d?") if i % 2 else re.escape(each) for i, each in enumerate(parts))
