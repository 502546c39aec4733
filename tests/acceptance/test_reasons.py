"""The score inside a model that decides, and its largest contributions by name."""

import lightgbm
import numpy as np
import onnx
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.isotonic import IsotonicRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from support import CLASSIFIERS, classes, keep_for_replay, lgbm, numbers, own_contributions, session, shops

from skl2onnx_ext import Average, InputError, OptionError, UnsupportedModelError, feeds, load, verify

X, Y = numbers(np.float64)
X = pd.DataFrame(X, columns=["age", "debt", "income", "tenure", "<b>é</b>"])
BAD = classes(Y)
FOLDS = [CLASSIFIERS["lgbm"]().fit(X[i::3], BAD[i::3]) for i in range(3)]
RISK, AMOUNT = FOLDS[0], lgbm().fit(X, Y)


def own(model, rows=X):
    return own_contributions(model, rows)


def mean_of(models, weights=None):
    return np.average([own(each) for each in models], 0, weights)


def explained(model, rows=X, sample=None, **options):
    """The outputs of a plain session, which `load` must give too, and the metadata."""
    onx = to_onnx(model, rows if sample is None else sample, options=options.pop("options", None) or options)
    onnx.checker.check_model(onx, full_check=True)
    plain, predictor = session(onx), load(onx)
    names = [each.name for each in onx.graph.output if each.name in ("contributions", "reasons", "reason_values")]
    outputs, loaded = dict(zip(names, plain.run(names, feeds(onx, rows)), strict=True)), predictor.run(rows)
    for name in {"contributions", "reason_values"} & {*names}:
        assert_close(loaded[name], outputs[name])
    return outputs, predictor.metadata


def assert_close(got, want):
    np.testing.assert_allclose(got, want, rtol=0, atol=3e-6 * np.abs(want).max())
    assert got.shape == want.shape


def assert_largest(outputs, values, sizes, count=3):
    order = np.argsort(-sizes, axis=1, kind="stable")[:, :count]
    is_reason = np.take_along_axis(sizes, order, 1) > 0
    assert outputs["reasons"].tolist() == np.where(is_reason, X.columns.to_numpy(object)[order], "").tolist()
    assert_close(outputs["reason_values"], np.take_along_axis(values, order, 1) * is_reason)


class Decision:
    """Its label is `labels[1]` above a threshold of the risk."""

    def __init__(self, model, labels):
        self.model, self.labels, self.classes_ = model, labels, np.unique(labels)

    def predict(self, rows):
        is_risky = self.model.predict_proba(rows)[:, 1] >= 0.3
        return np.where(is_risky | (rows["debt"] > 1), self.labels[1], self.labels[0])


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_calibrated_folds_give_the_mean_of_their_values(method):
    model = CalibratedClassifierCV(CLASSIFIERS["lgbm"](), method=method, cv=3).fit(X, np.array(["ok", "late"])[BAD])
    outputs, metadata = explained(model, contributions=True)

    assert_close(outputs["contributions"], mean_of([each.estimator for each in model.calibrated_classifiers_]))
    assert metadata["explained_scores"] == [{"steps": ["estimator"], "models": 3, "scale": "log-odds", "favours": "ok"}]


def test_an_average_of_classifiers_has_the_mean_of_their_log_odds():
    outputs, _ = explained(Average(FOLDS, weights=[1, 2, 5]), contributions=True)

    assert_close(outputs["contributions"], mean_of(FOLDS, [1, 2, 5]))


def with_numpy(rows):
    return np.mean([each.predict_proba(rows)[:, 1] for each in FOLDS], axis=0)


def with_pandas(rows):
    folds = pd.DataFrame({str(i): each.predict_proba(rows)[:, 1] for i, each in enumerate(FOLDS)})
    return pd.DataFrame({"risk": folds.mean(axis=1), "spread": folds.max(axis=1) - folds.min(axis=1)})


def with_a_loop(rows):
    total = np.zeros(len(rows))
    for weight, each in zip([0.2, 0.3, 0.5], FOLDS, strict=True):
        total += weight * each.predict_proba(rows)[:, 1]
    return pd.DataFrame({"band": pd.cut(total, [0, 0.2, 0.6, 1], labels=["A", "B", "C"]).astype(str), "risk": total})


def as_points(rows):
    p = RISK.predict_proba(rows)[:, 1].clip(0.01, 0.99)
    return np.round(600 - 50 * np.log(p / (1 - p)))


CALIBRATOR = IsotonicRegression(out_of_bounds="clip").fit(RISK.predict_proba(X)[:, 1], BAD)


def with_a_calibrator(rows):
    return CALIBRATOR.predict(RISK.predict_proba(rows)[:, 1])


def with_a_clip(rows):
    return np.clip(AMOUNT.predict(rows), 0, None) * rows["tenure"]


@pytest.mark.parametrize(
    ("function", "models", "weights"),
    [
        (with_numpy, FOLDS, None),
        (with_pandas, FOLDS, None),
        (with_a_loop, FOLDS, [2, 3, 5]),
        (as_points, [RISK], None),
        (with_a_calibrator, [RISK], None),
        (with_a_clip, [AMOUNT], None),
    ],
)
def test_a_function_is_explained_by_the_score_inside_it(function, models, weights):
    outputs, metadata = explained(function, contributions=True)

    assert_close(outputs["contributions"], mean_of(models, weights))
    assert metadata["explained_scores"][0]["models"] == len(models)


def test_a_function_of_one_record_gives_reasons():
    def decide(record):
        p = RISK.predict_proba(pd.DataFrame([record]))[0, 1]
        return {"decline": bool(p > 0.4), "risk": float(p)}

    records = X.to_dict("records")
    onx = to_onnx(decide, records[0], options={"reasons": 3, "reasons_for": 1})

    assert_largest(load(onx).run(records), own(RISK), own(RISK)[:, :-1])
    assert list(load(onx).predict(records)) == ["decline", "risk"]
    assert verify(decide, onx, records).ok


def expected_loss(rows):
    return RISK.predict_proba(rows)[:, 1] * AMOUNT.predict(rows)


@pytest.mark.parametrize(
    "function",
    [
        expected_loss,
        lambda rows: FOLDS[0].predict_proba(rows)[:, 1] - FOLDS[1].predict_proba(rows)[:, 1],
        lambda rows: FOLDS[0].predict_proba(rows)[:, 1] + FOLDS[1].predict_proba(rows)[:, 0],
        lambda rows: np.where(rows["age"] > 0, FOLDS[0].predict(rows), FOLDS[1].predict(rows)),
        lambda rows: (rows["age"] > 0) * FOLDS[0].predict(rows) + (rows["age"] <= 0) * FOLDS[1].predict(rows),
        lambda rows: RISK.predict_proba(rows)[:, 1] + AMOUNT.predict(rows),
        lambda rows: pd.DataFrame({"a": RISK.predict(rows), "b": AMOUNT.predict(rows)}),
    ],
    ids=["product", "difference", "other class", "segments", "masks", "other scale", "two results"],
)
def test_code_without_one_score_is_refused(function):
    with pytest.raises(UnsupportedModelError, match="Name the model to explain"):
        to_onnx(function, X, options={"reasons": 3})


def test_the_user_may_name_the_model_to_explain():
    stack = ensemble.StackingRegressor([("a", lgbm()), ("b", lgbm(num_leaves=4))], cv=2).fit(X, Y)

    for options in ({"AMOUNT__contributions": True}, {"reasons": 1, id(AMOUNT): {"contributions": True}}):
        assert_close(explained(expected_loss, options=options)[0]["contributions"], own(AMOUNT))
    outputs, metadata = explained(stack, b__contributions=True)
    assert_close(outputs["contributions"], own(stack.estimators_[1]))
    assert metadata["explained_scores"] == [{"steps": ["b"], "models": 1, "scale": "prediction", "favours": None}]


@pytest.mark.parametrize("labels", [(0, 1), (1, 0), ("approve", "decline"), ("yes", "no")])
def test_the_classes_are_those_of_the_wrapper_even_if_it_reverses_them(labels):
    model, values = Decision(RISK, labels), own(RISK)

    for label, sign in zip(labels, (-1, 1), strict=True):
        outputs, metadata = explained(model, sample=X[X.debt < 1][:1], reasons=3, reasons_for=label)
        assert metadata["explained_scores"][0]["favours"] == labels[1]
        assert_largest(outputs, values, sign * values[:, :-1])


def test_a_linear_model_is_measured_from_the_mean_of_its_scaler():
    model = make_pipeline(StandardScaler(), linear_model.LogisticRegression()).fit(X + 1000, BAD)
    outputs, metadata = explained(model, X + 1000, X[:1], contributions=True)

    want = np.c_[model[0].transform(X + 1000) * model[1].coef_, np.full(len(X), model[1].intercept_[0])]
    np.testing.assert_allclose(outputs["contributions"], want, atol=1e-9)
    assert (metadata["baseline"], metadata["explained_scores"][0]["scale"]) == ("scaler", "log-odds")


@pytest.mark.parametrize(
    ("model", "y", "scale"),
    [
        (linear_model.LogisticRegression(), classes(Y, 3), "logits"),
        (linear_model.Ridge(), np.c_[Y, -Y], "prediction"),
        (linear_model.PoissonRegressor(), np.abs(Y), "log"),
        (LinearSVC(dual=False), BAD, "margin"),
    ],
)
def test_a_linear_model_without_a_scaler_is_measured_from_the_mean_of_the_sample(model, y, scale):
    outputs, metadata = explained(model.fit(X, y), sample=X[:50], contributions=True)
    weights, mean = np.atleast_2d(model.coef_), X[:50].mean().to_numpy()

    bases = np.broadcast_to((weights @ mean + model.intercept_)[:, None], (len(X), len(weights), 1))
    assert_close(
        outputs["contributions"], np.squeeze(np.concatenate([(X.to_numpy() - mean)[:, None] * weights, bases], 2))
    )
    assert (metadata["baseline"], metadata["explained_scores"][0]["scale"]) == ("sample", scale)


def test_the_encoded_features_of_a_linear_model_are_summed_under_their_column():
    rows, y = shops(text=object)
    steps = (
        (StandardScaler(with_mean=False), ["staff"]),
        (OneHotEncoder(), ["tier"]),
        (TfidfVectorizer(token_pattern=r"\w+"), "town"),
    )
    model = make_pipeline(make_column_transformer(*steps, sparse_threshold=0), linear_model.Ridge()).fit(rows, y)
    features = model[0].transform(rows)
    terms, names = (features - features.mean(axis=0)) * model[1].coef_, model[0].get_feature_names_out()
    prefixes = {"staff": "standard", "tier": "onehot", "town": "tfidf"}
    want = [terms[:, [name.startswith(prefixes.get(column, "?")) for name in names]].sum(axis=1) for column in rows]

    values = explained(model, rows, contributions=True)[0]["contributions"]
    assert_close(values, np.column_stack([*want, np.full(len(rows), model.predict(rows).mean())]))
    with pytest.warns(UserWarning, match="only row.*training rows"):
        to_onnx(model, rows[:1], options={"contributions": True})


def test_trees_and_a_linear_model_are_averaged_on_one_scale():
    members = [("a", CLASSIFIERS["lgbm"]()), ("b", make_pipeline(StandardScaler(), linear_model.LogisticRegression()))]
    model = ensemble.VotingClassifier(members, voting="soft", weights=[3, 1]).fit(X, BAD)
    trees, (scaler, linear) = model.estimators_

    want = 0.75 * own(trees) + 0.25 * np.c_[scaler.transform(X) * linear.coef_, np.full(len(X), linear.intercept_[0])]
    assert_close(explained(model, contributions=True)[0]["contributions"], want)


@pytest.mark.parametrize("options", [{}, {"trees": "accelerated"}, {"inputs": "matrix"}, {"precision": "double"}])
def test_reasons_are_the_largest_contributions_by_name(options):
    onx = to_onnx(RISK, X[:1], options={"reasons": 3, "zipmap": False, **options})
    keep_for_replay(onx, X)

    assert [each.name for each in onx.graph.output] == ["label", "probabilities", "reasons", "reason_values"]
    assert_largest(explained(RISK, reasons=3, zipmap=False, **options)[0], own(RISK), np.abs(own(RISK)[:, :-1]))
    assert session(onx).run(["reasons"], feeds(onx, X[:0]))[0].shape == (0, 3)
    assert verify(RISK, onx, X).ok


def test_a_row_with_fewer_reasons_ends_in_empty_ones():
    outputs, _ = explained(AMOUNT, reasons=7, reasons_for="lower")

    assert (outputs["reasons"][:, 5:] == "").all() and not outputs["reason_values"][:, 5:].any()
    assert_largest({name: each[:, :5] for name, each in outputs.items()}, own(AMOUNT), -own(AMOUNT)[:, :-1], 5)


@pytest.mark.parametrize("labels", [np.array([3, 5, 9]), np.array(["a", "b", "c"])])
@pytest.mark.parametrize("wrap", [clone, OneVsRestClassifier])
def test_among_several_classes_the_reasons_are_for_the_predicted_one_or_the_one_asked_for(wrap, labels):
    model = wrap(CLASSIFIERS["lgbm"]()).fit(X, labels[classes(Y, 3)])
    values = own(model) if wrap is clone else np.stack([own(each) for each in model.estimators_], 1)
    of_predicted = values[np.arange(len(X)), np.searchsorted(labels, model.predict(X))]

    assert_largest(explained(model, reasons=3)[0], of_predicted, np.abs(of_predicted[:, :-1]))
    assert_largest(explained(model, reasons=3, reasons_for=labels[1])[0], values[:, 1], values[:, 1, :-1])


def test_a_forest_of_two_classes_gives_reasons_for_the_second_as_a_booster_does():
    outputs, metadata = explained(CLASSIFIERS["forest"]().fit(X, BAD), reasons=3, contributions=True)
    second = outputs["contributions"][:, 1]

    assert_largest(outputs, second, np.abs(second[:, :-1]))
    assert [(each["scale"], each["favours"]) for each in metadata["explained_scores"]] == [
        ("probability", 0),
        ("probability", 1),
    ]


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (RISK, {"reasons": True}, "whole number"),
        (RISK, {"reasons": 2.5}, "whole number"),
        (RISK, {"reasons_for": 1}, "needs the option 'reasons'"),
        (RISK, {"reasons": 3, "reasons_for": "late"}, "Use one of 0, 1, 'higher', 'lower'"),
        (linear_model.Ridge().fit(X, Y), {"reasons": 3, "reasons_for": 1, "check": False}, "Use one of 'higher'"),
        (MultiOutputRegressor(lgbm()).fit(X, np.c_[Y, -Y]), {"reasons": 3}, "several targets"),
    ],
)
def test_bad_options_are_refused(model, options, cause):
    with pytest.raises(OptionError, match=cause):
        to_onnx(model, X[:1], options=options)


@pytest.mark.parametrize("option", [{"reasons": 2}, {"contributions": True}])
def test_a_rejected_row_gets_no_explanation(option):
    pytest.importorskip("shap")
    model = make_pipeline(StandardScaler(), linear_model.LogisticRegression()).fit(X, BAD)
    onx, rows = to_onnx(model, X[:1], options=option), X[:3].assign(age=[0, np.nan, 1])

    assert np.isnan(load(onx, on_invalid="nan").explain(rows).values).all(axis=1).tolist() == [False, True, False]
    with pytest.raises(InputError, match="'age'"):
        load(onx).explain(rows)


def test_verify_finds_reasons_under_the_wrong_names():
    onx = to_onnx(RISK, X[:1], options={"reasons": 3})
    (names,) = (each for each in onx.graph.initializer if b"debt" in each.string_data)
    names.string_data[:2] = names.string_data[1::-1]

    assert "not among its contributions" in verify(RISK, onx, X, made_up_rows=False).problem


def test_predictions_run_none_of_the_nodes_that_explain():
    plain, explaining = (load(to_onnx(RISK, X[:1], options=options)) for options in ({}, {"reasons": 3}))

    assert b"TreeShap" not in explaining._session._content and b"TopK" not in explaining._session._content
    assert np.array_equal(explaining.predict_proba(X), plain.predict_proba(X))


@pytest.mark.parametrize("option", [{"reasons": 2}, {"contributions": True}])
def test_explain_gives_what_the_plots_of_shap_take(option):
    shap, pyplot = pytest.importorskip("shap"), pytest.importorskip("matplotlib.pyplot")
    rows, y = shops(missing=0.1)
    model = lgbm().fit(rows, y)
    predictor = load(to_onnx(model, rows[:1], options=option))
    explanation = predictor.explain(rows.iloc[:, ::-1])

    assert_close(np.c_[explanation.values, explanation.base_values], own(model, rows))
    assert explanation.feature_names == list(rows.columns)
    pd.testing.assert_frame_equal(pd.DataFrame(explanation.data, columns=rows.columns).astype(rows.dtypes), rows)
    assert predictor.explain(rows.to_dict("records")[0]).shape == (1, rows.shape[1])
    shap.plots.waterfall(explanation[0], show=False)
    assert any(f"{rows.town[0]} = town" in each.get_text() for each in pyplot.gcf().axes[0].get_yticklabels())
    pyplot.close()
    assert {each.get_text() for each in shap.plots.beeswarm(explanation, show=False).get_yticklabels()} == {*rows}
    pyplot.close()


def test_explain_has_an_output_for_each_class():
    pytest.importorskip("shap")
    model = lgbm(lightgbm.LGBMClassifier).fit(X.to_numpy(), np.array(["a", "b", "c"])[classes(Y, 3)])
    explanation = load(to_onnx(model, X.to_numpy()[:1], options={"reasons": 1})).explain(X.to_numpy())

    assert_close(explanation[:, :, "b"].values, own(model, X.to_numpy())[:, 1, :-1])
    assert np.array_equal(explanation.data, X)
    with pytest.raises(InputError, match="option `contributions` or `reasons`"):
        load(to_onnx(RISK, X[:1])).explain(X)


def test_the_baseline_is_the_mean_of_all_rows_of_a_large_sample_that_have_no_gap():
    rows = np.random.default_rng(0).lognormal(size=(30_000, 200))
    model = linear_model.Ridge().fit(rows[:500], rows[:500, 0])
    onx = to_onnx(model, np.r_[rows, rows[:1] * np.nan], options={"contributions": True})

    np.testing.assert_allclose(load(onx).run(rows[:1])["contributions"][0, -1], model.predict(rows).mean(), rtol=1e-12)


def test_one_of_several_folds_may_be_named():
    model = ensemble.BaggingRegressor(lgbm(), 2, random_state=0).fit(X.to_numpy(), Y)
    onx = to_onnx(model, X[:1].to_numpy(), options={id(model.estimators_[1]): {"contributions": True}})
    report = verify(model, onx, X.to_numpy())

    assert_close(load(onx).run(X.to_numpy())["contributions"], own(model.estimators_[1], X.to_numpy()))
    assert report.ok and "The contributions were not checked." in report.notes
