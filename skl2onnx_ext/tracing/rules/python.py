"""Builtins and functions that ask about the type or the size of the data."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...utils.frames import FrameKind
from ..proxies import Array, Frame, Proxy, Row, Scalar, Series, count_rows
from ..registry import call, rule
from ..session import current

_DTYPE_TESTS = ("numeric", "object", "string", "bool", "integer", "float", "datetime64_any", "categorical")


def _on_example(function: Callable[..., Any], value: Any, *arguments: Any) -> Any:
    if isinstance(value, Scalar) and value.cell_.is_text and value.is_none_():
        value = None
    return function(value.example_() if isinstance(value, Proxy) else value, *arguments)


rule("isinstance")(partial(_on_example, isinstance))
rule("scipy.sparse.issparse")(partial(_on_example, sparse.issparse))
rule("numpy.isscalar")(partial(_on_example, np.isscalar))
rule("print")(lambda *values, **settings: None)
for _name in _DTYPE_TESTS:
    if _function := getattr(pd.api.types, f"is_{_name}_dtype", None):
        rule(f"pandas.api.types.is_{_name}_dtype")(partial(_on_example, _function))


@rule("hasattr")
def has_attribute(value: Any, name: str) -> bool:
    if name == "to_pandas" and isinstance(value, Frame | Series):
        return current().frame_kind is not FrameKind.PANDAS
    return bool(_on_example(hasattr, value, name))


@rule("type")
def type_of(value: Any) -> Any:
    found = _on_example(type, value)
    return next(each for each in found.__mro__ if not each.__module__.startswith("skl2onnx_ext"))


@rule("len")
def length(value: Any) -> Any:
    if isinstance(value, Scalar):
        if not value.cell_.is_text:
            raise TypeError("object of type 'float' has no len()")
        return call("str.len", value)
    if isinstance(value, Row) or (isinstance(value, Array) and value.axis_ != 0):
        return len(value.cells_) if isinstance(value, Row) else len(value.slots_)
    return count_rows(value.rows_) if isinstance(value, Proxy) else len(value)
