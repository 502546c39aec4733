"""scikit-learn, and the estimators that imbalanced-learn, skl2onnx and this package add to it."""

from typing import Any

from ...registry.toolkit import ParsedModel, TreeToolkit
from ...utils.arrays import F32, F64, DType
from ...utils.class_names import find_base, isinstance_by_name, qualified_name
from .entries import ENTRIES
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
    model_classes = tuple(_PARSERS)
    other_packages = ("imblearn", "skl2onnx", "skl2onnx_ext")
    is_known_to_skl2onnx = True
    validates_input = True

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
        if getattr(model, "_categorical_encoder", None) is not None:  # it looks the values up as they are
            return given
        return F64 if isinstance_by_name(model, "sklearn.BaseHistGradientBoosting") else F32


TOOLKIT = ScikitLearn("scikit-learn", "sklearn", ENTRIES)
