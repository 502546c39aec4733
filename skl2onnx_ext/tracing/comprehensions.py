"""Tells from the bytecode what kind of loop a frame is running."""

import dis
from types import FrameType


def comprehension_at(frame: FrameType) -> list[str]:
    """The operations in the body of the list comprehension that asks for its next item. Empty for any other code."""
    offset, body = _innermost_loop(frame)
    return body if "LIST_APPEND" in body and "FOR_ITER" not in body and frame.f_lasti == offset else []


def is_at_filter(frame: FrameType) -> bool:
    """Whether it is in a list comprehension whose only branches are its `if` clauses."""
    body = _innermost_loop(frame)[1]
    chooses = any(each in ("JUMP_FORWARD", "COPY") or each.endswith("OR_POP") for each in body)
    return body.count("LIST_APPEND") == 1 and not chooses


def starts_for_statement(frame: FrameType) -> bool:
    """Whether it asks for the iterator of a `for` statement, and not of a comprehension or a call."""
    later = [each for each in dis.get_instructions(frame.f_code) if each.offset >= frame.f_lasti]
    names = [each.opname for each in later if each.opname != "EXTENDED_ARG"]
    return names[:2] == ["GET_ITER", "FOR_ITER"]


def _innermost_loop(frame: FrameType) -> tuple[int, list[str]]:
    instructions = list(dis.get_instructions(frame.f_code))
    loops = [each for each in instructions if each.opname == "FOR_ITER" and each.offset <= frame.f_lasti < each.argval]
    if not loops:
        return -1, []
    return loops[-1].offset, [each.opname for each in instructions if loops[-1].offset < each.offset < loops[-1].argval]
