"""XGBoost."""

import json
import re
from importlib import import_module
from typing import Any

from scipy import sparse

from ...errors import InputError
from ...registry.toolkit import TreeToolkit
from ...utils.class_names import isinstance_by_name
from ...utils.model_file import ModelFile
from . import reader
from .file_check import check_structure
from .settings import plain_call

#: A header of 136 bytes, then the names of the objective and the booster, each after its length in 8 bytes.
_OLD_BINARY = re.compile(rb"(binf)?.{136}.\0{7}[\w:]+.\0{7}(gbtree|dart|gblinear)", re.DOTALL)


class XGBoost(TreeToolkit):
    model_classes = ("xgboost.XGBModel", "xgboost.Booster")

    distributions = ("xgboost", "xgboost-cpu")
    registered_classes = ("XGBRegressor", "XGBClassifier", "XGBRFRegressor", "XGBRFClassifier", "XGBRanker", "Booster")
    bare_classes = ("xgboost.Booster",)
    data_classes = ("xgboost.DMatrix",)
    column_name_attributes = ("feature_names",)
    column_count_attributes = ("num_features",)
    sums_in_float32 = True
    absent_is_missing = True
    parse = staticmethod(reader.parse)
    plain_call = staticmethod(plain_call)

    def extra_options(self, model: Any) -> tuple[str, ...]:
        return ("decision_leaf",)

    def predict_leaves(self, model: Any, X: Any) -> Any:
        if self.is_bare(model):
            return model.predict(_as_dmatrix(X), pred_leaf=True)
        booster = model.get_booster()  # `apply` rejects categories in older releases
        data = _as_dmatrix(X, missing=model.missing, feature_types=model.feature_types)
        return booster.predict(data, pred_leaf=True, iteration_range=(0, int(booster.attr("best_iteration") or -1) + 1))

    def accepts_unseen_categories(self, model: Any) -> bool:
        """XGBoost raises on one, or reads past the end of its stored names if those are not ASCII."""
        return not (self.is_bare(model) or model.enable_categorical)

    def local_model(self, model: Any) -> Any:
        if not isinstance_by_name(model, "xgboost.DaskScikitLearnBase"):
            return model
        kind = "XGBClassifier" if isinstance_by_name(model, "xgboost.DaskXGBClassifier") else "XGBRegressor"
        local = getattr(import_module("xgboost"), kind)()
        vars(local).update(vars(model))
        return local

    def predict(self, model: Any, X: Any) -> Any:
        return self._predict(model, X)

    def predict_margin(self, model: Any, X: Any) -> Any:
        return self._predict(model, X, output_margin=True)

    def _predict(self, model: Any, X: Any, **settings: Any) -> Any:
        """A bare booster rejects data without names if it has some, and a sparse matrix cannot hold them."""
        if not self.is_bare(model):
            return model.predict(X, **settings)
        return model.predict(_as_dmatrix(X), validate_features=not sparse.issparse(X), **settings)

    def recognizes_file(self, file: ModelFile) -> bool:
        head = file.head
        return (head.lstrip().startswith(b"{") and b"learner" in head[:64]) or bool(_OLD_BINARY.match(head))

    def load_file(self, file: ModelFile) -> Any:
        """As the estimator that saved it, which stops at the best iteration, or else as a Booster."""
        xgboost, data = import_module("xgboost"), bytearray(file.path.read_bytes())
        if not _OLD_BINARY.match(data):
            check_structure(bytes(data))
        try:
            booster = xgboost.Booster(model_file=data)
        except ValueError as error:
            if not _OLD_BINARY.match(data):
                raise
            raise InputError(
                f"{file.path} is in XGBoost's old binary format, which XGBoost {xgboost.__version__} cannot load. "
                "Load it with XGBoost 3.0 or older, and save it again with `save_model('model.ubj')`."
            ) from error
        saved_by = json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type")
        if saved_by not in ("classifier", "regressor"):
            return booster
        model = xgboost.XGBClassifier() if saved_by == "classifier" else xgboost.XGBRegressor()
        model.load_model(data)
        return model.set_params(enable_categorical=True) if "c" in (booster.feature_types or ()) else model


def _as_dmatrix(X: Any, **settings: Any) -> Any:
    return import_module("xgboost").DMatrix(X, enable_categorical=True, **settings)


TOOLKIT = XGBoost("XGBoost", "xgboost")
