"""Reads YDF's nodes. It checks every index on the way, because YDF itself would follow a wrong one and crash."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...ir.forest import Forest, Splits, unreadable_model_error
from ...utils.arrays import F32, F64, I64, Array, astype_quiet, next_after, offsets
from ..unknown import unknown_error
from .features import BOOLEAN, CATEGORICAL, DISCRETIZED, NUMERICAL, Feature, Projection

#: YDF builds and frees a tree by recursion.
_MAX_DEPTH = 2000
_KIND_TESTED_BY = {
    **dict.fromkeys(("higher_condition", "oblique_condition"), NUMERICAL),
    **dict.fromkeys(("contains_condition", "contains_bitmap_condition"), CATEGORICAL),
    "discretized_higher_condition": DISCRETIZED,
    "true_value_condition": BOOLEAN,
}

#: From a leaf's message and its depth to the values that it adds.
LeafValues = Callable[[Any, int], Sequence[float]]


@dataclass(frozen=True, eq=False)
class Trees:
    #: Each tree adds to the first outputs.
    forest: Forest
    #: They test the model's features, followed by the projections.
    splits: Splits
    #: Longest first.
    projections: Sequence[Projection]


class _Condition(NamedTuple):
    #: The position of a feature, or a projection.
    tested: int | Projection
    #: Whether YDF has recorded it as true for a missing value.
    is_true_if_missing: bool
    #: It is true from this value on. No value reaches NaN.
    lowest: float = math.nan
    #: Or for these categories.
    codes: Array | None = None
    #: YDF's own threshold on a number, which for bins need not be `lowest`.
    threshold: float | None = None


class _ConditionReader:
    def __init__(self, features: Mapping[int, Feature]) -> None:
        self._features = features
        self._position = {attribute: i for i, attribute in enumerate(features)}

    def read(self, condition: Any) -> _Condition:
        test, if_missing = condition.condition, condition.na_value
        position, feature = self._position_of(condition.attribute), self._features[condition.attribute]
        name = test.WhichOneof("type")
        if name == "na_condition":
            return _Condition(position, True)
        if _KIND_TESTED_BY.get(name) != feature.kind:
            raise unknown_error(f"the condition {name!r} on a {feature.kind} feature", "ydf")
        test = getattr(test, name)
        if name == "higher_condition":
            return _Condition(position, if_missing, test.threshold, threshold=test.threshold)
        if name == "discretized_higher_condition":
            lowest = feature.lowest_in_bins_from(test.threshold)
            return _Condition(position, if_missing, lowest, threshold=float(feature.boundaries[test.threshold - 1]))
        if name == "true_value_condition":
            return _Condition(position, if_missing, 1)
        if name == "oblique_condition":
            positions = [self._position_of(each, NUMERICAL) for each in test.attributes]
            return _Condition(
                tuple(zip(positions, test.weights, strict=True)) or ((position, 0),), False, test.threshold
            )
        is_listed = name == "contains_condition"
        codes = (
            np.unique(np.array(test.elements, I64))
            if is_listed
            else _members(test.elements_bitmap, feature.n_categories)
        )
        if len(codes) and not 0 <= codes[0] <= codes[-1] < feature.n_categories:
            raise unreadable_model_error(f"a split tests a category that column {feature.name!r} does not have")
        return _Condition(position, feature.most_frequent in codes, codes=codes)

    def _position_of(self, attribute: int, kind: str | None = None) -> int:
        if attribute not in self._features or kind not in (None, self._features[attribute].kind):
            raise unreadable_model_error("a split reads a column that is no feature of that kind")
        return self._position[attribute]


def _outcomes_if_missing(
    conditions: Sequence[_Condition], features: Sequence[Feature], uses_quickscorer: bool
) -> Array:
    """`predict` replaces a missing number with the mean, unless that changes the outcome of some condition.

    It does not look for those below an oblique one. Where it keeps NaN, its QuickScorer takes that for the lowest bin.
    """
    outcomes = np.array([each.is_true_if_missing for each in conditions], bool)
    on_numbers = np.flatnonzero([each.threshold is not None for each in conditions])
    position = np.array([each.tested for each in conditions if each.threshold is not None], I64)
    threshold = np.array([each.threshold for each in conditions if each.threshold is not None], F64)
    mean = np.array([each.mean for each in features])[position]
    has_bins = np.array([each.kind == DISCRETIZED for each in features])[position]
    for_mean = astype_quiet(mean, F32) >= threshold
    agrees = np.where(has_bins, mean >= threshold, for_mean) == outcomes[on_numbers]
    if agrees.all() or any(isinstance(each.tested, tuple) for each in conditions):
        outcomes[on_numbers] = for_mean
    elif uses_quickscorer:
        outcomes[on_numbers[has_bins]] = False
    return outcomes


def _splits(
    conditions: Sequence[_Condition], if_missing: Array, tested: Sequence[int | Projection]
) -> tuple[Splits, Array]:
    """Also for each split whether a true condition leads left, as it does for a set and for "at least -inf"."""
    number = {each: i for i, each in enumerate(tested)}
    lowest = np.array([each.lowest for each in conditions], F32)
    sets = {i: each.codes for i, each in enumerate(conditions) if each.codes is not None}
    threshold = np.where(lowest > -np.inf, next_after(lowest, -1), np.inf).astype(F64)
    true_goes_left = lowest == -np.inf
    true_goes_left[list(sets)] = True
    feature = np.array([number[each.tested] for each in conditions], I64)
    return Splits(feature, threshold, if_missing == true_goes_left, sets), true_goes_left


def _members(bitmap: bytes, n_categories: int) -> Array:
    if 8 * len(bitmap) < n_categories:
        raise unreadable_model_error("a split lacks the bits of some categories")
    return np.flatnonzero(np.unpackbits(np.frombuffer(bitmap, np.uint8), count=n_categories, bitorder="little"))


def read_trees(
    nodes: Iterable[Any], features: Mapping[int, Feature], leaf_values: LeafValues, width: int, uses_quickscorer: bool
) -> Trees:
    """The nodes come in pre-order, so the child for a false condition follows its parent.

    After a leaf comes the other child of the last parent that still waits for one, or else the next root.
    """
    reader, sizes, true_child = _ConditionReader(features), list[int](), list[int]()
    conditions, cover, values = [], [], []
    waiting: list[tuple[int, int, float]] = []  # each parent, and the depth and cover of its child
    depth, weight, is_root = 0, 1.0, True
    for node in nodes:
        if is_root:
            sizes.append(0)
        sizes[-1] += 1
        true_child.append(-1)
        cover.append(weight)
        if node.HasField("condition"):
            conditions.append(reader.read(node.condition))
            if (depth := depth + 1) > _MAX_DEPTH:
                raise unreadable_model_error(f"a tree is deeper than {_MAX_DEPTH} levels")
            share = _true_share(node.condition)
            waiting.append((len(cover) - 1, depth, weight * share))
            weight, is_root = weight * (1 - share), False
            continue
        values.append(leaf_values(node, depth))
        if is_root := not waiting:
            depth, weight = 0, 1.0
        else:
            parent, depth, weight = waiting.pop()
            true_child[parent] = sizes[-1]
    if not is_root:
        raise unreadable_model_error("its last tree is incomplete")
    if any(len(each) != width for each in values):
        raise unreadable_model_error("a leaf has the wrong number of values")
    distinct = dict.fromkeys(each.tested for each in conditions)
    projections = sorted((each for each in distinct if isinstance(each, tuple)), key=len, reverse=True)
    if_missing = _outcomes_if_missing(conditions, list(features.values()), uses_quickscorer)
    splits, true_goes_left = _splits(conditions, if_missing, [*range(len(features)), *projections])
    forest = _forest(np.array(sizes, I64), np.array(true_child, I64), np.reshape(values, (-1, width)), np.array(cover))
    return Trees(forest.remap_splits(np.arange(len(splits)), true_goes_left), splits, projections)


def _forest(sizes: Array, true_child: Array, values: Array, cover: Array) -> Forest:
    """With the false children on the left. YDF numbers the leaves of a tree from left to right."""
    position = np.arange(len(true_child)) - np.repeat(offsets(sizes), sizes)
    false_child, n_leaves = np.where(true_child < 0, -1, position + 1), (sizes + 1) // 2
    known = None if np.isnan(cover).any() else cover
    first_output = np.zeros(len(sizes), I64)
    forest = Forest.from_nodes(
        sizes, false_child, true_child, values.astype(F64), first_output, values.shape[1], known, known
    )
    return replace(forest, leaf_id=np.arange(len(values)) - np.repeat(offsets(n_leaves), n_leaves))


def _true_share(condition: Any) -> float:
    """Of the training weight, or NaN if that is not recorded."""
    if total := condition.num_training_examples_with_weight:
        return float(condition.num_pos_training_examples_with_weight / total)
    total = condition.num_training_examples_without_weight
    return float(condition.num_pos_training_examples_without_weight / total) if total else math.nan
