"""The dtype and shape of every tensor of a file, as far as ONNX can infer them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import onnx
from onnx import helper

from ..onnx_utils.protos import ML, all_nodes, declared_shape, subgraphs
from ..utils.arrays import DType

#: Inference does not read a longer list, and copying the trees would take longer than all the rest.
_MAX_LIST_LENGTH = 1000
_TREE_LISTS = ("nodes_", "target_", "class_")
_FLOAT = onnx.TensorProto.FLOAT
#: ONNX infers nothing for these operators. The first ones have the type of another, and the others give floats.
_STAND_INS: dict[str, tuple[str, dict[str, Any]]] = {
    "Imputer": ("Identity", {}),
    **dict.fromkeys(("Normalizer", "Scaler"), ("Cast", {"to": _FLOAT})),
}
_FLOAT_MATRICES = ("FeatureVectorizer", "LinearRegressor", "SVMRegressor")


class TensorType(NamedTuple):
    dtype: DType
    #: None if the rank is not known.
    shape: tuple[int | None, ...] | None

    @property
    def width(self) -> int | None:
        """Of a matrix."""
        return self.shape[1] if self.shape and len(self.shape) == 2 else None


def infer_types(model: onnx.ModelProto, is_ours: bool) -> dict[str, TensorType]:
    """Leaves out a name that has two types, as it may in two subgraphs."""
    hollow = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import, functions=model.functions)
    copy_without_trees(model.graph, hollow.graph)
    for graph in graphs_of(hollow.graph):
        for node in chunk_slices(graph) if is_ours else ():
            node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output))
        for node in (each for each in graph.node if each.domain == ML):
            if node.op_type in _STAND_INS:
                op_type, attributes = _STAND_INS[node.op_type]
                node.CopyFrom(helper.make_node(op_type, node.input, node.output, **attributes))
            elif node.op_type in _FLOAT_MATRICES:
                graph.value_info.append(helper.make_tensor_value_info(node.output[0], _FLOAT, [None, None]))
    types: dict[str, set[TensorType]] = {}
    for name, each in _declared_types(onnx.shape_inference.infer_shapes(hollow).graph):
        types.setdefault(name, set()).add(each)
    return {name: found.pop() for name, found in types.items() if len(found) == 1}


def chunk_slices(body: onnx.GraphProto) -> list[onnx.NodeProto]:
    """If it is the body of `emit_chunked`: the nodes that take a chunk's rows, from the trip number times its size."""
    trip = body.input[0].name if body.input else None
    starts = {node.output[0] for node in body.node if node.op_type == "Mul" and node.input[0] == trip}
    return [node for node in body.node if node.op_type == "Slice" and len(node.input) == 3 and node.input[1] in starts]


def copy_without_trees(graph: onnx.GraphProto, copy: onnx.GraphProto) -> None:
    """The long lists of a tree operator keep only their first entries."""
    copy.name = graph.name
    for name in ("input", "output", "initializer"):
        getattr(copy, name).extend(getattr(graph, name))
    for node in graph.node:
        own = copy.node.add(op_type=node.op_type, domain=node.domain, input=node.input, output=node.output)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                copy_without_trees(attribute.g, own.attribute.add(name=attribute.name, type=attribute.type).g)
            elif (
                node.op_type != "TreeEnsemble"
                and attribute.name.startswith(_TREE_LISTS)
                and not attribute.HasField("t")
            ):
                lists = {name: getattr(attribute, name)[:_MAX_LIST_LENGTH] for name in ("ints", "floats", "strings")}
                own.attribute.add(name=attribute.name, type=attribute.type, **lists)
            else:
                own.attribute.append(attribute)


def graphs_of(main: onnx.GraphProto) -> list[onnx.GraphProto]:
    return [main, *(inner for node in all_nodes(main.node) for inner in subgraphs(node))]


def _declared_types(main: onnx.GraphProto) -> Iterator[tuple[str, TensorType]]:
    for graph in graphs_of(main):
        types = {t.name: (t.data_type, tuple[int | None, ...](t.dims)) for t in graph.initializer}
        for each in (*graph.output, *graph.value_info, *graph.input):
            tensor = each.type.tensor_type
            shape = tuple(declared_shape(each.type)) if tensor.HasField("shape") else None
            types[each.name] = tensor.elem_type, shape  # type: ignore[assignment]
        for name, (element_type, shape) in types.items():
            if element_type:
                yield name, TensorType(helper.tensor_dtype_to_np_dtype(element_type), shape)
