"""Emits the nodes of expressions. A value has a column for each expression that it stands for, or is a constant.

Integers of every width are computed in int64, and float16 in float32. Each result is then cast to its own dtype and
back, which wraps or rounds it as numpy does.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ....errors import OptionError
from ....ir.column_ops import Lookup
from ....ir.expressions.expr import Expr, evaluate, in_order
from ....ir.expressions.stacking import Group, stack
from ....ir.expressions.text import case_table
from ....ir.table import Table
from ....onnx_utils.builder import Graph, Value
from ....onnx_utils.control_flow import emit_smallest
from ....passes.folding.piecewise import PiecewiseConstant, tabulate, to_piecewise
from ....utils.arrays import BOOL, F32, F64, I64, OBJECT, Array, DType, astype_quiet
from ....utils.regex import class_in_re2, members_of
from ..gather import emit_sources
from ..lookups import emit_lookups
from . import strings
from .codes import emit_codes
from .division import emit_divmod
from .functions import FLOAT_FUNCTIONS, emit_accurate_log, emit_sign_bit
from .number_text import emit_fixed, emit_shortest
from .patterns import in_re2, may_match_part_of, search_in_re2, tells_sigmas_apart

_OPERATORS = {
    **{"add": "Add", "subtract": "Sub", "multiply": "Mul", "negative": "Neg", "absolute": "Abs", "sign": "Sign"},
    **{"less": "Less", "less_equal": "LessOrEqual", "equal": "Equal", "isnan": "IsNaN"},
    **{"logical_and": "And", "logical_or": "Or", "logical_not": "Not"},
    **{"bitwise_and": "BitwiseAnd", "bitwise_or": "BitwiseOr", "bitwise_xor": "BitwiseXor"},
}
_EXACT_FUNCTIONS = ("floor", "ceil", "trunc", "rint", "square")
_LOGS = ("log", "log1p", "log2", "log10")
_POWERS = ("exp", "expm1", "exp2", "power", "cbrt")
_SCALINGS = ("negative", "add", "subtract", "multiply", "divide", "cast")
_MAX_CYCLE_TABLE, _N_WHOLE_NUMBERS = 1600, 2048
#: With a margin, for encodings such as `hour / 23`.
_TURN = 2.2 * math.pi


@dataclass(eq=False)
class Emitter:
    """It remembers its values, so it must not be carried into or out of a subgraph."""

    graph: Graph
    #: The dtype in which float64 is computed.
    widest: DType
    #: Gives the values of some "input" expressions of one shape, or of a "variable", in a dtype.
    emit_leaves: Callable[[Sequence[Expr], DType], Value]
    #: `emit_codes` for a leaf.
    emit_leaf_codes: Callable[[Expr, Sequence[str]], Value]
    _values: dict[Expr, Value] = field(default_factory=dict)

    def working_dtype(self, dtype: DType) -> DType:
        return I64 if dtype.kind in "iu" else self.widest if dtype == F64 else F32 if dtype.kind == "f" else dtype

    def emit(self, expr: Expr) -> Value:
        """Text is computed only where its characters are needed. A lookup or a test can often do without them."""
        for each in in_order([expr], self._values):
            if each is expr or not each.is_text:
                self._values[each] = self._emit_node(each)
        return self._values[expr]

    def emit_stack(self, exprs: Group) -> Value:
        """Expressions of one shape, side by side.

        A part that is also needed alone, as `z[i]` is for the sum in `z / z.sum()`, is taken from its matrix.
        """
        joint = stack(exprs)
        needed_alone = set(in_order([joint[exprs]]))
        for group, expr in joint.items():
            if expr is group[0]:
                continue
            matrix = self._values[expr] = self._emit_stacked(group) if expr.op == "stack" else self.emit(expr)
            for i, each in enumerate(group):
                if expr.op != "stack" and each in needed_alone:
                    self._values.setdefault(each, matrix.take([i]))
        return self.emit(joint[exprs])

    def _emit_stacked(self, parts: Group) -> Value:
        dtype = self.working_dtype(parts[0].dtype)
        if parts[0].is_constant:
            return self.graph.constant([each.parameter for each in parts], dtype)
        if parts[0].operands:
            return self.graph.concat([self.emit(each) for each in parts])
        return self.emit_leaves(parts, dtype)

    def emit_lookup(self, x: Expr, keys: Sequence[Any], values: Sequence[Any], default: Any, dtype: DType) -> Value:
        if x.is_text:
            codes = emit_codes(self, x, keys)
        elif len(keys) == 1:
            codes = self.emit(x.equals(keys[0])).cast(I64)
        else:
            column = Table.from_tensor(self.emit(x), "key").columns[0]
            positions = Lookup({key: code for code, key in enumerate(keys, 1)}, 0, 0)
            codes = _emit_piecewise(self.emit(x), to_piecewise([tabulate(column.then(positions, F64))])[0])
        if dtype == BOOL:
            return codes.equal(0) if default else codes > 0
        return codes.gather_from(np.array([default, *values], dtype), self.working_dtype(dtype))

    def _emit_node(self, expr: Expr) -> Value:
        dtype = self.working_dtype(expr.dtype)
        if expr.is_constant:
            return self.graph.constant(expr.parameter, dtype)
        if not expr.operands:
            return self.emit_leaves([expr], dtype)
        if expr.op == "lookup":
            keys, values, default = expr.parameter
            return self.emit_lookup(expr.operands[0], keys, values, default, expr.dtype)
        if expr.op == "matches":
            return self._emit_matches(expr)
        operands = [self.emit(each) for each in expr.operands]
        if expr.op == "limited":
            return operands[0]
        if expr.op == "nth_smallest":
            return self._emit_sorted(expr.operands).take([expr.parameter])
        if expr.op in _TEXT_OPERATIONS:
            return _TEXT_OPERATIONS[expr.op](self, expr, *operands)
        result = self._emit_number(expr, *operands)
        return result if expr.dtype == F64 else result.cast(expr.dtype).cast(dtype)

    def _emit_sorted(self, exprs: Sequence[Expr]) -> Value:
        graph, like = self.graph, self.emit(next(each for each in exprs if not each.is_constant))
        x = graph.concat(
            [like.broadcast_rows(self.emit(each)) if each.is_constant else self.emit(each) for each in exprs]
        )
        x = graph.where(x.emit("IsNaN"), math.inf, x) if x.dtype.kind == "f" else x
        padded = graph.concat([x, graph.constant(np.zeros((1, x.width)), x.dtype)], axis=0)  # TopK crashes on no rows
        return strings.emit_without_extra_row(
            graph.cached(("sorted", x.name), lambda: emit_smallest(padded, x.width)[0])
        )

    def _emit_number(self, expr: Expr, x: Value, *others: Value) -> Value:
        graph, last = self.graph, expr.operands[-1]
        if expr.op == "where":
            return graph.where(x, others[0], others[1])
        if expr.op == "count_below":
            source, counts = Table.from_tensor(x, "value").columns[0].source, np.arange(len(expr.parameter) + 1.0)
            return _emit_piecewise(x, PiecewiseConstant(source, astype_quiet(expr.parameter, x.dtype), counts, 0))
        if expr.op in ("cast", "in_batch"):
            return x.cast(self.working_dtype(expr.dtype))
        if x.dtype == BOOL and expr.op in ("less", "less_equal"):
            x, others = x.cast(I64), (others[0].cast(I64),)
        if expr.op in _OPERATORS:
            return graph.emit(_OPERATORS[expr.op], x, *others)
        if expr.op == "divide":  # onnxruntime would turn `(1 / x) * y` into `y / x`, which rounds differently
            is_reciprocal = expr.operands[0].is_constant and expr.operands[0].parameter == 1
            divisor = self.with_signed_zero(last, others[0])
            return divisor.emit("Reciprocal") if is_reciprocal else x / divisor
        if expr.op in ("floor_divide", "remainder"):
            is_safe = all(each.is_constant and 0 < each.parameter < math.inf for each in _parts_of(last))
            return emit_divmod(x, others[0], is_safe)[expr.op == "remainder"]
        if expr.op == "clip":
            low, high = expr.parameter
            floats = x if x.dtype.kind == "f" else x.cast(self.widest)
            return floats.clip(-math.inf if low is None else low, math.inf if high is None else high)
        if expr.op == "fmod":
            return graph.emit("Mod", x, *others, fmod=1)
        if expr.op == "power" and x.dtype == I64:
            return _emit_integer_power(x, last.parameter)
        if expr.op in _EXACT_FUNCTIONS:
            return FLOAT_FUNCTIONS[expr.op](x)
        if expr.op == "log" and x.dtype == F64:
            return self._with_table(expr, emit_accurate_log(x))
        return self._with_table(expr, FLOAT_FUNCTIONS[expr.op](*(each.cast(self.widest) for each in (x, *others))))

    def with_signed_zero(self, expr: Expr, value: Value) -> Value:
        """Where turns -0.0 from its first branch into 0.0, and a division would show that. It keeps -infinity."""
        if expr.op in ("ceil", "floor", "rint"):  # onnxruntime 1.18 drops the sign there too
            x = self.with_signed_zero(expr.operands[0], self.emit(expr.operands[0]))
            return value.emit("Abs") * self.graph.where(emit_sign_bit(x), -1, 1, value.dtype)
        if expr.op in ("multiply", "divide", "cast") and all(each.is_constant for each in expr.operands[1:]):
            x, *others = map(self.emit, expr.operands)
            signed = self.with_signed_zero(expr.operands[0], x) if x.dtype.kind == value.dtype.kind == "f" else x
            return value if signed is x else self._emit_number(expr, signed, *others)
        if expr.op != "where" or (_parts_of(expr.operands[1])[0].is_constant and expr.operands[2].op != "where"):
            return value
        condition, *branches = expr.operands
        yes, no = (self.with_signed_zero(each, self.emit(each)).emit("Reciprocal") for each in branches)
        zero = self.graph.where(self.emit(condition), yes, no).emit("Reciprocal")
        return self.graph.where(value.emit("Abs").exceeds(0), value, zero)

    def _with_table(self, expr: Expr, computed: Value) -> Value:
        """Takes numpy's own values for whole numbers, as in `sin(2 * pi * hour / 24)` and `log(clicks) - log(views)`.

        Such a column has values that differ only in their last bits, like those of 1 and 11 o'clock, and trees put
        thresholds between them. numpy's bits depend on its release and on the CPU, so no formula gives them.
        """
        found = _cycle_of(expr) if expr.op in ("sin", "cos") else _values_at_whole_numbers(expr)
        if found is None:
            return computed
        x, values = found
        count = len(values)
        graph, number = self.graph, self.emit(x)
        index = graph.where((number >= 0) & (number <= count - 1), number, 0).cast(I64)
        return graph.where(
            index.cast(number.dtype).equal(number),
            index.gather_from(values, self.working_dtype(expr.dtype)).cast(computed.dtype),
            computed,
        )

    def _emit_matches(self, expr: Expr) -> Value:
        """The pattern takes over a change to lower case, except that of a character that becomes two."""
        (text,), pattern = expr.operands, expr.parameter
        if text.op != "case" or text.parameter.method != "lower" or tells_sigmas_apart(pattern):
            return strings.emit_full_match(self.emit(text), search_in_re2(pattern))
        x = self.emit(text.operands[0])
        for old, new in case_table(text.parameter).items():
            if len(new) > 1 and may_match_part_of(pattern, new):
                x = strings.emit_rare_replace(x, old, new)
        return strings.emit_full_match(x, search_in_re2(pattern, text.parameter))


def _parts_of(expr: Expr) -> Group:
    return expr.operands if expr.op == "stack" else (expr,)


def _emit_piecewise(x: Value, function: PiecewiseConstant) -> Value:
    """The function of each column of `x`."""
    functions = [replace(function, source=column.source) for column in Table.from_tensor(x, "key").columns]
    return emit_lookups(emit_sources(each.source for each in functions), functions, I64).take(functions)


def _cycle_of(expr: Expr) -> tuple[Expr, Array] | None:
    """The number that is scaled into the angle, and the function's values at 0, 1, 2 and so on, for up to two turns."""
    angle = x = expr.operands[0]
    best = None
    while x.op in _SCALINGS:
        varying = [each for each in x.operands if not each.is_constant]
        if len(varying) > 1 or (x := varying[0]).dtype == BOOL:
            break
        whole = np.arange(min(_MAX_CYCLE_TABLE, np.iinfo(x.dtype).max) if x.dtype.kind in "iu" else _MAX_CYCLE_TABLE)
        angles, values = evaluate([angle, expr], {x: whole.astype(x.dtype)})
        turns = np.abs(angles - angles[0]) / _TURN
        if turns[-1] > 1 and abs(angles[0]) <= _TURN:
            best = x, values[: (turns <= 2).sum() + 1]
    return best


def _values_at_whole_numbers(expr: Expr) -> tuple[Expr, Array] | None:
    """The number that is shifted or scaled into the argument, and the function's values at 0, 1, 2 and so on.

    Only logarithms often give equal results for different numbers. In float32 any function does so by chance.
    """
    x, *others = expr.operands
    if expr.op not in _LOGS and not (expr.dtype == F32 and expr.op in _POWERS and all(c.is_constant for c in others)):
        return None
    while x.op in _SCALINGS and len(varying := [each for each in x.operands if not each.is_constant]) == 1:
        if varying[0].dtype.kind == "b" or varying[0].dtype.itemsize < 4:
            break
        x = varying[0]
    if x.op == "divide" or x.op in FLOAT_FUNCTIONS.keys() - _EXACT_FUNCTIONS:  # seldom a whole number
        return None
    return x, evaluate([expr], {x: np.arange(_N_WHOLE_NUMBERS).astype(x.dtype)})[0]


def _emit_integer_power(x: Value, exponent: int) -> Value:
    if exponent < 2:
        return x if exponent else x * 0 + 1
    half = _emit_integer_power(x * x, exponent // 2)
    return half * x if exponent % 2 else half


def _word_pattern() -> str:
    return class_in_re2(members_of(r"\S")) + "+"


def _emit_count_parts(text: Value, separator: str | None, max_splits: int) -> Value:
    if separator is None:
        return strings.emit_count_matches(text, _word_pattern())
    return strings.emit_count_parts(text, separator, max_splits)


def _emit_part(text: Value, separator: str | None, max_splits: int, index: int) -> Value:
    if separator is None:
        return strings.emit_nth_match(text, _word_pattern(), index)
    return strings.emit_part(text, separator, max_splits, index)


def _emit_to_text(emitter: Emitter, expr: Expr, x: Value) -> Value:
    if x.dtype.kind != "f":
        return x.cast(OBJECT)
    (number,) = expr.operands
    return emit_shortest(_as_double(emitter, emitter.with_signed_zero(number, x)), number.dtype)


def _emit_fixed_point(emitter: Emitter, expr: Expr, x: Value) -> Value:
    return emit_fixed(x if x.dtype == I64 else _as_double(emitter, x), *expr.parameter)


def _as_double(emitter: Emitter, x: Value) -> Value:
    if emitter.widest != F64:
        raise OptionError("the code turns floats into text, which needs doubles. Use precision='auto'.")
    return x.cast(F64)


def _note_method(emitter: Emitter, expr: Expr, text: Value, result: Value) -> Value:
    name, *parameters = expr.parameter
    return emitter.graph.note_method(name, text, result, *parameters, result.dtype.name)


_TEXT_OPERATIONS: dict[str, Callable[..., Value]] = {
    "concat": lambda emitter, expr, first, second: strings.emit_concat(first, second),
    "case": lambda emitter, expr, text: strings.emit_case(text, expr.parameter),
    "strip": lambda emitter, expr, text: strings.emit_strip(text, *expr.parameter),
    "slice": lambda emitter, expr, text: strings.emit_slice(text, *expr.parameter),
    "slice_at": lambda emitter, expr, *operands: strings.emit_slice_at(*operands),
    "length": lambda emitter, expr, text: strings.emit_length(text),
    "part": lambda emitter, expr, text: _emit_part(text, *expr.parameter),
    "count_parts": lambda emitter, expr, text: _emit_count_parts(text, *expr.parameter),
    "replace": lambda emitter, expr, text: strings.emit_replace(text, *expr.parameter),
    "first_match": lambda emitter, expr, text: strings.emit_nth_match(text, in_re2(expr.parameter), 0),
    "count_matches": lambda emitter, expr, text: strings.emit_count_matches(text, in_re2(expr.parameter)),
    "replace_matches": lambda emitter, expr, text: strings.emit_replace_matches(
        text, in_re2(expr.parameter[0]), expr.parameter[1]
    ),
    "to_number": lambda emitter, expr, text: strings.emit_to_number(text, emitter.widest, expr.parameter),
    "to_text": _emit_to_text,
    "fixed_point": _emit_fixed_point,
    "method": _note_method,
}
