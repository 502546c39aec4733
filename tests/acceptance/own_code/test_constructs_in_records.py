"""Constructs that scoring functions for one record use on a model's result and on the record's values."""

import bisect
import json
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.preprocessing import MultiLabelBinarizer
from support import CLASSIFIERS, cat, classes, forest, lgbm, run, shops
from xgboost import DMatrix

from skl2onnx_ext import load

TABLE, Y = shops(text=object, rows=200)
X = TABLE[["unit price", "staff"]].to_numpy()
RECORDS = [
    {
        "price": price,
        "staff": staff,
        "town": town,
        "tags": ["a, B", "b", "c,a,"][staff % 3],
        "day": f"2024-02-{staff:02}",
    }
    for price, town, staff in TABLE[["unit price", "town", "staff"]].itertuples(index=False)
]
NAMES = ["low", "fair", "good", "high", "top", "best", "rare", "odd"]
LGBM = CLASSIFIERS["lgbm"](n_estimators=4).fit(X, np.array(NAMES)[classes(Y, 8)])
XGB = CLASSIFIERS["xgb"]().fit(X, classes(Y))
CAT, FOREST, PRICE = cat().fit(X, Y), forest().fit(X, Y), lgbm().fit(X, 1000 * Y)
COLUMNS = pd.Index(["price", *(f"town {i}" for i in range(1, 300))])
TAGS = MultiLabelBinarizer().fit([["a", "b", "c"]])


def row(r):
    return np.array([[r["price"], r["staff"]]])


def formatted(r):
    price, p = PRICE.predict(row(r))[0], XGB.predict_proba(row(r))[0, 1]
    return {
        "cost": f"${price:,.2f}",
        "chance": f"{p:.1%}",
        "rounded": str(round(float(p) * 100, 1)) + "%",
        "old": "%s: %.1f" % (r["town"], price),  # noqa: UP031
        "input": f"{r['price']} for {r['staff']:>3}".strip(),
        "european": format(price, ",.0f").replace(",", "."),
        "array": str(XGB.predict(row(r))),
        "number": price.clip(0, 4000).round(1).item(),
    }


def as_json(r):
    p = float(XGB.predict_proba(row(r))[0, 1])
    reasons = [text for text, holds in (("naïve", r["staff"] > 9), ('"dear"', r["price"] > 20)) if holds]
    fields = {"p": round(p, 2), "ok": p > 0.5, "town": r["town"], "why": reasons, "n": r["staff"] if p > 0.3 else None}
    return {
        "body": json.dumps(fields),
        "other": json.dumps([{"b": r["price"], "a": f"{p:.0%}"}], sort_keys=True, indent=1),
    }


def with_settings(r):
    return {
        "raw": float(XGB.get_booster().predict(DMatrix(row(r)), output_margin=True)[0]),
        "listed": XGB.get_booster().inplace_predict(row(r), iteration_range=(0, 3))[0],
        "early": CAT.predict([r["price"], r["staff"]], ntree_end=3),
    }


def top_by_argsort(r):
    p = LGBM.predict_proba(row(r))[0]
    top = np.argsort(p, kind="stable")[::-1][:2]
    return {"first": LGBM.classes_[top[0]], "second": LGBM.classes_[top][1], "chance": p[top[1]]}


def top_by_sorted(r):
    p = LGBM.predict_proba(row(r))[0]
    by_name = {name: float(each) for name, each in zip(LGBM.classes_, p, strict=True)}
    pairs = sorted(zip(LGBM.classes_, p, strict=True), key=lambda pair: pair[1], reverse=True)[:3]
    listed = [{"name": name, "p": each} for name, each in by_name.items()]
    listed.sort(key=lambda each: -each["p"])
    best = max(by_name, key=by_name.get)
    return {"best": best, "chance": by_name[best], "third": pairs[2][0], "second": listed[1]["name"]}


def positions(r):
    x = np.zeros(len(COLUMNS))
    if len(found := np.where(COLUMNS == r["town"])[0]) > 0:  # noqa: SIM300
        x[found[0]] = 1
    large = np.flatnonzero(np.array([r["price"], r["staff"], 30]) > 20)
    return {"third": x[3], "large": large[0] + 10 * large[-1], "band": bisect.bisect([5, 10, 20], r["price"])}


def interval(r):
    low, high = np.percentile([tree.predict(row(r))[0] for tree in FOREST.estimators_], [5, 95])
    return {"low": low, "high": high}


def texts_and_dates(r):
    tags = TAGS.transform([[each.strip().lower() for each in r["tags"].split(",") if each]])[0]
    try:
        due = (datetime.fromisoformat(r["day"]) + timedelta(days=r["staff"])).strftime("%Y-%m-%d")
        age = (date(2025, 1, 1) - date.fromisoformat(r["day"])).days
    except ValueError:
        due, age = "never", -1
    digits = "".join([c for c in r["town"] if c.isdigit()])
    key = "_".join([r["town"], r["tags"][: r["tags"].find(",")], digits])
    return {
        "b": tags[1] * PRICE.predict(row(r))[0],
        "c": TAGS.transform([r["tags"].split(",")])[0, 2],
        "due": due,
        "age": age,
        "key": key,
    }


@pytest.mark.parametrize(
    "function", [formatted, as_json, with_settings, top_by_argsort, top_by_sorted, positions, interval, texts_and_dates]
)
@pytest.mark.filterwarnings("ignore:unknown class")
def test_each_record_gets_the_functions_result(function):
    expected = pd.DataFrame(map(function, RECORDS))

    got = load(to_onnx(function, RECORDS[0])).predict(pd.DataFrame(RECORDS))

    for name, column in expected.items():
        if column.dtype.kind == "f":
            np.testing.assert_allclose(got[name], column, rtol=1e-5, atol=1e-6)
        else:
            assert list(got[name]) == list(column)


def test_an_integer_beyond_64_bits_is_rejected():
    onx = to_onnx(lambda r: round(r["price"]), {"price": 2.5})
    with pytest.raises(Exception, match="outgrows 64 bits"):
        run(onx, pd.DataFrame({"price": [1e30]}))
