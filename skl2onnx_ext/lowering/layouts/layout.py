"""What every layout gets and gives, and the default layout."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import onnx
from onnx import helper

from ...errors import OptionError
from ...onnx_utils import metadata
from ...onnx_utils.builder import Graph, Value, value_info
from ...utils.arrays import DType


@dataclass(frozen=True, eq=False)
class ModelInputs:
    """A converted model, with the inputs of the default layout."""

    graph: Graph
    declared: Sequence[onnx.ValueInfoProto]
    #: For each input, the original names of its columns, if they are known.
    names: Sequence[Sequence[str] | None]
    #: The number of columns of all inputs.
    width: int
    #: The positions, among those, of the columns that hold dates.
    dates: Collection[int]
    #: The dtype that the option `precision` asks for, if any.
    precision_dtype: DType | None

    @property
    def widths(self) -> list[int]:
        """Only a single input can leave its width open."""
        dims = [each.type.tensor_type.shape.dim for each in self.declared]
        return [self.width] if len(dims) == 1 else [each[1].dim_value if len(each) == 2 else 1 for each in dims]

    @property
    def given_names(self) -> list[str] | None:
        names = [name for each in self.names for name in each or ()]
        return names if len(names) == self.width else None

    @property
    def column_names(self) -> list[str]:
        """x0, x1 and so on if the columns have none, as in scikit-learn."""
        return self.given_names or [f"x{i}" for i in range(self.width)]

    @property
    def n_rows(self) -> int | None:
        """If the inputs fix it."""
        return next((dim.dim_value or None for dim in self.declared[0].type.tensor_type.shape.dim), None)

    def values(self) -> list[Value]:
        if not all(each.type.HasField("tensor_type") for each in self.declared):
            raise OptionError(
                "its inputs are not all tensors, so they have no other layout. Remove the option 'inputs'."
            )
        dtypes = [helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type) for each in self.declared]
        inputs = zip(self.declared, dtypes, self.widths, strict=True)
        return [Value(self.graph, each.name, dtype, width) for each, dtype, width in inputs]

    def is_vector(self, value: Value) -> bool:
        return any(each.name == value.name and len(each.type.tensor_type.shape.dim) == 1 for each in self.declared)


@dataclass(frozen=True, eq=False)
class Layout:
    #: The file's inputs, under names that are unique in the graph.
    inputs: Sequence[onnx.ValueInfoProto]
    #: For each, its entry in the metadata. With a "name" if it must have that very name.
    entries: Sequence[dict[str, Any]]
    #: In topological order.
    nodes: Sequence[onnx.NodeProto]


def column_inputs(model: ModelInputs, outputs: Sequence[str]) -> Layout:
    entries, first = [], 0
    for names, width in zip(model.names, model.widths, strict=True):
        entries.append(input_metadata(names, [i - first for i in sorted(model.dates) if first <= i < first + width]))
        first += width
    return Layout(model.declared, entries, model.graph.live_nodes(outputs)[0])


def with_offset(layout: Layout, offset: Value, n_rows: int | None, is_flat: bool) -> Layout:
    """Puts a last input in place of the node that gives `offset` its default."""
    graph, shape = offset.graph, [n_rows] if is_flat and offset.width == 1 else [n_rows, offset.width]
    given = graph.placeholder(offset)
    with graph.isolated_scope() as ahead:
        graph.extend([identity(given.reshape(-1, 1) if len(shape) == 1 else given, offset.name)])
    nodes = [*ahead, *(node for node in layout.nodes if offset.name not in node.output)]
    return Layout([*layout.inputs, value_info(given, shape)], [*layout.entries, {"name": metadata.OFFSET}], nodes)


def input_metadata(names: Sequence[str] | None, dates: Sequence[int]) -> dict[str, Any]:
    return {"columns": names, **({"dates": dates} if dates else {})}


def identity(value: Value, name: str) -> onnx.NodeProto:
    """Gives `value` a name that later nodes read. Runtimes remove such a node at load."""
    return helper.make_node("Identity", [value.name], [name])
