"""Each refusal names the step, the cause and what to do."""

import tempfile
from functools import partial

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
from skl2onnx import to_onnx
from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import FeatureUnion, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from support import CLASSIFIERS, REGRESSORS, cat, classes, forest, lgbm, numbers, shops, since, xgb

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
        ({"target_opset": 0}, "0 is too low.*12"),
        ({"target_opset": {"": 0}}, "0 is too low.*12"),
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
        return super().predict(X) + np.random.rand()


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


def replaced_predict():
    model = lgbm().fit(X, Y)
    model.predict = partial(model.predict, num_iteration=2)
    return model, X


def category_as_number():
    frame = pd.DataFrame({"size": pd.Categorical(np.array([5, 20, 70])[classes(Y, 3)])})
    return xgb(enable_categorical=True, feature_types=["q"]).fit(frame, Y), frame


def two_strategies():
    targets = np.c_[Y, -Y]
    start = xgb(n_estimators=2).fit(X, targets).get_booster()
    return xgb(n_estimators=2, multi_strategy="multi_output_tree").fit(X, targets, xgb_model=start), X


def all_tables_kept():
    folds = [cat(cat_features=["town", "tier"]).fit(*shops(seed=seed)) for seed in (0, 1)]
    return catboost.sum_models(folds, ctr_merge_policy="KeepAllTables"), shops()[0]


def dropped_features():
    rows = X * [1, 0, 1, 1, 1]
    model = cat().fit(rows, Y)
    model.drop_unused_features()
    return model, rows


def loaded_from_onnx():
    with tempfile.TemporaryDirectory() as folder:
        cat().fit(X, Y).save_model(f"{folder}/model.onnx", format="onnx")
        return catboost.CatBoost().load_model(f"{folder}/model.onnx", format="onnx"), X


def negative_weights():
    weights = np.where(np.arange(len(X)) % 4, 1, -0.6)
    return CLASSIFIERS["forest"](bootstrap=False, min_samples_leaf=8).fit(X, classes(Y), weights), X


def overflowing_weight():
    rows = numbers(np.uint8)[0]
    union = FeatureUnion([("same", FunctionTransformer())], transformer_weights={"same": 9})
    return make_pipeline(union, lgbm()).fit(rows, Y), rows


def zero_or_absent():
    records = [{"count": float(i % 4)} for i in range(120)]
    types = [("X", DictionaryType(StringTensorType([1]), FloatTensorType([1])))]
    return make_pipeline(DictVectorizer(), xgb()).fit(records, np.arange(120) % 4), None, None, types


def in_place_member():
    return make_pipeline(make_union(StandardScaler(copy=False), FunctionTransformer()), lgbm()).fit(X.copy(), Y), X


def huge_categories():
    frame = pd.DataFrame({"account": pd.Series(2**61 + classes(Y, 3), dtype=object)})
    return make_pipeline(OneHotEncoder(), lgbm()).fit(frame, Y), frame


def tempered_one_vs_rest():
    if not since(sklearn, "1.8") or since(sklearn, "1.10"):
        pytest.skip("only scikit-learn 1.8 and 1.9 scale such a batch differently")
    trees = OneVsRestClassifier(CLASSIFIERS["forest"](n_estimators=1))
    return CalibratedClassifierCV(trees, method="temperature", cv=2).fit(X, classes(Y, 3)), X


#: Each is a row of the table of refusals in docs/models.md.
REFUSED = {
    "own code": (lambda: (lgbm(Shifted).fit(X, Y), X), "Shifted.*`rand` is random"),
    "`predict` replaced": (replaced_predict, "`predict` was replaced"),
    "`pred_early_stop`": (lambda: (lgbm(pred_early_stop=True).fit(X, Y), X), "pred_early_stop"),
    "`feature_types`": (category_as_number, "`feature_types`.*'size'"),
    "`multi_strategy`": (two_strategies, "`multi_strategy`"),
    "`text_features`": (text_feature, "'note'.*text"),
    "`embedding_features`": (embedding, "'vector'.*embedding"),
    "two CTRs of one type": (two_binarisations, "Borders"),
    "`KeepAllTables`": (all_tables_kept, "KeepAllTables"),
    "`drop_unused_features`": (dropped_features, "`drop_unused_features`"),
    "loaded from ONNX": (loaded_from_onnx, "loaded from ONNX"),
    "negative sample weights": (negative_weights, "negative sample weights"),
    "temperature": (tempered_one_vs_rest, "temperature"),
    "step without a converter": (
        lambda: (make_pipeline(Nystroem(n_components=5), xgb()).fit(X, Y), X),
        "'nystroem'.*docs/extending.md",
    ),
    "`refit=False`": (
        lambda: (GridSearchCV(lgbm(), {"num_leaves": [3]}, cv=2, refit=False).fit(X, Y), X),
        "best_params_",
    ),
    "own analyzer": (lambda: words(analyzer=str.split), "analyzer"),
    "`token_pattern`": (lambda: words(token_pattern=r"(?<=a )\w+"), "token_pattern"),
    "`DictVectorizer`": (zero_or_absent, "zero of 'count'.*sparse=False"),
    "`copy=False`": (in_place_member, "'standardscaler' has copy=False"),
    "integer weight": (overflowing_weight, "integer weight 9"),
    "beyond 2⁵³": (huge_categories, "'account'.*int64"),
    "dates": (dates, "'day' holds dates"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_has_no_exact_onnx_equivalent(name):
    build, words = REFUSED[name]
    with pytest.raises(ExportError, match=words):
        to_onnx(*build(), options={"check": False})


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


class TargetEncoder(FunctionTransformer):
    def transform(self, X):
        return X - X.mean()


def test_a_class_of_another_package_is_named_with_it():
    with pytest.raises(UnsupportedModelError, match=r"\(test_refusals\.TargetEncoder\)"):
        to_onnx(make_pipeline(TargetEncoder(), lgbm()).fit(X, Y), X)
