"""pyarrow, which only Parquet needs."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ...errors import InputError


def import_arrow(purpose: str) -> tuple[Any, Any]:
    """`pyarrow` and `pyarrow.parquet`."""
    try:
        return import_module("pyarrow"), import_module("pyarrow.parquet")
    except ImportError as error:
        raise InputError(f"{purpose} needs pyarrow. Install it, or use CSV.") from error
