"""The inputs of a model's graph."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import onnx
from onnx import helper

from ..errors import OptionError
from ..ir.table import Table
from ..onnx_utils.builder import Graph, Value
from ..onnx_utils.protos import declared_shape
from ..utils.arrays import DType, offsets


@dataclass(frozen=True, eq=False)
class ModelInputs:
    """In the default layout, from which `lower` computes any other."""

    graph: Graph
    #: As the model's first step receives them.
    table: Table
    declared: Sequence[onnx.ValueInfoProto]
    #: For each input, the original names of its columns, if they are known.
    names: Sequence[Sequence[str] | None]
    #: The positions, among the columns of all inputs, of the columns that hold dates.
    dates: Collection[int]
    #: Those of the columns of text in which the sample holds other objects too, such as intervals.
    objects: Collection[int]
    #: The dtype that the option `precision` asks for, if any.
    precision_dtype: DType | None

    @property
    def width(self) -> int:
        return len(self.table)

    @property
    def widths(self) -> list[int]:
        """Only a single input can leave its width open."""
        dims = [each.type.tensor_type.shape.dim for each in self.declared]
        return [self.width] if len(dims) == 1 else [each[1].dim_value if len(each) == 2 else 1 for each in dims]

    @property
    def positions(self) -> dict[str, range]:
        """By the name of each input: those of its columns, among the columns of all inputs."""
        inputs = zip(self.declared, offsets(self.widths).tolist(), self.widths, strict=True)
        return {each.name: range(start, start + width) for each, start, width in inputs}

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
        return next(iter(declared_shape(self.declared[0].type)), None)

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
