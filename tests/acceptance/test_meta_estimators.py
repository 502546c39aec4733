import numpy as np
import pytest
import sklearn
from skl2onnx import to_onnx
from skl2onnx.sklapi import CastRegressor, CastTransformer
from sklearn import (
    compose,
    ensemble,
    linear_model,
    model_selection,
    multiclass,
    multioutput,
    naive_bayes,
    neighbors,
    svm,
    tree,
)
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.pipeline import make_pipeline
from support import (
    CLASSIFIERS,
    ML5,
    TENSORS,
    cat,
    cents,
    classes,
    exported,
    forest,
    hgb,
    lgbm,
    needs,
    numbers,
    operators,
    run,
    shops,
    xgb,
)

from skl2onnx_ext import verify

each_type = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def regressors():
    return [
        ("l", lgbm()),
        ("x", xgb()),
        ("c", cat()),
        ("gone", "drop"),
        ("r", linear_model.Ridge()),
        ("d", DummyRegressor()),
    ]


def classifiers():
    others = [("line", linear_model.LogisticRegression()), ("bayes", naive_bayes.GaussianNB())]
    return [*((name, CLASSIFIERS[name]()) for name in ("lgbm", "xgb", "forest")), *others]


def with_target(transformer):
    return compose.TransformedTargetRegressor(lgbm(), transformer=transformer)


REGRESSORS = {
    "voting": lambda: ensemble.VotingRegressor(regressors(), weights=[1, 2, 3, 4, 5, 6]),
    "stacking": lambda: ensemble.StackingRegressor(regressors(), cv=2),
    "stacking into trees": lambda: ensemble.StackingRegressor(regressors()[:3], hgb(), cv=2, passthrough=True),
    "bagging": lambda: ensemble.BaggingRegressor(xgb(), 3, max_features=3, bootstrap_features=True, random_state=0),
    "bagged trees": lambda: ensemble.BaggingRegressor(n_estimators=4, random_state=0),
    "log target": lambda: compose.TransformedTargetRegressor(cat(), func=np.log1p, inverse_func=np.expm1),
    "power target": lambda: with_target(pre.PowerTransformer()),
    "box-cox target": lambda: with_target(make_pipeline(pre.MinMaxScaler((1, 2)), pre.PowerTransformer("box-cox"))),
    "quantile target": lambda: with_target(pre.QuantileTransformer(n_quantiles=30)),
    "random search": lambda: model_selection.RandomizedSearchCV(lgbm(), {"num_leaves": [3, 9]}, n_iter=2, cv=2),
    "halving search": lambda: model_selection.HalvingGridSearchCV(xgb(), {"max_depth": [2, 3]}, cv=2),
    "ransac": lambda: linear_model.RANSACRegressor(lgbm(), min_samples=0.8, max_trials=2, random_state=0),
}
META_CLASSIFIERS = {
    "soft voting": lambda: ensemble.VotingClassifier(classifiers(), voting="soft"),
    "stacking": lambda: ensemble.StackingClassifier([*classifiers(), ("svm", svm.LinearSVC(dual=False))], cv=2),
    "stacked labels": lambda: ensemble.StackingClassifier(
        classifiers(), CLASSIFIERS["hgb"](), cv=2, stack_method="predict"
    ),
    "bagging": lambda: ensemble.BaggingClassifier(CLASSIFIERS["lgbm"](), 3, max_features=4, random_state=0),
    "one-vs-rest": lambda: multiclass.OneVsRestClassifier(CLASSIFIERS["xgb"]()),
    "calibrated margins": lambda: CalibratedClassifierCV(make_pipeline(pre.MaxAbsScaler(), CLASSIFIERS["gb"]()), cv=2),
    "calibrated probabilities": lambda: CalibratedClassifierCV(CLASSIFIERS["cat"](), cv=2, ensemble=False),
    "isotonic": lambda: CalibratedClassifierCV(CLASSIFIERS["lgbm"](), method="isotonic", cv=2),
    "isotonic forest": lambda: CalibratedClassifierCV(CLASSIFIERS["forest"](), method="isotonic", cv=2),
}


@each_type
@pytest.mark.parametrize("name", REGRESSORS)
def test_regressors(name, dtype):
    X, y = numbers(dtype)
    exported(REGRESSORS[name]().fit(X, np.exp(y / 4)), numbers(dtype, seed=1)[0])


@each_type
@pytest.mark.parametrize("name", META_CLASSIFIERS)
@pytest.mark.parametrize("count", [2, 3])
def test_classifiers(name, count, dtype):
    X, y = numbers(dtype)
    labels = np.array(["b", "c", "a"])[classes(y, count)]
    exported(META_CLASSIFIERS[name]().fit(X, labels), numbers(dtype, seed=1)[0])


def test_a_stack_with_a_linear_final_estimator_is_exact_in_double():
    X, y = numbers(np.float64)
    model = ensemble.StackingClassifier([(name, CLASSIFIERS[name]()) for name in ("lgbm", "hgb")], cv=2)
    exported(model.fit(X, classes(y, 3)), X, 1e-12, options={"precision": "double", **TENSORS})


def test_hard_voting_is_the_default_and_gives_the_share_of_votes():
    X, y = numbers()
    members = [*classifiers(), ("near", neighbors.KNeighborsClassifier()), ("ridge", linear_model.RidgeClassifier())]
    model = ensemble.VotingClassifier(members).fit(X, np.array(["b", "c", "a"])[classes(y, 3)])
    label, shares = run(to_onnx(model, X[:1], options=TENSORS), X)
    assert label.tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(shares, (model.transform(X)[:, :, None] == np.arange(3)).mean(axis=1), atol=1e-6)


@each_type
def test_several_targets(dtype):
    X, y = numbers(dtype, targets=3)
    flags, fresh = (y > 0).astype(int), numbers(dtype, seed=1)[0]
    exported(multioutput.RegressorChain(lgbm(), order=[1, 2, 0]).fit(X, y), fresh)
    exported(multioutput.ClassifierChain(CLASSIFIERS["xgb"](), order=[2, 0, 1]).fit(X, flags), fresh, options=TENSORS)
    exported(multiclass.OneVsRestClassifier(CLASSIFIERS["lgbm"]()).fit(X, flags * [1, 0, 1]), fresh, options=TENSORS)
    exported(with_target(pre.StandardScaler()).set_params(regressor=forest()).fit(X, y), fresh)


def test_members_get_the_frame_with_its_categories():
    X, y = shops(missing=0.1)
    members = [("l", lgbm()), ("x", xgb(enable_categorical=True))]
    exported(ensemble.VotingRegressor(members).fit(X, y), X)
    exported(multioutput.MultiOutputRegressor(lgbm()).fit(X, np.c_[y, -y]), X)


def test_a_bag_that_missed_a_class():
    X, y = numbers()
    labels = np.where(np.arange(len(y)) < 2, 0, 1 + classes(y))
    member = make_pipeline(tree.DecisionTreeClassifier(max_depth=3))
    model = ensemble.BaggingClassifier(member, 6, max_samples=30, random_state=0).fit(X, labels)
    exported(model, X)


@needs(sklearn, "1.6")
@pytest.mark.parametrize("positive", ["no", "yes"])
@pytest.mark.parametrize(
    ("method", "threshold"), [("predict_proba", 0.2), ("decision_function", -0.5), ("auto", "auto")]
)
def test_decision_thresholds(positive, method, threshold):
    from sklearn.frozen import FrozenEstimator

    X, y = numbers()
    labels = np.array(["no", "yes"])[classes(y)]
    inner = FrozenEstimator(CLASSIFIERS["hgb"]().fit(X, labels))
    model = model_selection.FixedThresholdClassifier(
        inner, threshold=threshold, pos_label=positive, response_method=method
    )
    exported(model.fit(X, labels), X)


@needs(sklearn, "1.8")
@pytest.mark.parametrize("library", ["hgb", "xgb"])
@pytest.mark.parametrize("count", [2, 3])
def test_temperature_scaling(library, count):
    X, y = numbers()
    exported(CalibratedClassifierCV(CLASSIFIERS[library](), method="temperature", cv=2).fit(X, classes(y, count)), X)


@pytest.mark.parametrize("library", ["lgbm", "forest"])
def test_trees_inside_a_converter_of_skl2onnx(library):
    X, y = numbers()
    model = multiclass.OneVsOneClassifier(CLASSIFIERS[library]()).fit(X, classes(y, 3))
    label, _ = run(to_onnx(model, X[:1], options=TENSORS), X)
    assert (label.ravel() == model.predict(X)).mean() > 0.99


def test_trees_inside_such_a_converter_see_the_doubles_that_python_computes():
    fitted_on, y, X = cents(np.float32)
    robust = linear_model.RANSACRegressor(xgb(), min_samples=0.9, max_trials=2, random_state=0)
    exported(
        make_pipeline(CastTransformer(dtype=np.float64), pre.StandardScaler(), robust).fit(fitted_on, y), fitted_on
    )
    exported(make_pipeline(pre.StandardScaler(), CastRegressor(lgbm())).fit(fitted_on, y), X)


@pytest.mark.parametrize(
    "kind", [ensemble.AdaBoostRegressor, ensemble.AdaBoostClassifier, ensemble.RandomForestClassifier]
)
def test_trees_of_scikit_learn_still_export_at_opset_10(kind):
    X, y = numbers()
    exported(kind(n_estimators=7, random_state=0).fit(X, classes(y, 3)), X, target_opset=10)


def test_one_member_with_vector_leaves_keeps_the_whole_graph_at_the_old_operator():
    X, y = numbers()
    members = [(name, CLASSIFIERS[name]()) for name in ("lgbm", "forest")]
    model = ensemble.VotingClassifier(members, voting="soft").fit(X, classes(y, 3))
    onx = to_onnx(model, X[:1], target_opset=ML5)
    assert "TreeEnsemble" not in operators(onx)
    assert verify(model, onx, X).ok
