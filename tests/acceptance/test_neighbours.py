"""Nearest neighbours: metrics, weights, and the ties that whole numbers are full of."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from sklearn import neighbors
from sklearn.datasets import load_iris
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import TENSORS, assert_same, classes, numbers, run

from skl2onnx_ext import verify
from skl2onnx_ext.errors import MismatchError

X, TARGETS = numbers(np.float64, targets=2, rows=200)
FITTED, Y = X[:120], TARGETS[:120]
WHOLE = np.random.default_rng(0).integers(5, size=(400, 4))
NOISE = np.random.default_rng(1).normal(size=300)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"algorithm": "brute"},
        {"p": 3},
        {"metric": "cosine"},
        {"metric": "correlation"},
        {"metric": "canberra"},
        {"metric": "mahalanobis", "metric_params": {"VI": np.linalg.inv(np.cov(X.T))}},
    ],
    ids=lambda settings: str(next(iter(settings.values()), "default")),
)
def test_weights_by_distance_on_new_rows_and_on_training_rows(settings):
    model = KNeighborsRegressor(weights="distance", **settings).fit(FITTED, Y)
    onx = to_onnx(model, X[:1])

    assert_same(model, onx, X)
    assert run(onx, X[:0])[0].shape == (0, 2)


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_metrics_of_sets(metric):
    rows = np.random.default_rng(0).random((150, 12)) < 0.5
    model = neighbors.RadiusNeighborsRegressor(0.7, metric=metric, weights="distance").fit(rows[:120], Y)
    assert_same(model, to_onnx(model, rows[:1]), rows)


def test_precomputed_distances():
    distances = np.abs(X[:, None] - FITTED).sum(axis=2)
    model = KNeighborsRegressor(metric="precomputed").fit(distances[:120], Y)
    assert_same(model, to_onnx(model, distances[:1]), distances)


def test_several_targets_of_classes():
    model = KNeighborsClassifier(weights="distance").fit(FITTED, np.c_[classes(Y[:, 0], 3), classes(Y[:, 1], 3)])
    label, probabilities = run(to_onnx(model, X[:1], options=TENSORS), X)

    assert label.tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (KNeighborsRegressor(), WHOLE),
        (KNeighborsRegressor(1), WHOLE / 10),
        (KNeighborsRegressor(8, p=1, leaf_size=3), WHOLE),
        (KNeighborsRegressor(2, metric="chebyshev"), WHOLE.astype(np.float32)),
        (KNeighborsRegressor(7, algorithm="brute"), WHOLE.astype(float)),
        (make_pipeline(StandardScaler(), KNeighborsRegressor()), WHOLE),
        (neighbors.RadiusNeighborsRegressor(0.2, weights="distance"), WHOLE / 10),
    ],
    ids=["integers", "decimals", "small leaves", "chebyshev", "brute force", "scaled", "radius"],
)
def test_ties_go_as_in_python(model, rows):
    """Each training row has a target of its own. Brute force takes so few in one piece, on any number of threads."""
    assert_same(model.fit(rows[:250], NOISE[:250]), to_onnx(model, rows[:1]), rows)


def test_iris_is_scored_as_in_python():
    rows, y = load_iris(return_X_y=True)
    model = KNeighborsClassifier().fit(rows[::2], y[::2])
    assert_same(model, to_onnx(model, rows[:1]), rows)


@pytest.mark.slow
def test_ties_that_depend_on_the_cpu_are_refused_or_left_without_an_answer():
    model = KNeighborsRegressor(metric="cosine").fit(WHOLE[:300] + 1, NOISE)
    with pytest.raises(MismatchError, match="algorithm='kd_tree'"):
        to_onnx(model, WHOLE[:1] + 1)

    onx = to_onnx(model, WHOLE[:1] + 1, options={"on_invalid": "nan"})
    got = run(onx, WHOLE + 1)[0].ravel()

    assert 0.1 < np.isnan(got).mean() < 0.9
    np.testing.assert_allclose(got[got == got], model.predict(WHOLE + 1)[got == got], atol=1e-6)
    assert verify(model, onx, WHOLE + 1).ok


def test_a_rare_tie_fails_the_run_only_if_it_decides_the_answer():
    rows, between = np.vstack([FITTED, [[99, 1, 0, 0, 0], [99, -1, 0, 0, 0]]]), np.array([[99.0, 0, 0, 0, 0]])
    agreeing, differing = (
        to_onnx(KNeighborsRegressor(1, metric="cosine").fit(rows, [*Y[:, 0], 3, last]), X[:1]) for last in (3, 4)
    )

    assert run(agreeing, between)[0].tolist() == [[3]]
    with pytest.raises(Exception, match="two training rows are equally near"):
        run(differing, between)


def test_a_row_without_neighbours_in_the_radius():
    y, far = classes(Y[:, 0], 3), np.full((1, 5), 999.0)
    strict, lenient = (neighbors.RadiusNeighborsClassifier(15, outlier_label=each).fit(FITTED, y) for each in (None, 2))

    assert_same(lenient, to_onnx(lenient, X[:1]), np.vstack([X, far]))
    with pytest.raises(Exception, match="no training row is within its radius"):
        run(to_onnx(strict, X[:1]), far)
    for targets in (y, Y):
        assert np.isnan(run(to_onnx(neighbors.RadiusNeighborsRegressor(15).fit(FITTED, targets), X[:1]), far)[0]).all()
