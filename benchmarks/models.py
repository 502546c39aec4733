"""The models that several sections measure. Each is fitted once."""

from functools import cache

import datasets
import numpy as np
import timing
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sizes import size
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBRegressor

from skl2onnx_ext import feeds


def catboost():
    return CatBoostRegressor(iterations=size(1000), depth=6, verbose=0, allow_writing_files=False)


def lightgbm(n_trees=500):
    return LGBMRegressor(n_estimators=size(n_trees), n_jobs=1, verbose=-1)


def xgboost():
    return XGBRegressor(n_estimators=size(500), max_depth=6, learning_rate=0.1, n_jobs=2)


def forest():
    return RandomForestRegressor(size(10), n_jobs=2, random_state=0)


def one_hot_pipeline():
    columns = make_column_transformer(
        (StandardScaler(), datasets.FLIGHT_NUMBERS),
        (OneHotEncoder(handle_unknown="ignore"), [*datasets.FLIGHT_CATEGORICALS, "tailnum"]),
    )
    return make_pipeline(columns, lightgbm(200))


def in_double():
    """Divided by 7, so that a float32 cannot hold the values."""
    X, y, rows = datasets.flights()
    return X.astype(np.float64) / 7, y, rows.astype(np.float64) / 7


BOOSTERS = {
    "CatBoost": (catboost, datasets.flights),
    "LightGBM": (lightgbm, datasets.flights),
    "XGBoost": (xgboost, datasets.flights),
}
PIPELINE = "one-hot pipeline"
MAIN = {**BOOSTERS, PIPELINE: (one_hot_pipeline, datasets.flights_with_text)}
OTHERS = {
    "LightGBM on `diamonds`": (lightgbm, datasets.diamonds),
    "LightGBM on float64": (lightgbm, in_double),
    "XGBoost on `wide`": (xgboost, datasets.wide),
    "random forest": (forest, datasets.flights),
}


@cache
def fitted(name):
    """The model, and the rows to time."""
    make, table = (MAIN | OTHERS)[name]
    X, y, rows = table()
    return make().fit(X, y), rows


@cache
def exported(name, **options):
    model, rows = fitted(name)
    return to_onnx(model, rows[:1], options=options)


def rows_that_differ(model, onx, X, instruction_set=None):
    want = np.reshape(model.predict(X), (len(X), -1))
    got = timing.session(onx, instruction_set).run(None, feeds(onx, X))[0].reshape(want.shape)
    return int((np.abs(got - want) > 1e-5 * np.abs(want).max()).any(axis=1).sum())
