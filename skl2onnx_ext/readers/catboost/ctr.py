"""CatBoost's counters (CTRs): statistics of the target, looked up by a hash of one or more columns."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from ...errors import UnsupportedModelError
from ...ir.column_ops import Binarize
from ...ir.ctr import CtrTables
from ...ir.ensemble import require_known, unsupported_error
from ...ir.forest import corrupt_model_error
from ...ir.table import Column
from ...utils.arrays import F32, F64, I64, U8, Array, group_by, offsets
from .categories import MULTIPLIER, Vocabulary, missing_categories_error, stored_keys
from .json_dump import Json

_MAX_TUPLES = 300_000_000
_TUPLES_PER_CHUNK = 2_000_000


def read_ctrs(dump: Json, levels: Mapping[int, Vocabulary], floats: Mapping[int, tuple[Column, bool]]) -> CtrTables:
    _refuse_shared_tables(dump["model_info"].get("params", {}).get("cat_feature_params", {}))
    ctrs = dump["features_info"]["ctrs"]
    if not all(ctr["elements"] for ctr in ctrs):
        raise corrupt_model_error("a counter reads no column")
    tables = {name: stored_keys(table) for name, table in dump["ctr_data"].items()}
    combinations = group_by(
        range(len(ctrs)), lambda i: tuple(json.dumps(e, sort_keys=True) for e in ctrs[i]["elements"])
    )
    elements = {text: i for i, text in enumerate(dict.fromkeys(text for texts in combinations for text in texts))}
    weights = np.zeros((len(elements), len(combinations)), I64)
    combination, bins = np.zeros(len(ctrs), I64), [np.zeros(0, U8)] * len(ctrs)
    all_keys, all_rows = [], []
    for number, (texts, members) in enumerate(combinations.items()):
        # CatBoost's h = M * (h + M * e), unrolled, is a weighted sum of the elements.
        own = np.array([pow(MULTIPLIER, len(texts) + 1 - i, 2**64) for i in range(len(texts))], np.uint64).view(I64)
        weights[[elements[text] for text in texts], number] = own
        keys = np.unique(np.concatenate([tables[ctrs[i]["identifier"]][0] for i in members]))
        _require_all_categories(keys, ctrs[members[0]]["elements"], own, levels)
        binned = np.column_stack([_bins(ctrs[i], keys, tables, dump["ctr_data"]) for i in members])
        distinct, rows = _distinct_rows(binned)
        all_keys.append(keys[rows > 0] + number)
        all_rows.append(rows[rows > 0])
        for position, i in enumerate(members):
            combination[i], bins[i] = number, distinct[:, position]
    keys = np.concatenate(all_keys)
    if len(np.unique(keys)) < len(keys):
        raise UnsupportedModelError("two of its counters share a 64-bit key. Refit with another random_seed.")
    columns = [_element(json.loads(text), levels, floats) for text in elements]
    starts = offsets([len(each) for each in bins])
    return CtrTables(columns, weights, keys, np.concatenate(all_rows), combination, starts, np.concatenate(bins))


def _distinct_rows(binned: Array) -> tuple[Array, Array]:
    """Row 0, which is for an unseen key, stays first. Also gives the new number of each other row."""
    distinct, rows = np.unique(binned - binned[0], axis=0, return_inverse=True)
    return distinct + binned[0], rows.ravel()[1:]


def _element(element: Json, levels: Mapping[int, Vocabulary], floats: Mapping[int, tuple[Column, bool]]) -> Column:
    kind = element["combination_element"]
    require_known({kind}, {"cat_feature_value", "cat_feature_exact_value", "float_feature"}, "element", "catboost")
    if kind == "float_feature":
        column, nan_is_above = floats[element["float_feature_index"]]
        return column.then(Binarize(float(np.float32(element["border"])), nan_is_above), F64)
    vocabulary = levels[element["cat_feature_index"]]
    return vocabulary.hashed() if kind == "cat_feature_value" else vocabulary.equal(element["value"])


def _bins(ctr: Json, keys: Array, tables: Mapping[str, tuple[Array, Array]], data: Json) -> Array:
    """How many of the counter's borders lie below its value: for an unseen key, then for each of `keys`."""
    own_keys, own_counts = tables[ctr["identifier"]]
    counts = np.zeros((len(keys) + 1, own_counts.shape[1]), F32)
    counts[1 + np.searchsorted(keys, own_keys)] = own_counts
    kind, border = ctr["ctr_type"], ctr["target_border_idx"]
    if kind in ("Borders", "Buckets"):
        good = counts[:, border + 1 :].sum(axis=1) if kind == "Borders" else counts[:, border]
        total = counts.sum(axis=1)
    elif kind in ("Counter", "FeatureFreq"):
        good, total = counts[:, 0], np.full(len(counts), data[ctr["identifier"]]["counter_denominator"], F32)
    elif kind in ("BinarizedTargetMeanValue", "FloatTargetMeanValue"):
        good, total = counts[:, 0], counts[:, 1]
    else:
        raise unsupported_error(f"the counter type {kind!r}", "catboost")
    top, bottom, shift, scale = (np.float32(ctr[k]) for k in ("prior_numerator", "prior_denomerator", "shift", "scale"))
    with np.errstate(all="ignore"):
        value = ((good + top) / (total + bottom) + shift) * scale
    return np.where(np.isnan(value), 0, np.searchsorted(np.array(ctr["borders"], F32), value)).astype(U8)


def _require_all_categories(
    keys: Array, elements: Sequence[Json], weights: Array, levels: Mapping[int, Vocabulary]
) -> None:
    """Each stored key must come from some tuple of known levels and bits."""
    used = [
        levels[e["cat_feature_index"]] if e["combination_element"] == "cat_feature_value" else None for e in elements
    ]
    doubted = [vocabulary.column for vocabulary in used if vocabulary and not vocabulary.is_proven]
    if not doubted:
        return
    choices = [np.array(list(each.hashes.values()) if each else [0, 1], I64) for each in used]
    terms = sorted((choice * weight for choice, weight in zip(choices, weights, strict=True)), key=len)
    if math.prod(map(len, terms)) > _MAX_TUPLES:
        raise UnsupportedModelError(
            f"column {doubted[0].name!r} is used only in combinations with too many levels to check that none "
            "is lacking. Refit with a lower max_ctr_complexity and no ctr_leaf_count_limit."
        )
    rest = reduce(lambda a, b: (a[:, None] + b).ravel(), terms[:-1], np.zeros(1, I64))
    for part in np.array_split(terms[-1], 1 + len(rest) * len(terms[-1]) // _TUPLES_PER_CHUNK):
        keys = keys[~np.isin(keys, part[:, None] + rest)]
    if len(keys):
        raise missing_categories_error(doubted, "some levels")


def _refuse_shared_tables(settings: Json) -> None:
    lists = [
        settings.get("simple_ctrs"),
        settings.get("combinations_ctrs"),
        *settings.get("per_feature_ctrs", {}).values(),
    ]
    for descriptions in filter(None, lists):
        for kind, alike in group_by(descriptions, lambda description: description["ctr_type"]).items():
            if len({json.dumps(each.get("target_binarization"), sort_keys=True) for each in alike}) > 1:
                raise UnsupportedModelError(
                    f"it has two {kind} counters with different target binarisation, and CatBoost's JSON keeps "
                    "the table of only one. Refit with one TargetBorderCount and TargetBorderType for each type."
                )
