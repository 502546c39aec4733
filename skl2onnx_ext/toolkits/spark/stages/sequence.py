"""Runs the stages of a PipelineModel over named columns, as Spark does."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ....frontend.context import Context
from ....ir.table import Table
from ....program.parts import Step
from ....registry.entry import Entry
from ....utils.class_names import find_base, qualified_name
from ..columns import SparkColumn, find_positions
from ..pipeline import SparkPipeline, input_columns, output_columns, read_pipeline
from ..reader import FeatureVector
from . import categories, numbers

#: From the columns that a stage reads to those that it adds.
_STAGES: dict[str, Callable[[Context, Any, Any], Sequence[SparkColumn | None]]] = {
    "pyspark.StringIndexerModel": categories.index_strings,
    "pyspark.IndexToString": categories.name_indices,
    "pyspark.OneHotEncoderModel": categories.encode_one_hot,
    "pyspark.VectorIndexerModel": categories.emit_vector_indices,
    "pyspark.VectorAssembler": numbers.assemble,
    "pyspark.ImputerModel": numbers.impute,
    "pyspark.Bucketizer": numbers.emit_buckets,
    "pyspark.StandardScalerModel": numbers.scale_standard,
    "pyspark.MinMaxScalerModel": numbers.scale_min_max,
    "pyspark.MaxAbsScalerModel": numbers.scale_max_abs,
    "pyspark.RobustScalerModel": numbers.scale_robust,
}


def emit_stages(context: Context, model: Any, table: Table) -> tuple[Any, Table]:
    """Converts the stages ahead of the tree model, and returns that model with its input."""
    pipeline = read_pipeline(model)
    frame = _input_frame(pipeline, table)
    for stage in pipeline.stages:
        node, base = context.options.node_of(stage, context.node), find_base(type(stage), _STAGES)
        assert base is not None
        inputs = [frame.get(name) for name in input_columns(stage)]
        with node.named_in_errors():
            outputs = _STAGES[qualified_name(base)](replace(context, node=node), stage, inputs)
        frame.update({name: each for name, each in zip(output_columns(stage), outputs, strict=True) if each})
        context.parts.steps.append(Step(node, Entry(), _as_table(inputs), _as_table(outputs)))
    (features,) = input_columns(pipeline.trees)
    return pipeline.trees, FeatureVector(frame[features].values, classes=pipeline.classes)


def _input_frame(pipeline: SparkPipeline, table: Table) -> dict[str, SparkColumn]:
    return {
        name: SparkColumn([table.columns[i] for i in found], is_vector=True)
        if isinstance(found, list)
        else SparkColumn.from_input(table.columns[found])
        for name, found in find_positions(pipeline, table.names, len(table)).items()
    }


def _as_table(columns: Sequence[SparkColumn | None]) -> Table:
    return Table([value for each in columns if each is not None for value in each.values])
