"""Settings in which a library does something other than one would assume."""

import catboost
import numpy as np
import pandas as pd
import pytest
import sklearn
import xgboost
from scipy import sparse
from skl2onnx import to_onnx
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import VarianceThreshold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, RegressorChain
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from support import CLASSIFIERS, TENSORS, classes, exported, forest, hgb, lgbm, needs, numbers, run, shops, xgb

from skl2onnx_ext import InputError

X, Y = numbers()
NEW_ROWS = numbers(seed=1, rows=1000)[0]


def assert_same_labels(model, **options):
    labels = run(to_onnx(model, X[:1], options={**TENSORS, **options}), NEW_ROWS)[0]
    np.testing.assert_array_equal(labels, model.predict(NEW_ROWS))


@needs(xgboost, "3.1")
@pytest.mark.parametrize("settings", [{}, {"booster": "dart"}, {"num_parallel_tree": 2}], ids=str)
def test_early_stopping_keeps_xgboost_s_categories(settings):
    frame, y = shops()
    frame = frame.drop(columns="tier")
    model = xgb(n_estimators=40, learning_rate=0.9, enable_categorical=True, early_stopping_rounds=2, **settings)
    model.fit(frame[:300], y[:300], eval_set=[(frame[300:], y[300:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    backwards = frame.assign(town=frame.town.cat.reorder_categories(frame.town.cat.categories[::-1]))
    for sample in (backwards[:1], frame[:1].astype({"town": object})):
        np.testing.assert_allclose(run(to_onnx(model, sample), frame)[0][:, 0], model.predict(frame), rtol=1e-5)


@pytest.mark.parametrize("base_score", [1e-8, 1 - 1e-7])
def test_xgboost_s_extreme_base_score(base_score):
    model = CLASSIFIERS["xgb"](base_score=base_score, min_child_weight=0, max_delta_step=3, learning_rate=1)
    exported(model.fit(X, classes(Y)), X)


@needs(xgboost, "3.4")
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
def test_xgboost_s_unsigned_categories(dtype):
    frame = pd.DataFrame({"code": pd.Categorical((np.iinfo(dtype).max - 7 * classes(Y, 4)).astype(dtype))})
    exported(xgb(enable_categorical=True).fit(frame, Y), frame)


@pytest.mark.parametrize("loss", ["Logloss", "MultiClass", "MultiClassOneVsAll"])
def test_a_sum_of_catboost_classifiers(loss):
    labels = classes(Y, 2 if loss == "Logloss" else 3)
    folds = [CLASSIFIERS["cat"](loss_function=loss, random_seed=seed).fit(X, labels) for seed in range(2)]
    exported(catboost.to_classifier(catboost.sum_models(folds, [0.3, 0.7])), X)


def test_catboost_s_threshold_for_several_labels():
    model = CLASSIFIERS["cat"](loss_function="MultiLogloss").fit(X, (numbers(targets=3)[1] > 0).astype(int))
    model.set_probability_threshold(0.7)
    assert_same_labels(model)


@pytest.mark.parametrize("names", [["first", "second"], ["price", "staff"]], ids=str)
def test_lightgbm_reads_renamed_columns_by_position(names):
    frame, y = shops()
    frame = frame[["unit price", "staff"]]
    exported(lgbm().fit(frame, y, feature_name=names), frame)


def test_other_names_in_another_order_are_still_refused():
    frame, y = shops()
    with pytest.raises(InputError, match="'unit_price'"):
        to_onnx(lgbm().fit(frame[["unit price", "staff"]], y), frame[["staff", "open late"]])


@needs(sklearn, "1.4")
def test_none_is_a_category_of_histogram_gradient_boosting():
    frame, y = shops(text=object)
    frame.loc[2::3, "town"] = None
    exported(hgb(categorical_features=["town", "tier"]).fit(frame, y + 4 * frame.town.isna().to_numpy()), frame)


@needs(sklearn, "1.8")
@pytest.mark.parametrize(
    ("model", "count"),
    [
        (CLASSIFIERS["cat"](loss_function="MultiClassOneVsAll"), 3),
        (OneVsRestClassifier(CLASSIFIERS["xgb"]()), 3),
        (CLASSIFIERS["forest"](), 3),
        (CLASSIFIERS["cat"](iterations=60, learning_rate=1), 2),
        (CLASSIFIERS["xgb"](n_estimators=60, learning_rate=1, min_child_weight=0, reg_lambda=0.001), 2),
    ],
    ids=lambda each: type(each).__name__,
)
@pytest.mark.parametrize("precision", ["auto", "double"])
def test_temperature_scaling(model, count, precision):
    calibrated = CalibratedClassifierCV(model, method="temperature", cv=2).fit(X, classes(Y, count))
    exported(calibrated, NEW_ROWS, options={**TENSORS, "precision": precision})


def test_one_vs_rest_breaks_ties_as_the_installed_release_does():
    model = OneVsRestClassifier(DecisionTreeClassifier(random_state=0)).fit(X, classes(Y, 4))
    assert_same_labels(model)


@pytest.mark.parametrize("weights", [None, [1, 2, 3, 0.5], [0.1, 0.2, 0.3, 0.6], [0.7, 0.1, 0.2, 0.4]], ids=str)
def test_hard_votes_tie_as_in_float64(weights):
    members = [(f"tree{i}", DecisionTreeClassifier(max_features=1, random_state=i)) for i in range(4)]
    assert_same_labels(VotingClassifier(members, weights=weights).fit(X, classes(Y, 3)))


@pytest.mark.parametrize("functions", [(np.log1p, np.expm1), (np.arcsinh, np.sinh)], ids=str)
@pytest.mark.parametrize("scale", [1e-9, 1e-4, 1])
def test_small_targets_keep_their_digits_through_an_inverse(functions, scale):
    model = TransformedTargetRegressor(forest(), func=functions[0], inverse_func=functions[1])
    model.fit(X, np.exp(Y) * scale)
    np.testing.assert_allclose(run(to_onnx(model, X[:1]), X)[0][:, 0], model.predict(X), rtol=2e-6)


@pytest.mark.parametrize("step", [VarianceThreshold(), MaxAbsScaler(), "passthrough"], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_a_frame_of_sparse_columns(step, dtype):
    frame, y = shops()
    dummies = pd.get_dummies(frame[["town", "tier"]], sparse=True, dtype=dtype)
    exported(make_pipeline(step, xgb()).fit(dummies, y), dummies)


def test_a_chain_keeps_a_frame_of_sparse_columns_sparse_for_every_member():
    frame, y = shops()
    dummies = pd.get_dummies(frame[["town", "tier"]], sparse=True, dtype=np.float32)
    targets = np.column_stack([y, y + 10 * frame["town"].astype("category").cat.codes])
    exported(RegressorChain(xgb()).fit(dummies, targets), dummies)
    labels = (targets > np.nanmedian(targets, axis=0)).astype(int)
    exported(ClassifierChain(CLASSIFIERS["xgb"]()).fit(dummies, labels), dummies, options=TENSORS)


@pytest.mark.parametrize("weight", [0, -2, 0.5])
def test_a_weight_keeps_the_stored_entries_of_a_sparse_matrix(weight):
    frame, y = shops()
    parts = [("towns", OneHotEncoder(), ["town"]), ("rest", "passthrough", ["staff"])]
    columns = ColumnTransformer(parts, sparse_threshold=1, transformer_weights={"towns": weight})
    exported(make_pipeline(columns, xgb()).fit(frame, y), frame)


def test_a_function_keeps_the_stored_entries_of_a_sparse_matrix():
    rows = sparse.csr_matrix(np.where(X > 0, X, 0))
    exported(make_pipeline(FunctionTransformer(np.rint), xgb()).fit(rows, Y), rows)


@pytest.mark.parametrize("dtype", ["Float32", "Float64", "Int8", "Int16", "Int64"])
@pytest.mark.parametrize("after", ["passthrough", StandardScaler()], ids=str)
def test_a_function_computes_in_the_dtype_that_a_nullable_column_holds(dtype, after):
    values = np.abs(X) if dtype.startswith("Float") else np.abs(X).round()
    frame = pd.DataFrame(values, columns=list("abcde")).astype(dtype)
    frame.iloc[5::9, 2] = pd.NA
    exported(make_pipeline(FunctionTransformer(np.log1p), after, xgb()).fit(frame, Y), frame)


@needs(sklearn, "1.5")
def test_a_function_that_renames_its_columns():
    frame = pd.DataFrame(np.abs(X), columns=list("abcde"))
    step = FunctionTransformer(np.sqrt, feature_names_out=lambda _, names: [f"root of {name}" for name in names])
    exported(make_pipeline(step, xgb()).fit(frame, Y), frame)
