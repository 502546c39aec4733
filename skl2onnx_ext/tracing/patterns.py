"""Decides which regular expressions onnxruntime can match as Python does, and how to extract a group.

RE2 tells only whether a text matches, and the Tokenizer takes the longest match where Python takes the first that
succeeds. So each pattern is tried, in both ways, on many short texts that are made of its own characters.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NoReturn

import numpy as np

from ..ir.expressions.expr import Expr, evaluate, node
from ..ir.expressions.text import Pattern
from ..utils.arrays import I64, OBJECT
from ..utils.regex import Piece, UntranslatableError, is_leading_boundary, pieces
from .session import refuse

_N_TEXTS, _MAX_FRAGMENTS = 300, 7
_OTHER_FRAGMENTS = ("a", "Z", "7", "0", " ", ".", "-", "é", "_")


def _refuse(pattern: Pattern, why: str) -> NoReturn:
    refuse(f"the regular expression {pattern.text!r} {why}", "Simplify it, or use `split`, `contains` or a slice.")


def pattern_of(pattern: Any, flags: int = 0) -> Pattern:
    """Refuses what RE2 lacks."""
    compiled = pattern if isinstance(pattern, re.Pattern) else re.compile(pattern, flags)
    result = Pattern(compiled.pattern, compiled.flags)
    try:
        list(pieces(result.text))
    except UntranslatableError:
        _refuse(result, "has a lookaround or a back reference, which onnxruntime lacks")
    if result.flags & (re.MULTILINE | re.VERBOSE):
        _refuse(result, "has the flag MULTILINE or VERBOSE")
    return result


def require_searchable(pattern: Pattern) -> None:
    r"""RE2's `\b` knows only ASCII. At an end of the match, a character that is not of a word can take its place."""
    found = list(pieces(pattern.text))
    if pattern.flags & re.ASCII or not any(each.kind == "boundary" for each in found):
        return
    rewritten = "".join(
        (r"(?:\A|\W)" if is_leading_boundary(found, i) else r"(?:\W|\Z)") if each.kind == "boundary" else each.text
        for i, each in enumerate(found)
    )
    other = re.compile(rewritten, pattern.flags)
    if any(bool(pattern.compiled.search(each)) != bool(other.search(each)) for each in example_texts(pattern)):
        _refuse(pattern, r"has a \b that is not at the start or end of a word that it matches")


def require_same_matches(pattern: Pattern, may_have_anchors: bool = True) -> None:
    """For the Tokenizer."""
    kinds = {each.kind for each in pieces(pattern.text)}
    has_anchors = any(each.text in ("^", "$", r"\A", r"\Z") for each in pieces(pattern.text))
    if "boundary" in kinds or (has_anchors and not may_have_anchors):
        _refuse(pattern, r"has \b or an anchor, which onnxruntime cannot find here")
    if not _finds_longest_matches(pattern):
        _refuse(pattern, "can match empty text, or finds another match than the longest")


@lru_cache(maxsize=256)
def _finds_longest_matches(pattern: Pattern) -> bool:
    compiled = pattern.compiled
    for text in example_texts(pattern):
        for found in compiled.finditer(text):
            longer = range(found.end() + 1, len(text) + 1) if "$" not in pattern.text.replace(r"\$", "") else ()
            if not found[0] or any(compiled.fullmatch(text, found.start(), end) for end in longer):
                return False
    return True


@lru_cache(maxsize=256)
def example_texts(pattern: Pattern) -> list[str]:
    """Random runs of the pattern's literal text and of other characters. Half follow its pieces in order."""
    found, rng = [each for each in pieces(pattern.text) if each.kind != "repeat"], np.random.default_rng(0)
    options: list[list[str]] = []
    for is_literal, run in groupby(found, lambda each: each.literal is not None):
        group = list(run)
        if is_literal:
            options.append(["".join(str(each.literal) for each in group)])
        else:
            options += [_members(each, pattern.flags) for each in group if each.kind == "characters"]
    fragments = [*(each for own in options for each in own), *_OTHER_FRAGMENTS]

    def random_run(choices: Sequence[str], most: int, least: int = 0) -> str:
        return "".join(choices[i] for i in rng.integers(len(choices), size=rng.integers(least, most + 1)))

    def in_order() -> str:
        return "".join(
            random_run(own, rng.choice([1, 4]) if len(own) > 1 else 1, rng.random() < 0.9) for own in options
        )

    mixed = [random_run(fragments, _MAX_FRAGMENTS) for _ in range(_N_TEXTS)]
    ordered = [random_run(fragments, 1) + in_order() + random_run(fragments, 2) for _ in range(_N_TEXTS)]
    return [text for pair in zip(ordered, mixed, strict=True) for text in pair]


def _members(piece: Piece, flags: int) -> list[str]:
    candidates = [*_OTHER_FRAGMENTS, *piece.text, *"bB1,/$\t"]
    return [each for each in dict.fromkeys(candidates) if re.fullmatch(piece.text, each, flags)] or ["a"]


def extract_group(text: Expr, pattern: Pattern, group: int) -> Expr:
    """The text of the group in the first match. It is cut out in the first way that agrees with Python."""
    found = list(pieces(pattern.text))
    variable, texts = node("variable", (), OBJECT), example_texts(pattern)
    matched = {each: match[group] for each in texts if (match := pattern.compiled.search(each))}
    for way in _ways_to_extract(found, pattern.flags, group) if matched else ():
        try:
            (results,) = evaluate([way(variable)], {variable: np.array(list(matched), OBJECT)})
        except (re.error, _NoWayError):
            continue
        if results.tolist() == list(matched.values()):
            return way(text)
    _refuse(pattern, f"has a group {group} that cannot be cut out in the graph")


class _NoWayError(Exception):
    """The Tokenizer would not find this pattern's matches."""


def _ways_to_extract(found: Sequence[Piece], flags: int, group: int) -> Iterator[Callable[[Expr], Expr]]:
    """Each starts from the whole match, removes what precedes the group, and then what follows it."""

    def spelled(part: Sequence[Piece], before: str = "", after: str = "") -> Pattern:
        """A lone `x*` becomes `x+`: no match gives empty text as well."""
        texts = [each.text for each in part if each.kind != "flags"]
        texts = [texts[0], "+"] if len(texts) == 2 and texts[1] == "*" else texts
        pattern = Pattern(f"{before}(?:{''.join(texts)}){after}", flags)
        if any(each.kind == "boundary" for each in part) or not _finds_longest_matches(pattern):
            raise _NoWayError
        return pattern

    def first(text: Expr, pattern: Pattern) -> Expr:
        return text.apply("first_match", parameter=pattern)

    def without(text: Expr, part: Sequence[Piece], at_start: bool) -> Expr:
        part = [each for each in part if each.text not in ("^", "$") and each.kind != "flags"]
        if all(each.kind == "characters" for each in part):
            bounds = (len(part), None) if at_start else (None, -len(part))
            return text.apply("slice", parameter=bounds) if part else text
        pattern = spelled(part, r"\A") if at_start else spelled(part, "", r"\Z")
        return text.apply("replace_matches", parameter=(pattern, ""))

    start, end = _group_bounds(found, group)
    before, inside, after = found[: max(start, 0)], found[start + 1 : end], found[end + 1 :]
    yield lambda text: without(without(first(text, spelled(found)), before, True), after, False)
    yield lambda text: first(without(first(text, spelled(found)), before, True), spelled(inside, r"\A"))
    # A lazy repeat stops at the first occurrence of the character after it.
    if len(inside) == 2 and inside[1].text in ("*?", "+?") and after and after[0].literal:
        greedy = [Piece("characters", f"[^{re.escape(after[0].literal)}\\n]"), Piece("repeat", inside[1].text[0])]
        yield from _ways_to_extract([*found[: start + 1], *greedy, *found[end:]], flags, group)


def _group_bounds(found: Sequence[Piece], group: int) -> tuple[int, int]:
    """The positions of its parentheses."""
    if not group:
        return -1, len(found)
    start = [i for i, each in enumerate(found) if each.kind == "group" and each.text != "(?:"][group - 1]
    depths = np.cumsum([(each.kind == "group") - (each.text == ")") for each in found[start:]], dtype=I64)
    return start, start + int(np.argmin(depths > 0))
