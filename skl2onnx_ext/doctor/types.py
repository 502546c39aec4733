"""Reading and comparing ONNX types."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from onnx import TensorProto, TypeProto, helper

Shape = list[int | None]

#: Types that a Cast can move between, narrowest first.
_CASTABLE = [
    getattr(TensorProto, name.upper())
    for name in (
        *("bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"),
        *("bfloat16", "float16", "float", "double"),
    )
]
_NAMES = {number: name.lower() for name, number in TensorProto.DataType.items() if number}


def type_str(kind: TypeProto | None) -> str | None:
    """As operator schemas and onnxruntime's messages spell it. None if any part is unknown."""
    case = None if kind is None else kind.WhichOneof("value")
    if kind is None or case is None:
        return None
    if case in ("tensor_type", "sparse_tensor_type"):
        name = _NAMES.get(getattr(kind, case).elem_type)
        return name and f"{case.removesuffix('_type')}({name})"
    if case == "map_type":
        key, value = _NAMES.get(kind.map_type.key_type), type_str(kind.map_type.value_type)
        return key and value and f"map({key},{value})"
    if case == "opaque_type":
        return "opaque"
    inner = type_str(getattr(kind, case).elem_type)
    return inner and f"{'seq' if case == 'sequence_type' else 'optional'}({inner})"


def elem_type(kind: TypeProto | None) -> int:
    """Of a tensor; 0 for anything else."""
    return 0 if kind is None else kind.tensor_type.elem_type


def shape_of(kind: TypeProto | None) -> Shape | None:
    if kind is None or not kind.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None
        for dim in kind.tensor_type.shape.dim
    ]


def tensor_type(element_type: int, shape: Shape | None = None) -> TypeProto:
    return helper.make_tensor_type_proto(element_type, shape)


def with_shape(kind: TypeProto | None, shape: Shape | None) -> TypeProto | None:
    return tensor_type(elem_type(kind), shape) if elem_type(kind) else kind


def shapes_conflict(one: Shape | None, other: Shape | None) -> bool:
    if one is None or other is None:
        return False
    return len(one) != len(other) or any(
        None not in pair and pair[0] != pair[1] for pair in zip(one, other, strict=True)
    )


def is_castable(kind: TypeProto | None) -> bool:
    return elem_type(kind) in _CASTABLE


def common_type(kinds: Sequence[TypeProto], widen: bool) -> TypeProto:
    """The type that values which must agree are brought to. A float never gives way to an integer."""
    if not all(map(is_castable, kinds)):
        return kinds[0]
    ranked = sorted(kinds, key=lambda kind: _CASTABLE.index(elem_type(kind)))
    floats = [kind for kind in ranked if _is_float(elem_type(kind))]
    return floats[0] if floats and not widen else ranked[-1]


def nearest_allowed(kind: TypeProto, allowed: Collection[str]) -> TypeProto | None:
    if not is_castable(kind):
        return None
    floats, integers = [TensorProto.FLOAT, TensorProto.DOUBLE], [TensorProto.INT64, TensorProto.INT32]
    for choice in (*(floats if _is_float(elem_type(kind)) else []), *integers, *floats, *reversed(_CASTABLE)):
        if type_str(tensor_type(choice)) in allowed:
            return tensor_type(choice, shape_of(kind))
    return None


def _is_float(element_type: int) -> bool:
    return _CASTABLE.index(element_type) >= _CASTABLE.index(TensorProto.BFLOAT16)
