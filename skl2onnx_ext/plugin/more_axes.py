"""A sample with more than two axes, such as images. The model is exported for flat rows, and the file flattens."""

from typing import Any

import numpy as np
import onnx
from onnx import helper

from ..errors import OptionError
from ..onnx_utils.protos import rename_in_nodes
from ..registry.lookup import entry_of


def row_shape_of(model: Any, X: Any) -> tuple[int, ...]:
    """Empty unless `X` has more axes than a table, and the model takes those."""
    has_more_axes = isinstance(X, np.ndarray) and X.ndim > 2
    return X.shape[1:] if has_more_axes and entry_of(model).takes_rows_of(model, X.shape[1:]) else ()


def restore_axes(onx: onnx.ModelProto, row_shape: tuple[int, ...]) -> None:
    declared, *others = onx.graph.input
    if others:
        raise OptionError("a sample with more than two axes gives one input. Remove the option 'inputs'.")
    flat = f"{declared.name}_flat"
    rename_in_nodes(onx.graph.node, lambda name: flat if name == declared.name else name)
    onx.graph.node.insert(0, helper.make_node("Flatten", [declared.name], [flat]))
    declared.type.CopyFrom(helper.make_tensor_type_proto(declared.type.tensor_type.elem_type, [None, *row_shape]))
