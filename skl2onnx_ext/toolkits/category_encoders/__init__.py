"""category_encoders. All its encoders that map a whole category to numbers are tabulated."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ...errors import UnsupportedModelError
from ...frontend.registered.entries import encoder_entry, formula_entry, refusal_entry
from ...registry.toolkit import Toolkit

#: The code that its ordinal encoder lists for NaN when training had no missing value.
_UNSEEN_NAN_CODE = -2


def categories_of(encoder: Any) -> dict[Any, list[Any]]:
    if callable(encoder.handle_unknown):
        raise UnsupportedModelError(
            "its `handle_unknown` is a function, whose results cannot be listed. Refit it with 'value' or a number."
        )
    if getattr(encoder, "composite_cols", None):
        raise UnsupportedModelError(
            "its `composite_cols` encode several columns together. Join them with `+` in a FunctionTransformer ahead "
            "of the encoder, and refit."
        )
    if not encoder.cols:
        return {}
    mapping = getattr(encoder, "ordinal_encoder", encoder).mapping
    if isinstance(mapping, dict):
        found = {column: list(table.index) for column, table in mapping.items()}
    else:
        found = {each["col"]: _seen_categories(each["mapping"]) for each in mapping}
    for name in ("min_group_lumping_", "_min_group_categories"):
        for column, groups in (getattr(encoder, name, None) or {}).items():
            found[column] = _with_rare_categories(found[column], groups)
    return found


def _seen_categories(codes: Any) -> list[Any]:
    return [category for category, code in codes.items() if not (pd.isna(category) and code == _UNSEEN_NAN_CODE)]


def _with_rare_categories(categories: list[Any], group_of: dict[Any, Any]) -> list[Any]:
    """The mapping lists only the name of a group of rare categories. That name is text, even among numbers."""
    is_text = any(isinstance(each, str) for each in group_of)
    names = {name for category, name in group_of.items() if name != category}
    return list(dict.fromkeys([*(each for each in categories if is_text or each not in names), *group_of]))


def multi_hot(encoder: Any, X: pd.DataFrame) -> Any:
    """A cell lists items between delimiters, so there is no end to the categories. Patterns find the items instead."""
    by_column, columns = {each["col"]: each for each in encoder.mapping}, {}
    for name in X.columns:
        columns.update(_item_indicators(encoder, by_column[name], X[name]) if name in by_column else {name: X[name]})
    result = pd.DataFrame(columns).drop(columns=encoder.invariant_cols if encoder.drop_invariant else [])
    return result if encoder.return_df else result.to_numpy()


def _item_indicators(encoder: Any, fitted: dict[str, Any], cells: pd.Series) -> dict[Any, Any]:
    is_missing, text = cells.isna(), cells.astype(object).fillna("").astype(str).astype(object)
    delimiter = re.escape(encoder.delimiter)
    found = {
        position: text.str.contains(rf"(?:\A|{delimiter})\s*{re.escape(item)}\s*(?:{delimiter}|\Z)")
        for item, position in fitted["item_pos"].items()
    }
    known = rf"\s*(?:{'|'.join(re.escape(item) for item in fitted['item_pos'])})?\s*"
    has_unknown = ~text.str.fullmatch(rf"{known}(?:{delimiter}{known})*")
    found.update({fitted["unknown_pos"]: has_unknown, fitted["missing_pos"]: is_missing})
    if encoder.handle_missing == "value":
        found[fitted["nan_value_pos"]] = is_missing
    columns = {name: found[i].astype(np.int64) for i, name in enumerate(fitted["columns"])}
    for setting, rows in ((encoder.handle_missing, is_missing), (encoder.handle_unknown, has_unknown)):
        if setting == "error" and rows.any():
            raise ValueError("an item is missing or unknown")
        if setting == "return_nan":
            columns = {name: each.mask(rows) for name, each in columns.items()}
    return columns


_ENTRIES = {
    "category_encoders.BaseEncoder": encoder_entry(categories_of),
    "category_encoders.SummaryEncoder": encoder_entry(lambda encoder: categories_of(encoder.encoder_list[0])),
    "category_encoders.MultiHotEncoder": formula_entry(multi_hot),
    "category_encoders.NestedCVWrapper": formula_entry(lambda wrapper, X: wrapper.feature_encoder.transform(X)),
    "category_encoders.PolynomialWrapper": encoder_entry(
        lambda wrapper: categories_of(next(iter(wrapper.feature_encoders.values())))
    ),
    "category_encoders.HashingEncoder": refusal_entry(
        "ONNX has no operator for its hash functions. Use BinaryEncoder, TargetEncoder or scikit-learn's FeatureHasher."
    ),
}
TOOLKIT = Toolkit("category_encoders", "category_encoders", _ENTRIES)
