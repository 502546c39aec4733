"""feature-engine. Encoders are tabulated, and every other step is a formula on its fitted attributes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ...errors import UnsupportedModelError
from ...frontend.registered.entries import encoder_entry, formula_entry, refusal_entry
from ...registry.toolkit import Toolkit
from ..formulas import day_numbers

Formula = Callable[[Any, pd.DataFrame], pd.DataFrame]


def _with_columns(X: pd.DataFrame, columns: Mapping[Any, Any]) -> pd.DataFrame:
    """As `assign`, for labels of any type."""
    X = X.copy()
    for name, values in columns.items():
        X[name] = values
    return X


def _for_each_variable(function: Callable[[Any, Any, pd.Series], Any]) -> Formula:
    """`function` takes the step, the name of a column and its values, and returns the new values."""
    return lambda step, X: _with_columns(X, {name: function(step, name, X[name]) for name in step.variables_})


def _with_features(step: Any, X: pd.DataFrame, features: list[Any], originals: list[Any]) -> pd.DataFrame:
    """Appends `features` under the step's own names for them."""
    X = _with_columns(X, dict(zip(step._get_new_features_name(), features, strict=True)))
    return X.drop(columns=list(dict.fromkeys(originals))) if step.drop_original else X


# Missing values and categories


def _with_category(values: pd.Series, category: Any) -> pd.Series:
    is_new = values.dtype.name == "category" and category not in values.cat.categories
    return values.cat.add_categories([category]) if is_new else values


def impute(step: Any, name: Any, values: pd.Series) -> pd.Series:
    fill = step.imputer_dict_[name]
    filled = _with_category(values, fill).fillna(fill)
    return filled.astype(object) if getattr(step, "return_object", False) else filled


def indicate_missing(step: Any, X: pd.DataFrame) -> pd.DataFrame:
    return _with_columns(X, {f"{name}_na": X[name].isna().astype(np.int8) for name in step.variables_})


def group_rare(step: Any, name: Any, values: pd.Series) -> pd.Series:
    frequent, rare = list(step.encoder_dict_[name]), step.replace_with
    is_kept = values.isin(frequent) | values.isna()
    has_numbers = not all(isinstance(each, str) or pd.isna(each) for each in frequent)
    if isinstance(rare, str) and has_numbers and values.dtype.name != "category":  # in a file, such a mix is text
        return values.map({each: str(each) for each in frequent}).where(is_kept, rare)
    return _with_category(values, rare).where(is_kept, rare)


# Bins and outliers


def _bins(values: pd.Series, edges: list[float], precision: int | None, as_text: bool) -> pd.Series:
    if as_text:
        return pd.cut(values, edges, precision=precision, include_lowest=True).astype(str)
    return pd.cut(values, edges, labels=False, include_lowest=True)


def discretize(step: Any, name: Any, values: pd.Series) -> pd.Series:
    edges = step.binner_dict_[name]
    bins = _bins(values, edges, step.precision, step.return_boundaries)
    if step.return_boundaries or not step.return_object:
        return bins
    can_be_outside = edges[0] > -np.inf or edges[-1] < np.inf
    return bins.astype(float if can_be_outside else np.int64).astype(object)


def _tree_response(step: Any, tree: Any, X: pd.DataFrame, is_probability: bool) -> Any:
    response = tree.predict_proba(X)[:, 1] if is_probability else tree.predict(X)
    return response if step.precision is None else np.round(response, step.precision)


def discretize_by_tree(step: Any, name: Any, values: pd.Series) -> Any:
    if step.bin_output == "prediction":
        return _tree_response(step, step.binner_dict_[name], values.to_frame(), not step.regression)
    return _bins(values, step.binner_dict_[name], step.precision, step.bin_output == "boundaries")


def cap(step: Any, X: pd.DataFrame) -> pd.DataFrame:
    low, high = step.left_tail_caps_, step.right_tail_caps_
    capped = _with_columns(X, {name: X[name].clip(upper=bound) for name, bound in high.items()})
    capped = _with_columns(capped, {name: capped[name].clip(lower=bound) for name, bound in low.items()})
    for name in step.variables_ if getattr(step, "add_indicators", False) else ():
        if name in low:
            capped[f"{name}_left"] = (X[name] < low[name]).astype(float)
        if name in high:
            capped[f"{name}_right"] = (X[name] > high[name]).astype(float)
    return capped


# Functions of one column


def log(step: Any, name: Any, values: pd.Series) -> pd.Series:
    shift = getattr(step, "C_", 0)
    shifted = values.astype(float) + (shift[name] if isinstance(shift, dict) else shift)
    if (shifted <= 0).any():
        raise ValueError("a logarithm needs a positive value")
    return np.log(shifted) if step.base == "e" else np.log10(shifted)


def arcsin(step: Any, name: Any, values: pd.Series) -> pd.Series:
    if ((values < 0) | (values > 1)).any():
        raise ValueError("an arcsine needs a value from 0 to 1")
    return np.arcsin(np.sqrt(values))


_FUNCTIONS: dict[str, Callable[[Any, Any, pd.Series], Any]] = {
    "BaseImputer": impute,
    "RareLabelEncoder": group_rare,
    "MatchCategories": lambda step, name, x: pd.Categorical(x, categories=step.category_dict_[name]),
    "BaseDiscretiser": discretize,
    "DecisionTreeDiscretiser": discretize_by_tree,
    "LogTransformer": log,
    "LogCpTransformer": log,
    "ArcsinTransformer": arcsin,
    "ArcSinhTransformer": lambda step, name, x: np.arcsinh((x.astype(float) - step.loc) / step.scale),
    "BoxCoxTransformer": lambda step, name, x: stats.boxcox(x, step.lambda_dict_[name]),
    "YeoJohnsonTransformer": lambda step, name, x: stats.yeojohnson(x, step.lambda_dict_[name]),
    "PowerTransformer": lambda step, name, x: np.power(x.astype(float), step.exp),
    "ReciprocalTransformer": lambda step, name, x: 1 / x.astype(float),
}


def normalize(step: Any, X: pd.DataFrame) -> pd.DataFrame:
    scaled = (X[step.variables_] - pd.Series(step.mean_)) / pd.Series(step.range_)
    return _with_columns(X, dict(scaled.items()))


# New features


def cyclical_features(step: Any, X: pd.DataFrame) -> pd.DataFrame:
    angles = [X[name] * (2 * np.pi / step.max_values_[name]) for name in step.variables_]
    return _with_features(step, X, [wave(angle) for angle in angles for wave in (np.sin, np.cos)], step.variables_)


def math_features(step: Any, X: pd.DataFrame) -> pd.DataFrame:
    functions = step.func if isinstance(step.func, list) else [step.func]
    return _with_features(step, X, [X[step.variables].agg(each, axis=1) for each in functions], step.variables)


def relative_features(step: Any, X: pd.DataFrame) -> pd.DataFrame:
    def related(method: str, values: pd.Series, reference: pd.Series) -> pd.Series:
        if method not in ("div", "truediv", "floordiv", "mod") or step.fill_value is None:
            return getattr(values, method)(reference)
        return getattr(values, method)(reference.mask(reference == 0, 1)).mask(reference == 0, step.fill_value)

    features = [related(method, X[a], X[b]) for method in step.func for b in step.reference for a in step.variables]
    return _with_features(step, X, features, [*step.variables, *step.reference])


def tree_features(step: Any, X: pd.DataFrame) -> pd.DataFrame:
    features = []
    for names, tree in zip(step.input_features_, step.estimators_, strict=True):
        columns = X[[names] if isinstance(names, str) else list(names)]
        is_label = not step.regression and step._is_binary != "binary"
        features.append(tree.predict(columns) if is_label else _tree_response(step, tree, columns, not step.regression))
    return _with_features(step, X, features, step.variables_)


_EARTH_RADIUS = {"km": 6371.0, "miles": 3958.8, "meters": 6371000.0, "feet": 20902231.0}
_KM_PER_DEGREE = 111.0


def geo_distance(step: Any, X: pd.DataFrame) -> pd.DataFrame:
    lat1, lon1, lat2, lon2 = (X[name] for name in (step.lat1, step.lon1, step.lat2, step.lon2))
    radius = _EARTH_RADIUS[step.output_unit]
    if step.method == "haversine":
        lat1, lon1, lat2, lon2 = (np.radians(each) for each in (lat1, lon1, lat2, lon2))
        chord = np.sin((lat2 - lat1) / 2) ** 2 + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
        distance = radius * (2 * np.arcsin(np.sqrt(chord)))
    else:
        north, east = abs(lat2 - lat1), abs(lon2 - lon1)
        straight = np.sqrt((north * _KM_PER_DEGREE) ** 2 + (east * _KM_PER_DEGREE) ** 2)
        km = straight if step.method == "euclidean" else (north + east) * _KM_PER_DEGREE
        distance = km * (radius / _EARTH_RADIUS["km"])
    X = _with_columns(X, {step.output_col: distance})
    return X.drop(columns=step.variables_) if step.drop_original else X


def wrapped(step: Any, X: pd.DataFrame) -> pd.DataFrame:
    """SklearnTransformerWrapper: a selector drops columns, an expansion appends them, and the others replace them."""
    if hasattr(step, "features_to_drop_"):
        return X.drop(columns=step.features_to_drop_)
    names, result = step.variables_, np.asarray(step.transformer_.transform(X[step.variables_]))
    if type(step.transformer_).__name__ in ("OneHotEncoder", "PolynomialFeatures"):
        X, names = X.drop(columns=names), step.transformer_.get_feature_names_out(names)
    return _with_columns(X, {name: result[:, i] for i, name in enumerate(names)})


# Dates

_DATE_FIELDS: dict[str, Callable[[Any], Any]] = {
    "semester": lambda date: (date.month + 5) // 6,
    "week": lambda date: date.isocalendar().week,
    "day_of_month": lambda date: date.day,
    "weekend": lambda date: date.dayofweek > 4,
    "leap_year": lambda date: date.is_leap_year,
}


def _dates(step: Any, values: pd.Series) -> pd.Series:
    settings = {name: value for name in ("dayfirst", "yearfirst", "utc", "format") if (value := getattr(step, name, 0))}
    return pd.to_datetime(values, **settings)


def _date_field(dates: pd.Series, name: str) -> pd.Series:
    if name in _DATE_FIELDS:
        field = _DATE_FIELDS[name](dates.dt)
    else:
        field = getattr(dates.dt, f"is_{name}" if name.endswith(("_start", "_end")) else name)
    if name in ("semester", "weekend"):  # its own comparison gives a missing date the higher value
        field = field.astype(float).mask(dates.isna(), 2 if name == "semester" else 1)
    return field.astype(np.int64) if field.dtype.kind == "b" or name in ("semester", "weekend", "week") else field


def date_features(step: Any, X: pd.DataFrame) -> pd.DataFrame:
    if step.variables == "index":
        raise UnsupportedModelError("it reads the index, which a file does not get. Refit with the dates as a column.")
    columns = [_dates(step, X[name]) for name in step.variables_]
    fields = [_date_field(dates, name) for dates in columns for name in step.features_to_extract_]
    return _with_features(step, X, fields, step.variables_)


def date_ordinals(step: Any, X: pd.DataFrame) -> pd.DataFrame:
    first = 0 if step.start_date_ordinal_ is None else step.start_date_ordinal_ - 1
    ordinals = [day_numbers(pd.to_datetime(X[name])) - first for name in step.variables_]
    return _with_features(step, X, ordinals, step.variables_)


def date_differences(step: Any, X: pd.DataFrame) -> pd.DataFrame:
    unit = pd.Timedelta(np.timedelta64(1, step.output_unit).astype("timedelta64[ns]"))
    spans = [(_dates(step, X[a]) - _dates(step, X[b])) / unit for b in step.reference_ for a in step.variables_]
    return _with_features(step, X, spans, [*step.variables_, *step.reference_])


_FORMULAS: dict[str, Formula] = {
    **{name: _for_each_variable(function) for name, function in _FUNCTIONS.items()},
    "AddMissingIndicator": indicate_missing,
    "MatchVariables": lambda step, X: X.astype(dict(step.dtype_dict_)) if step.match_dtypes else X,
    "BaseOutlier": cap,
    "MeanNormalizationScaler": normalize,
    "CyclicalFeatures": cyclical_features,
    "MathFeatures": math_features,
    "RelativeFeatures": relative_features,
    "DecisionTreeFeatures": tree_features,
    "GeoDistanceFeatures": geo_distance,
    "SklearnTransformerWrapper": wrapped,
    "DatetimeFeatures": date_features,
    "DatetimeOrdinal": date_ordinals,
    "DatetimeSubtraction": date_differences,
    "BaseSelector": lambda step, X: X.drop(columns=step.features_to_drop_),
}
_DROPS_ROWS = "it drops rows, but a file answers for every row. Filter the training data before the pipeline, or use "
_REFUSALS = {
    "DropMissingData": f"{_DROPS_ROWS}an imputer.",
    "OutlierTrimmer": f"{_DROPS_ROWS}Winsorizer.",
    "RandomSampleImputer": "it draws random values. Use MeanMedianImputer or CategoricalImputer.",
    "StringSimilarityEncoder": "ONNX has no operator for the similarity of texts. Use OneHotEncoder or MeanEncoder.",
    "TextFeatures": "ONNX has no operators for some of its features. Compute those that you need with `.str` methods "
    "in a FunctionTransformer.",
    "BaseForecastTransformer": "it reads other rows, but a file answers each row by itself. "
    "Compute its columns before the pipeline.",
}


_ENTRIES = {
    "feature_engine.CategoricalMethodsMixin": encoder_entry(lambda step: step.encoder_dict_),
    **{f"feature_engine.{name}": formula_entry(formula) for name, formula in _FORMULAS.items()},
    **{f"feature_engine.{name}": refusal_entry(message) for name, message in _REFUSALS.items()},
}
TOOLKIT = Toolkit("feature-engine", "feature_engine", _ENTRIES)
