"""The steps that compute a standard node, one column at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import helper

from ...onnx_utils.protos import ML
from ...utils.arrays import BOOL, F32, F64, I32, I64, OBJECT, Array, DType
from .automata import for_full_match
from .patterns import NotNativeError
from .program import Columns, Program, type_name

DTYPES = (BOOL, I32, I64, F32, F64, OBJECT)
#: Beyond this, onnxruntime's loops over whole matrices are as fast as a step for each column.
MAX_WIDTH = 32


@dataclass(frozen=True, eq=False)
class Call:
    program: Program
    #: An array is a constant. At least one is not.
    operands: Sequence[Columns | Array]
    attributes: dict[str, Any]

    def dtype(self, *allowed: DType) -> DType:
        """Of the last operand."""
        require((dtype := self.operands[-1].dtype) in (allowed or DTYPES))
        return dtype

    def per_column(self, dtype: DType, emit: Callable[..., int]) -> Columns:
        """`emit` gets a step for each operand, as they broadcast."""
        ranks = {each.is_vector for each in self.operands if isinstance(each, Columns)}
        require(len(ranks) == 1)
        steps = [self._steps_of(each, *ranks) for each in self.operands]
        width = max(map(len, steps))
        require(all(len(each) in (1, width) for each in steps))
        columns = zip(*(each * (width // len(each)) for each in steps), strict=True)
        return Columns(dtype, tuple(emit(*each) for each in columns), *ranks)

    def _steps_of(self, operand: Columns | Array, is_vector: bool) -> tuple[int, ...]:
        if isinstance(operand, Columns):
            return operand.steps
        require(operand.dtype in DTYPES and 0 < operand.size <= MAX_WIDTH)
        require(operand.shape in ([(), (1,)] if is_vector else [(), (operand.size,), (1, operand.size)]))
        return tuple(self.program.constant(each, operand.dtype) for each in operand.ravel().tolist())

    def with_constant(self) -> tuple[Columns, Array]:
        """The two operands, if the second is the constant."""
        x, known = self.operands
        if not isinstance(x, Columns) or isinstance(known, Columns):
            raise NotNativeError
        return x, known


def require(condition: object) -> None:
    if not condition:
        raise NotNativeError


def _arithmetic(name: str, call: Call) -> Columns:
    """Rounding the result in double to float gives the same as computing it in float."""
    add, dtype = call.program.add, call.dtype(I32, I64, F32, F64)
    wide, narrow = (
        partial(add, f"{name}_{type_name(dtype)}"),
        {F32: "real_to_float", I32: "integer_to_int32"}.get(dtype),
    )
    return call.per_column(dtype, (lambda a, b: add(narrow, wide(a, b))) if narrow else wide)


def _divisor(call: Call) -> int:
    divisor = call.with_constant()[1]
    require(divisor.dtype == I64 and divisor.size == 1 and divisor.item() > 0)
    return int(divisor.item())


def _divide(call: Call) -> Columns:
    if call.dtype().kind == "f":
        return _arithmetic("divide", call)
    return call.per_column(I64, lambda x, _: call.program.add("quotient", x, parameters=[_divisor(call)]))


def _remainder(call: Call) -> Columns:
    add, divisor = call.program.add, _divisor(call)
    require(not call.attributes.get("fmod"))

    def emit(x: int, y: int) -> int:
        rest = add("subtract_integer", x, add("multiply_integer", add("quotient", x, parameters=[divisor]), y))
        is_negative = add("less_integer", rest, call.program.constant(0, I64))
        return add("select_integer", is_negative, add("add_integer", rest, y), rest)

    return call.per_column(I64, emit)


def _compare(name: str, order: int, call: Call) -> Columns:
    step = f"{name}_{type_name(call.dtype(*(DTYPES if name == 'equal' else (I32, I64, F32, F64))))}"
    return call.per_column(BOOL, lambda *pair: call.program.add(step, *pair[::order]))


def _emit_bounded(program: Program, dtype: DType, is_from_below: bool, x: int, bound: int) -> int:
    """Keeps NaN in `x`."""
    is_beyond = program.add(f"less_{type_name(dtype)}", *((x, bound) if is_from_below else (bound, x)))
    return program.add(f"select_{type_name(dtype)}", is_beyond, bound, x)


def _extreme(is_maximum: bool, call: Call) -> Columns:
    """What onnxruntime makes of NaN here depends on its release."""
    emit = partial(_emit_bounded, call.program, call.dtype(I32, I64), is_maximum)
    return call.per_column(call.dtype(), lambda *operands: reduce(emit, operands))


def _clip(call: Call) -> Columns:
    require(len(call.operands) > 1)
    dtype = call.dtype(I32, I64, F32, F64)
    emit = partial(_emit_bounded, call.program, dtype)
    return call.per_column(dtype, lambda x, low, *high: reduce(partial(emit, False), high, emit(True, x, low)))


def _of_floats(name: str, call: Call) -> Columns:
    return call.per_column(call.dtype(F32, F64), partial(call.program.add, name))


def _negative(call: Call) -> Columns:
    dtype, program = call.dtype(I64, F32, F64), call.program
    return call.per_column(dtype, partial(program.add, f"multiply_{type_name(dtype)}", program.constant(-1, dtype)))


def _emit_not(program: Program, x: int) -> int:
    return program.add("subtract_real", program.constant(1, BOOL), x)


def _is_nan(call: Call) -> Columns:
    call.dtype(F32, F64)
    return call.per_column(BOOL, lambda x: _emit_not(call.program, call.program.add("equal_real", x, x)))


def _where(call: Call) -> Columns:
    return call.per_column(call.dtype(), partial(call.program.add, f"select_{type_name(call.dtype())}"))


def _cast(call: Call) -> Columns:
    program, old, new = call.program, call.dtype(), helper.tensor_dtype_to_np_dtype(call.attributes["to"])
    if old == new or (old, new) in ((BOOL, F32), (BOOL, F64), (F32, F64), (I32, I64)):
        return call.per_column(new, lambda x: x)
    require(new in DTYPES and OBJECT not in (old, new))
    if new == BOOL:
        is_zero = partial(program.add, f"equal_{type_name(old)}", program.constant(0, old))
        return call.per_column(BOOL, lambda x: _emit_not(program, is_zero(x)))
    target = {F32: "float", F64: "double"}.get(new, new.name)
    return call.per_column(new, partial(program.add, f"{type_name(old)}_to_{target}"))


def _full_match(call: Call) -> Columns:
    automaton = for_full_match(call.attributes.get("pattern", b"").decode())
    return call.per_column(BOOL, partial(call.program.add, "full_match", parameters=automaton))


def _label_encoder(call: Call) -> Columns:
    program, fields, dtype = call.program, call.attributes, call.dtype(I64, OBJECT)
    keys = fields.get("keys_strings" if dtype == OBJECT else "keys_int64s")
    if not keys or len(set(keys)) != len(fields.get("values_int64s", ())) or len(set(keys)) < len(keys):
        raise NotNativeError
    require("default_tensor" not in fields)
    table = [fields.get("default_int64", -1), *fields["values_int64s"]]

    def emit(x: int) -> int:
        code = program.add(f"find_{type_name(dtype)}", x, parameters=[keys])
        return code if table == list(range(len(table))) else program.add("take_integer", code, parameters=[table])

    return call.per_column(I64, emit)


def _emit_take(program: Program, table: Array, index: int) -> int:
    require(table.ndim == 1 and table.dtype in DTYPES)
    values = (table.astype(F64) if table.dtype == BOOL else table).tolist()
    return program.add(f"take_{type_name(table.dtype)}", index, parameters=[values])


def _gather(call: Call) -> Columns:
    """The entries of a table, or some columns."""
    table, index = call.operands
    if isinstance(index, Columns) and not isinstance(table, Columns):
        return Columns(table.dtype, tuple(_emit_take(call.program, table, i) for i in index.steps), index.is_vector)
    x, columns = call.with_constant()
    require(call.attributes.get("axis") == 1 and not x.is_vector and columns.ndim <= 1 and columns.size)
    require(-len(x.steps) <= columns.min() and columns.max() < len(x.steps))
    return Columns(x.dtype, tuple(x.steps[i] for i in columns.ravel()), is_vector=not columns.ndim)


def _gather_elements(call: Call) -> Columns:
    """Each column from a table of its own."""
    tables, index = call.operands
    if isinstance(tables, Columns) or not isinstance(index, Columns):
        raise NotNativeError
    require(not call.attributes.get("axis") and not index.is_vector and tables.shape[1:] == (len(index.steps),))
    return Columns(tables.dtype, tuple(map(partial(_emit_take, call.program), tables.T, index.steps)))


def _concat(call: Call) -> Columns:
    parts = [each for each in call.operands if isinstance(each, Columns) and not each.is_vector]
    require(len(parts) == len(call.operands) and call.attributes["axis"] in (1, -1))
    return Columns(call.dtype(), tuple(step for each in parts for step in each.steps))


def _reshape(call: Call) -> Columns:
    x, shape = call.with_constant()
    require(shape.tolist() in ([-1], [-1, 1]) and len(x.steps) == 1)
    return x._replace(is_vector=shape.size == 1)


def _weighted_sum(call: Call) -> Columns:
    (x, weights), program = call.with_constant(), call.program
    require(x.dtype == I64 and not x.is_vector and weights.shape == (len(x.steps), 1))
    factors = (program.constant(each, I64) for each in np.ravel(weights).tolist())
    terms = map(partial(program.add, "multiply_integer"), x.steps, factors)
    return Columns(I64, (reduce(partial(program.add, "add_integer"), terms),))


_STANDARD: dict[str, Callable[[Call], Columns]] = {
    "Abs": partial(_of_floats, "absolute"),
    "Add": partial(_arithmetic, "add"),
    "And": lambda call: call.per_column(call.dtype(BOOL), partial(call.program.add, "multiply_real")),
    "Cast": _cast,
    "Clip": _clip,
    "Concat": _concat,
    "Div": _divide,
    "Equal": partial(_compare, "equal", 1),
    "Floor": partial(_of_floats, "floor"),
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "Greater": partial(_compare, "less", -1),
    "GreaterOrEqual": partial(_compare, "less_equal", -1),
    "Identity": lambda call: call.per_column(call.dtype(), lambda x: x),
    "IsNaN": _is_nan,
    "Less": partial(_compare, "less", 1),
    "LessOrEqual": partial(_compare, "less_equal", 1),
    "MatMul": _weighted_sum,
    "Max": partial(_extreme, True),
    "Min": partial(_extreme, False),
    "Mod": _remainder,
    "Mul": partial(_arithmetic, "multiply"),
    "Neg": _negative,
    "Not": lambda call: call.per_column(call.dtype(BOOL), partial(_emit_not, call.program)),
    "Or": lambda call: call.per_column(call.dtype(BOOL), lambda a, b: call.program.add("select_real", a, a, b)),
    "RegexFullMatch": _full_match,
    "Reshape": _reshape,
    "Round": partial(_of_floats, "round"),
    "StringConcat": lambda call: call.per_column(call.dtype(OBJECT), partial(call.program.add, "concat")),
    "Sub": partial(_arithmetic, "subtract"),
    "Where": _where,
}
#: By domain and operator. Each raises `NotNativeError` for a call that it cannot translate.
NODE_RULES = {**{("", name): rule for name, rule in _STANDARD.items()}, (ML, "LabelEncoder"): _label_encoder}
