"""KNNImputer. skl2onnx's converter computes only in float32, and fails on a row without any value."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ....errors import UnsupportedModelError
from ....frontend.context import Context
from ....ir.categories import is_missing
from ....ir.table import Table
from ....onnx_utils.builder import Graph, Value
from ....onnx_utils.control_flow import emit_chunked, emit_if, emit_sort_descending
from ....utils.arrays import F32, F64, I64, Array, DType
from ..stable_imputer import column_means, training_rows
from .imputers import imputer_output
from .row_arithmetic import emit_sum_in_order

#: Missing cells times training rows. It bounds the memory that the distances take.
_DISTANCES_PER_CHUNK = 2**19


def emit_knn_imputer(context: Context, model: Any, table: Table, is_stable: bool = False) -> Table:
    """Lists the missing cells of the batch as `[cells, 2]`, computes a value for each, and writes those back."""
    for name in ("metric", "weights"):
        if callable(getattr(model, name)):
            raise UnsupportedModelError(f"its `{name}` is arbitrary code. Refit it with one of the built-in choices.")
    graph, table = context.graph, table.aligned_with(model).floats()
    python_dtype = context.precision.working_dtype(table.dtype)
    x = context.emit_columns(table.columns, python_dtype).cast(
        context.precision.working_dtype(F64) if is_stable else context.working_dtype(table)
    )
    if not is_missing(model.missing_values):
        x = graph.where(x.equal(np.array(model.missing_values, python_dtype)), np.nan, x)

    fitted = training_rows(model)
    if not model._valid_mask.all():  # a column that was empty in training becomes zero, whatever it holds
        x = graph.where(graph.constant(model._valid_mask), x, 0)
    cells = x.emit("IsNaN").emit("NonZero", dtype=I64).transpose(width=2)

    def emit_filled() -> Value:
        chunk_size = max(_DISTANCES_PER_CHUNK // len(fitted), 1)
        values = emit_chunked([cells], chunk_size, _imputer_of_cells(model, fitted, x, is_stable))
        return graph.emit("ScatterND", x, cells, values.reshape(-1))

    # Besides saving time, the If keeps onnxruntime 1.18 from crashing on an empty list of cells.
    filled = emit_if(cells.emit("Size", dtype=I64) > 0, emit_filled, lambda: x)

    filled = filled.cast(F32 if python_dtype == F32 else filled.dtype)
    result = Table.derived(filled, "KNNImputer", ([column] for column in table.columns))
    if not getattr(model, "keep_empty_features", False):
        result = result.take(np.flatnonzero(model._valid_mask))
    return imputer_output(model, result, table)


def _imputer_of_cells(model: Any, fitted: Array, x: Value, is_stable: bool) -> Callable[[Sequence[Value]], Value]:
    """A function from `[cells, 2]` (row and column in `x`) to the imputed values, `[cells, 1]`.

    The donors of a cell are the training rows that have its column, and that share some column with its row. The
    squared distance to one is the mean of `(a - b)**2` over the shared columns. TopK prefers the earlier of two.
    """
    graph, dtype, k = x.graph, x.dtype, min(model.n_neighbors, len(fitted))
    center = np.zeros(x.width) if is_stable else _center_of(fitted)
    training = graph.constant(fitted.T, dtype)  # stored once: the runtime derives the rest when it loads the file
    has_b, b = _emit_presence_and_value(training - center[:, None])
    emit_squares = (_squares_in_order if is_stable else _squares_by_product)(has_b, b, x.width)
    donor_values = _emit_presence_and_value(training)[1]

    def emit_values(chunk: Sequence[Value]) -> Value:
        row, column = (chunk[0].take([i]) for i in range(2))
        has_a, a = _emit_presence_and_value(_emit_rows(x, row) - center)
        n_shared = graph.emit("MatMul", has_a, has_b)
        is_donor = n_shared * _emit_rows(has_b, column) > 0
        closeness = graph.where(is_donor, -emit_squares(has_a, a) / n_shared, -np.inf)
        nearest, donors = emit_sort_descending(closeness, graph.constant([k], I64), axis=1)
        weights = _emit_weights(graph, model.weights, -nearest, dtype)
        values = _emit_rows(donor_values, column).gather_elements(donors, axis=1)
        total, weighted = (emit_sum_in_order(each) for each in (weights, values * weights))
        return graph.where(total > 0, weighted / total, column.gather_from(column_means(fitted), dtype))

    return emit_values


def _squares_by_product(has_b: Value, b: Value, width: int) -> Callable[[Value, Value], Value]:
    """Written as `a*a - 2*a*b + b*b`, it is one matrix product. With centered columns, large values do not cancel."""
    graph = b.graph
    terms = graph.concat([has_b, b * -2, b * b], axis=0)
    return lambda has_a, a: graph.emit("Max", graph.emit("MatMul", graph.concat([a * a, a, has_a]), terms), 0)


def _squares_in_order(has_b: Value, b: Value, width: int) -> Callable[[Value, Value], Value]:
    """Column by column, as `StableKNNImputer` adds them. `a * has_b - has_a * b` rounds only once, in any order."""
    graph = b.graph
    stacked, pairs = graph.concat([has_b, -b], axis=0), [[i, width + i] for i in range(width)]
    terms = [graph.emit("Gather", stacked, graph.indices(pair)) for pair in pairs]

    def emit_squares(has_a: Value, a: Value) -> Value:
        own = graph.concat([a, has_a])
        differences = (graph.emit("MatMul", own.take(pair), each) for pair, each in zip(pairs, terms, strict=True))
        return reduce(Value.__add__, (each * each for each in differences))

    return emit_squares


def _center_of(fitted: Array) -> Array:
    """`[columns]`, zero for an empty one. It is one of the values, so whole numbers stay whole and exact."""
    columns = [column[column == column] if (column == column).any() else np.zeros(1) for column in fitted.T]
    return np.array([np.sort(column)[len(column) // 2] for column in columns], F64)


def _emit_presence_and_value(x: Value) -> tuple[Value, Value]:
    """1 and the value, or 0 and 0 for NaN."""
    is_nan = x.emit("IsNaN")
    return (~is_nan).cast(x.dtype), x.graph.where(is_nan, 0, x)


def _emit_rows(matrix: Value, numbers: Value) -> Value:
    return matrix.graph.emit("Gather", matrix, numbers.reshape(-1), width=matrix.width)


def _emit_weights(graph: Graph, kind: str | None, squared_distance: Value, dtype: DType) -> Value:
    """A row that is no donor is infinitely far. By distance, donors at distance zero share all the weight."""
    if kind != "distance":
        return (~(squared_distance >= np.inf)).cast(dtype)
    is_equal = (squared_distance <= 0).cast(dtype)
    return graph.where(is_equal.sum() > 0, is_equal, squared_distance.emit("Sqrt").emit("Reciprocal"))
