"""The ways to write a forest, and which of them suits its shape. No choice rests on a timing at export."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..arrays import F32, F64, Array, DType
from ..forest import Forest, SymmetricForest, Tests
from ..passes.digits import in_digits
from ..passes.prune import pruned
from . import busy_side, operator, symmetric, traversal
from .graph import Graph, Value

Trees = Forest | SymmetricForest


@dataclass(frozen=True)
class Demands:
    dtype: DType
    #: The sum must be as accurate as a double.
    exact: bool
    #: No comparison may be made in double.
    floats_only: bool
    #: The `trees` option.
    form: str


@dataclass(frozen=True)
class Form:
    """From the features and their tests to the margin."""

    margin: Callable[[Value, Tests], Value]
    #: The most rows that it should get at once.
    block: int | None = None


@dataclass(frozen=True)
class Plan:
    usual: Form
    #: For batches of more than `few_rows`.
    for_batches: Form | None = None
    few_rows: int = 0
    #: The forest for whose sake the rows of a batch are sorted.
    sorted_for: Forest | None = None


#: Above this much working memory a row, a batch goes through in blocks.
MOST_BYTES_A_ROW = 400

# Each gain costs a single row a few microseconds of extra nodes, which only so much work can pay for.
_FEWEST_TREES_TO_MIRROR, _FEWEST_TREES_TO_SORT = 100, 300
_FEWEST_LEVELS_FOR_BATCHES, _FEWEST_LEVELS_FOR_ROWS = 600, 1800
#: The runtime loads a copy of the operator for each branch.
_MOST_NODES_TWICE = 300_000
_FEW_ROWS, _FEW_ROWS_SYMMETRIC, _SYMMETRIC_CELLS = 1000, 6, 2**18
_EXTRA_OPERATORS = (
    *("If", "Loop", "Shape", "Size", "Slice", "Pad", "Squeeze", "Expand", "Transpose", "Reshape", "Concat", "Cast"),
    *("Gather", "GatherElements", "ScatterND", "TopK", "MatMul", "MatMulInteger", "ReduceSum", "Greater", "Identity"),
    *("LessOrEqual", "IsNaN", "Where", "Neg", "Add", "Sub", "Mul", "Div", "Min", "Max"),
)


def operator_version(graph: Graph, trees: Trees, demands: Demands) -> int | None:
    """Of the tree operator that may be used. Version 5 has no leaves of several values."""
    if demands.form == "tensor":
        return None
    if graph.allows_ml("TreeEnsemble", since=5) and trees.values.shape[1] == 1:
        return 5
    return 3 if graph.allows_ml("TreeEnsembleRegressor") or demands.form == "operator" else None


def plan(graph: Graph, trees: Trees, tests: Tests, base: Array, demands: Demands, row_bytes: tuple[int, int]) -> Plan:
    """`row_bytes` is the size of a row of features, and the working memory that computing it takes."""
    version = operator_version(graph, trees, demands)
    is_free = demands.form != "operator" and graph.target.subgraphs and all(map(graph.target.allows, _EXTRA_OPERATORS))

    def tensor_form(way: Callable[..., Value], trees: Trees, block: int | None = None) -> Form:
        def margin(x: Value, tests: Tests) -> Value:
            total = way(x, trees, tests, F64 if demands.exact else F32).cast(demands.dtype)
            return _plus(replace(total, width=len(base)), base)

        return Form(margin, block)

    for_batches = None
    if isinstance(trees, SymmetricForest):
        levels = len(trees.test)
        if (
            is_free
            and version != 5
            and symmetric.is_even(trees)
            and (levels >= _FEWEST_LEVELS_FOR_BATCHES or not version)
        ):
            for_batches = tensor_form(
                symmetric.by_columns, trees, int(np.clip(_SYMMETRIC_CELLS // len(trees.depths), 64, 512))
            )
            if levels >= _FEWEST_LEVELS_FOR_ROWS or not version or trees.size > _MOST_NODES_TWICE:
                return Plan(tensor_form(symmetric.by_rows, trees), for_batches, _FEW_ROWS_SYMMETRIC)
        graph.check_room(operator.size_of(trees, demands.exact))
        trees = trees.expanded()
    forest = pruned(trees, tests)
    if version is None:
        return Plan(tensor_form(traversal.traversed, forest, traversal.block_rows(forest)))

    graph.reserve(operator.size_of(forest, demands.exact))
    count, (width, working) = len(forest.roots), row_bytes
    can_branch = is_free and version == 3 and graph.target.has_functions and forest.size <= _MOST_NODES_TWICE
    sorts = can_branch and count >= _FEWEST_TREES_TO_SORT and for_batches is None
    is_bounded = sorts or for_batches is not None or working > MOST_BYTES_A_ROW
    mirrors = is_free and forest.left_is_busier is not None and count >= _FEWEST_TREES_TO_MIRROR
    mirrors = mirrors and (is_bounded or working + busy_side.COPIES * width <= MOST_BYTES_A_ROW)
    write = partial(_operator, forest=forest, base=base, demands=demands, version=version, mirrors=mirrors)
    if for_batches is not None:
        return Plan(Form(write), for_batches, 4 * _FEW_ROWS_SYMMETRIC)
    if not (can_branch and is_bounded):
        return Plan(Form(write))
    shared = graph.function_of(write)
    return Plan(
        Form(shared), Form(shared, block=2**14), _FEW_ROWS, forest if count >= _FEWEST_TREES_TO_MIRROR else None
    )


def _plus(total: Value, base: Array) -> Value:
    return total + base if base.any() else total


def _operator(
    x: Value, tests: Tests, forest: Forest, base: Array, demands: Demands, version: int, mirrors: bool
) -> Value:
    if mirrors:
        x, forest, tests = busy_side.turned(x, forest, tests)
    if version == 5:
        return _plus(operator.tree_ensemble(x, forest, tests).cast(demands.dtype), base)
    if demands.exact:
        digits, places = in_digits(forest)
        sums = operator.tree_ensemble_regressor(x, digits, tests).cast(F64).reshape(-1, *places.shape)
        return _plus((sums * places).sum(2, False, forest.outputs), base)
    if forest.outputs == 1:  # onnxruntime omits the base of an output that no leaf touches
        return operator.tree_ensemble_regressor(x, forest, tests, base).cast(demands.dtype)
    return _plus(operator.tree_ensemble_regressor(x, forest, tests).cast(demands.dtype), base)
