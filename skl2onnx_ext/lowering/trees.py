"""Folds the steps ahead of each tree model into its splits, plans its evaluation, and emits it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..ir.forest import SymmetricForest
from ..ir.plan import Plan
from ..onnx_utils.builder import Graph, Target, Value
from ..passes.shift_thresholds import RoundingErrors, shift_thresholds
from ..program.parts import TreeCall
from ..program.program import Program
from ..registry.structure import holds_trees
from ..utils.arrays import I64, OBJECT
from .features.gather import select_from_wide_matrices
from .folded_ensemble import FoldedEnsemble, fold_ensemble
from .margin import emit_margin
from .options import LoweringOptions
from .planner import choose_plan
from .split_outcomes import emit_symmetric_leaves


@dataclass(frozen=True, eq=False)
class LoweredTrees:
    call: TreeCall
    options: LoweringOptions
    rounding_errors: RoundingErrors

    @cached_property
    def folded(self) -> FoldedEnsemble:
        with self.call.node.named_in_errors():
            return fold_ensemble(
                shift_thresholds(self.call.ensemble, self.rounding_errors), self.call.arithmetic, self.options
            )

    @cached_property
    def plans(self) -> Sequence[Plan]:
        """That of the margin, and that of the leaves if they need a second pass over the trees."""
        if self.call.plans:
            return self.call.plans
        plans = [choose_plan(self.folded, self.options)]
        if self.call.leaves and not isinstance(self.folded.trees, SymmetricForest):
            plans.append(choose_plan(self.folded.leaf_finder, self.options))
        return plans

    def emit_sum(self) -> Value:
        return emit_margin(self.call.tree_sum.graph, self.folded, self.plans[0])

    def emit_leaves(self, name: str) -> Value:
        """`decision_leaf` or `decision_path`, looked up by the leaf that each row reaches."""
        leaf, graph = self._leaf_numbers, self._leaf_numbers.graph
        if name == "decision_leaf":
            return graph.emit("Gather", graph.indices(self.folded.trees.leaf_id), leaf, width=leaf.width).cast(I64)
        leaf_counts = self.folded.leaf_finder.forest.leaf_counts
        graph.reserve(int((leaf_counts * (2 * leaf_counts - 1)).sum()))  # a byte for each leaf and node
        return leaf.gather_from(np.array(self.call.decision_paths(), OBJECT))

    @cached_property
    def _leaf_numbers(self) -> Value:
        """`[rows, trees]`: indices into `folded.trees.values`."""
        if isinstance(self.folded.trees, SymmetricForest):
            return emit_symmetric_leaves(self.folded)
        return emit_margin(self.call.tree_sum.graph, self.folded.leaf_finder, self.plans[1]).cast(I64)


def lower_trees(
    graph: Graph,
    calls: Sequence[TreeCall],
    target: Target,
    n_models: int,
    rounding_errors: Mapping[TreeCall, RoundingErrors] | None = None,
) -> list[LoweredTrees]:
    """Defines the values that the calls have declared in `graph`. `n_models` counts the tree models of the file."""
    lowered = [
        LoweredTrees(
            call,
            LoweringOptions(target, call.node.options.get("trees") or "auto", n_models),
            (rounding_errors or {}).get(call, {}),
        )
        for call in calls
    ]
    waiting = [
        each for each in lowered if each.call.tree_sum.graph is graph and not graph.is_defined(each.call.tree_sum)
    ]
    select_from_wide_matrices(graph, [source for each in waiting for source in each.folded.sources])
    for each in waiting:
        with each.call.node.named_in_errors():
            graph.define(total := each.call.tree_sum, each.emit_sum)
            graph.row_bytes[total.name] = total.width * total.dtype.itemsize  # the trees bound their own memory
            for name, value in each.call.leaves.items():
                graph.define(value, partial(each.emit_leaves, name))
    graph.sort_nodes()
    return lowered


def lower_trees_of(program: Program, calls: Sequence[TreeCall] | None = None) -> list[LoweredTrees]:
    """ai.onnx.ml 5 drops the older tree operators, so the file uses it only if no tree model needs one of those.

    `calls` limits it to some of the program's.
    """
    target = program.graph.target
    if target.ml_opset >= 5 and (
        any(node.options.get("trees") == "accelerated" for node in program.nodes)
        or any(call.ensemble.trees.values.shape[1] > 1 for call in program.trees)
        or any(map(holds_trees, program.delegated))
    ):
        target = replace(target, ml_opset=3)
    return lower_trees(
        program.graph,
        program.trees if calls is None else calls,
        target,
        len(program.ensembles),
        program.rounding_errors,
    )
