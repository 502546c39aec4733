"""An ensemble with the steps ahead of it folded into its splits: the input of both the planner and the emitter."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..errors import UnsupportedModelError
from ..ir.ensemble import Ensemble, Link
from ..ir.forest import Forest, Splits, SymmetricForest
from ..ir.precision import Arithmetic
from ..ir.table import Column, Source
from ..onnx_utils.builder import require_file_size
from ..passes.center_leaves import center_leaves
from ..passes.folding.features import Feature, RawFeature, sources_of
from ..passes.folding.fold import fold
from ..passes.folding.piecewise import EncodedStrings
from ..passes.prune import prune
from ..passes.quickscorer.bins import Binning, binnings_of
from ..passes.quickscorer.bitmasks import Bitmasks, build_bitmasks
from ..utils.arrays import F32, F64, OBJECT, DType
from . import tree_operator
from .options import LoweringOptions

#: In multiples of the largest leaf.
_LARGE_BASE = 1000


@dataclass(frozen=True, eq=False)
class FoldedEnsemble:
    """`trees`, `splits` and `features` take the place of the ensemble's own trees, splits and columns.

    The cached properties are passes whose results both planning and emitting need.
    """

    ensemble: Ensemble
    trees: Forest | SymmetricForest
    splits: Splits
    features: Sequence[Feature]
    #: The dtype of the feature matrix.
    dtype: DType
    arithmetic: Arithmetic
    #: See `LoweringOptions.operator_version`. It is settled before folding, because it limits `dtype`.
    operator_version: int | None

    @property
    def sources(self) -> list[Source | EncodedStrings]:
        return [source for feature in self.features for source in sources_of(feature)]

    @cached_property
    def adds_base_in_float64(self) -> bool:
        """Whether the output is float64, and the base score so large that float32 would round the leaves away."""
        base_score = np.abs(self.ensemble.base_score)
        largest_leaf = np.abs(self.trees.values).max(initial=0)
        is_large = base_score[np.isfinite(base_score)].max(initial=0) > _LARGE_BASE * largest_leaf
        return bool(self.arithmetic.output_dtype == F64 and not self.arithmetic.sums_in_float64 and is_large)

    @cached_property
    def forest(self) -> Forest:
        """The trees node by node, pruned."""
        trees = self.trees
        if isinstance(trees, SymmetricForest):
            require_file_size(tree_operator.file_bytes(trees, self.arithmetic.sums_in_float64))
            trees = trees.to_forest()
        return prune(trees, self.splits)

    @cached_property
    def binnings(self) -> list[Binning]:
        return binnings_of(self.features, self.splits)

    @cached_property
    def bitmasks(self) -> Bitmasks | None:
        return build_bitmasks(self.forest, self.splits, self.binnings)

    @cached_property
    def leaf_finder(self) -> FoldedEnsemble:
        """The trees that give, in place of their sum, each tree's leaf as an index into `trees.values`."""
        assert isinstance(self.trees, Forest)
        forest = self.trees.with_leaf_outputs(np.arange(len(self.trees.values), dtype=F64))
        ensemble = replace(self.ensemble, base_score=np.zeros(forest.n_outputs), linear_leaves=None)
        return replace(self, ensemble=ensemble, trees=forest, arithmetic=self.arithmetic.for_leaf_numbers())


def fold_ensemble(ensemble: Ensemble, arithmetic: Arithmetic, options: LoweringOptions) -> FoldedEnsemble:
    if not np.isfinite(ensemble.trees.values).all():
        raise UnsupportedModelError("some of its leaves are infinite or NaN. Refit it with settings that converge.")
    is_plain_sum = not ensemble.predicts_leaf_ids and ensemble.linear_leaves is ensemble.linear_coef is None
    if is_plain_sum and not arithmetic.sums_in_float64:
        ensemble, arithmetic = _fit_for_float32(ensemble, arithmetic)
    version = options.operator_version(values_per_leaf=ensemble.trees.values.shape[1])
    preferred, widest = arithmetic.comparison_dtypes(
        can_compare_float64=version is None or options.target.ml_opset >= 3,
        sums_in_comparison_dtype=version == 5 and ensemble.linear_leaves is None,
    )
    folded = fold(ensemble.splits, ensemble.columns, preferred, widest)
    trees = ensemble.trees.remap_splits(folded.split_map, folded.flip)
    features = folded.features or [_any_feature(ensemble)]
    return FoldedEnsemble(ensemble, trees, folded.splits, features, folded.dtype, arithmetic, version)


def _fit_for_float32(ensemble: Ensemble, arithmetic: Arithmetic) -> tuple[Ensemble, Arithmetic]:
    """Changes the leaves or the arithmetic where a plain float32 sum would lose the prediction."""
    if arithmetic.library_sums_in_float32:  # it rounds an offset into every term, so the order decides the result
        keep_tree_order = arithmetic.keep_tree_order or bool(center_leaves(ensemble.trees)[1].any())
        return ensemble, replace(arithmetic, keep_tree_order=keep_tree_order)
    largest, limits = np.abs(ensemble.trees.values).max(initial=0), np.finfo(F32)
    if largest * ensemble.trees.n_trees > float(limits.max) or 0 < largest < float(limits.tiny / limits.eps):
        if arithmetic.output_dtype == F64:
            return ensemble, replace(arithmetic, sum_dtype=F64)
        if largest > float(limits.max):
            raise UnsupportedModelError("its predictions are too large for float32. Export it with precision='double'.")
    if ensemble.link is Link.PROBABILITIES:  # a sum of leaves in [0, 1] needs no clipping, and ties stay ties
        return ensemble, arithmetic
    trees, offset = center_leaves(ensemble.trees)
    return replace(ensemble, trees=trees, base_score=ensemble.base_score + offset), arithmetic


def _any_feature(ensemble: Ensemble) -> Feature:
    """Trees without a split still need a column, which gives the number of rows."""
    source = next(column.source for column in ensemble.columns if isinstance(column, Column))
    return RawFeature(EncodedStrings(source, []) if source.dtype == OBJECT else source)
