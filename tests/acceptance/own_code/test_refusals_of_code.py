"""Code that depends on other rows or on the outside world is refused, with its place, the construct and the fix."""

import inspect
import itertools
import os
import random
import time
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest
from own_code_support import orders
from scipy import stats
from skl2onnx import to_onnx
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, LabelEncoder, StandardScaler
from support import lgbm

from skl2onnx_ext import OptionError, UnsupportedModelError

X = orders().set_axis(range(800, 0, -2))
Y = X["count"]
COUNTER = itertools.count()
GENERATOR = np.random.default_rng(0)
TOWNS = pd.DataFrame({"town": ["Oslo", "Oslo"], "people": [1, 2]})

REFUSED = [
    (lambda X: X.price.fillna(X.price.median()), "`median` is taken over the rows.*Compute the median in `fit`"),
    (lambda X: X.price / X.price.max(), "`max` is taken over the rows"),
    (lambda X: X.price - np.nanmean(X.price.values), "`mean` is taken over the rows"),
    (lambda X: X.price.clip(upper=X.price.quantile(0.9)), "`quantile` is taken over the rows"),
    (lambda X: X.price / len(X), "a count of rows"),
    (lambda X: X.town.map(X.town.value_counts()), "value_counts.*Compute the counts in `fit`"),
    (lambda X: X.groupby("tier").price.transform("mean"), "groupby"),
    (lambda X: pd.qcut(X.price, 4, labels=False), "qcut.*bin edges in `fit`"),
    (lambda X: pd.cut(X.price, 4, labels=False), "the bins of `cut`"),
    (lambda X: stats.zscore(X["count"]), "zscore"),
    (lambda X: X.price + np.zeros_like(X.price, float, "C"), "`numpy.zeros_like` cannot be traced with these"),
    (lambda X: X.price.shift(), "shift` reads other rows"),
    (lambda X: X.price.rolling(3).mean(), "rolling"),
    (lambda X: X.price.rank(), "rank"),
    (lambda X: X.price.ffill(), "ffill"),
    (lambda X: X.price.values[::-1], "choosing rows by position"),
    (lambda X: X.price - X.price.iloc[0], "choosing rows by position"),
    (lambda X: X.price + X.index, "the index is read"),
    (lambda X: X.price.dropna(), "drops or repeats rows"),
    (lambda X: X.price[X.member], "a mask drops or repeats rows"),
    (lambda X: X[["town"]].merge(TOWNS.iloc[:1]).people, "how='inner'"),
    (lambda X: X[["town"]].merge(TOWNS, how="left").people, "repeated keys"),
    (lambda X: X.price + pd.Series(X.delta.values), "mixes up the rows.*index=X.index"),
    (lambda X: pd.get_dummies(X.tier), "the columns of `get_dummies` depend"),
    (lambda X: pd.get_dummies(X[["tier"]], drop_first=True), "`drop_first`"),
    (lambda X: X.tier.astype("category").cat.codes, "the codes of `astype"),
    (lambda X: LabelEncoder().fit_transform(X.tier), "fits on the rows being served"),
    (lambda X: StandardScaler().fit(X[["count"]]).transform(X[["count"]]), "fits on the rows being served"),
    (lambda X: pd.to_datetime(X.american).dt.day, "guesses the format.*Pass `format=`"),
    (lambda X: X.price + np.random.normal(size=len(X)), "`normal` is random"),
    (lambda X: X.price + GENERATOR.random(), "`random` is random"),
    (lambda X: X.price.apply(lambda x: x + random.random()), "`random` is random"),
    (lambda X: datetime.now().year - X["count"], "`now` reads the clock"),
    (lambda X: (pd.Timestamp("today") - X.day).dt.days, "reads the clock"),
    (lambda X: X.day.dt.year < date.today().year, "`today` reads the clock"),
    (lambda X: X.price * time.time(), "`time` reads the clock"),
    (lambda X: X.price * len(os.environ.get("SCALE", "1")), "outside the model"),
    (lambda X: X.price.apply(lambda x: stats.norm.cdf(x)), "cannot be traced"),
    (lambda X: X.town.map(lambda s: s in {each.title() for each in ["oslo"]}), "a table that the function computes"),
    (lambda X: X.name.str.contains("(?<=Mr)s"), "lookaround"),
    (lambda X: X.name.str.count("M|Mr"), "another match than the longest"),
]
#: Tracing gives a result for these, and the comparison with the real code shows that it is wrong.
CAUGHT_BY_THE_CHECK = [
    (lambda X: X.price + next(COUNTER), "differs from the real one|depends on the rows"),
    (lambda X: X.delta * 0 if X.delta.isna().any() else X.delta, "depends on the rows that are served with it"),
    (lambda X: np.array(list(itertools.accumulate(X["count"]))), "depends on the rows that are served with it"),
    (lambda X: X.day.dt.year * 10**7, "differs from the real one"),
    (lambda X: X.member.apply(lambda flag: flag is True), "differs from the real one"),
]


def export(function):
    """The step is not fitted, because most of these functions break `fit` too."""
    model = make_pipeline(FunctionTransformer(function), lgbm().fit(X[["count"]].to_numpy(), Y))
    return to_onnx(model, X[:1], options={"check": False})


@pytest.mark.parametrize(("function", "words"), [*REFUSED, *CAUGHT_BY_THE_CHECK])
def test_the_message_has_the_step_the_line_and_the_cause(function, words):
    with pytest.raises(UnsupportedModelError, match=words) as refusal:
        export(function)
    line = inspect.getsourcelines(function)[1]
    assert f"step 'functiontransformer' (FunctionTransformer): in {__file__}, line {line} (`(lambda" in str(
        refusal.value
    )


def test_a_bare_except_cannot_hide_a_refusal():
    def lenient(X):
        try:
            return X.price.fillna(X.price.mean())
        except:  # noqa: E722
            return X.price

    with pytest.raises(UnsupportedModelError, match=r"`mean`"):
        export(lenient)


def test_an_error_on_dirty_rows_that_the_code_catches():
    def lenient(X):
        try:
            return X.price.astype(int)
        except ValueError:
            return X.price

    with pytest.raises(UnsupportedModelError, match="differs from the real one"):
        export(lenient)


def test_rows_dropped_in_place():
    def complete(X):
        X.dropna(inplace=True)
        return X.price

    with pytest.raises(UnsupportedModelError, match=r"dropna.*Filter the rows before the pipeline"):
        export(complete)


def test_integers_that_training_spelled_as_floats():
    def years(X):
        return X.day.dt.year.astype(str).astype("category").to_frame()

    model = make_pipeline(FunctionTransformer(years), lgbm()).fit(X, Y)
    with pytest.raises(UnsupportedModelError, match=r"category '\d+\.0'.*another row of the batch"):
        to_onnx(model, X[:1])


def test_a_member_of_a_union_that_writes_into_the_input_of_the_next():
    def doubled(X):
        X["count"] *= 2
        return X[["count"]]

    union = make_union(FunctionTransformer(doubled), FunctionTransformer(lambda X: X[["count"]]))
    with pytest.raises(UnsupportedModelError, match=r"writes into its input.*X\.copy"):
        to_onnx(make_pipeline(union, lgbm()).fit(X.copy(), Y), X[:1])


@pytest.mark.parametrize(
    ("function", "arguments", "words"),
    [
        (lambda X: X.day.dt.month, {"options": {"precision": "float"}}, "dates of column 'day'"),
        (lambda X: X.name.str.len(), {"target_opset": 17}, "opset 20"),
    ],
)
def test_options_that_the_code_cannot_be_exported_with(function, arguments, words):
    model = make_pipeline(FunctionTransformer(lambda X: function(X).to_frame()), lgbm()).fit(X, Y)
    with pytest.raises(OptionError, match=words):
        to_onnx(model, X[:1], **arguments)
