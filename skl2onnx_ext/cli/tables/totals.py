"""Finds the row of totals that a spreadsheet may have below the data."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import numpy as np

from ...errors import InputError
from .cells import RowBatch, parse_floats
from .csv_text import is_blank, parse_rows
from .sources import Source

_TAIL_BYTES = 1 << 16
_LABEL = re.compile(
    r"(?i)(grand |sub)?(totals?|totale|totaal|totalt|sum|summe|summa|suma|gesamt\w*|итого|合計|合计)\b.{0,20}"
)


def totals_label(source: Source, delimiter: str) -> str | None:
    """That of the last row, if it starts with a word such as Total, and has no other words."""
    with source.path.open("rb") as file:
        file.seek(max(0, source.size - _TAIL_BYTES))
        lines = file.read().decode(errors="replace").replace("\0", "").splitlines()
    rows = (cells for line in reversed(lines) for _, cells in parse_rows(source, [line], delimiter, strict=False))
    label, *others = [
        cell.strip() for cell in next((each for each in rows if not is_blank(each)), []) if cell.strip()
    ] or [""]
    has_words = any(re.search(r"[^\W\d]{2}", cell) for cell in others)
    return label if others and _LABEL.fullmatch(label) and not has_words else None


def last_line_adds_up(batches: Iterable[RowBatch], names: Sequence[str], mark: str) -> tuple[int, bool]:
    """The number of the last line, and whether one of its cells is the sum of several above it."""
    sums, last, n_rows = dict.fromkeys(names, 0.0), None, 0
    for last in batches:
        n_rows += len(last)
        for name in list(sums):
            try:
                sums[name] += float(np.nansum(parse_floats(last, name, mark)))
            except InputError:
                del sums[name]
    if last is None or not n_rows:
        return 0, False
    row = last.take(np.array([len(last) - 1]))

    def is_total(name: str) -> bool:
        total, decimals = parse_floats(row, name, mark)[0], row.cell(name, 0).strip().partition(mark)[2]
        error = 0.5 * 10.0 ** -len(decimals) + 1e-6 * abs(total)
        return bool(total and abs(sums[name] - 2 * total) <= error)

    return last.numbers[-1], n_rows > 2 and any(map(is_total, sums))
