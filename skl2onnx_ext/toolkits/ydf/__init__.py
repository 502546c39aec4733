"""YDF (Yggdrasil Decision Forests)."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from ...errors import UnsupportedModelError
from ...registry.toolkit import ParsedModel, PlainCall, TreeToolkit
from ...utils.column_names import find_columns
from ...utils.model_file import ModelFile
from . import reader, storage
from .features import read_column


class Ydf(TreeToolkit):
    model_classes = bare_classes = standalone_classes = ("ydf.GenericModel",)

    distributions = ("ydf",)
    column_name_attributes = ("input_feature_names",)
    harmless_settings = ("num_threads",)
    reads_integers_as_floats = False
    sums_in_float32 = True

    def parse(self, model: Any) -> ParsedModel:
        storage.kind_of(model.name())
        if not (engines := model.list_compatible_engines()):
            raise UnsupportedModelError(
                "YDF's own `predict` has no engine for it. Refit it with the default `missing_value_policy`."
            )
        uses_quickscorer = any("QuickScorer" in engine for engine in engines)
        return reader.parse(storage.from_bytes(model.serialize()), uses_quickscorer)

    def select_columns(self, model: Any, X: Any) -> Any:
        """The training table also holds the label."""
        storage.kind_of(model.name())
        positions = (
            find_columns(model.input_feature_names(), list(map(str, X))) if isinstance(X, pd.DataFrame) else None
        )
        return X if positions is None else X.iloc[:, positions]

    def extra_options(self, model: Any) -> tuple[str, ...]:
        return ("decision_leaf",)

    def predict(self, model: Any, X: Any) -> Any:
        return model.predict(_as_dataset(model, X))

    def plain_call(self, model: Any, method: str, settings: dict[str, Any]) -> PlainCall:
        if method == "predict_class":
            return PlainCall("predict", after=partial(_most_likely, model.label_classes()))
        return PlainCall(method)

    def predict_leaves(self, model: Any, X: Any) -> Any:
        """Given a table, it would ask for the label too."""
        settings = {"data_spec": model.data_spec(), "required_columns": model.input_feature_names()}
        return model.predict_leaves(import_module("ydf").create_vertical_dataset(_as_dataset(model, X), **settings))

    def recognizes_file(self, file: ModelFile) -> bool:
        return storage.is_model(file)

    def load_file(self, file: ModelFile) -> Any:
        stored = storage.from_file(file)
        reader.parse(stored)  # refuses what YDF would crash on
        return import_module("ydf").deserialize_model(stored.to_bytes())


def _most_likely(classes: Sequence[str], probabilities: Any) -> Any:
    index = (probabilities >= 0.5).astype(int) if len(classes) == 2 else probabilities.argmax(axis=1)
    return np.select([index == i for i in range(1, len(classes))], classes[1:], classes[0])


def _as_dataset(model: Any, X: Any) -> Any:
    """Names the columns of an array, and gives categories that are numbers the types that YDF takes."""
    if isinstance(X, np.ndarray):
        X = pd.DataFrame(X, columns=model.input_feature_names())
    columns = model.data_spec().columns
    features = (read_column(columns[i]) for i in model.input_features_col_idxs() if columns[i].HasField("categorical"))
    restored = {each.name: each.restored(X[each.name]) for each in features if each.takes_numbers}
    return X.assign(**restored) if isinstance(X, pd.DataFrame) else X


TOOLKIT = Ydf("YDF", "ydf")
