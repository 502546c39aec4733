"""RE2 patterns that test a text for what a function of it would give, so that the function need not be computed.

ONNX has no standard operator for `lower`, `strip` or a slice. But `text.strip().lower() == "ab"` holds exactly when
`text` matches `\\s*[Aa][Bb]\\s*`.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

from ....ir.expressions.expr import Expr
from ....ir.expressions.text import Case, Pattern, case_table, cased_characters
from ....utils.arrays import group_by
from ....utils.regex import Piece, class_in_re2, is_leading_boundary, members_of, one_of_in_re2, pieces, word_class

_ANYTHING = ".*"


def in_re2(pattern: Pattern, case: Case | None = None) -> str:
    """With `case`, a pattern for the text before that change. `\\b` may stand only at an end of the match."""
    found, flags = list(pieces(pattern.text)), pattern.compiled.flags

    def spelled(position: int, piece: Piece) -> str:
        if piece.kind == "characters":
            return _class_before(piece, flags, case)
        if piece.kind == "boundary" and not flags & re.ASCII:
            return (
                rf"(?:\A|{word_class(True)})" if is_leading_boundary(found, position) else rf"(?:{word_class(True)}|\z)"
            )
        return piece.syntax_in_re2()

    return "".join(spelled(*each) for each in enumerate(found))


def search_in_re2(pattern: Pattern, case: Case | None = None) -> str:
    """Fully matches the texts in which `re.search` finds it. Python's `$` also matches before a last newline."""
    ending = r"\n?$" if not pattern.flags & re.ASCII else "$"
    return f"(?s).*(?:{in_re2(pattern, case).replace('$', ending)}).*"


def tells_sigmas_apart(pattern: Pattern) -> bool:
    """Which of the two a capital becomes depends on its neighbours, so no pattern on the capital can tell."""
    return any(bool(test("σ")) != bool(test("ς")) for test in _character_tests(pattern))  # noqa: RUF001


def may_match_part_of(pattern: Pattern, expanded: str) -> bool:
    """For the text that one character becomes, such as an i and its dot. Errs towards True.

    A match cannot end in the i if another character must follow it, as in "online".
    """
    found, flags = list(pieces(pattern.text)), pattern.compiled.flags
    kinds = [*(each.kind for each in found), None, None]
    if "boundary" in kinds or any(test(each) for test in _character_tests(pattern) for each in expanded[1:]):
        return True
    starts = [i for i, each in enumerate(found) if kinds[i] == "characters" and re.match(each.text, expanded, flags)]
    return any(kinds[i + 1] != "characters" or kinds[i + 2] == "repeat" for i in starts)


def _character_tests(pattern: Pattern) -> list[Callable[[str], Any]]:
    flags = pattern.compiled.flags
    return [re.compile(each.text, flags).fullmatch for each in pieces(pattern.text) if each.kind == "characters"]


@lru_cache(maxsize=512)
def _class_before(piece: Piece, flags: int, case: Case | None) -> str:
    table = {} if case is None else case_table(case)
    if piece.literal is not None:
        matches = re.compile(piece.text, flags).fullmatch
        candidates = [piece.literal, *(cased_characters() if table or flags & re.IGNORECASE else ())]
        return one_of_in_re2(each for each in candidates if matches(table.get(each, each)))
    after = members_of(piece.text, flags)
    members = after.copy()
    members[[ord(old) for old in table]] = [after[ord(new[0])] for new in table.values()]
    return class_in_re2(members)


@dataclass(frozen=True)
class _Template:
    """The texts that consist of `before`, then `middle` up to a change of case, then `after`."""

    middle: str
    before: str = ""
    after: str = ""
    case: Case | None = None
    #: The text was cut after the change of case, so `middle` may end with a part of what one character became.
    may_end_inside: bool = False


class NoPatternError(Exception):
    """These functions, in this order, have no pattern here. They must be computed."""


def preimage_pattern(functions: Sequence[Expr], key: str) -> str | None:
    """Fully matches the texts that become `key`, or is None if no text does. `functions` start with the outermost."""
    template: _Template | None = _Template(key)
    for function in functions:
        if template is not None:
            template = _UNDO[function.op](template, function)
    middle = None if template is None else _middle_in_re2(template)
    return None if template is None or middle is None else template.before + middle + template.after


def has_preimage(function: Expr) -> bool:
    return function.op in _UNDO


def _undo_case(template: _Template, function: Expr) -> _Template | None:
    """A character that becomes two would shift the position at which a later slice starts."""
    stripped = re.sub(r"\\x\{\w+\}", "", template.before + template.after)
    is_cut = template.after == _ANYTHING
    if template.case or "." in template.before or _has_letters(stripped) or (is_cut and template.middle[-1:] in "σς"):
        raise NoPatternError
    return replace(template, case=function.parameter, may_end_inside=is_cut)


def _has_letters(text: str) -> bool:
    return text.lower() != text.upper()


def _undo_strip(template: _Template, function: Expr) -> _Template | None:
    (characters, left, right), middle = function.parameter, template.middle
    is_open = template.after == _ANYTHING
    if template.before or (template.after and not is_open) or (template.case and _has_letters(characters)):
        raise NoPatternError
    if is_open and right and middle[-1] in characters:
        raise NoPatternError
    if middle and ((left and middle[0] in characters) or (right and middle[-1] in characters)):
        return None
    run = one_of_in_re2(characters) + "*"
    return replace(template, before=run * left, after=template.after or run * right)


def _undo_slice(template: _Template, function: Expr) -> _Template | None:
    (start, stop), middle = function.parameter, template.middle
    start = start or 0
    cases = [template.case, replace(template.case, method="lower")] if template.case else []
    if any(len(new) > 1 and new in middle for case in cases for new in _inverse(case)):
        raise NoPatternError  # the key does not tell how many characters it came from
    if template.before or template.after or (stop or 0) < 0 or max(abs(start), stop or 0) > 1000:
        raise NoPatternError
    if start < 0:
        if stop is not None:
            raise NoPatternError
        return None if len(middle) > -start else replace(template, before=_ANYTHING * (len(middle) == -start))
    if not middle:
        is_always_empty = stop is not None and stop <= start
        return replace(template, before=f".{{0,{start}}}" * bool(start), after=_ANYTHING * is_always_empty)
    if stop is not None and len(middle) > stop - start:
        return None
    is_cut = stop is not None and len(middle) == stop - start
    return replace(template, before=f".{{{start}}}" * bool(start), after=_ANYTHING * is_cut)


_UNDO = {"case": _undo_case, "strip": _undo_strip, "slice": _undo_slice}


def _middle_in_re2(template: _Template) -> str | None:
    """One character can become several, as ß becomes SS. Each run of overlapping such places is spelled in all ways."""
    text, case = template.middle, template.case
    if case is None:
        return "".join(map(one_of_in_re2, text))
    if case([text])[0] != text and case.method != "lower":
        return None

    def ways(start: int) -> list[tuple[int, str]]:
        """Where a character that becomes the text from `start` on would end, and the class of such characters."""
        is_inside_word = start > 0 and _has_letters(text[start - 1])
        own = replace(case, method="lower") if case.method == "title" and is_inside_word else case
        found = [(end, _origins(own, text, start, end)) for end in range(start + 1, min(start + 3, len(text)) + 1)]
        if template.may_end_inside:
            rest = text[start:]
            longer = [old for old, new in case_table(own).items() if new.startswith(rest) and new != rest]
            found.append((len(text), longer))
        return [(end, one_of_in_re2(characters)) for end, characters in found if characters]

    def spelled(start: int, stop: int) -> str:
        branches = [first + spelled(end, stop) for end, first in options[start]] if start < stop else [""]
        return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches)})"

    options = [ways(start) for start in range(len(text))]
    if not all(options):
        return None
    result, start, reach = "", 0, 0
    for position, each in enumerate(options):
        reach = max(reach, each[-1][0])
        if reach == position + 1:
            result, start = result + spelled(start, reach), reach
    return result


def _origins(case: Case, text: str, start: int, end: int) -> list[str]:
    """The characters that become `text[start:end]`. Python lowers Σ to ς at the end of a word, and else to σ."""  # noqa: RUF002
    part = text[start:end]
    found = [*_inverse(case).get(part, ()), *([part] if len(part) == 1 and part not in case_table(case) else [])]
    if part in "σς" and case.method == "lower":
        is_made_here = case([text[:start] + "Σ" + text[end:]])[0][start:end] == part
        return [each for each in found if each != "Σ"] + ["Σ"] * is_made_here
    return found


@cache
def _inverse(case: Case) -> dict[str, list[str]]:
    table = case_table(case)
    return group_by(table, table.__getitem__)
