"""CatBoost, read from its JSON export."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import UnsupportedModelError
from ...ir.ctr import Ctr
from ...ir.ensemble import ClassSpec, Ensemble, Link, lookup_or_raise, require_known
from ...ir.forest import Forest, Splits, SymmetricForest, corrupt_model_error
from ...ir.table import Column, Table
from ...utils.arrays import F32, F64, I64, Array, astype_quiet
from ...utils.class_names import isinstance_by_name
from .categories import vocabularies
from .cbm import read_cbm
from .ctr import read_ctrs
from .json_dump import Json, dump_json

_REGRESSOR_LINKS = {"RawFormulaVal": Link.IDENTITY, "Exponent": Link.EXP, "RMSEWithUncertainty": Link.MEAN_AND_VARIANCE}
_MULTILABEL = ("MultiLogloss", "MultiCrossEntropy")
_USER_DEFINED = ("PythonUserDefinedPerObject", "PythonUserDefinedMultiTarget", "UserPerObjMetric")
CLASSIFIER_LINKS = {
    **dict.fromkeys(("Logloss", "CrossEntropy", "Focal", "MultiClassOneVsAll", *_MULTILABEL), Link.SIGMOID),
    **dict.fromkeys(("MultiClass", *_USER_DEFINED), Link.SOFTMAX),
}
_PARTS = {"model_info", "features_info", "ctr_data", "oblivious_trees", "trees", "arrays", "scale_and_bias"}
_DEEPEST = 16


def read(model: Any, table: Table) -> Ensemble:
    for kind, indices in (
        ("text", model.get_text_feature_indices()),
        ("embedding", model.get_embedding_feature_indices()),
    ):
        if len(indices):
            raise UnsupportedModelError(
                f"column {model.feature_names_[indices[0]]!r} is a CatBoost {kind} feature, which has no ONNX form. "
                f"Refit without `{kind}_features`, after turning the column into numbers in a Pipeline."
            )
    names = model.feature_names_
    numbered = names == [str(i) for i in range(len(names))] or not all(names)
    numbered = numbered and sorted(table.names or ()) != sorted(names)  # it matches numbers as names too
    dump = read_cbm(model) or dump_json(model)
    table = table.matched(len(names), None if numbered else names)
    categorical = [table.columns[i] for i in model.get_cat_feature_indices()]
    ensemble = replace(read_dump(dump, table), dtypes={each.name: None for each in categorical if not each.ops})
    if isinstance_by_name(model, "catboost.CatBoostClassifier"):
        return _as_classifier(ensemble, model, dump["model_info"])
    if isinstance_by_name(model, "catboost.CatBoostRegressor"):
        link = lookup_or_raise(model._get_default_prediction_type(), _REGRESSOR_LINKS, "prediction type", "catboost")
        return replace(ensemble, link=link)
    return ensemble


def read_dump(dump: Json, table: Table) -> Ensemble:
    require_known(set(dump), _PARTS, "model part", "catboost")
    scale, bias = dump["scale_and_bias"]
    trees = (
        _nested(dump["trees"])
        if "trees" in dump
        else _symmetric(*dump.get("arrays") or _arrays(dump["oblivious_trees"]))
    )
    columns, tests = _splits(dump, table)
    if ((trees.test < 0) | (trees.test >= len(tests.feature))).any():
        raise corrupt_model_error("a tree asks a split that does not exist")
    used, test = np.unique(trees.test, return_inverse=True)
    tests = tests.take(used)
    base = np.broadcast_to(np.asarray(bias or 0, F64), trees.outputs)
    return Ensemble(columns or table.columns[:1], tests, replace(trees, test=test, values=trees.values * scale), base)


def _arrays(trees: Sequence[Json]) -> tuple[Array, Array, Array, Array]:
    levels = [tree["splits"] or [] for tree in trees]
    values, rows = (
        np.concatenate([np.asarray(t.get(name, []), F64) for t in trees]) for name in ("leaf_values", "leaf_weights")
    )
    test = _split_indices([split for splits in levels for split in splits])
    return np.array([len(splits) for splits in levels], I64), test, values, rows


def _symmetric(depths: Array, test: Array, values: Array, rows: Array) -> SymmetricForest:
    if depths.max() > _DEEPEST:
        raise corrupt_model_error(f"a symmetric tree is deeper than {_DEEPEST}")
    leaves = (2**depths).sum()
    return SymmetricForest(depths, test, values.reshape(leaves, -1), rows if len(rows) == leaves else np.zeros(leaves))


def _nested(trees: Sequence[Json]) -> Forest:
    sizes, left, splits, values = [], [], [], []
    for tree in trees:
        nodes = [tree]
        for node in nodes:  # grows as it is walked, breadth first
            left.append(len(nodes) if "split" in node else -1)
            if "split" in node:
                splits.append(node["split"])
                nodes += [node["left"], node["right"]]
            else:
                values.append(node["value"])
        sizes.append(len(nodes))
    leaves, children = np.array(values, F64).reshape(len(values), -1), np.array(left)
    forest = Forest.from_nodes(
        np.array(sizes), children, children + 1, leaves, np.zeros(len(sizes), I64), leaves.shape[1]
    )
    return replace(forest, test=_split_indices(splits))


def _split_indices(splits: Sequence[Json]) -> Array:
    kinds = {split["split_type"] for split in splits}
    require_known(kinds, {"FloatFeature", "OneHotFeature", "OnlineCtr"}, "split type", "catboost")
    return np.array([split["split_index"] for split in splits], I64)


def _splits(dump: Json, table: Table) -> tuple[list[Column | Ctr], Splits]:
    """Every split in the order of `split_index`: float borders, then one-hot values, then counter borders."""
    info = dump["features_info"]
    columns: list[Column | Ctr] = []
    borders: list[Array] = []
    missing_left: list[bool] = []

    def add(column: Column | Ctr, thresholds: Any, nan_goes_left: bool = False) -> None:
        columns.append(column)
        borders.append(astype_quiet(thresholds, F32))
        missing_left.append(nan_goes_left)

    floats = {}
    for feature in info.get("float_features") or []:
        if feature.get("borders"):
            treatment = feature["nan_value_treatment"]
            is_above = lookup_or_raise(
                treatment, {"AsIs": False, "AsFalse": False, "AsTrue": True}, "NaN rule", "catboost"
            )
            floats[feature["feature_index"]] = table.columns[feature["flat_feature_index"]].cast(F32), is_above
            add(floats[feature["feature_index"]][0], feature["borders"], not is_above)
    levels = vocabularies(dump, table)
    for feature in info.get("categorical_features") or []:
        for value in feature.get("values") or []:
            add(levels[feature["feature_index"]].equal(value), [0.5])
    if info.get("ctrs"):
        counters = read_ctrs(dump, levels, floats)
        for index, ctr in enumerate(info["ctrs"]):
            add(Ctr(counters, index), np.arange(len(ctr["borders"])) + 0.5)
    column = np.repeat(np.arange(len(columns)), [len(each) for each in borders])
    return columns, Splits(column, np.concatenate([np.zeros(0), *borders]), np.array(missing_left, bool)[column])


def _as_classifier(ensemble: Ensemble, model: Any, info: Json) -> Ensemble:
    params = info.get("params", {})
    loss = params.get("loss_function", {}).get("type", "MultiClass")  # a sum of models names no loss
    link = lookup_or_raise(loss, CLASSIFIER_LINKS, "loss function", "catboost")
    outputs = len(ensemble.base)
    if loss in _MULTILABEL:
        return replace(ensemble, link=link, class_specs=[ClassSpec(np.arange(outputs), multilabel=True)])
    classes = np.asarray(model.classes_) if len(model.classes_) else np.arange(max(outputs, 2))
    if outputs == 1:
        threshold = model.get_probability_threshold()
        decision_threshold = (
            math.log(threshold / (1 - threshold)) if 0 < threshold < 1 else math.copysign(math.inf, threshold - 0.5)
        )
        return replace(
            ensemble, link=Link.SIGMOID, class_specs=[ClassSpec(classes, decision_threshold=decision_threshold)]
        )
    if outputs < len(classes):  # `classes_count` names classes that training never saw
        settings = info["class_params"]
        seen = np.array((json.loads(settings) if isinstance(settings, str) else settings)["class_to_label"], I64)
        values, base = np.zeros((len(ensemble.trees.values), len(classes))), np.full(len(classes), -np.inf)
        values[:, seen], base[seen] = ensemble.trees.values, ensemble.base
        trees = ensemble.trees
        trees = (
            replace(trees, values=values, outputs=len(classes))
            if isinstance(trees, Forest)
            else replace(trees, values=values)
        )
        ensemble = replace(ensemble, trees=trees, base=base)
    return replace(ensemble, link=link, class_specs=[ClassSpec(classes)])
