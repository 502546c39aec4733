"""Models that code calls with further arguments, for each group, or to rank their classes."""

from functools import cache

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from support import CLASSIFIERS, cat, classes, forest, lgbm, operators, run, shops, xgb

from skl2onnx_ext import ExportError

X, Y = shops()
NUMBERS = ["unit price", "staff"]
TEXTS = ["town", "tier"]
STOPS_EARLY = {"eval_set": [(X, np.where(X.staff > 12, Y, -Y))]}
PLAIN_CATBOOST = {"iterations": 9, "verbose": 0, "allow_writing_files": False, "thread_count": 1}


def stopped_lightgbm():
    data, stop = lightgbm.Dataset(X, Y), lightgbm.early_stopping(5, verbose=False)
    other = data.create_valid(*STOPS_EARLY["eval_set"][0])
    settings = {"verbose": -1, "num_threads": 1}
    return lightgbm.train(settings, data, 40, [other], callbacks=[stop], keep_training_booster=True)


def stopped_xgboost():
    return xgb(enable_categorical=True, early_stopping_rounds=8).fit(X, Y, verbose=False, **STOPS_EARLY)


MODELS = {
    "lgbm": lambda: lgbm().fit(X, Y),
    "lgbm of two": lambda: CLASSIFIERS["lgbm"]().fit(X, classes(Y)),
    "lgbm of three": lambda: CLASSIFIERS["lgbm"]().fit(X, classes(Y, 3)),
    "lgbm poisson": lambda: lgbm(objective="poisson").fit(X, Y - Y.min()).booster_,
    "lgbm forest": lambda: lgbm(boosting_type="rf", subsample=0.6, subsample_freq=1).fit(X, Y),
    "lgbm stopped": stopped_lightgbm,
    "xgb of two": lambda: CLASSIFIERS["xgb"](enable_categorical=True).fit(X, classes(Y)),
    "xgb of three": lambda: CLASSIFIERS["xgb"](enable_categorical=True).fit(X, classes(Y, 3)),
    "xgb stopped": stopped_xgboost,
    "xgb stopped booster": lambda: stopped_xgboost().get_booster(),
    "xgb booster": lambda: xgb(objective="count:poisson").fit(X[NUMBERS], Y - Y.min()).get_booster(),
    "xgb dart": lambda: xgb(booster="dart", rate_drop=0.3).fit(X[NUMBERS], Y),
    "cat": lambda: cat(cat_features=TEXTS).fit(X, Y),
    "cat poisson": lambda: cat(loss_function="Poisson").fit(X[NUMBERS], Y - Y.min()),
    "cat of two": lambda: CLASSIFIERS["cat"](cat_features=TEXTS).fit(X, classes(Y)),
    "cat of three": lambda: CLASSIFIERS["cat"]().fit(X[NUMBERS], classes(Y, 3)),
    "cat plain": lambda: catboost.CatBoost({**PLAIN_CATBOOST, "loss_function": "Logloss"}).fit(X[NUMBERS], classes(Y)),
    "pipeline": lambda: make_pipeline(StandardScaler(), CLASSIFIERS["lgbm"]()).fit(X[NUMBERS], classes(Y)),
    "logistic": lambda: LogisticRegression().fit(X[NUMBERS], classes(Y, 3)),
    "bayes": lambda: GaussianNB().fit(X[NUMBERS], classes(Y, 3)),
}
CALLS = [
    ("lgbm", "m.predict(X=X, num_iteration=5, n_jobs=1, verbose=-1)"),
    ("lgbm", "m.predict(X, False, 3, 4) - m.predict(X, start_iteration=9)"),
    ("lgbm", "m.booster_.predict(data=X, num_iteration=99, num_threads=1, predict_disable_shape_check=True)"),
    ("lgbm of two", "np.c_[m.predict(X, raw_score=True), m.predict_proba(X), m.predict(X, num_iteration=2)]"),
    ("lgbm of three", "m.predict_proba(X, raw_score=True, num_iteration=4)"),
    ("lgbm of three", "m.predict_proba(X, start_iteration=2, num_iteration=4)"),
    ("lgbm poisson", "m.predict(X, raw_score=True)"),
    ("lgbm forest", "np.c_[m.predict(X, raw_score=True), m.predict(X, num_iteration=3)]"),
    ("lgbm stopped", "np.c_[m.predict(X, num_iteration=m.best_iteration), m.predict(X, num_iteration=0)]"),
    ("lgbm stopped", "m.predict(X, start_iteration=1)"),
    ("xgb of two", "np.c_[m.predict(X, output_margin=True), m.predict_proba(X, iteration_range=(2, 7))]"),
    ("xgb of three", "np.c_[m.predict(X, output_margin=True), m.predict(X, iteration_range=(0, 2))]"),
    ("xgb stopped", "np.c_[m.predict(X, iteration_range=(0, m.best_iteration + 4)), m.predict(X)]"),
    ("xgb stopped booster", "m.inplace_predict(X)"),
    (
        "xgb stopped booster",
        "m.predict(DMatrix(X, enable_categorical=True, missing=-1), iteration_range=(1, 5))",
    ),
    (
        "xgb booster",
        "m.predict(data=DMatrix(data=N.values, feature_names=NUMBERS, nthread=1), output_margin=True)",
    ),
    (
        "xgb booster",
        "m.predict(DMatrix(N.values, missing=7), validate_features=False, strict_shape=True)[:, 0]",
    ),
    ("xgb booster", "m.predict(DMatrix(N.add_prefix('a')), validate_features=False)"),
    ("xgb booster", "m.inplace_predict(N.values, iteration_range=(0, 5), predict_type='margin', missing=7)"),
    ("xgb dart", "m.predict(N, iteration_range=(0, 7))"),
    (
        "cat",
        "m.predict(Pool(X, cat_features=TEXTS, thread_count=1), ntree_end=5, thread_count=1, verbose=False)",
    ),
    ("cat", "m.predict(data=X, ntree_start=3, ntree_end=8)"),
    ("cat poisson", "np.c_[m.predict(N, 'RawFormulaVal'), m.predict(N, prediction_type='Exponent')]"),
    ("cat of two", "np.c_[m.predict(X, 'Probability'), m.predict(X, 'RawFormulaVal'), m.predict(X, 'Class')]"),
    ("cat of two", "np.c_[m.predict_proba(X, ntree_end=4), m.predict(X, 'LogProbability'), m.predict(X, 'Exponent')]"),
    ("cat of three", "np.c_[m.predict(Pool(N.values, feature_names=NUMBERS), 'RawFormulaVal')]"),
    ("cat of three", "m.predict_log_proba(N, ntree_start=2, ntree_end=9)"),
    ("cat plain", "np.c_[m.predict(N, 'Probability'), m.predict(N, 'Class'), m.predict(N)]"),
    ("pipeline", "m.predict(N, raw_score=True, num_iteration=3)"),
    ("logistic", "m.predict_log_proba(X=N)"),
    ("bayes", "m.predict_log_proba(N)"),
]


@cache
def fitted(name):
    return MODELS[name]()


def step_of(name, code):
    source = f"lambda X: (lambda N: np.c_[{code}].astype(float))(X[NUMBERS])"
    return FunctionTransformer(
        eval(source, {**globals(), "DMatrix": xgboost.DMatrix, "Pool": catboost.Pool, "m": fitted(name)})
    )


@pytest.mark.parametrize(("name", "code"), CALLS)
def test_the_file_gives_what_the_call_gives(name, code):
    step = step_of(name, code)
    expected = step.transform(X)

    (got,) = run(to_onnx(step, X[:1]), X)

    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5)
    np.testing.assert_array_equal(step.transform(X), expected)


def test_raw_scores_and_probabilities_share_the_trees():
    step = step_of("lgbm of two", "m.predict(X, raw_score=True), m.predict_proba(X)")
    alone = step_of("lgbm of two", "m.predict_proba(X)")
    counts = [len(to_onnx(each, X[:1], options={"trees": "operator"}).SerializeToString()) for each in (step, alone)]
    assert counts[0] < 1.3 * counts[1]


def test_options_reach_a_model_with_fewer_iterations():
    step = step_of("lgbm", "m.predict(X, num_iteration=3)")
    onx = to_onnx(step, X[:1], options={id(fitted("lgbm")): {"trees": "tensor"}})
    assert "TreeEnsembleRegressor" not in operators(onx)


@pytest.mark.parametrize(
    ("name", "code", "argument"),
    [
        ("lgbm", "m.predict(X, pred_contrib=True)", "pred_contrib"),
        ("xgb dart", "m.predict(N, base_margin=N['staff'])", "base_margin"),
        ("cat", "m.predict(X, 'Probability')", "prediction_type"),
    ],
)
def test_another_argument_is_refused_by_name(name, code, argument):
    with pytest.raises(ExportError, match=f"the argument `{argument}` of `predict` cannot be traced"):
        to_onnx(step_of(name, code), X[:1])


def test_a_row_is_rejected_only_if_a_tie_decides_a_place_that_is_used():
    model = forest(RandomForestClassifier, max_depth=None).fit(X[NUMBERS], classes(Y, 4))
    step = FunctionTransformer(lambda X: model.classes_[np.argsort(-model.predict_proba(X[NUMBERS]))[:, :1]])
    ordered = np.sort(model.predict_proba(X[NUMBERS]))
    is_tied = ordered[:, -1] == ordered[:, -2]
    assert is_tied.any()
    assert (ordered[~is_tied, 0] == ordered[~is_tied, 1]).any()

    onx = to_onnx(step, X[~is_tied][:1])

    np.testing.assert_array_equal(run(onx, X[~is_tied])[0], step.transform(X[~is_tied]))
    with pytest.raises(Exception, match="values tie in `argsort`"):
        run(onx, X[is_tied][:1])


def test_each_group_gets_its_own_model_and_an_unknown_one_is_rejected():
    rows = X.astype({"tier": object})
    models = {tier: lgbm().fit(part[NUMBERS], Y[part.index]) for tier, part in rows.groupby("tier")}

    def score(rows):
        result = np.zeros((len(rows), 1))
        for tier in rows["tier"].unique():
            is_own = rows["tier"] == tier
            result[is_own, 0] = models[tier].predict(rows.loc[is_own, NUMBERS])
        return result

    onx = to_onnx(FunctionTransformer(score), rows[:1])

    np.testing.assert_allclose(run(onx, rows)[0], score(rows), rtol=1e-6)
    with pytest.raises(Exception, match="KeyError"):
        run(onx, rows.assign(tier="other"))


def test_a_loop_in_which_one_group_affects_the_next_is_refused():
    def numbered(rows):
        result, count = np.zeros((len(rows), 1)), 0
        for tier in rows["tier"].unique():
            result[rows["tier"] == tier] = (count := count + 1)
        return result

    with pytest.raises(ExportError, match="depends on the rows that are served with it"):
        to_onnx(FunctionTransformer(numbered), X[:1])
