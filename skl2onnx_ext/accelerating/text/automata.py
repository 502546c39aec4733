"""A pattern as the table of a deterministic automaton, by the subset construction.

A position is a character class or an assertion in the pattern. A state is the set of positions that may come next, held
as the bits of an integer, and the kind of the character before. Characters that no class tells apart share a column.
"""

from collections.abc import Iterator
from functools import cache, lru_cache, reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from .patterns import ANY_CHARACTER, Assertion, Characters, Choice, NotNativeError, Repeat, Tree, parse

#: They bound the time that loading takes.
_MAX_POSITIONS, _MAX_TRANSITIONS = 3000, 100_000
_WORD = Characters.in_ranges((ord(low), ord(high)) for low, high in ("09", "AZ", "__", "az"))
#: What lies on one side of a place in the text.
_EDGE, _IN_WORD, _OTHER = range(3)
#: The bit of the position that ends the pattern.
_ACCEPT = 1
_ACCEPTS_INSIDE, _ACCEPTS_AT_END = 1, 2
_REJECTING, _ACCEPTING, _START = range(3)


class Automaton(NamedTuple):
    """In the order of a step's parameters."""

    cuts: tuple[int, ...]
    classes: tuple[int, ...]
    accepts: tuple[int, ...]
    transitions: tuple[int, ...]
    inner_start: int


class _Positions:
    def __init__(self, tree: Tree) -> None:
        #: For each position, those that may come after it.
        self.followers = [0]
        self.of_class: dict[Characters, int] = {}
        #: The one named "" always holds. It closes a loop.
        self.of_assertion = dict.fromkeys(["", "A", "z", "b", "B"], 0)
        #: Those of a `.*` that ends the pattern.
        self.accepting_all = 0
        self.first = self._add(tree, _ACCEPT)
        self.after = cache(self._after)

    def _add(self, tree: Tree, following: int) -> int:
        """Returns the positions with which it may start."""
        if isinstance(tree, Choice):
            starts = (
                reduce(lambda rest, item: self._add(item, rest), each[::-1], following) for each in tree.sequences
            )
            return reduce(or_, starts)
        if isinstance(tree, Repeat):
            return self._add_repeat(tree, following)
        if len(self.followers) > _MAX_POSITIONS:
            raise NotNativeError
        bit = 1 << len(self.followers)
        self.followers.append(following)
        if isinstance(tree, Assertion):
            self.of_assertion[tree.letter] |= bit
        else:
            self.of_class[tree] = self.of_class.get(tree, 0) | bit
        return bit

    def _add_repeat(self, repeat: Repeat, following: int) -> int:
        first = following
        if repeat.most is None:
            first = self._add(Assertion(""), following)
            self.followers[first.bit_length() - 1] |= self._add(repeat.item, first)
            self.accepting_all |= first if repeat.item == ANY_CHARACTER and following & _ACCEPT else 0
        for i in reversed(range(max(repeat.least, repeat.most or 0))):
            before, first = first, self._add(repeat.item, first) | (following if i >= repeat.least else 0)
            if first == before:  # the item is empty
                break
        return first

    def _after(self, positions: int) -> int:
        return reduce(or_, (self.followers[i] for i in _bits(positions)), 0)

    def past_assertions(self, positions: int, before: int, after: int) -> int:
        """With all that follow the assertions which hold between two such characters."""
        masks, is_boundary = self.of_assertion, (before == _IN_WORD) != (after == _IN_WORD)
        holding = masks[""] | masks["b" if is_boundary else "B"]
        holding |= masks["A"] * (before == _EDGE) | masks["z"] * (after == _EDGE)
        while (reached := positions | self.after(positions & holding)) != positions:
            positions = reached
        return positions


def _bits(mask: int) -> Iterator[int]:
    while mask:
        yield (position := mask.bit_length() - 1)
        mask ^= 1 << position


def for_full_match(pattern: str) -> Automaton:
    return _automaton(pattern, is_search=False)


def for_search(pattern: str) -> Automaton:
    r"""A search knows only whether it starts at the start of the text, so it takes no `\b`, nor an empty match."""
    automaton = _automaton(pattern, is_search=True)
    if automaton.accepts[_START] or automaton.accepts[automaton.inner_start]:
        raise NotNativeError
    return automaton


@lru_cache(maxsize=64)
def _automaton(pattern: str, is_search: bool) -> Automaton:
    positions = _Positions(parse(pattern))
    has_boundaries = bool(positions.of_assertion["b"] | positions.of_assertion["B"])
    if has_boundaries and is_search:
        raise NotNativeError
    cuts, classes, columns = _columns([_WORD if has_boundaries else Characters(()), *positions.of_class])
    masks, kinds = [0, *positions.of_class.values()], [_IN_WORD if 0 in each else _OTHER for each in columns]
    states = [(positions.first, _EDGE)]
    numbers = {states[0]: _START}

    def number_of(pending: int, before: int) -> int:
        if not pending or pending & positions.accepting_all:
            return _ACCEPTING if pending else _REJECTING
        if (state := (pending, before)) not in numbers:
            numbers[state] = _START + len(states)
            states.append(state)
        return numbers[state]

    inner_start = number_of(positions.first, _OTHER) if is_search else _REJECTING
    accepts = [0, _ACCEPTS_INSIDE | _ACCEPTS_AT_END]
    transitions = [_REJECTING] * len(columns) + [_ACCEPTING] * len(columns)
    for pending, before in states:
        if len(states) * len(columns) > _MAX_TRANSITIONS:
            raise NotNativeError
        live = {after: positions.past_assertions(pending, before, after) for after in (_EDGE, _OTHER, *{*kinds})}
        accepts.append((live[_OTHER] & _ACCEPT) * _ACCEPTS_INSIDE | (live[_EDGE] & _ACCEPT) * _ACCEPTS_AT_END)
        for members, kind in zip(columns, kinds, strict=True):
            reached = 0
            for each in members:
                reached |= positions.after(live[kind] & masks[each])
            transitions.append(number_of(reached, kind))
    return Automaton(cuts, classes, tuple(accepts), tuple(transitions), inner_start)


def _columns(classes: list[Characters]) -> tuple[tuple[int, ...], tuple[int, ...], list[list[int]]]:
    """The code points that cut Unicode into ranges, the column of each range, and the classes that hold each column."""
    cuts = sorted({edge for each in classes for edge in each.edges} - {0})
    is_member = np.array([np.searchsorted(each.edges, [0, *cuts], side="right") % 2 for each in classes], bool)
    columns, found = np.unique(is_member.T, axis=0, return_inverse=True)
    return tuple(cuts), tuple(found.ravel().tolist()), [np.flatnonzero(each).tolist() for each in columns]
