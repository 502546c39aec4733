"""scikit-learn's SplineTransformer, IterativeImputer, and DictVectorizer on the records of a frame."""

import numpy as np
import pytest
from ecosystem_support import orders
from skl2onnx import to_onnx
from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.feature_extraction import DictVectorizer
from sklearn.impute import IterativeImputer
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, SplineTransformer
from support import exported, forest, hgb, lgbm, needs, numbers, operators, run, session, sklearn, xgb

from skl2onnx_ext import InputError, UnsupportedModelError, verify

DOUBLE = {"options": {"precision": "double"}}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"extrapolation": "linear", "degree": 2, "include_bias": False},
        {"extrapolation": "continue", "degree": 4, "knots": "quantile"},
        {"extrapolation": "periodic", "n_knots": 4},
        {"extrapolation": "continue", "degree": 0},
        {"degree": 1, "n_knots": 2},
    ],
    ids=str,
)
def test_splines_match_beyond_the_knots(settings, dtype):
    X = numbers(dtype)[0]
    step = SplineTransformer(**settings).fit(X)
    rows = np.vstack([X * 2, X.min(axis=0), X.max(axis=0)])
    want = step.transform(rows)
    np.testing.assert_allclose(run(to_onnx(step, X[:1], **DOUBLE), rows)[0], want, rtol=0, atol=4 * np.finfo(dtype).eps)


def test_trees_split_between_the_splines_of_mirrored_hours():
    hours = np.arange(24).repeat(10)[:, None]
    periodic = SplineTransformer(knots=np.linspace(0, 24, 8)[:, None], extrapolation="periodic")
    exported(make_pipeline(periodic, hgb(max_iter=30)).fit(hours, np.sin(hours[:, 0] * 5)), hours)


def test_the_nodes_of_splines_do_not_grow_with_the_columns():
    X, y = numbers(np.float64)
    narrow, wide = (
        to_onnx(make_pipeline(SplineTransformer(), forest()).fit(each, y), each[:1]) for each in (X, np.tile(X, 8))
    )
    assert len(operators(wide)) <= len(operators(narrow)) + 5


@needs(sklearn, "1.8")
@pytest.mark.parametrize("settings", [{}, {"sparse_output": True}])
def test_splines_of_missing_values_and_of_a_constant_column(settings):
    X, y = numbers(missing=0.1)
    X[:, 2], X[:, 3] = 1, np.maximum(X[:, 3], 0)
    step = SplineTransformer(handle_missing="zeros", knots="quantile", **settings)
    exported(make_pipeline(step, lgbm()).fit(X, y), X)


@pytest.mark.parametrize(
    ("dtype", "settings"),
    [
        (np.float64, {}),
        (np.float32, {"min_value": -1, "max_value": [1, 2, 3, 4, 5], "add_indicator": True, "skip_complete": True}),
        (np.float64, {"n_nearest_features": 2, "imputation_order": "random", "initial_strategy": "median"}),
        (np.float64, {"max_iter": 0}),
        (np.float64, {"estimator": forest(n_estimators=2, max_depth=3), "max_iter": 2}),
        (np.float64, {"estimator": KNeighborsRegressor(), "max_iter": 1}),
    ],
    ids=str,
)
def test_an_iterative_imputer(dtype, settings):
    X, y = numbers(dtype, missing=0.15)
    model = make_pipeline(IterativeImputer(**{"max_iter": 3, "random_state": 0, **settings}), lgbm()).fit(X, y)
    exported(model, numbers(dtype, missing=0.15, seed=1)[0])


@pytest.mark.parametrize("keep", [False, True])
def test_an_iterative_imputer_with_an_empty_column_and_a_marker(keep):
    X = np.nan_to_num(numbers(np.float64, missing=0.15)[0], nan=-99)
    step = IterativeImputer(missing_values=-99, max_iter=2, keep_empty_features=keep).fit(np.insert(X, 1, -99, axis=1))
    rows = np.insert(X, 1, np.resize([-99, 4], len(X)), axis=1)
    for batch in (rows, rows[(rows != -99).all(axis=1)]):
        np.testing.assert_allclose(run(to_onnx(step, rows[:1], **DOUBLE), batch)[0], step.transform(batch), atol=1e-9)


def test_an_imputer_that_draws_values_is_refused():
    X, y = numbers(missing=0.1)
    with pytest.raises(UnsupportedModelError, match="sample_posterior=False"):
        to_onnx(make_pipeline(IterativeImputer(max_iter=1, sample_posterior=True), lgbm()).fit(X, y), X[:1])


def records_table(seed):
    X, y = orders(seed=seed, missing=0.1, unseen=seed / 10)
    return X.assign(staff=X.staff // 4, paid=X.share > 0.3), y + (X.staff < 4) + X.town.isna()


@pytest.mark.parametrize("make", [lgbm, xgb])
@pytest.mark.parametrize("settings", [{}, {"sparse": False, "dtype": np.float32, "separator": ": "}], ids=str)
def test_a_dict_vectorizer_takes_the_records_of_a_frame(make, settings):
    (X, y), rows = records_table(0), records_table(1)[0]
    model = make_pipeline(DictVectorizer(**settings), make()).fit(X.to_dict("records"), y)
    onx = to_onnx(model, X[:1])
    assert [each.name for each in onx.graph.input] == list(X.columns)
    np.testing.assert_allclose(run(onx, rows)[0][:, 0], model.predict(rows.to_dict("records")), rtol=1e-5)
    assert verify(model, onx, rows).ok


class Vectorizes(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.vectorizer_ = DictVectorizer(sparse=False).fit(X.to_dict("records"))
        return self

    def transform(self, X):
        return self.vectorizer_.transform(X.to_dict(orient="records"))


@pytest.mark.parametrize(
    "steps", [(FunctionTransformer(lambda X: X.to_dict("records")), DictVectorizer()), (Vectorizes(),)], ids=len
)
def test_the_pipeline_may_make_the_records_itself(steps):
    exported(make_pipeline(*steps, lgbm()).fit(*records_table(0)), records_table(1)[0])


@pytest.mark.filterwarnings("ignore:The export of")
def test_a_declared_map_stays_one_input_whatever_the_sample():
    X, y = orders()
    records = X[["price", "share"]].to_dict("records")
    model = make_pipeline(DictVectorizer(sparse=False), lgbm()).fit(records, y)
    types = [("record", DictionaryType(StringTensorType([1]), FloatTensorType([1])))]
    for sample in (None, records[:1]):
        (got,) = session(to_onnx(model, sample, initial_types=types)).run(None, {"record": records[0]})
        np.testing.assert_allclose(got[0], model.predict(records[:1]), rtol=1e-5)


def test_a_key_that_the_sample_lacks_is_named():
    X, y = records_table(0)
    model = make_pipeline(DictVectorizer(), lgbm()).fit(X.to_dict("records"), y)
    with pytest.raises(InputError, match="feature 'tier=basic' comes from no column"):
        to_onnx(model, X.drop(columns="tier")[:1])
