"""Default files work with ONNX's own tools, whichever strategy they use."""

import json
from functools import cache

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from skl2onnx import to_onnx
from sklearn.impute import KNNImputer
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from support import cat, forest, lgbm, needs, numbers, plans, run, session, shops, xgb

from skl2onnx_ext import feeds


def shops_in_float():
    """The reference evaluator does not read double thresholds."""
    X, y = shops(60, rows=1500)
    return X.astype({"unit price": np.float32}), y


MODELS = {
    "one operator": (lambda: (forest(), *numbers()), None),
    "a shared operator": (lambda: (lgbm(n_estimators=900), *numbers(missing=0.1)), "tree_operator"),
    "two shared operators": (
        lambda: (MultiOutputRegressor(xgb(n_estimators=800, max_depth=7, eta=0.01)), *numbers(targets=2, missing=0.1)),
        "tree_operator",
    ),
    "bitmasks": (lambda: (lgbm(n_estimators=60, cat_smooth=1), *shops_in_float()), "quickscorer"),
    "symmetric trees": (lambda: (cat(iterations=450), *numbers(missing=0.1)), "symmetric_column_major"),
    "a loop ahead of the trees": (lambda: (make_pipeline(KNNImputer(), lgbm()), *numbers(missing=0.1)), None),
}


@cache
def export(name):
    build, large_batch = MODELS[name]
    model, X, y = build()
    onx = to_onnx(model.fit(X, y), X[:1])
    assert plans(onx)[0].get("large_batch", {}).get("strategy") == large_batch
    return onx, X, plans(onx)[0].get("large_batch", {}).get("above_rows", 8)


@pytest.mark.parametrize("name", MODELS)
def test_add_prefix(name):
    onx, X, _ = export(name)
    prefixed = onnx.compose.add_prefix(onx, "first/")
    onnx.checker.check_model(prefixed, full_check=True)
    for rows in (X[:1], X):
        fed = {f"first/{name}": values for name, values in feeds(onx, rows).items()}
        np.testing.assert_array_equal(session(prefixed).run(None, fed)[0], run(onx, rows)[0])


@pytest.mark.slow
@needs(onnx, "1.18")
@pytest.mark.parametrize("name", MODELS)
def test_the_reference_evaluator(name):
    onx, X, above_rows = export(name)
    rows = X[: above_rows + 1].copy()
    if isinstance(rows, np.ndarray):
        rows[0, 0] = np.nan
    for batch in (rows[:1], rows):
        (got,) = ReferenceEvaluator(onx).run(None, feeds(onx, batch))
        np.testing.assert_allclose(got, run(onx, batch)[0], rtol=1e-5, atol=1e-5)


def test_the_metadata_is_strict_json():
    X, y = shops(text=object)
    categories = {"town": [np.nan, *X.town.unique()], "tier": list(X.tier.unique())}
    onx = to_onnx(cat(cat_features=list(categories)).fit(X, y), X[:1], options={"categories": categories})
    fields = json.loads(onx.metadata_props[0].value, parse_constant=pytest.fail)
    assert fields["options"][""]["categories"]["town"] == [None, *X.town.unique()]
