"""Collects the findings of a type check, each with the edit that fixes it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import onnx
from onnx import NodeProto, TypeProto

from ..edits import Editor
from ..findings import Finding, error
from ..types import elem_type, is_castable, shape_of, type_str, with_shape
from .scope import InferredType, Scope


@dataclass
class Reporter:
    """`why` is always the part of a sentence that leads up to the wanted type, such as "its thresholds are"."""

    editor: Editor
    #: Whether values that must have one type are cast to the wider of theirs, or to the narrower.
    widen: bool
    #: By place and problem, so that a function that is called twice is reported once.
    findings: dict[tuple[str, str], Finding] = field(default_factory=dict)

    def report(self, finding: Finding) -> None:
        self.findings.setdefault((finding.where, finding.problem), finding)

    def wrong_input(
        self, scope: Scope, where: str, node: NodeProto, i: int, given: InferredType, wanted: TypeProto, why: str
    ) -> InferredType:
        """Reports that input `i` has the wrong type, and returns its type after the fix."""
        fix = partial(self.editor.cast_input, scope.body, node, i, elem_type(wanted))
        return self._mismatch("input", node.input[i], where, given, wanted, why, fix)

    def wrong_output(
        self, scope: Scope, graph: onnx.GraphProto, i: int, given: InferredType, wanted: TypeProto, why: str
    ) -> InferredType:
        """Reports that the graph's output `i` has the wrong type, and returns its type after the fix."""
        name, fix = graph.output[i].name, partial(self.editor.cast_output, graph, i, elem_type(wanted))
        return self._mismatch("output", name, scope.at(f"output {name!r}"), given, wanted, why, fix)

    def _mismatch(
        self,
        role: str,
        name: str,
        where: str,
        given: InferredType,
        wanted: TypeProto,
        why: str,
        cast: Callable[[], None],
    ) -> InferredType:
        found, needed = type_str(given.type), type_str(wanted)
        fix = cast if is_castable(given.type) and is_castable(wanted) else None
        problem = f"{role.title()} {name!r} is {found}, but {why} {needed}."
        cure = f"Cast {role} {name!r} to {needed}." if fix else f"Change its producer's output type to {needed}."
        self.report(error(f"{role}-type", where, problem, cure, fix, found=found, wanted=needed, origin=given.origin))
        return InferredType(with_shape(wanted, shape_of(given.type)), given.origin)
