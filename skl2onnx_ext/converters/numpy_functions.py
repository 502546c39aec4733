"""The functions that a FunctionTransformer may hold."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import UnsupportedModelError
from ..ir.column_ops import FUNCTIONS, Function


def function_op(function: Any, arguments: dict[str, Any] | None) -> Function:
    arguments = arguments or {}
    is_known = any(function is each for each in FUNCTIONS)
    allowed = {"a_min", "a_max", "min", "max"} if function is np.clip else set()
    if not is_known or not set(arguments) <= allowed or not all(np.ndim(value) == 0 for value in arguments.values()):
        raise UnsupportedModelError(
            f"its function {getattr(function, '__name__', function)!r} is arbitrary code with no ONNX equivalent. "
            f"Pass one of numpy's own ({', '.join(each.__name__ for each in FUNCTIONS)}), apply it outside the "
            "pipeline, or write a transformer class and register a converter for it."
        )
    return Function(function, arguments)
