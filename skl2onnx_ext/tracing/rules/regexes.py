"""Regular expressions: in pandas' `.str`, and in the `re` module on single values."""

import re
from functools import partial
from typing import Any

import pandas as pd

from ...ir.expressions.expr import Expr, constant, where
from ...ir.expressions.text import Pattern
from ...utils.arrays import BOOL, I64, OBJECT
from ...utils.regex import pieces
from ..broadcasting import cell_of
from ..cells import Cell, as_text, text
from ..paths import decide
from ..patterns import extract_group, pattern_of, require_same_matches, require_searchable
from ..proxies import Frame, Proxy, Scalar
from ..registry import call, rule
from ..session import refuse

_ANCHORED = {"search": "{}", "match": r"\A(?:{})", "fullmatch": r"\A(?:{})\Z"}
_MAX_PLAIN_REPLACEMENTS = 4


def flags_for(cell: Cell, pattern: Any, flags: int = 0, case: bool = True) -> int:
    r"""Some versions of pandas leave strings in Arrow's format to RE2, whose `\w` and `\d` know only ASCII."""
    is_arrow = getattr(cell.dtype, "storage", None) == "pyarrow" and isinstance(pattern, str) and not flags
    has_classes = is_arrow and re.search(r"\\[wWdDsSb]", pattern) is not None
    is_ascii = has_classes and not pd.Series(["é"], dtype=cell.dtype).str.contains(r"\w", case=case)[0]
    return flags | (0 if case else re.IGNORECASE) | (re.ASCII if is_ascii else 0)


def _anchored(pattern: Pattern, kind: str) -> Pattern:
    body = "".join(each.text for each in pieces(pattern.text) if each.kind != "flags")
    return Pattern(_ANCHORED[kind].format(body), pattern.flags)


def search_cell(cell: Cell, pattern: Any, flags: int = 0, kind: str = "search") -> Expr:
    own = _anchored(pattern_of(pattern, flags), kind)
    require_searchable(own)
    return as_text(cell).expr.apply("matches", dtype=BOOL, parameter=own)


def _plain_texts(pattern: Pattern) -> list[str] | None:
    """The few texts that it matches, if it is one literal text or a choice of single characters."""
    found = list(pieces(pattern.text))
    if pattern.flags & re.IGNORECASE or not found:
        return None
    if all(each.literal for each in found):
        return ["".join(str(each.literal) for each in found)]
    members = re.fullmatch(r"\[((?:[^\\^\]-]|\\\W)+)\]|((?:[^\\.|]|\\\W)(?:\|(?:[^\\.|]|\\\W))+)", pattern.text)
    characters = members and re.findall(r"\\?(.)" if members[1] else r"\\?(.)\|?", members[1] or members[2], re.DOTALL)
    if not characters or len(characters) > _MAX_PLAIN_REPLACEMENTS:
        return None
    return characters if all(map(pattern.compiled.fullmatch, characters)) else None


def substitute_cell(cell: Cell, pattern: Any, new: Any, flags: int = 0) -> Cell:
    if not isinstance(new, str) or "\\" in new:
        refuse("the replacement of a regular expression must be plain text", "Use `extract`, or `split`.")
    own, result = pattern_of(pattern, flags), cell.expr
    plain = _plain_texts(own)
    if plain is not None and (len(plain) == 1 or not set(plain) & set(new)):
        for old in plain:
            result = result.apply("replace", parameter=(old, new))
    else:
        if len(found := list(pieces(own.text))) == 2 and found[1].text == "*" and not new:
            own = Pattern(found[0].text + "+", own.flags)
        side = {"^": 0, "$": -1}
        anchor = next((end for mark, end in side.items() if found[end].text == mark and "|" not in own.text), None)
        require_same_matches(own, may_have_anchors=not new or anchor is not None)
        if new and anchor is not None:  # it matches at most once, at that end
            rest, added = result.apply("replace_matches", parameter=(own, "")), constant(new, OBJECT)
            is_found = search_cell(cell, own.compiled) & ~cell.missing
            result = where(is_found, rest + added if anchor else added + rest, result)
        else:
            result = result.apply("replace_matches", parameter=(own, new))
    return Cell(result, cell.dtype, cell.missing)


def count_in_cell(cell: Cell, pattern: Any, flags: int = 0) -> Expr:
    own = pattern_of(pattern, flags)
    if (plain := _plain_texts(own)) is not None:
        counts = [cell.expr.apply("count_parts", dtype=I64, parameter=(each, -1)) - 1 for each in plain]
        return sum(counts[1:], counts[0])
    require_same_matches(own)
    return cell.expr.apply("count_matches", dtype=I64, parameter=own)


@rule("str.extract")
def extract(X: Any, pat: Any, flags: int = 0, expand: bool = True) -> Any:
    cell, pattern = as_text(X.cell_), pattern_of(pat, flags)
    missing = cell.missing | ~search_cell(cell, pat, flags)
    names = {position: name for name, position in pattern.compiled.groupindex.items()}
    groups = range(1, pattern.compiled.groups + 1)
    cells = [text(extract_group(cell.expr, pattern, group), missing) for group in groups]
    if len(cells) == 1 and not expand:
        return X.with_cells_(cells)
    return Frame([names.get(group, group - 1) for group in groups], cells, X.rows_)


class Match(Proxy):
    kind_ = "Match"

    def __init__(self, cell: Cell, pattern: Pattern) -> None:
        self.cell_, self.pattern_ = cell, pattern

    def example_(self) -> Any:
        return re.match("", "")

    def __bool__(self) -> bool:
        return True


@rule("Match.group", "Match.__getitem__")
def group(match: Match, group: Any = 0) -> Scalar:
    position = match.pattern_.compiled.groupindex.get(group, group)
    return Scalar(Cell(extract_group(match.cell_.expr, match.pattern_, position), match.cell_.dtype))


def _search(kind: str, pattern: Any, string: Any, flags: int = 0) -> Match | None:
    cell, own = cell_of(string), pattern_of(pattern, flags)
    searched = Pattern(("^" if kind != "search" else "") + own.text + ("$" if kind == "fullmatch" else ""), own.flags)
    return Match(cell, searched) if decide(search_cell(cell, pattern, flags, kind)) else None


for _kind in _ANCHORED:
    rule(f"re.{_kind}")(partial(_search, _kind))


@rule("re.sub")
def sub(pattern: Any, repl: Any, string: Any, *, flags: int = 0) -> Scalar:
    return Scalar(substitute_cell(as_text(cell_of(string)), pattern, repl, flags))


rule("re.findall")(lambda pattern, string, flags=0: call("str.findall", string, pattern, flags))
rule("re.split")(lambda pattern, string: call("str.split", string, getattr(pattern, "pattern", pattern), regex=True))
