"""Walking and renaming ONNX protos, subgraphs included."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx

from ..utils.arrays import I64, Array

ML = "ai.onnx.ml"
#: The domain of the model-local functions that an export defines.
LOCAL = "local"
#: The first that has model-local functions.
FUNCTIONS_IR_VERSION = 8
OLD_TREE_OPERATORS = ("TreeEnsembleRegressor", "TreeEnsembleClassifier")
TREE_OPERATORS = (*OLD_TREE_OPERATORS, "TreeEnsemble")


def declared_shape(onnx_type: onnx.TypeProto) -> list[int | None]:
    return [dim.dim_value or None for dim in onnx_type.tensor_type.shape.dim]


def add_list_attribute(node: onnx.NodeProto, name: str, array: Array) -> None:
    """Adds the list directly, because `helper.make_attribute` would check the type of every element in Python."""
    if array.dtype.kind == "O":
        node.attribute.add(name=name, type=onnx.AttributeProto.STRINGS, strings=array.tolist())
    elif array.dtype.kind == "f":
        node.attribute.add(name=name, type=onnx.AttributeProto.FLOATS, floats=array.tolist())
    else:
        node.attribute.add(name=name, type=onnx.AttributeProto.INTS, ints=array.astype(I64).tolist())


def packed(values: Array) -> onnx.TensorProto:
    """Integers from 0 up, in the narrowest type."""
    return onnx.numpy_helper.from_array(values.astype(np.min_scalar_type(values.max(initial=0))))


def attribute_values(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def nodes_of(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    yield from all_nodes(model.graph.node)
    for function in model.functions:
        yield from all_nodes(function.node)


def names_read_by(node: onnx.NodeProto) -> set[str]:
    """Every name that the node or a graph within it reads."""
    return {name for inner in all_nodes([node]) for name in inner.input}


def live_nodes(nodes: Sequence[onnx.NodeProto], outputs: Iterable[str]) -> tuple[list[onnx.NodeProto], set[str]]:
    """The nodes that the named outputs depend on, and all names that those need."""
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if wanted.intersection(node.output):
            kept.append(node)
            wanted.update(names_read_by(node))
    return kept[::-1], wanted


def topological_order(nodes: Sequence[onnx.NodeProto]) -> list[int]:
    """Kahn's algorithm, keeping as close to the given order as possible. Nodes on a cycle come last."""
    producer = {name: i for i, node in enumerate(nodes) for name in node.output if name}
    dependencies = [{producer[name] for name in _outer_names(node) if name in producer} for node in nodes]
    if all(before < i for i, needed in enumerate(dependencies) for before in needed):
        return list(range(len(nodes)))
    dependents: list[list[int]] = [[] for _ in nodes]
    for i, needed in enumerate(dependencies):
        for before in needed:
            dependents[before].append(i)
    ready, order = [i for i, needed in enumerate(dependencies) if not needed], []
    while ready:
        order.append(heapq.heappop(ready))
        for dependent in dependents[order[-1]]:
            dependencies[dependent].discard(order[-1])
            if not dependencies[dependent]:
                heapq.heappush(ready, dependent)
    return order + [i for i, needed in enumerate(dependencies) if needed]


def _outer_names(node: onnx.NodeProto) -> set[str]:
    inner = {name for graph in subgraphs(node) for each in all_nodes(graph.node) for name in each.output}
    return (names_read_by(node) - inner) | set(node.input)


def with_outputs(model: onnx.ModelProto, names: Collection[str]) -> onnx.ModelProto:
    """The model itself if it has no other outputs. Otherwise a copy without those, and without their nodes."""
    if all(output.name in names for output in model.graph.output):
        return model
    nodes, needed = live_nodes(model.graph.node, names)
    needed.update(each.name for each in model.graph.input)
    outputs = [output for output in model.graph.output if output.name in names]
    constants = [tensor for tensor in model.graph.initializer if tensor.name in needed]
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    copy.graph.CopyFrom(onnx.helper.make_graph(nodes, model.graph.name, model.graph.input, outputs, constants))
    needed.update(name for node in nodes for name in node.output)
    copy.graph.value_info.extend(each for each in model.graph.value_info if each.name in needed)
    return drop_uncalled_functions(copy)


def drop_uncalled_functions(model: onnx.ModelProto) -> onnx.ModelProto:
    """Changes the model."""
    for i in reversed(range(len(model.functions))):
        own = model.functions[i].domain, model.functions[i].name
        if not any((node.domain, node.op_type) == own for node in nodes_of(model)):
            del model.functions[i]
    return model


def free_names(graph: onnx.GraphProto) -> list[str]:
    """The names that the graph reads from outside, in order of appearance."""
    own = {each.name for each in (*graph.input, *graph.initializer)}
    own.update(name for node in graph.node for name in node.output)
    read: list[str] = []
    for node in graph.node:
        read += [*node.input, *(name for inner in subgraphs(node) for name in free_names(inner))]
    return [name for name in dict.fromkeys(read) if name and name not in own]


def as_constant_node(tensor: onnx.TensorProto) -> onnx.NodeProto:
    return onnx.helper.make_node("Constant", [], [tensor.name], value=tensor)


def sink_initializers(graph: onnx.GraphProto) -> None:
    """Moves each initializer into the only subgraph that reads it, if there is one.

    onnxruntime pays on every run for each name that a subgraph reads from outside. One that has other readers too
    becomes a Constant node, because `onnx.compose.add_prefix` would not rename an initializer inside the subgraph.
    """
    inner = [each for node in graph.node for each in subgraphs(node)]
    readers = {name: [graph] for node in graph.node for name in node.input}
    for each in inner:
        for name in {name for node in each.node for name in names_read_by(node)}:
            readers.setdefault(name, []).append(each)
    for position in reversed(range(len(graph.initializer))):
        first, *others = readers.get(graph.initializer[position].name, [graph])
        if first is not graph and not others:
            first.initializer.append(graph.initializer.pop(position))
        elif others:
            graph.node.insert(0, as_constant_node(graph.initializer.pop(position)))
    for each in inner:
        sink_initializers(each)


def as_function_body(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """A function has no initializers, so those that no subgraph takes become Constant nodes. Changes the graph."""
    sink_initializers(graph)
    return [*map(as_constant_node, graph.initializer), *graph.node]


def rename_in_nodes(nodes: Iterable[onnx.NodeProto], new_name: Callable[[str], str]) -> None:
    for node in nodes:
        node.input[:] = [name and new_name(name) for name in node.input]
        node.output[:] = [name and new_name(name) for name in node.output]
        for graph in subgraphs(node):
            rename_in_graph(graph, new_name)


def rename_in_graph(graph: onnx.GraphProto, new_name: Callable[[str], str]) -> None:
    rename_in_nodes(graph.node, new_name)
    for entries in (graph.input, graph.output, graph.value_info, graph.initializer):
        for entry in entries:
            entry.name = new_name(entry.name)


def opsets_of(model: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    """The opset of each domain, with "" for the main one. Where a domain is listed twice, runtimes take the last."""
    return {"" if opset.domain == "ai.onnx" else opset.domain: opset.version for opset in model.opset_import}
