"""A fitted Spark model as a flat list of stages around one tree model, and the columns that the stages read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from ...errors import ExportError, InputError, UnsupportedModelError
from ...registry.fitted import UnfittedModelError
from ...utils.arrays import F64, OBJECT, Array
from ...utils.class_names import find_base, isinstance_by_name, require_inherited_behaviour

REGRESSORS = tuple(f"pyspark.{kind}RegressionModel" for kind in ("GBT", "RandomForest", "DecisionTree"))
CLASSIFIERS = tuple(f"pyspark.{kind}ClassificationModel" for kind in ("GBT", "RandomForest", "DecisionTree"))
TREE_MODELS = (*REGRESSORS, *CLASSIFIERS)
TUNING_RESULTS = ("pyspark.CrossValidatorModel", "pyspark.TrainValidationSplitModel")
#: The stages that read a vector, and all that can be exported.
VECTOR_STAGES = tuple(
    f"pyspark.{name}Model"
    for name in ("VectorIndexer", "StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
)
FEATURE_STAGES = (
    *("pyspark.StringIndexerModel", "pyspark.IndexToString", "pyspark.OneHotEncoderModel"),
    *("pyspark.VectorAssembler", "pyspark.ImputerModel", "pyspark.Bucketizer", *VECTOR_STAGES),
)
#: Spark's name for the index that a StringIndexer gives to invalid values.
UNKNOWN_LABEL = "__unknown"


@dataclass(frozen=True, eq=False)
class SparkPipeline:
    #: The stages ahead of the tree model.
    stages: Sequence[Any]
    trees: Any
    #: The IndexToString that names the predicted class, or None.
    label_stage: Any

    @cached_property
    def classes(self) -> Array | None:
        """As the pipeline predicts them: as text, or else as Spark's indices, which are doubles."""
        if not isinstance_by_name(self.trees, *CLASSIFIERS):
            return None
        count = self.trees.numClasses
        if self.label_stage is None:
            return np.arange(count, dtype=F64)
        return np.array([*self.label_stage.getLabels(), *[UNKNOWN_LABEL] * count][:count], OBJECT)

    @cached_property
    def readers(self) -> dict[str, list[Any]]:
        """The columns that `transform` needs, each with the stages that read it.

        A StringIndexer does without a column whose index no stage reads, such as the label.
        """
        stages = [*self.stages, self.trees]
        read = {name for stage in stages for name in input_columns(stage)}
        found, made = dict[str, list[Any]](), set[str]()
        for stage in stages:
            names = input_columns(stage)
            if isinstance_by_name(stage, "pyspark.StringIndexerModel"):
                names = [name for name, index in zip(names, output_columns(stage), strict=True) if index in read]
            for name in names:
                if name not in made:
                    found.setdefault(name, []).append(stage)
            made.update(output_columns(stage))
        return found

    def is_read_by(self, column: str, *class_names: str) -> bool:
        return any(isinstance_by_name(stage, *class_names) for stage in self.readers[column])

    def is_read_as_vector(self, column: str) -> bool:
        return self.is_read_by(column, *VECTOR_STAGES, *TREE_MODELS)

    def imputes_null_but_not_nan(self, column: str) -> bool:
        imputers = [stage for stage in self.readers[column] if isinstance_by_name(stage, "pyspark.ImputerModel")]
        return any(not np.isnan(stage.getMissingValue()) for stage in imputers)


def read_pipeline(model: Any) -> SparkPipeline:
    """For a PipelineModel, a tuning result or a bare model. Refuses every stage that cannot be exported."""
    stages = _flattened(model)
    for stage in stages:
        _require_supported(stage, model)
    position = next((i for i, stage in enumerate(stages) if _is_tree_model(stage)), None)
    if position is None:
        cause = "it has no tree model. Export a pipeline that ends in a GBT, a random forest or a decision tree."
        raise _naming(model, model, UnsupportedModelError(cause))
    trees, after = stages[position], stages[position + 1 :]
    label_stage = after.pop(0) if after and _names_the_classes(after[0], trees) else None
    if after:
        cause = (
            "the only stage that can follow the tree model is an IndexToString with `labels`, on a classifier's "
            "prediction. Export a PipelineModel of the stages ahead of this one."
        )
        raise _naming(after[0], model, UnsupportedModelError(cause))
    _require_jvm(trees, model)
    return SparkPipeline(stages[:position], trees, label_stage)


def named_stages(model: Any) -> list[tuple[str, Any]]:
    """By uid, with the tree model last, because it gives the result."""
    return [(stage.uid, stage) for stage in sorted(_flattened(model), key=_is_tree_model)]


def input_columns(stage: Any) -> list[str]:
    return _column_names(stage, "inputCols", "inputCol", "featuresCol")


def output_columns(stage: Any) -> list[str]:
    return _column_names(stage, "outputCols", "outputCol", "predictionCol")


def _column_names(stage: Any, *params: str) -> list[str]:
    """From the first of the params that has a value. Backticks only quote a name."""
    names = stage.getOrDefault(next(each for each in params if stage.hasParam(each) and stage.isDefined(each)))
    return [name.strip("`") for name in ([names] if isinstance(names, str) else names)]


def _flattened(model: Any) -> list[Any]:
    if (base := find_base(type(model), ("pyspark.PipelineModel", *TUNING_RESULTS))) is None:
        return [model]
    _require_inherited_transform(model, base, model)
    inner = model.stages if base.__name__ == "PipelineModel" else [model.bestModel]
    return [stage for each in inner for stage in _flattened(each)]


def _is_tree_model(stage: Any) -> bool:
    return isinstance_by_name(stage, *TREE_MODELS)


def _names_the_classes(stage: Any, trees: Any) -> bool:
    return (
        isinstance_by_name(stage, "pyspark.IndexToString")
        and isinstance_by_name(trees, *CLASSIFIERS)
        and stage.isDefined("labels")
        and input_columns(stage) == [trees.getPredictionCol()]
    )


def _require_supported(stage: Any, model: Any) -> None:
    if isinstance_by_name(stage, "pyspark.Estimator"):
        raise _naming(stage, model, UnfittedModelError("it is not fitted. Export the model that its `fit` returns."))
    base = find_base(type(stage), (*FEATURE_STAGES, *TREE_MODELS))
    if base is None:
        cause = (
            "it is not among the Spark stages and models that docs/spark.md lists. "
            "Apply it outside the file, and export a PipelineModel of the other stages."
        )
        raise _naming(stage, model, UnsupportedModelError(cause))
    _require_inherited_transform(stage, base, model)


def _require_inherited_transform(stage: Any, base: type, model: Any) -> None:
    try:
        require_inherited_behaviour(stage, base, ("transform", "_transform"))
    except UnsupportedModelError as error:
        cause = f"it has its own `transform`, so it may behave differently from {base.__name__}. Export a plain one."
        raise _naming(stage, model, UnsupportedModelError(cause)) from error


def _require_jvm(trees: Any, model: Any) -> None:
    if not isinstance_by_name(trees._java_obj, "py4j.JavaObject"):
        cause = "Spark Connect gives no access to its trees. Save the model, and load it in a local Spark session."
        raise _naming(trees, model, UnsupportedModelError(cause))
    if import_module("pyspark").SparkContext._active_spark_context is None:
        raise _naming(model, model, InputError("its Spark session has stopped. Export it before `stop()`."))


def _naming(stage: Any, model: Any, error: ExportError) -> ExportError:
    name = type(stage).__name__
    error.step = name if stage is model else f"step {stage.uid!r} ({name})"
    return error
