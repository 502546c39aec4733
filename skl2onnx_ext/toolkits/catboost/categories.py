"""The categories of CatBoost's categorical columns.

The model stores only 32-bit hashes of the category values, and ONNX has no operator for that hash. So the values must
come from the sample or from the `categories` option. They are hashed here, and checked against the stored hashes.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from ...errors import ColumnTypeError
from ...ir.categories import known_values, map_categories
from ...ir.conditions import holds_no_value, input_of, is_infinite, is_whole
from ...ir.expressions.expr import Expr
from ...ir.missing_text import EMPTY_TEXT, resolved
from ...ir.table import Column, Table
from ...utils.arrays import I64, Array
from .json_dump import Json, hashes_of, to_int32

#: Of the hash that combines the elements of a projection; see `ctr.py`.
MULTIPLIER = 0x4906BA494954CB65
_EMPTY_SLOT = 2**64 - 1
#: No 32-bit hash equals it.
_UNSEEN = 2**40
#: Integer categories that the sample lacks are searched for in these ranges, the small one first.
_SEARCHED_INTEGERS = (range(-10, 3000), range(-1000, 100_000))


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The known categories of one column, with their hashes."""

    column: Column
    hashes: dict[Any, int]
    #: The model stores the hash of every category of training, so `hashes` is known to lack none.
    is_complete: bool

    def hashes_column(self) -> Column:
        return map_categories(self.column, self.hashes, self.hashes.values(), _UNSEEN)

    def indicator_column(self, value: int) -> Column:
        """1 where the column's hash is `value`, else 0."""
        categories = [category for category, hash_value in self.hashes.items() if hash_value == to_int32(value)]
        return map_categories(self.column, categories, [1] * len(categories), 0)


def with_resolved_text(dump: Json, table: Table) -> Table:
    """CatBoost takes no missing category. So the empty string and "nan" are missing only if it does not know them."""
    features = dump["features_info"].get("categorical_features") or []
    texts = {each["flat_feature_index"]: each["feature_index"] for each in features}
    if not (texts := {position: index for position, index in texts.items() if table.columns[position].is_text}):
        return table
    stored, hash_of, columns = _stored_hashes(dump)[0], _hashes_of_open_texts(), list(table.columns)
    for position, index in texts.items():
        known = [text for text, value in hash_of.items() if value in stored.get(index, ())]
        columns[position] = resolved(columns[position], [*known, *columns[position].source.observed_categories()])
    return replace(table, columns=columns)


@cache
def _hashes_of_open_texts() -> dict[str, int]:
    return hashes_of(["", "nan"])


def rejected_categories(column: Column) -> Iterator[tuple[Column, Expr, str]]:
    """For `Ensemble.rejected_values`. A category is text or an integer."""
    yield column, holds_no_value(column), "is missing"
    if (x := input_of(column)).dtype.kind == "f" and column.categories is None:
        yield column, ~is_whole(x) | is_infinite(x), "is no whole number"


def vocabularies(dump: Json, table: Table) -> dict[int, Vocabulary]:
    """By CatBoost's index among the categorical columns, for those that the model uses."""
    stored, fully_listed = _stored_hashes(dump)
    columns = {
        feature["feature_index"]: table.columns[feature["flat_feature_index"]]
        for feature in dump["features_info"].get("categorical_features") or []
        if feature["feature_index"] in stored
    }
    texts = {index: _hashed_texts(column, known_values(column)) for index, column in columns.items()}
    hash_of = hashes_of(sorted({text for each in texts.values() for text in each.values()})) if texts else {}
    hashes = {index: {category: hash_of[text] for category, text in each.items()} for index, each in texts.items()}

    def unmatched(index: int) -> set[int]:
        return stored[index] - set(hashes[index].values())

    for integers in _SEARCHED_INTEGERS:
        incomplete = [index for index, column in columns.items() if unmatched(index) and not column.is_text]
        hash_of = hashes_of([str(number) for number in integers]) if incomplete else {}
        for index in incomplete:
            hashes[index] |= {int(text): value for text, value in hash_of.items() if value in stored[index]}
    for index, column in columns.items():
        if unmatched(index):
            raise missing_categories_error([column], f"{len(unmatched(index))} of the {len(stored[index])} categories")
    return {index: Vocabulary(column, hashes[index], index in fully_listed) for index, column in columns.items()}


def missing_categories_error(columns: Sequence[Column], what: str) -> ColumnTypeError:
    names = " or ".join(repr(column.name) for column in columns)
    return ColumnTypeError(
        f"CatBoost stores only hashes of category values, and {what} of column {names} are not known. "
        "Supply the values in one of three ways: pass all training rows as the sample; pass a sample in which the "
        "column has a `category` dtype with every category; or pass "
        f"options={{'categories': {{{columns[0].name!r}: [...]}}}}.",
        columns[0].name,
        needs_text=True,
    )


def parse_ctr_table(table: Json) -> tuple[Array, Array]:
    """The 64-bit keys of a CTR's hash table, and its counts as `[keys, counts per key]`."""
    flat, stride = table["hash_map"], table["hash_stride"]
    if not 1 < stride <= max(len(flat), 2):
        raise ValueError(f"a CTR table has the stride {stride}")
    keys = np.array([int(key) for key in flat[::stride]], np.uint64)
    counts = np.array([flat[i::stride] for i in range(1, stride)], np.float32).T
    return keys[keys != _EMPTY_SLOT].view(I64), counts[keys != _EMPTY_SLOT]


def _hashed_texts(column: Column, categories: Iterable[Any]) -> dict[Any, str]:
    """The text that CatBoost hashes for each category. It accepts no fractional numbers."""
    if column.is_text:
        return {category: "" if category == EMPTY_TEXT else category for category in [*categories, EMPTY_TEXT]}
    return {int(category): str(int(category)) for category in categories if float(category).is_integer()}


def _stored_hashes(dump: Json) -> tuple[dict[int, set[int]], set[int]]:
    """The hashes that the model stores for each column that it uses, and the columns for which it stores them all.

    One-hot splits name their hashes. The table of a CTR on a single column has the keys `MULTIPLIER**2 * hash`, which
    the modular inverse turns back into hashes. That table holds every category, unless `ctr_leaf_count_limit` cut it
    short.
    """
    info = dump["features_info"]
    features = info.get("categorical_features") or []
    stored = {f["feature_index"]: set(map(to_int32, f["values"])) for f in features if f.get("values")}
    fully_listed = set()
    undo_hashing = np.array(pow(MULTIPLIER, -2, 2**64), np.uint64).view(I64)
    for ctr in {ctr["identifier"]: ctr for ctr in info.get("ctrs") or []}.values():
        for element in (e for e in ctr["elements"] if "cat_feature_index" in e):
            column_hashes = stored.setdefault(element["cat_feature_index"], set())
            if "value" in element:
                column_hashes.add(to_int32(element["value"]))
            elif len(ctr["elements"]) == 1:
                column_hashes.update((parse_ctr_table(dump["ctr_data"][ctr["identifier"]])[0] * undo_hashing).tolist())
                fully_listed.add(element["cat_feature_index"])
    settings = dump["model_info"].get("params", {}).get("cat_feature_params", {})
    return stored, fully_listed if settings.get("ctr_leaf_count_limit", 0) == _EMPTY_SLOT else set()
