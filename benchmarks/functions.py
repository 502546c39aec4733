"""Scoring functions as a web service has them, against a predictor on their files. Each call gets one record."""

import time

import datasets
import numpy as np
import pandas as pd
import timing
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sizes import size
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

from skl2onnx_ext import load

NUMBERS = ["month", "day", "sched_dep_time", "sched_arr_time", "dep_delay", "distance"]
TEXTS = datasets.FLIGHT_CATEGORICALS
N_RECORDS = size(100)


def with_pandas(X, y):
    carrier_rates = y.groupby(X["carrier"]).mean().to_dict()

    def add_features(frame):
        frame = frame.copy()
        frame["minute"] = frame["sched_dep_time"] // 100 * 60 + frame["sched_dep_time"] % 100
        frame["log_distance"] = np.log1p(frame["distance"])
        frame["delay_per_mile"] = frame["dep_delay"].clip(lower=0) / frame["distance"]
        frame["carrier_rate"] = frame["carrier"].map(carrier_rates).fillna(0.2)
        frame["is_newark"] = (frame["origin"] == "EWR").astype(int)
        return frame.drop(columns=TEXTS)

    scaler = StandardScaler().fit(add_features(X))
    model = XGBClassifier(n_estimators=size(300), max_depth=6, n_jobs=1).fit(scaler.transform(add_features(X)), y)

    def score(flight):
        p = float(model.predict_proba(scaler.transform(add_features(pd.DataFrame([flight]))))[0, 1])
        return {"probability": p, "decision": "rebook" if p > 0.37 else "keep"}

    return score, lambda flight: flight


def with_branches(X, y):
    def features(month, day, sched_dep_time, sched_arr_time, dep_delay, distance, carrier, origin, dest):
        if month in (12, 1, 2):
            season = 0
        elif month in (6, 7, 8):
            season = 2
        else:
            season = 1
        if sched_dep_time < 900:
            period = 0
        elif sched_dep_time < 1500:
            period = 1
        elif sched_dep_time < 2000:
            period = 2
        else:
            period = 3
        if origin == "EWR":
            airport = 0
        elif origin == "JFK":
            airport = 1
        else:
            airport = 2
        is_holiday = 1 if month == 12 and day > 20 else 0
        is_overnight = 1 if sched_arr_time < sched_dep_time else 0
        is_regional = 1 if carrier in ("EV", "MQ", "9E", "YV") else 0
        is_to_hub = 1 if dest in ("ATL", "ORD", "CLT", "DFW") else 0
        return [season, period, airport, is_holiday, is_overnight, is_regional, is_to_hub, dep_delay, distance]

    rows = [features(**each) for each in X.to_dict("records")]
    model = RandomForestClassifier(size(100), max_depth=12, random_state=0).fit(rows, y)

    def score(month, day, sched_dep_time, sched_arr_time, dep_delay, distance, carrier, origin, dest):
        row = features(month, day, sched_dep_time, sched_arr_time, dep_delay, distance, carrier, origin, dest)
        p = model.predict_proba([row])[0][1]
        if p > 0.7:
            advice = "rebook"
        elif p > 0.3:
            advice = "warn"
        else:
            advice = "none"
        return {"probability": p, "advice": advice}

    return score, None


def with_pipeline(X, y):
    columns = make_column_transformer((StandardScaler(), NUMBERS), (OneHotEncoder(handle_unknown="ignore"), TEXTS))
    pipeline = make_pipeline(columns, LGBMClassifier(n_estimators=size(200), n_jobs=1, verbose=-1)).fit(X, y)

    def score(flight):
        p = pipeline.predict_proba(pd.DataFrame([flight]))[0, 1]
        return {"probability": round(p, 4), "is_late": bool(p >= 0.5)}

    return score, lambda flight: flight


def with_numpy(X, y):
    scaler = StandardScaler().fit(X[NUMBERS].to_numpy())
    model = LogisticRegression().fit(scaler.transform(X[NUMBERS].to_numpy()), y)

    def score(values):
        row = scaler.transform(np.array(values).reshape(1, -1))
        return {"is_late": int(model.predict(row)[0]), "probability": float(model.predict_proba(row)[0, 1])}

    return score, lambda flight: [float(flight[name]) for name in NUMBERS]


def with_one_call(X, y):
    model = LogisticRegression(max_iter=1000).fit(X[NUMBERS].to_numpy(), y)

    def score(values):
        p = float(model.predict_proba(np.array(values).reshape(1, -1))[0, 1])
        return {"is_late": p > 0.5, "probability": p}

    return score, lambda flight: [float(flight[name]) for name in NUMBERS]


def with_text(X, y):
    settings = {"verbose": 0, "allow_writing_files": False}
    model = CatBoostClassifier(iterations=size(500), depth=6, cat_features=TEXTS, **settings).fit(X, y)

    def score(flight):
        row = pd.DataFrame([flight])
        for name in TEXTS:
            row[name] = row[name].str.strip().str.upper()
        p = model.predict_proba(row, thread_count=1)[0, 1]
        return {"probability": p, "band": "high" if p > 0.6 else "medium" if p > 0.25 else "low"}

    return score, lambda flight: flight


#: Each fits its models, and gives the function and what makes its argument from a record. None for named arguments.
FUNCTIONS = {
    "pandas, a scaler and XGBoost": with_pandas,
    "named arguments, `if`s and a random forest": with_branches,
    "a one-hot Pipeline with LightGBM": with_pipeline,
    "a list, a scaler and logistic regression": with_numpy,
    "cleaned text, CatBoost and bands": with_text,
    "a list and one call of logistic regression": with_one_call,
}


def prepared(build):
    """A call of the function on one record, the function's file, and the records."""
    flights = datasets.all_flights()
    X, y, rows = datasets.split(flights[[*NUMBERS, *TEXTS]], (flights["arr_delay"] > 15).astype(int))
    function, argument_of = build(X, y)
    records = [*map(argument_of or dict, rows[:N_RECORDS].to_dict("records"))]
    categories = {"categories": {name: sorted(set(X[name])) for name in TEXTS}} if build is with_text else None
    start = time.perf_counter()
    onx = to_onnx(function, records[0], options=categories)
    return function if argument_of else lambda record: function(**record), onx, records, time.perf_counter() - start


def measure():
    return {name: _compare(*prepared(build)) for name, build in FUNCTIONS.items()}


def _compare(call, onx, records, export_seconds):
    ways = {"python": call, "file": load(onx, threads=1).predict}
    calls = {name: lambda way=way: [way(each) for each in records] for name, way in ways.items()}
    return {
        "one": {name: seconds / len(records) * 1e6 for name, seconds in timing.best_of_turns(calls, 5).items()},
        "export_seconds": export_seconds,
        "differ": sum(map(_differs, calls["python"](), calls["file"]())),
    }


def _differs(want, got):
    return any(
        got[name][0] != value if isinstance(value, str) else abs(float(got[name][0]) - value) > 1e-5
        for name, value in want.items()
    )
