"""scikit-learn's `set_output`, which decides whether a step returns an array or a DataFrame."""

from __future__ import annotations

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
