"""The standard bodies of the accelerated functions. They run wherever the library is not loaded.

The library knows a function by its name, and a file can have only one body for a name. So a body holds nothing of a
model, not even a dtype or a width: it refers to the attributes of the node that calls it. docs/accelerator.md defines
those. A change to their meaning needs a new `FORMAT_VERSION`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import onnx
from onnx import AttributeProto, helper

from ...onnx_utils.accelerator import DOMAIN
from ...onnx_utils.builder import UNKNOWN_WIDTH, Graph, Target, Value
from ...onnx_utils.control_flow import emit_chunked
from ...onnx_utils.protos import ML, all_nodes, as_function_body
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
#: Of a symmetric tree, in the file format.
_MAX_DEPTH = 16
_CONSTANT_ATTRIBUTES: dict[int, str] = {_INT: "value_int", _INTS: "value_ints", _TENSOR: "value"}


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
        return emit_chunked([x], chunk_rows, lambda inputs: _emit_symmetric_sum(inputs[0], is_double))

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
    body = as_function_body(onnx.GraphProto(node=nodes, initializer=constants))
    read = [attribute.ref_attr_name for node in all_nodes(nodes) for attribute in node.attribute]
    attributes = sorted({"format_version", "n_features", *unread, *filter(None, read)})
    opsets = {"": target.opset, ML: max(min(target.ml_opset, 3), 1)}
    domains = {"", *(node.domain for node in all_nodes(nodes))}
    imports = [helper.make_opsetid(domain, opsets[domain]) for domain in sorted(domains)]
    return helper.make_function(DOMAIN, name + "Double" * is_double, inputs, [result.name], body, imports, attributes)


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


def _emit_symmetric_sum(x: Value, is_double: bool) -> Value:
    """As `strategies.symmetric.emit_row_major`: the outcomes are `[rows, depth, trees]`, and a Conv weighs them."""
    graph, leaves = x.graph, _emit_attribute(x.graph, "leaf_values", _TENSOR, F32)
    by_leaf = graph.emit("Transpose", leaves.cast(F64) if is_double else leaves, perm=[1, 2, 0])
    n_trees, n_outputs = (graph.emit("Gather", leaves.emit("Shape", dtype=I64), [axis]) for axis in (0, 2))
    depth = _emit_attribute(graph, "depth", _INT).reshape(1)

    def take(matrix: Value, name: str) -> Value:
        return matrix.gather_elements(x.broadcast_rows(_emit_attribute(graph, name, _INTS).cast(I32)), axis=1)

    goes_right = take(x, "split_features").exceeds(_emit_attribute(graph, "split_thresholds", _TENSOR, F32))
    minus_one, one = (graph.constant([each], I64) for each in (-1, 1))
    outcomes = take(goes_right.cast(F32), "tree_splits")
    bits = graph.emit("Reshape", outcomes, graph.concat([minus_one, depth, n_trees], axis=0))
    powers = graph.emit("Slice", graph.constant(2.0 ** np.arange(_MAX_DEPTH)[:, None], F32), one - 1, depth)
    weights = graph.emit("Expand", powers, graph.concat([n_outputs, depth, one], axis=0))
    leaf = graph.emit("Conv", bits, weights, graph.emit("Expand", graph.constant(0.5, F32), n_outputs)).cast(I32)
    return by_leaf.gather_elements(leaf, axis=0).sum(2, keep=False, width=UNKNOWN_WIDTH)
