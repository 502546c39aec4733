"""Infers the actual type of every value, and reports each place that needs a different one.

After a finding it continues as if the fix had been applied, so that one fault is reported once.
"""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import onnx
from onnx import NodeProto, TensorProto, TypeProto

from ...errors import InputError
from ...onnx_utils.protos import opsets_of, topological_order
from ..edits import Editor
from ..findings import Finding, error, warning
from ..types import elem_type, is_castable, shape_of, shapes_conflict, tensor_type, type_str
from . import control_flow, operators
from .reporter import Reporter
from .scope import UNKNOWN, InferredType, Scope

MAX_NESTING = 32
MAX_NODES_IN_CALLS = 200_000

#: A node of a standard domain, with its path and the type of its first input.
Visit = tuple[str, NodeProto, TypeProto | None]


@dataclass(frozen=True)
class TypeCheck:
    findings: Sequence[Finding]
    visited: Sequence[Visit]


def check_types(model: onnx.ModelProto, widen: bool = True) -> TypeCheck:
    """For `widen`, see `Reporter`. The model changes only when the fix of a finding is called."""
    reporter, graph = Reporter(Editor(model), widen), model.graph
    for untyped in (each for each in graph.input if type_str(each.type) is None):
        problem = (
            f"Input {untyped.name!r} has no complete type, which onnxruntime reports as "
            "'Unsupported type proto value case' or 'Invalid tensor data type'."
        )
        cure = "Declare its element type in the program that writes the file."
        reporter.report(error("untyped-input", f"input {untyped.name!r}", problem, cure))
    walker = _Walker(reporter, {(f.domain, f.name, getattr(f, "overload", "")): f for f in model.functions})
    inputs = [InferredType(each.type if type_str(each.type) else None, f"input {each.name!r}") for each in graph.input]
    walker.infer_graph(graph, inputs, Scope(graph, (), ChainMap(), opsets_of(model), {}, ()))
    return TypeCheck(list(reporter.findings.values()), walker.visited)


@dataclass
class _Walker:
    reporter: Reporter
    #: By domain, name and overload.
    functions: Mapping[tuple[str, str, str], onnx.FunctionProto]
    visited: list[Visit] = field(default_factory=list)
    nodes_in_calls: int = 0

    def infer_graph(self, graph: onnx.GraphProto, inputs: Sequence[InferredType], outer: Scope) -> list[InferredType]:
        scope = replace(outer, body=graph, values=outer.values.new_child())
        for constant in graph.initializer:
            onnx_type = tensor_type(constant.data_type, list(constant.dims))
            scope.values[constant.name] = InferredType(onnx_type, scope.at(f"initializer {constant.name!r}"), constant)
        for sparse in graph.sparse_initializer:
            onnx_type = tensor_type(sparse.values.data_type)
            scope.values[sparse.values.name] = InferredType(onnx_type, scope.at("a sparse initializer"))
        scope.values.update(zip((each.name for each in graph.input), inputs, strict=False))
        self._infer_nodes(scope, {each.name: each for each in graph.value_info})
        return [self._check_output(graph, position, scope) for position in range(len(graph.output))]

    def _infer_nodes(self, scope: Scope, declared: Mapping[str, onnx.ValueInfoProto]) -> None:
        if len(scope.path) > 2 * MAX_NESTING:
            raise InputError(f"The file nests graphs and functions more than {MAX_NESTING} deep, the doctor's limit.")
        nodes = scope.body.node
        self.nodes_in_calls += len(nodes) if scope.callers else 0
        if self.nodes_in_calls > MAX_NODES_IN_CALLS:
            raise InputError(
                f"The file's functions expand to more than {MAX_NODES_IN_CALLS} nodes, the doctor's limit."
            )
        for position in topological_order(nodes):
            node = nodes[position]
            label = f"{node.op_type} {node.name!r}" if node.name else f"{node.op_type} #{position}"
            inputs = [self._read(name, scope.at(label), scope) if name else UNKNOWN for name in node.input]
            outputs = self._infer_node(node, label, inputs, scope)
            for i, name in enumerate(node.output):
                known = outputs[i] if i < len(outputs) else UNKNOWN
                if name in declared:
                    known = self._check_declaration(declared[name], known, scope)
                scope.values[name] = known

    def _infer_node(self, node: NodeProto, label: str, inputs: list[InferredType], scope: Scope) -> list[InferredType]:
        if (function := self.functions.get((node.domain, node.op_type, getattr(node, "overload", "")))) is not None:
            return self._infer_call(function, node, label, inputs, scope)
        where = scope.at(label)
        if (schema := operators.schema_of(self.reporter, node, where, scope)) is None:
            return []
        inputs = operators.check_inputs(self.reporter, schema, node, where, inputs, scope)
        self.visited.append((where, node, inputs[0].type if inputs else None))
        if not node.domain and node.op_type in control_flow.RULES:
            return control_flow.ControlNode(self.reporter, self.infer_graph, node, label, scope).infer_outputs(inputs)
        return operators.infer_outputs(self.reporter, schema, node, where, inputs, scope)

    def _infer_call(
        self, function: onnx.FunctionProto, node: NodeProto, label: str, inputs: list[InferredType], scope: Scope
    ) -> list[InferredType]:
        name = f"{function.domain}.{function.name}"
        if name in scope.callers:
            problem = f"Function {name} calls itself, which ONNX forbids."
            self.reporter.report(error("recursion", scope.at(label), problem, "Write the repetition as a Loop."))
            return []
        attributes = {**{each.name: each for each in function.attribute_proto}, **scope.attributes_of(node)}
        values = ChainMap({each: inputs[i] if i < len(inputs) else UNKNOWN for i, each in enumerate(function.input)})
        path, opsets = (*scope.path, label, f"function {name}"), {**scope.opsets, **opsets_of(function)}
        inner = Scope(function, path, values, opsets, attributes, (*scope.callers, name))
        self._infer_nodes(inner, {})
        return [self._read(each, inner.at(f"output {each!r}"), inner) for each in function.output]

    def _read(self, name: str, where: str, scope: Scope) -> InferredType:
        if name not in scope.values:
            problem = f"Nothing produces {name!r} before it is read: its node is absent, or lies on a cycle."
            self.reporter.report(error("undefined", where, problem, "Export the model again."))
        return scope.values.get(name, UNKNOWN)

    def _check_declaration(self, declared: onnx.ValueInfoProto, known: InferredType, scope: Scope) -> InferredType:
        """A declaration counts where nothing was inferred. Where it contradicts the inference, it is the fault."""
        found, claimed, where = type_str(known.type), type_str(declared.type), scope.at(f"value {declared.name!r}")
        if known.type is None or found is None:
            return InferredType(declared.type, where) if claimed else known
        if claimed not in (None, found):
            problem, cure = f"It is declared {claimed}, but is {found}.", f"Declare {declared.name!r} as {found}."
            fix = partial(declared.type.CopyFrom, known.type)
            self.reporter.report(error("declaration", where, problem, cure, fix, found, claimed, known.origin))
        return known

    def _check_output(self, graph: onnx.GraphProto, position: int, scope: Scope) -> InferredType:
        declared = graph.output[position]
        where = scope.at(f"output {declared.name!r}")
        known = self._read(declared.name, where, scope)
        if is_castable(known.type) and is_castable(declared.type) and elem_type(known.type) != elem_type(declared.type):
            known = self.reporter.wrong_output(scope, graph, position, known, declared.type, "is declared")
        known = self._check_declaration(declared, known, scope)
        actual, claimed = shape_of(known.type), shape_of(declared.type)
        if not scope.path and (shapes_conflict(actual, claimed) or (actual is not None and claimed is None)):
            shape = tensor_type(TensorProto.FLOAT, actual).tensor_type.shape
            problem = f"It is declared with the shape {claimed}, but has {actual}."
            cure = f"Declare {declared.name!r} with the shape {actual}."
            fix = partial(declared.type.tensor_type.shape.CopyFrom, shape)
            self.reporter.report(warning("output-shape", where, problem, cure, fix))
        return known
