"""Spark's tree models. They compare doubles, and send NaN right at a threshold."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from ...ir.ensemble import ClassSpec, Ensemble, Link
from ...ir.forest import Forest, Splits
from ...ir.table import Table
from ...registry.toolkit import ParsedModel
from ...utils.arrays import F64, I64, Array
from ...utils.class_names import isinstance_by_name
from ..unknown import require_known
from .pipeline import CLASSIFIERS

Node = dict[str, Any]
_NODE_FIELDS = {"id", "prediction", "impurity", "impurityStats", "rawCount", "gain", "leftChild", "rightChild", "split"}
#: Each long reply from the JVM has a delay of some 40 ms, so one holds several trees.
_CHARACTERS_PER_REPLY = 4_000_000


@dataclass(frozen=True, eq=False)
class FeatureVector(Table):
    """What a pipeline gives its tree model."""

    #: As the pipeline's last stage names them.
    classes: Array | None = None


def parse(model: Any) -> ParsedModel:
    trees = _nodes_by_tree(model)
    nodes, sizes = [node for tree in trees for node in tree], np.array([len(tree) for tree in trees])
    require_known(set(nodes[0]), _NODE_FIELDS, "node field", "pyspark")
    is_boosted = isinstance_by_name(model, "pyspark.GBTRegressionModel", "pyspark.GBTClassificationModel")
    is_classifier = isinstance_by_name(model, *CLASSIFIERS)

    left, right = (np.array([node[side] for node in nodes]) for side in ("leftChild", "rightChild"))
    is_leaf = left < 0
    splits, is_swapped = _read_splits([node["split"] for node in nodes if node["leftChild"] >= 0])
    swapped = np.flatnonzero(~is_leaf)[is_swapped]
    left[swapped], right[swapped] = right[swapped], left[swapped]

    statistics = np.array([node["impurityStats"] for node in nodes], F64)
    if is_classifier and not is_boosted:  # the weight of each class
        cover = statistics.sum(axis=1)
        values = statistics / np.where(cover == 0, 1, cover)[:, None]
    else:  # the weight, and two sums of the targets
        cover, values = statistics[:, 0], np.array([[node["prediction"]] for node in nodes], F64)
    if is_boosted:
        values = values * np.repeat(model.treeWeights, sizes)[:, None]
    row_counts, output_index = np.array([node["rawCount"] for node in nodes]), np.zeros(len(trees), I64)
    forest = Forest.from_nodes(sizes, left, right, values[is_leaf], output_index, values.shape[1], cover, row_counts)
    forest = replace(forest, leaf_id=np.concatenate([np.arange((size + 1) // 2) for size in sizes]))

    divisor = 1 if is_boosted else len(trees)
    unbound = Ensemble([], splits, forest, np.zeros(forest.n_outputs), divisor=divisor, shap_divisor=divisor)
    if is_classifier:
        spec = ClassSpec(np.arange(model.numClasses, dtype=F64), class_thresholds=class_thresholds(model))
        link, scale = (Link.SIGMOID, 2.0) if is_boosted else (Link.PROBABILITIES, 1.0)
        unbound = replace(unbound, link=link, scale=scale, class_specs=[spec])
    width = model.numFeatures

    def bind(table: Table) -> Ensemble:
        bound = replace(unbound, columns=table.aligned(width, None).cast(F64).columns)
        if isinstance(table, FeatureVector) and table.classes is not None:
            return replace(bound, class_specs=[replace(bound.class_specs[0], classes=table.classes)])
        return bound

    return ParsedModel(forest, bind)


def class_thresholds(classifier: Any) -> Array | None:
    """Spark predicts a class with the threshold 0 wherever its probability is not 0. A tiny threshold does the same."""
    if not classifier.isDefined("thresholds"):
        return None
    return np.maximum(np.array(classifier.getThresholds(), F64), np.finfo(np.float32).tiny)


def _nodes_by_tree(model: Any) -> list[list[Node]]:
    """In pre-order, as the records that Spark saves.

    pyspark has no API for nodes. The driver's JVM gives each tree as JSON, which needs no job and no shared disk.
    """
    jvm = import_module("pyspark").SparkContext._jvm

    def scala_object(name: str) -> Any:
        return getattr(getattr(jvm, f"{name}$"), "MODULE$")

    records = scala_object("org.apache.spark.ml.tree.DecisionTreeModelReadWrite$NodeData")
    write, formats = jvm.org.json4s.jackson.Serialization.write, scala_object("org.json4s.DefaultFormats")
    trees = model._java_obj.trees() if hasattr(type(model), "trees") else [model._java_obj]
    text, found = jvm.java.io.StringWriter(), list[list[Node]]()
    for count, tree in enumerate(trees, 1):
        write(records.build(tree.rootNode(), 0)._1(), text, formats).write("\n")
        if count == len(trees) or text.getBuffer().length() > _CHARACTERS_PER_REPLY:
            found += map(json.loads, text.toString().splitlines())
            text = jvm.java.io.StringWriter()
    return found


def _read_splits(splits: Sequence[Node]) -> tuple[Splits, Array]:
    """The splits, and which of them have their children swapped.

    Spark tests the smaller side of a categorical split, so a value that is no category goes to the larger side. Here
    such a value always goes right, so the smaller side becomes the left one.
    """
    threshold, is_swapped, sets = np.zeros(len(splits)), np.zeros(len(splits), bool), {}
    for i, split in enumerate(splits):
        listed, n_categories = split["leftCategoriesOrThreshold"], split["numCategories"]
        if n_categories < 0:
            threshold[i] = float(listed[0])
        else:
            is_swapped[i], left = len(listed) > n_categories // 2, np.array(listed, I64)
            sets[i] = np.setdiff1d(np.arange(n_categories), left) if is_swapped[i] else left
    feature = np.array([split["featureIndex"] for split in splits], I64)
    return Splits(feature, threshold, np.zeros(len(splits), bool), sets), is_swapped
