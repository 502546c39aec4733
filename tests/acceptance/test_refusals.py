"""Each refusal names the step, the cause and what to do."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType
from sklearn.ensemble import VotingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, SplineTransformer, StandardScaler
from support import CLASSIFIERS, REGRESSORS, cat, classes, forest, lgbm, numbers, shops, xgb

from skl2onnx_ext import ExportError, InputError, OptionError, UnfittedModelError, UnsupportedModelError

X, Y = numbers()


@pytest.mark.parametrize("library", REGRESSORS)
def test_an_unfitted_model(library):
    model = REGRESSORS[library]()
    with pytest.raises(UnfittedModelError, match=f"{type(model).__name__}.*`fit`") as refusal:
        to_onnx(model, X)
    assert isinstance(refusal.value, NotFittedError)
    for wrapped in (
        MultiOutputRegressor(model),
        make_pipeline(StandardScaler(), model),
        VotingRegressor([("m", model)]),
    ):
        with pytest.raises(UnfittedModelError):
            to_onnx(wrapped, X)


@pytest.mark.parametrize("library", REGRESSORS)
@pytest.mark.parametrize("width", [3, 10])
def test_a_sample_of_the_wrong_width(library, width):
    model = MultiOutputRegressor(REGRESSORS[library]()).fit(X, np.c_[Y, Y])
    with pytest.raises(InputError, match=f"step 'estimator'.*5 columns, but gets {width}"):
        to_onnx(model, np.tile(X, 2)[:, :width])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"options": {"precision": "half"}}, "'half'.*'double'"),
        ({"options": {"trees": "bush"}}, "'bush'.*'tensor'"),
        ({"options": {"presision": "double"}}, "'presision'.*'precision'"),
        ({"options": {"nowhere__precision": "double"}}, "names the step 'nowhere'"),
        ({"options": {StandardScaler: {"precision": "double"}}}, "StandardScaler.*match no"),
        ({"options": {12345: {"trees": "tensor"}}}, "match no"),
        ({"options": {"categories": {"colour": ["red"]}}}, "'colour'"),
        ({"options": {"categories": ["red"]}}, "list of categories"),
        ({"options": {"precision": "double"}}, "zipmap=False"),
        ({"options": {"trees": "tensor"}}, "zipmap=False"),
        ({"options": {"output_class_labels": True}}, "zipmap=False"),
        ({"target_opset": 11}, "11 is too low.*12"),
        ({"target_opset": 999}, "999"),
        ({"black_op": {"ZipMap"}}, "ZipMap.*zipmap"),
        ({"final_types": [("y", FloatTensorType())]}, "final_types"),
    ],
    ids=str,
)
def test_options_that_cannot_be_honoured(arguments, words):
    with pytest.raises(OptionError, match=words):
        to_onnx(CLASSIFIERS["lgbm"]().fit(X, classes(Y)), X, **arguments)


class Shifted(lightgbm.LGBMRegressor):
    def predict(self, X):
        return super().predict(X) + 1


def words(**settings):
    texts = np.array(["the red fox", "a blue fox", "red sky"] * 20, object)
    return make_pipeline(CountVectorizer(**settings), forest()).fit(texts, Y[:60]), texts


def embedding():
    frame = pd.DataFrame({"a": X[:, 0], "vector": list(X)})
    return CLASSIFIERS["cat"](embedding_features=["vector"]).fit(frame, classes(Y)), frame


def text_feature():
    frame = pd.DataFrame({"note": ["red fox runs", "blue sky falls"] * 150})
    return CLASSIFIERS["cat"](text_features=["note"]).fit(frame, np.arange(300) % 2), frame


def two_binarisations():
    frame, y = shops()
    ctrs = ["Borders:TargetBorderCount=1", "Borders:TargetBorderCount=3"]
    return cat(cat_features=["town", "tier"], simple_ctr=ctrs).fit(frame, y), frame


def dates():
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=3).repeat(100)})
    return make_pipeline(OneHotEncoder(), lgbm()).fit(frame, Y), frame


#: Each is a row of the table of refusals in docs/models.md.
REFUSED = {
    "subclass with its own `predict`": (lambda: (lgbm(Shifted).fit(X, Y), X), "Shifted.*`predict`"),
    "`pred_early_stop`": (lambda: (lgbm(pred_early_stop=True).fit(X, Y), X), "pred_early_stop"),
    "`text_features`": (text_feature, "'note'.*text"),
    "`embedding_features`": (embedding, "'vector'.*embedding"),
    "two CTRs of one type": (two_binarisations, "Borders"),
    "arbitrary function": (
        lambda: (make_pipeline(FunctionTransformer(np.sin), xgb()).fit(X, Y), X),
        "'functiontransformer'.*'sin'",
    ),
    "step without a converter": (
        lambda: (make_pipeline(SplineTransformer(), xgb()).fit(X, Y), X),
        "'splinetransformer'",
    ),
    "`refit=False`": (
        lambda: (GridSearchCV(lgbm(), {"num_leaves": [3]}, cv=2, refit=False).fit(X, Y), X),
        "best_params_",
    ),
    "own analyzer": (lambda: words(analyzer="char_wb"), "analyzer='char_wb'"),
    "`token_pattern`": (lambda: words(token_pattern=r"(?<=a )\w+"), "token_pattern"),
    "dates": (dates, "'day' holds dates"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_has_no_exact_onnx_equivalent(name):
    build, words = REFUSED[name]
    with pytest.raises(ExportError, match=words):
        to_onnx(*build())


def test_an_unknown_objective_is_never_the_identity():
    model = lgbm().fit(X, Y).booster_
    text = model.model_to_string()
    model.model_to_string = lambda: text.replace("objective=regression", "objective=future")
    with pytest.raises(UnsupportedModelError, match=rf"'future' of lightgbm {lightgbm.__version__}"):
        to_onnx(model, X)


def test_text_where_a_number_is_needed_and_a_name_used_twice():
    frame, y = shops()
    model = lgbm().fit(frame, y)
    with pytest.raises(InputError, match=r"'town'.*given as numbers"):
        to_onnx(model, frame.assign(town=frame.town.cat.codes))
    with pytest.raises(InputError, match="two columns named 'town'"):
        to_onnx(model, frame.rename(columns={"tier": "town"}))
