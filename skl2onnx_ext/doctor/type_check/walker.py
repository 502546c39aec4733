"""Works out the real type of every value, and reports each place where another is wanted.

After a finding it goes on as if the cure had been applied, so that one fault is reported once.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import onnx
from onnx import NodeProto, TensorProto, TypeProto

from ...errors import InputError
from ...onnx_utils.protos import opsets_of
from ..edits import Editor, topological_order
from ..findings import Finding, error, warning
from ..types import elem_type, is_castable, shape_of, shapes_conflict, tensor_type, type_str
from . import control_flow, operators
from .scope import UNKNOWN, InferredType, Scope

MAX_NESTING = 32
MAX_NODES_IN_CALLS = 200_000


class Inference:
    """`widen` says whether values that must agree are brought to the wider type, or the narrower."""

    def __init__(self, model: onnx.ModelProto, widen: bool = True) -> None:
        self.model, self.widen, self.editor = model, widen, Editor(model)
        self.findings: dict[tuple[str, str], Finding] = {}
        #: Each node of a standard domain, with its path and the type of its first input.
        self.visited: list[tuple[str, NodeProto, TypeProto | None]] = []
        self._functions = {(f.domain, f.name, getattr(f, "overload", "")): f for f in model.functions}
        self._nodes_in_calls = 0
        graph = model.graph
        for untyped in (each for each in graph.input if type_str(each.type) is None):
            self.report(
                error(
                    "untyped-input",
                    f"input {untyped.name!r}",
                    f"Input {untyped.name!r} has no complete type, which onnxruntime reports as "
                    "'Unsupported type proto value case' or 'Invalid tensor data type'.",
                    "Declare its element type in the program that writes the file.",
                )
            )
        inputs = [
            InferredType(each.type if type_str(each.type) else None, f"input {each.name!r}") for each in graph.input
        ]
        self.graph(graph, inputs, Scope(graph, (), ChainMap(), opsets_of(model), {}, ()))

    def report(self, finding: Finding) -> None:
        self.findings.setdefault((finding.where, finding.problem), finding)

    def graph(self, graph: onnx.GraphProto, inputs: Sequence[InferredType], outer: Scope) -> list[InferredType]:
        scope = replace(outer, body=graph, values=outer.values.new_child())
        for constant in graph.initializer:
            kind = tensor_type(constant.data_type, list(constant.dims))
            scope.values[constant.name] = InferredType(kind, scope.at(f"initializer {constant.name!r}"), constant)
        for sparse in graph.sparse_initializer:
            scope.values[sparse.values.name] = InferredType(
                tensor_type(sparse.values.data_type), scope.at("a sparse initializer")
            )
        scope.values.update(zip((each.name for each in graph.input), inputs, strict=False))
        self._nodes(scope, {each.name: each for each in graph.value_info})
        return [self._output(graph, position, scope) for position in range(len(graph.output))]

    def cast_input(
        self, scope: Scope, where: str, node: NodeProto, i: int, given: InferredType, wanted: TypeProto, why: str
    ) -> InferredType:
        """Reports an input of the wrong type, and gives it will be once cast."""
        name, can_cast = node.input[i], is_castable(given.type) and is_castable(wanted)
        fix = partial(self.editor.cast_input, scope.body, node, i, elem_type(wanted))
        self._mismatch("input-type", where, f"Input {name!r}", given, wanted, why, fix if can_cast else None)
        return given.retyped(wanted)

    def cast_output(
        self, scope: Scope, graph: onnx.GraphProto, i: int, given: InferredType, wanted: TypeProto, why: str
    ) -> InferredType:
        name, can_cast = graph.output[i].name, is_castable(given.type) and is_castable(wanted)
        fix = partial(self.editor.cast_output, graph, i, elem_type(wanted))
        where = scope.at(f"output {name!r}")
        self._mismatch("output-type", where, f"Output {name!r}", given, wanted, why, fix if can_cast else None)
        return given.retyped(wanted)

    def _mismatch(
        self,
        code: str,
        where: str,
        what: str,
        given: InferredType,
        wanted: TypeProto,
        why: str,
        fix: partial[None] | None,
    ) -> None:
        found, asked = type_str(given.type), type_str(wanted)
        cure = f"Cast {what[0].lower()}{what[1:]} to {asked}." if fix else f"Make it {asked} where it began."
        problem = f"{what} is {found}, but {why} {asked}."
        self.report(error(code, where, problem, cure, fix, found=found, wanted=asked, origin=given.origin))

    def _nodes(self, scope: Scope, declared: Mapping[str, onnx.ValueInfoProto]) -> None:
        if len(scope.path) > 2 * MAX_NESTING:
            raise InputError(f"The file nests graphs and functions more than {MAX_NESTING} deep, the doctor's limit.")
        nodes = scope.body.node
        self._nodes_in_calls += len(nodes) if scope.callers else 0
        if self._nodes_in_calls > MAX_NODES_IN_CALLS:
            raise InputError(
                f"The file's functions expand to more than {MAX_NODES_IN_CALLS} nodes, the doctor's limit."
            )
        for position in topological_order(nodes):
            node = nodes[position]
            label = f"{node.op_type} {node.name!r}" if node.name else f"{node.op_type} #{position}"
            inputs = [self._read(name, scope.at(label), scope) if name else UNKNOWN for name in node.input]
            outputs = self._node(node, label, inputs, scope)
            for i, name in enumerate(node.output):
                known = outputs[i] if i < len(outputs) else UNKNOWN
                scope.values[name] = self._against(declared[name], known, scope) if name in declared else known

    def _node(self, node: NodeProto, label: str, inputs: list[InferredType], scope: Scope) -> list[InferredType]:
        function = self._functions.get((node.domain, node.op_type, getattr(node, "overload", "")))
        if function is not None:
            return self._call(function, node, label, inputs, scope)
        schema = operators.schema_of(self, node, scope.at(label), scope)
        if schema is None:
            return []
        inputs = operators.check_inputs(self, schema, node, scope.at(label), inputs, scope)
        self.visited.append((scope.at(label), node, inputs[0].type if inputs else None))
        if not node.domain and node.op_type in control_flow.RULES:
            return control_flow.infer_outputs(self, node, label, inputs, scope)
        return operators.infer_outputs(self, schema, node, scope.at(label), inputs, scope)

    def _call(
        self, function: onnx.FunctionProto, node: NodeProto, label: str, inputs: list[InferredType], scope: Scope
    ) -> list[InferredType]:
        name = f"{function.domain}.{function.name}"
        if name in scope.callers:
            cure = "Write the repetition as a Loop."
            self.report(error("recursion", scope.at(label), f"Function {name} calls itself, which ONNX forbids.", cure))
            return []
        attributes = {**{each.name: each for each in function.attribute_proto}, **scope.attributes_of(node)}
        values = ChainMap({own: inputs[i] if i < len(inputs) else UNKNOWN for i, own in enumerate(function.input)})
        path, opsets = (*scope.path, label, f"function {name}"), {**scope.opsets, **opsets_of(function)}
        inner = Scope(function, path, values, opsets, attributes, (*scope.callers, name))
        self._nodes(inner, {})
        return [self._read(own, inner.at(f"output {own!r}"), inner) for own in function.output]

    def _read(self, name: str, where: str, scope: Scope) -> InferredType:
        if name not in scope.values:
            problem = f"Nothing gives {name!r} before it is read: its node is absent, or lies on a cycle."
            self.report(error("undefined", where, problem, "Export the model again."))
        return scope.values.get(name, UNKNOWN)

    def _against(self, declared: onnx.ValueInfoProto, known: InferredType, scope: Scope) -> InferredType:
        """A declaration fills a gap in what is known, and is mended where it contradicts it."""
        found, claimed = type_str(known.type), type_str(declared.type)
        where = scope.at(f"value {declared.name!r}")
        if known.type is None or found is None:
            return InferredType(declared.type, where) if claimed else known
        if claimed not in (None, found):
            problem, fix = f"It is declared {claimed}, but is {found}.", partial(declared.type.CopyFrom, known.type)
            more = {"found": found, "wanted": claimed, "origin": known.origin}
            self.report(error("declaration", where, problem, f"Declare {declared.name!r} as {found}.", fix, **more))
        return known

    def _output(self, graph: onnx.GraphProto, position: int, scope: Scope) -> InferredType:
        declared = graph.output[position]
        where = scope.at(f"output {declared.name!r}")
        known = self._read(declared.name, where, scope)
        if is_castable(known.type) and is_castable(declared.type) and elem_type(known.type) != elem_type(declared.type):
            known = self.cast_output(scope, graph, position, known, declared.type, "is declared")
        known = self._against(declared, known, scope)
        real, claimed = shape_of(known.type), shape_of(declared.type)
        if not scope.path and (shapes_conflict(real, claimed) or (real is not None and claimed is None)):
            fix = partial(
                declared.type.tensor_type.shape.CopyFrom, tensor_type(TensorProto.FLOAT, real).tensor_type.shape
            )
            problem = f"It is declared with the shape {claimed}, but has {real}."
            self.report(
                warning("output-shape", where, problem, f"Declare {declared.name!r} with the shape {real}.", fix)
            )
        return known
