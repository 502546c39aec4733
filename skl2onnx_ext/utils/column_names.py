"""Matches the names of columns, which libraries rewrite in several ways."""

import re
from collections.abc import Iterator, Sequence

from .arrays import group_by


def find_columns(wanted: Sequence[str], among: Sequence[str]) -> list[int] | None:
    """The position of each name, allowing for the ways libraries rewrite names. None if one is absent or ambiguous."""
    for found in _matches(wanted, among):
        if all(len(each) == 1 for each in found) and len({each[0] for each in found}) == len(wanted):
            return [each[0] for each in found]
    return None


def find_each_column(wanted: Sequence[str], among: Sequence[str]) -> list[int | None]:
    """As `find_columns`, but for each name by itself."""
    by_name = zip(*_matches(wanted, among), strict=True)
    return [next((each[0] for each in found if len(each) == 1), None) for found in by_name]


def _matches(wanted: Sequence[str], among: Sequence[str]) -> Iterator[list[list[int]]]:
    """For each way to rewrite names, the positions that match each wanted one.

    One name must be the other's rewritten form. It is not enough that they share one, as `a ($)` and `a (€)` do.
    """
    as_given = group_by(range(len(among)), among.__getitem__)
    for rewrite in (str, _with_underscores, as_identifier):
        rewritten = group_by(range(len(among)), [rewrite(name) for name in among].__getitem__)
        yield [sorted({*rewritten.get(name, ()), *as_given.get(rewrite(name), ())}) for name in wanted]


def _with_underscores(name: str) -> str:
    """Model formats that separate names by spaces store them this way."""
    return name.replace(" ", "_")


def as_identifier(name: str) -> str:
    """skl2onnx names inputs this way."""
    return re.sub(r"^(?=\d)|[^\w+]", "_", name)
