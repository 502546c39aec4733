"""The standard bodies of the accelerated functions. They run wherever the library is not loaded.

The library knows a function by its name, and a file can have only one body for a name. So a body holds nothing of a
model, not even a dtype or a width: it refers to the attributes of the node that calls it. docs/accelerator.md defines
those. A change to their meaning needs a new `FORMAT_VERSION`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import onnx
from onnx import AttributeProto, helper

from ...onnx_utils.accelerator import DOMAIN
from ...onnx_utils.builder import UNKNOWN_WIDTH, Graph, Target, Value
from ...onnx_utils.control_flow import emit_chunked
from ...onnx_utils.protos import ML, all_nodes, as_constant_node, sink_initializers
from ...utils.arrays import F32, F64, I32, I64, U8, DType

_INT, _INTS, _FLOATS, _TENSOR = AttributeProto.INT, AttributeProto.INTS, AttributeProto.FLOATS, AttributeProto.TENSOR
_OPERATOR_ATTRIBUTES = {
    "n_targets": _INT,
    "nodes_modes": AttributeProto.STRINGS,
    **dict.fromkeys(("nodes_treeids", "nodes_nodeids", "nodes_featureids", "nodes_truenodeids"), _INTS),
    **dict.fromkeys(("nodes_falsenodeids", "nodes_missing_value_tracks_true"), _INTS),
    **dict.fromkeys(("target_treeids", "target_nodeids", "target_ids"), _INTS),
    **dict.fromkeys(("nodes_values", "target_weights", "base_values"), _FLOATS),
}
_CONSTANT_ATTRIBUTES = {_INT: "value_int", _INTS: "value_ints", _TENSOR: "value"}


def forest(target: Target, is_double: bool) -> onnx.FunctionProto:
    return _function("Forest", target, is_double, ["X"], lambda x: _emit_sum(x, is_double))


def categorical_forest(target: Target, is_double: bool) -> onnx.FunctionProto:
    """Appends a 0/1 column for each category set to `X`, in chunks, because there can be thousands."""

    def emit_chunk(inputs: Sequence[Value]) -> Value:
        x, codes = inputs
        return _emit_sum(x.graph.concat([x, _emit_indicators(codes)]), is_double)

    def emit_body(x: Value, codes: Value) -> Value:
        return emit_chunked([x, codes], _emit_attribute(x.graph, "chunk_rows", _INT), emit_chunk)

    return _function("CategoricalForest", target, is_double, ["X", "codes"], emit_body, unread=["n_code_columns"])


def symmetric_forest(target: Target, is_double: bool) -> onnx.FunctionProto:
    def emit_body(x: Value) -> Value:
        chunk_rows = _emit_attribute(x.graph, "chunk_rows", _INT)
        return emit_chunked([x], chunk_rows, lambda inputs: _emit_symmetric_sum(inputs[0], F64 if is_double else F32))

    return _function("SymmetricForest", target, is_double, ["X"], emit_body)


def _function(
    name: str,
    target: Target,
    is_double: bool,
    inputs: Sequence[str],
    emit_body: Callable[..., Value],
    unread: Sequence[str] = (),
) -> onnx.FunctionProto:
    """`unread` are attributes that only the library reads."""
    graph = Graph(replace(target, subgraphs=True), unique_name=str)
    dtypes = {"X": F32, "codes": I32}  # no node of a body names the dtype of X
    result = emit_body(*(Value(graph, each, dtypes[each], UNKNOWN_WIDTH) for each in inputs))
    nodes, constants = graph.live_nodes([result.name])
    body = onnx.GraphProto(node=nodes, initializer=constants)
    sink_initializers(body)
    read = [attribute.ref_attr_name for node in all_nodes(nodes) for attribute in node.attribute]
    opsets = {"": target.opset, ML: max(min(target.ml_opset, 3), 1)}
    domains = {"", *(node.domain for node in all_nodes(nodes))}
    return helper.make_function(
        DOMAIN,
        name + "Double" * is_double,
        inputs,
        [result.name],
        [*map(as_constant_node, body.initializer), *body.node],
        [helper.make_opsetid(domain, opsets[domain]) for domain in sorted(domains)],
        sorted({"format_version", "n_features", *unread, *filter(None, read)}),
    )


def _emit_referring(
    graph: Graph, op_type: str, inputs: Sequence[Value], dtype: DType, references: dict[str, tuple[str, int]]
) -> Value:
    """A node whose attributes are the caller's: `references` has the caller's name and the type for each."""
    domain = ML if op_type == "TreeEnsembleRegressor" else ""
    node = helper.make_node(op_type, [each.name for each in inputs], [graph.name()], domain=domain)
    for name, (callers_name, attribute_type) in references.items():
        node.attribute.add(name=name, ref_attr_name=callers_name, type=attribute_type)
    return graph.append(node, dtype, UNKNOWN_WIDTH)


def _emit_attribute(graph: Graph, name: str, attribute_type: int, dtype: DType = I64) -> Value:
    return _emit_referring(graph, "Constant", [], dtype, {_CONSTANT_ATTRIBUTES[attribute_type]: (name, attribute_type)})


def _emit_sum(x: Value, is_double: bool) -> Value:
    """The tree operator, and for doubles the sum of its limbs, as in `tree_operator.emit_exact_sum`."""
    graph = x.graph
    types = {**_OPERATOR_ATTRIBUTES, **({"nodes_values_as_tensor": _TENSOR} if graph.target.ml_opset >= 3 else {})}
    sums = _emit_referring(graph, "TreeEnsembleRegressor", [x], F32, {name: (name, t) for name, t in types.items()})
    if not is_double:
        return sums
    scales = _emit_attribute(graph, "limb_scales", _TENSOR, F64)
    shape = graph.concat([graph.constant([-1], I64), scales.emit("Shape", dtype=I64)], axis=0)
    return (graph.emit("Reshape", sums.cast(F64), shape) * scales).sum(2, keep=False, width=UNKNOWN_WIDTH)


def _emit_indicators(codes: Value) -> Value:
    """`[rows, sets]` in the dtype of `X`, from a `feature_matrix.SetTable`. Constant folding builds it once."""
    graph = codes.graph
    shape = _emit_attribute(graph, "set_table_shape", _INTS)
    ones = graph.emit("CumSum", _emit_attribute(graph, "set_table_steps", _INTS), 0) - 1
    table = graph.emit("Reshape", graph.emit_indicator(ones, shape.emit("ReduceProd"), U8), shape)
    group_codes = graph.emit("Gather", codes, _emit_attribute(graph, "set_group_columns", _INTS), axis=1)
    is_member = graph.emit("Gather", table, group_codes + _emit_attribute(graph, "set_group_rows", _INTS).cast(I32))
    return _emit_referring(graph, "Cast", [is_member.emit("Flatten")], F32, {"to": ("input_type", _INT)})


def _emit_symmetric_sum(x: Value, dtype: DType) -> Value:
    """As `strategies.symmetric.emit_column_major`: the outcomes are `[depth, trees * rows]`."""
    graph = x.graph
    leaves, depth = _emit_attribute(graph, "leaf_values", _TENSOR, dtype), _emit_attribute(graph, "depth", _INT)
    n_trees, n_leaves = (graph.emit("Gather", leaves.emit("Shape", dtype=I64), axis) for axis in (0, 1))
    compared = graph.emit("Gather", x.transpose(), _emit_attribute(graph, "split_features", _INTS))
    goes_right = compared.exceeds(_emit_attribute(graph, "split_thresholds", _TENSOR, F32).reshape(-1, 1))
    bits = graph.emit("Gather", goes_right, _emit_attribute(graph, "tree_splits", _INTS)).cast(F32)
    powers = graph.emit("Gather", graph.constant(2.0 ** np.arange(16), F32), graph.emit("Range", 0, depth, 1))
    leaf = graph.emit("MatMul", powers.reshape(1, -1), _emit_with_rows(bits, depth))
    first_leaf = graph.emit("Range", 0, n_trees * n_leaves, n_leaves).cast(I32).reshape(-1, 1)
    values = graph.emit("Gather", leaves.emit("Flatten", axis=2), _emit_with_rows(leaf.cast(I32), n_trees) + first_leaf)
    return values.sum(0, keep=False, width=UNKNOWN_WIDTH)


def _emit_with_rows(x: Value, n_rows: Value) -> Value:
    """Reshapes to a matrix."""
    return x.graph.emit("Reshape", x, n_rows * [1, 0] - [0, 1])
