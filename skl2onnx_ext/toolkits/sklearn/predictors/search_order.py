"""Which of several equally distant training rows scikit-learn's search takes as neighbours.

The search visits the rows in some order, and keeps the nearest so far in a max-heap. A row replaces the heap's top only
if it is strictly nearer. Which of equal rows is at the top, and so leaves, follows from all earlier steps. So these
functions repeat the steps, for many queries at once.
"""

from functools import partial
from typing import Any

import numpy as np

from ....lowering import distances
from ....lowering.linear import emit_linear
from ....onnx_utils.builder import Value
from ....onnx_utils.control_flow import emit_smallest, emit_while
from ....utils.arrays import F32, I64


def emit_kd_tree_order(tree: Any, p: float, x: Value) -> Value:
    """`[rows, training rows]`: when a depth-first search of a KDTree visits each, counted from 0.

    Of two children it visits first the one whose box is nearer, or the left one. So a leaf starts after the siblings
    that go ahead of it or of its ancestors. The nodes that the search skips hold no row that the heap would take.
    """
    _, rows, nodes, (low, high) = tree.get_arrays()
    sizes, leaves = nodes["idx_end"] - nodes["idx_start"], np.arange(len(nodes) // 2, len(nodes))

    def emit_gap(a: Value, low: Value, high: Value) -> Value:
        return (low - a).emit("Relu") + (a - high).emit("Relu")

    bounds = distances.gap_powers([low, high], emit_gap, p).emit(x)
    starts = emit_linear(bounds.take([0]), np.zeros((1, 1)))
    while starts.width < len(leaves):
        left = np.arange(2 * starts.width - 1, 4 * starts.width - 1, 2)
        is_swapped = (bounds.take(left) > bounds.take(left + 1)).cast(x.dtype)
        children = [starts + is_swapped * sizes[left + 1], starts + (1 - is_swapped) * sizes[left]]
        starts = x.graph.concat(children).take(np.arange(2 * len(left)).reshape(2, -1).T.ravel())
    place = np.argsort(rows)
    leaf = np.repeat(np.arange(len(leaves)), sizes[leaves])[place]
    return starts.take(leaf) + (place - nodes["idx_start"][leaves][leaf])


def emit_heap_selection(found: Value, order: Value, count: int) -> Value:
    """`[rows, count]`: the training rows in the heap at the end. `found` has their distances."""
    graph, candidates = found.graph, _emit_candidates(found, order, count)
    values, times = (each.gather_elements(candidates, axis=1) for each in (found, order))
    # Leaves of minus infinity spare the tests for the end of the heap.
    empty = np.r_[np.full(count, np.inf), np.full(count + 1, -np.inf), np.zeros(2 * count + 1), -1]
    state = found.broadcast_rows(graph.constant(empty, found.dtype))
    state = emit_while(state, found.width, partial(_emit_next_push, values, times, count))
    return candidates.gather_elements(state.take(2 * count + 1 + np.arange(count)).cast(I64), axis=1)


def _emit_candidates(found: Value, order: Value, count: int) -> Value:
    """The few training rows that can enter the heap, in the order of their visits, padded with some that cannot.

    They are the first ones, and those that are nearer than the heap's top is after the first ones.
    """
    graph, is_first = found.graph, ~(order > np.sqrt(found.width * count))
    top = emit_smallest(graph.where(is_first, found, np.inf), count)[0].take([count - 1])
    can_enter = graph.emit("Or", is_first, top > found)
    most = can_enter.cast(F32).sum().transpose().max().cast(I64).reshape(1)
    return emit_smallest(graph.where(can_enter, order, order + found.width), most)[1]


def _emit_next_push(values: Value, times: Value, count: int, state: Value) -> tuple[Value, Value]:
    """The state holds the heap's distances, the positions of those among `values`, and the time of the last push."""
    graph, size = state.graph, 2 * count + 1
    heap, positions, time = state.take(np.arange(size)), state.take(size + np.arange(size)), state.take([2 * size])
    enters = ((heap.take([0]) > values) & (times > time)).cast(F32)
    first = enters.argmax()
    is_pushed = enters.gather_elements(first, axis=1) > 0
    # A query that has finished replaces its top with itself.
    value = graph.where(is_pushed, values.gather_elements(first, axis=1), heap.take([0]))
    position = graph.where(is_pushed, first.cast(heap.dtype), positions.take([0]))
    node = first * 0
    for _ in range(count.bit_length() - 1):
        left = node * 2 + 1
        child = left + (heap.gather_elements(left + 1, axis=1) > heap.gather_elements(left, axis=1)).cast(I64)
        child = graph.where(heap.gather_elements(child, axis=1) > value, child, node)
        heap, positions = (_emit_put(each, node, each.gather_elements(child, axis=1)) for each in (heap, positions))
        node = child
    time = graph.where(is_pushed, times.gather_elements(first, axis=1), time)
    state = graph.concat([_emit_put(heap, node, value), _emit_put(positions, node, position), time])
    return state, is_pushed.cast(F32).emit("ReduceSumSquare", keepdims=0) > 0


def _emit_put(matrix: Value, column: Value, value: Value) -> Value:
    return matrix.graph.emit("ScatterElements", matrix, column, value, axis=1)
