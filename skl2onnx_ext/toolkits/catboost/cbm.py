"""A fast path for numeric models with symmetric trees, for which JSON would take most of the export's time.

CatBoost's methods return everything but the splits and the leaf weights. Those are plain vectors in its binary format
(.cbm), which is a FlatBuffers table after an 8-byte header.
"""

import json
import struct
from typing import Any

import numpy as np

from ...utils.arrays import I64, Array
from .json_dump import Json

MAGIC = b"CBM1"
_HEADER_BYTES = 8
#: Field numbers in the FlatBuffers schema: of the trees in the model, and of three vectors in the trees.
_TREES_FIELD, _SPLITS_FIELD, _SIZES_FIELD, _WEIGHTS_FIELD = 1, 1, 2, 9


def read_cbm(model: Any) -> Json | None:
    """The fields of the JSON export, with the trees under "arrays". None for any other kind of model."""
    try:
        if model.get_cat_feature_indices() or not model._object._is_oblivious():
            return None
        data, nan_rules = bytes(model._serialize_model()), model._get_nan_treatments()
        trees = _trees_table(data)
        splits = _read_vector(data, trees, _SPLITS_FIELD, "<i4").astype(I64)
        depths = _read_vector(data, trees, _SIZES_FIELD, "<i4").astype(I64)
        leaf_weights = _read_vector(data, trees, _WEIGHTS_FIELD, "<f8")
    except (AttributeError, ValueError, struct.error):
        return None
    if not data.startswith(MAGIC) or not np.array_equal(2**depths, model.get_tree_leaf_counts()):
        return None
    features = [
        {"feature_index": i, "flat_feature_index": i, "borders": borders, "nan_value_treatment": nan_rules[i]}
        for i, borders in sorted(model.get_borders().items())
    ]
    metadata, (scale, bias) = dict(model.get_metadata()), model.get_scale_and_bias()
    return {
        "features_info": {"float_features": features},
        "model_info": {name: json.loads(metadata[name]) for name in ("params", "class_params") if metadata.get(name)},
        "scale_and_bias": [scale, np.ravel(bias).tolist()],
        "arrays": (depths, splits, model.get_leaf_values(), leaf_weights),
    }


def lacks_leaf_weights(model: Any) -> bool:
    """For a model whose trees are not symmetric."""
    if model._object._is_oblivious():
        return False
    data = bytes(model._serialize_model())
    try:
        return not len(_read_vector(data, _trees_table(data), _WEIGHTS_FIELD, "<f8"))
    except ValueError:
        return True


def _trees_table(data: bytes) -> int:
    return _follow_offset(data, _field_position(data, _follow_offset(data, _HEADER_BYTES), _TREES_FIELD))


def _follow_offset(data: bytes, position: int) -> int:
    return position + int(struct.unpack_from("<I", data, position)[0])


def _field_position(data: bytes, table: int, number: int) -> int:
    vtable = table - struct.unpack_from("<i", data, table)[0]
    (offset,) = struct.unpack_from("<H", data, vtable + 4 + 2 * number)
    if not offset:
        raise ValueError("the field is absent")
    return table + int(offset)


def _read_vector(data: bytes, table: int, number: int, dtype: str) -> Array:
    start = _follow_offset(data, _field_position(data, table, number))
    return np.frombuffer(data, dtype, struct.unpack_from("<I", data, start)[0], start + 4)
