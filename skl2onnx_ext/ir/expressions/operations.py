"""Every operation of an expression: its meaning as a numpy function, and what folding needs to know about it.

The operands of an arithmetic operation or a comparison have one dtype. Text is an object array of strings, and is never
missing: the tracer keeps a separate mask for that.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ...utils.arrays import F64, OBJECT, Array, DType, astype_quiet
from ..column_ops import Cast
from .text import NUMBER


@dataclass(frozen=True)
class Operation:
    #: Takes the dtype of the result, the parameter, and an array for each operand.
    function: Callable[..., Array]
    #: If it is piecewise monotone in each operand: the operand values at which it may turn, jump or become NaN.
    breakpoints: Sequence[float] | None = None
    is_correctly_rounded: bool = True
    #: Whether a rounding error in an operand can make the result jump.
    has_jumps: bool = False


def _ufunc(function: Callable[..., Array], breakpoints: Sequence[float] | None, **traits: bool) -> Operation:
    return Operation(lambda dtype, parameter, *operands: function(*operands), breakpoints, **traits)


def _rounded(function: Callable[..., Array], *breakpoints: float) -> Operation:
    """A function that is not correctly rounded, and so is monotone only up to its last bits."""
    return _ufunc(function, breakpoints, is_correctly_rounded=False)


def _cast(dtype: DType, parameter: Any, x: Array) -> Array:
    """A float stops at the limits of a wide integer type, which keeps that monotone. Integers wrap around."""
    if x.dtype.kind == "f" and dtype.kind in "iu" and dtype.itemsize >= 4:
        return Cast(dtype)(x.astype(F64))
    return astype_quiet(x, dtype)


def _lookup(dtype: DType, parameter: Any, x: Array) -> Array:
    keys, values, default = parameter
    table = dict(zip(keys, values, strict=True))
    return np.array([table.get(each, default) for each in x.tolist()], dtype)


def _count_below(dtype: DType, cuts: Any, x: Array) -> Array:
    """How many of the sorted cuts lie below the value. None does for NaN."""
    return np.where(x == x, np.searchsorted(np.array(cuts, x.dtype), x), 0)


def _nth_smallest(dtype: DType, position: int, *values: Array) -> Array:
    matrix = np.column_stack(np.broadcast_arrays(*values))
    return np.asarray(np.partition(np.where(matrix == matrix, matrix, np.inf), position)[:, position], dtype)


def _slice_at(dtype: DType, parameter: Any, *operands: Array) -> Array:
    return np.array([text[start:stop] for text, start, stop in np.broadcast(*operands)], OBJECT)


def _on_text(function: Callable[..., Any]) -> Operation:
    """`function` takes the parameter and one string."""
    return Operation(lambda dtype, parameter, texts: np.array([function(parameter, each) for each in texts], dtype))


def _strip(parameter: tuple[str, bool, bool], text: str) -> str:
    characters, left, right = parameter
    text = text.lstrip(characters) if left else text
    return text.rstrip(characters) if right else text


def _part(parameter: tuple[str | None, int, int], text: str) -> str:
    separator, max_splits, index = parameter
    parts = text.split(separator, max_splits)
    return parts[index] if -len(parts) <= index < len(parts) else ""


def _fixed_point(dtype: DType, parameter: tuple[int | None, str], x: Array) -> Array:
    decimals, separator = parameter
    specification = separator if decimals is None else f"{separator}.{decimals}f"
    return np.array([format(each, specification) for each in x.tolist()], OBJECT)


def _first(matches: Iterable[re.Match[str]]) -> str:
    return next((each[0] for each in matches), "")


#: On integers, these wrap around where they overflow.
WRAPPING_OPERATIONS = ("add", "subtract", "multiply", "negative", "absolute", "square", "power")

OPERATIONS: dict[str, Operation] = {
    # Choices
    "where": _ufunc(np.where, ()),
    "lookup": Operation(_lookup, (), has_jumps=True),
    **{each.__name__: _ufunc(each, (), has_jumps=True) for each in (np.less, np.less_equal, np.equal)},
    **{each.__name__: _ufunc(each, ()) for each in (np.logical_and, np.logical_or, np.logical_not)},
    # Whether any row of the batch meets a condition. A row alone does if it meets it itself.
    "in_batch": _ufunc(np.copy, ()),
    # Its first operand. That is not Python's value where the second holds, and the parameter says why.
    "limited": _ufunc(lambda value, condition: np.broadcast_arrays(value, condition)[0], None),
    "count_below": Operation(_count_below, (), has_jumps=True),
    "isnan": _ufunc(np.isnan, (0,)),
    # Numbers
    "cast": Operation(_cast, ()),
    # Its parameter holds the bounds. One Clip node is several times as fast as the two choices that say the same.
    "clip": Operation(lambda dtype, bounds, x: np.clip(x, *bounds).astype(dtype, copy=False), ()),
    "sqrt": _ufunc(np.sqrt, (0,)),
    **{each.__name__: _rounded(each) for each in (np.exp, np.expm1, np.exp2, np.cbrt, special.expit)},
    **{each.__name__: _rounded(each) for each in (np.tanh, np.sinh, np.arcsinh, np.arctan)},
    **{each.__name__: _rounded(each, 0) for each in (np.log, np.log2, np.log10, np.cosh, special.boxcox)},
    **{each.__name__: _rounded(each, -1) for each in (np.log1p, special.boxcox1p)},
    **{each.__name__: _rounded(each, -1, 1) for each in (np.arcsin, np.arccos, np.arctanh)},
    "logit": _rounded(special.logit, 0, 1),
    **{each.__name__: _ufunc(each, (), has_jumps=True) for each in (np.sign, np.floor, np.ceil, np.trunc, np.rint)},
    **{each.__name__: _ufunc(each, ()) for each in (np.add, np.subtract, np.multiply, np.negative)},
    **{each.__name__: _ufunc(each, (0,)) for each in (np.square, np.absolute)},
    "divide": _ufunc(np.true_divide, ()),
    "power": _rounded(np.power, 0),
    "floor_divide": _ufunc(np.floor_divide, (), has_jumps=True),
    **{each.__name__: _ufunc(each, None, has_jumps=True) for each in (np.remainder, np.fmod)},
    **{each.__name__: _ufunc(each, None) for each in (np.bitwise_and, np.bitwise_or, np.bitwise_xor)},
    **{each.__name__: _ufunc(each, None) for each in (np.sin, np.cos, np.tan, np.arctan2, np.hypot)},
    # Among its operands, with NaN as infinity. The parameter counts from 0.
    "nth_smallest": Operation(_nth_smallest),
    # Text
    "concat": _ufunc(np.add, None),
    "case": Operation(lambda dtype, case, texts: case(texts)),
    "strip": _on_text(_strip),
    "slice": _on_text(lambda bounds, text: text[bounds[0] : bounds[1]]),
    "slice_at": Operation(_slice_at, has_jumps=True),
    "length": _on_text(lambda parameter, text: len(text)),
    "part": _on_text(_part),
    "count_parts": _on_text(lambda parameter, text: len(text.split(*parameter))),
    "replace": _on_text(lambda pair, text: text.replace(*pair)),
    "matches": _on_text(lambda pattern, text: pattern.compiled.search(text) is not None),
    "first_match": _on_text(lambda pattern, text: _first(pattern.compiled.finditer(text))),
    "count_matches": _on_text(lambda pattern, text: sum(1 for _ in pattern.compiled.finditer(text))),
    "replace_matches": _on_text(lambda pair, text: pair[0].compiled.sub(lambda match: pair[1], text)),
    "to_number": _on_text(lambda is_checked, text: float(text) if re.fullmatch(NUMBER, text) else np.nan),
    "to_text": Operation(lambda dtype, parameter, x: np.array([str(each) for each in x], OBJECT), has_jumps=True),
    # Of a number that is not negative. The parameter holds the decimals, or None, and the separator of thousands.
    "fixed_point": Operation(_fixed_point, has_jumps=True),
    # Its second operand, which is a function of the first, a text. The parameter names that for the accelerator.
    "method": Operation(lambda dtype, parameter, texts, result: result),
    # An estimator that the code calls. Its parameter gives a list of columns, and "result" takes one of them.
    "call": Operation(lambda dtype, call, *operands: call(operands)),
    "result": Operation(lambda dtype, position, columns: columns[position]),
}
