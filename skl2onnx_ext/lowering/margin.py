"""Emits the margin of a folded ensemble as its plan says. It decides nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..ir.ensemble import LinearLeaves
from ..ir.forest import Forest, Splits, SymmetricForest
from ..ir.plan import LargeBatch, Plan, Strategy
from ..ir.precision import Arithmetic
from ..ir.table import Column
from ..onnx_utils.builder import Graph, Value
from ..onnx_utils.control_flow import emit_chunked, emit_if, emit_sorted_chunked
from ..onnx_utils.functions import SharedNodes, emit_function_call
from ..passes.folding.features import RawFeature
from ..passes.partial_sums import split_into_partial_sums
from ..passes.reorder_trees import reorder_trees
from ..passes.row_sort_key import row_sort_key
from ..utils.arrays import F32, F64, I32, I64, DType
from . import tree_operator
from .features.feature_matrix import emit_feature_matrix
from .features.gather import KeyedTensor, emit_sources
from .features.materialize import emit_columns
from .folded_ensemble import FoldedEnsemble
from .linear import emit_linear
from .segment_sum import emit_zero_columns
from .strategies import hot_path, quickscorer, symmetric, tables, traversal
from .strategies.subnormals import emit_subnormal_workaround


def emit_margin(graph: Graph, folded: FoldedEnsemble, plan: Plan) -> Value:
    """`[rows, outputs]`: the base score plus the sum of the trees."""
    ensemble = folded.ensemble
    if plan.strategy is Strategy.LINEAR:
        assert ensemble.linear_coef is not None
        columns = [each for each in ensemble.columns if isinstance(each, Column)]
        x = emit_columns(columns, _linear_dtype(folded.arithmetic))
        margin = emit_linear(graph.where(x.emit("IsNaN"), 0, x), ensemble.linear_coef, ensemble.base_score)
        return margin.cast(folded.arithmetic.output_dtype)
    sources = emit_sources(folded.sources)
    if ensemble.linear_leaves is not None:
        return _emit_linear_leaves(_Emitter(folded.leaf_finder, plan, sources), folded, ensemble.linear_leaves)
    return _Emitter(folded, plan, sources).emit_all_rows()


@dataclass
class _Emitter:
    folded: FoldedEnsemble
    plan: Plan
    #: The tensors that the features are computed from, for the whole batch.
    sources: Sequence[KeyedTensor]
    #: With `plan.as_function`: recorded by the first branch, and copied into both.
    shared: SharedNodes | None = None

    @property
    def inputs(self) -> list[Value]:
        return [tensor.value for tensor in self.sources]

    def emit_all_rows(self) -> Value:
        large_batch = self.plan.large_batch
        if large_batch is None:
            return self._emit_small_batch()
        if not self.plan.as_function:
            return self._emit_branches(large_batch)

        def emit_body() -> tuple[Value, SharedNodes]:
            margin = self._emit_branches(large_batch)
            assert self.shared is not None
            return margin, self.shared

        return emit_function_call(self.inputs[0].graph, emit_body)

    def _emit_branches(self, large_batch: LargeBatch) -> Value:
        x = self.inputs[0]
        is_large = x.emit("Size", dtype=I64) > large_batch.above_rows * x.width
        return emit_if(is_large, partial(self._emit_large_batch, large_batch), self._emit_small_batch)

    def emit_chunk(self, strategy: Strategy, inputs: Sequence[Value]) -> Value:
        """The margin of some rows of `self.inputs`."""
        emitters: dict[Strategy, Callable[[Sequence[KeyedTensor]], Value]] = {
            Strategy.TREE_OPERATOR: self._emit_tree_operator,
            Strategy.TRAVERSAL: partial(self._emit_with_tensors, traversal.emit_traversal),
            Strategy.TABLES: partial(self._emit_with_tensors, tables.emit_tables),
            Strategy.SYMMETRIC_ROW_MAJOR: partial(self._emit_symmetric, symmetric.emit_row_major),
            Strategy.SYMMETRIC_COLUMN_MAJOR: partial(self._emit_symmetric, symmetric.emit_column_major),
            Strategy.QUICKSCORER: self._emit_quickscorer,
        }
        return emitters[strategy]([replace(tensor, value=x) for tensor, x in zip(self.sources, inputs, strict=True)])

    def _emit_small_batch(self) -> Value:
        return emit_chunked(self.inputs, self.plan.chunk_rows, partial(self.emit_chunk, self.plan.strategy))

    def _emit_large_batch(self, branch: LargeBatch) -> Value:
        compute = partial(self.emit_chunk, branch.strategy)
        if branch.sort_rows:
            return emit_sorted_chunked(self.inputs, self._emit_sort_key(), branch.chunk_rows, compute)
        return emit_chunked(self.inputs, branch.chunk_rows, compute)

    def _emit_sort_key(self) -> Value:
        """From the splits on raw features only, because those cost nothing to compute."""
        features, splits = self.folded.features, self.folded.splits.take(self.folded.forest.split_id)
        raw = [each for each in features if isinstance(each, RawFeature)]
        x = emit_feature_matrix(self.sources, raw, self.folded.dtype)
        column = np.array([x.position.get(feature, -1) for feature in features])[splits.feature]
        key = row_sort_key(column[column >= 0], splits.threshold[column >= 0])
        return tree_operator.emit_tree_ensemble_regressor(x.value, *key)

    def _emit_features(self, sources: Sequence[KeyedTensor]) -> tuple[Value, Splits]:
        """The feature matrix, and the splits renumbered to its columns."""
        features, splits = self.folded.features, self.folded.splits
        x = emit_feature_matrix(sources, features, self.folded.dtype, self.plan.tree_lookups)
        column = np.array([x.position[feature] for feature in features])
        return x.value, replace(splits, feature=column[splits.feature])

    def _emit_tree_operator(self, sources: Sequence[KeyedTensor]) -> Value:
        x, splits = self._emit_features(sources)
        if not self.plan.as_function:
            return self._emit_operator_body(x, splits)
        self.shared = self.shared or SharedNodes.record([x], partial(self._emit_operator_body, splits=splits))
        return self.shared.emit_copy([x])

    def _emit_operator_body(self, x: Value, splits: Splits) -> Value:
        forest = self.folded.forest
        if self.plan.reorder_trees:
            forest = reorder_trees(forest, self.folded.splits)
        if self.plan.hot_path:
            x, forest, splits = hot_path.emit_hot_path_layout(x, forest, splits)
        return self._emit_forest(x, forest, splits)

    def _emit_forest(self, x: Value, forest: Forest, splits: Splits) -> Value:
        """The margin, from the operator that suits the arithmetic."""
        arithmetic, is_version_5 = self.folded.arithmetic, self.folded.operator_version == 5
        emit_sum = tree_operator.emit_tree_ensemble if is_version_5 else tree_operator.emit_tree_ensemble_regressor
        emit_double_sum = emit_sum if is_version_5 else tree_operator.emit_exact_sum
        x.graph.reserve(tree_operator.file_bytes(forest, arithmetic.sums_in_float64))
        if arithmetic.sums_in_float64:
            return self._emit_base_score(emit_double_sum(x, forest, splits))
        grouped, n_groups = split_into_partial_sums(forest, is_averaged=self.folded.ensemble.divisor != 1)
        if n_groups > 1 and not arithmetic.keep_tree_order:
            sums = emit_sum(x, grouped, splits).reshape(-1, n_groups, forest.n_outputs)
            return self._emit_base_score(sums.sum(keep=False, width=forest.n_outputs))
        has_idle_output = len(np.unique(forest.output_index)) < forest.n_outputs  # onnxruntime may omit its base
        if is_version_5 or has_idle_output or self.folded.adds_base_in_float64:
            return self._emit_base_score(emit_sum(x, forest, splits))
        total = tree_operator.emit_tree_ensemble_regressor(x, forest, splits, self.folded.ensemble.base_score)
        return total.cast(arithmetic.output_dtype)

    def _emit_with_tensors(self, emit_sum: Callable[..., Value], sources: Sequence[KeyedTensor]) -> Value:
        x, splits = self._emit_features(sources)
        total = emit_sum(x, self.folded.forest, splits, self.folded.arithmetic.sum_dtype)
        return self._emit_base_score(self._emit_output_cast(total))

    def _emit_symmetric(self, emit_sum: Callable[..., Value], sources: Sequence[KeyedTensor]) -> Value:
        trees, adds_base_last = self.folded.trees, self.folded.adds_base_in_float64
        assert isinstance(trees, SymmetricForest)
        trees = trees if adds_base_last else trees.add_bias(self.folded.ensemble.base_score)
        x, splits = self._emit_features(sources)
        x, trees, splits = symmetric.emit_nan_left(x, trees, splits)
        x, splits = emit_subnormal_workaround(x, splits)
        total = self._emit_output_cast(emit_sum(x, trees, splits, self.folded.arithmetic.sum_dtype))
        return self._emit_base_score(total) if adds_base_last else total

    def _emit_quickscorer(self, sources: Sequence[KeyedTensor]) -> Value:
        return self._emit_base_score(quickscorer.emit_quickscorer(sources, self.folded))

    def _emit_output_cast(self, total: Value) -> Value:
        return replace(total.cast(self.folded.arithmetic.output_dtype), width=self.folded.trees.n_outputs)

    def _emit_base_score(self, total: Value) -> Value:
        total, base_score = total.cast(self.folded.arithmetic.output_dtype), self.folded.ensemble.base_score
        return total + base_score if base_score.any() else total


def _emit_linear_leaves(leaf_finder: _Emitter, folded: FoldedEnsemble, linear: LinearLeaves) -> Value:
    """Finds each tree's leaf, gathers that leaf's columns and weights as `[rows, trees, terms]`, and sums them."""
    forest, dtype, plan = folded.trees, _linear_dtype(folded.arithmetic), leaf_finder.plan
    assert isinstance(forest, Forest)
    n_trees, n_terms = forest.n_trees, linear.features.shape[1]
    padded = emit_zero_columns(emit_columns(linear.columns, dtype))
    graph = padded.graph

    def compute(inputs: Sequence[Value]) -> Value:
        leaf = leaf_finder.emit_chunk(plan.strategy, inputs[1:]).cast(I32)
        features = leaf.gather_from(linear.features, I32).reshape(-1, n_trees * n_terms)
        x = graph.emit("GatherElements", inputs[0], features, axis=1).reshape(-1, n_trees, n_terms)
        weighted = (x * leaf.gather_from(linear.weights, dtype)).sum(2, keep=False, width=n_trees)
        predicted = weighted + leaf.gather_from(linear.constant, dtype)
        has_nan = x.emit("IsNaN").cast(F32).sum(2, keep=False, width=n_trees) > 0
        per_tree = graph.where(has_nan, leaf.gather_from(forest.values[:, 0], dtype), predicted)
        return traversal.emit_sum_by_output(per_tree, forest.output_index, forest.n_outputs)

    return emit_chunked([padded, *leaf_finder.inputs], plan.chunk_rows, compute).cast(folded.arithmetic.output_dtype)


def _linear_dtype(arithmetic: Arithmetic) -> DType:
    """The terms of a column with a large mean cancel the constant, so their digits beyond the output's count."""
    return F32 if arithmetic.float32_only else F64
