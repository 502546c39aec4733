"""Named tuples, dataclasses and pydantic models whose fields are a row's values."""

import dataclasses
import operator
import typing
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from types import UnionType
from typing import Any

from ..registry.results import fields_of, is_pydantic
from .containers import List
from .fitted_state import indexable
from .proxies import Array, Member, Scalar, has_proxy
from .registry import StandIn, call

#: How traced code would get an object or a function; see `rebinding.py`.
Wrap = Callable[[Any], Any]

_BOUNDS = {"ge": operator.ge, "gt": operator.gt, "le": operator.le, "lt": operator.lt}
_LENGTHS = {"min_length": operator.ge, "max_length": operator.le}


def make_record(cls: Any, arguments: Sequence[Any], keywords: Mapping[str, Any], wrap: Wrap) -> Any:
    """As `cls(*arguments, **keywords)`."""
    if issubclass(cls, tuple):
        return cls(*arguments, **keywords)
    if is_pydantic(cls):
        return _validated_model(cls, keywords, wrap)
    instance = wrap(object.__new__(cls))
    given = {**dict(zip([each.name for each in dataclasses.fields(cls)], arguments, strict=False)), **keywords}
    for each in dataclasses.fields(cls):
        if each.name in given or each.default is not dataclasses.MISSING or callable(each.default_factory):
            default = each.default_factory() if callable(each.default_factory) else each.default
            setattr(instance, each.name, given[each.name] if each.name in given else wrap(default))
    if hasattr(cls, "__post_init__"):
        instance.__post_init__()
    return instance


def record_fields(value: Any) -> dict[Any, Any] | None:
    """`fields_of`, also for a stand-in."""
    if not isinstance(value, StandIn):
        return fields_of(value)
    cls = type(value.real_)
    is_dataclass = dataclasses.is_dataclass(cls)
    names = [each.name for each in dataclasses.fields(cls)] if is_dataclass else getattr(cls, "model_fields", None)
    return fields_of(value.real_) if names is None else {name: getattr(value, name) for name in names}


def dumped(value: Any, *, by_alias: bool = False, exclude: Any = None, include: Any = None, mode: str = "") -> Any:
    """As `model_dump` and `dataclasses.asdict`."""
    if (fields := record_fields(value)) is None or isinstance(value, tuple):
        return value
    infos = getattr(type(getattr(value, "real_", None)), "model_fields", {}) if by_alias else {}
    kept = {name: each for name, each in fields.items() if name in (include or fields) and name not in (exclude or ())}
    return indexable({getattr(infos.get(name), "alias", None) or name: dumped(each) for name, each in kept.items()})


def copied(model: Any, wrap: Wrap, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Any:
    """As pydantic's `model_copy`, which validates nothing."""
    twin = wrap(type(model.real_).model_construct())
    twin.__dict__.update({**(record_fields(model) or {}), **(update or {})})
    return twin


def _validated_model(cls: Any, given: Mapping[str, Any], wrap: Wrap) -> Any:
    decorators = cls.__pydantic_decorators__
    validators = [*decorators.validators.values(), *decorators.field_validators.values()]
    data = indexable(dict(given))
    for each in decorators.model_validators.values():
        data = wrap(each.func)(data) if each.info.mode == "before" else data
    values: dict[str, Any] = {}

    def checked(name: str, value: Any, mode: str) -> Any:
        for each in validators:
            if each.info.mode == mode and {name, "*"} & set(each.info.fields):
                code = getattr(each.func, "__func__", each.func).__code__
                earlier = values if "values" in code.co_varnames else _Info(values, name)
                value = wrap(each.func)(value, *[earlier] * (code.co_argcount > 1 + hasattr(each.func, "__self__")))
        return value

    for name, info in cls.model_fields.items():
        if (key := info.alias if info.alias in data else name) in data:
            value = _converted(checked(name, data[key], "before"), info.annotation, info.metadata, wrap)
            values[name] = checked(name, value, "after")
        elif info.is_required():
            raise ValueError(f"the field {name!r} is required")
        else:
            values[name] = wrap(info.default_factory)() if info.default_factory else wrap(info.default)
    instance = wrap(cls.model_construct())
    instance.__dict__.update(values)
    for each in decorators.model_validators.values():
        instance = wrap(each.func)(instance) if each.info.mode == "after" else instance
    return instance


class _Info(typing.NamedTuple):
    data: dict[str, Any]
    field_name: str


def _converted(value: Any, annotation: Any, constraints: Sequence[Any], wrap: Wrap) -> Any:
    """What pydantic makes of the value in its default mode. It raises where pydantic would."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        extra = [own for each in parts[1:] for own in getattr(each, "metadata", [each])]
        return _converted(value, parts[0], [*constraints, *extra], wrap)
    if origin in (typing.Union, UnionType):
        others = [each for each in parts if each is not type(None)]
        if len(others) > 1 or value is None or (isinstance(value, Scalar) and value.is_none_()):
            return value
        return _converted(value, others[0], constraints, wrap)
    if is_pydantic(annotation) and isinstance(value, Mapping):
        return _validated_model(annotation, value, wrap)
    if origin is list and isinstance(value, list | tuple | Array):
        value = List(_converted(each, parts[0], (), wrap) for each in value) if parts else value
    elif origin is dict and isinstance(value, Mapping) and parts:
        value = indexable({key: _converted(each, parts[1], (), wrap) for key, each in value.items()})
    elif has_proxy(value):
        value = _converted_value(value, annotation, parts if origin is typing.Literal else None)
    elif annotation in (float, int, bool) and value is not None:
        value = annotation(value)
    for constraint in constraints:
        tests = [(test, value, getattr(constraint, name, None)) for name, test in _BOUNDS.items()]
        limits = [(test, limit) for name, test in _LENGTHS.items() if (limit := getattr(constraint, name, None))]
        tests += [(test, call("len", value), limit) for test, limit in limits]
        pattern = getattr(constraint, "pattern", None)
        is_valid = all(test(own, limit) for test, own, limit in tests if limit is not None)
        if not is_valid or (pattern and not call("re.search", pattern, value)):
            raise ValueError("a field is out of its range")
    return value


def as_member(value: Scalar, enumeration: type[Enum]) -> Member:
    if value not in List(each.value for each in enumeration):
        raise ValueError("a value is no member of its enumeration")
    return Member(value.cell_, enumeration)


def _converted_value(value: Any, annotation: Any, allowed: Sequence[Any] | None) -> Any:
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return as_member(value, annotation)
    is_text = isinstance(value, Scalar) and value.cell_.is_text
    if (is_text and annotation is not Any and value.is_none_()) or (annotation is str and not is_text):
        raise ValueError("a field is no text")
    if annotation in (int, bool) and not is_text and value % 1 != 0:
        raise ValueError("a field is no whole number")
    if allowed is not None and value not in List(allowed):
        raise ValueError("a field has none of its allowed values")
    if annotation is bool and not is_text and value not in List([0, 1]):
        raise ValueError("a field is no boolean")
    return (
        call(annotation.__name__, value) if annotation in (float, int) else value != 0 if annotation is bool else value
    )
