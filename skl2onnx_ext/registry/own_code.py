"""Tells the user's own code from that of Python and of the libraries."""

import copy
import sys
from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType
from typing import Any

from ..utils.class_names import without_set_output
from .table import declared_entry, known_bases, registered_base, toolkits

#: Their classes need a converter, like those of the toolkits: their code is too general to trace.
_LIBRARIES = frozenset(
    {
        *("numpy", "pandas", "scipy", "pyarrow", "polars", "joblib", "dateutil", "pytz", "numba"),
        *("tqdm", "loguru", "structlog", "rich", "pydantic", "pydantic_core", "yaml", "cloudpickle", "dill", "shap"),
        *("requests", "httpx", "urllib3", "aiohttp", "boto3", "redis", "sqlalchemy", "psycopg2", "pymongo", "mlflow"),
    }
)
PREDICTING_METHODS = ("predict", "predict_proba", "decision_function")


def is_formula_module(name: str | None) -> bool:
    """The package's formulas for other libraries' steps are traced like a user's code."""
    return (name or "").startswith("skl2onnx_ext.toolkits.")


def is_own_module(name: str | None) -> bool:
    if is_formula_module(name):
        return True
    package = (name or "__main__").partition(".")[0]
    return package not in _foreign_packages() and not package.startswith("_cython")


@cache
def _foreign_packages() -> frozenset[str]:
    of_toolkits = {package for each in toolkits() for package in (each.package, *each.other_packages)}
    return _LIBRARIES | of_toolkits | sys.stdlib_module_names


def is_own_class(cls: type) -> bool:
    """A class that was defined by `exec` names "builtins" as its module."""
    if cls.__module__ == "builtins":
        return any(map(is_own_function, vars(cls).values())) or any(map(is_own_class, cls.__bases__))
    is_wrapped = is_formula_module(cls.__module__) and any(known_bases(cls))  # see `Toolkit.wrap`
    return is_own_module(cls.__module__) and not is_wrapped


def is_own_function(function: Any) -> bool:
    """By its globals, because `functools.wraps` copies `__module__`."""
    return isinstance(function, FunctionType) and is_own_module(function.__globals__.get("__name__"))


def has_own_method(model: Any, *names: str) -> bool:
    """Whether the user's code defines one of these methods of the model's class. A registered class's do not count."""
    if not is_own_class(type(model)):
        return False
    classes = type(model).__mro__
    if (base := registered_base(type(model))) is not None:
        classes = classes[: classes.index(base)]
    found = (next((vars(each)[name] for each in classes if name in vars(each)), None) for name in names)
    return any(is_own_function(without_set_output(getattr(each, "fn", each))) for each in found)


def is_own_estimator(model: Any) -> bool:
    return has_own_method(model, "transform", *PREDICTING_METHODS)


def runs_own_code(model: Any) -> bool:
    """Also for a step that calls the user's function, and for one with a registered formula."""
    return is_own_estimator(model) or declared_entry(model).is_traced(model)


def disposable_copy(step: Any) -> Any:
    """A copy on which the step's own code may set attributes or fill its containers. Other objects are shared."""
    if not is_own_class(type(step)) or not hasattr(step, "__dict__"):
        return step
    twin = copy.copy(step)
    vars(twin).update({name: each.copy() for name, each in vars(step).items() if isinstance(each, list | dict | set)})
    return twin


def code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from code_objects(each)
