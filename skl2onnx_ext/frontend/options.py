"""The options: which exist, and which estimators each of them applies to."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from ..errors import OptionError
from ..ir.precision import Precision
from ..onnx_utils import skl2onnx_api
from ..onnx_utils.rejections import ON_INVALID
from ..onnx_utils.skl2onnx_api import Request
from ..program.estimator_tree import EstimatorNode, add_descendants
from ..registry.lookup import entry_of, is_classifier_class, is_tree_model, tree_toolkit_of
from ..registry.own_code import is_own_estimator
from ..registry.scoring_function import ScoringFunction
from ..registry.table import registered_base
from ..utils.class_names import isinstance_by_name

PLUGIN_OPTIONS = (
    *("precision", "categories", "trees", "check", "inputs", "offset", "on_invalid"),
    *("contributions", "reasons", "reasons_for"),
)
LAYOUTS = ("columns", "matrix", "flat")
TREES_VALUES = ("auto", "operator", "tensor", "accelerated")

#: skl2onnx's options for the models that we convert in its place, with their allowed values.
CLASSIFIER_OPTIONS: dict[str, Sequence[Any]] = {
    "zipmap": (True, False, "columns"),
    **dict.fromkeys(("nocl", "output_class_labels", "raw_scores"), (True, False)),
}
LEAF_OPTIONS = ("decision_path", "decision_leaf")
_ALLOWED_VALUES = {
    **CLASSIFIER_OPTIONS,
    **dict.fromkeys((*LEAF_OPTIONS, "score_samples", "check", "offset", "contributions"), (True, False)),
    "trees": TREES_VALUES,
    "inputs": LAYOUTS,
    "on_invalid": ON_INVALID,
}


class ResolvedOptions:
    """The estimators of a model, each with the options that apply to it.

    Options come in any of skl2onnx's forms. A key is an option's name, `step__name`, a step's path, a class or an id.
    A subclass overrides its base class, and the other forms override any class. Among equals the later entry wins.
    """

    def __init__(self, request: Request) -> None:
        model, options = request.model, request.options or {}
        self.root = EstimatorNode(model, "", None)
        self._request, self._by_id = request, dict[int, EstimatorNode]()
        self._entries = sorted(options.items(), key=lambda entry: _specificity(entry[0]))
        self._templates = _template_paths(model) if any(isinstance(key, int) for key in options) else {}
        self._add(self.root)
        _propagate_precision_up(self.nodes)

    @property
    def nodes(self) -> list[EstimatorNode]:
        return list(self._by_id.values())

    def find(self, model_id: int) -> EstimatorNode | None:
        return self._by_id.get(model_id)

    def node_of(self, model: Any, parent: EstimatorNode) -> EstimatorNode:
        """An estimator that shows only when its parent is converted gets its options then, and its parent's path."""
        if model is None:
            return parent
        if id(model) not in self._by_id:
            parent.children.append(EstimatorNode(model, parent.path, parent))
            self._add(parent.children[-1])
        return self._by_id[id(model)]

    def is_set(self, name: str) -> bool:
        """Whether the option is true for any tree model."""
        return any(node.options.get(name) for node in self.nodes if is_tree_model(node.model))

    @property
    def categories(self) -> dict[Any, Sequence[Any]]:
        """The `categories` option of all steps together."""
        return {column: each for node in self.nodes for column, each in node.explicit.get("categories", {}).items()}

    def require_used(self) -> None:
        """Refuses an option that no estimator takes. Traced code may still show more estimators, so ask after it."""
        for key, value in self._entries:
            nodes, settings = _targets_of(key, value, self.nodes, self._templates)
            if not nodes and any(name in PLUGIN_OPTIONS for name in settings):
                raise OptionError(
                    f"the options for {getattr(key, '__name__', key)!r} match no estimator in this model. "
                    "Give them globally, by class, by the id of a step, or as 'step__name'."
                )
        for node in self.nodes:
            with node.named_in_errors():
                for name, value in node.explicit.items():
                    _require_taken(name, value, node, self._request)

    def _add(self, top: EstimatorNode) -> None:
        added = add_descendants(top, self._by_id)
        self._by_id.update({id(node.model): node for node in added})
        for key, value in self._entries:
            if top is self.root or not isinstance(key, str):  # a path reaches a later node through its parent
                nodes, settings = _targets_of(key, value, added, self._templates)
                for node in nodes:
                    with node.named_in_errors():
                        node.explicit.update({name: _validated(name, each, node) for name, each in settings.items()})
        for node in added:
            node.options = {**(node.parent.options if node.parent else {}), **node.explicit}


def for_skl2onnx(options: Mapping[Any, Any] | None) -> dict[Any, Any] | None:
    """Unresolved options, without those of the plugin."""
    kept = {
        key: without_plugin_options(value) if isinstance(value, Mapping) else value
        for key, value in (options or {}).items()
        if not isinstance(key, str) or key.rpartition("__")[2] not in PLUGIN_OPTIONS
    }
    return kept or None


def without_plugin_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in PLUGIN_OPTIONS}


def _specificity(key: Any) -> tuple[int, int]:
    return (0, len(key.__mro__)) if isinstance(key, type) else (1, 0)


def _template_paths(model: Any) -> dict[int, str]:
    """By id. A meta-estimator fits clones, so the estimator that the user passed to it is matched by its path."""
    if is_tree_model(model) or not hasattr(model, "get_params"):
        return {}
    return {id(value): path for path, value in model.get_params(deep=True).items() if hasattr(value, "fit")}


def _targets_of(
    key: Any, value: Any, nodes: Sequence[EstimatorNode], templates: Mapping[int, str]
) -> tuple[list[EstimatorNode], Mapping[str, Any]]:
    """The nodes that one entry of the options applies to, and its settings."""

    def at(path: str | None) -> list[EstimatorNode]:
        return [node for node in nodes if node.path == path]

    if isinstance(key, str):
        if at(key) and isinstance(value, Mapping) and key not in PLUGIN_OPTIONS:
            return at(key), value
        path, _, name = key.rpartition("__")
        if not at(path):
            paths = ", ".join(dict.fromkeys(repr(node.path) for node in nodes[1:])) or "none"
            raise OptionError(f"option {key!r} names the step {path!r}, which does not exist. The steps are: {paths}.")
        return at(path), {name: value}
    if not isinstance(value, Mapping):
        raise OptionError(f"the options for {key!r} must be a dict such as {{'precision': 'double'}}, not {value!r}.")
    if isinstance(key, type):
        return [node for node in nodes if isinstance(node.model, key)], value
    return [node for node in nodes if id(node.model) == key] or at(templates.get(key)), value


def _propagate_precision_up(nodes: Sequence[EstimatorNode]) -> None:
    """If all tree models inside an estimator have one precision, the estimator and its other steps get it too.

    So a precision given for the model at the end of a Pipeline also holds for the steps ahead of it, and the outputs.
    """
    for node in reversed(nodes):
        deciding = [child for child in node.children if child.holds_trees] or node.children[-1:]
        precisions = {child.precision for child in deciding}
        if len(precisions) == 1 and precisions != {node.precision} and not is_tree_model(node.model):
            _set_precision(node, precisions.pop())


def _set_precision(node: EstimatorNode, precision: Precision) -> None:
    node.options["precision"] = precision
    for child in node.children:
        if "precision" not in child.explicit and not child.holds_trees:
            _set_precision(child, precision)


def _validated(name: str, value: Any, node: EstimatorNode) -> Any:
    if name == "precision":
        return Precision.parse(value)
    if name == "categories":
        return _validated_categories(value)
    if (
        name == "reasons"
        and value is not None
        and (isinstance(value, bool) or not isinstance(value, Integral) or value < 0)
    ):
        raise OptionError(f"reasons={value!r} is no number of reasons. Give a whole number, such as 3.")
    if name == "reasons_for" and np.ndim(value):
        raise OptionError(f"reasons_for={value!r} must be one class, or 'higher' or 'lower'.")
    if name in ("check", "inputs", "on_invalid") and node.parent is not None:
        raise OptionError(f"option {name!r} applies to the whole model. Give it as options={{{name!r}: {value!r}}}.")
    allowed = _ALLOWED_VALUES.get(name) or (skl2onnx_api.converter_options(node.model) or {}).get(name)
    if isinstance(allowed, Sequence) and value is not None and value not in allowed:
        raise OptionError(f"{name}={value!r} is unknown. Use one of {', '.join(map(repr, allowed))}.")
    return value


def _require_taken(name: str, value: Any, node: EstimatorNode, request: Request) -> None:
    needs_trees = name in ("categories", "trees") or (name == "offset" and value)
    if needs_trees and not node.holds_trees:
        raise OptionError(f"option {name!r} needs a tree model, and there is none here. Remove it, or give it to one.")
    if name not in PLUGIN_OPTIONS:
        known = [_accepted_options(each.model, request) for each in node.subtree()]
        if not any(names is None or name in names for names in known):
            choices = sorted({*PLUGIN_OPTIONS, *(each for names in known for each in names or ())})
            raise OptionError(f"it does not support the option {name!r}. Its options are {choices}.")


def _validated_categories(value: Any) -> dict[Any, list[Any]]:
    def is_list(categories: Any) -> bool:
        return isinstance(categories, Iterable) and not isinstance(categories, str | bytes)

    if not isinstance(value, Mapping) or not all(map(is_list, value.values())):
        raise OptionError(
            "option 'categories' must give a list of categories for each column, as in {'city': ['Oslo']}."
        )
    return {
        column: sorted(each, key=str) if isinstance(each, set | frozenset) else list(dict.fromkeys(each))
        for column, each in value.items()
    }


def _accepted_options(model: Any, request: Request) -> Collection[str] | None:
    """The skl2onnx options that this estimator takes, or None for any."""
    registered, entry = skl2onnx_api.converter_options(model), entry_of(model)
    if registered is None or type(model) in (request.custom_conversion_functions or {}):
        return None
    if isinstance(model, ScoringFunction):  # its outputs are tensors anyway
        return {"zipmap"}
    is_registered = registered_base(type(model)) is not None
    if entry.predict and (is_registered or is_own_estimator(model)):  # only its conversion shows if it is a classifier
        return {*registered, *CLASSIFIER_OPTIONS}
    if entry.predict is None or skl2onnx_api.has_custom_converter(model, request):
        return registered
    return {
        *registered,
        *(["return_std"] if isinstance_by_name(model, "sklearn.ARDRegression") else ()),
        *(CLASSIFIER_OPTIONS if is_classifier_class(type(model)) else ()),
        *(toolkit.extra_options(model) if (toolkit := tree_toolkit_of(model)) else ()),
    }
