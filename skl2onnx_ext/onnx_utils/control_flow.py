"""Loops, branches and sorting."""

from collections.abc import Callable, Sequence
from typing import Any

from onnx import helper

from ..utils.arrays import BOOL, I64
from .builder import UNKNOWN_WIDTH, Value, value_info

ChunkFunction = Callable[[Sequence[Value]], Value]


def emit_row_count(x: Value) -> Value:
    """As a tensor of shape `[1]`."""
    return x.graph.emit("Gather", x.emit("Shape", dtype=I64), x.graph.constant([0], I64), width=1)


def _emit_row_slice(x: Value, start: Value, end: Value) -> Value:
    return x.graph.emit("Slice", x, start, end, width=x.width)


def emit_chunked(inputs: Sequence[Value], rows: int | Value | None, compute: ChunkFunction) -> Value:
    """`compute(inputs)` in a loop over chunks of at most `rows` rows, which bounds memory and keeps data in the cache.

    The chunks are as equal as possible. A loop must return the same shape from every iteration, so the last result is
    padded, and the padding is cut off at the end. An empty batch makes one empty chunk. `rows` None means no loop.
    """
    graph = inputs[0].graph
    if rows is None or not graph.target.subgraphs:
        return compute(inputs)
    count = emit_row_count(inputs[0])
    last = graph.emit("Max", count, 1) - 1
    n_chunks = last / rows + 1
    size = last / n_chunks + 1
    with graph.subgraph() as finish:
        trip, keep_going = Value(graph, graph.name(), I64), Value(graph, graph.name(), BOOL)
        start = trip * size
        result = compute([_emit_row_slice(each, start, start + size) for each in inputs])
        missing_rows = size - emit_row_count(result)
        pads = graph.concat([graph.constant([0, 0], I64), missing_rows, graph.constant([0], I64)], axis=0)
        padded = graph.emit("Pad", result, pads, width=result.width)
        width = None if result.width == UNKNOWN_WIDTH else result.width
        body = finish([value_info(trip, []), value_info(keep_going, [])], [(keep_going, []), (padded, [None, width])])
    limit = graph.emit("Squeeze", n_chunks)
    chunks = graph.emit_node("Loop", [limit, graph.constant(True)], result.dtype, result.width, body=body)
    stacked = chunks.emit("Flatten", axis=2) if width is None else chunks.reshape(-1, width)
    return _emit_row_slice(stacked, graph.constant([0], I64), count)


def emit_never_empty(x: Value, compute: Callable[[Value], Value]) -> Value:
    """`compute(x)`, which gets a row of zeros in place of an empty batch. On that, TopK crashes onnxruntime 1.18."""
    graph, count = x.graph, emit_row_count(x)
    if graph.target.opset < 11 or not all(map(graph.target.allows, ("Shape", "Pad", "Slice"))):
        return compute(x)
    missing_rows = count.equal(0).cast(I64)
    pads = graph.concat([graph.constant([0, 0], I64), missing_rows, graph.constant([0], I64)], axis=0)
    return _emit_row_slice(compute(graph.emit("Pad", x, pads, width=x.width)), graph.constant([0], I64), count)


def emit_sorted_chunked(inputs: Sequence[Value], key: Value, rows: int, compute: ChunkFunction) -> Value:
    """`emit_chunked` that visits the rows in the order of `key`, and returns the results in the original order."""
    graph, order = key.graph, emit_sort_descending(key, emit_row_count(key), axis=0)[1]

    def of_chunk(chunk: Sequence[Value]) -> Value:
        return compute([graph.emit("Gather", each, chunk[0].reshape(-1), width=each.width) for each in inputs])

    result = emit_chunked([order], rows, of_chunk)
    return graph.emit("ScatterND", result, order, result)


def emit_sort_descending(x: Value, length: Value, axis: int) -> tuple[Value, Value]:
    """The `length` largest values along `axis`, and their positions."""
    graph, names = x.graph, [x.graph.name(), x.graph.name()]
    graph.extend([helper.make_node("TopK", [x.name, length.name], names, axis=axis)])
    return Value(graph, names[0], x.dtype, x.width), Value(graph, names[1], I64, x.width)


def emit_smallest(x: Value, count: int | Value) -> tuple[Value, Value]:
    """Of each row, in ascending order, and their positions. Of equal ones the earlier comes first."""
    graph, names = x.graph, [x.graph.name(), x.graph.name()]
    length, width = (count, UNKNOWN_WIDTH) if isinstance(count, Value) else (graph.constant([count], I64), count)
    graph.extend([helper.make_node("TopK", [x.name, length.name], names, axis=1, largest=0)])
    return Value(graph, names[0], x.dtype, width), Value(graph, names[1], I64, width)


def emit_loop(state: Value, times: int | Value, advance: Callable[[Value], Value]) -> Value:
    """Applies `advance` to `state` a fixed number of times."""
    graph = state.graph
    with graph.subgraph() as finish:
        trip, keep_going = Value(graph, graph.name(), I64), Value(graph, graph.name(), BOOL)
        current, shape = graph.placeholder(state), [None, None if state.width == UNKNOWN_WIDTH else state.width]
        inputs = [value_info(trip, []), value_info(keep_going, []), value_info(current, shape)]
        body = finish(inputs, [(keep_going, []), (advance(current), shape)])
    start = [times if isinstance(times, Value) else graph.constant(times, I64), graph.constant(True), state]
    return graph.emit_node("Loop", start, state.dtype, state.width, body=body)


def emit_while(state: Value, max_times: int, advance: Callable[[Value], tuple[Value, Value]]) -> Value:
    """Applies `advance`, which also gives one boolean, until that is false."""
    graph = state.graph
    with graph.subgraph() as finish:
        trip, keep_going = Value(graph, graph.name(), I64), Value(graph, graph.name(), BOOL)
        current, shape = graph.placeholder(state), [None, None]
        inputs = [value_info(trip, []), value_info(keep_going, []), value_info(current, shape)]
        result, goes_on = advance(current)
        body = finish(inputs, [(goes_on, []), (result, shape)])
    start = [graph.constant(max_times, I64), graph.constant(True), state]
    return graph.emit_node("Loop", start, state.dtype, state.width, body=body)


def emit_if(condition: Value, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
    return emit_branches(condition, lambda: [yes()], lambda: [no()])[0]


def emit_branches(
    condition: Value,
    yes: Callable[[], Sequence[Value]],
    no: Callable[[], Sequence[Value]],
    shapes: Sequence[Sequence[int | None]] | None = None,
) -> list[Value]:
    """An If with several results. They are matrices, unless `shapes` says otherwise."""
    graph, branches = condition.graph, dict[str, Any]()
    for name, compute in (("then_branch", yes), ("else_branch", no)):
        with graph.subgraph() as finish:
            results = compute()
            declared = shapes or [[None, each.width] for each in results]
            branches[name] = finish([], list(zip(results, declared, strict=True)))
    results = [graph.placeholder(each) for each in results]
    graph.extend([helper.make_node("If", [condition.name], [each.name for each in results], **branches)])
    return results
