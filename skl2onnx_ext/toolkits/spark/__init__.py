"""Spark ML: its tree models, the pipelines around them, and the columns that those take."""

from __future__ import annotations

from typing import Any

from ...registry.toolkit import Library, ParsedModel
from . import reader
from .pipeline import CLASSIFIERS, TREE_MODELS


class Spark(Library):
    name = "Spark ML"
    package = "pyspark"
    distributions = ("pyspark",)
    model_classes = bare_classes = TREE_MODELS
    classifier_classes = CLASSIFIERS

    def parse(self, model: Any) -> ParsedModel:
        return reader.parse(model)

    def extra_options(self, model: Any) -> tuple[str, ...]:
        return ("decision_leaf",)


LIBRARY = Spark()
