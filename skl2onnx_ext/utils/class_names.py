"""Recognises estimators by the names of their classes, so that no optional library has to be imported."""

from collections.abc import Container, Sequence
from typing import Any

from ..errors import UnsupportedModelError

_PREDICTING_METHODS = (
    "predict",
    "predict_proba",
    "decision_function",
    "score_samples",
    "transform",
    "inverse_transform",
    "_raw_predict",
    "_predict",
)


def package_of(cls: type) -> str:
    return cls.__module__.partition(".")[0]


def qualified_name(cls: type) -> str:
    return f"{package_of(cls)}.{cls.__name__}"


def find_base(cls: type, names: Container[str]) -> type | None:
    """The nearest class in the MRO of `cls` whose "package.Class" name is among `names`."""
    return next((base for base in cls.__mro__ if qualified_name(base) in names), None)


def isinstance_by_name(model: Any, *names: str) -> bool:
    return find_base(type(model), names) is not None


def require_inherited_behaviour(model: Any, base: type, methods: Sequence[str] = _PREDICTING_METHODS) -> None:
    """Refuses a model whose user has replaced one of the `methods` of `base`, in a subclass or on the instance."""
    require_no_instance_methods(model, methods)
    mro = type(model).__mro__
    for subclass in mro[: mro.index(base)]:
        overridden = [name for name in methods if name in vars(subclass) and not _inherits(subclass, base, name)]
        if overridden and package_of(subclass) not in (package_of(base), "skl2onnx"):
            raise UnsupportedModelError(
                f"{subclass.__name__} overrides `{overridden[0]}`, so it may behave differently from {base.__name__}. "
                f"Export a plain {base.__name__}, or register the subclass as docs/extending.md shows."
            )


def require_no_instance_methods(model: Any, methods: Sequence[str] = _PREDICTING_METHODS) -> None:
    for name in methods:
        if callable(getattr(model, "__dict__", {}).get(name)):
            raise UnsupportedModelError(
                f"its `{name}` was replaced on the instance, so it may behave differently from its class. "
                f"Remove that with `del model.{name}`, or register a converter with "
                "skl2onnx.update_registered_converter."
            )


def without_set_output(method: Any) -> Any:
    """scikit-learn wraps the `transform` of every subclass, to apply `set_output`."""
    while getattr(method, "__globals__", {}).get("__name__") == "sklearn.utils._set_output" and hasattr(
        method, "__wrapped__"
    ):
        method = method.__wrapped__
    return method


def _inherits(subclass: type, base: type, method: str) -> bool:
    """scikit-learn's `set_output` re-wraps `transform` in subclasses that do not define one."""
    return without_set_output(getattr(subclass, method, None)) is without_set_output(getattr(base, method, None))
