r"""Python's regular expressions in the syntax of RE2, which onnxruntime uses.

RE2's `\w`, `\d` and `\s` know only ASCII, so each character class is replaced by the characters that Python says it
matches.
"""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from .arrays import Array

_PIECE = re.compile(
    r"""
    (?P<flags>\(\?[aiLsu]+\))
    | (?P<boundary>\\b)
    | (?P<group>\((?:\?:|\?P<\w+>|(?!\?)))
    | (?P<syntax>[)|^$] | \\[ABZ])
    | (?P<repeat>(?:[*+?] | \{\d+\} | \{\d*,\d*\})\??(?![+?]))
    | (?P<characters>
        \[\^?\]?(?:\\.|[^]\\])*\] | \\(?:x\w{2} | u\w{4} | U\w{8} | [dDsSwWafnrtv] | \W) | [^\\(*+?{] | \{(?![\d,])
    )
    """,
    re.VERBOSE | re.DOTALL,
)


class UntranslatableError(ValueError):
    """The pattern uses a construct that RE2 lacks, such as a lookahead or a back reference."""


@dataclass(frozen=True)
class Piece:
    #: The name of a group of `_PIECE`.
    kind: str
    text: str

    @property
    def literal(self) -> str | None:
        """The character that it spells, if it is not a class."""
        is_plain = self.text != "." and len(self.text) == 1
        is_escaped = len(self.text) == 2 and self.text[0] == "\\" and not self.text[1].isalnum()
        return self.text[-1] if self.kind == "characters" and (is_plain or is_escaped) else None

    def syntax_in_re2(self) -> str:
        """For a piece that matches no character."""
        return {"flags": "", "group": "(?:"}.get(self.kind, self.text.replace("{,", "{0,").replace(r"\Z", r"\z"))


def pieces(pattern: str) -> Iterator[Piece]:
    r"""
    >>> [each.text for each in pieces(r"(a|[b-d])+\.")]
    ['(', 'a', '|', '[b-d]', ')', '+', '\\.']
    """
    position = 0
    while position < len(pattern):
        if (found := _PIECE.match(pattern, position)) is None:
            raise UntranslatableError(pattern)
        position = found.end()
        yield Piece(str(found.lastgroup), found[0])


def is_leading_boundary(found: Sequence[Piece], position: int) -> bool:
    r"""Whether the `\b` at this position starts the pattern or one of its alternatives."""
    return not position or found[position - 1].text == "|" or found[position - 1].kind in ("group", "flags")


@cache
def all_characters() -> str:
    return np.arange(sys.maxunicode + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@lru_cache(maxsize=16)  # each call scans all of Unicode
def members_of(character_class: str, flags: int = 0) -> Array:
    """`[code points]`: whether the class matches each."""
    members = np.zeros(sys.maxunicode + 1, bool)
    for run in re.finditer(f"{character_class}+", all_characters(), flags):
        members[run.start() : run.end()] = True
    return members


def class_in_re2(members: Array) -> str:
    """As it is or negated, whichever is shorter. RE2's own names, such as `\\pL`, follow its release of Unicode."""

    def spelled(chosen: Array) -> str:
        edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
        return "".join("-".join(map(_escaped, dict.fromkeys((low, end - 1)))) for low, end in edges.tolist())

    plain, negated = spelled(members), spelled(~members)
    return f"[^{negated}]" if not plain or 0 < len(negated) < len(plain) else f"[{plain}]"


@cache
def word_class(is_negated: bool = False) -> str:
    return class_in_re2(members_of(r"\w") ^ is_negated)


def one_of_in_re2(characters: Iterable[str]) -> str:
    """
    >>> one_of_in_re2("Aa"), one_of_in_re2(".")
    ('[Aa]', '\\\\x2e')
    """
    spelled = [_escaped(ord(each)) for each in sorted(set(characters))]
    return spelled[0] if len(spelled) == 1 else f"[{''.join(spelled)}]" if spelled else "[^\\x00-\U0010ffff]"


def _escaped(code_point: int) -> str:
    """In a way that Python's `re` reads too, as onnx's reference evaluator needs. Only UTF-8 has no surrogates."""
    if 0xD800 <= code_point <= 0xDFFF:
        return f"\\x{{{code_point:x}}}"
    return chr(code_point) if code_point > 0xFF or chr(code_point).isalnum() else f"\\x{code_point:02x}"
