"""Finding patterns in a graph, and replacing the nodes that compute a tensor."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import count

import onnx
from onnx import helper, numpy_helper

from ..onnx_utils import metadata
from ..onnx_utils.accelerator import DOMAIN
from ..onnx_utils.builder import UNKNOWN_WIDTH, Graph, Target, Value
from ..onnx_utils.protos import (
    FUNCTIONS_IR_VERSION,
    ML,
    free_names,
    nodes_of,
    opsets_of,
    subgraphs,
    topological_order,
)
from ..onnx_utils.runtime import create_session
from ..utils.arrays import Array
from .tensor_types import TensorType, graphs_of, infer_types

#: Those with which a file expands its constants at load.
_FOLDED = {
    *("Add", "Cast", "Concat", "Constant", "ConstantOfShape", "CumSum", "Gather", "GatherElements", "Identity"),
    *("Reshape", "ScatterElements", "Shape", "Sub", "Transpose"),
}


class EditedFile:
    """A copy of a model, and what all its graphs share."""

    def __init__(self, original: onnx.ModelProto) -> None:
        self.model = onnx.ModelProto()
        self.model.CopyFrom(original)
        #: Only then may a pass rely on how the exporter builds its nodes.
        self.is_ours = any(each.key == metadata.KEY for each in original.metadata_props)
        self.has_new_calls = False
        self._types: dict[str, TensorType] = {}
        self._has_untyped_tensors = True
        taken = {name for node in nodes_of(original) for name in (*node.input, *node.output)}
        for graph in graphs_of(original.graph):  # no node need read these
            taken.update(each.name for each in (*graph.input, *graph.initializer, *graph.value_info))
        self._names = (name for i in count() if (name := f"a{i}") not in taken)

    @property
    def types(self) -> dict[str, TensorType]:
        """Inferred on first use after each change. A replaced tensor keeps the type that it had."""
        if self._has_untyped_tensors:
            self._types, self._has_untyped_tensors = infer_types(self.model, self.is_ours) | self._types, False
        return self._types

    @property
    def target(self) -> Target:
        opsets = opsets_of(self.model)
        return Target(opsets[""], opsets.get(ML, 3), allows=lambda op_type: True)

    def new_name(self) -> str:
        return next(self._names)

    def apply(self, rewrite: Callable[[Editor], None]) -> None:
        """To every graph, subgraphs first."""

        def visit(editor: Editor) -> None:
            for node in editor.nodes:
                for graph in subgraphs(node):
                    visit(Editor(self, graph, editor))
            rewrite(editor)
            self._has_untyped_tensors |= editor.finish()

        visit(Editor(self, self.model.graph))

    def add_function(self, function: onnx.FunctionProto) -> None:
        self.has_new_calls = True
        if not any((each.domain, each.name) == (DOMAIN, function.name) for each in self.model.functions):
            self.model.functions.append(function)
        needed, declared = {DOMAIN: 1, **opsets_of(function)}, opsets_of(self.model)
        self.model.opset_import.extend(helper.make_opsetid(*each) for each in needed.items() if each[0] not in declared)
        self.model.ir_version = max(self.model.ir_version, FUNCTIONS_IR_VERSION)


class Editor:
    """One graph or subgraph. New nodes are emitted into `graph`, and `replace` gives them their place."""

    def __init__(self, file: EditedFile, proto: onnx.GraphProto, outer: Editor | None = None) -> None:
        self.file, self.proto, self._outer = file, proto, outer
        self.graph = Graph(file.target, lambda _: file.new_name())
        #: As they were before this pass.
        self.nodes = list(proto.node)
        self._producers = {name: node for node in self.nodes for name in node.output}
        inputs = {each.name for each in proto.input}  # a caller may override the initializer of an input
        self._initializers = {each.name: each for each in proto.initializer if each.name not in inputs}
        self._constants: dict[str, Array | None] = {}
        self._replacements: dict[str, str] = {}

    def producer(self, name: str) -> onnx.NodeProto | None:
        """Also in the graphs around this one. None for an input or an initializer."""
        return self._producers.get(name) or (self._outer.producer(name) if self._outer else None)

    def match(self, name: str, *steps: str) -> list[onnx.NodeProto] | None:
        """The nodes that compute a tensor, last first, if they are of these operators of ONNX.

        The path goes on through each node's first input, or through its second for a step such as "Gather:1".
        """
        found = []
        for step in steps:
            (op_type, _, position), node = step.partition(":"), self.producer(name)
            if node is None or node.op_type != op_type or node.domain not in ("", ML):
                return None
            found.append(node)
            name = node.input[int(position or 0)]
        return found

    def constant(self, name: str) -> Array | None:
        """Also of a tensor that is computed from constants. None for any other."""
        if name not in self._constants:
            self._constants[name] = self._evaluate(name) if self._is_constant(name) else None
        return self._constants[name]

    def value(self, name: str) -> Value | None:
        """An existing tensor, for new nodes to read. None if its dtype is not known."""
        found = self.file.types.get(name)
        return found and Value(self.graph, name, found.dtype, found.width or UNKNOWN_WIDTH)

    def replace(self, name: str, value: Value) -> None:
        """From now on `value` is the tensor of that name. Its old nodes go if nothing else needs them."""
        self._replacements[name] = value.name

    def finish(self) -> bool:
        """Puts the new nodes in, and removes those that no output needs. Returns whether there were new ones."""
        if self._replacements:
            self._insert_new_nodes()
        needed = {each.name for each in (*self.proto.output, *self.proto.input)}
        for i in reversed(range(len(self.proto.node))):
            if needed.isdisjoint((node := self.proto.node[i]).output):
                del self.proto.node[i]
            else:
                needed.update(filter(None, _names_read(node)), node.output)
                needed.discard("")
        for entries in (self.proto.initializer, self.proto.value_info):
            for i in reversed([i for i, each in enumerate(entries) if each.name not in needed]):
                del entries[i]
        return bool(self._replacements)

    def _insert_new_nodes(self) -> None:
        nodes, constants = self.graph.live_nodes(list(self._replacements.values()))
        producers = {node.output[0]: node for node in nodes if len(node.output) == 1}
        read = {name for node in nodes for name in _names_read(node)}
        for name, new_name in self._replacements.items():
            old = self._producers[name].output
            old[list(old).index(name)] = self.file.new_name()
            if new_name not in read and (node := producers.pop(new_name, None)):
                node.output[0] = name
                self._replacements.update({k: name for k, v in self._replacements.items() if v == new_name})
            else:
                nodes.append(helper.make_node("Identity", [self._replacements[name]], [name]))
        self.proto.node.extend(nodes)
        self.proto.initializer.extend(constants)
        rank = {tuple(self.proto.node[i].output): n for n, i in enumerate(topological_order(self.proto.node))}
        self.proto.node.sort(key=lambda node: rank[tuple(node.output)])

    def _initializer(self, name: str) -> onnx.TensorProto | None:
        return self._initializers.get(name) or (self._outer._initializer(name) if self._outer else None)

    def _is_constant(self, name: str) -> bool:
        pending, seen = [name], set()
        while pending:
            if (name := pending.pop()) in seen or self._initializer(name):
                continue
            if (node := self.producer(name)) is None or node.op_type not in _FOLDED or node.domain:
                return False
            seen.add(name)
            pending += filter(None, node.input)
        return True

    def _evaluate(self, name: str) -> Array:
        node = self.producer(name)
        is_stored = node and node.op_type == "Constant" and node.attribute[0].name == "value"
        if tensor := node.attribute[0].t if node and is_stored else self._initializer(name):
            return numpy_helper.to_array(tensor)
        graph = self._cut_out(name)
        graph.output.add(name=name)
        opsets = [helper.make_opsetid("", self.graph.target.opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=FUNCTIONS_IR_VERSION)
        return create_session(model).run(None, {})[0]

    def _cut_out(self, constant: str) -> onnx.GraphProto:
        """Copies of the nodes and initializers that compute it."""
        graph, pending, seen = onnx.GraphProto(name="body"), [constant], {""}
        nodes = []
        while pending:
            if (name := pending.pop()) in seen:
                continue
            if tensor := self._initializer(name):
                graph.initializer.append(tensor)
                seen.add(name)
            elif node := self.producer(name):
                nodes.append(node)
                seen.update(node.output)
                pending += node.input
        graph.node.extend(nodes[i] for i in topological_order(nodes))
        return graph


def attributes_of(node: onnx.NodeProto) -> dict[str, onnx.AttributeProto]:
    return {each.name: each for each in node.attribute}


def _names_read(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for graph in subgraphs(node):
        yield from free_names(graph)
