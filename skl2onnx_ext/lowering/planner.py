"""The ways to write a forest, and which of them suits its shape. No choice rests on a timing at export."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..ir.forest import Forest, Splits, SymmetricForest
from ..onnx_utils.builder import Graph, Value
from ..passes.folding.fold import Folded
from ..passes.prune import prune
from ..passes.quickscorer.bins import binnings_of, has_categories
from ..passes.quickscorer.bitmasks import build_bitmasks
from ..passes.reorder_trees import reorder_trees
from ..utils.arrays import F32, F64, Array, DType
from . import cost_model as costs
from . import tree_operator as operator
from .features.feature_matrix import emit_feature_matrix, working_bytes
from .features.gather import KeyedTensor
from .strategies import hot_path as busy_side
from .strategies import quickscorer as masks
from .strategies import symmetric, traversal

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
    #: How many tree models the file holds.
    models: int
    #: The trees are added in the library's order, so that a float sum mostly rounds as it does there.
    in_order: bool = False


@dataclass(frozen=True)
class Form:
    #: From the sources of the features to the margin.
    margin: Callable[[Sequence[KeyedTensor]], Value]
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


BLOCK_BYTES = 2**22
#: Above this much working memory a row, a batch goes through in blocks.
_MOST_BYTES_A_ROW = 400
#: Below this, the nodes of the tensor form take a single row longer than the operator does.
_FEWEST_SYMMETRIC_LEVELS = 1600
#: The runtime loads a copy of the operator for each branch.
_MOST_NODES_TWICE = 300_000
_FEW_ROWS_TO_SORT, _FEW_ROWS_SYMMETRIC = 1000, 20
_CELLS_A_BLOCK = 2**18
_EXTRA_OPERATORS = (
    *("If", "Loop", "Shape", "Size", "Slice", "Pad", "Squeeze", "Expand", "Transpose", "Reshape", "Concat", "Cast"),
    *("Gather", "GatherElements", "ScatterND", "TopK", "MatMul", "MatMulInteger", "ReduceSum", "Greater", "Identity"),
    *("LessOrEqual", "IsNaN", "Where", "Neg", "Add", "Sub", "Mul", "Div", "Min", "Max", "Conv"),
)


def operator_version(graph: Graph, trees: Trees, demands: Demands) -> int | None:
    """Of the tree operator that may be used. Version 5 has no leaves of several values."""
    if demands.form == "tensor":
        return None
    if graph.allows_ml("TreeEnsemble", since=5) and trees.values.shape[1] == 1:
        return 5
    return 3 if graph.allows_ml("TreeEnsembleRegressor") or demands.form == "operator" else None


def plan(graph: Graph, trees: Trees, folded: Folded, base: Array, demands: Demands, sources: int) -> Plan:
    """`sources` is the number of columns that the features are computed from."""
    planner = _Planner(graph, folded, base, demands, operator_version(graph, trees, demands), sources)
    if isinstance(trees, SymmetricForest):
        if planner.suits_symmetric_form(trees):
            return planner.symmetric_form(trees)
        graph.check_room(operator.size_of(trees, demands.exact))
        trees = trees.expanded()
    forest = prune(trees, folded.tests)
    return planner.traversal_form(forest) if planner.version is None else planner.operator_form(forest)


class _Planner:
    def __init__(
        self, graph: Graph, folded: Folded, base: Array, demands: Demands, version: int | None, sources: int
    ) -> None:
        self.graph, self.folded, self.base, self.demands, self.version = graph, folded, base, demands, version
        target = graph.target
        self.is_free = demands.form != "operator" and target.subgraphs and all(map(target.allows, _EXTRA_OPERATORS))
        self.sum_type = F64 if demands.exact else F32
        self.working_bytes = working_bytes(folded.features, folded.dtype)
        self.row_bytes = folded.dtype.itemsize * max(len(folded.features), sources)
        self.needs_blocks = self.working_bytes > _MOST_BYTES_A_ROW
        self.block = max(128, BLOCK_BYTES // (self.working_bytes + busy_side.MOST_COPIES * self.row_bytes))

    def suits_symmetric_form(self, trees: SymmetricForest) -> bool:
        is_large = len(trees.test) >= _FEWEST_SYMMETRIC_LEVELS or trees.size > _MOST_NODES_TWICE
        pays = is_large or self.needs_blocks or self.version is None
        return self.is_free and self.version != 5 and symmetric.has_uniform_depth(trees) and pays

    def symmetric_form(self, trees: SymmetricForest) -> Plan:
        trees, rows = trees.plus(self.base), min(self.block, _rows_a_block(len(trees.depths)))
        by_rows, by_columns = (
            self._tensors(way, trees) for way in (symmetric.emit_row_major, symmetric.emit_column_major)
        )
        return Plan(Form(by_rows), Form(by_columns, rows), _FEW_ROWS_SYMMETRIC)

    def traversal_form(self, forest: Forest) -> Plan:
        summed, rows = self._tensors(traversal.emit_traversal, forest), min(self.block, traversal.block_rows(forest))
        return Plan(Form(lambda matrices: self._plus_base(summed(matrices)), rows))

    def operator_form(self, forest: Forest) -> Plan:
        graph, tests = self.graph, self.folded.tests
        graph.reserve(operator.size_of(forest, self.demands.exact))
        price = busy_side.price(graph, forest, tests, len(self.folded.features), self.folded.dtype)
        nodes = price.nodes + (self.demands.dtype != F32)
        may_branch = self.is_free and (self.needs_blocks or costs.affords_branching(forest, nodes))
        can_share = self.version == 3 and graph.target.has_functions and forest.size <= _MOST_NODES_TWICE
        may_reorder = self.is_free and not self.demands.in_order
        by_masks = self._masks_form(forest) if may_branch and may_reorder else None
        is_bounded = self.needs_blocks or by_masks is not None or (may_branch and can_share)
        has_room = is_bounded or self.working_bytes + price.copies * self.row_bytes <= _MOST_BYTES_A_ROW
        turns = self.is_free and has_room and forest.left_is_hot is not None
        turns = turns and costs.affords_turning(forest, nodes, self.demands.models)
        ordered = reorder_trees(forest, tests) if may_reorder else forest
        write = partial(self._operator, forest=ordered, turns=turns)
        if by_masks is not None:
            return Plan(Form(self._on_features(write)), *by_masks)
        if not (may_branch and can_share):
            return Plan(Form(self._on_features(write), self.block if self.needs_blocks else None))
        shared = self._on_features(graph.function_of(write))
        return Plan(
            Form(shared),
            Form(shared, self.block),
            _FEW_ROWS_TO_SORT,
            forest if costs.is_worth_sorting(forest) else None,
        )

    def _masks_form(self, forest: Forest) -> tuple[Form, int] | None:
        """And the rows from which it is quicker. On numbers alone it gains too little to store the trees twice."""
        if not masks.is_allowed(self.graph.target) or not has_categories(self.folded.features):
            return None
        axes = binnings_of(self.folded.features, self.folded.tests)
        few_rows = costs.fewest_rows_for_masks(forest, axes)
        if few_rows is None:
            return None
        leaves = build_bitmasks(forest, self.folded.tests, axes)
        if leaves is None or masks.size_of(leaves) > operator.size_of(forest, exact=False):
            return None

        def margin(matrices: Sequence[KeyedTensor]) -> Value:
            return self._plus_base(masks.by_masks(matrices, self.folded, axes, leaves, forest.outputs, self.sum_type))

        return Form(margin, _rows_a_block(len(leaves.target))), few_rows

    def _on_features(self, write: Callable[[Value, Splits], Value]) -> Callable[[Sequence[KeyedTensor]], Value]:
        features, tests = self.folded.features, self.folded.tests

        def margin(matrices: Sequence[KeyedTensor]) -> Value:
            x = emit_feature_matrix(matrices, features, self.folded.dtype, self.is_free and self.version == 3)
            column = np.array([x.position[feature] for feature in features])
            return write(x.value, replace(tests, feature=column[tests.feature]))

        return margin

    def _tensors(self, way: Callable[..., Value], trees: Trees) -> Callable[[Sequence[KeyedTensor]], Value]:
        def write(x: Value, tests: Splits) -> Value:
            return replace(way(x, trees, tests, self.sum_type).cast(self.demands.dtype), width=len(self.base))

        return self._on_features(write)

    def _operator(self, x: Value, tests: Splits, forest: Forest, turns: bool) -> Value:
        if turns:
            x, forest, tests = busy_side.turned(x, forest, tests)
        if self.version == 5:
            total = operator.emit_tree_ensemble(x, forest, tests)
        elif self.demands.exact:
            total = operator.emit_exact_sum(x, forest, tests)
        elif len(np.unique(forest.target)) == forest.outputs:  # onnxruntime omits the base of an untouched output
            return operator.emit_tree_ensemble_regressor(x, forest, tests, self.base).cast(self.demands.dtype)
        else:
            total = operator.emit_tree_ensemble_regressor(x, forest, tests)
        return self._plus_base(total)

    def _plus_base(self, total: Value) -> Value:
        total = total.cast(self.demands.dtype)
        return total + self.base if self.base.any() else total


def _rows_a_block(cells_a_row: int) -> int:
    return int(np.clip(_CELLS_A_BLOCK // cells_a_row, 64, 512))
