"""Loops and branches."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from onnx import helper

from ..utils.arrays import BOOL, I64
from .builder import Value, value_info


def emit_row_count(x: Value) -> Value:
    """As a tensor of one element."""
    return x.graph.op("Gather", x.apply("Shape", dtype=I64), x.graph.constant([0], I64), width=1)


def _emit_row_slice(x: Value, start: Value, end: Value) -> Value:
    return x.graph.op("Slice", x, start, end, width=x.width)


def emit_chunked(inputs: Sequence[Value], rows: int, compute: Callable[[Sequence[Value]], Value]) -> Value:
    """`compute(inputs)`, on so many rows at a time, which bounds its memory and keeps its data in the cache."""
    graph = inputs[0].graph
    if not graph.target.subgraphs:
        return compute(inputs)
    count = emit_row_count(inputs[0])
    last = graph.op("Max", count, 1) - 1
    trips = last / rows + 1
    size = last / trips + 1
    with graph.subgraph() as finish:
        trip, go_on = Value(graph, graph.name(), I64), Value(graph, graph.name(), BOOL)
        start = trip * size
        result = compute([_emit_row_slice(each, start, start + size) for each in inputs])
        lacking = size - emit_row_count(result)  # the blocks of a loop's output must be of one size
        pads = graph.concat([graph.constant([0, 0], I64), lacking, graph.constant([0], I64)], axis=0)
        padded = graph.op("Pad", result, pads, width=result.width)
        body = finish([value_info(trip, []), value_info(go_on, [])], [(go_on, []), (padded, [None, result.width])])
    limit = graph.op("Squeeze", trips)
    blocks = graph.add("Loop", [limit, graph.constant(True)], result.dtype, result.width, body=body)
    return _emit_row_slice(blocks.reshape(-1, result.width), graph.constant([0], I64), count)


def emit_sorted_chunked(
    inputs: Sequence[Value], key: Value, rows: int, compute: Callable[[Sequence[Value]], Value]
) -> Value:
    """`in_blocks`, which takes the rows in the order of `key` and gives them back in their own."""
    graph, order = key.graph, emit_sort_descending(key, emit_row_count(key), axis=0)[1]

    def of_block(block: Sequence[Value]) -> Value:
        return compute([graph.op("Gather", each, block[0].reshape(-1), width=each.width) for each in inputs])

    result = emit_chunked([order], rows, of_block)
    return graph.op("ScatterND", result, order, result)


def emit_sort_descending(x: Value, length: Value, axis: int) -> tuple[Value, Value]:
    graph, names = x.graph, [x.graph.name(), x.graph.name()]
    graph.extend([helper.make_node("TopK", [x.name, length.name], names, axis=axis)])
    return Value(graph, names[0], x.dtype, x.width), Value(graph, names[1], I64, x.width)


def emit_loop(state: Value, times: int, advance: Callable[[Value], Value]) -> Value:
    graph = state.graph
    with graph.subgraph() as finish:
        trip, go_on = Value(graph, graph.name(), I64), Value(graph, graph.name(), BOOL)
        current, shape = graph.placeholder(state), [None, state.width]
        inputs = [value_info(trip, []), value_info(go_on, []), value_info(current, shape)]
        body = finish(inputs, [(go_on, []), (advance(current), shape)])
    start = [graph.constant(times, I64), graph.constant(True), state]
    return graph.add("Loop", start, state.dtype, state.width, body=body)


def emit_if(condition: Value, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
    graph, branches = condition.graph, {}
    for name, compute in (("then_branch", yes), ("else_branch", no)):
        with graph.subgraph() as finish:
            result = compute()
            branches[name] = finish([], [(result, [None, result.width])])
    return graph.add("If", [condition], result.dtype, result.width, **branches)
