"""Spark ML: its tree models, the pipelines around them, and the columns that those take."""

from __future__ import annotations

from typing import Any

import pandas as pd

from ...registry.entry import Entry
from ...registry.toolkit import ParsedModel, TreeToolkit
from . import reader
from .columns import needed_columns
from .frames import collected, is_spark_frame
from .pipeline import CLASSIFIERS, TREE_MODELS, TUNING_RESULTS, named_stages, read_pipeline
from .reference import SparkReference
from .stages import sequence


class Spark(TreeToolkit):
    distributions = ("pyspark",)
    model_classes = bare_classes = TREE_MODELS
    classifier_classes = CLASSIFIERS
    standalone_classes = ("pyspark.Transformer", "pyspark.Estimator")
    reference = SparkReference
    reads_integers_as_floats = False

    def read_frame(self, X: Any, max_rows: int | None) -> pd.DataFrame | None:
        return collected(X if max_rows is None else X.limit(max_rows)) if is_spark_frame(X) else None

    def select_columns(self, model: Any, X: Any) -> Any:
        return needed_columns(read_pipeline(model), X)

    def parse(self, model: Any) -> ParsedModel:
        return reader.parse(model)

    def extra_options(self, model: Any) -> tuple[str, ...]:
        return ("decision_leaf",)


_ENTRIES = {
    "pyspark.PipelineModel": Entry(unwrap=sequence.emit_stages, sub_estimators=named_stages, needs_fit=False),
    **dict.fromkeys(
        TUNING_RESULTS,
        Entry(
            unwrap=sequence.unwrap_best_model,
            sub_estimators=lambda model: [("bestModel", model.bestModel)],
            needs_fit=False,
        ),
    ),
}
TOOLKIT = Spark("Spark ML", "pyspark", _ENTRIES)
