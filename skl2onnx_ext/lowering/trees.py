"""The margin of an ensemble, in the form that suits its shape and the options."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import F32, F64, I32, Array, DType
from ..columns.table import Column
from ..errors import UnsupportedModelError
from ..forest import Forest, SymmetricForest, Tests
from ..passes.digits import in_digits
from ..passes.features import Feature, Plain, sources_of
from ..passes.fold import Folded, fold
from ..passes.prune import pruned
from ..passes.steps import Coded
from ..readers.ensemble import Ensemble, LinearLeaves
from . import operator, traversal
from .control import in_blocks
from .features import feature_matrix, working_bytes
from .graph import Graph, Value
from .matrix import Matrix, gathered
from .values import computed

#: Above this much working memory a row, rows go through in blocks of about `_BLOCK_BYTES`.
_MOST_BYTES_A_ROW = 320
_BLOCK_BYTES = 2**22


@dataclass(frozen=True)
class Demands:
    dtype: DType
    #: The sum must be as accurate as a double.
    exact: bool
    #: No comparison may be made in double.
    floats_only: bool
    #: The `trees` option.
    form: str


def margin(graph: Graph, ensemble: Ensemble, demands: Demands) -> Value:
    if not np.isfinite(ensemble.trees.values).all():
        raise UnsupportedModelError("some of its leaves are infinite or NaN. Refit it with settings that converge.")
    if ensemble.weights is not None:
        x = computed([column for column in ensemble.columns if isinstance(column, Column)], demands.dtype)
        return graph.where(x.apply("IsNaN"), 0, x) @ ensemble.weights + ensemble.base
    if ensemble.linear_leaves is not None:
        return _with_linear_leaves(graph, ensemble, ensemble.linear_leaves, demands)
    return _Trees(graph, ensemble, demands).summed()


def leaf_numbers(graph: Graph, ensemble: Ensemble, numbers: Array, demands: Demands) -> Value:
    """For each tree, the entry of `numbers` for the leaf that the row reaches."""
    return _numbering(graph, ensemble, numbers, demands).summed()


def _numbering(graph: Graph, ensemble: Ensemble, numbers: Array, demands: Demands) -> _Trees:
    assert isinstance(ensemble.trees, Forest)
    forest = ensemble.trees.giving(numbers.astype(F64))
    numbered = replace(ensemble, trees=forest, base=np.zeros(forest.outputs))
    return _Trees(graph, numbered, replace(demands, dtype=F32, exact=False))


def _with_linear_leaves(graph: Graph, ensemble: Ensemble, linear: LinearLeaves, demands: Demands) -> Value:
    forest, dtype = ensemble.trees, demands.dtype
    assert isinstance(forest, Forest)
    trees, terms = len(forest.roots), linear.features.shape[1]
    numbering = _numbering(graph, ensemble, np.arange(len(forest.values)), demands)
    padded = graph.op(
        "Pad", computed(linear.columns, dtype), graph.constant([0, 0, 0, 1]), width=len(linear.columns) + 1
    )

    def compute(inputs: Sequence[Value]) -> Value:
        leaf = numbering.on(inputs[1:]).cast(I32)
        columns = leaf.pick(linear.features, I32).reshape(-1, trees * terms)
        x = graph.op("GatherElements", inputs[0], columns, axis=1).reshape(-1, trees, terms)
        line = (x * leaf.pick(linear.weights, dtype)).sum(2, False, trees) + leaf.pick(linear.constant, dtype)
        has_nan = x.apply("IsNaN").cast(F32).sum(2, False, trees) > 0
        return traversal.summed_by_target(graph.where(has_nan, leaf.pick(forest.values[:, 0], dtype), line), forest)

    return in_blocks([padded, *numbering.inputs], max(1, _BLOCK_BYTES // (32 * trees * terms)), compute)


class _Trees:
    """Folds the steps ahead into the trees, and chooses their form."""

    def __init__(self, graph: Graph, ensemble: Ensemble, demands: Demands) -> None:
        self.graph, self.demands, self.base = graph, demands, ensemble.base
        self.form = _form(graph, ensemble.trees, demands)
        compares_doubles = graph.target.ml_opset >= 3 or self.form not in (_old_operator, _new_operator)
        narrowest = F64 if demands.exact and self.form is _new_operator else F32
        widest = F64 if compares_doubles and not demands.floats_only else F32
        self.folded = _with_a_feature(fold(ensemble.tests, ensemble.columns, narrowest, widest), ensemble)
        trees = ensemble.trees.retested(self.folded.new_test, self.folded.flip)
        if self.form in (_old_operator, _new_operator):
            operator.reserve(graph, trees.size, int(np.count_nonzero(trees.values)) * (4 if demands.exact else 1))
        self.trees = pruned(trees.expanded() if isinstance(trees, SymmetricForest) else trees, self.folded.tests)
        self.matrices = gathered(source for feature in self.folded.features for source in sources_of(feature))

    @property
    def inputs(self) -> list[Value]:
        return [matrix.value for matrix in self.matrices]

    def on(self, inputs: Sequence[Value]) -> Value:
        matrices = [Matrix(value, matrix.position) for value, matrix in zip(inputs, self.matrices, strict=True)]
        features, tests = self.folded.features, self.folded.tests
        x = feature_matrix(matrices, features, self.folded.dtype)
        column = np.array([x.position[feature] for feature in features])
        return self.form(x.value, self.trees, replace(tests, feature=column[tests.feature]), self.base, self.demands)

    def summed(self) -> Value:
        needed = working_bytes(self.folded.features, self.folded.dtype)
        rows = max(16, _BLOCK_BYTES // max(needed, 1))
        if self.form is _traversal:
            return in_blocks(self.inputs, min(rows, traversal.block_rows(self.trees)), self.on)
        return in_blocks(self.inputs, rows, self.on) if needed > _MOST_BYTES_A_ROW else self.on(self.inputs)


Form = Callable[[Value, Forest, Tests, Array, Demands], Value]


def _form(graph: Graph, trees: Forest | SymmetricForest, demands: Demands) -> Form:
    if demands.form != "tensor":
        if graph.allows_ml("TreeEnsemble", since=5) and trees.values.shape[1] == 1:
            return _new_operator
        if graph.allows_ml("TreeEnsembleRegressor") or demands.form == "operator":
            return _old_operator
    return _traversal


def _with_a_feature(folded: Folded, ensemble: Ensemble) -> Folded:
    """Trees without a split still need a column, to know the number of rows."""
    if folded.features:
        return folded
    source = next(column.source for column in ensemble.columns if isinstance(column, Column))
    feature: Feature = Plain(Coded(source, []) if source.dtype.kind == "O" else source)
    return replace(folded, features=[feature])


def _plus(total: Value, base: Array) -> Value:
    return total + base if base.any() else total


def _old_operator(x: Value, forest: Forest, tests: Tests, base: Array, demands: Demands) -> Value:
    tree = forest.walk[0]
    if demands.exact:
        digits, places = in_digits(forest)
        sums = operator.tree_ensemble_regressor(x, digits, tests, tree).cast(F64).reshape(-1, *places.shape)
        return _plus((sums * places).sum(2, False, forest.outputs), base)
    if demands.dtype == F32:
        return operator.tree_ensemble_regressor(x, forest, tests, tree, base)
    return _plus(operator.tree_ensemble_regressor(x, forest, tests, tree).cast(F64), base)


def _new_operator(x: Value, forest: Forest, tests: Tests, base: Array, demands: Demands) -> Value:
    return _plus(operator.tree_ensemble(x, forest, tests).cast(demands.dtype), base)


def _traversal(x: Value, forest: Forest, tests: Tests, base: Array, demands: Demands) -> Value:
    return _plus(traversal.traversed(x, forest, tests, demands.dtype), base)
