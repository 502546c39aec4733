"""Notes on the cells of a CSV that the model may not read as the category that was meant."""

from collections.abc import Collection, Iterator
from typing import Any

from ...utils.arrow import factorize
from .cells import RowBatch
from .header import MISSING, normalize_spelling


class CategoryNotes:
    """For one column. Each kind of note is given once, for its first cell."""

    def __init__(self, name: str, known: Collection[Any]) -> None:
        self._name, self._known = name, known
        texts = sorted(each for each in known if isinstance(each, str) and each)
        self._spellings = {normalize_spelling(text): text for text in texts}
        # A file lists no category that it treats like unseen text, so NA may have been one in training.
        self._doubtful = MISSING if "" in known else set()

    def find(self, batch: RowBatch) -> Iterator[str]:
        if not self._spellings and not self._doubtful:
            return
        codes, distinct = factorize(batch.columns[self._name])
        for code, cell in enumerate(distinct):
            if cell in self._known:
                continue
            if cell.strip() not in self._known and (meant := self._spellings.get(normalize_spelling(cell))):
                what, self._spellings = f"is not the model's category {meant!a} as it is spelled.", {}
            elif cell in self._doubtful:
                what = "was read as a missing value. If it is a category, give the data as Parquet."
                self._doubtful = set()
            else:
                continue
            yield str(batch.error_at(self._name, (codes == code).argmax(), what))
