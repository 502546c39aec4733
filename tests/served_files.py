"""A file of each kind that a service may be given, with rows as JSON and what Python answers for them."""

import json
from functools import cache

import numpy as np
import pandas as pd
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC
from support import CLASSIFIERS, classes, forest, lgbm, numbers

from skl2onnx_ext import MultiOutput

_rng = np.random.default_rng(0)
N = 200
ORDERS = pd.DataFrame(
    {
        "unit price": np.where(_rng.random(N) < 0.1, np.nan, _rng.normal(size=N)),
        "count": _rng.integers(1, 9, N),
        "rating": pd.array(np.where(_rng.random(N) < 0.1, None, _rng.integers(1, 6, N)), "Int64"),
        "is_gift": _rng.random(N) < 0.5,
        "plan": pd.Categorical(_rng.choice(["basic", "plus", "007"], N)),
        "town": pd.Series(_rng.choice(np.array(["Oslo", "Århus", np.nan], object), N), dtype=object),
        "placed": pd.date_range("2024-03-28", periods=N, freq="5h", tz="Europe/Oslo").where(_rng.random(N) > 0.1),
        "note": "not used",
    }
)
SPENT = (ORDERS["count"] + ORDERS.placed.dt.hour.fillna(0) / 4 + 3 * (ORDERS.plan == "plus")).to_numpy()
ROWS, TARGETS = numbers(np.float32, targets=2, rows=60)


def _features(orders):
    return orders.drop(columns=["placed", "note"]).assign(
        hour=orders["placed"].dt.hour, rating=orders["rating"].astype(float)
    )


def pipeline(final):
    """It rejects a plan that it has not seen."""
    encoders = (OneHotEncoder(), ["plan"]), (OneHotEncoder(handle_unknown="ignore"), ["town"])
    columns = make_column_transformer(*encoders, remainder="passthrough")
    return make_pipeline(FunctionTransformer(_features), columns, final)


def as_json(frame):
    dates = {name: column.map(pd.Timestamp.isoformat, "ignore") for name, column in frame.items() if name == "placed"}
    return frame.assign(**dates).astype(object).where(frame.notna(), None).to_dict("records")


def _classified(model, X, keys):
    pairs = zip(model.predict(X).tolist(), model.predict_proba(X).tolist(), strict=True)
    return [{"label": label, "probabilities": dict(zip(keys, each, strict=True))} for label, each in pairs]


def _text_labels(**options):
    model = pipeline(CLASSIFIERS["lgbm"]()).fit(ORDERS, np.array(["low", "mid", "top"])[classes(SPENT, 3)])
    return to_onnx(model, ORDERS, options=options or None), as_json(ORDERS), _classified(model, ORDERS, model.classes_)


def _other_labels(labels, keys):
    model = CLASSIFIERS["lgbm"]().fit(ROWS, np.array(labels)[classes(TARGETS[:, 0])])
    return to_onnx(model, ROWS[:1]), ROWS.tolist(), _classified(model, ROWS, keys)


def _two_targets():
    model = pipeline(forest(max_depth=3)).fit(ORDERS.dropna(), np.c_[SPENT, -SPENT][ORDERS.dropna().index])
    rows = ORDERS.dropna()
    return to_onnx(model, rows), as_json(rows), [{"prediction": each} for each in model.predict(rows).tolist()]


def _named_targets():
    models = {name: lgbm().fit(ROWS, TARGETS[:, i]) for i, name in enumerate(["cost", "time"])}
    want = [{"prediction": {name: model.predict(row[None])[0] for name, model in models.items()}} for row in ROWS[:5]]
    return to_onnx(MultiOutput(models), ROWS[:1]), ROWS[:5].tolist(), want


def _two_labels():
    model = MultiOutputClassifier(CLASSIFIERS["lgbm"]()).fit(ROWS, np.c_[classes(ROWS[:, 0]), classes(ROWS[:, 1], 3)])
    by_target = [_classified(each, ROWS, [*map(str, each.classes_)]) for each in model.estimators_]
    want = [{key: [a[key], b[key]] for key in a} for a, b in zip(*by_target, strict=True)]
    return to_onnx(model, ROWS[:1]), ROWS.tolist(), want


def _without_probabilities():
    model = LinearSVC().fit(ROWS, classes(TARGETS[:, 0]))
    return to_onnx(model, ROWS[:1]), ROWS.tolist(), [{"label": each} for each in model.predict(ROWS).tolist()]


def _outliers():
    model = IsolationForest(n_estimators=3, random_state=0).fit(ROWS)
    pairs = zip(model.predict(ROWS).tolist(), model.decision_function(ROWS).tolist(), strict=True)
    return to_onnx(model, ROWS[:1]), ROWS.tolist(), [{"label": label, "scores": score} for label, score in pairs]


def _documents():
    texts = ["good wine", "bad cork", "good cork", "bad wine"]
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, [1, 0, 1, 0])
    return to_onnx(model, np.array(texts, object)), texts, _classified(model, texts, "01")


def _offset(named):
    X = pd.DataFrame(ROWS).add_prefix("x") if named else ROWS
    model, offsets = lgbm().fit(X, TARGETS[:, 0]), TARGETS[:, 1].tolist()
    pairs = zip(as_json(X) if named else X.tolist(), offsets, strict=True)
    rows = [{**row, "offset": offset} if named else [*row, offset] for row, offset in pairs]
    want = [{"prediction": each} for each in (model.predict(X) + offsets).tolist()]
    return to_onnx(model, X[:1], options={"offset": True}), rows, want


def decide(order):
    total = order["customer"]["age"] + sum(order["debts"]) * order.get("rate", 2)
    return {"total": total, "review": total > 50, "band": "high" if total > 50 else "low"}


def _function():
    rows = [{"customer": {"age": age}, "debts": [1.5, age / 4]} for age in (20, 41, 67)]
    return to_onnx(decide, rows[0]), rows, list(map(decide, rows))


_BUILDERS = {
    "pipeline": _text_labels,
    "matrix": lambda: _text_labels(inputs="matrix"),
    "flat": lambda: _text_labels(inputs="flat", zipmap="columns"),
    "lenient": lambda: _text_labels(on_invalid="nan"),
    "contributions": lambda: _text_labels(contributions=True),
    "boolean labels": lambda: _other_labels([False, True], ["false", "true"]),
    "float labels": lambda: _other_labels([1.0, 2.0], ["1", "2"]),
    "two targets": _two_targets,
    "named targets": _named_targets,
    "two labels": _two_labels,
    "no probabilities": _without_probabilities,
    "outliers": _outliers,
    "documents": _documents,
    "offset": lambda: _offset(named=True),
    "offset without names": lambda: _offset(named=False),
    "function": _function,
}
KINDS = list(_BUILDERS)


@cache
def served(kind):
    """The file, some rows, and a result for each."""
    onx, rows, want = _BUILDERS[kind]()
    return onx, json.loads(json.dumps(rows)), want


def assert_same_json(got, want):
    if isinstance(want, dict):
        assert list(got) == list(want)
        got, want = list(got.values()), list(want.values())
    if isinstance(want, list):
        for pair in zip(got, want, strict=True):
            assert_same_json(*pair)
    elif isinstance(want, float):
        assert abs(got - want) <= 1e-5 * max(1, abs(want))
    else:
        assert (got, type(got)) == (want, type(want))
