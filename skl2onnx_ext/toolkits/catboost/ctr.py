"""CatBoost's CTRs: target statistics that stand in for categorical columns.

A CTR has a projection: a tuple of elements, each a category's hash or a binary condition. CatBoost hashes the tuple to
a 64-bit key, looks up counts from training, and computes `((good + prior) / (total + prior) + shift) * scale`. The
trees split on that value.

None of this arithmetic is left to run time. Only the value's bin among the CTR's thresholds matters, so the bin is
computed here, in float32 as CatBoost does, for every stored key and for an unseen key. What remains is the hash
`h = M * (h + M * element)`, which unrolls to a weighted sum of the elements modulo 2**64, and one integer lookup.
"""

import json
import math
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import chain

import numpy as np

from ...errors import UnsupportedModelError
from ...ir.ctr import CtrTables
from ...ir.forest import unreadable_model_error
from ...ir.table import Column
from ...passes.folding.formulas import with_formula
from ...utils.arrays import F32, F64, I64, U8, Array, group_by, offsets
from ..unknown import require_known, unknown_error
from .categories import MULTIPLIER, Vocabulary, missing_categories_error, parse_ctr_table
from .json_dump import Json

_MAX_TUPLES = 300_000_000
_TUPLES_PER_CHUNK = 2_000_000


#: A numeric column by CatBoost's index, and whether NaN counts as above every threshold.
NumericColumns = Mapping[int, tuple[Column, bool]]


def read_ctrs(dump: Json, vocabularies: Mapping[int, Vocabulary], numeric: NumericColumns) -> CtrTables:
    """Merges the tables of all CTRs. Those with one projection share a key, and keys with equal bins share a row."""
    _refuse_shared_tables(dump["model_info"].get("params", {}).get("cat_feature_params", {}))
    ctrs = dump["features_info"]["ctrs"]
    if not all(ctr["elements"] for ctr in ctrs):
        raise unreadable_model_error("a CTR reads no column")
    if len({json.dumps({**ctr, "borders": None}, sort_keys=True) for ctr in ctrs}) < len(ctrs):
        raise UnsupportedModelError(
            "it has several tables for one CTR, as after sum_models with KeepAllTables, and CatBoost's JSON keeps "
            "only one. Sum the models with another ctr_merge_policy."
        )
    tables = {name: parse_ctr_table(table) for name, table in dump["ctr_data"].items()}
    by_projection = group_by(
        range(len(ctrs)), lambda i: tuple(json.dumps(e, sort_keys=True) for e in ctrs[i]["elements"])
    )
    element_index = {element: i for i, element in enumerate(dict.fromkeys(chain.from_iterable(by_projection)))}
    weights = np.zeros((len(element_index), len(by_projection)), I64)
    projection, bins = np.zeros(len(ctrs), I64), [np.zeros(0, U8)] * len(ctrs)
    all_keys, all_rows = [], []
    for number, (elements, ids) in enumerate(by_projection.items()):
        hash_weights = _hash_weights(len(elements))
        weights[[element_index[element] for element in elements], number] = hash_weights
        keys = np.unique(np.concatenate([tables[ctrs[i]["identifier"]][0] for i in ids]))
        _require_all_categories(keys, ctrs[ids[0]]["elements"], hash_weights, vocabularies)
        distinct, rows = _distinct_rows(np.column_stack([_bins(ctrs[i], keys, tables, dump["ctr_data"]) for i in ids]))
        all_keys.append(keys[rows > 0] + number)  # adding the number keeps equal keys of two projections apart
        all_rows.append(rows[rows > 0])
        for position, i in enumerate(ids):
            projection[i], bins[i] = number, distinct[:, position]
    keys = np.concatenate(all_keys)
    if len(np.unique(keys)) < len(keys):
        raise UnsupportedModelError("two of its CTRs share a 64-bit key. Refit with a different random_seed.")
    columns = [_element(json.loads(element), vocabularies, numeric) for element in element_index]
    starts = offsets([len(each) for each in bins])
    return CtrTables(columns, weights, keys, np.concatenate(all_rows), projection, starts, np.concatenate(bins))


def _hash_weights(n_elements: int) -> Array:
    """Element `i` is multiplied by M once on entry, and once more in its own round and in each later one."""
    return np.array([pow(MULTIPLIER, n_elements + 1 - i, 2**64) for i in range(n_elements)], np.uint64).view(I64)


def _distinct_rows(binned: Array) -> tuple[Array, Array]:
    """The distinct rows, with row 0 (for an unseen key) still first, and the new number of each row after it.

    Subtracting row 0 in wrapping bytes makes it all zeros, which `np.unique` sorts first.
    """
    distinct, rows = np.unique(binned - binned[0], axis=0, return_inverse=True)
    return distinct + binned[0], rows.ravel()[1:]


def _element(element: Json, vocabularies: Mapping[int, Vocabulary], numeric: NumericColumns) -> Column:
    kind = element["combination_element"]
    require_known({kind}, {"cat_feature_value", "cat_feature_exact_value", "float_feature"}, "element", "catboost")
    if kind == "float_feature":
        column, nan_is_above = numeric[element["float_feature_index"]]
        border = element["border"]
        return with_formula(column, lambda x: (~(x <= border) if nan_is_above else x > border).cast(F64))
    vocabulary = vocabularies[element["cat_feature_index"]]
    return vocabulary.hashes_column() if kind == "cat_feature_value" else vocabulary.indicator_column(element["value"])


def _bins(ctr: Json, keys: Array, tables: Mapping[str, tuple[Array, Array]], data: Json) -> Array:
    """How many of the CTR's thresholds lie below its value: first for an unseen key, then for each of `keys`."""
    stored_keys, stored_counts = tables[ctr["identifier"]]
    counts = np.zeros((len(keys) + 1, stored_counts.shape[1]), F32)
    counts[1 + np.searchsorted(keys, stored_keys)] = stored_counts
    kind, border = ctr["ctr_type"], ctr["target_border_idx"]
    if kind in ("Borders", "Buckets"):
        good = counts[:, border + 1 :].sum(axis=1) if kind == "Borders" else counts[:, border]
        total = counts.sum(axis=1)
    elif kind in ("Counter", "FeatureFreq"):
        good, total = counts[:, 0], np.full(len(counts), data[ctr["identifier"]]["counter_denominator"], F32)
    elif kind in ("BinarizedTargetMeanValue", "FloatTargetMeanValue"):
        good, total = counts[:, 0], counts[:, 1]
    else:
        raise unknown_error(f"the CTR type {kind!r}", "catboost")
    prior_good, prior_total, shift, scale = (
        np.float32(ctr[k]) for k in ("prior_numerator", "prior_denomerator", "shift", "scale")
    )
    with np.errstate(all="ignore"):
        value = ((good + prior_good) / (total + prior_total) + shift) * scale
    return np.where(np.isnan(value), 0, np.searchsorted(np.array(ctr["borders"], F32), value)).astype(U8)


def _require_all_categories(
    keys: Array, elements: Sequence[Json], weights: Array, vocabularies: Mapping[int, Vocabulary]
) -> None:
    """Refuses the model if a stored key is the hash of no tuple of known categories: one of them must be lacking.

    This is needed only for a column that the model uses in combinations alone, and so does not list by itself.
    """
    used = [
        vocabularies[e["cat_feature_index"]] if e["combination_element"] == "cat_feature_value" else None
        for e in elements
    ]
    incomplete = [vocabulary.column for vocabulary in used if vocabulary and not vocabulary.is_complete]
    if not incomplete:
        return
    choices = [np.array(list(each.hashes.values()) if each else [0, 1], I64) for each in used]
    terms = sorted((choice * weight for choice, weight in zip(choices, weights, strict=True)), key=len)
    if math.prod(map(len, terms)) > _MAX_TUPLES:
        raise UnsupportedModelError(
            f"column {incomplete[0].name!r} is used only in combinations with too many categories to check that "
            "none is lacking. Refit with a lower max_ctr_complexity and no ctr_leaf_count_limit."
        )
    rest = reduce(lambda a, b: (a[:, None] + b).ravel(), terms[:-1], np.zeros(1, I64))
    for part in np.array_split(terms[-1], 1 + len(rest) * len(terms[-1]) // _TUPLES_PER_CHUNK):
        keys = keys[~np.isin(keys, part[:, None] + rest)]
    if len(keys):
        raise missing_categories_error(incomplete, "some categories")


def _refuse_shared_tables(settings: Json) -> None:
    general = [settings.get("simple_ctrs"), settings.get("combinations_ctrs")]
    for descriptions in filter(None, [*general, *settings.get("per_feature_ctrs", {}).values()]):
        for kind, same_type in group_by(descriptions, lambda description: description["ctr_type"]).items():
            if len({json.dumps(each.get("target_binarization"), sort_keys=True) for each in same_type}) > 1:
                raise UnsupportedModelError(
                    f"it has two {kind} CTRs with different target binarisation, and CatBoost's JSON keeps "
                    "the table of only one. Refit with one TargetBorderCount and TargetBorderType for each type."
                )
