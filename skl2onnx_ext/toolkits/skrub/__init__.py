"""skrub. A `TableVectorizer` holds several steps for each column, so one formula covers it and all that is in it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ...errors import UnsupportedModelError
from ...frontend.registered.entries import formula_entry, refusal_entry
from ...registry.toolkit import Toolkit

_NO_EXACT_FORM = "ONNX has no exact form for its embedding of text"
_JOINS = "its join is not supported. Join before the pipeline, or `merge` with a fitted table in a step of your own."
_REFUSALS = {
    **dict.fromkeys(
        ("StringEncoder", "GapEncoder", "MinHashEncoder", "SimilarityEncoder", "TextEncoder", "LLMEncoder"),
        f"{_NO_EXACT_FORM}. Use scikit-learn's TargetEncoder or OrdinalEncoder, or a TfidfVectorizer.",
    ),
    **dict.fromkeys(("Joiner", "AggJoiner", "MultiAggJoiner", "AggTarget", "InterpolationJoiner"), _JOINS),
    "SessionEncoder": "it reads other rows, but a file answers each row by itself. Run it before the pipeline.",
}


def _skrub_name(step: Any) -> str | None:
    return type(step).__name__ if type(step).__module__.startswith("skrub.") else None


def apply(step: Any, X: Any) -> Any:
    """What any step gives for a frame or a column. One from another library goes to its own converter."""
    name = _skrub_name(step)
    return _FORMULAS[name](step, X) if name in _FORMULAS else step.transform(X)


def _as_columns(result: Any) -> list[Any]:
    if isinstance(result, pd.DataFrame):
        return [column for _, column in result.items()]
    if isinstance(result, np.ndarray):
        return [result[:, i] for i in range(result.shape[1])]
    return result if isinstance(result, list) else [result]


def _frame(names: list[Any], columns: list[Any], like: Any) -> pd.DataFrame:
    return pd.DataFrame(dict(zip(names, columns, strict=True)), index=like.index)


# Steps on a frame


def in_sequence(step: Any, X: Any) -> pd.DataFrame:
    for _, each in step._pipeline.steps:
        X = apply(each, X)
    return X


def each_column(step: Any, X: pd.DataFrame) -> pd.DataFrame:
    columns = []
    for name, column in X.items():
        inner = step.transformers_.get(name)
        if inner is None or step.keep_original:
            columns.append(column)
        if inner is None:
            continue
        if _skrub_name(inner) in _REFUSALS:
            raise UnsupportedModelError(
                f"column {name!r} goes to {_skrub_name(inner)}, and {_NO_EXACT_FORM}. Refit with scikit-learn's "
                "TargetEncoder or OrdinalEncoder there, as in TableVectorizer(high_cardinality=TargetEncoder()), "
                "or with a higher `cardinality_threshold`."
            )
        takes_column = getattr(inner, "__single_column_transformer__", False)
        columns += _as_columns(apply(inner, column if takes_column else column.to_frame()))
    return _frame(step.all_outputs_, columns, X)


def sub_frame(step: Any, X: pd.DataFrame) -> pd.DataFrame:
    kept = X if step.keep_original else X.drop(columns=step._columns)
    new = _as_columns(apply(step.transformer_, X[step._columns])) if step._columns else []
    return _frame(step.all_outputs_, [*_as_columns(kept), *new], X)


def squash(step: Any, X: Any) -> Any:
    """SquashingScaler. An infinite value gives the limit."""
    x, limit = np.asarray(X), step.max_absolute_value
    x = x if x.dtype.kind == "f" else x.astype(float)
    finite, scaled = np.where(np.isinf(x), np.nan, x), x.copy()
    if step.robust_scaler_ is not None:
        scaled[:, step.robust_cols_] = step.robust_scaler_.transform(finite[:, step.robust_cols_])
    if step.minmax_scaler_ is not None:
        scaler = step.minmax_scaler_
        scaled[:, step.minmax_cols_] = scaler.scale_ * (x[:, step.minmax_cols_] - scaler.median_)
    if step.zero_cols_.any():
        scaled[:, step.zero_cols_] = finite[:, step.zero_cols_] * 0
    return np.where(np.isinf(x), np.sign(x) * limit, scaled / np.sqrt(1 + (scaled / limit) ** 2))


# Steps on one column


def _is_text(column: pd.Series) -> bool:
    return bool(pd.api.types.is_string_dtype(column) and column.dtype.name != "category")


def clean_nulls(step: Any, column: pd.Series) -> pd.Series:
    if not _is_text(column):
        return column
    return column.mask(column.isin(list(step.null_strings_)) | column.str.contains(r"^\s*$", na=False))


def clean_categories(step: Any, column: pd.Series) -> pd.Series:
    if column.dtype.name != "category" or column.dtype.categories is None:
        return column.astype("category")
    return column.cat.rename_categories([str(each) for each in column.cat.categories])


def to_text(step: Any, column: pd.Series) -> pd.Series:
    return column if _is_text(column) else column.astype(str).mask(column.isna())


def to_float(step: Any, column: pd.Series) -> pd.Series:
    if getattr(step, "_needs_str_replace", False):
        if step.parentheses:
            column = column.mask(column.str.fullmatch(r"\(.*\)", na=False), "-" + column.str.slice(1, -1))
        column = column.str.replace(step.thousand, "", regex=False) if step.thousand else column
        column = column.str.replace(step.decimal, ".", regex=False)
    if _is_text(column) and hasattr(column, "to_pandas"):  # polars takes no space round a number
        column = column.mask(column.str.contains(r"^\s|\s$", na=False))
    return (column if pd.api.types.is_numeric_dtype(column) else pd.to_numeric(column, errors="coerce")).astype("f4")


def to_dates(step: Any, column: pd.Series) -> pd.Series:
    """It converts real dates to the time zone of training, and takes those without one to be in UTC."""
    if column.dtype.kind != "M":
        return pd.to_datetime(column, format=step.format_, errors="coerce", utc="%z" in (step.format_ or ""))
    if step.output_time_zone_ in (None, "UTC"):
        column = pd.to_datetime(column, utc=True)
    return column.dt.tz_convert(step.output_time_zone_)


def _date_field(dates: pd.Series, name: str) -> pd.Series:
    if name == "total_seconds":
        in_utc = dates if getattr(dates.dtype, "tz", None) is None else dates.dt.tz_convert(None)
        if hasattr(dates, "to_pandas"):  # with polars it counts whole milliseconds
            return np.floor((in_utc - pd.Timestamp(0)) / pd.Timedelta(milliseconds=1)) / 1000
        return (in_utc - pd.Timestamp(0)) / pd.Timedelta(seconds=1)
    return dates.dt.day_of_week + 1 if name == "weekday" else getattr(dates.dt, name)


def encode_dates(step: Any, dates: pd.Series) -> list[pd.Series]:
    """The plain fields, and then the periodic encodings of the others."""
    plain, periodic = [], []
    for name in step.extracted_features_:
        field, encoder = _date_field(dates, name), step._periodic_encoders.get(name)
        if encoder is None:
            plain.append(field.astype("f4"))
        elif step.periodic_encoding == "circular":
            periodic += [wave(field / encoder.period * 2 * np.pi) for wave in (np.sin, np.cos)]
        else:
            splines = encoder.transformer_.transform(field.fillna(0).to_numpy().reshape(-1, 1))
            periodic += [np.where(dates.isna(), np.nan, each) for each in _as_columns(splines)]
    return [*plain, *periodic]


def encode_categories(step: Any, column: pd.Series) -> list[Any]:
    """CatEncoder."""
    values = column.to_numpy().reshape(-1, 1)
    encoded = (step.one_hot_encoder_.transform(values), step.target_encoder_.transform(values))
    return [each for matrix in encoded for each in _as_columns(matrix)]


_FORMULAS: dict[str | None, Callable[[Any, Any], Any]] = {
    "TableVectorizer": in_sequence,
    "Cleaner": in_sequence,
    "CheckInputDataFrame": lambda step, X: pd.DataFrame(X).set_axis(step.feature_names_out_, axis=1),
    "ApplyToCols": lambda step, X: apply(step._wrapped_transformer, X),
    "ApplyToEachCol": each_column,
    "ApplyToSubFrame": sub_frame,
    "SelectCols": lambda step, X: X[step.columns_],
    "DropCols": lambda step, X: X[step.kept_cols_],
    "DropSimilar": lambda step, X: apply(step._dropper, X),
    "SquashingScaler": squash,
    "PassThrough": lambda step, column: column,
    "Drop": lambda step, column: [],
    "DropUninformative": lambda step, column: [] if step.drop_ else column,
    "CleanNullStrings": clean_nulls,
    "CleanCategories": clean_categories,
    "ToStr": to_text,
    "ToFloat": to_float,
    "ToCategorical": lambda step, column: column.astype("category"),
    "ToDatetime": to_dates,
    "DurationToFloat": lambda step, column: column.dt.total_seconds().astype("f4"),
    "DatetimeEncoder": encode_dates,
    "CatEncoder": encode_categories,
}


def transform(step: Any, X: Any) -> Any:
    """For a step that stands alone. One on a single column also takes a frame of one column."""
    if getattr(step, "__single_column_transformer__", False) and X.ndim == 2:
        X = X.iloc[:, 0]
    result = apply(step, X)
    return _frame(step.all_outputs_, result, X) if isinstance(result, list) else result


_ENTRIES = {
    **{f"skrub.{name}": formula_entry(transform) for name in _FORMULAS},
    **{f"skrub.{name}": refusal_entry(message) for name, message in _REFUSALS.items()},
}
TOOLKIT = Toolkit("skrub", "skrub", _ENTRIES)
