"""Parses the part of RE2's syntax that the exporter writes. onnxruntime keeps every other pattern."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

_CHARACTER = r"\\x\{[0-9a-fA-F]{1,6}\}|\\x[0-9a-fA-F]{2}|\\[fnrt!-/:-@\[-`{-~]"
_MEMBER = re.compile(rf"({_CHARACTER}|[^][\\])(?:-({_CHARACTER}|[^][\\]))?")
_TOKEN = re.compile(
    rf"""(?P<structure>\(\?s\) | \(\?s?: | \((?!\?) | [|)])
    | (?P<assertion>[$^] | \\[AzbB])
    | (?P<repeat>[*+?] | \{{(?P<least>0|[1-9]\d{{0,3}})(?P<most>,(?:0|[1-9]\d{{0,3}})?)?\}}) \??
    | (?P<characters>\[\^?(?:\\.|[^][\\])+\] | {_CHARACTER} | [^[\\({{])""",
    re.VERBOSE | re.ASCII,
)
_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_ESCAPES = {"f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_MAX_DEPTH = 50
END_OF_UNICODE = sys.maxunicode + 1


class NotNativeError(Exception):
    """The library has no steps for this, so the standard nodes stay."""


@dataclass(frozen=True)
class Characters:
    #: The code points at which the class alternately starts and ends.
    edges: tuple[int, ...]

    @classmethod
    def in_ranges(cls, ranges: Iterable[tuple[int, int]]) -> "Characters":
        """Each range includes its last code point."""
        edges: list[int] = []
        for low, high in sorted(ranges):
            if edges and low <= edges[-1]:
                edges[-1] = max(edges[-1], high + 1)
            else:
                edges += [low, high + 1]
        return cls(tuple(edges))

    def __invert__(self) -> "Characters":
        return Characters(tuple(sorted({*self.edges} ^ {0, END_OF_UNICODE})))


@dataclass(frozen=True)
class Assertion:
    #: "A" and "z" for the ends of the text, "b" for the edge of a word of ASCII, and "B" for any other place.
    letter: str


@dataclass(frozen=True)
class Repeat:
    item: "Tree"
    least: int
    most: int | None


@dataclass(frozen=True)
class Choice:
    sequences: list[list["Tree"]]


Tree = Characters | Assertion | Repeat | Choice
ANY_CHARACTER = Characters((0, END_OF_UNICODE))


def parse(pattern: str) -> Choice:
    """
    >>> parse("a|^").sequences
    [[Characters(edges=(97, 98))], [Assertion(letter='A')]]
    """
    groups, dot_takes_newline, position = [Choice([[]])], [False], 0
    while position < len(pattern):
        if (token := _TOKEN.match(pattern, position)) is None or len(groups) > _MAX_DEPTH:
            raise NotNativeError
        text, position, sequence = token[0], token.end(), groups[-1].sequences[-1]
        if token["characters"]:
            sequence.append(ANY_CHARACTER if text == "." and dot_takes_newline[-1] else _characters(text))
        elif token["assertion"]:
            sequence.append(Assertion({"^": "A", "$": "z"}.get(text, text[-1])))
        elif token["repeat"] and sequence and not isinstance(sequence[-1], Repeat):
            sequence.append(Repeat(sequence.pop(), *_bounds(token)))
        elif text == "(?s)":
            dot_takes_newline[-1] = True
        elif text == "|":
            groups[-1].sequences.append([])
        elif text.startswith("("):
            groups.append(Choice([[]]))
            sequence.append(groups[-1])
            dot_takes_newline.append(dot_takes_newline[-1] or text == "(?s:")
        elif text == ")" and len(groups) > 1:
            del groups[-1], dot_takes_newline[-1]
        else:
            raise NotNativeError
    if len(groups) > 1:
        raise NotNativeError
    return groups[0]


def _bounds(token: re.Match[str]) -> tuple[int, int | None]:
    """Whether it is lazy matters neither to a full match nor to the longest."""
    if token["least"] is None:
        return _REPEATS[token["repeat"]]
    most = token["most"] or f",{token['least']}"
    return int(token["least"]), int(most[1:]) if most[1:] else None


@lru_cache(maxsize=512)
def _characters(text: str) -> Characters:
    if text == ".":
        return ~_characters("\n")
    if not text.startswith("["):
        return Characters.in_ranges([(_code_point(text),) * 2])
    is_negated = text.startswith("[^")
    members = list(_MEMBER.finditer(body := text[1 + is_negated : -1]))
    if not body or sum(len(each[0]) for each in members) < len(body):
        raise NotNativeError
    found = Characters.in_ranges((_code_point(each[1]), _code_point(each[2] or each[1])) for each in members)
    return ~found if is_negated else found


def _code_point(text: str) -> int:
    if text.startswith("\\x"):
        return int(text[2:].strip("{}"), 16)
    return ord(_ESCAPES.get(text[1], text[1]) if len(text) > 1 else text)
