"""Finds the rows of a batch that Python accepts, where it raises for the batch as a whole."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from ..utils.arrays import Array

Answer = TypeVar("Answer")


def accepted_parts(
    rows: Array, call: Callable[[Array], Answer | None], halve: Callable[[Array], list[Array]], max_calls: int
) -> Iterator[tuple[Array, Answer]]:
    """The positions in each part for which `call` has an answer, with that answer.

    A part without one is halved, breadth first, until about `max_calls` calls are made. The rest counts as rejected.
    """
    waiting = [rows] if len(rows) else []
    for part in waiting:
        if (answer := call(part)) is not None:
            yield part, answer
        elif len(part) > 1 and len(waiting) < max_calls:
            waiting += halve(part)
