"""The actual output types of the ai.onnx.ml operators for which ONNX infers none, or a wrong one."""

from onnx import TensorProto, TypeProto, helper

from ..types import Attributes, elem_type, shape_of, tensor_type

_WIDTH = {"TreeEnsembleRegressor": "n_targets", "TreeEnsemble": "n_targets", "LinearRegressor": "targets"}


def infer_outputs(op_type: str, attributes: Attributes, x: TypeProto | None) -> list[TypeProto] | None:
    """None for an operator that ONNX gets right."""
    shape = shape_of(x)
    rows = shape[0] if shape and len(shape) == 2 else None
    if op_type in _WIDTH:
        width = attributes[_WIDTH[op_type]].i if _WIDTH[op_type] in attributes else 1
        return [tensor_type(elem_type(x) if op_type == "TreeEnsemble" else TensorProto.FLOAT, [rows, width])]
    if op_type in ("TreeEnsembleClassifier", "LinearClassifier", "SVMClassifier"):
        return [tensor_type(_label_type(attributes), [rows]), tensor_type(TensorProto.FLOAT, [rows, None])]
    if op_type in ("Scaler", "Normalizer"):
        return [tensor_type(TensorProto.FLOAT, shape)]
    if op_type in ("Imputer", "Binarizer"):
        return [tensor_type(elem_type(x), shape)]
    if op_type in ("SVMRegressor", "FeatureVectorizer"):
        return [tensor_type(TensorProto.FLOAT, [rows, 1 if op_type == "SVMRegressor" else None])]
    if op_type == "ArrayFeatureExtractor":  # onnxruntime makes a row of a vector
        return [tensor_type(elem_type(x), [*(shape[:-1] or [1]), None] if shape else None)]
    if op_type == "ZipMap":
        maps = helper.make_map_type_proto(_label_type(attributes), tensor_type(TensorProto.FLOAT))
        return [helper.make_sequence_type_proto(maps)]
    return None


def _label_type(attributes: Attributes) -> int:
    has_text = "classlabels_strings" in attributes and len(attributes["classlabels_strings"].strings) > 0
    return TensorProto.STRING if has_text else TensorProto.INT64


def needs_double_input(attributes: Attributes) -> bool:
    return any(attribute.t.data_type == TensorProto.DOUBLE for attribute in attributes.values())
