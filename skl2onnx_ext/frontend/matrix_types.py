"""The types that `inputs="matrix"` gives the columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from onnx import helper

from ..errors import OptionError
from ..ir.precision import Precision
from ..onnx_utils.protos import declared_shape
from ..registry.structure import holds_own_code
from ..registry.table import toolkits
from ..utils.arrays import F32, F64, OBJECT
from ..utils.class_names import package_of
from .inputs import skl2onnx_type
from .options import ResolvedOptions


def types_for_matrix(types: Sequence[tuple[str, Any]], options: ResolvedOptions) -> list[tuple[str, Any]]:
    """Declares columns as floats where that changes no result. They then need no cast, and can be missing."""
    model, is_float32 = options.root.model, options.root.precision is Precision.FLOAT
    packages = {package_of(type(node.model)) for node in options.nodes}
    lenient = {
        name for each in toolkits() if each.reads_integers_as_floats for name in (each.package, *each.other_packages)
    }
    widens = len(types) > 1 and packages <= lenient and not holds_own_code(model)

    def declared(given: Any) -> Any:
        onnx_type = given.to_onnx_type()
        dtype = helper.tensor_dtype_to_np_dtype(element) if (element := onnx_type.tensor_type.elem_type) else OBJECT
        if dtype == F64 or (widens and dtype.kind in "iu" and dtype.itemsize >= 4):
            return skl2onnx_type(F32 if is_float32 else F64, declared_shape(onnx_type))
        return given

    return [(name, declared(given)) for name, given in types]


def require_exact_integers(sample: Any, precision: Precision) -> None:
    """A large integer is mostly an id, which rounding would turn into another."""
    dtype, other = (F32, "precision='auto'") if precision is Precision.FLOAT else (F64, "inputs='columns'")
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    for name, values in sample.items() if isinstance(sample, pd.DataFrame) else ():
        values = values.cat.categories if isinstance(values.dtype, pd.CategoricalDtype) else values.dropna()
        if values.dtype.kind in "iu" and len(values) and max(int(values.max()), -int(values.min())) > limit:
            raise OptionError(
                f"column {name!r} holds integers beyond {limit}, which a matrix of {dtype} would round. "
                f"Use {other}, or leave the column out of the sample if the model drops it."
            )
