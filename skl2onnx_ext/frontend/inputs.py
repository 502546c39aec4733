"""The graph's inputs, and the table that they stand for in Python."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import onnx
import pandas as pd
from onnx import helper
from scipy import sparse

from ..errors import InputError, OptionError
from ..ir.categories import is_missing
from ..ir.table import N_INSPECTED_ROWS, Column, Container, Source, Table
from ..lowering.features.expressions.strings import STRING_OPSET, emit_to_number
from ..onnx_utils import skl2onnx_api
from ..onnx_utils.builder import Graph, Value, element_type, value_info
from ..onnx_utils.protos import declared_shape
from ..registry.own_code import runs_own_code
from ..registry.training_columns import column_count, column_names
from ..utils.arrays import F64, OBJECT, Array, DType
from .sample import as_source_values, holds_numbers, inputs_of, observed_categories, unsupported_dtype


@dataclass(frozen=True, eq=False)
class GraphInput:
    original_name: str
    declared: onnx.ValueInfoProto
    #: The declared type, as an instance of one of skl2onnx's classes.
    skl2onnx_type: Any


def initial_types_of(sample: Any) -> list[tuple[str, Any]]:
    return [(each.name or "X", skl2onnx_type(each.dtype, each.shape)) for each in inputs_of(sample)]


def date_inputs(sample: Any) -> list[int]:
    """The positions of the inputs that hold dates or durations."""
    dtypes = sample.dtypes if isinstance(sample, pd.DataFrame) else [sample.dtype]
    return [i for i, dtype in enumerate(dtypes) if dtype.kind in "mM"]


def graph_input(original_name: str, declared: Any, name: str) -> GraphInput:
    return GraphInput(original_name, helper.make_value_info(name, declared.to_onnx_type()), declared)


def emit_date_input(graph: Graph, stand_in: onnx.ValueInfoProto, name: str, is_read: bool) -> onnx.ValueInfoProto:
    """The real input, from which the stand-in is computed. One that nothing reads is text, and stands for NaN."""
    dtype, shape = helper.tensor_dtype_to_np_dtype(stand_in.type.tensor_type.elem_type), declared_shape(stand_in.type)
    given = Value(graph, name, dtype if is_read else OBJECT)
    value = given if is_read else given.broadcast_rows(graph.constant(np.full(shape[-1] or 1, np.nan), dtype))
    graph.alias(value, stand_in.name)
    return value_info(given, shape)


def skl2onnx_type(dtype: DType, shape: Sequence[int | None]) -> Any:
    return skl2onnx_api.tensor_type(helper.make_tensor_type_proto(element_type(dtype), shape))


def normalize_initial_types(initial_types: Sequence[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Also accepts onnxmltools' classes of types."""
    if not initial_types or not all(hasattr(declared, "to_onnx_type") for _, declared in initial_types):
        raise InputError("`initial_types` must list names and types, as in [('X', FloatTensorType([None, 4]))].")
    return [(name, skl2onnx_api.tensor_type(declared.to_onnx_type()) or declared) for name, declared in initial_types]


def emit_input_table(
    graph: Graph,
    inputs: Sequence[GraphInput],
    estimators: Sequence[Any],
    sample: Any,
    categories: Mapping[Any, Sequence[Any]],
) -> Table:
    """The inputs as the table that the model's first step receives.

    `estimators` are the model and all in it, `sample` may be None, and `categories` is the option of that name.
    """
    tensors = [_emit_as_matrix(graph, each.declared, estimators) for each in inputs]
    is_frame = len(inputs) > 1 or (isinstance(sample, pd.DataFrame) and tensors[0].width == 1)
    width = sum(tensor.width for tensor in tensors)
    names = [each.original_name for each in inputs] if width == len(inputs) else None
    if names is None and isinstance(sample, pd.DataFrame) and sample.shape[1] == width:
        names = [str(name) for name in sample.columns]
    fitted_names = column_names(estimators)
    labels = names if names and (is_frame or width > 1) else fitted_names
    if labels is None or len(labels) != width:
        labels = [str(i) for i in range(width)]
    categories_option = _categories_by_position(categories, labels)
    places = [(tensor, index) for tensor in tensors for index in range(tensor.width)]
    columns = [
        _emit_column(*place, label, _sample_values(sample, label, i, width), categories_option.get(i))
        for i, (place, label) in enumerate(zip(places, labels, strict=True))
    ]
    if sparse.issparse(sample):
        return Table(columns).sparse()
    if is_frame or (width == 1 and names == fitted_names):
        is_as_sample = isinstance(sample, pd.DataFrame) and names == [str(each) for each in sample.columns]
        return Table(columns, Container.FRAME, names, labels=list(sample.columns) if is_as_sample else None)
    is_objects = isinstance(sample, np.ndarray) and sample.dtype == object
    table = Table(
        columns, names=names if width > 1 else None, is_object_array=is_objects, is_vector=np.ndim(sample) == 1
    )
    if isinstance(sample, pd.Series | pd.DataFrame) and any(map(runs_own_code, estimators)):
        own_labels = [sample.name] if isinstance(sample, pd.Series) else list(sample.columns)
        return replace(table, container=Container.FRAME, labels=own_labels) if len(own_labels) == width else table
    return table


def object_columns(table: Table, sample: Any) -> set[int]:
    """See `ModelInputs.objects`."""

    def holds_objects(i: int, column: Column) -> bool:
        values = _sample_values(sample, column.name, i, len(table))
        shown = [] if values is None else list(pd.Series(values).iloc[:N_INSPECTED_ROWS])
        return not all(isinstance(each, str) or is_missing(each) for each in [*shown, *(column.categories or ())])

    return {i for i, column in enumerate(table.columns) if column.is_text and holds_objects(i, column)}


def _emit_as_matrix(graph: Graph, declared: onnx.ValueInfoProto, estimators: Sequence[Any]) -> Value:
    """An input that is not a tensor, such as a map, can only be passed unchanged to one of skl2onnx's converters."""
    if not declared.type.HasField("tensor_type"):
        return Value(graph, declared.name, OBJECT)
    tensor = declared.type.tensor_type
    dtype, dims = helper.tensor_dtype_to_np_dtype(tensor.elem_type), tensor.shape.dim
    if len(dims) > 2:
        raise InputError(f"input {declared.name!r} has {len(dims)} axes. Give a table of rows and columns.")
    if len(dims) == 1:
        return Value(graph, declared.name, dtype).reshape(-1, 1)
    width = (dims[1].dim_value if dims else 0) or column_count(estimators)
    if width is None:
        raise InputError("the number of columns is unknown. Give it in `initial_types`: FloatTensorType([None, 4]).")
    return Value(graph, declared.name, dtype, width)


def _sample_values(sample: Any, name: str, position: int, width: int) -> Any:
    """The sample's values for one column, or None."""
    if isinstance(sample, pd.DataFrame):
        if sample.shape[1] == width and str(sample.columns[position]) == name:
            return sample.iloc[:, position]
        return sample[name] if name in sample.columns else None
    if sample is None or sparse.issparse(sample):
        return None
    array = np.asarray(sample)
    array = array[:, None] if array.ndim == 1 else array
    return array[:, position] if array.shape[1:] == (width,) else None


def _categories_by_position(categories: Mapping[Any, Sequence[Any]], labels: Sequence[str]) -> dict[int, Sequence[Any]]:
    position = {**{str(i): i for i in range(len(labels))}, **{label: i for i, label in enumerate(labels)}}
    for column in categories:
        if str(column) not in position:
            raise OptionError(
                f"option 'categories' names the column {column!r}, which is not among {list(labels)[:20]}."
            )
    return {position[str(column)]: each for column, each in categories.items()}


def _emit_column(tensor: Value, index: int, name: str, values: Any, categories_option: Sequence[Any] | None) -> Column:
    source = Source(tensor, index, tensor.dtype, name, partial(_known_categories, values, categories_option))
    if values is None:
        return Column(source, source.dtype, categories=categories_option)
    if tensor.dtype == OBJECT and holds_numbers(values):  # an object array is fed as text, with its numbers
        source = replace(source, tensor=_emit_number_in_text(tensor.take([index])), index=0, dtype=F64)
    elif tensor.dtype == OBJECT:
        missing = pd.Series(values)[np.asarray(pd.isna(values))].iloc[:1].tolist()
        source = replace(
            source, has_missing=bool(missing), missing_text=None if any(each is None for each in missing) else np.nan
        )
    is_declared_as_number = tensor.dtype != OBJECT and values.dtype.kind not in "mM"
    held = None if is_declared_as_number else unsupported_dtype(values)
    first_values = cache(partial(_first_values, values, source.dtype))
    source = replace(source, unsupported_dtype=held, sample=first_values, sample_dtype=values.dtype)
    dtype_categories = list(values.dtype.categories) if isinstance(values.dtype, pd.CategoricalDtype) else None
    is_numpy = isinstance(values.dtype, np.dtype) and values.dtype.kind not in "OmM"
    return Column(
        source,
        source.dtype,
        categories=dtype_categories if categories_option is None else categories_option,
        is_extension_dtype=not is_numpy,
        pandas_dtype=None if isinstance(values.dtype, np.dtype) and values.dtype.kind not in "mM" else values.dtype,
    )


def _emit_number_in_text(text: Value) -> Value:
    """With NaN for empty text. Older opsets have only Cast, which follows the locale."""
    graph = text.graph
    filled = graph.where(graph.emit_string_codes(text, [""], first=1) > 0, np.array("nan", OBJECT), text)
    return emit_to_number(filled, F64, known=True) if graph.target.opset >= STRING_OPSET else filled.cast(F64)


def _first_values(values: Any, dtype: DType, n_rows: int | None) -> Array:
    return as_source_values(values.iloc[:n_rows] if isinstance(values, pd.Series) else values[:n_rows], dtype)


def _known_categories(values: Any, categories_option: Sequence[Any] | None) -> list[Any]:
    return [
        *(category for category in categories_option or () if not pd.isna(category)),
        *([] if values is None else observed_categories(values)),
    ]
