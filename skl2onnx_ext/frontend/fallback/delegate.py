"""Estimators that skl2onnx or the user converts. They get their input in the dtype in which Python computes."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from onnx import helper
from scipy import sparse
from sklearn.base import is_classifier

from ...errors import UnsupportedModelError
from ...ir.column_ops import plain_copy
from ...ir.table import Container, Table
from ...onnx_utils import skl2onnx_api
from ...onnx_utils.builder import Value, element_type
from ...onnx_utils.protos import declared_shape
from ...program.predictions import Classification, ModelOutputs, Output, Prediction
from ...registry.entry import Entry
from ...registry.lookup import is_tree_model
from ...utils.arrays import F32, F64, I64, OBJECT, DType
from ..context import Context
from ..options import CLASSIFIER_OPTIONS, without_plugin_options
from ..outputs import require_zipmap_support
from ..set_output import as_output_of
from .inlining import InlinedModel, call_on_probe, emit_inlined
from .input_layouts import PROBE_ROWS, emit_input_layouts, probe_rows

#: Under these options, a classifier's outputs are its label and a tensor of probabilities.
_PLAIN_OUTPUTS = dict.fromkeys(CLASSIFIER_OPTIONS, False)


def emit_transform(context: Context, model: Any, table: Table) -> Table:
    """Calls `transform` on a few probe rows, to learn the dtype, the width and the container of its result."""
    python_dtype, clone = table.float_dtype, plain_copy(model)
    example: Any = _example_output(clone, table, python_dtype) if hasattr(model, "transform") else None
    if getattr(example, "dtype", None) == F64:
        python_dtype = F64
    inlined = _emit_delegated(context, model, table, context.precision.working_dtype(python_dtype), {})
    width = np.shape(example)[1] if np.ndim(example) == 2 else _probed_width(inlined, -1)
    container = Container.SPARSE if sparse.issparse(example) else Container.ARRAY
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
    options = without_plugin_options(context.node.options)
    inlined = _emit_delegated(context, model, table, context.working_dtype(table), options)
    outputs = []
    for i, (declared, value) in enumerate(zip(inlined.model.graph.output, inlined.values, strict=True)):
        onnx_type = declared.type
        if onnx_type.sequence_type.elem_type.HasField("map_type"):
            require_zipmap_support(context)
        elif onnx_type.HasField("tensor_type"):
            value = value.cast(context.dtype) if value.dtype.kind == "f" else value
            onnx_type = helper.make_tensor_type_proto(element_type(value.dtype), _shape_of(inlined, i))
        outputs.append(Output(declared.name, value, onnx_type, has_rows=False))
    classes = getattr(model, "classes_", None)
    if not isinstance(classes, np.ndarray):
        return ModelOutputs(outputs)
    return ModelOutputs(outputs, list(range(len(classes))) if options.get("nocl") else classes.tolist())


def _shape_of(inlined: InlinedModel, output: int) -> list[int | None] | None:
    """As declared, unless the probe shows that to be wrong."""
    declared, result = declared_shape(inlined.model.graph.output[output].type), inlined.run_on_probe(output)
    if result is None:
        return declared or None
    fits = len(declared) == result.ndim and all(a in (None, b) for a, b in zip(declared, result.shape, strict=True))
    return declared if fits else [None if i == 0 and n == PROBE_ROWS else n for i, n in enumerate(result.shape)]


def _example_output(model: Any, table: Table, dtype: DType) -> Any:
    """What `transform` gives for probe rows in the table's own container, or None if it rejects them."""
    rows: Any = probe_rows(model, len(table), dtype)
    if table.is_sparse:
        rows = sparse.csr_matrix(rows)
    elif any(column.is_text for column in table.columns):
        rows = rows.astype(OBJECT)
        for i, column in enumerate(table.columns):
            if column.is_text:
                rows[:, i] = str(next(iter(column.source.observed_categories()), "text"))
    example = call_on_probe(model.transform, rows)
    if example is None and table.names is not None and not table.is_sparse:
        return call_on_probe(model.transform, pd.DataFrame(rows, columns=list(table.names)).infer_objects())
    return example


def _emit_scores(
    context: Context, model: Any, table: Table, method: str, options: dict[str, Any]
) -> tuple[InlinedModel, Value]:
    """The inlined model, and its output that corresponds to the Python `method`."""
    inlined = _emit_delegated(context, model, table, context.working_dtype(table), options)
    output = 0 if method == "predict" else 1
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
        from ...onnx_utils.missing_converter import MissingConverterError

        raise MissingConverterError(
            "neither skl2onnx nor skl2onnx_ext has a converter for it. Replace the step, or register its class as "
            "docs/extending.md shows."
        )
    allowed = skl2onnx_api.converter_options(model)
    options = {**without_plugin_options(context.node.explicit), **options}
    supported = {name: value for name, value in options.items() if allowed is None or name in allowed}
    return emit_inlined(context, model, emit_input_layouts(context, model, table, dtype), supported)


def _probed_width(inlined: InlinedModel, output: int) -> int | None:
    """Shape calculators are often wrong about it."""
    result = inlined.run_on_probe(output)
    return None if result is None else result.size // PROBE_ROWS


FALLBACK_ENTRY = Entry(transform=emit_transform, predict=emit_prediction, outputs=emit_outputs)
