"""HistGradientBoosting, which has its own node format, compares in float64, and has categorical splits."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ....ir.categories import encode_categories
from ....ir.ensemble import ClassSpec, Ensemble
from ....ir.forest import Forest, Splits
from ....ir.table import Column, Table
from ....passes.folding.formulas import floor, with_formula
from ....registry.toolkit import ParsedModel
from ....utils.arrays import F64, I64, Array, bitset_members
from ...unknown import require_known
from .reader import link_of

_NODE_FIELDS = {
    *("value", "count", "feature_idx", "num_threshold", "missing_go_to_left", "left", "right", "gain", "depth"),
    *("is_leaf", "bin_threshold", "is_categorical", "bitset_idx"),
}
_MAX_CATEGORIES = 256


def parse(model: Any) -> ParsedModel:
    predictors = [predictor for iteration in model._predictors for predictor in iteration]
    require_known(set(predictors[0].nodes.dtype.names), _NODE_FIELDS, "node field", "sklearn")
    nodes = np.concatenate([predictor.nodes for predictor in predictors])
    sizes, is_leaf = np.array([len(predictor.nodes) for predictor in predictors]), nodes["is_leaf"] != 0
    base_score = np.ravel(model._baseline_prediction).astype(F64)
    forest = Forest.from_nodes(
        sizes,
        left=np.where(is_leaf, -1, nodes["left"].astype(I64)),
        right=nodes["right"].astype(I64),
        values=nodes["value"][is_leaf, None],
        output_index=np.arange(len(sizes)) % len(base_score),
        n_outputs=len(base_score),
        cover=nodes["count"],
        row_counts=nodes["count"],
    )
    inner, tree = nodes[~is_leaf], np.repeat(np.arange(len(sizes)), sizes)[~is_leaf]
    sets = {
        int(i): bitset_members(predictors[tree[i]].raw_left_cat_bitsets[inner["bitset_idx"][i]])
        for i in np.flatnonzero(inner["is_categorical"])
    }
    splits = Splits(inner["feature_idx"].astype(I64), inner["num_threshold"], inner["missing_go_to_left"] != 0, sets)
    link, scale = link_of(model._loss)
    class_specs = [ClassSpec(model.classes_)] if hasattr(model, "classes_") else []

    def bind(table: Table) -> Ensemble:
        ensemble = Ensemble(_columns(model, table), splits, forest, base_score, link, scale, class_specs=class_specs)
        return replace(ensemble, training_values_go="left")  # a quantile of repeated values is one of them

    return ParsedModel(forest, bind)


def predict_leaves(model: Any, X: Any) -> Array:
    """It has no `apply`. So a copy gets an output for each tree, and leaves that hold their own node numbers."""
    numbered, predictors = copy.copy(model), copy.deepcopy([each for trees in model._predictors for each in trees])
    for predictor in predictors:
        predictor.nodes["value"] = np.arange(len(predictor.nodes))
    numbered._predictors, numbered.n_trees_per_iteration_ = [predictors], len(predictors)
    numbered._baseline_prediction = np.zeros((1, len(predictors)))
    return np.asarray(numbered._raw_predict(X))


def _columns(model: Any, table: Table) -> Sequence[Column]:
    columns = list(table.aligned_with(model).columns)
    is_categorical = np.zeros(len(columns), bool) if model.is_categorical_ is None else model.is_categorical_
    categorical = np.flatnonzero(is_categorical)
    if getattr(model, "_preprocessor", None) is not None:  # its encoder moves the categorical columns to the front
        categories = model._preprocessor.named_transformers_["encoder"].categories_
        codes = [encode_categories(columns[i], list(each)) for i, each in zip(categorical, categories, strict=True)]
        return [*codes, *(columns[i].cast(F64) for i in np.flatnonzero(~is_categorical))]
    columns = [column.cast(F64) for column in columns]
    for i in categorical:  # before scikit-learn 1.4 a value is its own code, and missing unless training saw it
        seen = set(model._bin_mapper.bin_thresholds_[i].tolist())
        known = [code if code in seen else math.nan for code in range(_MAX_CATEGORIES)]
        columns[i] = encode_categories(with_formula(columns[i], floor), known)
    return columns
