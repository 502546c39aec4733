"""Splits on sets of values, as the library takes them: an integer code for each source, and a table of members."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...onnx_utils.builder import Value
from ...utils.arrays import F32, F64, I32, Array, group_by, offsets
from ..editor import Editor, attributes_of
from .calls import ExtraFeatures, emit_forest
from .columns import Source, emit_sources
from .trees import search_trees

_MAX_SETS_PER_GROUP = 64
#: The library refuses a larger table.
_MAX_TABLE_ROWS, _MAX_TABLE_SIZE = 2**24, 2**28


@dataclass(frozen=True, eq=False)
class CategorySet:
    """The values with `low < x <= high` for one of the pairs. A `low` of NaN is no limit."""

    source: Source
    low: Array
    high: Array
    holds_nan: bool = False
    #: Given if the source is known to be a whole number from 0 up to below this.
    n_codes: int | None = None


def emit_category_sets(editor: Editor, sets: Sequence[CategorySet]) -> tuple[ExtraFeatures, Array] | None:
    """With the position of each set among the extra features. None if the table would be too large or empty.

    A source's code is the number of its cuts below its value. The last cut is infinity, which only NaN exceeds.
    """
    by_source = group_by(range(len(sets)), lambda i: sets[i].source)
    counts = {source: _code_count(editor, [sets[i] for i in own]) for source, own in by_source.items()}
    cuts = {
        source: np.arange(count - 1.0) if count else _cuts([sets[i] for i in by_source[source]])
        for source, count in counts.items()
    }
    mean = -(-len(sets) // len(by_source))
    width = mean if len(by_source) == 1 else min(mean, _MAX_SETS_PER_GROUP)  # padding at most doubles the sets
    groups = [own[first : first + width] for own in by_source.values() for first in range(0, len(own), width)]
    heights = [len(cuts[sets[group[0]].source]) + 1 for group in groups]
    if sum(heights) > _MAX_TABLE_ROWS or sum(heights) * width > _MAX_TABLE_SIZE:
        return None
    positions, ones = np.empty(len(sets), int), []
    for number, (group, first_row) in enumerate(zip(groups, offsets(heights).tolist(), strict=True)):
        positions[group] = number * width + np.arange(len(group))
        for j, each in enumerate(sets[i] for i in group):
            ones.append((first_row + _members(each, cuts[each.source], bool(counts[each.source]))) * width + j)
    if not sum(map(len, ones)):
        return None
    searched = {source: own for source, own in cuts.items() if not counts[source]}
    codes, column = _emit_codes(editor, [source for source in cuts if counts[source]], searched)
    attributes: dict[str, Any] = {
        "n_code_columns": codes.width,
        "set_table_shape": np.array([sum(heights), width]),
        "set_table_steps": np.diff(np.sort(np.concatenate(ones)), prepend=-1),
        "set_group_columns": np.array([column[sets[group[0]].source] for group in groups]),
        "set_group_rows": offsets(heights),
    }
    return ExtraFeatures("Categorical", codes, attributes, len(groups) * width), positions


def _code_count(editor: Editor, sets: Sequence[CategorySet]) -> int | None:
    """If their source can serve as the code."""
    if known := [each.n_codes for each in sets if each.n_codes]:
        return max(known)
    name = sets[0].source.tensor
    encoder = editor.match(name, "LabelEncoder") or editor.match(name, "Slice", "LabelEncoder")
    attributes = attributes_of(encoder[-1]) if encoder else {}
    if not {"values_int64s", "default_int64"} <= attributes.keys():
        return None
    codes = [*attributes["values_int64s"].ints, attributes["default_int64"].i]
    return max(codes) + 1 if min(codes) >= 0 and max(codes) < 2 * len(codes) else None


def _cuts(sets: Sequence[CategorySet]) -> Array:
    ends = np.concatenate([[np.inf], *(each.low for each in sets), *(each.high for each in sets)])
    return np.unique(ends[~np.isnan(ends)])


def _members(each: CategorySet, cuts: Array, is_code: bool) -> Array:
    """The codes in the set, in ascending order. The ranges do not overlap."""
    largest = np.append(cuts, len(cuts)) if is_code else cuts  # of the values with each code
    first = np.where(np.isnan(each.low), 0, np.searchsorted(largest, each.low, "right"))
    lengths = (np.searchsorted(largest, each.high, "right") - first).clip(0)
    members = np.repeat(first - offsets(lengths), lengths) + np.arange(lengths.sum())
    return np.append(members, len(cuts)) if each.holds_nan and not is_code else members


def _emit_codes(editor: Editor, given: Sequence[Source], cuts: dict[Source, Array]) -> tuple[Value, dict[Source, int]]:
    parts, column = [], dict[Source, int]()
    if given:
        codes, column = emit_sources(editor, given, I32)
        parts.append(codes)
    if cuts:
        dtype = F32 if all(editor.file.types[each.tensor].dtype == F32 for each in cuts) else F64
        x, position = emit_sources(editor, list(cuts), dtype)
        bins = emit_forest(editor, x, search_trees([cuts[each] for each in position], dtype), F32)
        assert bins is not None
        parts.append(bins.cast(I32))
        column |= {source: len(given) + i for source, i in position.items()}
    return editor.graph.concat(parts), column
