"""A small builder of ONNX graphs, on whose values arithmetic adds nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..errors import UnsupportedModelError
from ..utils.arrays import BOOL, I32, I64, OBJECT, Array, DType, astype_quiet
from .protos import LOCAL, ML, names_read_by

MAX_FILE_BYTES = 2**31 - 1
_MAX_SHORT_LIST = 48
_COMPARISONS = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "IsNaN"}


@dataclass(frozen=True)
class Target:
    """What the file may use."""

    opset: int
    ml_opset: int
    allows: Callable[[str], bool]
    #: False for a part of a graph that skl2onnx sorts, which loses track of what a subgraph reads.
    subgraphs: bool = True

    @property
    def has_functions(self) -> bool:
        """They came with the file format of opset 15."""
        return self.subgraphs and self.opset >= 15


@dataclass(frozen=True, eq=False)
class Value:
    graph: Graph
    name: str
    dtype: DType
    #: The length of the last axis.
    width: int = 1
    #: The same column without its second axis, where that takes no further node.
    as_vector: Value | None = None

    def __add__(self, other: Any) -> Value:
        return self.graph.op("Add", self, other)

    def __sub__(self, other: Any) -> Value:
        return self.graph.op("Sub", self, other)

    def __rsub__(self, other: Any) -> Value:
        return self.graph.op("Sub", other, self)

    def __mul__(self, other: Any) -> Value:
        return self if _is_one(other) else self.graph.op("Mul", self, other)

    def __truediv__(self, other: Any) -> Value:
        return self if _is_one(other) else self.graph.op("Div", self, other)

    def __neg__(self) -> Value:
        return self.apply("Neg")

    def __gt__(self, other: Any) -> Value:
        return self.graph.op("Greater", self, other)

    def __ge__(self, other: Any) -> Value:
        return self.graph.op("GreaterOrEqual", self, other)

    def __le__(self, other: Any) -> Value:
        return self.graph.op("LessOrEqual", self, other)

    def __and__(self, other: Value) -> Value:
        return self.graph.op("And", self, other)

    def __invert__(self) -> Value:
        return self.apply("Not")

    def __matmul__(self, matrix: Array) -> Value:
        return self.graph.op("MatMul", self, matrix, width=matrix.shape[1])

    def apply(self, op_type: str, **attributes: Any) -> Value:
        return self.graph.op(op_type, self, **attributes)

    def equal(self, other: Any) -> Value:
        return self.graph.op("Equal", self, other)

    def cast(self, dtype: DType) -> Value:
        return self if dtype == self.dtype else self.graph.op("Cast", self, dtype=dtype, to=element_type(dtype))

    def clip(self, low: float, high: float) -> Value:
        if self.graph.target.opset < 11:
            return self.apply("Clip", min=float(low), max=float(high))
        return self.graph.op("Clip", self, low, high)

    def reshape(self, *shape: int) -> Value:
        return self.graph.op("Reshape", self, self.graph.constant(shape, I64), width=max(shape[-1], 1))

    def transpose(self, width: int = 1) -> Value:
        return self.graph.op("Transpose", self, width=width, perm=[1, 0])

    def take(self, columns: Sequence[int] | Array) -> Value:
        if np.array_equal(columns, np.arange(self.width)):
            return self
        if len(columns) > _MAX_SHORT_LIST:
            return self.elements(self.broadcast_rows(self.graph.indices(columns)), axis=1)
        return self.graph.op("Gather", self, self.graph.indices(columns), width=len(columns), axis=1)

    def elements(self, positions: Value, axis: int) -> Value:
        """GatherElements, which fetches single elements ten times as fast as Gather does."""
        return self.graph.op("GatherElements", self, positions, width=positions.width, axis=axis)

    def broadcast_rows(self, row: Value) -> Value:
        """`row`, as many times as this matrix has rows."""
        graph = self.graph
        shape = graph.op("Min", self.apply("Shape", dtype=I64), [2**31 - 1, 1])
        return graph.op("Expand", row, shape, width=row.width)

    def sum(self, axis: int = 1, keep: bool = True, width: int = 1) -> Value:
        if self.graph.target.opset >= 13:
            return self.graph.op("ReduceSum", self, self.graph.constant([axis], I64), width=width, keepdims=int(keep))
        return self.graph.op("ReduceSum", self, width=width, axes=[axis], keepdims=int(keep))

    def argmax(self, last: bool = False) -> Value:
        """Of equal entries the first wins, or the `last`."""
        ties = {"select_last_index": 1} if last else {}
        column, flat = (self.graph.op("ArgMax", self, dtype=I64, width=1, axis=1, keepdims=k, **ties) for k in (1, 0))
        return replace(column, as_vector=flat)

    def flat(self) -> Value:
        return self.as_vector or self.reshape(-1)

    def gather_from(self, table: Array, dtype: DType | None = None) -> Value:
        """`table[self]`."""
        data = self.graph.constant(table, dtype)
        return self.graph.op("Gather", data, self, width=self.width if table.ndim == 1 else table.shape[-1])


@dataclass
class _Scope:
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    known: dict[Any, Value] = field(default_factory=dict)


class Graph:
    """Gives the same value for the same operation, and leaves out what no output needs."""

    def __init__(self, target: Target, unique_name: Callable[[str], str]) -> None:
        self.target = target
        self.initializers: list[onnx.TensorProto] = []
        self.functions: list[onnx.FunctionProto] = []
        self.other_domains: dict[str, int] = {}
        self._unique_name = unique_name
        self._scopes = [_Scope()]
        self._constants: dict[Any, Value] = {}
        self._count = 0
        self._bytes = 0

    def name(self) -> str:
        self._count += 1
        return self._unique_name(f"v{self._count}")

    def reserve(self, size: int) -> None:
        """Called before anything large is built."""
        self.check_room(size)
        self._bytes += size

    def check_room(self, size: int) -> None:
        if self._bytes + size > MAX_FILE_BYTES:
            raise UnsupportedModelError(
                f"the file would take about {(self._bytes + size) / 2**30:.1f} GB, and ONNX holds at most 2 GB. "
                "Refit with fewer or smaller trees, or export the members of an ensemble one by one."
            )

    def constant(self, values: Any, dtype: DType | None = None) -> Value:
        array = np.asarray(values) if dtype is None else astype_quiet(values, dtype)
        key = array.dtype, array.shape, tuple(array.flat) if array.dtype == OBJECT else array.tobytes()
        if key not in self._constants:
            self.reserve(array.nbytes)
            self.initializers.append(numpy_helper.from_array(array, self.name()))
            width = array.shape[-1] if array.ndim else 1
            self._constants[key] = Value(self, self.initializers[-1].name, array.dtype, width)
        return self._constants[key]

    def indices(self, values: Any) -> Value:
        """As int32. A long list is stored in the fewest bytes, and cast once when the file is loaded."""
        array = np.asarray(values, I32)
        stored = np.min_scalar_type(array.max()) if array.size > _MAX_SHORT_LIST else I32
        return self.constant(array, stored if stored.itemsize < 4 else I32).cast(I32)

    def rising(self, values: Array) -> Value:
        """Sorted indices, stored by their gaps, which take fewer bytes."""
        return self.op("CumSum", self.indices(np.diff(values, prepend=0)), 0)

    def ones_at(self, positions: Value, size: int, dtype: DType) -> Value:
        """Zeros elsewhere. For constant positions the runtime computes it once, when it loads."""

        def filled(shape: Value, value: int) -> Value:
            return shape.apply("ConstantOfShape", dtype=dtype, value=numpy_helper.from_array(np.array([value], dtype)))

        ones = filled(positions.apply("Shape", dtype=I64), 1)
        return self.op("ScatterElements", filled(self.constant([size], I64), 0), positions, ones)

    def op(self, op_type: str, *inputs: Any, dtype: DType | None = None, width: int = 0, **attributes: Any) -> Value:
        """Inputs that are not values become constants, of the type of the first value."""
        values = self._as_values(inputs)
        key = op_type, tuple(value.name for value in values), repr(attributes)
        for scope in self._scopes:
            if key in scope.known:
                return scope.known[key]
        dtype = dtype or (BOOL if op_type in _COMPARISONS else values[0].dtype)
        result = self.add(op_type, values, dtype, width or max(value.width for value in values), **attributes)
        self._scopes[-1].known[key] = result
        return result

    def add(self, op_type: str, inputs: Sequence[Value], dtype: DType, width: int, **attributes: Any) -> Value:
        return self.append(
            helper.make_node(op_type, [v.name for v in inputs], [self.name()], **attributes), dtype, width
        )

    def append(self, node: onnx.NodeProto, dtype: DType, width: int) -> Value:
        self.extend([node])
        return Value(self, node.output[0], dtype, width)

    def extend(self, nodes: Sequence[onnx.NodeProto]) -> None:
        self._scopes[-1].nodes += nodes

    def where(self, condition: Value, yes: Any, no: Any, dtype: DType | None = None) -> Value:
        chosen = self._as_values([yes, no], dtype)
        return self.op("Where", condition, *chosen, dtype=chosen[0].dtype)

    def concat(self, parts: Sequence[Value], axis: int = 1) -> Value:
        if len(parts) == 1:
            return parts[0]
        return self.op("Concat", *parts, width=sum(part.width for part in parts) if axis else 0, axis=axis)

    def allows_ml(self, op_type: str, since: int = 1) -> bool:
        return self.target.ml_opset >= since and self.target.allows(op_type)

    def emit_ml(self, op_type: str, x: Value, dtype: DType, **attributes: Any) -> Value:
        return self.op(op_type, x, dtype=dtype, domain=ML, **attributes)

    @contextmanager
    def subgraph(self) -> Iterator[Callable[[Sequence[Any], Sequence[Any]], onnx.GraphProto]]:
        """Nodes added within go to a graph of their own, which the given function finishes."""
        self._scopes.append(_Scope())

        def finish(inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[tuple[Value, Any]]) -> onnx.GraphProto:
            own = {name for node in self._scopes[-1].nodes for name in node.output}
            results = [
                value if value.name in own else self.add("Identity", [value], value.dtype, value.width)
                for value, _ in outputs
            ]
            declared = [value_info(value, shape) for value, (_, shape) in zip(results, outputs, strict=True)]
            return helper.make_graph(self.live_nodes([value.name for value in results])[0], "body", inputs, declared)

        try:
            yield finish
        finally:
            self._scopes.pop()

    def function_of(self, write: Callable[..., Value]) -> Callable[..., Value]:
        """Stores the nodes of `write(x, ...)` once, however often they are used. All calls must mean the same."""
        written: list[tuple[onnx.FunctionProto, Value]] = []

        def call(x: Value, *more: Any) -> Value:
            if not written:
                outer, self._scopes, parameter = self._scopes, [_Scope()], self.placeholder(x)
                result = write(parameter, *more)
                (nodes, tensors), self._scopes = self.live_nodes([result.name]), outer
                constants = [helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in tensors]
                opsets = [
                    helper.make_opsetid("", self.target.opset),
                    helper.make_opsetid(ML, min(self.target.ml_opset, 3)),
                ]
                name = self._unique_name(f"Trees{len(self.functions)}")
                self.functions.append(
                    helper.make_function(LOCAL, name, [parameter.name], [result.name], constants + nodes, opsets)
                )
                self.other_domains[LOCAL] = 1
                written.append((self.functions[-1], result))
            function, result = written[0]
            return self.add(function.name, [x], result.dtype, result.width, domain=LOCAL)

        return call

    def placeholder(self, like: Value) -> Value:
        return Value(self, self.name(), like.dtype, like.width)

    def live_nodes(self, outputs: Sequence[str]) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
        wanted, kept = set(outputs), []
        for node in reversed(self._scopes[-1].nodes):
            if wanted.intersection(node.output):
                kept.append(node)
                wanted.update(names_read_by(node))
        return kept[::-1], [tensor for tensor in self.initializers if tensor.name in wanted]

    def _as_values(self, inputs: Sequence[Any], dtype: DType | None = None) -> list[Value]:
        like = dtype or next(each.dtype for each in inputs if isinstance(each, Value))
        return [each if isinstance(each, Value) else self.constant(each, like) for each in inputs]


def element_type(dtype: DType) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)


def value_info(value: Value, shape: Sequence[int | None] | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(value.name, element_type(value.dtype), shape)


def _is_one(factor: Any) -> bool:
    return isinstance(factor, int | float) and factor == 1
