"""Restates the call of an estimator's method, with whatever arguments it has, as one that gets only the data."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..registry.lookup import toolkits_among, tree_toolkit_of
from ..registry.toolkit import PlainCall, TreeToolkit
from ..utils.class_names import isinstance_by_name
from .estimator_calls import call_estimator
from .proxies import has_proxy
from .registry import call
from .session import current, refuse

METHODS = (
    *("transform", "inverse_transform", "predict", "predict_proba", "predict_log_proba", "decision_function"),
    *("score_samples", "inplace_predict", "predict_class"),
)


def call_method(
    estimator: Any, identity: tuple[Any, ...], method: str, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    X, settings = _data_and_settings(getattr(estimator, method), arguments, keywords)
    if settings and isinstance_by_name(estimator, "sklearn.Pipeline") and method.startswith("predict"):
        X = call_estimator(estimator[:-1], (*identity, "features"), "transform", X) if len(estimator) > 1 else X
        return call_method(estimator[-1], (id(estimator[-1]), type(estimator[-1])), method, [X], settings)
    _require_none([name for name, value in settings.items() if has_proxy(value)], method)
    if isinstance_by_name(estimator, "sklearn.MultiLabelBinarizer") and method == "transform":
        return call("estimator.binarize_lists", estimator, X)
    owners = (each for each in toolkits_among([estimator]) if not isinstance(each, TreeToolkit))
    toolkit = tree_toolkit_of(estimator) or next(owners, None)
    plain = toolkit.plain_call(estimator, method, settings) if toolkit else PlainCall(method)
    harmless = toolkit.harmless_settings if toolkit else ()
    _require_none([each for each in settings if each not in harmless], method)
    if plain.change:
        identity, (change, *change_arguments) = (*identity, *plain.change), plain.change
        if identity not in (known := current().changed_models):
            known[identity] = change(estimator, *change_arguments)
        estimator = known[identity]
    if plain.column_names is not None:
        X = call("booster.data", X, feature_names=plain.column_names)
    return plain.after(call_estimator(estimator, identity, plain.method, plain.before(X)))


def _data_and_settings(
    method: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The first argument, and by name those others that differ from their defaults."""
    if len(arguments) == 1 and not keywords:
        return arguments[0], {}
    signature = inspect.signature(method)
    settings = {}
    (first, X), *others = signature.bind(*arguments, **keywords).arguments.items()
    if signature.parameters[first].kind is inspect.Parameter.VAR_POSITIONAL and len(X) == 1:
        (X,) = X
    for name, value in others:
        parameter = signature.parameters[name]
        if parameter.kind is parameter.VAR_KEYWORD:
            settings.update(value)
        elif repr(value) != repr(parameter.default):  # `==` would not do for NaN and arrays
            settings[name] = value
    return X, {name: value for name, value in settings.items() if value is not None}


def _require_none(names: Sequence[str], method: str) -> None:
    if names:
        refuse(
            f"the argument `{names[0]}` of `{method}` cannot be traced",
            "Leave it out. docs/own-code.md lists the arguments that can.",
        )
