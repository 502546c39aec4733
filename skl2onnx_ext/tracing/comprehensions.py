"""Tells from the bytecode what kind of loop draws from an iterator."""

import dis
from types import FrameType


def comprehension_at(frame: FrameType) -> list[str]:
    """The operations in the body of the list comprehension that asks for its next item. Empty for any other code."""
    instructions = list(dis.get_instructions(frame.f_code))
    loop = [each for each in instructions if each.offset <= frame.f_lasti and each.opname == "FOR_ITER"][-1:]
    if not loop or any(loop[0].offset < each.offset <= frame.f_lasti for each in instructions):
        return []
    body = [each.opname for each in instructions if loop[0].offset < each.offset < loop[0].argval]
    return body if "LIST_APPEND" in body and "FOR_ITER" not in body else []
