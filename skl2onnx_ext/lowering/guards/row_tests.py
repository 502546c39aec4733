"""Finds the rows that guards reject, at little cost for a batch that has none.

Most guards only keep out NaN, infinity and numbers of an absurd size. One sum of squares over the batch rules all those
out, so their exact tests run only if that sum is large. Where a linear model reads the batch, its few results are
summed instead. A guard on text shares the model's own lookup of that text.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper

from ...onnx_utils.builder import Value
from ...onnx_utils.control_flow import emit_if
from ...passes.folding.piecewise import EncodedStrings
from ...passes.guards import Guard
from ...utils.arrays import F32, F64, OBJECT, DType, group_by
from ..features.gather import DeferredText, Stackable, emit_source_codes, emit_source_columns, emit_sources, tensor_of
from ..features.lookups import emit_lookups

#: A guard that accepts all numbers up to this size rejects no ordinary one.
_LARGE = 1e15
_REJECTED_CODE = -1


@dataclass(frozen=True, eq=False)
class RowTest:
    guards: Sequence[Guard]
    #: One boolean. If it is true, the guards reject no row.
    is_clean: Value
    #: Gives `[rows, guards]` in float32: 1 where a guard rejects a row, else 0.
    emit_flags: Callable[[], Value]


def emit_row_tests(guards: Sequence[Guard], outputs: Sequence[str], widest: DType) -> list[RowTest]:
    """`outputs` names the values that the model computes anyway, and `widest` is the dtype for float64."""

    def dtype_of(guard: Guard) -> DType:
        return widest if guard.source.dtype.itemsize > F32.itemsize else F32

    wide = dict.fromkeys(guard for guard in guards if _limit(guard) >= _LARGE)
    groups = group_by(wide, lambda guard: (dtype_of(guard), guard.rejects_others))
    tests = [_emit_size_test(group, dtype) for (dtype, _), group in groups.items()]
    if others := [guard for guard in guards if guard not in wide]:
        tests.append(_emit_exact_test(others, outputs))
    return tests


def _limit(guard: Guard) -> float:
    """The size up to which it accepts every number."""
    low, high = guard.accepted_range or (0, 0)
    return min(-low, high)


def _emit_size_test(guards: Sequence[Guard], dtype: DType) -> RowTest:
    """For guards that all accept NaN, or all reject it."""
    sources = [guard.source for guard in guards]
    tensors = [tensor_of(source) for source in sources]
    graph = tensors[0].graph
    are_columns = all(each.width == 1 and not isinstance(each, Stackable) for each in tensors)
    # Joining columns end to end is a plain copy, and side by side it is several times as slow.
    is_stacked = are_columns and len(tensors) > 1 and not graph.target.has_coded_text
    if is_stacked:
        x = graph.concat([each.cast(dtype) for each in tensors], axis=0)
    else:
        x = emit_source_columns(emit_sources(sources), sources, dtype)
    limit = min(*map(_limit, guards), float(np.sqrt(np.finfo(dtype).max))) / 2
    rejects_only_non_finite = guards[0].rejects_others and min(map(_limit, guards)) >= np.finfo(dtype).max
    product = graph.products.get(x.name) or graph.products.get(x.cast(F64).name) if rejects_only_non_finite else None
    is_clean = is_small = _emit_all_below(product or x, limit)
    if not guards[0].rejects_others and graph.target.allows("If"):  # NaN spoils the sum, and needs a slower test
        is_clean = emit_if(
            is_small, lambda: is_small, lambda: _emit_none(x.emit("Abs").emit("Flatten", axis=0).exceeds(limit))
        )

    def emit_flags() -> Value:
        return _emit_outside(x.reshape(len(guards), -1).transpose(len(guards)) if is_stacked else x, guards)

    return RowTest(guards, is_clean, emit_flags)


def _emit_all_below(x: Value, limit: float) -> Value:
    """False for NaN. Of the reductions, only this one takes doubles and an empty batch on every onnxruntime."""
    return x.graph.emit("Less", x.emit("ReduceSumSquare", width=1), limit**2)


def _emit_none(flags: Value) -> Value:
    return _emit_all_below(flags.cast(F32), 1)


def _emit_outside(x: Value, guards: Sequence[Guard]) -> Value:
    """For guards that have an `accepted_range`, and all accept NaN or all reject it."""
    ranges = [guard.accepted_range for guard in guards]
    low, high = np.array(ranges[:1] if len(set(ranges)) == 1 else ranges).T
    is_outside = x.graph.emit("Or", x.graph.emit("Less", x, low), x.exceeds(high))
    return (x.graph.emit("Or", is_outside, x.emit("IsNaN")) if guards[0].rejects_others else is_outside).cast(F32)


def _emit_exact_test(guards: Sequence[Guard], outputs: Sequence[str]) -> RowTest:
    texts = [guard for guard in guards if guard.source.dtype == OBJECT]
    numbers = [guard for guard in guards if guard.source.dtype != OBJECT]
    parts = [_emit_text_flag(guard, outputs) for guard in texts]
    if functions := [guard.function for guard in numbers]:
        parts.append(emit_lookups(emit_sources(guard.source for guard in numbers), functions, F32).take(functions))
    graph = parts[0].graph
    if len({each.dtype for each in parts}) > 1:
        parts = [each.cast(F32) for each in parts]
    is_clean = _emit_none(graph.concat(parts, axis=0 if all(each.width == 1 for each in parts) else 1))
    return RowTest([*texts, *numbers], is_clean, lambda: graph.concat(parts).cast(F32))


def _emit_text_flag(guard: Guard, outputs: Sequence[str]) -> Value:
    """1 or true for a rejected row."""
    table, source = guard.table, guard.source
    exceptions = table.keys[table.values[:-1] != table.values[-1]].tolist()
    if not isinstance(source.tensor, DeferredText):
        text = tensor_of(source).take([source.index])
        if (lookup := _lookup_of(text, outputs)) is not None:
            return _emit_shared_lookup(text, lookup, exceptions, guard.rejects_others)
    codes = emit_source_codes(EncodedStrings(source, exceptions))
    return codes.equal(0) if guard.rejects_others else ~codes.equal(0)


def _lookup_of(text: Value, outputs: Sequence[str]) -> onnx.NodeProto | None:
    """A node of the model that gives the text codes from 0 up. Where the file takes codes, it has none."""
    target = text.graph.target
    if target.has_coded_text or target.opset < 12 or not all(map(target.allows, ("Clip", "Identity"))):
        return None
    for node in text.graph.live_nodes(outputs)[0]:
        if node.op_type == "LabelEncoder" and node.input[0] == text.name:
            fields = _fields_of(node)
            if min(fields.get("values_int64s", [-1])) >= 0 and fields.get("default_int64", -1) >= 0:
                return node
    return None


def _emit_shared_lookup(text: Value, lookup: onnx.NodeProto, exceptions: Sequence[str], rejects_others: bool) -> Value:
    """Replaces the lookup with one in which rejected text has a negative code. The model gets 0 for that."""
    graph, fields, listed = text.graph, _fields_of(lookup), set(exceptions)
    own = dict(zip(map(bytes.decode, fields["keys_strings"]), fields["values_int64s"], strict=True))
    keys, default = list(dict.fromkeys([*own, *exceptions])), fields["default_int64"]
    codes = [_REJECTED_CODE if (key in listed) != rejects_others else own.get(key, default) for key in keys]
    signed = graph.emit_string_lookup(text, keys, codes, _REJECTED_CODE if rejects_others else default)
    clipped = graph.emit("Clip", signed, 0)  # Max and Less are slow to broadcast over a single column
    lookup.CopyFrom(helper.make_node("Identity", [clipped.name], lookup.output))
    graph.sort_nodes()
    return clipped - signed


def _fields_of(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}
