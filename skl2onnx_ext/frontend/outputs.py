"""Predictions as graph outputs, with the names and layouts that skl2onnx gives them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import helper

from ..errors import OptionError, UnsupportedModelError
from ..ir.column_ops import Cast, Op, Replace, Sparsify
from ..ir.table import Column, Table
from ..lowering.features.materialize import emit_text_column
from ..onnx_utils.builder import Value, element_type
from ..onnx_utils.protos import declared_shape
from ..program.predictions import Classification, ModelOutputs, MultiTargetClassification, Output, Prediction
from ..registry.structure import final_estimator
from ..utils.arrays import F32, F64, I64, OBJECT, Array
from .context import Context
from .interface import dtype_of
from .scores import emit_common_type


def tensor_output(name: str, value: Value, shape: Sequence[int | None] | None = None) -> Output:
    dims = [None, value.width] if shape is None else shape
    return Output(name, value, helper.make_tensor_type_proto(element_type(value.dtype), dims))


def emit_outputs(context: Context, prediction: Prediction) -> ModelOutputs:
    """`variable` for a regressor. For a classifier, the label and the scores in the layout that `zipmap` asks for."""
    is_double = any(node.precision.requires_float64 for node in context.node.subtree())
    if context.dtype == F32 and not is_double:
        prediction = _emit_rounded(prediction)
    if isinstance(prediction, Value):
        return ModelOutputs([tensor_output("variable", prediction)])
    if isinstance(prediction, MultiTargetClassification):
        return _emit_multi_target_outputs(context, prediction)
    options = context.node.options
    classes = labels_of(prediction, options.get("nocl", False))
    label, scores = emit_label_and_scores(prediction, classes, options.get("raw_scores", False))
    first = tensor_output("label", label, None if prediction.multilabel else [None])
    zipmap = options.get("zipmap", True)
    if zipmap is True and context.declared_outputs:
        zipmap = any(each.type.HasField("sequence_type") for each in context.declared_outputs)
    if not zipmap:
        listed = [tensor_output("class_labels", context.graph.constant(classes), classes.shape)]
        rest = [tensor_output("probabilities", scores), *(listed if options.get("output_class_labels") else [])]
    elif options.get("output_class_labels"):
        raise OptionError("output_class_labels=True needs zipmap=False, because a ZipMap already holds the labels.")
    elif zipmap == "columns":
        prefix = "s" if classes.dtype == OBJECT else "i"
        rest = [
            tensor_output(f"{prefix}{name}", scores.take([i]).reshape(-1), [None]) for i, name in enumerate(classes)
        ]
    else:
        rest = [_emit_zipmap(context, scores, classes)]
    outputs = [replace(first, name="output_label") if zipmap else first, *rest]
    return ModelOutputs(outputs, _classes_for_metadata(prediction, options))


def emit_named_outputs(context: Context, **values: Value) -> ModelOutputs:
    rounded = {name: each.cast(context.dtype) if each.dtype.kind == "f" else each for name, each in values.items()}
    return ModelOutputs([tensor_output(*each) for each in rounded.items()])


def emit_outlier_outputs(context: Context, prediction: Classification, **others: Value) -> ModelOutputs:
    label, scores = prediction.emit_response("predict"), prediction.emit_response("decision_function")
    return emit_named_outputs(context, label=label, scores=scores, **others)


def emit_outputs_without_zipmap(context: Context, prediction: Prediction) -> ModelOutputs:
    """skl2onnx gives some classifiers no ZipMap, whatever the options say."""
    node = replace(context.node, options={**context.node.options, "zipmap": False})
    return emit_outputs(replace(context, node=node), prediction)


def emit_table_outputs(context: Context, table: Table) -> ModelOutputs:
    """A transformer's result."""
    if not table.columns:
        raise UnsupportedModelError("it gives no column. Refit it so that it keeps at least one.")
    if all(column.is_text for column in table.columns):
        return emit_outputs(context, context.graph.concat([emit_text_column(column) for column in table.columns]))
    if text := next((column for column in table.columns if column.is_text), None):
        raise UnsupportedModelError(
            f"it gives column {text.name!r} as text beside numbers, which one output cannot hold. Encode or drop it."
        )
    dtype, columns = next(map(dtype_of, context.declared_outputs), None), table.numbers().columns
    if dtype is None or dtype == OBJECT or (dtype.kind != "f" and not all(map(_is_whole, columns))):
        dtype = context.dtype
    return emit_outputs(context, context.emit_columns(columns, dtype))


def _is_whole(column: Column) -> bool:
    """skl2onnx declares integers for many a transformer that gets them, also where the result has fractions."""

    def keeps_whole(op: Op) -> bool:
        return isinstance(op, Cast | Sparsify) or (
            isinstance(op, Replace) and not (op.marker == op.marker and op.value % 1)
        )

    return column.dtype.kind in "biu" or (column.source.dtype.kind in "biu" and all(map(keeps_whole, column.ops)))


def _emit_rounded(prediction: Any) -> Any:
    """To float32. Up to here a prediction may have all the digits that it has in Python."""
    if isinstance(prediction, Value):
        return prediction.cast(F32) if prediction.dtype == F64 else prediction
    if isinstance(prediction, MultiTargetClassification):
        return replace(prediction, targets=[*map(_emit_rounded, prediction.targets)])
    probabilities, emit_margin = prediction.probabilities, prediction.emit_margin
    return replace(
        prediction,
        probabilities=probabilities and _emit_rounded(probabilities),
        emit_margin=emit_margin and (lambda: _emit_rounded(emit_margin())),
    )


def labels_of(prediction: Classification, numbered: bool) -> Array:
    """As int64 or as text, the two types that skl2onnx gives labels."""
    classes = np.arange(len(prediction.classes)) if numbered else np.asarray(prediction.classes.tolist())
    if classes.dtype.kind not in "biuf":
        return np.array([str(label) for label in prediction.classes], OBJECT)
    if (classes.astype(I64) != classes).any():
        raise UnsupportedModelError(
            f"its labels {classes[:4].tolist()} are not all 64-bit integers or text, as ONNX labels must be. "
            "Pass options={'nocl': True} to get their positions, or refit with other labels."
        )
    return classes.astype(I64)


def emit_label_and_scores(prediction: Classification, classes: Array, raw_scores: bool) -> tuple[Value, Value]:
    label = (
        prediction.index if prediction.multilabel else _emit_label(prediction.index.ravel(), classes, is_vector=True)
    )
    if not raw_scores and prediction.probabilities is not None:
        return label, prediction.probabilities
    if prediction.emit_margin is None:
        raise OptionError("it has no raw scores. Remove the option raw_scores.")
    margin = prediction.emit_margin()
    return label, margin.graph.concat([-margin, margin]) if margin.width == 1 and len(classes) == 2 else margin


def require_zipmap_support(context: Context) -> None:
    if context.precision.requires_float64:
        raise OptionError("a ZipMap holds only floats, so precision='double' needs zipmap=False among the options.")
    if context.graph.target.ml_opset == 0:
        raise OptionError("ZipMap belongs to ai.onnx.ml, so trees='tensor' needs zipmap=False among the options.")


def _classes_for_metadata(prediction: Classification, options: Mapping[str, Any]) -> list[Any]:
    return list(range(len(prediction.classes))) if options.get("nocl") else prediction.classes.tolist()


def _emit_label(index: Value, classes: Array, is_vector: bool = False) -> Value:
    is_position = classes.dtype == I64 and np.array_equal(classes, np.arange(len(classes)))
    if is_position:
        return index
    target = index.graph.target
    if is_vector and classes.dtype == I64 and target.opset >= 11 and target.allows("GatherElements"):
        return index.graph.constant(classes).gather_elements(index, axis=0)
    return index.gather_from(classes)


def _emit_zipmap(context: Context, scores: Value, classes: Array) -> Output:
    require_zipmap_support(context)
    keys = {"classlabels_strings" if classes.dtype == OBJECT else "classlabels_int64s": classes.tolist()}
    maps = helper.make_map_type_proto(
        element_type(classes.dtype), helper.make_tensor_type_proto(element_type(F32), None)
    )
    value = context.graph.emit_ml("ZipMap", scores.cast(F32), F32, **keys)
    return Output("output_probability", value, helper.make_sequence_type_proto(maps))


def _emit_sequence(name: str, values: Sequence[Value]) -> Output:
    onnx_type = helper.make_sequence_type_proto(helper.make_tensor_type_proto(element_type(values[0].dtype), None))
    return Output(name, values[0].graph.emit("SequenceConstruct", *values), onnx_type)


def _emit_multi_target_outputs(context: Context, prediction: MultiTargetClassification) -> ModelOutputs:
    graph, options, targets = context.graph, context.node.options, prediction.targets
    if options.get("zipmap") == "columns":
        raise OptionError("zipmap='columns' cannot name the columns of several targets. Use zipmap=False.")
    classes = [labels_of(target, options.get("nocl", False)) for target in targets]
    if len({each.dtype for each in classes}) > 1:
        classes = [np.array([str(label) for label in each], OBJECT) for each in classes]
    label = graph.concat([_emit_label(target.index, each) for target, each in zip(targets, classes, strict=True)])
    raw_scores = options.get("raw_scores", False)
    scores = emit_common_type(
        [emit_label_and_scores(*pair, raw_scores)[1] for pair in zip(targets, classes, strict=True)]
    )
    if prediction.as_sequence:
        probabilities = _emit_sequence("probabilities", scores)
    else:
        widest = max(each.width for each in scores)
        padded = [graph.emit("Pad", each, graph.constant([0, 0, 0, widest - each.width], I64)) for each in scores]
        stacked = graph.concat([each.reshape(1, -1, widest) for each in padded], axis=0)
        probabilities = tensor_output("probabilities", stacked, [len(scores), None, widest])
    outputs = [tensor_output("label", label), probabilities]
    if options.get("output_class_labels"):
        outputs.append(_emit_sequence("class_labels", [graph.constant(each) for each in classes]))
    return ModelOutputs(outputs, [_classes_for_metadata(target, options) for target in targets])


def emit_final_types(outputs: Sequence[Output], final_types: Sequence[tuple[str, Any]] | None) -> list[Output]:
    if final_types is None:
        return list(outputs)
    names = [name for name, _ in final_types]
    if len(names) != len(outputs) or len(set(names)) < len(names):
        raise OptionError(
            f"final_types must give a unique name to each of the outputs {[o.name for o in outputs]}, not {names}."
        )
    return [
        replace(_emit_final_type(replace(output, name=name), wanted), standard_name=output.role)
        for output, (name, wanted) in zip(outputs, final_types, strict=True)
    ]


def _emit_final_type(output: Output, wanted: Any) -> Output:
    """Casts to the wanted dtype, and adds or drops a second axis of length 1."""
    onnx_type = output.type if wanted is None else wanted.to_onnx_type()
    if onnx_type.WhichOneof("value") != output.type.WhichOneof("value"):
        raise OptionError(
            f"final_types gives {output.name!r} the wrong kind of type. To get a tensor, pass zipmap=False."
        )
    if not onnx_type.HasField("tensor_type"):
        return output
    value = output.value.cast(helper.tensor_dtype_to_np_dtype(onnx_type.tensor_type.elem_type))
    shape, wanted_shape = declared_shape(output.type), declared_shape(onnx_type)
    is_one_column = shape[1:] in ([], [1]) and wanted_shape[1:] in ([], [1], [None])
    if wanted_shape and len(wanted_shape) != len(shape) and is_one_column:
        value, shape = value.reshape(-1, *[1] * (len(wanted_shape) - 1)), [None, 1][: len(wanted_shape)]
    if wanted_shape and (
        len(wanted_shape) != len(shape) or any(a and b and a != b for a, b in zip(shape, wanted_shape, strict=True))
    ):
        raise OptionError(
            f"final_types gives {output.name!r} the shape {wanted_shape}, but it has {shape}. Correct that shape."
        )
    return tensor_output(output.name, value, shape)


def emit_model(context: Context, table: Table) -> ModelOutputs:
    """Converts every step of the request's model, whose input is `table`."""
    model, last = context.request.model, context.entry_of(final_estimator(context.request.model, past_selectors=False))
    if context.declared_outputs and last.unwrap and last.transform:  # skl2onnx exports a selector's `transform`
        (output,) = emit_table_outputs(context, context.emit_transform(model, table)).outputs
        return ModelOutputs([replace(output, standard_name="selected")])
    with context.at_final_step(model, table) as (context, final, table):
        entry = context.entry_of(final)
        if entry.predict and not entry.outputs:
            return emit_outputs(context, context.convert(final, table, lambda entry: entry.predict))
        if final is None or (entry.transform and not entry.outputs):
            return emit_table_outputs(context, context.emit_transform(final, table))
        return context.convert(final, table, lambda entry: entry.outputs)
