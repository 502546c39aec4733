"""scikit-learn's `set_output`, which decides whether a step returns an array or a DataFrame."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sklearn import get_config

from ..ir.table import Container, Table
from ..utils.frames import FrameKind


def _output_setting(step: Any) -> str:
    return str(getattr(step, "_sklearn_output_config", {}).get("transform") or get_config()["transform_output"])


def outputs_frames(step: Any) -> bool:
    return _output_setting(step) != "default"


def output_kind(step: Any) -> FrameKind:
    return FrameKind.POLARS if _output_setting(step) == "polars" else FrameKind.PANDAS


def as_output_of(step: Any, table: Table) -> Table:
    """The table in the container that the step returns."""
    if not outputs_frames(step) or table.is_sparse:
        return table
    if not table.is_frame:
        table = Table([replace(column, categories=None) for column in table.columns], Container.FRAME)
    return replace(table, frame_kind=output_kind(step))


def with_output_labels(step: Any, table: Table) -> Table:
    """A frame gets the labels that Python gives it, which a later step of the user's own code may read."""
    if not table.is_frame or table.names is not None or table.labels is not None:
        return table
    try:
        labels = list(step.get_feature_names_out())
    except (AttributeError, ValueError):  # a step inside it has no names
        return table
    return replace(table, labels=labels) if len(labels) == len(table) else table


def as_in_training(table: Table, names: Sequence[str]) -> Table:
    """For the user's own code, which was fitted on a frame with these names, however the file's inputs are declared."""
    return replace(table, container=Container.FRAME, labels=list(names)) if not table.is_sparse else table
