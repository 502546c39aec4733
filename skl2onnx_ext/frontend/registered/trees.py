"""Reads the models that were registered with `register_trees`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import UnsupportedModelError
from ...ir.categories import is_missing, map_categories, read_categories
from ...ir.ensemble import ClassSpec, Ensemble, Link
from ...ir.forest import Forest, Splits
from ...ir.missing_text import MISSING
from ...ir.table import Column, Table
from ...registry.toolkit import ParsedModel, TreeToolkit
from ...utils.arrays import F32, F64, I64, Array, offsets
from .flat_trees import Tree, TreeEnsemble

_LINKS = {"identity": Link.IDENTITY, "exp": Link.EXP, "sigmoid": Link.SIGMOID, "softmax": Link.SOFTMAX}
_CLASSIFIER_LINKS = {"identity": Link.PROBABILITIES, "sigmoid": Link.SIGMOID, "softmax": Link.SOFTMAX}
_BOOLEANS = {"False": 0, "True": 1}


class RegisteredTrees(TreeToolkit):
    model_classes = ()
    validates_input = True

    def __init__(self, read: Callable[[Any], TreeEnsemble]) -> None:
        super().__init__("a registered class", "skl2onnx_ext")
        self._read = read

    def parse(self, model: Any) -> ParsedModel:
        try:
            return _parse(model, self._read(model))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise UnsupportedModelError(
                f"the function that is registered to read its trees fails with {type(error).__name__}: {error}. "
                "docs/extending.md says what that function must return."
            ) from error


def _parse(model: Any, given: TreeEnsemble) -> ParsedModel:
    if not isinstance(given, TreeEnsemble) or not len(given.trees):
        raise TypeError("it must return a TreeEnsemble with at least one tree")
    if np.dtype(given.dtype) not in (F32, F64):
        raise ValueError(f"dtype must be float32 or float64, not {given.dtype!r}")
    forest, splits = _concatenate(given.trees, np.size(given.base_score))
    base_score = np.broadcast_to(np.asarray(given.base_score, F64), forest.n_outputs)
    unbound = Ensemble([], splits, forest, base_score)
    if given.classes is not None:
        link, classes = _link(given.link, _CLASSIFIER_LINKS), np.array(given.classes)
        expected = (1, 2) if link is Link.SIGMOID else (len(classes), len(classes))
        if (forest.n_outputs, len(classes)) != expected:
            raise ValueError(f"link {given.link!r} cannot give {len(classes)} classes from {forest.n_outputs} outputs")
        unbound = replace(unbound, link=link, class_specs=[ClassSpec(classes)])
    elif callable(given.link):
        unbound = replace(unbound, link_function=given.link)
    else:
        unbound = replace(unbound, link=_link(given.link, _LINKS))

    def bind(table: Table) -> Ensemble:
        names = [str(name) for name in getattr(model, "feature_names_in_", ())]
        is_numbered = all(re.fullmatch(rf"\D*0*{i}", name) for i, name in enumerate(names))  # training had no names
        table = replace(table, names_are_arbitrary=table.names_are_arbitrary or is_numbered)
        columns = list(table.aligned_with(model).columns)
        for feature, categories in given.categories.items():
            columns[feature] = _codes(columns[feature], categories)
        for feature in set(splits.feature.tolist()) & set(range(len(columns))):  # the others may hold anything
            columns[feature] = columns[feature].cast(np.dtype(given.dtype)).cast(F64)
        return replace(unbound, columns=columns)

    return ParsedModel(forest, bind)


def _link(name: Any, links: dict[str, Link]) -> Link:
    if name not in links:
        raise ValueError(f"link must be one of {', '.join(map(repr, links))} here, not {name!r}")
    return links[name]


def _concatenate(trees: Sequence[Tree], min_outputs: int) -> tuple[Forest, Splits]:
    sizes = np.array([np.size(tree.left) for tree in trees])

    def joined(name: str, dtype: Any) -> Array:
        arrays = [np.asarray(getattr(tree, name), dtype) for tree in trees]
        if any(array.shape not in ((), (size,)) for array, size in zip(arrays, sizes, strict=True)):
            raise ValueError(f"a tree's `{name}` and `left` differ in length")
        return np.concatenate([np.broadcast_to(array, size) for array, size in zip(arrays, sizes, strict=True)])

    left, output_index = joined("left", I64), np.array([tree.output for tree in trees])
    values = np.concatenate(
        [np.asarray(tree.value, F64).reshape(size, -1) for tree, size in zip(trees, sizes, strict=True)]
    )
    cover = None if any(tree.cover is None for tree in trees) else joined("cover", F64)
    n_outputs, is_inner = max(output_index.max() + values.shape[1], min_outputs), left >= 0
    forest = Forest.from_nodes(
        sizes, left, joined("right", I64), values[~is_inner], output_index, int(n_outputs), cover, cover
    )
    split_id = np.cumsum(is_inner) - 1
    sets = {
        int(split_id[first + node]): np.asarray(members, I64)
        for tree, first in zip(trees, offsets(sizes), strict=True)
        for node, members in tree.left_sets.items()
        if is_inner[first + node]
    }
    feature, threshold, missing_left = joined("feature", I64), joined("threshold", F64), joined("missing_left", bool)
    return forest, Splits(feature[is_inner], threshold[is_inner], missing_left[is_inner], sets)


def _codes(column: Column, categories: Sequence[Any]) -> Column:
    """The position of each value among `categories`, -1 if it is unseen, and NaN if it is missing."""
    if not column.is_text:
        categories = [_as_number(each) for each in categories]
    column, keys = read_categories(column, categories)
    codes: dict[Any, float] = dict.fromkeys(MISSING if column.is_text else [np.nan], np.nan)
    codes |= {key: code for code, key in enumerate(keys) if not is_missing(key)}
    return map_categories(column, codes, codes.values(), -1)


def _as_number(category: Any) -> Any:
    """Some libraries store the categories of a numeric column as text."""
    if not isinstance(category, str) or category in _BOOLEANS:
        return _BOOLEANS.get(category, category)
    try:
        return int(category) if category.lstrip("-").isdecimal() else float(category)
    except ValueError:
        return category
