"""The functions of a FunctionTransformer that need no tracing."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....ir.column_ops import FUNCTIONS, Function


def function_op(function: Any, arguments: dict[str, Any] | None) -> Function | None:
    arguments = arguments or {}
    is_known = any(function is each for each in FUNCTIONS)
    allowed = {"a_min", "a_max", "min", "max"} if function is np.clip else set()
    if not is_known or not set(arguments) <= allowed or not all(np.ndim(value) == 0 for value in arguments.values()):
        return None
    return Function(function, arguments)
