"""Parses CatBoost's JSON export."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from scipy import special

from ...errors import UnsupportedModelError
from ...ir.ctr import Ctr
from ...ir.ensemble import ClassSpec, Ensemble, Link
from ...ir.forest import Forest, Splits, SymmetricForest, unreadable_model_error
from ...ir.table import Column, Table
from ...registry.toolkit import ParsedModel
from ...utils.arrays import F32, F64, I64, Array, astype_quiet, offsets
from ...utils.class_names import isinstance_by_name
from ..unknown import lookup_or_raise, require_known
from .categories import rejected_categories, vocabularies, with_resolved_text
from .cbm import lacks_leaf_weights, read_cbm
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
_NAN_IS_ABOVE = {"AsIs": False, "AsFalse": False, "AsTrue": True}
_MAX_DEPTH = 16


def parse(model: Any) -> ParsedModel:
    _refuse_features("text", model.get_text_feature_indices(), model.feature_names_)
    _refuse_features("embedding", model.get_embedding_feature_indices(), model.feature_names_)
    if lacks_leaf_weights(model):  # CatBoost's JSON export would crash the process
        raise UnsupportedModelError(
            "it has no leaf weights, as when it is loaded from ONNX, and CatBoost cannot describe such a model. "
            "Load it from a .cbm or JSON file."
        )
    dump = read_cbm(model) or dump_json(model)
    require_known(set(dump), _PARTS, "model part", "catboost")
    _refuse_dropped_columns(dump, model.feature_names_)
    scale, bias = dump["scale_and_bias"]
    if "trees" in dump:
        trees: Forest | SymmetricForest = _asymmetric_forest(dump["trees"])
    else:
        trees = _symmetric_forest(*dump.get("arrays") or _symmetric_arrays(dump["oblivious_trees"]))
    used_splits, split_id = np.unique(trees.split_id, return_inverse=True)
    trees = replace(trees, split_id=split_id, values=trees.values * scale)
    base_score = np.broadcast_to(np.asarray(bias or 0, F64), trees.n_outputs)

    indices = model.get_cat_feature_indices()

    def bind(table: Table) -> Ensemble:
        given = _aligned(table, model.feature_names_)
        table = with_resolved_text(dump, given)
        columns, positions, splits = _splits(dump, table)
        if ((used_splits < 0) | (used_splits >= len(splits))).any():
            raise unreadable_model_error("a tree uses a split that does not exist")
        categorical = [table.columns[i] for i in indices]
        ensemble = Ensemble(
            columns or table.columns[:1],
            splits.take(used_splits),
            trees,
            base_score,
            categories_by_column={given.columns[i].name: None for i in indices if given.columns[i].is_unchanged},
            default_offset=np.zeros(trees.n_outputs),
            rejected_values=[each for column in categorical for each in rejected_categories(column)],
            library_columns=[{i: table.columns[i] for i in each} for each in positions],
        )
        if isinstance_by_name(model, "catboost.CatBoostClassifier"):
            return _as_classifier(ensemble, model, dump["model_info"])
        if isinstance_by_name(model, "catboost.CatBoostRegressor"):
            kind = model._get_default_prediction_type()
            return replace(ensemble, link=lookup_or_raise(kind, _REGRESSOR_LINKS, "prediction type", "catboost"))
        return ensemble

    return ParsedModel(trees, bind)


def _refuse_features(kind: str, indices: Sequence[int], names: Sequence[str]) -> None:
    if len(indices):
        raise UnsupportedModelError(
            f"column {names[indices[0]]!r} is a CatBoost {kind} feature, which ONNX cannot compute. "
            f"Convert the column to numbers in a Pipeline, and refit without `{kind}_features`."
        )


def _refuse_dropped_columns(dump: Json, names: Sequence[str]) -> None:
    features = [*(dump["features_info"].get(f"{kind}_features") or [] for kind in ("float", "categorical"))]
    if any(feature["flat_feature_index"] >= len(names) for feature in chain(*features)):
        raise UnsupportedModelError(
            "`drop_unused_features` has removed the names of some columns. Export the model from before that call."
        )


def loss_of(model: Any) -> str | None:
    """A sum of models keeps it beside the training parameters, which it lacks."""
    loss, params = (json.loads(model.get_metadata().get(name) or "{}") for name in ("loss_function", "params"))
    return (loss or params.get("loss_function", {})).get("type")


def _aligned(table: Table, names: Sequence[str]) -> Table:
    """CatBoost numbers unnamed columns, and matches those numbers as names if a frame has the same ones."""
    are_defaults = list(names) == [str(i) for i in range(len(names))] or not all(names)
    return table.aligned(len(names), None if are_defaults and sorted(table.names or ()) != sorted(names) else names)


def _symmetric_arrays(trees: Sequence[Json]) -> tuple[Array, Array, Array, Array]:
    """The arguments of `_symmetric_forest`."""
    splits = [tree["splits"] or [] for tree in trees]
    values, weights = (
        np.concatenate([np.asarray(tree.get(name, []), F64) for tree in trees])
        for name in ("leaf_values", "leaf_weights")
    )
    depths = np.array([len(each) for each in splits], I64)
    return depths, _split_indices([*chain.from_iterable(splits)]), values, weights


def _symmetric_forest(depths: Array, split_index: Array, values: Array, leaf_weights: Array) -> SymmetricForest:
    if depths.max() > _MAX_DEPTH:
        raise unreadable_model_error(f"a symmetric tree is deeper than {_MAX_DEPTH}")
    leaf_counts = 2**depths
    n_leaves = leaf_counts.sum()
    leaf_cover = leaf_weights if len(leaf_weights) == n_leaves else np.zeros(n_leaves)
    leaf_id = np.arange(n_leaves) - np.repeat(offsets(leaf_counts), leaf_counts)
    return SymmetricForest(depths, split_index, values.reshape(n_leaves, -1), leaf_cover, leaf_id)


def _asymmetric_forest(trees: Sequence[Json]) -> Forest:
    """From the nested nodes of `grow_policy` "Depthwise" and "Lossguide"."""
    sizes, left, splits, values, cover, leaf_id = [], list[int](), [], [], [], []
    for tree in trees:
        nodes, first = [tree], len(left)
        for node in nodes:  # grows as it is walked, breadth first
            left.append(len(nodes) if "split" in node else -1)
            if "split" in node:
                splits.append(node["split"])
                nodes += [node["left"], node["right"]]
            else:
                values.append(node["value"])
        sizes.append(len(nodes))
        cover += _subtree_sums(left[first:], [node.get("weight", 0) for node in nodes])
        leaf_id += _leaf_ids(left[first:])
    leaves, children = np.array(values, F64).reshape(len(values), -1), np.array(left)
    output_index, n_outputs = np.zeros(len(sizes), I64), leaves.shape[1]
    forest = Forest.from_nodes(
        np.array(sizes), children, children + 1, leaves, output_index, n_outputs, np.array(cover, F64)
    )
    return replace(forest, split_id=_split_indices(splits), leaf_id=np.array(leaf_id))


def _subtree_sums(left: Sequence[int], leaf_weights: Sequence[float]) -> list[float]:
    sums = list(leaf_weights)
    for node in reversed(range(len(left))):
        if left[node] >= 0:
            sums[node] = sums[left[node]] + sums[left[node] + 1]
    return sums


def _leaf_ids(left: Sequence[int]) -> list[int]:
    """CatBoost's number for each leaf, in node order. It counts depth first, but a leaf before an inner sibling."""
    leaf_id: dict[int, int] = {}
    stack = [0]
    while stack:
        node = stack.pop()
        if left[node] < 0:
            leaf_id[node] = len(leaf_id)
        else:
            stack += sorted((left[node] + 1, left[node]), key=lambda child: left[child] < 0)
    return [leaf_id[node] for node in sorted(leaf_id)]


def _split_indices(splits: Sequence[Json]) -> Array:
    kinds = {split["split_type"] for split in splits}
    require_known(kinds, {"FloatFeature", "OneHotFeature", "OnlineCtr"}, "split type", "catboost")
    return np.array([split["split_index"] for split in splits], I64)


def _splits(dump: Json, table: Table) -> tuple[list[Column | Ctr], list[list[int]], Splits]:
    """The features, the positions in `table` that get the SHAP values of each, and every possible split.

    CatBoost credits a CTR to its categorical columns, and not to the binary conditions in its combination. The splits
    are in the order of `split_index`: numeric thresholds, one-hot values, then CTR thresholds.
    """
    info = dump["features_info"]
    columns: list[Column | Ctr] = []
    positions: list[list[int]] = []
    borders: list[Array] = []
    missing_left: list[bool] = []

    def add(column: Column | Ctr, inputs: Sequence[Json], thresholds: Any, nan_goes_left: bool = False) -> None:
        columns.append(column)
        positions.append([each["flat_feature_index"] for each in inputs])
        borders.append(astype_quiet(thresholds, F32))
        missing_left.append(nan_goes_left)

    numeric = {}
    for feature in info.get("float_features") or []:
        if feature.get("borders"):
            nan_is_above = lookup_or_raise(feature["nan_value_treatment"], _NAN_IS_ABOVE, "NaN rule", "catboost")
            numeric[feature["feature_index"]] = table.columns[feature["flat_feature_index"]].cast(F32), nan_is_above
            add(numeric[feature["feature_index"]][0], [feature], feature["borders"], not nan_is_above)
    vocabulary_of = vocabularies(dump, table)
    for feature in info.get("categorical_features") or []:
        for value in feature.get("values") or []:
            add(vocabulary_of[feature["feature_index"]].indicator_column(value), [feature], [0.5])
    if info.get("ctrs"):
        tables = read_ctrs(dump, vocabulary_of, numeric)
        categorical = {each["feature_index"]: each for each in info["categorical_features"]}
        for index, ctr in enumerate(info["ctrs"]):
            hashed = [each for each in ctr["elements"] if each["combination_element"] == "cat_feature_value"]
            inputs = [categorical[each["cat_feature_index"]] for each in hashed]
            add(Ctr(tables, index), inputs, np.arange(len(ctr["borders"])) + 0.5)
    column = np.repeat(np.arange(len(columns)), [len(each) for each in borders])
    splits = Splits(column, np.concatenate([np.zeros(0), *borders]), np.array(missing_left, bool)[column])
    return columns, positions, splits


def _as_classifier(ensemble: Ensemble, model: Any, info: Json) -> Ensemble:
    """Adds the link and the classes. A class that training never saw gets the margin -inf, so probability 0."""
    loss = loss_of(model) or "MultiClass"
    link = lookup_or_raise(loss, CLASSIFIER_LINKS, "loss function", "catboost")
    n_outputs, threshold = len(ensemble.base_score), float(special.logit(model.get_probability_threshold()))
    if loss in _MULTILABEL:
        spec = ClassSpec(np.arange(n_outputs), multilabel=True, decision_threshold=threshold)
        return replace(ensemble, link=link, class_specs=[spec])
    classes = np.asarray(model.classes_) if len(model.classes_) else np.arange(max(n_outputs, 2))
    if n_outputs == 1:
        return replace(ensemble, link=Link.SIGMOID, class_specs=[ClassSpec(classes, decision_threshold=threshold)])
    if n_outputs < len(classes):  # `classes_count` names classes that training never saw
        settings = info["class_params"]
        seen = np.array((json.loads(settings) if isinstance(settings, str) else settings)["class_to_label"], I64)
        values, base = np.zeros((len(ensemble.trees.values), len(classes))), np.full(len(classes), -np.inf)
        values[:, seen], base[seen] = ensemble.trees.values, ensemble.base_score
        width: Json = {"n_outputs": len(classes)} if isinstance(ensemble.trees, Forest) else {}
        trees = replace(ensemble.trees, values=values, **width)
        ensemble = replace(ensemble, trees=trees, base_score=base, default_offset=np.zeros(len(classes)))
    return replace(ensemble, link=link, class_specs=[ClassSpec(classes)])
