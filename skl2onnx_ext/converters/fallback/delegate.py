"""Estimators that skl2onnx or the user converts. They get their input in the type that Python computes in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from scipy import sparse
from sklearn.base import is_classifier

from ...errors import UnsupportedModelError
from ...ir.column_ops import Cast, plain_copy
from ...ir.table import Column, Container, Table
from ...lowering.features.gather import emit_string_codes
from ...lowering.features.materialize import emit_columns, emit_text_column
from ...onnx_utils.builder import Value, element_type
from ...readers.sklearn.reader import matched
from ...request import skl2onnx_api
from ...request.estimator_tree import holds_trees, is_tree_model
from ...request.inputs import skl2onnx_type
from ...request.options import PLUGIN_OPTIONS
from ...utils.arrays import F32, F64, I64, OBJECT, Array, DType
from ..outputs import Output, require_zipmap_support
from ..predictions import Classification, Prediction
from ..transformers.compose import as_output_of
from .inlining import InlinedModel, SubgraphInput, call_on_probe, emit_inlined

if TYPE_CHECKING:
    from ..context import Context

_PROBE_ROWS = 6


def transformed(context: Context, model: Any, table: Table) -> Table:
    python = table.dtype if table.dtype.kind == "f" else F64
    clone = plain_copy(model)
    example: Any = (
        call_on_probe(clone.transform, _probe(model, len(table), python)) if hasattr(model, "transform") else None
    )
    if getattr(example, "dtype", None) == F64:
        python = F64
    part = _converted(context, model, table, F32 if context.dtype == F32 else python, {})
    if example is not None and not skl2onnx_api.has_custom_converter(model, context.request):
        part.check_against_python(-1, clone.transform)
    width = np.shape(example)[1] if np.ndim(example) == 2 else _probed_width(part, -1)
    is_sparse = sparse.issparse(example) or (example is None and getattr(model, "sparse", False) is True)
    result = Table.over(
        part.matrix(-1, width), type(model).__name__, Container.SPARSE if is_sparse else Container.ARRAY
    )
    return as_output_of(model, result)


def predicted(context: Context, model: Any, table: Table) -> Prediction:
    def scores(method: str, options: dict[str, Any]) -> tuple[InlinedModel, Value]:
        part = _converted(context, model, table, context.dtype, options)
        output = 0 if method == "predict" else 1
        if hasattr(model, method) and not skl2onnx_api.has_custom_converter(model, context.request):
            part.check_against_python(output, getattr(plain_copy(model), method))
        return part, part.matrix(output, _probed_width(part, output)).cast(context.dtype)

    if not (is_classifier(model) or hasattr(model, "predict_proba")):
        return scores("predict", {})[1]
    plain = {"zipmap": False, "raw_scores": False, "nocl": False, "output_class_labels": False}
    has_probabilities = hasattr(model, "predict_proba")
    part, second = scores("predict_proba", plain)

    def margin() -> Value:
        allowed = skl2onnx_api.converter_options(model)
        if (
            skl2onnx_api.has_custom_converter(model, context.request)
            and "raw_scores" not in (allowed or ())
            and has_probabilities
        ):
            if not is_tree_model(model):
                raise UnsupportedModelError(
                    f"the converter of {type(model).__name__} cannot give the `decision_function` that is needed. "
                    "Register it with the option raw_scores."
                )
            return replace(context, heeds_users=False).classify(model, table).response("decision_function")
        raw = scores("decision_function", {**plain, "raw_scores": True})[1]
        return raw.take([1]) if raw.width == 2 == len(model.classes_) else raw

    classes = np.asarray(model.classes_)
    label = part.values[0].reshape(-1, 1)
    if label.dtype == OBJECT:
        index = emit_string_codes([str(each) for each in classes], label)
    else:
        index = label.cast(I64).equal(classes.astype(I64)).cast(F32).argmax()
    return Classification(
        classes, index, second if has_probabilities else None, margin if hasattr(model, "decision_function") else None
    )


def outputs(context: Context, model: Any, table: Table) -> tuple[list[Output], Any]:
    """A last step keeps the outputs that its own parser declares."""
    inherited = {name: value for name, value in context.site.options.items() if name not in PLUGIN_OPTIONS}
    part = _converted(context, model, table, context.dtype, inherited)
    found = []
    for declared, value in zip(part.model.graph.output, part.values, strict=True):
        kind = onnx.TypeProto()
        kind.CopyFrom(declared.type)
        if kind.sequence_type.elem_type.HasField("map_type"):
            require_zipmap_support(context)
        elif kind.HasField("tensor_type") and value.dtype.kind == "f":
            value = value.cast(context.dtype)
            kind.tensor_type.elem_type = element_type(value.dtype)
        found.append(Output(declared.name, value, kind, has_rows=False))
    classes = getattr(model, "classes_", None)
    return found, classes.tolist() if isinstance(classes, np.ndarray) else None


def _converted(context: Context, model: Any, table: Table, dtype: DType, options: dict[str, Any]) -> InlinedModel:
    custom = (context.request.custom_conversion_functions or {}).keys() | (context.request.custom_parsers or {}).keys()
    if skl2onnx_api.registered_converter(type(model)) is None and not (hasattr(model, "onnx_converter") or custom):
        raise UnsupportedModelError(
            "neither skl2onnx nor skl2onnx_ext has a converter for it. Replace the step, or register a converter "
            "with skl2onnx.update_registered_converter."
        )
    allowed = skl2onnx_api.converter_options(model)
    own = {name: value for name, value in context.site.own.items() if name not in PLUGIN_OPTIONS}
    passed = {name: value for name, value in {**own, **options}.items() if allowed is None or name in allowed}
    return emit_inlined(context, model, _attempts(context, model, table, dtype), passed)


def _attempts(context: Context, model: Any, table: Table, dtype: DType) -> list[Sequence[SubgraphInput]]:
    """As one matrix of `dtype`, or of floats, or as skl2onnx would have passed the inputs."""
    untouched = _untouched_inputs(context, table)
    if any(column.is_text for column in table.columns):
        texts = [emit_text_column(c) if c.is_text else emit_columns([c], dtype) for c in table.columns]
        apart = [SubgraphInput(column.name, value) for column, value in zip(table.columns, texts, strict=True)]
        together = (
            [[SubgraphInput("X", context.graph.concat(texts))]] if all(each.dtype == OBJECT for each in texts) else []
        )
        return [*untouched, apart, *together]
    columns = matched(model, table).numbers().columns
    probe = _probe(model, len(columns), dtype)
    x = emit_columns(columns, dtype)
    if holds_trees(model) and context.site.precision != "float":  # they must see what they see in Python
        x = emit_columns(columns, F64 if any(map(_needs_double, columns)) else dtype)
        x = x.cast(dtype) if is_tree_model(model) else x  # the user's converter rounds its thresholds anyway
    matrices = [[SubgraphInput("X", x.cast(each), probe=probe)] for each in dict.fromkeys([x.dtype, F32])]
    wants_columns = (
        table.is_frame and skl2onnx_api.has_custom_converter(model, context.request) and hasattr(model, "transform")
    )
    return [*untouched, *matrices] if wants_columns else [*matrices, *untouched]


def _needs_double(column: Column) -> bool:
    dtypes = [column.source.dtype, column.dtype, *(op.dtype for op in column.ops if isinstance(op, Cast))]
    return not all(np.can_cast(dtype, F32) or dtype == OBJECT for dtype in dtypes)


def _untouched_inputs(context: Context, table: Table) -> list[Sequence[SubgraphInput]]:
    """The graph's own inputs, if the table is no more than some of them, whole."""
    inputs = {each.declared.name: each for each in context.inputs}
    tensors = list(dict.fromkeys(column.source.tensor for column in table.columns))
    places = [(column.source.tensor, column.source.index) for column in table.columns if not column.ops]
    if places != [(tensor, i) for tensor in tensors for i in range(tensor.width)] or len(places) < len(table):
        return []
    return [
        [
            SubgraphInput(inputs[t.name].original_name, t, inputs[t.name].skl2onnx_type)
            if t.name in inputs
            else SubgraphInput("X", t, skl2onnx_type(t.dtype, [None, t.width]))
            for t in tensors
        ]
    ]


def _probe(model: Any, width: int, dtype: DType) -> Array:
    rows = np.random.default_rng(0).uniform(0.5, 2, (_PROBE_ROWS, width)).astype(dtype)
    if hasattr(model, "missing_values") and width > 1:  # an imputer does nothing to whole rows
        rows[np.arange(_PROBE_ROWS), np.arange(_PROBE_ROWS) % width] = model.missing_values
    return rows


def _probed_width(part: InlinedModel, output: int) -> int | None:
    """Shape calculators are often wrong about it."""
    result = part.probed(output)
    return None if result is None else result.size // _PROBE_ROWS
