"""CatBoost."""

import re
from importlib import import_module
from typing import Any

import numpy as np

from ...registry.toolkit import TreeToolkit
from ...utils.arrays import F32, DType
from ...utils.class_names import isinstance_by_name
from ...utils.model_file import ModelFile
from . import cbm, reader, settings
from .file_check import require_safe_to_load

#: Its JSON may start with any of its keys.
_JSON = re.compile(rb'\s*\{\s*"(ctr_data|features_info|model_info|oblivious_trees|scale_and_bias|trees)"')


class CatBoost(TreeToolkit):
    model_classes = ("catboost.CatBoost",)

    distributions = ("catboost",)
    registered_classes = ("CatBoostRegressor", "CatBoostClassifier", "CatBoostRanker", "CatBoost")
    classifier_classes = ("catboost.CatBoostClassifier",)
    data_classes = ("catboost.Pool",)
    column_name_attributes = ("feature_names_",)
    column_count_attributes = ("feature_names_",)
    crashes_on_null_categories = True
    harmless_settings = ("thread_count", "verbose")
    parse = staticmethod(reader.parse)
    plain_call = staticmethod(settings.plain_call)

    def is_fitted(self, model: Any) -> bool:
        return bool(model.is_fitted())

    def extra_options(self, model: Any) -> tuple[str, ...]:
        return ("decision_leaf",)

    def predict_leaves(self, model: Any, X: Any) -> Any:
        return model.calc_leaf_indexes(X)

    def input_dtype(self, model: Any, given: DType) -> DType:
        return given if model.get_cat_feature_indices() else F32  # categories must stay integers

    def predicts_a_matrix(self, model: Any) -> bool:
        """A classifier does if it has a margin for each class."""
        return isinstance_by_name(model, *self.classifier_classes) and np.size(model.get_scale_and_bias()[1]) > 1

    def predict_margin(self, model: Any, X: Any) -> Any:
        if isinstance_by_name(model, "catboost.CatBoostRanker"):
            return model.predict(X)
        return model.predict(X, prediction_type="RawFormulaVal")

    def recognizes_file(self, file: ModelFile) -> bool:
        return file.head.startswith(cbm.MAGIC) or bool(_JSON.match(file.head))

    def load_file(self, file: ModelFile) -> Any:
        """The file does not say which class saved it, so its loss function decides."""
        catboost, path = import_module("catboost"), file.path
        file_format = "cbm" if file.head.startswith(cbm.MAGIC) else "json"
        require_safe_to_load(path, file_format)
        model = catboost.CatBoost().load_model(str(path), format=file_format)
        loss = reader.loss_of(model) or ""
        if catboost.CatBoost._is_classification_objective(loss):
            return catboost.CatBoostClassifier().load_model(str(path), format=file_format)
        if catboost.CatBoost._is_regression_objective(loss):
            return catboost.CatBoostRegressor().load_model(str(path), format=file_format)
        return model


TOOLKIT = CatBoost("CatBoost", "catboost")
