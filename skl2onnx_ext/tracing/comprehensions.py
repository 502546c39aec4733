"""Tells from the bytecode what kind of loop a frame is running."""

import dis
from types import FrameType


def draws_for_list(frame: FrameType) -> bool:
    """Whether it is a list comprehension that asks for its next item."""
    body = _innermost_loop(frame)
    names = [each.opname for each in body]
    return "LIST_APPEND" in names and "FOR_ITER" not in names and frame.f_lasti < body[0].offset


def is_at_filter(frame: FrameType) -> bool:
    """Whether it is in a list comprehension whose only branches are its `if` clauses."""
    names = [each.opname for each in _innermost_loop(frame)]
    chooses = any(each in ("JUMP_FORWARD", "COPY") or each.endswith("OR_POP") for each in names)
    return names.count("LIST_APPEND") == 1 and not chooses


def starts_for_statement(frame: FrameType) -> bool:
    """Whether it asks for the iterator of a `for` statement, and not of a comprehension or a call."""
    later = [each for each in dis.get_instructions(frame.f_code) if each.offset >= frame.f_lasti]
    names = [each.opname for each in later if each.opname != "EXTENDED_ARG"]
    return names[:2] == ["GET_ITER", "FOR_ITER"]


def _innermost_loop(frame: FrameType) -> list[dis.Instruction]:
    """Its body."""
    instructions = list(dis.get_instructions(frame.f_code))
    loops = [each for each in instructions if each.opname == "FOR_ITER" and each.offset <= frame.f_lasti < each.argval]
    return [each for each in instructions if loops and loops[-1].offset < each.offset < loops[-1].argval]
