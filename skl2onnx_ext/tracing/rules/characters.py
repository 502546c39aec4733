"""Python code that looks at the single characters of a text, as in `sum(c.isdigit() for c in text)`.

Such a generator is run on every character of Unicode, which shows what it gives for each. The characters that count
then become a class of a regular expression.
"""

from __future__ import annotations

import builtins
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from types import GeneratorType
from typing import Any

import numpy as np

from ...ir.expressions.expr import constant, lookup
from ...utils.arrays import I64
from ...utils.regex import all_characters
from ..cells import Cell, number
from ..proxies import Scalar
from ..registry import call, rule
from ..session import file_cannot_read_if, refuse
from .regexes import count_in_cell, search_cell, substitute_cell

#: `ord` has a table up to here, which is the end of Latin, Greek and Cyrillic.
_N_CODE_POINTS = 0x530


class Characters:
    """What `iter(text)` gives. Only the rules here can draw from it."""

    def __init__(self, cell: Cell) -> None:
        self.cell, self.current = cell, ""
        self.remaining: Iterator[str] | None = None

    def __iter__(self) -> Characters:
        return self

    def __next__(self) -> str:
        if self.remaining is None:
            fix = "Use `sum` or `any` of a generator, or `count` or `contains` with a regular expression."
            refuse("the code loops over the characters of a text", fix)
        self.current = next(self.remaining)
        return self.current


@cache
def _every_character() -> str:
    """UTF-8 has no surrogates, and the planes above these hold only characters for private use and tags."""
    return re.sub("[\ud800-\udfff]", "", all_characters()[:0x40000])


def class_of(characters: Iterable[str]) -> str:
    """As a regular expression."""
    points = np.array(sorted(set(map(ord, characters))))
    runs = np.split(points, np.flatnonzero(np.diff(points) > 1) + 1)
    return "[" + "".join(f"\\U{run[0]:08x}-\\U{run[-1]:08x}" for run in runs) + "]"


def _aggregate(name: str, values: Any, *arguments: Any) -> Any:
    source = values.gi_frame.f_locals.get(".0") if isinstance(values, GeneratorType) and values.gi_frame else None
    if not isinstance(source, Characters):
        return getattr(builtins, name)(values, *arguments)
    source.remaining, by_value = iter(_every_character()), dict[Any, list[str]]()
    for value in values:
        if not isinstance(value, int):
            refuse("a loop over the characters of a text gives something other than a count or a truth value")
        by_value.setdefault(value if name == "sum" else bool(value) == (name == "any"), []).append(source.current)
    classes = {int(value): class_of(each) for value, each in by_value.items() if value}
    if name == "sum":
        counts = (count_in_cell(source.cell, each) * value for value, each in classes.items())
        return Scalar(number(sum(counts, constant(sum(arguments), I64))))
    return (bool(classes) and bool(Scalar(number(search_cell(source.cell, classes[1]))))) == (name == "any")


for _name in ("sum", "any", "all"):
    rule(_name)(partial(_aggregate, _name))


@cache
def _class_where(test: Callable[[str], bool]) -> str:
    return class_of(filter(test, _every_character()))


def _fully_matches(X: Any, pattern: str) -> Any:
    return call("str.fullmatch", X, re.compile(pattern))


def _has_only_case(own: Callable[[str], bool], other: Callable[[str], bool], X: Any) -> Any:
    """At least one letter of this case, and none of the other."""
    not_other = f"[^{_class_where(other)[1:]}*"
    return _fully_matches(X, not_other + _class_where(own) + not_other)


rule("str.isupper")(partial(_has_only_case, str.isupper, str.islower))
rule("str.islower")(partial(_has_only_case, str.islower, str.isupper))
for _name in ("isdecimal", "isdigit", "isnumeric", "isalpha", "isalnum", "isspace"):
    rule(f"str.{_name}")(lambda X, name=_name: _fully_matches(X, _class_where(getattr(str, name)) + "+"))


@rule("str.translate")
def translate(X: Any, table: Mapping[int, Any]) -> Any:
    by_result: dict[str, list[str]] = {}
    for old, new in table.items():
        by_result.setdefault(chr(new) if isinstance(new, int) else new or "", []).append(chr(old))
    if len(by_result) > 1 and any(ord(each) in table for new in by_result for each in new):
        refuse("`translate` turns some characters into others that it also changes", "Use `replace`.")
    cell = X.cell_
    for new, characters in by_result.items():
        cell = substitute_cell(cell, class_of(characters), new)
    return X.with_cells_([cell])


@rule("ord")
def code_point(character: Scalar) -> Scalar:
    table = {chr(each): each for each in range(1, _N_CODE_POINTS)}
    found = lookup(character.cell_.expr, table, 0, I64)
    file_cannot_read_if(found.equals(0), f"`ord` gets something other than one character below {_N_CODE_POINTS}")
    return Scalar(number(found))
