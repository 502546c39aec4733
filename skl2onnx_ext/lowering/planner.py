"""Chooses the `Plan` of a tree model from its shape, the options and the cost model. It emits nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..ir.forest import SymmetricForest
from ..ir.plan import LargeBatch, Plan, Strategy
from ..ir.table import Source
from ..passes.dense_tables import table_groups
from ..passes.folding.features import Feature, RangeAsMissing, RawFeature, sources_of
from ..passes.quickscorer.bins import has_categories
from . import cost_model, tree_operator
from .features.feature_matrix import working_bytes
from .features.gather import source_width
from .folded_ensemble import FoldedEnsemble
from .options import LoweringOptions
from .strategies import hot_path, quickscorer, symmetric


@dataclass(frozen=True)
class _Memory:
    """Bytes per row: for computing the features, and for one copy of the feature matrix."""

    working_bytes: int
    matrix_bytes: int

    @classmethod
    def of(cls, folded: FoldedEnsemble, features: Sequence[Feature]) -> _Memory:
        width = max(len(features), source_width(folded.sources))
        return cls(working_bytes(features, folded.dtype), folded.dtype.itemsize * width)

    def exceeds_limit(self, copies: int = 0) -> bool:
        return self.working_bytes + copies * self.matrix_bytes > cost_model.MAX_UNCHUNKED_BYTES_PER_ROW

    @property
    def chunk_rows(self) -> int:
        return cost_model.operator_chunk_rows(self.working_bytes, self.matrix_bytes)


def choose_plan(folded: FoldedEnsemble, options: LoweringOptions) -> Plan:
    if folded.ensemble.linear_coef is not None:
        return Plan(Strategy.LINEAR, "a linear booster has no trees")
    if (linear := folded.ensemble.linear_leaves) is not None:
        plan = choose_plan(folded.leaf_finder, options)
        chunk_rows = cost_model.linear_leaves_chunk_rows(folded.trees.n_trees * linear.features.shape[1])
        reason = "the trees select linear leaves"
        plan = replace(plan, reason=reason, chunk_rows=chunk_rows, large_batch=None, as_function=False)
    else:
        memory = _Memory.of(folded, folded.features)
        plan = (
            _plan_for_accelerator(folded, options, memory)
            or _symmetric_plan(folded, options, memory)
            or _tables_plan(folded, options, memory)
            or _traversal_plan(folded, memory)
            or _operator_plan(folded, options, memory)
        )
        allows_lookup_trees = options.allows_helper_operators and folded.operator_version == 3
        plan = replace(plan, tree_lookups=allows_lookup_trees and _looks_up_numbers(folded))
    return plan if options.target.subgraphs else replace(plan, chunk_rows=None)


def _looks_up_numbers(folded: FoldedEnsemble) -> bool:
    looked_up = [each for each in folded.features if not isinstance(each, RawFeature | RangeAsMissing)]
    return any(isinstance(source, Source) for each in looked_up for source in sources_of(each))


def _plan_for_accelerator(folded: FoldedEnsemble, options: LoweringOptions, memory: _Memory) -> Plan | None:
    """The plainest nodes that `accelerating` replaces. It removes their loop, unless the features still need one."""
    if options.trees != "accelerated":
        return None
    strategy = Strategy.SYMMETRIC_ROW_MAJOR if _reason_for_symmetric(folded, memory) else Strategy.TREE_OPERATOR
    chunk_rows = max(memory.chunk_rows, cost_model.ACCELERATOR_MIN_ROWS_PER_CHUNK) if memory.exceeds_limit() else None
    return Plan(strategy, "the options ask for the accelerator", chunk_rows)


def _reason_for_symmetric(folded: FoldedEnsemble, memory: _Memory) -> str | None:
    """Why the trees should be evaluated level by level. None if they should be expanded for the tree operator."""
    trees = folded.trees
    if not isinstance(trees, SymmetricForest) or not symmetric.has_uniform_depth(trees):
        return None
    if len(trees.split_id) >= cost_model.MIN_COMPARISONS_FOR_SYMMETRIC:
        return f"symmetric trees with {len(trees.split_id)} comparisons per row"
    if trees.n_nodes > cost_model.MAX_TREE_NODES_LOADED_TWICE:
        return f"symmetric trees that would expand to {trees.n_nodes} nodes"
    if memory.exceeds_limit():
        return "symmetric trees whose features need chunks anyway"
    return "symmetric trees, and tree operators are ruled out" if folded.operator_version is None else None


def _symmetric_plan(folded: FoldedEnsemble, options: LoweringOptions, memory: _Memory) -> Plan | None:
    reason = _reason_for_symmetric(folded, memory)
    if reason is None or not options.allows_helper_operators or folded.operator_version == 5:
        return None
    chunk_rows = min(memory.chunk_rows, cost_model.tensor_chunk_rows(folded.trees.n_trees))
    large_batch = LargeBatch(Strategy.SYMMETRIC_COLUMN_MAJOR, cost_model.SYMMETRIC_BATCH_THRESHOLD_ROWS, chunk_rows)
    return Plan(Strategy.SYMMETRIC_ROW_MAJOR, reason, large_batch=large_batch)


def _tables_plan(folded: FoldedEnsemble, options: LoweringOptions, memory: _Memory) -> Plan | None:
    """For large trees on a few features each, such as the terms of an additive model."""
    trees = folded.trees
    if not options.allows_helper_operators or folded.arithmetic.keep_tree_order or isinstance(trees, SymmetricForest):
        return None
    if len(trees.values) < cost_model.MIN_LEAVES_FOR_TABLES * trees.n_trees or folded.operator_version == 5:
        return None
    groups = table_groups(folded.forest, folded.splits, cost_model.MAX_FEATURES_PER_TABLE)
    n_cells, n_leaves = sum(int(group.sizes.sum()) for group in groups or ()), len(folded.forest.values)
    if groups is None or n_cells > cost_model.MAX_CELLS_PER_LEAF * n_leaves:
        return None
    chunk_rows = min(memory.chunk_rows, cost_model.tensor_chunk_rows(trees.n_trees * trees.values.shape[1]))
    return Plan(Strategy.TABLES, f"its {n_leaves} leaves fit tables of {n_cells} cells", chunk_rows)


def _traversal_plan(folded: FoldedEnsemble, memory: _Memory) -> Plan | None:
    if folded.operator_version is not None:
        return None
    chunk_rows = min(memory.chunk_rows, cost_model.traversal_chunk_rows(folded.forest))
    return Plan(Strategy.TRAVERSAL, "tree operators are ruled out", chunk_rows)


def _operator_plan(folded: FoldedEnsemble, options: LoweringOptions, memory: _Memory) -> Plan:
    """The tree operator, with as many aids for batches as the latency of a single row can hide."""
    forest, needs_chunks = folded.forest, memory.exceeds_limit()
    plain = Plan(Strategy.TREE_OPERATOR, "helper operators are ruled out", memory.chunk_rows if needs_chunks else None)
    if not options.allows_helper_operators:
        return plain

    cost = hot_path.cost(forest, folded.splits, len(folded.features), folded.dtype, options.target)
    helper_nodes = cost.nodes + (folded.arithmetic.output_dtype.itemsize > 4)  # one more for the Cast to float64
    size = f"{cost_model.comparisons_per_row(forest):.0f} comparisons per row"
    if not needs_chunks and not cost_model.affords_batch_branch(forest, helper_nodes):
        plan = replace(plain, reason=f"{size} are too few to pay for a branch on batch size")
    elif large_batch := _quickscorer_branch(folded, options):
        plan = Plan(Strategy.TREE_OPERATOR, f"{size}, with categorical splits", large_batch=large_batch)
    elif large_batch := _chunked_operator_branch(folded, options, memory):
        reason = "its features need chunks" if needs_chunks else f"{size} pay for a branch on batch size"
        plan = Plan(Strategy.TREE_OPERATOR, reason, large_batch=large_batch, as_function=True)
    else:
        plan = replace(plain, reason="two branches cannot share the operator at this size or opset")

    has_room_for_copies = needs_chunks or plan.large_batch is not None or not memory.exceeds_limit(cost.copies)
    pays = forest.left_is_hot is not None and cost_model.affords_hot_path(forest, helper_nodes, options.n_models)
    return replace(plan, hot_path=has_room_for_copies and pays, reorder_trees=not folded.arithmetic.keep_tree_order)


def _quickscorer_branch(folded: FoldedEnsemble, options: LoweringOptions) -> LargeBatch | None:
    """It stores the trees a second time. On numeric features alone it gains too little for that."""
    if folded.arithmetic.keep_tree_order or not quickscorer.is_allowed(options.target):
        return None
    if not has_categories(folded.features):
        return None
    above_rows = cost_model.quickscorer_break_even_rows(folded.forest, folded.binnings)
    if above_rows is None or folded.bitmasks is None:
        return None
    if quickscorer.file_bytes(folded.bitmasks) > tree_operator.file_bytes(folded.forest, exact_sum=False):
        return None
    return LargeBatch(Strategy.QUICKSCORER, above_rows, cost_model.tensor_chunk_rows(len(folded.bitmasks.masks)))


def _chunked_operator_branch(folded: FoldedEnsemble, options: LoweringOptions, memory: _Memory) -> LargeBatch | None:
    """Needs a function that both branches call, or the file would hold the trees twice."""
    forest = folded.forest
    if folded.operator_version != 3 or not options.target.has_functions:
        return None
    if forest.n_nodes > cost_model.MAX_TREE_NODES_LOADED_TWICE:
        return None
    used = set(folded.splits.feature[forest.split_id].tolist())
    has_sort_key = any(isinstance(folded.features[i], RawFeature) for i in used)
    sort_rows = has_sort_key and cost_model.comparisons_per_row(forest) >= cost_model.MIN_COMPARISONS_TO_SORT_ROWS
    return LargeBatch(Strategy.TREE_OPERATOR, cost_model.OPERATOR_BATCH_THRESHOLD_ROWS, memory.chunk_rows, sort_rows)
