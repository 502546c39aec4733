"""Pipelines with feature code of their own, as a file and as Python's `predict`."""

import datasets
import numpy as np
import pandas as pd
from against_python import compare_with_python
from models import lightgbm
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

COLUMNS = ["carrier", "origin", "dest", "tailnum", "sched_dep_time", "dep_delay", "distance", "time_hour"]


class Routes(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        self.delay_ = y.groupby(X["origin"] + ">" + X["dest"]).mean()
        return self

    def transform(self, X):
        X = X.copy()
        X["route_delay"] = (X["origin"] + ">" + X["dest"]).map(self.delay_).fillna(0)
        X["minute"] = X["sched_dep_time"] // 100 * 60 + X["sched_dep_time"] % 100
        X["delay_per_mile"] = X["dep_delay"].clip(lower=0) / X["distance"]
        X["log_distance"] = np.log1p(X["distance"])
        X["haul"] = pd.cut(X["distance"], [0, 500, 1500, np.inf], labels=["short", "medium", "long"])
        return X.drop(columns=["dest", "tailnum", "time_hour", "distance"])


def dates(X):
    when = pd.to_datetime(X["time_hour"])
    turn = 2 * np.pi * when.dt.dayofyear / 365
    new = {"weekday": when.dt.dayofweek, "hour": when.dt.hour, "sin": np.sin(turn), "cos": np.cos(turn)}
    return X[["dep_delay", "distance", "carrier"]].assign(**new)


def text(X):
    new = {
        "carrier": X["carrier"].str.strip().str.lower(),
        "series": X["tailnum"].str[:2],
        "is_american": X["tailnum"].str.endswith("AA").astype(int),
        "length": X["tailnum"].str.len(),
    }
    return X[["dep_delay", "distance"]].assign(**new)


def extracted(X):
    return X[["dep_delay", "carrier"]].assign(number=X["tailnum"].str.extract(r"(\d+)", expand=False).astype(float))


def measure():
    flights = datasets.all_flights()
    X, y, rows = datasets.split(flights[COLUMNS], flights["arr_delay"])
    steps = {
        "arithmetic, bins and a fitted lookup": Routes(),
        "dates as ISO text": FunctionTransformer(dates),
        "text methods": FunctionTransformer(text),
        "a number extracted from text": FunctionTransformer(extracted),
    }
    return {name: compare_with_python(_pipeline(step).fit(X, y), rows) for name, step in steps.items()}


def _pipeline(step):
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")), remainder="passthrough"
    )
    return make_pipeline(step, encoder, lightgbm(200))
