"""scikit-learn's `set_output`, which decides whether a step returns an array or a DataFrame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sklearn import get_config

from ..ir.table import Container, Table


def outputs_frames(step: Any) -> bool:
    configured = getattr(step, "_sklearn_output_config", {}).get("transform")
    return (configured or get_config()["transform_output"]) != "default"


def as_output_of(step: Any, table: Table) -> Table:
    """The table in the container that the step returns."""
    if outputs_frames(step) and not table.is_sparse and not table.is_frame:
        return Table([replace(column, categories=None) for column in table.columns], Container.FRAME)
    return table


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
