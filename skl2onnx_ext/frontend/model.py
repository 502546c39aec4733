"""The model as a whole: its options and its outputs."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from typing import Any

from ..ir.table import Table
from ..lowering.features.materialize import emit_columns
from ..onnx_utils import skl2onnx_api
from ..onnx_utils.skl2onnx_api import Request
from ..program.predictions import ModelOutputs
from ..registry.lookup import entry_of, is_classifier_class, tree_toolkit_of
from ..registry.own_code import is_own_estimator
from ..registry.table import registered_base
from .context import Context
from .options import CLASSIFIER_OPTIONS, ResolvedOptions
from .outputs import emit_outputs


def options_of(request: Request) -> ResolvedOptions:
    return ResolvedOptions(request.model, request.options, partial(_accepted_options, request=request))


def emit_model(context: Context, table: Table) -> ModelOutputs:
    """Converts every step of the request's model, whose input is `table`."""
    with context.at_final_step(context.request.model, table) as (context, final, table):
        entry = context.entry_of(final)
        if entry.predict and not entry.outputs:
            return emit_outputs(context, context.convert(final, table, lambda entry: entry.predict))
        if final is None or (entry.transform and not entry.outputs):
            columns = context.emit_transform(final, table).numbers().columns
            return emit_outputs(context, emit_columns(columns, context.dtype))
        return context.convert(final, table, lambda entry: entry.outputs)


def _accepted_options(model: Any, request: Request) -> Collection[str] | None:
    """The skl2onnx options that this estimator takes, or None for any."""
    registered, entry = skl2onnx_api.converter_options(model), entry_of(model)
    if registered is None or type(model) in (request.custom_conversion_functions or {}):
        return None
    is_registered = registered_base(type(model)) is not None
    if entry.predict and (is_registered or is_own_estimator(model)):  # only its conversion shows if it is a classifier
        return {*registered, *CLASSIFIER_OPTIONS}
    if entry.predict is None or skl2onnx_api.has_custom_converter(model, request):
        return registered
    return {
        *registered,
        *(CLASSIFIER_OPTIONS if is_classifier_class(type(model)) else ()),
        *(toolkit.extra_options(model) if (toolkit := tree_toolkit_of(model)) else ()),
    }
