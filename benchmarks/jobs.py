"""Whole jobs as users have them: a model, and a pandas frame of other rows to score."""

import hashlib
import os
import pickle
from importlib import metadata
from pathlib import Path

import datasets
import models
import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from datasets import FITTED_ROWS, FLIGHT_CATEGORICALS, FLIGHT_NUMBERS
from sizes import size
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder

SCORED_ROWS = size(50_000)
CACHE = Path(os.environ.get("BENCHMARK_CACHE") or Path(__file__).with_name(".jobs_cache"))
_PROVIDERS = ("example.com", "example.org", "example.net", "mail.example", "post.example", "work.example")


def flight_features(X):
    when = pd.to_datetime(X["time_hour"])
    return X[["dep_delay", "origin"]].assign(
        weekday=when.dt.dayofweek,
        day_of_year=when.dt.dayofyear,
        minute=X["sched_dep_time"] // 100 * 60 + X["sched_dep_time"] % 100,
        log_distance=np.log(X["distance"]),
        connection=X["carrier"] + " to " + X["dest"],
        series=X["tailnum"].str.upper().str[:2],
    )


def booking_features(X):
    when, address = pd.to_datetime(X["booked"]), X["email"].str.strip().str.lower()
    return X[["dep_delay", "distance"]].assign(
        weekday=when.dt.dayofweek,
        month=when.dt.month,
        hour=when.dt.hour,
        provider=address.str.split("@").str[-1],
        address_length=address.str.len(),
        has_tag=address.str.contains("+", regex=False).astype(int),
    )


def with_bookings(flights):
    """Made-up times to the second and addresses, all distinct. They follow the flight, so that the trees use them."""
    booked = pd.to_datetime(flights["time_hour"]).dt.tz_localize(None)
    booked += pd.to_timedelta(booked.groupby(booked).cumcount() * 37, unit="s")
    provider = np.array(_PROVIDERS)[flights["carrier"].astype("category").cat.codes % len(_PROVIDERS)]
    names = zip(flights["tailnum"], np.where(flights["origin"] == "JFK", "+", "."), provider, strict=True)
    email = [f"{name}{mark}{i}@{domain}" for i, (name, mark, domain) in enumerate(names)]
    return flights[["dep_delay", "distance"]].assign(booked=booked.dt.strftime("%Y-%m-%d %H:%M:%S"), email=email)


def with_features(function, final):
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    columns = make_column_transformer((encoder, make_column_selector(dtype_exclude="number")), remainder="passthrough")
    return make_pipeline(FunctionTransformer(function), columns, final)


def catboost_with_text():
    return CatBoostRegressor(size(500), cat_features=FLIGHT_CATEGORICALS, verbose=0, allow_writing_files=False)


def columns(*names):
    return lambda flights: flights[list(names)]


numbers, mixed = columns(*FLIGHT_NUMBERS), columns(*FLIGHT_NUMBERS, *FLIGHT_CATEGORICALS)
#: What makes the model, and what makes its table from the flights.
JOBS = {
    "LightGBM": (models.lightgbm, numbers),
    "XGBoost": (models.xgboost, numbers),
    "CatBoost": (models.catboost, numbers),
    "LightGBM with categories": (
        models.lightgbm,
        lambda flights: mixed(flights).astype(dict.fromkeys(FLIGHT_CATEGORICALS, "category")),
    ),
    "CatBoost with text": (catboost_with_text, mixed),
    "one-hot pipeline": (models.one_hot_pipeline, columns(*FLIGHT_NUMBERS, *FLIGHT_CATEGORICALS, "tailnum")),
    "feature code": (
        lambda: with_features(flight_features, models.lightgbm(200)),
        columns("time_hour", "sched_dep_time", "dep_delay", "distance", *FLIGHT_CATEGORICALS, "tailnum"),
    ),
    "feature code, all text distinct": (lambda: with_features(booking_features, models.lightgbm(200)), with_bookings),
    "random forest": (lambda: RandomForestRegressor(size(30), max_features="sqrt", random_state=0), numbers),
}


def cached_file(name, suffix):
    """Its name changes with the code, the sizes and the libraries that make the job."""
    libraries = [metadata.version(each) for each in ("scikit-learn", "lightgbm", "catboost", "pandas")]
    sources = [Path(each).read_text(encoding="utf-8") for each in (__file__, models.__file__, datasets.__file__)]
    CACHE.mkdir(exist_ok=True)
    return CACHE / (hashlib.sha256(repr([name, SCORED_ROWS, libraries, sources]).encode()).hexdigest()[:16] + suffix)


def fitted(name):
    """The model, the sample for its export, and the rows to score."""
    if not (path := cached_file(name, ".pickle")).exists():
        make, table_of = JOBS[name]
        flights = datasets.all_flights()[: FITTED_ROWS + SCORED_ROWS]
        flights = flights.astype(dict.fromkeys(flights.select_dtypes(object), str))
        X, model = table_of(flights), make()
        model.fit(X[:FITTED_ROWS], flights["arr_delay"][:FITTED_ROWS])
        # CatBoost keeps only hashes of its categories, so the sample must show them.
        sample = X[: FITTED_ROWS if make is catboost_with_text else 1]
        path.write_bytes(pickle.dumps((model, sample, X[FITTED_ROWS:])))
    return pickle.loads(path.read_bytes())
