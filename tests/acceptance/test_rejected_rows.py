"""Where Python raises, the file fails and names the column, or gives that row alone no answer."""

import math
import pickle
from contextlib import suppress

import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pytest
import xgboost
from scipy import stats
from skl2onnx import to_onnx, update_registered_converter
from sklearn import ensemble, multioutput
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import RFE
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from support import (
    CLASSIFIERS,
    TENSORS,
    cat,
    classes,
    exported,
    forest,
    gb,
    hgb,
    instruction_sets_for,
    lgbm,
    needs,
    numbers,
    operators,
    run,
    session,
    shops,
    xgb,
)

from skl2onnx_ext import OptionError, RejectedRowError, UnsupportedModelError, feeds, load, register_elementwise, verify

LOWEST = np.iinfo(np.int64).min


def frame(dtype=np.float64):
    X, y = numbers(dtype)
    return pd.DataFrame(np.abs(X) + 1, columns=list("abcde")), y


def with_cell(X, column, value):
    rows = X[:6].copy()
    if isinstance(rows[column].dtype, pd.CategoricalDtype) and not pd.isna(value):
        rows[column] = rows[column].cat.add_categories([value])
    rows.loc[3, column] = value
    return rows


def after(code, model):
    return make_pipeline(pre.FunctionTransformer(code), model)


def strict(model):
    encode = make_column_transformer((pre.OneHotEncoder(), ["town", "tier"]), remainder="passthrough")
    return make_pipeline(encode, model)


def assert_rejected(model, onx, rows, column):
    with pytest.raises(Exception):  # noqa: B017
        model.predict(rows)
    for instruction_set in instruction_sets_for(onx):
        with pytest.raises(Exception, match=f"Invalid row: .*'{column}'"):
            run(onx, rows, instruction_set)
    with pytest.raises(RejectedRowError, match=f"'{column}' is ") as raised:
        load(onx).predict(rows)
    assert raised.value.row == 3
    got = load(onx, on_invalid="nan").predict(rows)
    assert np.isnan(got[3]).all()
    np.testing.assert_allclose(np.delete(got, 3, axis=0), model.predict(rows.drop(index=3)), atol=1e-4)


def checked(X):
    if not (X.b < 1000).all():
        raise ValueError("too large")
    return X


NUMERIC = {
    "missing": (gb, np.nan),
    "infinite": (forest, -np.inf),
    "beyond float32": (forest, 1e39),
    "infinite in a scaler": (lambda: make_pipeline(pre.StandardScaler(), lgbm()), np.inf),
    "infinite in an imputer": (lambda: make_pipeline(SimpleImputer(), gb()), np.inf),
    "missing in PCA": (lambda: make_pipeline(PCA(3), lgbm()), np.nan),
    "beyond float32 after PCA": (lambda: make_pipeline(PCA(3), forest()), 1e60),
    "zero in Box-Cox": (lambda: make_pipeline(pre.PowerTransformer("box-cox"), lgbm()), 0.0),
    "negative in a logarithm": (lambda: after(np.log, gb()), -1.0),
    "outside the knots": (lambda: make_pipeline(pre.SplineTransformer(extrapolation="error"), lgbm()), 1e4),
    "newly missing": (lambda: make_pipeline(make_union("passthrough", MissingIndicator()), lgbm()), np.nan),
    "infinite ratio": (lambda: after(lambda X: X.assign(a=X.a / X.b), forest()), 0.0),
    "cast to int": (lambda: after(lambda X: X.astype({"b": int}), lgbm()), np.nan),
    "math overflows": (lambda: after(lambda X: X.assign(a=X.b.apply(math.exp)), lgbm()), 1e3),
    "outside the domain of math": (lambda: after(lambda X: X.assign(a=(X.b / 99).apply(math.asin)), lgbm()), 1e3),
    "a negative power of zero": (lambda: after(lambda X: X.assign(a=X.b.apply(lambda b: b**-2)), lgbm()), 0.0),
    "own raise": (lambda: after(checked, lgbm()), 1e4),
    "a meta-estimator's own check": (lambda: ensemble.AdaBoostRegressor(hgb(max_iter=2), n_estimators=2), np.nan),
    "a selector": (lambda: make_pipeline(pre.MaxAbsScaler(), RFE(gb(), n_features_to_select=1, step=4)), np.nan),
    "a member": (lambda: ensemble.VotingRegressor([("one", lgbm()), ("two", gb())]), np.nan),
    "a linear booster": (lambda: xgboost.XGBRegressor(booster="gblinear", n_estimators=3), np.inf),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", NUMERIC)
def test_a_number_that_python_rejects(name):
    (X, y), (build, value) = frame(), NUMERIC[name]
    model = build().fit(X, y)
    assert_rejected(model, to_onnx(model, X[:1]), with_cell(X, "b", value), "b")


@pytest.mark.parametrize(
    "options",
    [{}, {"inputs": "flat"}, {"inputs": "matrix"}, {"trees": "accelerated"}, {"inputs": "matrix", "trees": "tensor"}],
    ids=str,
)
@pytest.mark.parametrize(("column", "value"), [("town", "nowhere"), ("tier", np.nan), ("unit price", np.nan)])
def test_in_every_layout(options, column, value):
    X, y = shops(text=object)
    model = strict(gb()).fit(X, y)
    assert_rejected(model, exported(model, X, options=options), with_cell(X, column, value), column)


def test_the_error_has_the_first_row_and_its_value():
    X, y = shops(text=object)
    predictor = load(to_onnx(strict(lgbm()).fit(X, y), X[:1]))
    X.loc[[137, 300], "tier"], X.loc[200, "town"] = "gold", "nowhere"
    for rows in (X, X.to_dict("records")):
        with pytest.raises(RejectedRowError) as raised:
            predictor.predict(rows)
        assert str(pickle.loads(pickle.dumps(raised.value))).startswith(
            "Row 137 gets no prediction: column 'tier' holds a category that OneHotEncoder has not seen "
            "('tier' is 'gold')."
        )
    assert len(predictor.predict(X[:100])) == 100


def test_the_columns_of_an_array_are_named_by_position():
    X, y = numbers()
    predictor = load(to_onnx(gb().fit(X, y), X[:1]))
    X[7, 2] = np.nan
    with pytest.raises(RejectedRowError, match=r"Row 7 .* column '2' is missing .*\('2' is nan\)"):
        predictor.predict(X)
    assert predictor.predict(X[:0]).shape == (0,)


def test_catboost_rejects_a_missing_category_and_takes_an_unseen_one():
    X, y = shops(text=object)
    model = cat(cat_features=["town", "tier"]).fit(X, y)
    onx = exported(model, X, sample=X)
    assert_rejected(model, onx, with_cell(X, "town", np.nan), "town")
    for value in ("nowhere", "", "nan"):
        rows = with_cell(X, "town", value)
        np.testing.assert_allclose(load(onx).predict(rows), model.predict(rows), atol=1e-5)


@needs(xgboost, "3.1")
def test_xgboost_rejects_an_unseen_category():
    X, y = shops()
    model = xgb(enable_categorical=True).fit(X := X.drop(columns="tier"), y)
    with pytest.raises(RejectedRowError, match="'town' holds an unseen category"):
        load(exported(model, X)).predict(with_cell(X, "town", "nowhere"))


def test_a_vectorizer_rejects_a_missing_document_and_takes_an_empty_one():
    X = pd.DataFrame({"note": ["late box", "great box", "", "nan"] * 20}, dtype=object)
    model = make_pipeline(make_column_transformer((TfidfVectorizer(), "note")), forest()).fit(X, np.arange(80) % 4)
    onx = exported(model, X)
    assert_rejected(model, onx, with_cell(X, "note", np.nan), "note")
    with pytest.raises(RejectedRowError):
        load(onx).predict({"note": None})


@pytest.mark.parametrize(
    ("build", "dtype"),
    [*((each, float) for each in (lgbm, xgb, cat, hgb, lambda: after(np.log1p, lgbm()))), (gb, int)],
)
def test_a_model_that_rejects_nothing_has_no_guard(build, dtype):
    X, y = frame(dtype)
    onx = to_onnx(build().fit(X, y), X[:1], options={"trees": "operator"})
    assert not {"If", "ReduceSumSquare"} & set(operators(onx, with_guards=True))


def test_a_guard_on_text_shares_the_models_lookup():
    X, y = shops(text=object)
    assert operators(to_onnx(strict(lgbm()).fit(X, y), X[:1]), with_guards=True).count("LabelEncoder") == 2


def test_code_rejects_only_the_rows_that_reach_it():
    X, y = frame()
    inner = gb().fit(X[["b"]], y)

    def features(X):
        X, known = X.copy(), X.b.notna()
        X.loc[known, "a"] = X.loc[known, "b"].astype(int)
        X.loc[known, "c"] = inner.predict(X.loc[known, ["b"]])
        return X

    model, rows = after(features, lgbm()).fit(X, y), with_cell(X, "b", np.nan)
    onx = to_onnx(model, X[:1])
    np.testing.assert_allclose(load(onx).predict(rows), model.predict(rows), atol=1e-5)
    assert_rejected(model, onx, with_cell(X, "b", np.inf), "b")


@pytest.mark.parametrize(
    ("labels", "marker"), [([0, 1, 2], LOWEST), (["a", "b", "c"], ""), (["", "?", "c"], "??")], ids=str
)
@pytest.mark.parametrize("zipmap", [True, False, "columns"])
def test_on_invalid_nan_gives_a_label_that_is_no_class(labels, marker, zipmap):
    X, y = frame()
    model = CLASSIFIERS["gb"]().fit(X, np.array(labels)[classes(y, 3)])
    onx = to_onnx(model, X[:1], options={"on_invalid": "nan", "zipmap": zipmap})
    onnx.checker.check_model(onx, full_check=True)
    label, *scores = run(onx, with_cell(X, "b", np.nan))
    scores = pd.DataFrame(scores[0]).to_numpy() if zipmap is True else np.column_stack(scores)
    assert label.tolist() == [*model.predict(X[:3]), marker, *model.predict(X[4:6])]
    assert np.isnan(scores).tolist() == [[row == 3] * 3 for row in range(6)]


@pytest.mark.parametrize("labels", [[False, True], [0.0, 1.0]], ids=str)
def test_a_predictor_does_not_turn_that_label_into_a_class(labels):
    X, y = frame()
    model = CLASSIFIERS["gb"]().fit(X, np.array(labels)[classes(y)])
    got = load(to_onnx(model, X[:1]), on_invalid="nan").predict(with_cell(X, "b", np.nan))
    assert pd.isna(got).tolist() == [row == 3 for row in range(6)]


@pytest.mark.parametrize(
    "build", [lambda: multioutput.MultiOutputClassifier(CLASSIFIERS["gb"]()), CLASSIFIERS["forest"]], ids=["list", "3d"]
)
def test_every_target_of_a_rejected_row_has_no_answer(build):
    X, y = frame()
    model = build().fit(X, np.column_stack([classes(y), classes(y, 3)]))
    predictor = load(to_onnx(model, X[:1], options={**TENSORS, "on_invalid": "nan"}))
    rows = with_cell(X, "b", np.inf)
    assert (predictor.predict(rows) == LOWEST).tolist() == [[row == 3] * 2 for row in range(6)]
    for scores in predictor.predict_proba(rows):
        assert np.isnan(scores).all(axis=1).tolist() == [row == 3 for row in range(6)]


def test_extra_outputs_are_guarded_too():
    X, y = frame()
    onx = to_onnx(gb().fit(X, y), X[:1], options={"contributions": True, "decision_leaf": True})
    rows = with_cell(X, "b", np.nan)
    with pytest.raises(RejectedRowError):
        load(onx).run(rows, outputs=["contributions"])
    found = load(onx, on_invalid="nan").run(rows)
    assert np.isnan(found["contributions"][3]).all()
    assert (found["decision_leaf"][3] == LOWEST).all()


@pytest.mark.parametrize("value", [np.nan, 2.5, 1e30])
@pytest.mark.parametrize("column", ["staff", "open late"])
def test_a_matrix_rejects_what_its_integer_cannot_hold(column, value):
    X, y = shops()
    X = X[["unit price", "staff", "open late"]]
    model = after(lambda X: X.assign(staff=X.staff % 7), lgbm()).fit(X, y)
    onx = exported(model, X, options={"inputs": "matrix"})
    matrix = feeds(onx, X)["X"]
    matrix[5, list(X).index(column)] = value
    with pytest.raises(Exception, match=f"Invalid row: column '{column}'"):
        session(onx).run(None, {"X": matrix})


def test_the_option_is_validated():
    X, y = frame()
    model = gb().fit(X, y)
    with pytest.raises(OptionError, match="'error', 'nan'"):
        to_onnx(model, X[:1], options={"on_invalid": "skip"})
    with pytest.raises(OptionError, match="cannot fail"):
        load(to_onnx(model, X[:1], options={"on_invalid": "nan"}), on_invalid="error")


def strict_model_and_lenient_file():
    X, y = shops(text=object)
    model = strict(lgbm()).fit(X, y)
    lenient = pickle.loads(pickle.dumps(model))
    lenient[0].named_transformers_["onehotencoder"].handle_unknown = "ignore"
    return model, to_onnx(lenient, X[:1]), X


def test_verify_finds_a_file_that_answers_what_python_rejects():
    model, onx, X = strict_model_and_lenient_file()

    assert verify(model, onx, X).examples[0].cause == "the file answers a row that Python rejects"
    assert verify(model, onx, with_cell(X, "tier", "gold"), made_up_rows=False).rows_differing == [3]


def test_verify_holds_a_file_without_a_contract_to_rejecting_only_the_given_rows():
    model, onx, X = strict_model_and_lenient_file()
    del onx.metadata_props[:]

    report = verify(model, onx, X)
    assert report.ok
    assert any("answers synthetic rows that Python rejects" in note for note in report.notes)
    assert verify(model, onx, with_cell(X, "tier", "gold")).rows_differing == [3]


def test_verify_finds_a_file_that_rejects_what_python_accepts():
    X, y = shops(text=object)
    model = strict(lgbm()).fit(X, y)
    onx = to_onnx(model, X[:1])
    assert verify(model, onx, with_cell(X, "tier", "gold")).ok
    model[0].named_transformers_["onehotencoder"].handle_unknown = "ignore"

    assert not verify(model, onx, X).ok
    assert verify(model, onx, with_cell(X, "tier", "gold"), made_up_rows=False).rows_differing == [3]


def test_an_export_is_refused_if_python_raises_where_the_file_would_not():
    class Picky(pre.StandardScaler):
        def transform(self, X):
            if (np.asarray(X) > 500).any():
                raise ValueError("too large")
            return np.asarray(X)

    def declare(operator):
        operator.outputs[0].type = operator.inputs[0].type

    def copy(scope, operator, container):
        container.add_node("Identity", operator.input_full_names, operator.output_full_names, name="copy")

    update_registered_converter(Picky, "Picky", declare, copy)
    X, y = frame(np.float32)
    model = make_pipeline(Picky().fit(X.to_numpy()), lgbm().fit(X.to_numpy(), y))
    with pytest.raises(UnsupportedModelError, match=r"too large.*the file answers a row that Python rejects"):
        to_onnx(model, X.to_numpy()[:1])


def test_a_special_value_that_the_check_finds_wrong_is_rejected_and_the_model_is_exported():
    class Widths(pre.StandardScaler):
        def transform(self, X):
            return X.assign(a=stats.iqr(X, axis=1, rng=(0, 100)))  # NaN for an infinite value

    register_elementwise(Widths, formula=lambda step, X: X.assign(a=np.ptp(X.to_numpy(), axis=1)))
    X, y = frame()
    model = make_pipeline(Widths().fit(X), lgbm().fit(Widths().fit(X).transform(X), y))
    predictor = load(exported(model, X))
    assert any("is infinite" in cause for cause in predictor.metadata["unreadable"])
    for column in X:
        rows = with_cell(X, column, np.inf)
        with suppress(RejectedRowError):
            np.testing.assert_allclose(predictor.predict(rows), model.predict(rows), atol=1e-5)


def test_the_guards_of_a_wide_array_share_their_nodes():
    def export(width):
        X = np.random.default_rng(0).normal(size=(40, width))
        return X, to_onnx(gb(n_estimators=2).fit(X, X[:, 0]), X[:1], options={"trees": "operator"})

    (_, narrow), (X, wide) = export(50), export(400)
    assert len(operators(wide, with_guards=True)) == len(operators(narrow, with_guards=True))
    X[9, 317] = np.inf
    with pytest.raises(Exception, match=r"counted from 1, is idx below is missing.*idx=318"):
        run(wide, X)
    with pytest.raises(RejectedRowError, match=r"Row 9 .* column '317' is missing.*\('317' is inf\)"):
        load(wide).predict(X)


@pytest.mark.parametrize("form", ["frame", "records", "arrow"])
def test_on_invalid_nan_also_skips_a_row_that_cannot_be_converted(form):
    X, y = shops(text=object)
    model = strict(CLASSIFIERS["lgbm"]()).fit(X, np.where(classes(y), "yes", "no"))
    predictor = pickle.loads(pickle.dumps(load(to_onnx(model, X[:1]), on_invalid="nan")))
    rows = with_cell(X, "town", "nowhere").assign(staff=X.staff[:6].mask(X.index[:6] == 1))

    def given(frame):
        return frame if form == "frame" else frame.to_dict("records") if form == "records" else pa.table(frame)

    want = model.predict(X[:6]).astype(object)
    want[[1, 3]] = ""
    assert predictor.predict(given(rows)).tolist() == want.tolist()
    assert np.isnan(predictor.predict_proba(given(rows))).all(axis=1).tolist() == (want == "").tolist()
    assert predictor.predict(given(rows[1:2])).tolist() == [""]
