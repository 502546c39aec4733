"""A small builder of ONNX graphs. Every operator and method of a `Value` adds nodes to its graph.

Values are matrices with a row for each sample, unless a function says otherwise.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..errors import OptionError, UnsupportedModelError
from ..utils.arrays import BOOL, I32, I64, OBJECT, Array, DType, astype_quiet
from .protos import ML, live_nodes, names_read_by, topological_order
from .regions import Region

Emitted = TypeVar("Emitted")

MAX_FILE_BYTES = 2**31 - 1
#: The `width` of a value in a function that is called with matrices of different widths.
UNKNOWN_WIDTH = -1
#: Beyond this length, indices are stored in a narrow type, and columns are selected by GatherElements.
_MAX_SHORT_INDEX_LIST = 48
#: A matrix with more entries than this, of which at most this share is not zero, is stored as a sparse one.
_MAX_DENSE_ENTRIES, _MAX_SPARSE_DENSITY = 2**14, 0.25
_COMPARISONS = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "IsNaN"}


@dataclass(frozen=True)
class Target:
    """The opsets and operators that the file may use."""

    opset: int
    ml_opset: int
    allows: Callable[[str], bool]
    #: False for nodes that skl2onnx will sort topologically: it does not see the names that a subgraph reads.
    subgraphs: bool = True
    #: The file will take text as codes, so a table will replace each LabelEncoder on an input.
    has_coded_text: bool = False

    @property
    def has_functions(self) -> bool:
        """Model-local functions need the IR version that came with opset 15."""
        return self.subgraphs and self.opset >= 15

    @property
    def has_loops(self) -> bool:
        """Whether `emit_chunked` can be used."""
        needed = ("Loop", "Shape", "Gather", "Max", "Slice", "Pad", "Squeeze", "Concat", "Reshape", "Div")
        return self.subgraphs and self.opset >= 12 and all(map(self.allows, needed))

    def allows_ml(self, op_type: str, since: int = 1) -> bool:
        return self.ml_opset >= since and self.allows(op_type)


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph."""

    graph: Graph
    name: str
    dtype: DType
    #: The length of the last axis.
    width: int = 1
    #: The same column with shape `[rows]`, if a node already computes that.
    as_vector: Value | None = None

    def __add__(self, other: Any) -> Value:
        return self.graph.emit("Add", self, other)

    def __sub__(self, other: Any) -> Value:
        return self.graph.emit("Sub", self, other)

    def __rsub__(self, other: Any) -> Value:
        return self.graph.emit("Sub", other, self)

    def __mul__(self, other: Any) -> Value:
        return self if _is_one(other) else self.graph.emit("Mul", self, other)

    def __truediv__(self, other: Any) -> Value:
        return self if _is_one(other) else self.graph.emit("Div", self, other)

    def __neg__(self) -> Value:
        return self.emit("Neg")

    def __gt__(self, other: Any) -> Value:
        return self.graph.emit("Greater", self, other)

    def __ge__(self, other: Any) -> Value:
        return self.graph.emit("GreaterOrEqual", self, other)

    def __le__(self, other: Any) -> Value:
        return self.graph.emit("LessOrEqual", self, other)

    def __and__(self, other: Value) -> Value:
        return self.graph.emit("And", self, other)

    def __invert__(self) -> Value:
        return self.emit("Not")

    def __matmul__(self, matrix: Array) -> Value:
        return self.graph.emit("MatMul", self, matrix, width=matrix.shape[1])

    def emit(self, op_type: str, **attributes: Any) -> Value:
        return self.graph.emit(op_type, self, **attributes)

    def equal(self, other: Any) -> Value:
        return self.graph.emit("Equal", self, other)

    def exceeds(self, other: Any) -> Value:
        """`self > other` where `self` may be NaN. On CPUs with AVX-512, OpenVINO's Greater is true for NaN."""
        return self.graph.emit("Less", other, self) if self.graph.target.allows("Less") else self > other

    def cast(self, dtype: DType) -> Value:
        return self if dtype == self.dtype else self.graph.emit("Cast", self, dtype=dtype, to=element_type(dtype))

    def clip(self, low: float, high: float) -> Value:
        if self.graph.target.opset < 11:
            return self.emit("Clip", min=float(low), max=float(high))
        return self.graph.emit("Clip", self, low, high)

    def reshape(self, *shape: int) -> Value:
        return self.graph.emit("Reshape", self, self.graph.constant(shape, I64), width=max(shape[-1], 1))

    def transpose(self, width: int = 1) -> Value:
        return self.graph.emit("Transpose", self, width=width, perm=[1, 0])

    def take(self, columns: Sequence[int] | Array) -> Value:
        if np.array_equal(columns, np.arange(self.width)):
            return self
        if len(columns) > _MAX_SHORT_INDEX_LIST:
            return self.gather_elements(self.broadcast_rows(self.graph.indices(columns)), axis=1)
        return self.graph.emit("Gather", self, self.graph.indices(columns), width=len(columns), axis=1)

    def gather_elements(self, positions: Value, axis: int) -> Value:
        """onnxruntime fetches single elements ten times as fast with GatherElements as with Gather."""
        return self.graph.emit("GatherElements", self, positions, width=positions.width, axis=axis)

    def broadcast_rows(self, row: Value) -> Value:
        """Repeats `row` once for each row of this matrix."""
        graph, own = self.graph, self.emit("Shape", dtype=I64)
        shape = graph.emit("Min", own, [2**31 - 1, 1]) if graph.target.opset >= 12 else own * [1, 0] + [0, 1]
        return graph.emit("Expand", row, shape, width=row.width)

    def sum(self, axis: int = 1, keep: bool = True, width: int = 1) -> Value:
        if self.graph.target.opset >= 13:
            return self.graph.emit("ReduceSum", self, self.graph.constant([axis], I64), width=width, keepdims=int(keep))
        return self.graph.emit("ReduceSum", self, width=width, axes=[axis], keepdims=int(keep))

    def max(self) -> Value:
        """Of each row."""
        if self.graph.target.opset >= 18:
            return self.graph.emit("ReduceMax", self, self.graph.constant([1], I64), width=1)
        return self.graph.emit("ReduceMax", self, width=1, axes=[1])

    def argmax(self, last: bool = False) -> Value:
        """Ties go to the first entry, or to the `last`."""
        ties = {"select_last_index": 1} if last else {}
        column, flat = (self.graph.emit("ArgMax", self, dtype=I64, width=1, axis=1, keepdims=k, **ties) for k in (1, 0))
        return replace(column, as_vector=flat)

    def ravel(self) -> Value:
        return self.as_vector or self.reshape(-1)

    def gather_from(self, table: Array, dtype: DType | None = None) -> Value:
        """`table[self]`."""
        data = self.graph.constant(table, dtype)
        return self.graph.emit("Gather", data, self, width=self.width if table.ndim == 1 else table.shape[-1])


@dataclass
class _Scope:
    """The main graph, a subgraph or a function body."""

    nodes: list[onnx.NodeProto] = field(default_factory=list)
    cse_cache: dict[Hashable, Any] = field(default_factory=dict)


class Graph:
    """Collects nodes and constants.

    A repeated operation or constant gives the existing value (common subexpression elimination), and `live_nodes` drops
    whatever no output needs. So callers can emit freely.
    """

    def __init__(self, target: Target, unique_name: Callable[[str], str]) -> None:
        self.target = target
        self.initializers: list[onnx.TensorProto] = []
        self.functions: list[onnx.FunctionProto] = []
        self.other_domains: dict[str, int] = {}
        self.unique_name = unique_name
        #: By the name of a node's output: the bytes that one of its rows takes.
        self.row_bytes: dict[str, int] = {}
        #: By the name of a matrix: a narrower one that is finite only if the first is.
        self.products: dict[str, Value] = {}
        #: By the name of its result: each method of text that the main graph computes.
        self.regions: dict[str, Region] = {}
        self._scopes = [_Scope()]
        self._constants: dict[Any, Value] = {}
        self._count = 0
        self._bytes = 0
        self._undefined: set[str] = set()

    def name(self) -> str:
        self._count += 1
        return self.unique_name(f"v{self._count}")

    def reserve(self, n_bytes: int) -> None:
        """Counts bytes towards the size of the file. Call it before building anything large, to fail early."""
        require_file_size(self._bytes + n_bytes)
        self._bytes += n_bytes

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
        """An int32 constant. A long one is stored in the narrowest type, and the runtime casts it once, at load."""
        array = np.asarray(values, I32)
        stored = np.min_scalar_type(array.max()) if array.size > _MAX_SHORT_INDEX_LIST else I32
        return self.constant(array, stored if stored.itemsize < 4 else I32).cast(I32)

    def emit_delta_encoded(self, values: Array) -> Value:
        """Sorted indices, stored as their differences, which fit a narrower type."""
        return self.emit("CumSum", self.indices(np.diff(values, prepend=0)), 0)

    def emit_indicator(self, positions: Value, size: int | Value, dtype: DType) -> Value:
        """A vector with ones at `positions` and zeros elsewhere. Constant folding computes it once, at load."""
        ones = _emit_filled(positions.emit("Shape", dtype=I64), 1, dtype)
        shape = size if isinstance(size, Value) else self.constant([size], I64)
        return self.emit("ScatterElements", _emit_filled(shape, 0, dtype), positions, ones)

    def emit_matrix(self, values: Array, dtype: DType) -> Value:
        """A constant. One that is large and mostly zero is stored without its zeros, and expanded at load."""
        if values.size <= _MAX_DENSE_ENTRIES or np.count_nonzero(values) > _MAX_SPARSE_DENSITY * values.size:
            return self.constant(values, dtype)
        zeros, stored = _emit_filled(self.constant([values.size], I64), 0, dtype), np.flatnonzero(values)
        return self.emit("ScatterElements", zeros, self.indices(stored), values.flat[stored]).reshape(*values.shape)

    def note_product(self, x: Value, product: Value) -> None:
        """NaN or infinity in a row of `x` spoils that row of its product with any matrix, even one of zeros."""
        if len(self._scopes) == 1 and product.width < x.width:
            self.products.setdefault(x.name, product)

    def note_method(self, method: str, text: Value, result: Value, *parameters: Any) -> Value:
        """Returns `result`. `accelerating/text/methods.py` has the parameters of each method."""
        if len(self._scopes) == 1:
            self.regions[result.name] = Region(method, text.name, result.name, parameters)
        return result

    def emit(self, op_type: str, *inputs: Any, dtype: DType | None = None, width: int = 0, **attributes: Any) -> Value:
        """A node with one output. Numbers and arrays among the inputs become constants of the first value's dtype.

        The result has the dtype of the first input and the width of the widest, unless `dtype` or `width` is given.
        """
        values = self._as_values(inputs)
        key = op_type, tuple(value.name for value in values), repr(attributes)
        result_dtype = dtype or (BOOL if op_type in _COMPARISONS else values[0].dtype)
        result_width = width or max(value.width for value in values)
        return self.cached(key, lambda: self.emit_node(op_type, values, result_dtype, result_width, **attributes))

    def cached(self, key: Hashable, emit: Callable[[], Emitted]) -> Emitted:
        """What `emit` gave for this key in the current scope or one around it, or else what it gives now."""
        for scope in self._scopes:
            if key in scope.cse_cache:
                return scope.cse_cache[key]
        result = self._scopes[-1].cse_cache[key] = emit()
        return result

    def emit_node(self, op_type: str, inputs: Sequence[Value], dtype: DType, width: int, **attributes: Any) -> Value:
        """Always a new node, for attributes that are too large to compare or that hold subgraphs."""
        node = helper.make_node(op_type, [each.name for each in inputs], [self.name()], **attributes)
        return self.append(node, dtype, width)

    def append(self, node: onnx.NodeProto, dtype: DType, width: int) -> Value:
        self.extend([node])
        self.row_bytes[node.output[0]] = width * dtype.itemsize
        return Value(self, node.output[0], dtype, width)

    def extend(self, nodes: Sequence[onnx.NodeProto]) -> None:
        self._scopes[-1].nodes += nodes

    def alias(self, value: Value, name: str) -> None:
        """Gives `value` a name that other nodes read. Runtimes remove such an Identity at load."""
        self.extend([helper.make_node("Identity", [value.name], [name])])

    def where(self, condition: Value, yes: Any, no: Any, dtype: DType | None = None) -> Value:
        chosen = self._as_values([yes, no], dtype)
        return self.emit("Where", condition, *chosen, dtype=chosen[0].dtype)

    def concat(self, parts: Sequence[Value], axis: int = 1) -> Value:
        if len(parts) == 1:
            return parts[0]
        return self.emit("Concat", *parts, width=sum(part.width for part in parts) if axis else 0, axis=axis)

    def emit_ml(self, op_type: str, x: Value, dtype: DType, **attributes: Any) -> Value:
        return self.emit(op_type, x, dtype=dtype, domain=ML, **attributes)

    def emit_string_codes(self, text: Value, categories: Sequence[str], first: int = 0) -> Value:
        """The code `first` for the first category and so on, and 0 for any other text."""
        codes = list(range(first, first + len(categories)))
        return self.emit_string_lookup(text, list(categories) or [""], codes or [0], default=0)

    def emit_string_lookup(self, text: Value, keys: list[str], codes: list[int], default: int) -> Value:
        emit = partial(self.emit_ml, x=text, dtype=I64)
        if self.target.has_coded_text or self.target.allows_ml("LabelEncoder", since=2):
            return emit("LabelEncoder", keys_strings=keys, values_int64s=codes, default_int64=default)
        if self.target.allows_ml("CategoryMapper"):
            return emit("CategoryMapper", cats_strings=keys, cats_int64s=codes, default_int64=default)
        if self.target.opset >= 19 and not any(len(key) > 1 and key != "nan" for key in keys):  # for missing text
            result = self.constant(default, I64)
            for key, code in zip(keys, codes, strict=True):
                result = self.where(text.equal(np.array(key, OBJECT)), code, result)
            return result
        raise OptionError(
            "text needs the LabelEncoder operator of ai.onnx.ml, which the options rule out. Allow it (black_op can "
            "rule out the tree operators alone), or pass inputs='matrix', which takes text as codes."
        )

    @contextmanager
    def subgraph(self) -> Iterator[Callable[[Sequence[Any], Sequence[Any]], onnx.GraphProto]]:
        """Nodes emitted in this block go to a new graph, which `finish(inputs, [(output, shape), ...])` returns."""
        self._scopes.append(_Scope())

        def finish(inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[tuple[Value, Any]]) -> onnx.GraphProto:
            local_names = {name for node in self._scopes[-1].nodes for name in node.output}
            results = [
                value if value.name in local_names else self.emit_node("Identity", [value], value.dtype, value.width)
                for value, _ in outputs
            ]
            declared = [value_info(value, shape) for value, (_, shape) in zip(results, outputs, strict=True)]
            return helper.make_graph(self.live_nodes([value.name for value in results])[0], "body", inputs, declared)

        try:
            yield finish
        finally:
            self._scopes.pop()

    @contextmanager
    def isolated_scope(self) -> Iterator[list[onnx.NodeProto]]:
        """Nodes emitted in this block reuse no earlier node, and go only to the list that it yields."""
        outer, self._scopes = self._scopes, [_Scope()]
        try:
            yield self._scopes[0].nodes
        finally:
            self._scopes = outer

    def placeholder(self, like: Value) -> Value:
        return Value(self, self.name(), like.dtype, like.width)

    def declare(self, dtype: DType, width: int) -> Value:
        """A value that other nodes can read before `define` has emitted its own."""
        value = Value(self, self.name(), dtype, width)
        self._undefined.add(value.name)
        return value

    def define(self, declared: Value, emit: Callable[[], Value]) -> None:
        """Does nothing the second time. Call `sort_nodes` afterwards."""
        if declared.name not in self._undefined:
            return
        scope, count = self._scopes[-1], len(self._scopes[-1].nodes)
        value = emit()
        if len(scope.nodes) > count and scope.nodes[-1].output == [value.name]:  # so no node has read it yet
            scope.nodes[-1].output[0] = declared.name
            if region := self.regions.pop(value.name, None):
                self.regions[declared.name] = replace(region, output=declared.name)
            if scope.cse_cache and getattr(next(reversed(scope.cse_cache.values())), "name", None) == value.name:
                scope.cse_cache.popitem()
        else:
            self.alias(value, declared.name)
        self._undefined.remove(declared.name)

    def is_defined(self, declared: Value) -> bool:
        return declared.name not in self._undefined

    def is_read(self, value: Value) -> bool:
        return any(value.name in names_read_by(node) for scope in self._scopes for node in scope.nodes)

    def sort_nodes(self) -> None:
        nodes = self._scopes[-1].nodes
        nodes[:] = [nodes[i] for i in topological_order(nodes)]

    def live_nodes(self, outputs: Sequence[str]) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
        """The nodes of the current scope, and the constants, that the named outputs depend on."""
        nodes, needed = live_nodes(self._scopes[-1].nodes, outputs)
        return nodes, [tensor for tensor in self.initializers if tensor.name in needed]

    def _as_values(self, inputs: Sequence[Any], dtype: DType | None = None) -> list[Value]:
        like = dtype or next(each.dtype for each in inputs if isinstance(each, Value))
        return [each if isinstance(each, Value) else self.constant(each, like) for each in inputs]


def require_file_size(n_bytes: int) -> None:
    if n_bytes > MAX_FILE_BYTES:
        raise UnsupportedModelError(
            f"the file would take about {n_bytes / 2**30:.1f} GB, and ONNX holds at most 2 GB. "
            "Refit with fewer or smaller trees, or export the members of an ensemble one by one."
        )


def element_type(dtype: DType) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)


def value_info(value: Value, shape: Sequence[int | None] | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(value.name, element_type(value.dtype), shape)


def _emit_filled(shape: Value, value: int, dtype: DType) -> Value:
    return shape.emit("ConstantOfShape", dtype=dtype, value=numpy_helper.from_array(np.array([value], dtype)))


def _is_one(factor: Any) -> bool:
    return isinstance(factor, int | float) and factor == 1
