"""Estimators that skl2onnx or the user converts. They get their input in the dtype in which Python computes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from scipy import sparse
from sklearn.base import is_classifier

from ...errors import UnsupportedModelError
from ...ir.column_ops import Cast, plain_copy
from ...ir.table import Column, Container, Table
from ...lowering.features.gather import tensor_of
from ...lowering.features.materialize import emit_columns, emit_text_column
from ...onnx_utils.builder import Value, element_type
from ...readers import is_tree_model
from ...request import skl2onnx_api
from ...request.inputs import skl2onnx_type
from ...request.options import CLASSIFIER_OPTIONS, without_plugin_options
from ...utils.arrays import F32, F64, I64, OBJECT, Array, DType
from ..context import Context
from ..outputs import require_zipmap_support
from ..predictions import Classification, ModelOutputs, Output, Prediction
from ..set_output import as_output_of
from .inlining import InlinedModel, SubgraphInput, call_on_probe, emit_inlined

_PROBE_ROWS = 6
#: Under these options, a classifier's outputs are its label and a tensor of probabilities.
_PLAIN_OUTPUTS = dict.fromkeys(CLASSIFIER_OPTIONS, False)


def emit_transform(context: Context, model: Any, table: Table) -> Table:
    """Calls `transform` on a few probe rows, to learn the dtype, the width and the container of its result."""
    python_dtype, clone = table.dtype if table.dtype.kind == "f" else F64, plain_copy(model)
    probe = _probe(model, len(table), python_dtype)
    example: Any = call_on_probe(clone.transform, probe) if hasattr(model, "transform") else None
    if getattr(example, "dtype", None) == F64:
        python_dtype = F64
    inlined = _emit_delegated(context, model, table, F32 if context.dtype == F32 else python_dtype, {})
    if example is not None and _is_checked(context, model):
        inlined.check_against_python(-1, clone.transform)
    width = np.shape(example)[1] if np.ndim(example) == 2 else _probed_width(inlined, -1)
    is_sparse = sparse.issparse(example) or (example is None and getattr(model, "sparse", False) is True)
    container = Container.SPARSE if is_sparse else Container.ARRAY
    return as_output_of(model, Table.from_tensor(inlined.emit_matrix(-1, width), type(model).__name__, container))


def emit_prediction(context: Context, model: Any, table: Table) -> Prediction:
    has_probabilities = hasattr(model, "predict_proba")
    if not (is_classifier(model) or has_probabilities):
        return _emit_scores(context, model, table, "predict", {})[1]
    inlined, probabilities = _emit_scores(context, model, table, "predict_proba", _PLAIN_OUTPUTS)
    classes, label = np.asarray(model.classes_), inlined.values[0].reshape(-1, 1)
    if label.dtype == OBJECT:
        index = context.graph.emit_string_codes(label, [str(each) for each in classes])
    else:
        index = label.cast(I64).equal(classes.astype(I64)).cast(F32).argmax()
    emit_margin = (lambda: _emit_margin(context, model, table)) if hasattr(model, "decision_function") else None
    return Classification(classes, index, probabilities if has_probabilities else None, emit_margin)


def emit_outputs(context: Context, model: Any, table: Table) -> ModelOutputs:
    """A last step keeps the outputs that its own parser declares."""
    inlined = _emit_delegated(context, model, table, context.dtype, without_plugin_options(context.node.options))
    outputs = []
    for declared, value in zip(inlined.model.graph.output, inlined.values, strict=True):
        onnx_type = onnx.TypeProto()
        onnx_type.CopyFrom(declared.type)
        if onnx_type.sequence_type.elem_type.HasField("map_type"):
            require_zipmap_support(context)
        elif onnx_type.HasField("tensor_type") and value.dtype.kind == "f":
            value = value.cast(context.dtype)
            onnx_type.tensor_type.elem_type = element_type(value.dtype)
        outputs.append(Output(declared.name, value, onnx_type, has_rows=False))
    classes = getattr(model, "classes_", None)
    return ModelOutputs(outputs, classes.tolist() if isinstance(classes, np.ndarray) else None)


def _is_checked(context: Context, model: Any) -> bool:
    """A user's converter is trusted, and in a dry run the trees inside the model predict zeros."""
    return not context.has_custom_converter(model) and not context.is_dry_run


def _emit_scores(
    context: Context, model: Any, table: Table, method: str, options: dict[str, Any]
) -> tuple[InlinedModel, Value]:
    """The inlined model, and its output that corresponds to the Python `method`."""
    inlined, output = _emit_delegated(context, model, table, context.dtype, options), 0 if method == "predict" else 1
    if hasattr(model, method) and _is_checked(context, model):
        inlined.check_against_python(output, getattr(plain_copy(model), method))
    return inlined, inlined.emit_matrix(output, _probed_width(inlined, output)).cast(context.dtype)


def _emit_margin(context: Context, model: Any, table: Table) -> Value:
    has_raw_scores = "raw_scores" in (skl2onnx_api.converter_options(model) or ())
    if context.has_custom_converter(model) and not has_raw_scores and hasattr(model, "predict_proba"):
        if not is_tree_model(model):
            raise UnsupportedModelError(
                f"the `decision_function` of {type(model).__name__} is needed, but its converter cannot give it. "
                "Implement the option raw_scores there, and register the converter with "
                "options={'raw_scores': [True, False]}."
            )
        builtin = replace(context, use_custom_converters=False)
        return builtin.emit_classification(model, table).emit_response("decision_function")
    raw = _emit_scores(context, model, table, "decision_function", {**_PLAIN_OUTPUTS, "raw_scores": True})[1]
    return raw.take([1]) if raw.width == 2 == len(model.classes_) else raw


def _emit_delegated(context: Context, model: Any, table: Table, dtype: DType, options: dict[str, Any]) -> InlinedModel:
    has_custom_functions = context.request.custom_conversion_functions or context.request.custom_parsers
    if not (skl2onnx_api.registered_converter(type(model)) or hasattr(model, "onnx_converter") or has_custom_functions):
        raise UnsupportedModelError(
            "neither skl2onnx nor skl2onnx_ext has a converter for it. Replace the step, or register a converter "
            "with skl2onnx.update_registered_converter."
        )
    allowed, options = (
        skl2onnx_api.converter_options(model),
        {**without_plugin_options(context.node.explicit), **options},
    )
    supported = {name: value for name, value in options.items() if allowed is None or name in allowed}
    return emit_inlined(context, model, _emit_input_layouts(context, model, table, dtype), supported)


def _emit_input_layouts(context: Context, model: Any, table: Table, dtype: DType) -> list[Sequence[SubgraphInput]]:
    """The ways to pass the table to the converter, best first. It may support only some of them."""
    unchanged = _unchanged_inputs(context, table)
    if any(column.is_text for column in table.columns):
        values = [emit_text_column(each) if each.is_text else emit_columns([each], dtype) for each in table.columns]
        layouts = [
            *unchanged,
            [SubgraphInput(each.name, value) for each, value in zip(table.columns, values, strict=True)],
        ]
        if all(value.dtype == OBJECT for value in values):
            layouts.append([SubgraphInput("X", context.graph.concat(values))])
        return layouts
    columns = table.aligned_with(model).numbers().columns
    probe, x = _probe(model, len(columns), dtype), emit_columns(columns, dtype)
    if context.registry.holds_trees(model) and not context.precision.float32_only:  # they must see Python's values
        x = emit_columns(columns, F64 if any(map(_needs_float64, columns)) else dtype)
        x = x.cast(dtype) if is_tree_model(model) else x  # the user's converter rounds its thresholds anyway
    matrices = [[SubgraphInput("X", x.cast(each), probe=probe)] for each in dict.fromkeys([x.dtype, F32])]
    wants_columns = table.is_frame and context.has_custom_converter(model) and hasattr(model, "transform")
    return [*unchanged, *matrices] if wants_columns else [*matrices, *unchanged]


def _needs_float64(column: Column) -> bool:
    dtypes = [column.source.dtype, column.dtype, *(op.dtype for op in column.ops if isinstance(op, Cast))]
    return not all(np.can_cast(dtype, F32) or dtype == OBJECT for dtype in dtypes)


def _unchanged_inputs(context: Context, table: Table) -> list[Sequence[SubgraphInput]]:
    """One layout if the table consists of whole tensors without ops, as plain skl2onnx would pass them. Else none."""
    inputs = {each.declared.name: each for each in context.inputs}
    tensors = list(dict.fromkeys(tensor_of(column.source) for column in table.columns))
    places = [(column.source.tensor, column.source.index) for column in table.columns if not column.ops]
    if places != [(tensor, i) for tensor in tensors for i in range(tensor.width)] or len(places) < len(table):
        return []

    def as_input(tensor: Value) -> SubgraphInput:
        if tensor.name in inputs:
            return SubgraphInput(inputs[tensor.name].original_name, tensor, inputs[tensor.name].skl2onnx_type)
        return SubgraphInput("X", tensor, skl2onnx_type(tensor.dtype, [None, tensor.width]))

    return [[as_input(tensor) for tensor in tensors]]


def _probe(model: Any, width: int, dtype: DType) -> Array:
    rows = np.random.default_rng(0).uniform(0.5, 2, (_PROBE_ROWS, width)).astype(dtype)
    if hasattr(model, "missing_values") and width > 1:  # an imputer does nothing to complete rows
        rows[np.arange(_PROBE_ROWS), np.arange(_PROBE_ROWS) % width] = model.missing_values
    return rows


def _probed_width(inlined: InlinedModel, output: int) -> int | None:
    """Shape calculators are often wrong about it."""
    result = inlined.run_on_probe(output)
    return None if result is None else result.size // _PROBE_ROWS
