"""An export or `verify` calls the model, and leaves no trace in it or in the process."""

import collections
import functools
import itertools
import logging
import pickle
import random
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from support import lgbm, shops

from skl2onnx_ext import verify
from skl2onnx_ext.utils.quiet import quiet

X, Y = shops(text=object)
X = X[["town", "staff"]]
RATES = collections.defaultdict(float, {"town 1": 2.0})
n_calls = 0


@functools.cache
def is_first(town):
    return town == "town 0"


def with_globals(X, table, seen=[]):  # noqa: B006
    global n_calls
    n_calls += 1
    seen.append(1)
    return X.assign(town=X.town.map(RATES) + X.town.map(table) + X.town.map(is_first))


class Tally:
    def __init__(self):
        self.calls, self.by_step = 0, np.zeros(2)


class Shares(TransformerMixin, BaseEstimator):
    batches = 0

    def fit(self, X, y=None):
        self.shares_ = {"town": collections.defaultdict(float, X.town.value_counts().to_dict())}
        self.tally_, self.log_ = Tally(), pd.Series({"calls": 0})
        return self

    def transform(self, X):
        self.tally_.calls += 1
        self.tally_.by_step[0] += 1
        self.log_["calls"] += 1
        Shares.batches += 1
        return X.assign(town=X.town.map(self.shares_["town"]))


def export_and_verify(model):
    assert verify(model, to_onnx(model, X[:1]), X).ok


def test_fitted_state_and_class_attributes_stay_as_they_are():
    model = make_pipeline(Shares(), lgbm()).fit(X, Y)
    before = pickle.dumps(model[0]), Shares.batches
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(export_and_verify, [model] * 3))
    assert (pickle.dumps(model[0]), Shares.batches) == before


def test_globals_arguments_and_caches_stay_as_they_are():
    table = collections.defaultdict(float, {"town 2": 1.0})
    model = make_pipeline(FunctionTransformer(with_globals, kw_args={"table": table}), lgbm()).fit(X, Y)

    def state():
        return dict(RATES), dict(table), n_calls, len(with_globals.__defaults__[0]), is_first, is_first.cache_info()

    before = state()
    export_and_verify(model)
    assert state() == before


def test_closures_stay_as_they_are_when_the_export_is_refused():
    calls, ids = 0, collections.defaultdict(itertools.count().__next__)

    def numbered(X):
        nonlocal calls
        calls += 1
        return X.assign(town=X.town.map(ids), staff=X.staff + calls)

    model = make_pipeline(FunctionTransformer(numbered), lgbm()).fit(X, Y)
    before = dict(ids)
    with pytest.raises(RuntimeError, match="Cannot export"):
        to_onnx(model, X[:1])
    assert (calls, ids, ids["a new town"]) == (1, before | {"a new town": len(before)}, len(before))


def test_exports_in_threads_leave_the_process_as_it_was():
    columns = make_column_transformer((OneHotEncoder(drop="first", handle_unknown="ignore"), ["town"]))
    model = make_pipeline(columns, lgbm()).fit(X, Y)

    def state():
        root = logging.getLogger()
        return (
            list(warnings.filters),
            random.getstate(),
            pickle.dumps(np.random.get_state()),
            root.level,
            root.handlers[:],
        )

    with warnings.catch_warnings(record=True) as caught:
        warnings.resetwarnings()
        before = state()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: to_onnx(model, X[:1]), range(12)))
        assert state() == before
    assert not [each for each in caught if "unknown categories" in str(each.message)]


def test_other_threads_still_get_their_warnings():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with quiet():
            warnings.warn("ours", stacklevel=1)
            other = threading.Thread(target=warnings.warn, args=["theirs"])
            other.start()
            other.join()
    assert [str(each.message) for each in caught] == ["theirs"]
