"""Finds a row's nearest training rows, by comparing it with all of them.

Where the last neighbour is as far as the next row, Python's choice is repeated if it follows from exact distances and a
fixed order of search. Otherwise it follows from rounding errors or from the CPU's sorting. Such a row gets no answer,
unless either choice gives the same.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.metrics._pairwise_distances_reduction import ArgKmin

from ....errors import MismatchError
from ....frontend.context import Context
from ....ir.column_ops import plain_copy
from ....ir.conditions import input_of
from ....ir.table import Table
from ....lowering import distances
from ....lowering.distances import Pairwise
from ....onnx_utils.builder import Value
from ....onnx_utils.control_flow import emit_if, emit_never_empty, emit_smallest
from ....utils.arrays import F64, I64, Array, DType
from ....utils.quiet import quiet
from .features import as_columns, as_dense, emit_features, numbers_for
from .metrics import POWERS, metric_distances
from .search_order import emit_heap_selection, emit_kd_tree_order

#: Distances that differ by less are equal but for rounding: relative to themselves, and to the mean of all.
_RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING = 1e-12, 1e-13
#: A model is refused if its file would give no answer for a larger share of its training rows.
_MAX_UNANSWERED = 0.01
#: The training rows that are tried for that, and how many rows beyond the neighbours are compared for each.
_TRIED_ROWS, _FURTHER_NEIGHBOURS = 500, 20


@dataclass(frozen=True, eq=False)
class Search:
    """That of a fitted model, for one input."""

    model: Any
    python_dtype: DType
    dtype: DType

    @classmethod
    def of(cls, context: Context, model: Any, table: Table) -> Search:
        return cls(model, numbers_for(model, table).dtype, context.precision.working_dtype(F64))

    @cached_property
    def points(self) -> Array:
        return as_dense(self.model._fit_X).astype(F64)

    @cached_property
    def p(self) -> float | None:
        """For a Minkowski distance without weights."""
        name, settings = self.model.effective_metric_, self.model.effective_metric_params_
        return settings["p"] if name == "minkowski" and settings.get("w") is None else POWERS.get(name)

    @cached_property
    def powers(self) -> Pairwise:
        """What Python compares: the distances, without the root if they have one."""
        model = self.model
        if model.effective_metric_ == "precomputed":
            return Pairwise(lambda x: x, model.n_samples_fit_)
        resolution = np.inf if model._fit_method == "brute" and self.dtype == F64 else 0
        if self.p is None:
            settings = model.effective_metric_params_
            return metric_distances(model.effective_metric_, settings, self.points, self.dtype, resolution)
        if self.p == 2 and resolution:
            return distances.squared_distances(self.points, self.dtype, resolution).then(lambda z: z.emit("Relu"))
        return distances.minkowski_powers(self.points, self.p)

    @cached_property
    def has_known_order(self) -> bool:
        """Brute force has a heap only for some types. With several threads, it may choose otherwise than with one."""
        if self.model._fit_method != "brute" or self.p is None:
            return bool(self.model._fit_method == "kd_tree")
        fitted = self.model._fit_X
        return bool(ArgKmin.is_usable_for(fitted[:1].astype(self.python_dtype), fitted, self.model.effective_metric_))

    @cached_property
    def is_exact(self) -> bool:
        """Whether the graph's distances have Python's bits, and it settles every tie as Python does."""
        expands_squares = self.model._fit_method == "brute" and self.p == 2
        return self.has_known_order and not (expands_squares and (self.points % 1).any())

    def power_of(self, distance: float) -> float:
        return distance if self.p in (None, np.inf) else float(distance**self.p)

    def emit_distances(self, powers: Value) -> Value:
        return distances.emit_root(powers, self.p or 1)


def emit_nearest(context: Context, model: Any, table: Table, count: int, targets: Array) -> tuple[Value, Value]:
    """The distances and the positions of the `count` nearest training rows.

    `targets` has, for each training row, all that the model reads of it besides its distance.
    """
    search, x = Search.of(context, model, table), emit_features(context, model, table)
    labels = [] if search.is_exact else [_numbered(targets)]
    labels += [_numbered(search.points)] if labels and search.has_known_order else []
    if labels and context.options.root.options.get("on_invalid") != "nan":
        _require_few_ties(search, count, labels)
    selection = Pairwise(lambda rows: _emit_selection(search, count, labels, rows), search.powers.elements_per_row)
    result = emit_never_empty(x, selection.emit_in_chunks)
    if labels:
        is_tied = input_of(Table.derived(result.take([2 * count]), "tie", [table.columns]).columns[0]) > 0
        cause = f"two training rows are equally near, and the choice of {type(model).__name__} is arbitrary"
        context.reject(is_tied, cause, is_unreadable=True)
    return search.emit_distances(result.take(np.arange(count))), result.take(count + np.arange(count)).cast(I64)


def _numbered(rows: Array) -> Array:
    """Equal rows get the same number."""
    return np.unique(as_columns(rows), axis=0, return_inverse=True)[1].ravel()


def _emit_selection(search: Search, count: int, labels: list[Array], x: Value) -> Value:
    """Side by side: the neighbours' powers, their positions, and 1 if a tie leaves the answer open.

    It does if the tied training rows differ in each of the `labels`.
    """
    graph, found = x.graph, search.powers.emit(x)
    nearest, index = emit_smallest(found, min(count + 1, found.width))
    last, zeros = nearest.take([count - 1]), nearest.take([0]) * 0.0
    usual = graph.concat([nearest.take(np.arange(count)), index.take(np.arange(count)).cast(x.dtype), zeros])
    if found.width == count:
        return usual
    rounding = last * _RELATIVE_ROUNDING + found.sum() * (_ABSOLUTE_ROUNDING / found.width) if labels else zeros
    tied = (~(nearest.take([count]) - last > rounding)).ravel().emit("NonZero", dtype=I64).reshape(-1)

    def emit_settled() -> Value:
        def of_tied(matrix: Value) -> Value:
            return graph.emit("Gather", matrix, tied, width=matrix.width)

        own, chosen, is_open = of_tied(found), of_tied(index.take(np.arange(count))), of_tied(zeros) + bool(labels)
        is_near = ~((own - of_tied(last)).emit("Abs") > of_tied(rounding))
        for each in labels:
            differs = is_near & ~chosen.take([count - 1]).gather_from(each).equal(each)
            is_open = is_open * (differs.cast(x.dtype).sum() > 0).cast(x.dtype)
        if search.has_known_order:
            chosen = emit_heap_selection(own, _emit_order(search, of_tied(x)), count)
        powers, order = emit_smallest(own.gather_elements(chosen, axis=1), count)
        settled = graph.concat([powers, chosen.gather_elements(order, axis=1).cast(x.dtype), is_open])
        return graph.emit("ScatterND", usual, tied.reshape(-1, 1), settled)

    return emit_if(tied.emit("Size", dtype=I64) > 0, emit_settled, lambda: usual)


def _emit_order(search: Search, x: Value) -> Value:
    if search.model._fit_method == "kd_tree":
        return emit_kd_tree_order(search.model._tree, search.p or 2, x)
    return x.broadcast_rows(x.graph.indices(np.arange(len(search.points))).cast(x.dtype))


def _require_few_ties(search: Search, count: int, labels: list[Array]) -> None:
    """Each training row stands for a new one, so it does not count as its own neighbour."""
    model, n_fitted = plain_copy(search.model), search.model.n_samples_fit_
    if n_fitted <= count + 1 or model.effective_metric_ == "precomputed":
        return
    tried = model._fit_X[np.linspace(0, n_fitted - 1, min(n_fitted, _TRIED_ROWS)).astype(int)]
    with quiet():
        found, index = (each[:, 1:] for each in model.kneighbors(tried, min(count + _FURTHER_NEIGHBOURS, n_fitted)))
    is_near = np.isclose(found, found[:, [count - 1]], _RELATIVE_ROUNDING, 0)
    differ = [(is_near & (each[index] != each[index[:, [count - 1]]])).any(axis=1) for each in labels]
    if (share := np.all([is_near[:, count], *differ], axis=0).mean()) > _MAX_UNANSWERED:
        raise MismatchError(
            f"for {share:.0%} of its training rows the last neighbour is as far as the next, and its choice between "
            "them depends on rounding errors or on the CPU, so no file can match it. Refit it with "
            "algorithm='kd_tree' on dense columns, or pass on_invalid='nan' to leave such rows without an answer."
        )
