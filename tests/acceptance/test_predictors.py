"""Linear models, kernels, networks and other predictors without trees, against their own methods."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, naive_bayes, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor, kernels
from sklearn.isotonic import IsotonicRegression
from sklearn.kernel_ridge import KernelRidge
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import RegressorChain
from sklearn.neighbors import LocalOutlierFactor, NearestCentroid
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import TENSORS, classes, lgbm, needs, numbers, operators, run, xgb

from skl2onnx_ext import load
from skl2onnx_ext.errors import ExportError

X, TARGETS = numbers(np.float64, targets=3, rows=120)
X = X / X.std(axis=0)
NEW = np.vstack([X[:10], numbers(np.float64, rows=100, seed=1)[0] / [1, 3, 20, 0.2, 7]])
Y, POSITIVE, LABELS = TARGETS[:, 0], np.exp(TARGETS[:, 0] / 4), (TARGETS > 0).astype(int)
TWO, FOUR = classes(Y) * 5 - 1, np.array(list("dacb"))[classes(Y, 4)]


def with_days(X):
    """Whole numbers, of which the last is a day written as YYYYMMDD."""
    return np.c_[X[:, :-1] * 10, 20240315 + X[:, -1] * 4].astype(np.int64)


def outputs(model, X, **options):
    """Also runs an empty batch."""
    onx = to_onnx(model, X[:1], options=options)
    assert not any(np.size(each) for each in run(onx, X[:0]))
    return run(onx, X)


def assert_close(got, want, tolerance=1e-6):
    want = np.reshape(want, (len(want), -1))
    np.testing.assert_allclose(got.reshape(want.shape), want, rtol=0, atol=tolerance * np.nanmax(np.abs(want)))


def assert_classifies(model, X, tolerance=1e-6):
    label, scores = outputs(model, X, **TENSORS)
    want = model.predict_proba(X) if hasattr(model, "predict_proba") else model.decision_function(X)
    assert label.tolist() == model.predict(X).tolist()
    assert_close(scores, np.c_[-want, want] if want.ndim == 1 else want, tolerance)


def network(kind, **settings):
    return kind(hidden_layer_sizes=(6, 4), max_iter=5, random_state=0, **settings)


REGRESSORS = {
    "linear": (linear_model.LinearRegression(), TARGETS),
    "consensus": (linear_model.RANSACRegressor(random_state=0), Y),
    "partial least squares": (PLSRegression(), TARGETS),
    "support vectors": (svm.SVR(gamma=0.01), Y),
    "laplacian kernel": (KernelRidge(kernel="laplacian", gamma=0.02), TARGETS),
    "process": (GaussianProcessRegressor(kernels.Matern(20.0), optimizer=None), TARGETS),
    "network": (network(MLPRegressor), TARGETS),
    "chain": (RegressorChain(linear_model.Ridge()), TARGETS),
    "stack of nearly equal members": (
        ensemble.StackingRegressor(
            [("a", linear_model.Ridge()), ("b", linear_model.Ridge(1.01))], linear_model.LinearRegression(), cv=2
        ),
        Y,
    ),
    "stack with trees": (ensemble.StackingRegressor([("a", linear_model.Ridge()), ("b", lgbm())], cv=2), Y),
    "linear leaves": (lgbm(linear_tree=True), Y),
}


@pytest.mark.parametrize("name", REGRESSORS)
def test_integers_with_a_large_column_are_computed_in_double(name):
    model, y = REGRESSORS[name]
    model = sklearn.clone(model).fit(with_days(X), y)

    (got,) = outputs(model, with_days(NEW))

    assert got.shape == (len(NEW), 1 if y.ndim == 1 else 3)
    assert_close(got, model.predict(with_days(NEW)))


def test_a_linear_booster_takes_integers():
    model = xgb(booster="gblinear", max_depth=None).fit(with_days(X), Y)
    assert_close(outputs(model, with_days(NEW))[0], model.predict(with_days(NEW)), 1e-5)


@pytest.mark.parametrize(
    "model",
    [
        linear_model.PoissonRegressor(),
        linear_model.SGDRegressor(),
        svm.NuSVR(kernel="poly", coef0=1),
        svm.SVR(kernel="sigmoid", gamma=0.05),
        svm.SVR(epsilon=99),
        KernelRidge(kernel="cosine"),
        network(MLPRegressor, activation="tanh"),
        make_pipeline(KMeans(3, n_init=1), linear_model.Ridge()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_regressors_keep_the_digits_of_float64(model):
    assert_close(outputs(model.fit(X, POSITIVE), NEW)[0], model.predict(NEW), 1e-11)


@pytest.mark.parametrize(
    ("step", "y"), [(PLSRegression(), Y), (LinearDiscriminantAnalysis(), FOUR)], ids=["pls", "lda"]
)
def test_predictors_as_transformers(step, y):
    last = linear_model.Ridge().fit(step.fit(with_days(X), y).transform(with_days(X)), Y)
    model = make_pipeline(step, last)
    assert_close(outputs(model, with_days(NEW))[0], model.predict(with_days(NEW)))


@needs(sklearn, "1.7")
def test_a_network_with_a_poisson_loss_has_an_exponential_link():
    model = network(MLPRegressor, loss="poisson").fit(X, POSITIVE)
    assert_close(outputs(model, NEW)[0], model.predict(NEW))


def test_a_narrow_kernel_is_accurate_beside_epoch_seconds():
    fitted = np.c_[X, 1.7e9 + 1e6 * np.arange(len(X))]
    model, near = svm.SVR(gamma=0.5).fit(fitted, Y), fitted + 0.3
    assert_close(outputs(model, near)[0], model.predict(near), 1e-10)


CLASSIFIERS = {
    "discriminant": LinearDiscriminantAnalysis(),
    "modified huber": linear_model.SGDClassifier("modified_huber", random_state=0),
    "quadratic": QuadraticDiscriminantAnalysis(),
    "gaussian": naive_bayes.GaussianNB(),
    "binarized": naive_bayes.BernoulliNB(binarize=300),
    "votes": svm.SVC(gamma=0.2),
    "coupled probabilities": svm.NuSVC(gamma=0.2, probability=True, random_state=0),
    "pairs": svm.SVC(kernel="linear", decision_function_shape="ovo"),
    "one against the rest": OneVsRestClassifier(svm.SVC(gamma=0.2)),
    "isotonic": CalibratedClassifierCV(svm.SVC(gamma=0.2), method="isotonic", cv=2),
    "process": GaussianProcessClassifier(optimizer=None),
    "network": network(MLPClassifier, activation="logistic"),
}


@pytest.mark.parametrize("y", [TWO, pytest.param(FOUR, marks=pytest.mark.slow)], ids=["two", "four"])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifiers_match_on_a_frame_of_unscaled_columns(name, y):
    fitted, new = (pd.DataFrame(each + 300).add_prefix("x") for each in (X, NEW))
    assert_classifies(sklearn.clone(CLASSIFIERS[name]).fit(fitted, y), new)


@pytest.mark.parametrize("break_ties", [False, True])
def test_tied_votes_go_as_in_python(break_ties):
    rng = np.random.default_rng(0)
    model = svm.SVC(kernel="linear", break_ties=break_ties).fit(X, rng.integers(5, size=len(X)))
    votes = np.sort(model.decision_function(NEW).round(), axis=1)

    assert (votes[:, -1] == votes[:, -2]).any()
    assert_classifies(model, NEW)


def test_several_labels():
    assert_classifies(network(MLPClassifier).fit(X, LABELS), NEW)
    assert_classifies(linear_model.RidgeClassifier().fit(X, LABELS), NEW)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_the_nearest_centroid_gives_the_label(metric):
    model = NearestCentroid(metric).fit(X, FOUR)
    assert outputs(model, NEW)[0].tolist() == model.predict(NEW).tolist()


@pytest.mark.parametrize(
    ("model", "names", "shapes"),
    [
        (svm.LinearSVC(), ["label", "probabilities"], [(), (1,)]),
        (svm.SVC(probability=False), ["label", "probabilities"], [(), (2,)]),
        (svm.OneClassSVM(), ["label", "scores"], [(1,), (1,)]),
        (linear_model.SGDOneClassSVM(random_state=0), ["label", "scores"], [(), ()]),
        (LocalOutlierFactor(novelty=True), ["label", "scores"], [(1,), (1,)]),
    ],
    ids=lambda each: type(each).__name__,
)
def test_margins_have_the_layout_of_skl2onnx_and_the_sign_of_python(model, names, shapes):
    new = NEW.astype(np.float32)
    onx = to_onnx(model.fit(X.astype(np.float32), TWO), new[:1])

    label, scores = run(onx, new)

    assert [each.name for each in onx.graph.output] == names
    assert [label.shape[1:], scores.shape[1:]] == shapes
    assert label.ravel().tolist() == model.predict(new).tolist()
    assert_close(scores.reshape(len(new), -1)[:, -1], model.decision_function(new), 1e-5)


@pytest.mark.parametrize(
    "model",
    [
        linear_model.BayesianRidge(),
        linear_model.ARDRegression(threshold_lambda=5),
        GaussianProcessRegressor(
            kernels.DotProduct() * kernels.RationalQuadratic() + kernels.WhiteKernel(), optimizer=None, normalize_y=True
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_return_std_gives_the_deviation(model):
    got = outputs(model.fit(X + 3, Y), NEW + 3, return_std=True)
    for each, want in zip(got, model.predict(NEW + 3, return_std=True), strict=True):
        assert_close(each, want)


@pytest.mark.parametrize(
    ("kind", "covariance", "dtype"),
    [(GaussianMixture, "full", np.int64), (GaussianMixture, "diag", float), (BayesianGaussianMixture, "tied", float)],
)
def test_mixtures(kind, covariance, dtype):
    fitted, new = ((each * 10).astype(dtype) for each in (X, NEW))
    model = kind(n_components=3, covariance_type=covariance, random_state=0).fit(fitted)

    label, probabilities, densities = outputs(model, new, score_samples=True)

    assert label.ravel().tolist() == model.predict(new).tolist()
    assert_close(probabilities, model.predict_proba(new))
    assert_close(densities, model.score_samples(new))
    assert_close(load(to_onnx(model, new[:1])).predict_proba(new), model.predict_proba(new))


@pytest.mark.parametrize("out_of_bounds", ["clip", "nan"])
def test_isotonic_regression(out_of_bounds):
    model, new = IsotonicRegression(increasing="auto", out_of_bounds=out_of_bounds).fit(X[:, :1], Y), NEW[:, :1] * 2
    assert_close(outputs(model, new)[0], model.predict(new))


@pytest.mark.parametrize(
    ("model", "value", "cause"),
    [
        (linear_model.Lasso(alpha=99), np.nan, "is missing"),  # all its weights are zero
        (linear_model.LogisticRegression(), np.inf, "infinite"),
        (IsotonicRegression(out_of_bounds="raise"), 9, "outside the training range"),
        (naive_bayes.CategoricalNB(), 9, "not among the codes"),
    ],
    ids=["zero weights", "infinity", "range", "category"],
)
def test_a_row_that_python_rejects_fails_the_run(model, value, cause):
    fitted = np.abs(X[:, : 1 if isinstance(model, IsotonicRegression) else None]).astype(np.float32)
    onx, bad = to_onnx(model.fit(fitted, TWO), fitted[:1]), fitted.copy()
    bad[7, -1] = value

    assert_close(run(onx, fitted)[0], model.predict(fitted))
    with pytest.raises(Exception, match=cause):
        run(onx, bad)


def test_one_hot_columns_into_a_linear_model_are_looked_up():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"town": rng.integers(40, size=120).astype(str), "code": rng.integers(30, size=120), "x": Y})
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["town", "code"]), ("passthrough", ["x"])
    )
    model = make_pipeline(columns, linear_model.LogisticRegression()).fit(frame[:60], FOUR[:60])

    assert_classifies(model, frame)
    assert max(np.prod(each.dims) for each in to_onnx(model, frame[:1]).graph.initializer) < 60 * 4


@pytest.mark.parametrize(
    "last",
    [linear_model.LogisticRegression(), naive_bayes.ComplementNB(), svm.SVC()],
    ids=["linear", "bayes", "kernel"],
)
@pytest.mark.slow
def test_a_large_vocabulary_is_computed_in_chunks(last):
    words = np.random.default_rng(0).integers(2000, size=(300, 20))
    texts = np.array([" ".join(f"w{word}" for word in row) for row in words], object)
    model = make_pipeline(TfidfVectorizer(), last).fit(texts[:120], FOUR)

    assert_classifies(model, texts)
    assert "Loop" in operators(to_onnx(model, texts[:1]))


def test_a_kernel_that_is_code_is_refused():
    with pytest.raises(ExportError, match="its kernel is arbitrary code"):
        to_onnx(KernelRidge(kernel=np.dot).fit(X[:9], Y[:9]), X[:1])


@pytest.mark.parametrize("kind", [svm.SVR, KernelRidge])
def test_a_precomputed_kernel(kind):
    model, rows = kind(kernel="precomputed").fit(X @ X.T, Y), NEW @ X.T
    assert_close(outputs(model, rows)[0], model.predict(rows))
