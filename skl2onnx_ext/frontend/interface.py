"""A model without trees keeps the names, types and shapes that plain skl2onnx gives its inputs and outputs.

They depend on every step: a scaler passes a double on, and an encoder ahead of it makes that a float. So skl2onnx is
asked, by converting the model. Only the declarations of that graph are used.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import onnx
import pandas as pd
from onnx import helper

from ..onnx_utils import skl2onnx_api
from ..onnx_utils.builder import element_type
from ..onnx_utils.protos import declared_shape
from ..onnx_utils.skl2onnx_api import Request
from ..program.predictions import Output
from ..registry.scoring_function import ScoringFunction
from ..utils.arrays import OBJECT, DType
from ..utils.quiet import quiet
from .options import ResolvedOptions, for_skl2onnx

Declared = Sequence[onnx.ValueInfoProto]


@dataclass(frozen=True, eq=False)
class Interface:
    input_names: Sequence[str] = ()
    outputs: Declared = ()


def interface_of_skl2onnx(request: Request, options: ResolvedOptions) -> Interface:
    """Empty if skl2onnx cannot convert the model, or if its trees or options decide the outputs."""
    is_function = isinstance(request.model, ScoringFunction)
    if (
        is_function
        or options.root.holds_trees
        or any({"precision", "inputs"} & set(node.explicit) for node in options.nodes)
    ):
        return Interface()
    try:
        with quiet():
            graph = skl2onnx_api.declared_graph(replace(request, options=for_skl2onnx(request.options)))
    except Exception:  # its converters raise anything
        return Interface()
    names = [each.name for each in graph.input[: len(request.initial_types)]]  # old opsets list the constants too
    return Interface(names, copy.deepcopy(list(graph.output)))  # to free the graph


def kept_inputs(ours: Sequence[tuple[str, Any]], guessed: Sequence[tuple[str, Any]], sample: Any) -> list[Any]:
    """skl2onnx declares a `category` column as int64 unless its first value is text, whatever the others are."""

    def is_wrong(position: int) -> bool:
        values = sample.iloc[:, position] if isinstance(sample, pd.DataFrame) else None
        if values is None or not isinstance(values.dtype, pd.CategoricalDtype):
            return False
        return values.dtype.categories.dtype.kind not in "biu" or values.hasnans

    return [own if is_wrong(i) else theirs for i, (own, theirs) in enumerate(zip(ours, guessed, strict=True))]


def dtype_of(declared: onnx.ValueInfoProto) -> DType | None:
    """None for a map or a sequence."""
    element = declared.type.tensor_type.elem_type
    return helper.tensor_dtype_to_np_dtype(element) if element else None


def emit_as_declared(outputs: Sequence[Output], declared: Declared) -> list[Output]:
    """Renames and casts them. A declared shape or type that cannot hold the values is not kept."""
    if [each.type.WhichOneof("value") for each in outputs] != [each.type.WhichOneof("value") for each in declared]:
        return list(outputs)
    return [_emit_as_declared(*pair) for pair in zip(outputs, declared, strict=True)]


def _emit_as_declared(output: Output, declared: onnx.ValueInfoProto) -> Output:
    output, dtype = replace(output, name=declared.name, standard_name=output.role), dtype_of(declared)
    if dtype is None or OBJECT in (dtype, output.value.dtype) or (output.value.dtype.kind == "f" and dtype.kind != "f"):
        return output
    own, wanted = declared_shape(output.type), declared_shape(declared.type)
    if len(own) == len(wanted) > 0 and all(b in (None, a) for a, b in zip(own[1:], wanted[1:], strict=True)):
        own, output = [own[0], *wanted[1:]], replace(output, has_rows=output.has_rows and wanted[0] is not None)
    onnx_type = helper.make_tensor_type_proto(element_type(dtype), own or None)
    return replace(output, value=output.value.cast(dtype), type=onnx_type)
