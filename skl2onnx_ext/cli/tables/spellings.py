"""Which text a cell of a CSV stands for."""

from __future__ import annotations

from ...onnx_utils.contract import ColumnContract
from ...utils.arrays import group_by
from .header import MISSING


class Spellings:
    """For one column. The model's categories decide whether spaces belong to a cell, and whether NA is missing."""

    def __init__(self, contract: ColumnContract, is_padded: bool) -> None:
        """`is_padded` says that the file has spaces around all its cells."""
        self._known = set(contract.categories)
        bare = group_by([each for each in contract.categories if isinstance(each, str)], str.strip)
        self._by_bare_text = {text: each[0] for text, each in bare.items() if text and len(each) == 1}
        self._strips = is_padded or contract.date_format is not None
        self._respelled = (MISSING - {""} | self._by_bare_text.keys()) - self._known

    def changes_none(self, cells: list[str]) -> bool:
        """A quick test. If it holds, `read` gives each of the cells as it is."""
        return self._respelled.isdisjoint(cells) and list(map(str.strip, cells)) == cells

    def read(self, cell: str) -> str | None:
        """None for a word such as NA that marks a missing value."""
        if cell in self._known:
            return cell
        stripped = cell.strip()
        if stripped in self._known or stripped in self._by_bare_text:
            return self._by_bare_text.get(stripped, stripped)
        if stripped in MISSING:
            return None if stripped else ""
        return stripped if self._strips else cell
