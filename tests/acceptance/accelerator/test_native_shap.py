"""The accelerator's SHAP values, under every instruction set."""

from itertools import product
from math import comb

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skl2onnx import to_onnx
from sklearn.tree import DecisionTreeRegressor
from support import (
    CLASSIFIERS,
    INSTRUCTION_SETS,
    REGRESSORS,
    classes,
    forest,
    keep_for_replay,
    lgbm,
    needs_accelerator,
    numbers,
    own_contributions,
    session,
    shops,
)

from skl2onnx_ext import feeds, load
from skl2onnx_ext.lowering import cost_model

pytestmark = needs_accelerator
SEEDS = st.integers(0, 2**16)


def export(model, X, **options):
    return to_onnx(model, X, options={"contributions": True, "trees": "accelerated", "check": False, **options})


def assert_native_values(onx, X, want, tolerance):
    assert any(node.domain == "skl2onnx_ext" and "TreeShap" in node.op_type for node in onx.graph.node)
    for instruction_set in INSTRUCTION_SETS:
        (got,) = session(onx, instruction_set).run(["contributions"], feeds(onx, X))
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max())


def by_definition(model, X):
    """The mean, over all orders of the features, of what knowing each adds to the tree's expected value."""
    tree, n = model.tree_, X.shape[1]

    def expected(node, known):
        if tree.children_left[node] < 0:
            return np.broadcast_to(tree.value[node, :, 0], (len(X), tree.n_outputs))
        children, feature = (tree.children_left[node], tree.children_right[node]), tree.feature[node]
        share = tree.weighted_n_node_samples[children[0]] / tree.weighted_n_node_samples[node]
        left = X[:, [feature]] <= tree.threshold[node] if known[feature] else share
        return left * expected(children[0], known) + (1 - left) * expected(children[1], known)

    values = np.zeros((len(X), tree.n_outputs, n + 1))
    for known in product([False, True], repeat=n):
        weights = [1 / (n * comb(n - 1, sum(known) - each)) * (1 if each else -1) for each in known]
        values += expected(0, known)[:, :, None] * [*weights, not any(known)]
    return values.squeeze(1) if tree.n_outputs == 1 else values


@settings(max_examples=15)
@given(SEEDS, st.integers(1, 6), st.sampled_from([2, 5, 20, 90]), st.sampled_from([1, 3]), st.booleans())
def test_small_trees_match_the_definition(seed, width, n_leaves, n_targets, is_double):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(9, size=(200, width)).astype(float), rng.normal(size=(200, n_targets))
    model = DecisionTreeRegressor(max_leaf_nodes=n_leaves, random_state=0).fit(
        X, y, sample_weight=rng.lognormal(0, 3, 200)
    )
    rows = rng.integers(18, size=(37, width)) / 2  # many lie on a threshold
    onx = export(model, X[:1], precision="double" if is_double else "auto")

    assert_native_values(onx, rows, by_definition(model, rows), 1e-12 if is_double else 2e-6)


@pytest.mark.parametrize("name", ["lgbm", "xgb", "cat"])
@settings(max_examples=6)
@given(SEEDS, st.integers(1, 11), st.sampled_from([0, 2, 3]), st.sampled_from([0, 0.2]), st.sampled_from([3, 40]))
def test_boosters_match_their_own_values(name, seed, depth, n_classes, missing, n_towns):
    X, y = shops(n_towns, object if name == "cat" else "category", missing, seed=seed)
    X = X.fillna({"town": ""}) if name == "cat" else X
    params = {
        "lgbm": {"max_depth": depth, "num_leaves": 100},
        "xgb": {"max_depth": depth, "enable_categorical": True},
        "cat": {"depth": depth, "iterations": 3, "cat_features": ["town", "tier"], "one_hot_max_size": 3},
    }
    model = (CLASSIFIERS if n_classes else REGRESSORS)[name](**params[name])
    model.fit(X, classes(y, n_classes) if n_classes else y)

    assert_native_values(export(model, X), X[:150], own_contributions(model, X[:150]), 3e-6)


@pytest.mark.parametrize(("precision", "tolerance"), [("auto", 3e-6), ("double", 1e-12)])
def test_a_path_of_many_features(precision, tolerance):
    """Each split takes a few rows off a chain, so that the tree needs several walks."""
    X = np.repeat(np.eye(40), 3, axis=0)
    model = lgbm(n_estimators=2, num_leaves=40, min_child_samples=1, min_data_in_bin=1).fit(X, X @ 1.3 ** np.arange(40))
    rows = np.r_[X[::9], np.random.default_rng(0).random((30, 40)) < 0.3]

    assert model.booster_.trees_to_dataframe().node_depth.max() > 20
    onx = export(model, X[:1], precision=precision)
    assert_native_values(onx, rows, own_contributions(model, rows), 3e-6)
    # At this depth LightGBM's own algorithm loses seven digits. The standard nodes use another one than the library.
    assert_native_values(onx, rows, session(onx).run(None, {"X": rows})[1], tolerance)


@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
@pytest.mark.parametrize("precision", ["auto", "double"])
@pytest.mark.parametrize("name", ["lgbm", "cat", "forest"])
def test_a_row_has_the_same_bits_in_any_batch_on_any_number_of_threads(name, precision, instruction_set):
    X, y = numbers(rows=700)
    onx = export(REGRESSORS[name]().fit(X, y), X[:1], precision=precision)
    one, three = (session(onx, instruction_set, threads) for threads in (1, 3))
    (want,) = one.run(["contributions"], {"X": X})

    assert np.array_equal(three.run(["contributions"], {"X": X})[0], want)
    for start, size in product([0, 5, 500], [0, 1, 2, 3, 4, 17, 33, 129]):
        assert np.array_equal(one.run(["contributions"], {"X": X[start:][:size]})[0], want[start:][:size])


def test_an_unpruned_forest_needs_no_tables(monkeypatch):
    shap = pytest.importorskip("shap")
    X, y = numbers(rows=3000)
    model = forest(n_estimators=3, max_depth=None).fit(X, y)
    monkeypatch.setattr(cost_model, "SHAP_MAX_TABLE_BYTES", 0)
    onx, explainer = export(model, X[:1]), shap.TreeExplainer(model)
    want = np.c_[explainer.shap_values(X[:40]), np.full(40, explainer.expected_value)]
    keep_for_replay(onx, X[:40])

    assert_native_values(onx, X[:40], want, 3e-6)
    np.testing.assert_allclose(session(onx).run(None, {"X": X[:40]})[1], want, rtol=0, atol=3e-6 * np.abs(want).max())


def test_load_runs_it_for_a_default_file():
    X, y = numbers()
    model = lgbm().fit(X, y)
    onx = to_onnx(model, X[:1], options={"contributions": True})
    native, standard = (load(onx, accelerate=each).run(X)["contributions"] for each in (True, False))

    assert {node.domain for node in onx.graph.node} <= {"", "ai.onnx.ml", "local"}
    assert np.array_equal(native, session(export(model, X[:1]), INSTRUCTION_SETS[0]).run(None, {"X": X})[1])
    assert np.array_equal(standard, session(onx).run(None, {"X": X})[1])
    assert not np.array_equal(native, standard)


def test_a_default_file_still_explains_under_a_prefix():
    X, y = numbers()
    onx = to_onnx(lgbm().fit(X, y), X[:1], options={"contributions": True})
    prefixed = session(onnx.compose.add_prefix(onx, "p_"))

    assert np.array_equal(prefixed.run(None, {"p_X": X})[1], session(onx).run(None, {"X": X})[1])
