"""Joins expressions of the same shape into one expression of matrices, so that they can share their nodes.

For example, `(a - 1) / s` and `(b - 2) / s` become `(stack(a, b) - stack(1, 2)) / s`. The operation "stack" puts its
operands side by side. It exists only to be emitted, and has no entry in `OPERATIONS`.
"""

from collections.abc import Hashable, Sequence

from .expr import Expr, in_order, node

#: The expressions that become the columns of one matrix.
Group = tuple[Expr, ...]


def shapes_of(roots: Sequence[Expr]) -> list[Expr]:
    """Each expression with placeholders for its inputs, its constants, and the numbers that it computes from text."""
    shapes: dict[Expr, Expr] = {}
    for each in in_order(roots):
        if _works_on_matrices(each):
            operands = [shapes[operand] for operand in each.operands]
            shapes[each] = node(each.op, operands, each.dtype, (each.parameter, _fixed_constants(each)))
        else:
            is_plain_input = each.op == "input" and not each.parameter.ops
            shapes[each] = node("placeholder", (), each.dtype, (each.op, is_plain_input))
    return [shapes[each] for each in roots]


def stack(roots: Group) -> dict[Group, Expr]:
    """The joint expression of `roots`, which have one shape, and of each group of their operands, innermost first.

    A group that repeats one expression is that expression, and broadcasts.

    >>> from skl2onnx_ext.utils.arrays import F64
    >>> x = node("variable", (), F64)
    >>> joint = stack((x - 1, x - 2))[x - 1, x - 2]
    >>> joint.op, [each.op for each in joint.operands]
    ('subtract', ['variable', 'stack'])
    """
    joint: dict[Group, Expr] = {}
    waiting = [roots]
    while waiting:
        group = waiting[-1]
        first = group[0]
        if len(set(group)) == 1:
            joint[group] = first
        elif not _works_on_matrices(first):
            joint.setdefault(group, Expr("stack", group, first.dtype))
        elif group not in joint:
            operands = list(zip(*(each.operands for each in group), strict=True))
            if missing := [each for each in operands if each not in joint]:
                waiting += missing
                continue
            joint[group] = node(first.op, [joint[each] for each in operands], first.dtype, first.parameter)
        waiting.pop()
    return joint


def _works_on_matrices(expr: Expr) -> bool:
    has_text = any(each.is_text for each in (expr, *expr.operands))
    return bool(expr.operands) and not has_text and expr.op != "nth_smallest"


def _fixed_constants(expr: Expr) -> Hashable:
    """The constants that decide how it is computed: the period of a cyclic encoding, and a whole exponent."""
    if expr.op in ("sin", "cos"):
        return tuple(each for each in in_order([expr]) if each.is_constant)
    last = expr.operands[-1]
    return last if expr.op == "power" and last.is_constant and last.parameter % 1 == 0 else None
