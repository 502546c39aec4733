"""The levels of CatBoost's categorical columns. The model keeps only their hashes, so the user must show them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import ColumnTypeError
from ...ir.categories import known_values, map_categories
from ...ir.table import Column, Table
from ...utils.arrays import I64, Array
from .json_dump import Json, hashes_of, to_int32

MULTIPLIER = 0x4906BA494954CB65
_EMPTY_SLOT = 2**64 - 1
#: No 32-bit hash equals it.
_UNSEEN = 2**40
#: Integer levels that the sample does not show are looked for in these ranges, the quick one first.
_SEARCHED_INTEGERS = (range(-10, 3000), range(-1000, 100_000))


@dataclass(frozen=True, eq=False)
class Vocabulary:
    column: Column
    hashes: dict[Any, int]
    #: The model lists every level of training, and all of them are here.
    is_proven: bool

    def hashed(self) -> Column:
        return map_categories(self.column, self.hashes, self.hashes.values(), _UNSEEN)

    def equal(self, value: int) -> Column:
        levels = [level for level, hashed in self.hashes.items() if hashed == to_int32(value)]
        return map_categories(self.column, levels, [1] * len(levels), 0)


def vocabularies(dump: Json, table: Table) -> dict[int, Vocabulary]:
    """By CatBoost's index among the categorical columns, for those that the model uses."""
    stored, listed = _stored_hashes(dump)
    columns = {
        feature["feature_index"]: table.columns[feature["flat_feature_index"]]
        for feature in dump["features_info"].get("categorical_features") or []
        if feature["feature_index"] in stored
    }
    texts = {index: _hashed_texts(column, known_values(column)) for index, column in columns.items()}
    known = hashes_of(sorted({text for each in texts.values() for text in each.values()})) if texts else {}
    hashes = {index: {level: known[text] for level, text in each.items()} for index, each in texts.items()}

    def lacking(index: int) -> set[int]:
        return stored[index] - set(hashes[index].values())

    for integers in _SEARCHED_INTEGERS:
        short = [index for index, column in columns.items() if lacking(index) and not column.is_text]
        known = hashes_of([str(number) for number in integers]) if short else {}
        for index in short:
            hashes[index] |= {int(text): hashed for text, hashed in known.items() if hashed in stored[index]}
    for index, column in columns.items():
        if lacking(index):
            raise missing_categories_error([column], f"{len(lacking(index))} of the {len(stored[index])} levels")
    return {index: Vocabulary(column, hashes[index], index in listed) for index, column in columns.items()}


def missing_categories_error(columns: Sequence[Column], what: str) -> ColumnTypeError:
    names = " or ".join(repr(column.name) for column in columns)
    return ColumnTypeError(
        f"CatBoost keeps only the hashes of its levels, and {what} of column {names} are not known. "
        "Give the levels in one of three ways: pass all training rows as the sample; pass a sample in which the "
        "column has a `category` dtype with every level; or pass "
        f"options={{'categories': {{{columns[0].name!r}: [...]}}}}.",
        columns[0].name,
        needs_text=True,
    )


def stored_keys(table: Json) -> tuple[Array, Array]:
    """The keys of a counter's table, and a row of counts for each."""
    flat, stride = table["hash_map"], table["hash_stride"]
    if not 1 < stride <= max(len(flat), 2):
        raise ValueError(f"a counter table has the stride {stride}")
    keys = np.array([int(key) for key in flat[::stride]], np.uint64)
    counts = np.array([flat[i::stride] for i in range(1, stride)], np.float32).T
    return keys[keys != _EMPTY_SLOT].view(I64), counts[keys != _EMPTY_SLOT]


def _hashed_texts(column: Column, levels: Iterable[Any]) -> dict[Any, str]:
    """The text that CatBoost hashes for each level. It takes no fractions."""
    if column.is_text:
        return {level: level for level in [*levels, ""]}
    return {int(level): str(int(level)) for level in levels if float(level).is_integer()}


def _stored_hashes(dump: Json) -> tuple[dict[int, set[int]], set[int]]:
    """The hashes that each used column is known to have had, and the columns for which that is all of them."""
    info = dump["features_info"]
    features = info.get("categorical_features") or []
    stored = {f["feature_index"]: set(map(to_int32, f["values"])) for f in features if f.get("values")}
    listed = set()
    undo_hashing = np.array(pow(MULTIPLIER, -2, 2**64), np.uint64).view(I64)
    for ctr in {ctr["identifier"]: ctr for ctr in info.get("ctrs") or []}.values():
        for element in (e for e in ctr["elements"] if "cat_feature_index" in e):
            own = stored.setdefault(element["cat_feature_index"], set())
            if "value" in element:
                own.add(to_int32(element["value"]))
            elif len(ctr["elements"]) == 1:
                own.update((stored_keys(dump["ctr_data"][ctr["identifier"]])[0] * undo_hashing).tolist())
                listed.add(element["cat_feature_index"])
    settings = dump["model_info"].get("params", {}).get("cat_feature_params", {})
    return stored, listed if settings.get("ctr_leaf_count_limit", 0) == _EMPTY_SLOT else set()
