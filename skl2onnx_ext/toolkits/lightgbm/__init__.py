"""LightGBM."""

import re
from importlib import import_module
from typing import Any

from ...registry.toolkit import TreeToolkit
from ...utils.arrays import F32, F64, DType
from ...utils.class_names import isinstance_by_name
from ...utils.model_file import ModelFile
from . import columns, reader, settings
from .file_check import check_structure


class LightGBM(TreeToolkit):
    model_classes = ("lightgbm.LGBMModel", "lightgbm.Booster")

    distributions = ("lightgbm",)
    registered_classes = ("LGBMRegressor", "LGBMClassifier", "LGBMRanker", "Booster")
    bare_classes = ("lightgbm.Booster",)
    column_name_attributes = ("feature_name_", "feature_name")
    column_count_attributes = ("num_feature",)
    default_column_prefix = columns.DEFAULT_NAME_PREFIX
    replaces_spaces_in_names = True
    harmless_settings = settings.HARMLESS
    parse = staticmethod(reader.parse)
    plain_call = staticmethod(settings.plain_call)

    def fold_models(self, value: Any) -> list[Any] | None:
        return list(value.boosters) if isinstance_by_name(value, "lightgbm.CVBooster") else None

    def extra_options(self, model: Any) -> tuple[str, ...]:
        return ("decision_leaf", "split")  # onnxmltools' `split` is accepted and ignored, so its callers keep working

    def predict_leaves(self, model: Any, X: Any) -> Any:
        return model.predict(X, pred_leaf=True)

    def input_dtype(self, model: Any, given: DType) -> DType:
        return given if given in (F32, F64) else F32

    def local_model(self, model: Any) -> Any:
        return model.to_local() if isinstance_by_name(model, "lightgbm._DaskLGBMModel") else model

    def predict_margin(self, model: Any, X: Any) -> Any:
        return model.predict(X, raw_score=True)

    def recognizes_file(self, file: ModelFile) -> bool:
        return file.head.startswith((b"tree\n", b"tree\r\n"))

    def load_file(self, file: ModelFile) -> Any:
        text = file.path.read_text(encoding="utf-8")
        check_structure(text)
        # Given the sizes, LightGBM parses the trees in threads, and an error in one aborts the process.
        return import_module("lightgbm").Booster(model_str=re.sub("\ntree_sizes=.*", "", text))


TOOLKIT = LightGBM("LightGBM", "lightgbm")
