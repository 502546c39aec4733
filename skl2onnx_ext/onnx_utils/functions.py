"""Stores a tree operator once, although both branches of an If run it.

The If goes into a model-local function. The operator's large attributes go on the one node that calls the function,
and each copy of the operator refers to them. A function for the operator alone would be simpler, but
`onnx.compose.add_prefix` renames a function without renaming its calls inside subgraphs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import onnx
from onnx import helper

from .builder import Graph, Value
from .protos import LOCAL, ML, TREE_OPERATORS, all_nodes, as_function_body, free_names, rename_in_nodes


@dataclass(frozen=True, eq=False)
class SharedNodes:
    """Nodes from `parameters` to `result`. One of them holds trees, and its attributes refer to `operator`'s."""

    parameters: Sequence[Value]
    nodes: Sequence[onnx.NodeProto]
    result: Value
    operator: onnx.NodeProto

    @classmethod
    def record(cls, like: Sequence[Value], emit_body: Callable[..., Value]) -> SharedNodes:
        """For arguments with the dtypes and widths of `like`. The body may read no other value but constants."""
        graph = like[0].graph
        parameters = [graph.placeholder(each) for each in like]
        with graph.isolated_scope():
            result = emit_body(*parameters)
            nodes = graph.live_nodes([result.name])[0]
        ((i, operator),) = ((i, node) for i, node in enumerate(nodes) if node.op_type in TREE_OPERATORS)
        nodes[i] = helper.make_node(operator.op_type, operator.input, operator.output, domain=operator.domain)
        nodes[i].attribute.extend(map(_as_reference, operator.attribute))
        return cls(parameters, nodes, result, operator)

    def emit_copy(self, arguments: Sequence[Value]) -> Value:
        """Only inside `emit_function_call`."""
        graph, copies = arguments[0].graph, onnx.GraphProto(node=self.nodes).node
        names = {each.name: argument.name for each, argument in zip(self.parameters, arguments, strict=True)}
        names.update({name: graph.name() for node in copies for name in node.output})
        rename_in_nodes(copies, lambda name: names.get(name, name))
        graph.extend(list(copies))
        return Value(graph, names[self.result.name], self.result.dtype, self.result.width)


def emit_function_call(graph: Graph, emit_body: Callable[[], tuple[Value, SharedNodes]]) -> Value:
    """The body's result. The values that it reads from outside become the arguments."""
    with graph.subgraph() as finish:
        result, shared = emit_body()
        body = finish([], [(result, None)])
    read = dict.fromkeys(free_names(body))
    constants = {tensor.name: tensor for tensor in graph.initializers if tensor.name in read}
    arguments = [name for name in read if name not in constants]
    body.initializer.extend(constants.values())
    call = shared.operator  # changed in place, because copying its attributes takes long
    call.op_type, call.input[:] = graph.unique_name(f"Trees{len(graph.functions)}"), arguments
    return emit_call(call, arguments, body, replace(result, name=body.output[0].name))


def emit_call(call: onnx.NodeProto, parameters: Sequence[str], body: onnx.GraphProto, result: Value) -> Value:
    """Defines the function that `call` names, and gives the call its domain and its output."""
    graph, attributes, nodes = result.graph, [each.name for each in call.attribute], as_function_body(body)
    opsets, used = {"": graph.target.opset, ML: min(graph.target.ml_opset, 3)}, {n.domain for n in all_nodes(nodes)}
    imports = [helper.make_opsetid(*each) for each in opsets.items() if each[0] in used]
    graph.functions.append(
        helper.make_function(LOCAL, call.op_type, parameters, [result.name], nodes, imports, attributes)
    )
    graph.other_domains[LOCAL] = 1
    call.domain, call.output[:] = LOCAL, [graph.name()]
    return graph.append(call, result.dtype, result.width)


def _as_reference(attribute: onnx.AttributeProto) -> onnx.AttributeProto:
    if attribute.type == onnx.AttributeProto.INT:  # shape inference reads it
        return attribute
    return onnx.AttributeProto(name=attribute.name, type=attribute.type, ref_attr_name=attribute.name)
