"""Python's format specifications, as in `f"{price:,.2f}"`, for one cell."""

import re

from ..ir.conditions import is_infinite
from ..ir.expressions.expr import EMPTY, FALSE, Expr, constant, lookup, where
from ..utils.arrays import BOOL, F64, I64, OBJECT
from .cells import Cell, concat, number, to_text
from .session import refused_value, unreadable_if_used

_SPECIFICATION = re.compile(
    r"(?:(?P<fill>.)?(?P<align>[<>=^]))?(?P<sign>[-+ ])?(?P<zero>0)?(?P<width>\d+)?(?P<separator>[,_])?"
    r"(?:\.(?P<precision>\d+))?(?P<kind>[sdf%])?",
    re.DOTALL,
)
#: Beyond it, a fraction's digits are no longer a whole number that a double holds.
_MAX_DECIMALS = 15


def formatted(cell: Cell, specification: str) -> Expr:
    """As `format(value, specification)`. Any float is spelled as a double."""
    if cell.types and not cell.alternative and not cell.is_text and not specification.endswith(("f", "%")):
        whole, other = (formatted(number(cell.expr.cast(each)), specification) for each in (I64, F64))
        return where(cell.types[1], whole, other)
    cell = number(cell.expr.cast(F64)) if cell.number_dtype.kind == "f" else cell
    if not specification:
        return to_text(cell).expr
    fields = _SPECIFICATION.fullmatch(specification)
    if fields is None or not _is_known(cell, fields):
        problem = f"a value is formatted with {specification!r}"
        return refused_value(OBJECT, problem, "Use the type `f`, `%` or `d`, as in `,.2f`.")
    if cell.is_text:
        sign, body = EMPTY, cell.expr
        body = body.apply("slice", parameter=(None, int(fields["precision"]))) if fields["precision"] else body
    else:
        sign, body = _sign_and_digits(cell, fields)
    align = fields["align"] or ("<" if cell.is_text else "=" if fields["zero"] else ">")
    return padded(sign, body, int(fields["width"] or 0), fields["fill"] or fields["zero"] or " ", align)


def _is_known(cell: Cell, fields: re.Match[str]) -> bool:
    if cell.is_text:
        return fields["kind"] in (None, "s")
    if fields["separator"] and "0" in (fields["zero"], fields["fill"]):  # the zeros would be grouped too
        return False
    if fields["kind"] in ("f", "%"):
        return int(fields["precision"] or 0) <= _MAX_DECIMALS
    is_float = cell.number_dtype.kind == "f"
    return not (fields["precision"] or fields["kind"] == "s" or (is_float and fields["kind"]))


def _sign_and_digits(cell: Cell, fields: re.Match[str]) -> tuple[Expr, Expr]:
    kind, separator = fields["kind"], fields["separator"] or ""
    is_whole = kind not in ("f", "%") and cell.number_dtype.kind != "f"
    x = cell.expr.cast(I64 if is_whole else F64)
    x = x * 100 if kind == "%" else x
    size = x.apply("absolute")
    if kind in ("f", "%") or separator:
        decimals = int(fields["precision"] or 6) if kind in ("f", "%") else None
        digits = size.apply("fixed_point", dtype=OBJECT, parameter=(decimals, separator))
    else:
        digits = size.apply("to_text", dtype=OBJECT)
    if kind in ("f", "%") or cell.number_dtype == I64:
        is_huge = size < 0 if is_whole else (size >= 2.0**63) & ~is_infinite(x)
        digits = unreadable_if_used(digits, is_huge, "a number is too large to be formatted")
    if is_whole:
        digits = unreadable_if_used(digits, cell.is_missing, "a missing value is formatted as an integer")
    is_negative = FALSE if cell.number_dtype == BOOL else x < 0 if is_whole else x + constant(1, F64) / x < 0
    sign = where(is_negative, constant("-", OBJECT), (fields["sign"] or "").strip("-"))
    return sign, digits + "%" if kind == "%" else digits


def padded(sign: Expr, body: Expr, width: int, fill: str, align: str) -> Expr:
    text = concat(sign, body)
    length = text.apply("length", dtype=I64)

    def padding(share: float, rounds_up: bool = False) -> Expr:
        return lookup(length, {n: fill * int((width - n + rounds_up) * share) for n in range(width)}, "", OBJECT)

    if align == "=":
        return concat(concat(sign, padding(1)), body)
    before, after = {"<": (0, 1), ">": (1, 0), "^": (0.5, 0.5)}[align]
    return concat(concat(padding(before), text), padding(after, rounds_up=align == "^"))
