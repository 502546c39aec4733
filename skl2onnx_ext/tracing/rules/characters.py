"""Python code that looks at the single characters of a text, as in `sum(c.isdigit() for c in text)`.

Such a generator is run on every character of Unicode, which shows what it gives for each. The characters that count
then become a class of a regular expression.
"""

from __future__ import annotations

import builtins
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from types import GeneratorType
from typing import Any, ClassVar

import numpy as np

from ...ir.expressions.expr import constant, lookup
from ...utils.arrays import I64, group_by
from ...utils.regex import all_characters
from ..cells import Cell, number
from ..comprehensions import draws_for_list
from ..proxies import Scalar
from ..registry import call, real, rule
from ..session import FunctionState, current, file_cannot_read_if, refuse, traced_frames
from .regexes import count_in_cell, search_cell, substitute_cell

#: `ord` has a table up to here, which is the end of Latin, Greek and Cyrillic.
_N_CODE_POINTS = 0x530
_MAX_REPLACEMENTS = 256


class Characters:
    """What `iter(text)` gives. Only the rules here can draw from it, and a list comprehension that is joined."""

    def __init__(self, cell: Cell) -> None:
        self.cell, self.current = cell, ""
        self.remaining: Iterator[str] | None = None

    def __iter__(self) -> Characters:
        return self

    def __next__(self) -> str:
        if self.remaining is None:
            if not (
                draws_for_list(sys._getframe(1)) and any("join" in each.f_code.co_names for each in traced_frames()[:2])
            ):
                fix = "Use `sum`, `any` or `join` of a generator, or `count` or `contains` with a regular expression."
                refuse("the code loops over the characters of a text", fix)
            self.remaining = _each_character(type("Character", (_Character,), {"cell": self.cell, "__slots__": ()}))
        self.current = next(self.remaining)
        return self.current


def _each_character(kind: type[str] = str) -> Iterator[str]:
    """Meanwhile the code has real values, and would only be slowed down by the merging of paths."""
    state = current().function or FunctionState()
    merges, state.merges = state.merges, False
    try:
        yield from map(kind, _every_character())
    finally:
        state.merges = merges


class _Character(str):
    """One that a list comprehension has drawn. Its class says from which text."""

    __slots__ = ()
    cell: ClassVar[Cell]


def _source_of(values: Any) -> Characters | None:
    source = values.gi_frame.f_locals.get(".0") if isinstance(values, GeneratorType) and values.gi_frame else None
    return source if isinstance(source, Characters) else None


def joined_characters(values: Any) -> Cell | None:
    """`"".join(values)`, if they are drawn from the characters of a text."""
    if isinstance(values, filter) and isinstance((parts := values.__reduce__()[1])[1], Characters):
        cell, results = parts[1].cell, {each: each for each in filter(real(parts[0]), _each_character())}
    elif (source := _source_of(values)) is not None:
        source.remaining = _each_character()
        cell, results = source.cell, {source.current: each for each in values}  # noqa: B035
    elif isinstance(values, list) and (drawn := [each for each in values if isinstance(each, _Character)]):
        is_mapped = len(values) == len(_every_character())
        if not is_mapped and len(drawn) < len(values):
            refuse("a list comprehension both filters and changes characters", "Pass `join` a generator.")
        cell, results = drawn[0].cell, dict(zip(_every_character() if is_mapped else values, values, strict=True))
    else:
        return None
    if not all(isinstance(each, str) for each in results.values()):
        refuse("what a loop makes of a character depends on more than that character")
    return _translated(cell, {each: new for each in _every_character() if (new := results.get(each, "")) != each})


@cache
def _every_character() -> str:
    """UTF-8 has no surrogates, and the planes above these hold only characters for private use and tags."""
    return re.sub("[\ud800-\udfff]", "", all_characters()[:0x40000])


def class_of(characters: Iterable[str]) -> str:
    """As a regular expression."""
    points = np.array(sorted(set(map(ord, characters))))
    if len(points) and points[-1] == ord(_every_character()[-1]):  # it is unassigned, like nearly all after it
        points = np.append(points, np.arange(points[-1] + 1, sys.maxunicode + 1))
    runs = np.split(points, np.flatnonzero(np.diff(points) > 1) + 1)
    return "[" + "".join(f"\\U{run[0]:08x}-\\U{run[-1]:08x}" for run in runs) + "]"


def _aggregate(name: str, values: Any, *arguments: Any) -> Any:
    if (source := _source_of(values)) is None:
        return getattr(builtins, name)(values, *arguments)
    source.remaining, by_value = _each_character(), dict[Any, list[str]]()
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
    changes = {chr(old): chr(new) if isinstance(new, int) else new or "" for old, new in table.items()}
    return X.with_cells_([_translated(X.cell_, changes)])


def _translated(cell: Cell, changes: Mapping[str, str]) -> Cell:
    by_result = group_by(changes, changes.__getitem__)
    if len(by_result) > _MAX_REPLACEMENTS:
        refuse("characters are changed into too many different ones", "Change the case of the whole text.")
    if len(by_result) > 1 and any(each in changes for new in by_result for each in new):
        refuse("some characters are turned into others that are also changed", "Use `replace`.")
    for new, characters in by_result.items():
        cell = substitute_cell(cell, class_of(characters), new)
    return cell


@rule("ord")
def code_point(character: Scalar) -> Scalar:
    table = {chr(each): each for each in range(1, _N_CODE_POINTS)}
    found = lookup(character.cell_.expr, table, 0, I64)
    file_cannot_read_if(found.equals(0), f"`ord` gets something other than one character below {_N_CODE_POINTS}")
    return Scalar(number(found))
