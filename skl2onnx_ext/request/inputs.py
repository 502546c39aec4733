"""The graph's inputs, and the table that they stand for in Python."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import onnx
import pandas as pd
from onnx import helper
from scipy import sparse

from ..errors import InputError, OptionError
from ..ir.table import Column, Container, Source, Table
from ..lowering.features.gather import emit_string_codes
from ..onnx_utils.builder import Graph, Value, element_type
from ..utils.arrays import F64, OBJECT, DType
from . import skl2onnx_api
from .estimator_tree import descendants
from .sample import holds_numbers, inputs_of, observed_categories, unsupported_dtype


@dataclass(frozen=True, eq=False)
class GraphInput:
    original_name: str
    declared: onnx.ValueInfoProto
    #: The same type as an object of skl2onnx's.
    skl2onnx_type: Any


def initial_types_of(sample: Any) -> list[tuple[str, Any]]:
    return [(each.name or "X", skl2onnx_type(each.dtype, each.shape)) for each in inputs_of(sample)]


def skl2onnx_type(dtype: DType, shape: Sequence[int | None]) -> Any:
    return skl2onnx_api.tensor_type(helper.make_tensor_type_proto(element_type(dtype), shape))


def normalize_initial_types(initial_types: Sequence[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Also takes onnxmltools' classes."""
    if not initial_types or not all(hasattr(kind, "to_onnx_type") for _, kind in initial_types):
        raise InputError("`initial_types` must list names and types, as in [('X', FloatTensorType([None, 4]))].")
    return [(name, skl2onnx_api.tensor_type(kind.to_onnx_type()) or kind) for name, kind in initial_types]


def emit_input_table(
    graph: Graph, inputs: Sequence[GraphInput], model: Any, sample: Any, categories: Mapping[Any, Sequence[Any]]
) -> Table:
    tensors = [_tensor(graph, each.declared, model) for each in inputs]
    is_frame = len(inputs) > 1 or (isinstance(sample, pd.DataFrame) and tensors[0].width == 1)
    width = sum(tensor.width for tensor in tensors)
    names = [each.original_name for each in inputs] if width == len(inputs) else None
    if names is None and isinstance(sample, pd.DataFrame) and sample.shape[1] == width:
        names = [str(name) for name in sample.columns]
    fitted_names = column_names(model)
    labels = names if names and (is_frame or width > 1) else fitted_names
    if labels is None or len(labels) != width:
        labels = [str(i) for i in range(width)]
    given = _levels_by_position(categories, labels)
    places = [(tensor, index) for tensor in tensors for index in range(tensor.width)]
    columns = [
        _column(*place, label, _values(sample, label, i, width), given.get(i))
        for i, (place, label) in enumerate(zip(places, labels, strict=True))
    ]
    if sparse.issparse(sample):
        return Table(columns).sparse()
    if is_frame or (width == 1 and names == fitted_names):
        return Table(columns, Container.FRAME, names)
    is_objects = isinstance(sample, np.ndarray) and sample.dtype == object
    return Table(columns, names=names if width > 1 else None, is_object_array=is_objects)


def column_names(model: Any) -> list[str] | None:
    """The names that the model was fitted with, which its first member knows if it does not itself."""
    for member in descendants(model):
        for attribute in ("feature_names_in_", "feature_name_", "feature_names_", "feature_names", "feature_name"):
            try:
                names = getattr(member, attribute)
                names = [str(name) for name in (names() if callable(names) else names)]
            except (AttributeError, TypeError, ValueError):
                continue
            made_up = any(names == [f"{prefix}{i}" for i in range(len(names))] for prefix in ("", "Column_"))
            return None if made_up else names
        if "n_features_in_" in getattr(member, "__dict__", ()):
            return None
    return None


def _tensor(graph: Graph, declared: onnx.ValueInfoProto, model: Any) -> Value:
    """As a matrix. Anything but a tensor can only go whole to one of skl2onnx's converters."""
    if not declared.type.HasField("tensor_type"):
        return Value(graph, declared.name, OBJECT)
    tensor = declared.type.tensor_type
    dtype, dims = helper.tensor_dtype_to_np_dtype(tensor.elem_type), tensor.shape.dim
    if len(dims) > 2:
        raise InputError(f"input {declared.name!r} has {len(dims)} axes. Give a table of rows and columns.")
    if len(dims) == 1:
        return Value(graph, declared.name, dtype).reshape(-1, 1)
    width = (dims[1].dim_value if dims else 0) or fitted_width(model)
    if width is None:
        raise InputError("the number of columns is unknown. Give it in `initial_types`: FloatTensorType([None, 4]).")
    return Value(graph, declared.name, dtype, width)


def fitted_width(model: Any) -> int | None:
    for member in descendants(model):
        for attribute in ("n_features_in_", "num_feature", "num_features", "feature_names_"):
            found = getattr(member, attribute, None)
            if width := found() if callable(found) else len(found) if isinstance(found, list) else found:
                return int(width)
        if hasattr(member, "vocabulary_"):
            return 1
    return None


def _values(sample: Any, name: str, position: int, width: int) -> Any:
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


def _levels_by_position(categories: Mapping[Any, Sequence[Any]], labels: Sequence[str]) -> dict[int, Sequence[Any]]:
    position = {**{str(i): i for i in range(len(labels))}, **{label: i for i, label in enumerate(labels)}}
    for column in categories:
        if str(column) not in position:
            raise OptionError(
                f"option 'categories' names the column {column!r}, which is not among {list(labels)[:20]}."
            )
    return {position[str(column)]: levels for column, levels in categories.items()}


def _column(tensor: Value, index: int, name: str, values: Any, given: Sequence[Any] | None) -> Column:
    source = Source(tensor, index, tensor.dtype, name, partial(_shown, values, given))
    if values is None:
        return Column(source, source.dtype, categories=given)
    if tensor.dtype == OBJECT and holds_numbers(values):  # an array of objects travels as text, its numbers too
        text = tensor.take([index])
        number = tensor.graph.where(emit_string_codes([""], text, first=1) > 0, np.array("nan", OBJECT), text).cast(F64)
        source = replace(source, tensor=number, index=0, dtype=F64)
    elif tensor.dtype == OBJECT:
        source = replace(source, has_missing=bool(pd.isna(values).any()), unsupported_dtype=unsupported_dtype(values))
    levels = list(values.dtype.categories) if isinstance(values.dtype, pd.CategoricalDtype) else None
    is_numpy = isinstance(values.dtype, np.dtype) and values.dtype != object
    return Column(source, source.dtype, categories=levels if given is None else given, is_extension_dtype=not is_numpy)


def _shown(values: Any, given: Sequence[Any] | None) -> list[Any]:
    return [
        *(level for level in given or () if not pd.isna(level)),
        *([] if values is None else observed_categories(values)),
    ]
