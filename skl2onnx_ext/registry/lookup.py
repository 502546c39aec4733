"""The entry and the toolkit of one estimator."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ..errors import InputError
from ..utils.class_names import find_base, isinstance_by_name, package_of
from .entry import Entry
from .own_code import is_own_estimator
from .table import OWN_CODE, declared_entry, entries, known_bases, toolkits
from .toolkit import MARGIN, Toolkit, TreeToolkit


def entry_of(model: Any) -> Entry:
    """Where the user's class predicts with code of its own, that code is traced in place of its base's converters."""
    entry = declared_entry(model)
    if not is_own_estimator(model):
        return entry
    own_code = entries()[OWN_CODE]
    return replace(
        own_code,
        transform=own_code.transform if hasattr(model, "transform") else None,
        predict=own_code.predict if hasattr(model, "predict") else None,
        sub_estimators=entry.sub_estimators,
        rounding=entry.rounding,
        needs_fit=entry.needs_fit and any(known_bases(type(model))),
        takes=entry.takes,
    )


def tree_toolkit_of(model: Any) -> TreeToolkit | None:
    """The toolkit of a tree model, or None for any other estimator."""
    return declared_entry(model).trees


def tree_toolkits_of(models: Iterable[Any]) -> list[TreeToolkit]:
    """One for each tree model among them."""
    return [toolkit for each in models if (toolkit := tree_toolkit_of(each))]


def is_tree_model(model: Any) -> bool:
    return tree_toolkit_of(model) is not None


def standalone_toolkit_of(model: Any) -> Toolkit | None:
    """See `Toolkit.standalone_classes`."""
    return next((each for each in toolkits() if isinstance_by_name(model, *each.standalone_classes)), None)


def wrapping_toolkit_of(model: Any) -> Toolkit | None:
    """See `Toolkit.wrapped_classes`."""
    return next((each for each in toolkits() if isinstance_by_name(model, *each.wrapped_classes)), None)


def toolkits_among(models: Iterable[Any]) -> list[Toolkit]:
    """Those from whose package the class of some model comes, or inherits."""
    packages = {package_of(base) for cls in set(map(type, models)) for base in cls.__mro__}
    return [toolkit for toolkit in toolkits() if not packages.isdisjoint((toolkit.package, *toolkit.other_packages))]


def fold_models(value: Any) -> list[Any] | None:
    """See `Toolkit.fold_models`."""
    return next((found for toolkit in toolkits() if (found := toolkit.fold_models(value)) is not None), None)


def predict(model: Any, X: Any) -> Any:
    """`model.predict(X)`, also for a bare booster that takes only its library's own class of data."""
    return model.predict(X) if (toolkit := tree_toolkit_of(model)) is None else toolkit.predict(model, X)


def respond(model: Any, method: str, X: Any) -> Any:
    """The result of a method of the model, or its raw scores for `MARGIN`."""
    if method == MARGIN and (toolkit := tree_toolkit_of(model)) is not None:
        return toolkit.predict_margin(model, X)
    return predict(model, X) if method == "predict" else getattr(model, method)(X)


def is_classifier_class(cls: type) -> bool:
    """Whether the class itself is a classifier, whatever its instances may wrap."""
    names = ["sklearn.ClassifierMixin", *(name for toolkit in toolkits() for name in toolkit.classifier_classes)]
    return find_base(cls, names) is not None


def require_single_model(model: Any) -> None:
    is_estimator = hasattr(type(model), "predict") or hasattr(type(model), "transform")
    if isinstance(model, dict | list | tuple) and not is_estimator and _holds_artifacts(model):
        raise InputError(_artifacts_advice(model))
    if (isinstance(model, list | tuple | dict) and not is_estimator) or fold_models(model) is not None:
        raise InputError(
            f"A {type(model).__name__} is not one model. Wrap it in skl2onnx_ext.Average(models) for the mean of its "
            "models, or in skl2onnx_ext.MultiOutput(models) for a column from each."
        )


def _holds_artifacts(parts: Any) -> bool:
    """Something besides models that predict, such as a scaler, a list of columns or a threshold."""
    return not all(hasattr(each, "predict") for each in (parts.values() if isinstance(parts, dict) else parts))


def _artifacts_advice(parts: Any) -> str:
    items = list(parts.items() if isinstance(parts, dict) else enumerate(parts))
    model = next((key for key, each in items if hasattr(each, "predict")), "model")
    steps = [key for key, each in items if hasattr(each, "transform") and not hasattr(each, "predict")]
    rows = f"artifacts[{steps[0]!r}].transform(rows)" if steps else "rows"
    return (
        f"A {type(parts).__name__} is not one model, and does not say how its parts work together. Write the function "
        f"that scores with them, such as `def score(rows): return artifacts[{model!r}].predict({rows})`. Then export "
        "that, with `to_onnx(score, sample)` or `skl2onnx-ext convert module:score`."
    )
