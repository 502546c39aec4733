"""scikit-learn, and the estimators that imbalanced-learn, skl2onnx and this package add to it."""

from __future__ import annotations

from typing import Any

from ...registry.entry import Entry
from ...registry.sub_estimators import in_attributes
from ...registry.toolkit import ParsedModel, TreeToolkit
from ...utils.arrays import F32, F64, DType
from ...utils.class_names import find_base, isinstance_by_name, qualified_name
from .entries import ENTRIES
from .transformers.tree_embedding import emit_tree_embedding
from .trees import histogram, reader

_PARSERS = {
    "sklearn.DecisionTreeRegressor": reader.parse_forest,
    "sklearn.DecisionTreeClassifier": reader.parse_forest,
    "sklearn.ForestRegressor": reader.parse_forest,
    "sklearn.ForestClassifier": reader.parse_forest,
    "sklearn.BaseGradientBoosting": reader.parse_gradient_boosting,
    "sklearn.BaseHistGradientBoosting": histogram.parse,
    "sklearn.IsolationForest": reader.parse_isolation_forest,
}


class ScikitLearn(TreeToolkit):
    name = "scikit-learn"
    package = "sklearn"
    model_classes = tuple(_PARSERS)
    other_packages = ("imblearn", "skl2onnx", "skl2onnx_ext")
    is_known_to_skl2onnx = True

    def __init__(self) -> None:
        embedding = Entry(
            transform=emit_tree_embedding, sub_estimators=in_attributes(estimator="estimators_"), trees=self
        )
        self.entries = {**ENTRIES, "sklearn.RandomTreesEmbedding": embedding}

    def parse(self, model: Any) -> ParsedModel:
        """Also takes a RandomTreesEmbedding, which is a forest although it predicts nothing."""
        base = find_base(type(model), _PARSERS)
        return (reader.parse_embedding if base is None else _PARSERS[qualified_name(base)])(model)

    def sub_estimators(self, model: Any) -> list[tuple[str, Any]]:
        init = getattr(model, "init_", None) if isinstance_by_name(model, "sklearn.BaseGradientBoosting") else None
        return [("init", init)] if hasattr(init, "fit") else []

    def extra_options(self, model: Any) -> tuple[str, ...]:
        if isinstance_by_name(model, "sklearn.BaseDecisionTree", "sklearn.BaseForest"):
            return ("decision_path", "decision_leaf")
        return () if isinstance_by_name(model, "sklearn.IsolationForest") else ("decision_leaf",)

    def predict_leaves(self, model: Any, X: Any) -> Any:
        if isinstance_by_name(model, "sklearn.BaseHistGradientBoosting"):
            return histogram.predict_leaves(model, X)
        return model.apply(X)

    def decision_paths(self, model: Any) -> list[str]:
        return [path for tree in reader.trees_of(model) for path in reader.decision_paths(tree)]

    def input_dtype(self, model: Any, given: DType) -> DType:
        return F64 if isinstance_by_name(model, "sklearn.BaseHistGradientBoosting") else F32


TOOLKIT = ScikitLearn()
