"""The edits that repair a graph. New nodes are appended, and `sort_nodes` then puts them in their place."""

import itertools

import onnx
from onnx import helper

from ..onnx_utils.protos import nodes_of, rename_in_nodes, subgraphs, topological_order

Body = onnx.GraphProto | onnx.FunctionProto


class Editor:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        self._taken: set[str] | None = None

    def cast_input(self, body: Body, node: onnx.NodeProto, position: int, to: int) -> None:
        cast = self._fresh(node.input[position])
        self._add_cast(body, node.input[position], cast, to)
        node.input[position] = cast

    def cast_output(self, graph: onnx.GraphProto, position: int, to: int) -> None:
        """The output keeps its name if a node of this graph produces it."""
        output = graph.output[position]
        name, fresh = output.name, self._fresh(output.name)
        if any(name in node.output for node in graph.node):
            rename_in_nodes(graph.node, lambda each: fresh if each == name else each)
            for declared in (*graph.value_info, *(other for i, other in enumerate(graph.output) if i != position)):
                declared.name = fresh if declared.name == name else declared.name
            self._add_cast(graph, fresh, name, to)
        else:
            self._add_cast(graph, name, fresh, to)
            output.name = fresh
        output.type.tensor_type.elem_type = to

    def set_opset(self, domain: str, version: int) -> None:
        for holder in (self.model, *self.model.functions):
            for opset in holder.opset_import:
                if opset.domain == domain or (not domain and opset.domain == "ai.onnx"):
                    opset.version = version

    def _add_cast(self, body: Body, source: str, target: str, to: int) -> None:
        body.node.append(helper.make_node("Cast", [source], [target], to=to))
        main = [opset for opset in self.model.opset_import if opset.domain in ("", "ai.onnx")]
        for holder in (self.model, *self.model.functions):
            if not any(opset.domain in ("", "ai.onnx") for opset in holder.opset_import):
                holder.opset_import.append(helper.make_opsetid("", main[-1].version if main else 13))

    def _fresh(self, name: str) -> str:
        if self._taken is None:
            self._taken = {each for node in nodes_of(self.model) for each in (*node.input, *node.output)}
        names = (f"{name}_cast{i or ''}" for i in itertools.count())
        fresh = next(each for each in names if each not in self._taken)
        self._taken.add(fresh)
        return fresh


def sort_nodes(body: Body) -> None:
    for node in body.node:
        for graph in subgraphs(node):
            sort_nodes(graph)
    order = topological_order(body.node)
    if order != sorted(order):
        nodes = [onnx.NodeProto.FromString(body.node[i].SerializeToString()) for i in order]
        del body.node[:]
        body.node.extend(nodes)
