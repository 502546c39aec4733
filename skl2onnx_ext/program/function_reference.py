"""`FunctionReference`: what a scoring function gives for each output of its file."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import pandas as pd

from ..onnx_utils.metadata import RESULT
from ..onnx_utils.protos import declared_shape
from ..probing.predictions import Predictions
from ..utils.arrays import F64, OBJECT, Array
from ..utils.dates import to_milliseconds
from ..utils.quiet import quiet
from .reference import Reference


@dataclass(frozen=True, eq=False)
class FunctionReference(Reference):
    """Each result is one of `Predictions.extras`, under the role of its output."""

    #: By role.
    outputs: Mapping[str, onnx.TypeProto] = field(default_factory=dict)
    #: Those in which the function gets None for a missing number.
    none_columns: Collection[Any] = ()

    @property
    def has_main_outputs(self) -> bool:
        return True

    def predict_prepared(self, X: Any) -> Predictions:
        widths = {role: [1, *declared_shape(each)[1:]][-1] or 1 for role, each in self.outputs.items()}
        labels = [(role.removeprefix(RESULT), i) for role, width in widths.items() for i in range(width)]
        with quiet():  # about unseen categories, column names and the like
            columns = iter(self.model.results(X, labels, self.none_columns, self.frame_kind))
        extras = {
            role: np.column_stack([_as_output(next(columns), self.outputs[role]) for _ in range(width)])
            for role, width in widths.items()
        }
        return Predictions(None, extras=extras)


def _as_output(column: pd.Series, declared: onnx.TypeProto) -> Array:
    """Floats keep all their digits, and integers stay Python's own. Text in the place of a float equals no result."""
    dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.tensor_type.elem_type)
    if dtype == OBJECT:
        return np.array(["" if pd.isna(each) else str(each) for each in column], OBJECT)
    if column.dtype.kind in "mM":
        return to_milliseconds(column)
    values = [np.nan if pd.isna(each) else np.finfo(F64).min if isinstance(each, str) else each for each in column]
    return np.array(values, F64 if dtype.kind == "f" else OBJECT)
