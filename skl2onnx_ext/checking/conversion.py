"""What converting a model reveals about it: its input columns, its steps and its trees."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from onnx.helper import tensor_dtype_to_np_dtype

from ..frontend.context import Context
from ..frontend.describe import emit_inputs_and_model
from ..frontend.fallback.callback import scratch_context
from ..frontend.inputs import initial_types_of
from ..frontend.model import options_of
from ..ir.table import Table
from ..onnx_utils.skl2onnx_api import Request
from ..serving.signature import InputSpec
from ..utils.frames import FrameKind


@dataclass(frozen=True, eq=False)
class Conversion:
    #: After the conversion, so with its graph and its log filled.
    context: Context
    #: The input of the whole model.
    table: Table


def model_specs(context: Context) -> list[InputSpec]:
    """The inputs of the graph in `context`, by position. A file with another layout has others."""
    tensors = [(each.declared.name, each.declared.type.tensor_type) for each in context.inputs]
    return [
        InputSpec(name, tensor_dtype_to_np_dtype(each.elem_type), [dim.dim_value or None for dim in each.shape.dim], [])
        for name, each in tensors
    ]


def convert_for_analysis(
    model: Any,
    sample: Any,
    options: Mapping[Any, Any],
    is_dry_run: bool = True,
    frame_kind: FrameKind = FrameKind.PANDAS,
) -> Conversion:
    """A dry run reads the tree models even if the user has registered other converters for them."""
    request = Request(model, initial_types_of(sample), options=options, frame_kind=frame_kind)
    context = scratch_context(request, options_of(request))
    context = replace(context, is_dry_run=is_dry_run, use_custom_converters=not is_dry_run)
    return Conversion(context, emit_inputs_and_model(context, sample, names_are_arbitrary=False)[0])
