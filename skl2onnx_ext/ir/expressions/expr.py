"""`Expr`, the functions that build one, and its evaluation in numpy."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ...utils.arrays import BOOL, F64, OBJECT, Array, DType, astype_quiet
from .operations import OPERATIONS


@dataclass(frozen=True, eq=False)
class Expr:
    """A value for each row. Equal expressions are the same object, so `is` compares them.

    `op` is one of `OPERATIONS`, or a leaf: "constant", "input" (its parameter is a `Column`), "variable" (of a
    `Formula`) or "refused" (its parameter says why this value must not be used).

    The operators need operands of one dtype, and give a Python number the dtype of the other operand.
    """

    op: str
    operands: tuple[Expr, ...]
    dtype: DType
    parameter: Any = None

    def __repr__(self) -> str:
        """Without the operands, because spelling out their shared parts can take exponential time."""
        return f"Expr({self.parameter if self.is_constant else self.op!r}, {self.dtype})"

    @property
    def is_constant(self) -> bool:
        return self.op == "constant"

    @property
    def is_text(self) -> bool:
        return self.dtype == OBJECT

    def apply(self, op: str, *others: Any, dtype: DType | None = None, parameter: Hashable = None) -> Expr:
        return node(op, [self, *map(self._like, others)], dtype or self.dtype, parameter)

    def cast(self, dtype: DType) -> Expr:
        if dtype == self.dtype:
            return self
        return ~self.equals(0) if dtype == BOOL else self.apply("cast", dtype=dtype)

    def equals(self, other: Any) -> Expr:
        other = self._like(other)
        if other is self and self.is_text:
            return TRUE
        if self.is_text and self.is_constant != other.is_constant:
            text, known = (other, self) if self.is_constant else (self, other)
            return is_in(text, [known.parameter])
        return self.apply("equal", other, dtype=BOOL)

    def is_nan(self) -> Expr:
        return self.apply("isnan", dtype=BOOL) if self.dtype.kind == "f" else FALSE

    def _like(self, other: Any) -> Expr:
        return other if isinstance(other, Expr) else constant(other, self.dtype)

    def __add__(self, other: Any) -> Expr:
        return self.apply("concat" if self.is_text else "add", other)

    def __sub__(self, other: Any) -> Expr:
        return self.apply("subtract", other)

    def __mul__(self, other: Any) -> Expr:
        return self.apply("multiply", other)

    def __truediv__(self, other: Any) -> Expr:
        return self.apply("divide", other)

    def __lt__(self, other: Any) -> Expr:
        return self.apply("less", other, dtype=BOOL)

    def __le__(self, other: Any) -> Expr:
        return self.apply("less_equal", other, dtype=BOOL)

    def __gt__(self, other: Any) -> Expr:
        return self._like(other) < self

    def __ge__(self, other: Any) -> Expr:
        return self._like(other) <= self

    def __and__(self, other: Expr) -> Expr:
        if FALSE in (self, other):
            return FALSE
        return other if self in (TRUE, other) else self if other is TRUE else self.apply("logical_and", other)

    def __or__(self, other: Expr) -> Expr:
        if TRUE in (self, other):
            return TRUE
        return other if self in (FALSE, other) else self if other is FALSE else self.apply("logical_or", other)

    def __invert__(self) -> Expr:
        return self.operands[0] if self.op == "logical_not" else self.apply("logical_not")


_EXISTING: WeakValueDictionary[Hashable, Expr] = WeakValueDictionary()


def node(op: str, operands: Sequence[Expr], dtype: DType, parameter: Hashable = None) -> Expr:
    """An operation on constants is computed at once."""
    if operands and op != "call" and all(each.is_constant for each in operands):
        with np.errstate(all="ignore"):
            return constant(OPERATIONS[op].function(dtype, parameter, *map(_as_array, operands))[0], dtype)
    key = op, tuple(operands), dtype, repr(parameter) if op == "constant" else parameter
    return _EXISTING.setdefault(key, Expr(op, tuple(operands), dtype, parameter))


def constant(value: Any, dtype: DType) -> Expr:
    return node("constant", (), dtype, str(value) if dtype == OBJECT else astype_quiet(value, dtype).item())


TRUE, FALSE, NAN = constant(True, BOOL), constant(False, BOOL), constant(math.nan, F64)
EMPTY = constant("", OBJECT)


def where(condition: Expr, yes: Any, no: Any) -> Expr:
    like = yes if isinstance(yes, Expr) else no
    yes, no = (each if isinstance(each, Expr) else constant(each, like.dtype) for each in (yes, no))
    if condition.is_constant or yes is no:
        return no if condition is FALSE else yes
    if condition.op == "logical_not":
        return where(~condition, no, yes)
    if yes.dtype == BOOL:
        return (condition | no) if yes is TRUE else (condition & yes) | (~condition & no)
    return node("where", [condition, yes, no], yes.dtype)


def lookup(x: Expr, table: Mapping[Any, Any], default: Any, dtype: DType) -> Expr:
    """`table.get(x, default)`. No key is NaN."""
    *values, default = (
        each if each == each else math.nan for each in np.array([*table.values(), default], dtype).tolist()
    )
    kept = {key: value for key, value in zip(table, values, strict=True) if value is not default and value != default}
    if not kept:
        return constant(default, dtype)
    return node("lookup", [x], dtype, (tuple(kept), tuple(kept.values()), default))


def is_in(x: Expr, keys: Iterable[Any]) -> Expr:
    return lookup(x, dict.fromkeys(keys, True), False, BOOL)


def in_order(roots: Iterable[Expr], known: Container[Expr] = ()) -> list[Expr]:
    """Each expression once, after its operands. It stops at the `known` ones, and leaves them out."""
    done: dict[Expr, None] = {}
    waiting = [(each, False) for each in reversed(list(roots))]
    while waiting:
        current, is_ready = waiting.pop()
        if is_ready:
            done[current] = None
        elif current not in done and current not in known:
            waiting += [(current, True), *((each, False) for each in reversed(current.operands))]
    return list(done)


def inputs_of(roots: Iterable[Expr]) -> list[Expr]:
    return [each for each in in_order(roots) if each.op == "input"]


def substitute(roots: Sequence[Expr], replacements: Mapping[Expr, Expr]) -> list[Expr]:
    new = dict(replacements)
    for each in in_order(roots, new):
        operands = [new[operand] for operand in each.operands]
        new[each] = node(each.op, operands, each.dtype, each.parameter) if operands else each
    return [new[each] for each in roots]


def evaluator(roots: Sequence[Expr], leaves: Iterable[Expr]) -> Callable[[Sequence[Array]], list[Array]]:
    """A function from the values of `leaves`, as vectors of one length, to those of `roots`."""
    given = list(leaves)
    order = in_order(roots, set(given))
    constants = {each: _as_array(each) for each in order if each.is_constant}
    computed = [each for each in order if not each.is_constant]
    # numpy broadcasts the other constants itself, and far faster.
    called_with = (operand for each in computed if each.op == "call" for operand in each.operands)
    full_length = constants.keys() & {*roots, *called_with}

    def compute(arrays: Sequence[Array]) -> list[Array]:
        values: dict[Expr, Any] = {**constants, **dict(zip(given, arrays, strict=True))}
        for each in full_length:
            values[each] = np.broadcast_to(values[each], len(arrays[0]))
        with np.errstate(all="ignore"):
            for each in computed:
                if each.op == "refused":
                    values[each] = np.zeros(len(arrays[0]), each.dtype)
                else:
                    operands = map(values.__getitem__, each.operands)
                    values[each] = OPERATIONS[each.op].function(each.dtype, each.parameter, *operands)
        return [values[each] for each in roots]

    return compute


def evaluate(roots: Sequence[Expr], leaves: Mapping[Expr, Array]) -> list[Array]:
    """
    >>> x = node("variable", (), F64)
    >>> evaluate([where(x < 0, 0, x * 2)], {x: np.array([-1.0, 3.0])})
    [array([0., 6.])]
    """
    return evaluator(roots, leaves)(list(leaves.values()))


def _as_array(known: Expr) -> Array:
    return np.array([known.parameter], known.dtype)
