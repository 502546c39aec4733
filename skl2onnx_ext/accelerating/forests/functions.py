"""The standard bodies of the accelerated functions. They run wherever the library is not loaded.

The library knows a function by its name, and a file can have only one body for a name. So a body holds nothing of a
model, not even a dtype or a width: it refers to the attributes of the node that calls it. docs/accelerator.md defines
those. A change to their meaning needs a new `FORMAT_VERSION`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import onnx
from onnx import AttributeProto, helper

from ...onnx_utils.accelerator import DOMAIN
from ...onnx_utils.builder import UNKNOWN_WIDTH, Graph, Target, Value
from ...onnx_utils.control_flow import emit_chunked, emit_loop, emit_row_count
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
#: A limit of the file format.
MAX_SYMMETRIC_DEPTH = 16
_CONSTANT_ATTRIBUTES: dict[int, str] = {_INT: "value_int", _INTS: "value_ints", _TENSOR: "value"}


def forest(target: Target, extra: str, kind: str, is_double: bool) -> onnx.FunctionProto:
    """`extra` names the features that follow the columns of `X`, if any, and `kind` the form of the trees.

    The tree operator bounds its own memory. All other nodes run in chunks, because they can be thousands wide.
    """
    graph = Graph(replace(target, subgraphs=True), unique_name=str)
    x = Value(graph, "X", F32, UNKNOWN_WIDTH)  # no node of a body names its dtype
    inputs = [x, Value(graph, "codes", I32, UNKNOWN_WIDTH)] if extra else [x]

    def emit_chunk(chunk: Sequence[Value]) -> Value:
        if not extra:
            return _SUMS[kind](chunk[0], is_double)
        appended = _emit_referring(graph, "Cast", [_EXTRA_FEATURES[extra](*chunk)], F32, {"to": ("input_type", _INT)})
        return _SUMS[kind](graph.concat([chunk[0], appended]), is_double)

    chunk_rows = _emit_attribute(graph, "chunk_rows", _INT) if extra or kind != "Forest" else None
    result = emit_chunked(inputs, chunk_rows, emit_chunk)
    nodes, constants = graph.live_nodes([result.name])
    body = as_function_body(onnx.GraphProto(node=nodes, initializer=constants))
    read = [attribute.ref_attr_name for node in all_nodes(nodes) for attribute in node.attribute]
    attributes = sorted({"format_version", "n_features", *(["n_code_columns"] if extra else []), *filter(None, read)})
    opsets = {"": target.opset, ML: target.ml_opset}
    imports = [helper.make_opsetid(each, opsets[each]) for each in sorted({"", *(x.domain for x in all_nodes(nodes))})]
    name = extra + kind + "Double" * is_double
    return helper.make_function(DOMAIN, name, [each.name for each in inputs], [result.name], body, imports, attributes)


def _emit_referring(
    graph: Graph, op_type: str, inputs: Sequence[Value], dtype: DType, references: Mapping[str, tuple[str, int]]
) -> Value:
    """A node whose attributes are the caller's: `references` has the caller's name and the type for each."""
    domain = ML if op_type in ("TreeEnsembleRegressor", "LabelEncoder") else ""
    node = helper.make_node(op_type, [each.name for each in inputs], [graph.name()], domain=domain)
    for name, (callers_name, attribute_type) in references.items():
        node.attribute.add(name=name, ref_attr_name=callers_name, type=attribute_type)
    return graph.append(node, dtype, UNKNOWN_WIDTH)


def _emit_attribute(graph: Graph, name: str, attribute_type: int, dtype: DType = I64) -> Value:
    return _emit_referring(graph, "Constant", [], dtype, {_CONSTANT_ATTRIBUTES[attribute_type]: (name, attribute_type)})


def _emit_packed(graph: Graph, name: str, dtype: DType = I32) -> Value:
    """A tensor of integers, which the call may store in any type."""
    return _emit_attribute(graph, name, _TENSOR, U8).cast(dtype)


def _emit_take(matrix: Value, columns: Value) -> Value:
    return matrix.gather_elements(matrix.broadcast_rows(columns), axis=1)


def _emit_operator_sum(x: Value, is_double: bool) -> Value:
    """The tree operator, and for doubles the sum of its limbs, as in `tree_operator.emit_exact_sum`."""
    graph = x.graph
    types = {**_OPERATOR_ATTRIBUTES, **({"nodes_values_as_tensor": _TENSOR} if graph.target.ml_opset >= 3 else {})}
    sums = _emit_referring(graph, "TreeEnsembleRegressor", [x], F32, {name: (name, t) for name, t in types.items()})
    if not is_double:
        return sums
    scales = _emit_attribute(graph, "limb_scales", _TENSOR, F64)
    shape = graph.concat([graph.constant([-1], I64), scales.emit("Shape", dtype=I64)], axis=0)
    return (graph.emit("Reshape", sums.cast(F64), shape) * scales).sum(2, keep=False, width=UNKNOWN_WIDTH)


def _emit_indicators(x: Value, codes: Value) -> Value:
    """`[rows, sets]`. Constant folding builds the table once."""
    graph = codes.graph
    shape = _emit_attribute(graph, "set_table_shape", _INTS)
    ones = graph.emit("CumSum", _emit_attribute(graph, "set_table_steps", _INTS), 0) - 1
    table = graph.emit("Reshape", graph.emit_indicator(ones, shape.emit("ReduceProd"), U8), shape)
    group_codes = graph.emit("Gather", codes, _emit_attribute(graph, "set_group_columns", _INTS), axis=1)
    is_member = graph.emit("Gather", table, group_codes + _emit_attribute(graph, "set_group_rows", _INTS).cast(I32))
    return is_member.emit("Flatten")


def _emit_ctr_bins(x: Value, codes: Value) -> Value:
    """`[rows, ctrs]`. A MatMul adds the terms of a key, because ReduceSum need not wrap around."""
    graph, counts = x.graph, _emit_packed(x.graph, "hash_counts")
    starts = graph.emit("CumSum", counts, 0, exclusive=1)
    hashes = _emit_attribute(graph, "hash_values", _TENSOR)
    hashes = graph.emit("Gather", hashes, _emit_take(codes, _emit_packed(graph, "hash_columns")) + starts)
    compared = graph.emit("Gather", x, _emit_packed(graph, "bit_features"), axis=1)
    bits = compared.exceeds(_emit_attribute(graph, "bit_thresholds", _TENSOR, F32)).cast(I64)
    weights, minus_one = _emit_attribute(graph, "term_weights", _TENSOR), graph.constant([-1], I64)
    n_terms = _emit_attribute(graph, "n_terms", _INT).reshape(1)
    n_projections = weights.emit("Size") / n_terms
    factors = _emit_take(graph.concat([hashes, bits]), _emit_packed(graph, "term_elements").reshape(-1))
    terms = graph.emit("Reshape", factors * weights.reshape(-1), graph.concat([minus_one, n_terms], axis=0))
    sums = graph.emit("MatMul", terms, graph.emit("Expand", graph.constant(1, I64), n_terms).reshape(-1, 1))
    numbers = graph.emit("Range", 0, graph.emit("Squeeze", n_projections), 1)
    keys = graph.emit("Reshape", sums, graph.concat([minus_one, n_projections], axis=0)) + numbers
    mapping = {"keys_int64s": ("keys", _INTS), "values_int64s": ("key_rows", _INTS)}
    rows = graph.emit("Max", _emit_referring(graph, "LabelEncoder", [keys], I64, mapping), 0)  # -1 for an unseen key
    position = _emit_take(rows, _emit_packed(graph, "ctr_projections")) + _emit_packed(graph, "ctr_offsets", I64)
    bins = _emit_packed(graph, "ctr_bins").gather_elements(position.reshape(-1), axis=0)
    return graph.emit("Reshape", bins, position.emit("Shape"))


def _emit_compact_sum(x: Value, is_double: bool) -> Value:
    """Every row takes `depth` steps in every tree, at which a leaf leads to itself. The nodes are `[1, trees * rows]`.

    CumSum adds the trees in their order, as the library does.
    """
    graph, minus_one = x.graph, x.graph.constant([-1], I64)
    n_trees, n_outputs = (_emit_attribute(graph, name, _INT) for name in ("n_trees", "n_outputs"))
    features = _emit_packed(graph, "node_features")
    is_split = (features > 0).cast(I32)
    splits_so_far = graph.emit("CumSum", is_split, 0)
    split, number = graph.emit("Max", splits_so_far - 1, 0), graph.emit("CumSum", is_split * 0 + 1, 0) - 1
    left = number + is_split * (split * 2 + n_trees.cast(I32) - number)
    thresholds = graph.emit("Gather", _emit_attribute(graph, "split_thresholds", _TENSOR, F32), split)
    missing_right = graph.emit("Gather", _emit_packed(graph, "split_missing_left"), split).equal(0)
    columns, by_tree = x.transpose(), graph.concat([n_trees.reshape(1), minus_one], axis=0)

    def of(table: Value, node: Value) -> Value:
        return table.reshape(1, -1).gather_elements(node, axis=1)

    def advance(node: Value) -> Value:
        feature = of(features, node)
        values = columns.gather_elements(graph.emit("Reshape", graph.emit("Max", feature - 1, 0), by_tree), axis=0)
        values = values.reshape(1, -1)
        goes_right = graph.emit(
            "Or", values.exceeds(of(thresholds, node)), values.emit("IsNaN") & of(missing_right, node)
        )
        return replace(of(left, node) + (goes_right & (feature > 0)).cast(I32), width=UNKNOWN_WIDTH)

    roots = graph.emit("Range", 0, n_trees, 1).cast(I32).reshape(-1, 1)
    start = replace(graph.emit("Expand", roots, emit_row_count(x)).reshape(1, -1), width=UNKNOWN_WIDTH)
    leaf = of(number - splits_so_far, emit_loop(start, _emit_attribute(graph, "depth", _INT), advance))
    values = _emit_attribute(graph, "leaf_values", _TENSOR, F64 if is_double else F32)
    positions = graph.emit("CumSum", _emit_packed(graph, "leaf_steps", I64), 0) - 1
    size = (positions.emit("ReduceMax") / n_outputs + 1) * n_outputs
    table = graph.emit(
        "ScatterElements", graph.emit("Expand", graph.constant(0, values.dtype), size), positions, values
    )
    table = graph.emit("Reshape", table, graph.concat([minus_one, n_outputs.reshape(1)], axis=0))
    terms = graph.emit("Gather", table, graph.emit("Reshape", leaf, by_tree))
    return replace(
        graph.emit("Gather", graph.emit("CumSum", terms, graph.constant(0, I64)), n_trees - 1), width=UNKNOWN_WIDTH
    )


def _emit_symmetric_sum(x: Value, is_double: bool) -> Value:
    """As `strategies.symmetric.emit_row_major`: the outcomes are `[rows, depth, trees]`, and a Conv weighs them."""
    graph, leaves = x.graph, _emit_attribute(x.graph, "leaf_values", _TENSOR, F32)
    by_leaf = graph.emit("Transpose", leaves.cast(F64) if is_double else leaves, perm=[1, 2, 0])
    n_trees, n_outputs = (graph.emit("Gather", leaves.emit("Shape", dtype=I64), [axis]) for axis in (0, 2))
    depth = _emit_attribute(graph, "depth", _INT).reshape(1)

    def take(matrix: Value, name: str) -> Value:
        return _emit_take(matrix, _emit_attribute(graph, name, _INTS).cast(I32))

    goes_right = take(x, "split_features").exceeds(_emit_attribute(graph, "split_thresholds", _TENSOR, F32))
    minus_one, one = (graph.constant([each], I64) for each in (-1, 1))
    outcomes = take(goes_right.cast(F32), "tree_splits")
    bits = graph.emit("Reshape", outcomes, graph.concat([minus_one, depth, n_trees], axis=0))
    powers = graph.emit("Slice", graph.constant(2.0 ** np.arange(MAX_SYMMETRIC_DEPTH)[:, None], F32), one - 1, depth)
    weights = graph.emit("Expand", powers, graph.concat([n_outputs, depth, one], axis=0))
    leaf = graph.emit("Conv", bits, weights, graph.emit("Expand", graph.constant(0.5, F32), n_outputs)).cast(I32)
    return by_leaf.gather_elements(leaf, axis=0).sum(2, keep=False, width=UNKNOWN_WIDTH)


_SUMS = {"Forest": _emit_operator_sum, "CompactForest": _emit_compact_sum, "SymmetricForest": _emit_symmetric_sum}
_EXTRA_FEATURES = {"Categorical": _emit_indicators, "Ctr": _emit_ctr_bins}
