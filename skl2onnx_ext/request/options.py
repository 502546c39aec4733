"""What the options mean, and which estimator each of them reaches."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import OptionError
from .estimator_tree import holds_trees, is_tree_model, members

PLUGIN_OPTIONS = ("precision", "categories", "trees")
PRECISIONS = ("auto", "float", "double")
TREES_VALUES = ("auto", "operator", "tensor")

#: skl2onnx's options for models that we convert in its place. None allows any value.
OUTPUT_OPTIONS: dict[str, Sequence[Any] | None] = {
    "zipmap": (True, False, "columns"),
    **dict.fromkeys(("nocl", "output_class_labels", "raw_scores"), (True, False)),
    **dict.fromkeys(("decision_leaf", "decision_path", "score_samples"), (True, False)),
    "split": None,
}

Options = dict[str, Any]


@dataclass(eq=False)
class Site:
    """An estimator in its place within the model."""

    model: Any
    path: str
    parent: Site | None
    children: list[Site] = field(default_factory=list)
    #: The options that name this estimator.
    own: Options = field(default_factory=dict)
    #: Those, over the ones that it inherits.
    options: Options = field(default_factory=dict)

    @property
    def label(self) -> str:
        kind = type(self.model).__name__
        return f"step {self.path!r} ({kind})" if self.path else kind

    @property
    def precision(self) -> str:
        return self.options.get("precision", "auto")

    def subtree(self) -> list[Site]:
        sites = [self]
        for site in sites:
            sites += site.children
        return sites


class Policy:
    """`accepted` tells which of skl2onnx's options an estimator takes; None where that is left to skl2onnx."""

    def __init__(
        self, model: Any, options: Mapping[Any, Any] | None, accepted: Callable[[Any], Collection[str] | None]
    ):
        self.root = _sites(model)
        self.sites = self.root.subtree()
        self.tree_models = sum(is_tree_model(site.model) for site in self.sites)
        self._by_id = {id(site.model): site for site in self.sites}
        templates = _templates(model) if options else {}
        # Later entries win, and an id or a name says more than a class.
        for key, value in sorted((options or {}).items(), key=lambda entry: _specificity(entry[0])):
            targets, given = self._resolve(key, value, templates)
            if not targets and any(name in PLUGIN_OPTIONS for name in given):
                raise OptionError(
                    f"the options for {getattr(key, '__name__', key)!r} reach no estimator in this model. "
                    "Give them bare, by class, by the id of a step, or as 'step__name'."
                )
            for site in targets:
                site.own.update({name: _checked(name, setting, site, accepted) for name, setting in given.items()})
        self._inherit()

    def __getitem__(self, model: Any) -> Site:
        return self._by_id[id(model)]

    def adopt(self, model: Any, parent: Site) -> Site:
        """The site of an estimator, also of one that its parent made or hid."""
        if id(model) not in self._by_id:
            self._by_id[id(model)] = Site(model, parent.path, parent, options=parent.options)
        return self[model]

    @property
    def uses_ours(self) -> bool:
        return any(name in site.own for site in self.sites for name in PLUGIN_OPTIONS)

    @property
    def categories(self) -> dict[Any, Sequence[Any]]:
        return {column: levels for site in self.sites for column, levels in site.own.get("categories", {}).items()}

    def _resolve(self, key: Any, value: Any, templates: Mapping[int, str]) -> tuple[list[Site], Mapping[str, Any]]:
        if isinstance(key, str):
            named = self._at(key)
            if named and isinstance(value, Mapping) and key not in PLUGIN_OPTIONS:
                return named, value
            path, _, name = key.rpartition("__")
            if path and not self._at(path):
                paths = ", ".join(dict.fromkeys(repr(site.path) for site in self.sites[1:])) or "none"
                raise OptionError(f"option {key!r} reaches nothing: there is no step {path!r}. The steps are: {paths}.")
            return self._at(path), {name: value}
        if not isinstance(value, Mapping):
            raise OptionError(
                f"the options for {key!r} must be a dict such as {{'precision': 'double'}}, not {value!r}."
            )
        if isinstance(key, type):
            return [site for site in self.sites if isinstance(site.model, key)], value
        if key in self._by_id:
            return [self._by_id[key]], value
        return self._at(templates[key]) if key in templates else [], value

    def _at(self, path: str) -> list[Site]:
        return [site for site in self.sites if site.path == path]

    def _inherit(self) -> None:
        """An estimator with no precision of its own takes the one that all its tree models have."""
        for site in self.sites:
            site.options = {**(site.parent.options if site.parent else {}), **site.own}
        for site in reversed(self.sites):
            deciding = [child for child in site.children if holds_trees(child.model)] or site.children[-1:]
            precisions = {child.precision for child in deciding}
            if len(precisions) == 1 and precisions != {site.precision} and not is_tree_model(site.model):
                _take_precision(site, precisions.pop())


def _take_precision(site: Site, precision: str) -> None:
    site.options["precision"] = precision
    for child in site.children:
        if "precision" not in child.own and not holds_trees(child.model):
            _take_precision(child, precision)


def has_plugin_options(options: Mapping[Any, Any] | None) -> bool:
    def names(key: Any, value: Any) -> Iterable[Any]:
        return [
            *([key.rpartition("__")[2]] if isinstance(key, str) else []),
            *(value if isinstance(value, Mapping) else []),
        ]

    return any(name in PLUGIN_OPTIONS for key, value in (options or {}).items() for name in names(key, value))


def precision_named(value: Any) -> str:
    if isinstance(value, str) and value in PRECISIONS:
        return value
    for precision, dtype in (("float", np.float32), ("double", np.float64)):
        if value is dtype or (isinstance(value, str | np.dtype) and str(value) == dtype.__name__):
            return precision
    raise OptionError(f"precision {value!r} is unknown. Use 'auto', 'float' or 'double'.")


def _specificity(key: Any) -> tuple[int, int]:
    return (0, len(key.__mro__)) if isinstance(key, type) else (1, 0)


def _sites(model: Any) -> Site:
    sites, seen = [Site(model, "", None)], {id(model)}
    for site in sites:
        for name, member in members(site.model):
            if id(member) not in seen:
                seen.add(id(member))
                site.children.append(Site(member, f"{site.path}__{name}" if site.path else name, site))
        sites += site.children
    return sites[0]


def _templates(model: Any) -> dict[int, str]:
    """Meta-estimators fit clones, so the id of the estimator that the user passed in is matched by its place."""
    if is_tree_model(model) or not hasattr(model, "get_params"):
        return {}
    return {id(value): path for path, value in model.get_params(deep=True).items() if hasattr(value, "fit")}


def _checked(name: str, value: Any, site: Site, accepted: Callable[[Any], Collection[str] | None]) -> Any:
    try:
        if name == "precision":
            return precision_named(value)
        if name in PLUGIN_OPTIONS and not holds_trees(site.model):
            raise OptionError(f"option {name!r} reaches no tree model here. Remove it, or give it to a tree model.")
        if name == "categories":
            return _categories(value)
        if name not in PLUGIN_OPTIONS:
            known = [accepted(each.model) for each in site.subtree()]
            if not any(names is None or name in names for names in known):
                choices = sorted({*PLUGIN_OPTIONS, *(each for names in known for each in names or ())})
                raise OptionError(f"option {name!r} reaches nothing that takes it. The options here are {choices}.")
        values = TREES_VALUES if name == "trees" else OUTPUT_OPTIONS.get(name)
        if values is not None and value is not None and value not in values:
            raise OptionError(f"{name}={value!r} is unknown. Use one of {', '.join(map(repr, values))}.")
        return value
    except OptionError as error:
        error.step = site.label
        raise


def _categories(value: Any) -> dict[Any, list[Any]]:
    def is_list(levels: Any) -> bool:
        return isinstance(levels, Iterable) and not isinstance(levels, str | bytes)

    if not isinstance(value, Mapping) or not all(map(is_list, value.values())):
        raise OptionError("option 'categories' must give a list of levels for each column, as in {'city': ['Oslo']}.")
    return {
        column: sorted(levels, key=str) if isinstance(levels, set | frozenset) else list(dict.fromkeys(levels))
        for column, levels in value.items()
    }
