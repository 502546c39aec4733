"""How missing and empty text travel to a file."""

from __future__ import annotations

from ..ir.table import Column
from ..onnx_utils.contract import MissingTexts
from ..program.program import Program


def missing_texts(program: Program, column: Column) -> MissingTexts:
    """For one of the program's input columns that holds text."""
    return MissingTexts()
