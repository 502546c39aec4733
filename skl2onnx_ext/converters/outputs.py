"""Predictions as graph outputs, with the names and layouts that skl2onnx gives them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from onnx import helper

from ..errors import OptionError, UnsupportedModelError
from ..onnx_utils.builder import Value, element_type
from ..utils.arrays import F32, I64, OBJECT, Array
from .predictions import Classification, MultiTargetClassification, Prediction, emit_common_type

if TYPE_CHECKING:
    from .context import Context


@dataclass(frozen=True, eq=False)
class Output:
    name: str
    value: Value
    type: onnx.TypeProto
    #: Its one axis of unknown length counts the rows.
    has_rows: bool = True


def tensor_output(name: str, value: Value, shape: Sequence[int | None] | None = None) -> Output:
    dims = [None, value.width] if shape is None else shape
    return Output(name, value, helper.make_tensor_type_proto(element_type(value.dtype), dims))


def emit_outputs(context: Context, prediction: Prediction) -> tuple[list[Output], Any]:
    """The outputs, and the classes in the order of the probabilities."""
    if isinstance(prediction, Value):
        return [tensor_output("variable", prediction)], None
    if isinstance(prediction, MultiTargetClassification):
        return _emit_multi_target_outputs(context, prediction)
    options = context.site.options
    classes = labels_of(prediction, options.get("nocl", False))
    label, scores = emit_label_and_scores(context, prediction, classes, options.get("raw_scores", False))
    first = tensor_output("label", label, None if prediction.multilabel else [None])
    zipmap = options.get("zipmap", True)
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
    return [replace(first, name="output_label") if zipmap else first, *rest], _classes_for_metadata(prediction, options)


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


def emit_label_and_scores(
    context: Context, prediction: Classification, classes: Array, raw: bool
) -> tuple[Value, Value]:
    label = prediction.index if prediction.multilabel else _emit_label(prediction.index.flat(), classes)
    if not raw and prediction.probabilities is not None:
        return label, prediction.probabilities
    if prediction.margin is None:
        raise OptionError("it has no raw scores. Remove the option raw_scores.")
    margin = prediction.margin()
    return label, context.graph.concat([-margin, margin]) if margin.width == 1 and len(classes) == 2 else margin


def require_zipmap_support(context: Context) -> None:
    if context.site.precision == "double":
        raise OptionError("a ZipMap holds only floats, so precision='double' needs zipmap=False among the options.")
    if context.graph.target.ml_opset == 0:
        raise OptionError("ZipMap belongs to ai.onnx.ml, so trees='tensor' needs zipmap=False among the options.")


def _classes_for_metadata(prediction: Classification, options: Mapping[str, Any]) -> list[Any]:
    return list(range(len(prediction.classes))) if options.get("nocl") else prediction.classes.tolist()


def _emit_label(index: Value, classes: Array) -> Value:
    is_position = classes.dtype == I64 and np.array_equal(classes, np.arange(len(classes)))
    return index if is_position else index.gather_from(classes)


def _emit_zipmap(context: Context, scores: Value, classes: Array) -> Output:
    require_zipmap_support(context)
    keys = {"classlabels_strings" if classes.dtype == OBJECT else "classlabels_int64s": classes.tolist()}
    maps = helper.make_map_type_proto(
        element_type(classes.dtype), helper.make_tensor_type_proto(element_type(F32), None)
    )
    value = context.graph.emit_ml("ZipMap", scores.cast(F32), F32, **keys)
    return Output("output_probability", value, helper.make_sequence_type_proto(maps))


def _emit_sequence(name: str, values: Sequence[Value]) -> Output:
    kind = helper.make_sequence_type_proto(helper.make_tensor_type_proto(element_type(values[0].dtype), None))
    return Output(name, values[0].graph.op("SequenceConstruct", *values), kind)


def _emit_multi_target_outputs(context: Context, prediction: MultiTargetClassification) -> tuple[list[Output], Any]:
    graph, options, targets = context.graph, context.site.options, prediction.targets
    if options.get("zipmap") == "columns":
        raise OptionError("zipmap='columns' cannot name the columns of several targets. Use zipmap=False.")
    classes = [labels_of(target, options.get("nocl", False)) for target in targets]
    if len({each.dtype for each in classes}) > 1:
        classes = [np.array([str(label) for label in each], OBJECT) for each in classes]
    label = graph.concat([_emit_label(target.index, own) for target, own in zip(targets, classes, strict=True)])
    raw = options.get("raw_scores", False)
    scores = emit_common_type(
        [emit_label_and_scores(context, *pair, raw)[1] for pair in zip(targets, classes, strict=True)]
    )
    if prediction.as_sequence:
        probabilities = _emit_sequence("probabilities", scores)
    else:
        widest = max(each.width for each in scores)
        padded = [graph.op("Pad", each, graph.constant([0, 0, 0, widest - each.width], I64)) for each in scores]
        stacked = graph.concat([each.reshape(1, -1, widest) for each in padded], axis=0)
        probabilities = tensor_output("probabilities", stacked, [len(scores), None, widest])
    outputs = [tensor_output("label", label), probabilities]
    if options.get("output_class_labels"):
        outputs.append(_emit_sequence("class_labels", [graph.constant(each) for each in classes]))
    return outputs, [_classes_for_metadata(target, options) for target in targets]


def emit_final_types(outputs: Sequence[Output], final_types: Sequence[tuple[str, Any]] | None) -> list[Output]:
    if final_types is None:
        return list(outputs)
    names = [name for name, _ in final_types]
    if len(names) != len(outputs) or len(set(names)) < len(names):
        raise OptionError(
            f"final_types must give a name of its own to each of the outputs {[o.name for o in outputs]}, not {names}."
        )
    return [
        _emit_final_type(replace(output, name=name), kind)
        for output, (name, kind) in zip(outputs, final_types, strict=True)
    ]


def _emit_final_type(output: Output, wanted: Any) -> Output:
    kind = output.type if wanted is None else wanted.to_onnx_type()
    if kind.WhichOneof("value") != output.type.WhichOneof("value"):
        raise OptionError(
            f"final_types gives {output.name!r} another kind of type than it has. A tensor needs zipmap=False."
        )
    if not kind.HasField("tensor_type"):
        return output
    value = output.value.cast(helper.tensor_dtype_to_np_dtype(kind.tensor_type.elem_type))
    own, asked = ([dim.dim_value or None for dim in each.tensor_type.shape.dim] for each in (output.type, kind))
    if asked and len(asked) != len(own) and own[1:] in ([], [1]) and asked[1:] in ([], [1], [None]):
        value, own = value.reshape(-1, *[1] * (len(asked) - 1)), [None, 1][: len(asked)]
    if asked and (len(asked) != len(own) or any(a and b and a != b for a, b in zip(own, asked, strict=True))):
        raise OptionError(f"final_types gives {output.name!r} the shape {asked}, but it has {own}. Correct that shape.")
    return tensor_output(output.name, value, own)
