"""Type checks for the operators that hold subgraphs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from onnx import GraphProto, NodeProto, TensorProto, TypeProto, helper

from ..findings import error
from ..types import common_type, shape_of, tensor_type, type_str
from .reporter import Reporter
from .scope import UNKNOWN, InferredType, Scope

#: From a graph, the types of its inputs and the enclosing scope to the types of its outputs.
InferGraph = Callable[[GraphProto, Sequence[InferredType], Scope], list[InferredType]]


@dataclass(frozen=True, eq=False)
class ControlNode:
    reporter: Reporter
    infer_graph: InferGraph
    proto: NodeProto
    label: str
    scope: Scope

    @property
    def where(self) -> str:
        return self.scope.at(self.label)

    def infer_outputs(self, inputs: Sequence[InferredType]) -> list[InferredType]:
        try:
            return RULES[self.proto.op_type](self, inputs)
        except (KeyError, IndexError):
            problem = "It lacks a graph, or its graph has too few inputs or outputs."
            self.reporter.report(error("structure", self.where, problem, "Export the model again."))
            return []

    def graph(self, name: str) -> GraphProto:
        return self.scope.attributes_of(self.proto)[name].g

    def infer_subgraph(self, name: str, inputs: Sequence[InferredType]) -> list[InferredType]:
        return self.infer_graph(self.graph(name), inputs, self.scope.within(self.label, name))

    def check_subgraph_output(
        self, name: str, position: int, given: InferredType, wanted: InferredType, why: str
    ) -> InferredType:
        """Requires output `position` of the subgraph `name` to have the wanted type."""
        if wanted.type is None or type_str(given.type) in (None, type_str(wanted.type)):
            return given
        inner = self.scope.within(self.label, name)
        return self.reporter.wrong_output(inner, self.graph(name), position, given, wanted.type, why)

    def check_body_input(self, position: int, given: InferredType, body_position: int) -> InferredType:
        """The type of an input of the node as its body receives it. Shapes may change between iterations."""
        declared = self.graph("body").input[body_position].type
        if given.type is None:
            return InferredType(declared if type_str(declared) else None, self.where)
        if _is_optional_of(declared, given.type):
            return InferredType(declared, given.origin)
        if type_str(declared) not in (None, type_str(given.type)):
            why = "its body declares"
            given = self.reporter.wrong_input(self.scope, self.where, self.proto, position, given, declared, why)
        return given.reshaped(shape_of(declared))


def _if(node: ControlNode, inputs: Sequence[InferredType]) -> list[InferredType]:
    branches = {name: node.infer_subgraph(name, []) for name in ("then_branch", "else_branch")}
    merged = []
    for i in range(len(node.proto.output)):
        results = {name: outputs[i] for name, outputs in branches.items() if outputs[i].type is not None}
        types = [known.type for known in results.values() if known.type is not None]
        if not types:
            merged.append(UNKNOWN)
            continue
        agreed = common_type(types, node.reporter.widen)
        wanted = next(known for known in results.values() if known.type is agreed)
        for name, known in results.items():
            node.check_subgraph_output(name, i, known, wanted, "the other branch of the If gives")
        shapes = [shape_of(each) for each in types]
        merged.append(wanted.reshaped(shapes[0] if shapes == shapes[:1] * 2 else None))
    return merged


def _stacked(known: InferredType, on_first_axis: bool = True) -> InferredType:
    shape = shape_of(known.type)
    return known.reshaped([None, *shape] if shape is not None and on_first_axis else None)


def _is_optional_of(optional: TypeProto | None, value: TypeProto | None) -> bool:
    """A loop may carry a plain value where its body takes an optional one."""
    return type_str(optional) == f"optional({type_str(value)})"


def _loop_carried(
    node: ControlNode, states: Sequence[InferredType], outputs: Sequence[InferredType], first: int
) -> list[InferredType]:
    ends = [
        outputs[first + i]
        if _is_optional_of(state.type, outputs[first + i].type)
        else node.check_subgraph_output("body", first + i, outputs[first + i], state, "the loop carries it as")
        for i, state in enumerate(states)
    ]
    return [known.reshaped(None) for known in ends]


def _loop(node: ControlNode, inputs: Sequence[InferredType]) -> list[InferredType]:
    trip = InferredType(tensor_type(TensorProto.INT64, []), node.where)
    condition = InferredType(tensor_type(TensorProto.BOOL), node.where)
    states = [node.check_body_input(i, inputs[i], i) for i in range(2, len(inputs))]
    outputs = node.infer_subgraph("body", [trip, condition, *states])
    node.check_subgraph_output("body", 0, outputs[0], condition, "a Loop's condition is")
    return [*_loop_carried(node, states, outputs, 1), *map(_stacked, outputs[1 + len(states) :])]


def _scan(node: ControlNode, inputs: Sequence[InferredType]) -> list[InferredType]:
    first = 1 if node.scope.opsets[""] < 9 else 0  # the first version starts with the lengths
    body_inputs = [node.check_body_input(i, inputs[i], i - first) for i in range(first, len(inputs))]
    states = body_inputs[: len(body_inputs) - node.scope.attributes_of(node.proto)["num_scan_inputs"].i]
    outputs = node.infer_subgraph("body", body_inputs)
    return [*_loop_carried(node, states, outputs, 0), *(_stacked(known, False) for known in outputs[len(states) :])]


def _sequence_map(node: ControlNode, inputs: Sequence[InferredType]) -> list[InferredType]:
    def item(known: InferredType) -> InferredType:
        is_sequence = known.type is not None and known.type.HasField("sequence_type")
        return InferredType(known.type.sequence_type.elem_type, known.origin) if known.type and is_sequence else known

    outputs = node.infer_subgraph("body", [item(known) for known in inputs])
    return [
        InferredType(helper.make_sequence_type_proto(each.type), each.origin) if each.type is not None else each
        for each in outputs
    ]


RULES: dict[str, Callable[[ControlNode, Sequence[InferredType]], list[InferredType]]] = {
    "If": _if,
    "Loop": _loop,
    "Scan": _scan,
    "SequenceMap": _sequence_map,
}
