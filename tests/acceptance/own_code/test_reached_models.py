"""A model that code reaches through a global or a closure is known like any other."""

import json
from functools import partial
from types import SimpleNamespace

import lightgbm
import pytest
import xgboost
from skl2onnx import to_onnx
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import lgbm, numbers, operators, xgb

from skl2onnx_ext import OptionError, verify
from skl2onnx_ext.frontend.describe import describe_for_checks
from skl2onnx_ext.registry.structure import holds_trees

X, Y = numbers()
MODEL = lgbm().fit(X, Y)
ARTIFACTS = {"threshold": 0.5, "model": MODEL}
SETTINGS = SimpleNamespace(scorer=MODEL)
TEMPLATE = lgbm()


def through_global(X):
    return MODEL.predict(X).reshape(-1, 1)


def closure_of(model):
    return lambda X: model.predict(X).reshape(-1, 1)


def with_argument(X, model=MODEL):
    return model.predict(X).reshape(-1, 1)


def by_computed_name(X):
    return getattr(SETTINGS, "SCORER".lower()).predict(X).reshape(-1, 1)


class Wrapper:
    def fit(self, X, y):
        return TEMPLATE.fit(X, y)

    def predict(self, X):
        return self._score(X)[:, 0]

    def _score(self, X):
        return through_global(X)


NAMED = {
    "a global": FunctionTransformer(through_global),
    "a helper": FunctionTransformer(lambda X: 2 * through_global(X)),
    "a closure": FunctionTransformer(closure_of(MODEL)),
    "a default": FunctionTransformer(with_argument),
    "a partial": FunctionTransformer(partial(with_argument, model=MODEL)),
    "kw_args": FunctionTransformer(lambda X, model: model.predict(X).reshape(-1, 1), kw_args={"model": MODEL}),
    "a dict": FunctionTransformer(lambda X: ARTIFACTS["model"].predict(X).reshape(-1, 1)),
    "an attribute": FunctionTransformer(lambda X: SETTINGS.scorer.predict(X).reshape(-1, 1)),
    "a method of a wrapper": Wrapper(),
}
WAYS = {**NAMED, "a name that only running the code shows": FunctionTransformer(by_computed_name)}


def verified(model, options):
    onx = to_onnx(model, X[:1], options=options)
    report = verify(model, onx, X)
    assert report.ok, report
    assert report.splits_reached
    return onx


def metadata_of(onx):
    return json.loads(onx.metadata_props[0].value)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("key", [None, lightgbm.LGBMRegressor, id(MODEL)], ids=["global", "by class", "by id"])
def test_options_and_the_metadata_reach_it(way, key):
    options = {"trees": "tensor"}
    onx = verified(WAYS[way], options if key is None else {key: options})
    assert "TreeEnsembleRegressor" not in operators(onx)
    fields = metadata_of(onx)
    assert fields["versions"]["lightgbm"] == lightgbm.__version__
    assert [plan["strategy"] for plan in fields["plans"]] == ["traversal"]
    assert list(fields["options"].values()) == [options]


@pytest.mark.parametrize("way", NAMED)
def test_it_is_known_before_any_code_runs(way):
    assert holds_trees(NAMED[way])


def test_its_path_is_its_name_in_the_code():
    model = make_pipeline(FunctionTransformer(through_global), Ridge()).fit(X, Y)
    onx = verified(model, {"functiontransformer__MODEL__trees": "tensor"})
    assert metadata_of(onx)["plans"][0]["step"] == "functiontransformer__MODEL"


def test_a_model_ahead_of_it_is_summed_in_double_as_it_is_for_any_trees():
    second = lgbm().fit(through_global(X), Y)
    model = make_pipeline(FunctionTransformer(through_global), FunctionTransformer(closure_of(second)))
    assert [call.arithmetic.sums_in_float64 for call in describe_for_checks(model, X, {}).trees] == [True, False]


def test_an_option_that_reaches_no_model_is_still_refused():
    with pytest.raises(OptionError, match="needs a tree model"):
        to_onnx(FunctionTransformer(lambda X: X + 1), X[:1], options={"trees": "operator"})
    with pytest.raises(OptionError, match="match no estimator"):
        to_onnx(FunctionTransformer(through_global), X[:1], options={type(xgb()): {"trees": "operator"}})


def test_a_slice_of_a_booster_has_the_options_of_the_booster():
    booster = xgb().fit(X, Y).get_booster()
    step = FunctionTransformer(lambda X: booster.predict(xgboost.DMatrix(X), iteration_range=(0, 3)).reshape(-1, 1))
    assert "TreeEnsembleRegressor" not in operators(verified(step, {id(booster): {"trees": "tensor"}}))


class Holder(BaseEstimator):
    def __init__(self, TEMPLATE):
        self.TEMPLATE = TEMPLATE

    def __sklearn_is_fitted__(self):
        return True

    def fit(self, X, y):
        return self

    def predict(self, X):
        return self.TEMPLATE.predict(X[:, : len(OUTER.steps) * X.shape[1]])


OUTER = make_pipeline(Holder(Ridge().fit(X, Y)))


def test_an_attribute_is_not_taken_for_the_global_of_its_name_and_code_may_name_its_own_pipeline():
    assert not holds_trees(OUTER)
    onx = to_onnx(OUTER, X[:1], options={"precision": "auto"})
    assert "lightgbm" not in metadata_of(onx)["versions"]
    assert verify(OUTER, onx, X).ok
