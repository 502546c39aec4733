"""`inputs="matrix"`: one tensor of floats, in which text is a code.

The model's nodes read text only to look it up, so each such lookup becomes a table over the codes.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...converters.builtin import REGISTRY
from ...errors import OptionError
from ...ir.precision import Precision
from ...onnx_utils import metadata
from ...onnx_utils.builder import Value, value_info
from ...onnx_utils.protos import names_read_by
from ...readers import LIBRARIES
from ...request.inputs import skl2onnx_type
from ...request.options import ResolvedOptions
from ...utils.arrays import F32, F64, I32, I64, OBJECT, DType, offsets
from ...utils.class_names import package_of
from .layout import Layout, ModelInputs, entry_of, identity

#: Their estimators treat an integer and the same number as a float alike.
_PACKAGES_WITHOUT_INTEGERS = {"imblearn", "skl2onnx_ext", *(library.package for library in LIBRARIES)}


@dataclass(frozen=True)
class _Slice:
    """Some columns of a matrix, cast to `dtype`."""

    matrix: Value
    columns: Sequence[int]
    dtype: DType

    def emit(self) -> Value:
        return self.matrix.take(self.columns).cast(self.dtype)


@dataclass(frozen=True)
class _Lookup:
    """A node that maps the text of one column to integers."""

    output: str
    column: int
    values: Mapping[str, int]
    default: int

    def table(self, categories: Sequence[str]) -> list[int]:
        """Its results for a code below the range, for each code, for one above the range, and for NaN."""
        known = [self.values.get(text, self.default) for text in categories]
        return [self.default, *known, self.default, self.values.get("", self.default)]


def types_for_matrix(types: Sequence[tuple[str, Any]], options: ResolvedOptions) -> list[tuple[str, Any]]:
    """Declares columns as floats where that changes no result. They then need no cast, and can be missing."""
    model, is_float32 = options.root.model, options.root.precision is Precision.FLOAT
    packages = {package_of(type(node.model)) for node in options.nodes}
    widens = len(types) > 1 and packages <= _PACKAGES_WITHOUT_INTEGERS and not REGISTRY.holds_own_code(model)

    def declared(given: Any) -> Any:
        tensor = given.to_onnx_type().tensor_type
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type) if tensor.elem_type else OBJECT
        if dtype == F64 or (widens and dtype.kind in "iu" and dtype.itemsize >= 4):
            return skl2onnx_type(F32 if is_float32 else F64, [dim.dim_value or None for dim in tensor.shape.dim])
        return given

    return [(name, declared(given)) for name, given in types]


def matrix_input(model: ModelInputs, nodes: Sequence[onnx.NodeProto]) -> Layout:
    graph, values = model.graph, model.values()
    dtypes = [value.dtype for value in values for _ in range(value.width)]
    fits_float32 = all(each == OBJECT or np.can_cast(each, F32) for each in dtypes)
    dtype = F64 if model.dates else model.precision_dtype or (F32 if fits_float32 else F64)
    matrix = Value(graph, graph.name(), dtype, model.width)
    slices = {
        value.name: _Slice(matrix, range(first, first + value.width), value.dtype)
        for value, first in zip(values, offsets(model.widths).tolist(), strict=True)
    }
    text = {name: slices.pop(name).columns for name, each in list(slices.items()) if each.dtype == OBJECT}
    lookups, nodes = _without_text(model, nodes, text)
    categories = {
        column: sorted({key for each in lookups if each.column == column for key in each.values} - {""})
        for columns in text.values()
        for column in columns
    }
    with graph.isolated_scope() as ahead:
        if lookups:
            found = _emit_lookups(matrix, lookups, categories)
            slices.update({each.output: _Slice(found, [i], I64) for i, each in enumerate(lookups)})
        nodes = _without_concatenations(nodes, slices)
        vectors = {value.name for value in values if model.is_vector(value)}
        for name, each in slices.items():
            graph.extend([identity(each.emit().reshape(-1) if name in vectors else each.emit(), name)])
    entry = {"name": "X", **entry_of(model.given_names, sorted(model.dates))}
    if set(dtypes) != {dtype}:
        entry["dtypes"] = [metadata.TEXT if each == OBJECT else each.name for each in dtypes]
        entry["categories"] = [categories.get(i) for i in range(model.width)]
    return Layout([value_info(matrix, [model.n_rows, model.width])], [entry], [*ahead, *nodes])


def _without_text(
    model: ModelInputs, nodes: Iterable[onnx.NodeProto], text: Mapping[str, Sequence[int]]
) -> tuple[list[_Lookup], list[onnx.NodeProto]]:
    """The lookups, and the nodes that read no text. `text` has the columns of each input that holds text."""
    constants, text = {tensor.name: tensor for tensor in model.graph.initializers}, dict(text)
    lookups, others = [], []
    for node in nodes:
        if not (read := [text[name] for name in sorted(names_read_by(node)) if name in text]):
            others.append(node)
            continue
        columns, fields = read[0], {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type == "Gather" and fields.get("axis") == 1 and node.input[1] in constants:
            text[node.output[0]] = [columns[i] for i in numpy_helper.to_array(constants[node.input[1]]).ravel()]
        elif node.op_type == "Reshape" and len(columns) == 1 and _is_column_shape(constants.get(node.input[1])):
            text[node.output[0]] = columns
        elif {"keys_strings", "values_int64s"} <= fields.keys() and len(columns) == 1:
            values = dict(zip(map(bytes.decode, fields["keys_strings"]), fields["values_int64s"], strict=True))
            lookups.append(_Lookup(node.output[0], columns[0], values, fields.get("default_int64", -1)))
        else:
            raise OptionError(
                f"inputs='matrix' gives text as codes, but the model needs the text of column "
                f"{model.column_names[columns[0]]!r} itself, for a {node.op_type}. Use inputs='columns' or 'flat'."
            )
    if not model.graph.target.allows_ml("LabelEncoder", since=2) and any(n.op_type == "LabelEncoder" for n in others):
        raise OptionError("text that the model computes needs the LabelEncoder operator of ai.onnx.ml. Allow it.")
    return lookups, others


def _is_column_shape(shape: onnx.TensorProto | None) -> bool:
    return shape is not None and numpy_helper.to_array(shape).tolist() == [-1, 1]


def _emit_lookups(matrix: Value, lookups: Sequence[_Lookup], categories: Mapping[int, Sequence[str]]) -> Value:
    """`[rows, lookups]`, from one table that holds all of theirs."""
    graph, codes = matrix.graph, matrix.take([each.column for each in lookups])
    tables = [each.table(categories[each.column]) for each in lookups]
    counts = np.array([len(categories[each.column]) for each in lookups])
    clipped = graph.emit("Min", graph.emit("Max", codes, -1), counts)
    index = graph.where(codes.emit("IsNaN"), counts + 1, clipped).cast(I32) + (offsets(counts + 3) + 1)
    entries = np.concatenate(tables)
    stored = (
        graph.indices(entries).cast(I64)
        if 0 <= entries.min() <= entries.max() < 2**31
        else graph.constant(entries, I64)
    )
    return graph.emit("Gather", stored, index, width=len(lookups))


def _without_concatenations(nodes: Iterable[onnx.NodeProto], slices: dict[str, _Slice]) -> list[onnx.NodeProto]:
    """A Concat of columns of one matrix is a slice of it too, which takes one node. This adds those to `slices`."""
    others = []
    for node in nodes:
        parts = [slices[name] for name in node.input if name in slices]
        is_side_by_side = node.op_type == "Concat" and node.attribute[0].i == 1
        if is_side_by_side and len(parts) == len(node.input) and len({each.matrix for each in parts}) == 1:
            slices[node.output[0]] = _Slice(
                parts[0].matrix, [i for each in parts for i in each.columns], parts[0].dtype
            )
        else:
            others.append(node)
    return others
