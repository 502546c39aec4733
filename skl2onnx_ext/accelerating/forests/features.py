"""From the input of a tree operator to the inputs of the library, with the splits changed to match."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...onnx_utils.builder import UNKNOWN_WIDTH, Value
from ...utils.arrays import Array, DType, next_after
from ..editor import Editor
from .calls import ExtraFeatures
from .category_sets import CategorySet, emit_category_sets
from .columns import SETS, SIGNS, Column, ColumnReader, Indicator, Signed, Source, emit_sources
from .ctr import emit_ctr_features
from .operators import Operator
from .trees import Trees

#: Fewer cost less as columns, with which the library also takes a faster algorithm for single rows.
_MIN_INDICATORS_FOR_SETS = 40

Inputs = tuple[Value, Trees, ExtraFeatures | None]


def emit_features(editor: Editor, x: Value, operator: Operator) -> Inputs | None:
    """Another converter's matrix is taken as it is, because its nodes may fail for a row on purpose."""
    trees = operator.trees
    used = np.unique(trees.feature[trees.is_split]).tolist() or [0]
    if x.width != UNKNOWN_WIDTH and used[-1] >= x.width:
        return None
    for rules in (SETS, SIGNS) if editor.file.is_ours and not operator.members else ():
        if not (columns := ColumnReader(editor, rules).columns(x.name)):
            break
        n_indicators = sum(isinstance(columns[i], Indicator) for i in used)
        if rules is SETS and n_indicators < _MIN_INDICATORS_FOR_SETS:
            continue
        if inputs := _emit_inputs(editor, x, operator, {i: columns[i] for i in used}):
            return inputs
    return _emit_inputs(editor, x, operator, {i: Signed(Source(x.name, i)) for i in used})


def _emit_inputs(editor: Editor, x: Value, operator: Operator, columns: Mapping[int, Column]) -> Inputs | None:
    """`columns` has those that the splits read, in ascending order."""
    signed = {i: each for i, each in columns.items() if isinstance(each, Signed)}
    indicators = {i: each for i, each in columns.items() if isinstance(each, Indicator)}
    trees = operator.trees
    column_of_node = np.searchsorted(list(columns), trees.feature) * trees.is_split

    def per_node(values: Mapping[int, object], default: object) -> Array:
        return np.array([values.get(each, default) for each in columns])[column_of_node]

    if not all(each.is_plain for each in signed.values()):
        if_nan = per_node({i: each.if_nan for i, each in signed.items()}, np.nan)
        trees = replace(trees, missing_left=np.where(np.isnan(if_nan), trees.missing_left, if_nan <= trees.threshold))
        trees = trees.from_negated(per_node({i: each.is_negated for i, each in signed.items()}, False))
    trees, sets, set_of_node = _member_sets(x, operator) if operator.members else _indicator_sets(trees, indicators)
    found = emit_category_sets(editor, sets) if sets else None
    if sets and found is None:
        return None
    extra = found[0] if found else None
    matrix, position, extra = _emit_matrix(editor, [each.source for each in signed.values()], x.dtype, extra)
    feature = per_node({i: position[each.source] for i, each in signed.items()}, 0)
    if found is None:
        return matrix, replace(trees, feature=feature), extra
    feature = np.where(set_of_node >= 0, matrix.width + found[1][set_of_node], feature)
    threshold = np.where(set_of_node >= 0, x.dtype.type(0.5), trees.threshold)
    return matrix, replace(trees, feature=feature, threshold=threshold), extra


def _emit_matrix(
    editor: Editor, sources: Sequence[Source], dtype: DType, sets: ExtraFeatures | None
) -> tuple[Value, dict[Source, int], ExtraFeatures | None]:
    """With the feature of each source. A function needs at least one column."""
    if sets and not sources:
        return sets.codes.cast(dtype), {}, sets
    if editor.file.is_ours and not sets and (with_ctrs := emit_ctr_features(editor, sources, dtype)):
        return with_ctrs
    if len({each.tensor for each in sources}) == 1 and (whole := editor.value(sources[0].tensor)) and whole.width > 0:
        return whole.cast(dtype), {each: each.position for each in sources}, sets
    return *emit_sources(editor, sources, dtype), sets


def _indicator_sets(trees: Trees, indicators: Mapping[int, Indicator]) -> tuple[Trees, Sequence[CategorySet], Array]:
    """The trees in which the members of a set go right, the sets, and the set of each node or -1.

    A split that sends both values of an indicator the same way gets an empty set.
    """
    set_of_node = np.full(len(trees.left), -1)
    if not indicators:
        return trees, [], set_of_node
    (nodes,) = np.nonzero(trees.is_split & np.isin(trees.feature, list(indicators)))
    own, columns = np.searchsorted(list(indicators), trees.feature[nodes]), list(indicators.values())
    values = np.array([(each.outside, each.inside) for each in columns])[own].T
    outside_left, inside_left = np.where(np.isnan(values), trees.missing_left[nodes], values <= trees.threshold[nodes])
    keys, set_of_node[nodes] = np.unique(2 * own + (outside_left != inside_left), return_inverse=True)
    is_swapped = np.zeros(len(trees.left), bool)
    is_swapped[nodes] = ~outside_left
    return trees.swapped(is_swapped), [_set_of(columns[key // 2], not key % 2) for key in keys.tolist()], set_of_node


def _set_of(indicator: Indicator, is_empty: bool) -> CategorySet:
    test = indicator.test
    if isinstance(test, tuple):
        low, high = np.array([] if is_empty else [test]).reshape(-1, 2).T
        return CategorySet(indicator.source, low, high)
    codes = np.flatnonzero(test * (not is_empty))
    return CategorySet(indicator.source, codes - 1.0, codes + 0.0, n_codes=len(test))


def _member_sets(x: Value, operator: Operator) -> tuple[Trees, Sequence[CategorySet], Array]:
    """As `_indicator_sets`, for the splits that list their values."""
    trees, numbers, sets = operator.trees, dict[object, int](), list[CategorySet]()
    set_of_node = np.full(len(trees.left), -1)
    for node, values in operator.members.items():
        feature, holds_nan = int(trees.feature[node]), bool(trees.missing_left[node])
        set_of_node[node] = numbers.setdefault((feature, holds_nan, values.tobytes()), len(sets))
        if set_of_node[node] == len(sets):
            below = np.where(values == -np.inf, np.nan, next_after(values, -1))
            sets.append(CategorySet(Source(x.name, feature), below.astype(float), values.astype(float), holds_nan))
    return trees.swapped(set_of_node >= 0), sets, set_of_node
