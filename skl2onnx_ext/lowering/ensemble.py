"""The margin of an ensemble, in the form that suits its shape and the options."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..errors import UnsupportedModelError
from ..ir.ensemble import Ensemble, LinearLeaves
from ..ir.forest import Forest
from ..ir.table import Column
from ..onnx_utils.builder import Graph, Value
from ..onnx_utils.control_flow import emit_chunked, emit_if, emit_sorted_chunked
from ..passes.folding.features import Feature, RawFeature, sources_of
from ..passes.folding.fold import Folded, fold
from ..passes.folding.piecewise import EncodedStrings
from ..passes.row_sort_key import row_sort_key
from ..utils.arrays import F32, F64, I32, I64, Array
from . import planner as forms
from . import tree_operator as operator
from .features.feature_matrix import emit_feature_matrix
from .features.gather import KeyedTensor, emit_sources
from .features.materialize import emit_columns
from .planner import Demands, Form
from .strategies import traversal


def margin(graph: Graph, ensemble: Ensemble, demands: Demands) -> Value:
    if not np.isfinite(ensemble.trees.values).all():
        raise UnsupportedModelError("some of its leaves are infinite or NaN. Refit it with settings that converge.")
    if ensemble.weights is not None:
        x = emit_columns([column for column in ensemble.columns if isinstance(column, Column)], demands.dtype)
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
        "Pad", emit_columns(linear.columns, dtype), graph.constant([0, 0, 0, 1]), width=len(linear.columns) + 1
    )

    def compute(inputs: Sequence[Value]) -> Value:
        leaf = numbering.on(numbering.plan.usual, inputs[1:]).cast(I32)
        columns = leaf.gather_from(linear.features, I32).reshape(-1, trees * terms)
        x = graph.op("GatherElements", inputs[0], columns, axis=1).reshape(-1, trees, terms)
        line = (x * leaf.gather_from(linear.weights, dtype)).sum(2, False, trees) + leaf.gather_from(
            linear.constant, dtype
        )
        has_nan = x.apply("IsNaN").cast(F32).sum(2, False, trees) > 0
        of_trees = graph.where(has_nan, leaf.gather_from(forest.values[:, 0], dtype), line)
        return traversal.emit_sum_by_output(of_trees, forest.target, forest.outputs)

    return emit_chunked([padded, *numbering.inputs], max(1, forms.BLOCK_BYTES // (32 * trees * terms)), compute)


class _Trees:
    """Folds the steps ahead into the trees, and writes them in the planned forms."""

    def __init__(self, graph: Graph, ensemble: Ensemble, demands: Demands) -> None:
        version = forms.operator_version(graph, ensemble.trees, demands)
        compares_doubles = not demands.floats_only and (version is None or graph.target.ml_opset >= 3)
        narrowest = F64 if demands.exact and version == 5 else F32
        folded = fold(ensemble.tests, ensemble.columns, narrowest, F64 if compares_doubles else F32)
        self.folded = _with_a_feature(folded, ensemble)
        self.matrices = emit_sources(source for feature in self.folded.features for source in sources_of(feature))
        self.inputs = [matrix.value for matrix in self.matrices]
        trees = ensemble.trees.remap_splits(folded.split_map, folded.flip)
        self.plan = forms.plan(graph, trees, self.folded, ensemble.base, demands, sum(x.width for x in self.inputs))

    def on(self, form: Form, inputs: Sequence[Value]) -> Value:
        return form.margin([KeyedTensor(x, matrix.position) for x, matrix in zip(inputs, self.matrices, strict=True)])

    def summed(self) -> Value:
        usual, for_batches, x = self.plan.usual, self.plan.for_batches, self.inputs[0]
        if for_batches is None:
            return self._of_all_rows(usual)
        is_batch = x.apply("Size", dtype=I64) > self.plan.few_rows * x.width
        return emit_if(is_batch, lambda: self._of_all_rows(for_batches), lambda: self._of_all_rows(usual))

    def _of_all_rows(self, form: Form) -> Value:
        if form.block is None:
            return self.on(form, self.inputs)
        key = self._row_key()
        if key is None:
            return emit_chunked(self.inputs, form.block, partial(self.on, form))
        return emit_sorted_chunked(self.inputs, key, form.block, partial(self.on, form))

    def _row_key(self) -> Value | None:
        """From the features that cost nothing to compute."""
        forest, features, tests = self.plan.sorted_for, self.folded.features, self.folded.tests
        plain = [feature for feature in features if isinstance(feature, RawFeature)]
        if forest is None or not plain:
            return None
        x = emit_feature_matrix(self.matrices, plain, self.folded.dtype)
        column = np.array([x.position.get(feature, -1) for feature in features])[tests.feature[forest.test]]
        if (column < 0).all():
            return None
        key = row_sort_key(column[column >= 0], tests.threshold[forest.test][column >= 0])
        return operator.emit_tree_ensemble_regressor(x.value, *key)


def _with_a_feature(folded: Folded, ensemble: Ensemble) -> Folded:
    """Trees without a split still need a column, to know the number of rows."""
    if folded.features:
        return folded
    source = next(column.source for column in ensemble.columns if isinstance(column, Column))
    feature: Feature = RawFeature(EncodedStrings(source, []) if source.dtype.kind == "O" else source)
    return replace(folded, features=[feature])
