"""Reading and comparing ONNX types."""

from collections.abc import Collection, Mapping, Sequence

from onnx import AttributeProto, TensorProto, TypeProto, helper

Shape = list[int | None]
Attributes = Mapping[str, AttributeProto]

#: Types that a Cast can move between, narrowest first.
_CASTABLE = [
    getattr(TensorProto, name.upper())
    for name in (
        *("bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"),
        *("bfloat16", "float16", "float", "double"),
    )
]
_NAMES = {number: name.lower() for name, number in TensorProto.DataType.items() if number}


def type_str(onnx_type: TypeProto | None) -> str | None:
    """As operator schemas and onnxruntime's messages spell it. None if any part is unknown."""
    case = None if onnx_type is None else onnx_type.WhichOneof("value")
    if onnx_type is None or case is None:
        return None
    if case in ("tensor_type", "sparse_tensor_type"):
        name = _NAMES.get(getattr(onnx_type, case).elem_type)
        return name and f"{case.removesuffix('_type')}({name})"
    if case == "map_type":
        key, value = _NAMES.get(onnx_type.map_type.key_type), type_str(onnx_type.map_type.value_type)
        return key and value and f"map({key},{value})"
    if case == "opaque_type":
        return "opaque"
    inner = type_str(getattr(onnx_type, case).elem_type)
    return inner and f"{'seq' if case == 'sequence_type' else 'optional'}({inner})"


def elem_type(onnx_type: TypeProto | None) -> int:
    """The element type of a tensor, and 0 for anything else."""
    return 0 if onnx_type is None else onnx_type.tensor_type.elem_type


def shape_of(onnx_type: TypeProto | None) -> Shape | None:
    if onnx_type is None or not onnx_type.tensor_type.HasField("shape"):
        return None
    dims = onnx_type.tensor_type.shape.dim
    return [dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None for dim in dims]


def tensor_type(element_type: int, shape: Shape | None = None) -> TypeProto:
    return helper.make_tensor_type_proto(element_type, shape)


def with_shape(onnx_type: TypeProto | None, shape: Shape | None) -> TypeProto | None:
    return tensor_type(elem_type(onnx_type), shape) if elem_type(onnx_type) else onnx_type


def shapes_conflict(one: Shape | None, other: Shape | None) -> bool:
    if one is None or other is None:
        return False
    return len(one) != len(other) or any(a != b and None not in (a, b) for a, b in zip(one, other, strict=True))


def is_castable(onnx_type: TypeProto | None) -> bool:
    return elem_type(onnx_type) in _CASTABLE


def common_type(types: Sequence[TypeProto], widen: bool) -> TypeProto:
    """The type to which values that must agree are cast. A float is never cast to an integer."""
    if not all(map(is_castable, types)):
        return types[0]
    ranked = sorted(types, key=lambda onnx_type: _CASTABLE.index(elem_type(onnx_type)))
    floats = [onnx_type for onnx_type in ranked if _is_float(elem_type(onnx_type))]
    return floats[0] if floats and not widen else ranked[-1]


def nearest_allowed(onnx_type: TypeProto, allowed: Collection[str]) -> TypeProto | None:
    """The allowed type that loses least in a Cast, or None if there is none."""
    if not is_castable(onnx_type):
        return None
    floats, integers = [TensorProto.FLOAT, TensorProto.DOUBLE], [TensorProto.INT64, TensorProto.INT32]
    for choice in (*(floats if _is_float(elem_type(onnx_type)) else []), *integers, *floats, *reversed(_CASTABLE)):
        if type_str(tensor_type(choice)) in allowed:
            return tensor_type(choice, shape_of(onnx_type))
    return None


def _is_float(element_type: int) -> bool:
    return _CASTABLE.index(element_type) >= _CASTABLE.index(TensorProto.BFLOAT16)
