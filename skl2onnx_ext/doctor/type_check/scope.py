"""The types that are known at one place in a file."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, replace

from onnx import AttributeProto, NodeProto, TensorProto, TypeProto

from ..edits import Body
from ..types import Attributes, Shape, with_shape


@dataclass(frozen=True, eq=False)
class InferredType:
    type: TypeProto | None
    #: The first node, input or constant that had this element type.
    origin: str | None = None
    constant: TensorProto | None = None

    def reshaped(self, shape: Shape | None) -> InferredType:
        return InferredType(with_shape(self.type, shape), self.origin)


UNKNOWN = InferredType(None)


@dataclass(eq=False)
class Scope:
    """One graph or function body. The walk adds to `values` as it goes."""

    body: Body
    path: tuple[str, ...]
    values: ChainMap[str, InferredType]
    opsets: Mapping[str, int]
    #: Inside a function: the attributes of the call.
    attributes: Attributes
    callers: tuple[str, ...]

    def at(self, label: str) -> str:
        return " > ".join((*self.path, label))

    def within(self, *labels: str) -> Scope:
        return replace(self, path=(*self.path, *labels))

    def attributes_of(self, node: NodeProto) -> dict[str, AttributeProto]:
        given = {a.name: self.attributes.get(a.ref_attr_name) if a.ref_attr_name else a for a in node.attribute}
        return {name: attribute for name, attribute in given.items() if attribute is not None}
