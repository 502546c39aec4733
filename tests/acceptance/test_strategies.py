"""The planner's choice follows the shape of the forest, and gives the same numbers at every batch size."""

from contextlib import nullcontext
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
import sklearn
from onnx.reference import ReferenceEvaluator
from skl2onnx import to_onnx
from sklearn.multioutput import MultiOutputRegressor
from support import (
    CLASSIFIERS,
    ML5,
    REGRESSORS,
    TENSORS,
    assert_same,
    cat,
    classes,
    exported,
    forest,
    lgbm,
    needs,
    numbers,
    operators,
    plans,
    run,
    session,
    shops,
    since,
    xgb,
)

from skl2onnx_ext import UnsupportedModelError, feeds
from skl2onnx_ext.onnx_utils.protos import nodes_of

X, Y = numbers(missing=0.1, rows=600)
BATCH = numbers(missing=0.1, rows=17_001, seed=1)[0]
BATCH[:3] = np.array([np.inf, -np.inf, -0.0])[:, None]
TREE_OPERATORS = {"TreeEnsemble", "TreeEnsembleRegressor", "TreeEnsembleClassifier"}

LARGE = {
    "sorted lightgbm": lambda: lgbm(n_estimators=800).fit(X, Y),
    "sorted lightgbm without NaN": lambda: lgbm(n_estimators=800).fit(np.nan_to_num(X), Y),
    "sorted classes": lambda: CLASSIFIERS["lgbm"](n_estimators=280, learning_rate=0.01).fit(X, classes(Y, 3)),
    "hot path xgboost": lambda: xgb(n_estimators=300, max_depth=5, learning_rate=0.03).fit(np.nan_to_num(X), Y),
    "hot path catboost": lambda: cat(iterations=350, nan_mode="Max").fit(X, Y),
    "symmetric": lambda: cat(iterations=450).fit(X, Y),
    "symmetric classes": lambda: CLASSIFIERS["cat"](iterations=450, nan_mode="Max").fit(X, classes(Y, 3)),
    "symmetric with many outputs": lambda: CLASSIFIERS["cat"](iterations=200, depth=9, border_count=8).fit(
        X, classes(Y, 9)
    ),
}


@cache
def large(name):
    return LARGE[name]()


@pytest.mark.slow
@pytest.mark.parametrize("name", LARGE)
def test_large_forests_at_every_batch_size(name):
    model = large(name)
    layout = TENSORS if hasattr(model, "classes_") and len(model.classes_) else {}
    for dtype, precision in ((np.float32, "auto"), (np.float64, "double")):
        tolerance = 1e-12 if precision == "double" and "XGB" not in type(model).__name__ else 1e-5
        export = exported if precision == "auto" else to_onnx  # verifying every split takes long
        onx = export(model, X.astype(dtype), options={"precision": precision, **layout})
        for rows in (1, 20, 21, 1001, len(BATCH)):
            assert_same(model, onx, BATCH[:rows].astype(dtype), tolerance)
        assert len(run(onx, BATCH[:0].astype(dtype))[-1]) == 0
        assert onx.ir_version <= 10
        assert all(each.version <= {"": 21, "ai.onnx.ml": 3, "local": 1}[each.domain] for each in onx.opset_import)


@pytest.mark.parametrize("name", LARGE)
def test_the_plan_follows_the_shape_and_the_graph_follows_the_plan(name):
    onx = to_onnx(large(name), X[:1])
    (plan,), used = plans(onx), operators(onx)
    assert plan["strategy"] == ("symmetric_row_major" if name.startswith("symmetric") else "tree_operator")
    assert plan.get("large_batch", {}).get("sort_rows", False) == name.startswith("sorted")
    assert plan.get("hot_path", False) != name.startswith("symmetric")
    assert ("TopK" in used) == name.startswith("sorted")
    assert ("If" in used) == name.startswith(("sorted", "symmetric"))
    assert name.startswith("symmetric") or "Neg" in used


def test_the_targets_of_one_model_share_the_nodes_of_the_hot_path_layout():
    whole, y = numbers(targets=3, rows=600)
    used = operators(exported(MultiOutputRegressor(lgbm(n_estimators=70)).fit(whole, y), whole))
    assert (used.count("Imputer"), used.count("Neg"), used.count("TreeEnsembleRegressor")) == (1, 1, 3)


@needs(sklearn, "1.4")
def test_a_random_forest_gets_the_hot_path_layout_without_filling_in_missing_values():
    whole, y = numbers(rows=600)
    used = operators(exported(forest(n_estimators=100, max_depth=None).fit(whole, y), whole))
    assert used == ["Neg", "Concat", "TreeEnsembleRegressor", "Div"]


def test_a_small_forest_is_one_node():
    assert operators(to_onnx(lgbm(n_estimators=50).fit(X, Y), X[:1])) == ["TreeEnsembleRegressor"]


@pytest.mark.parametrize("library", ["lgbm", "xgb", "gb"])
def test_two_classes_cost_three_nodes_more(library):
    whole, y = numbers()
    onx = exported(CLASSIFIERS[library]().fit(whole, classes(y)), whole, options=TENSORS)
    assert len(operators(onx)) == 4


def test_catboost_is_far_smaller_as_tensors():
    model = large("symmetric")
    default, plain = (to_onnx(model, X[:1], options={"trees": trees}) for trees in ("auto", "operator"))
    assert not TREE_OPERATORS & set(operators(default))
    assert operators(plain) == ["TreeEnsembleRegressor"]
    assert 8 * default.ByteSize() < plain.ByteSize()


@pytest.mark.parametrize("library", REGRESSORS)
@pytest.mark.parametrize(
    "arguments", [{"options": {"trees": "tensor"}}, {"black_op": TREE_OPERATORS}], ids=["option", "black_op"]
)
def test_tensor_only_export_uses_the_main_domain_alone(library, arguments):
    whole, y = numbers(np.float64)
    onx = exported(REGRESSORS[library]().fit(whole, y), whole, **arguments)
    assert [each.domain for each in onx.opset_import] == [""]


def test_tensor_only_export_loops_down_deep_trees():
    whole, y = numbers()
    model = forest(max_depth=None).fit(whole, y)
    assert operators(exported(model, whole, options={"trees": "tensor"}, target_opset=12)).count("Loop") == 2


def test_white_op_leaves_the_plain_operator():
    onx = exported(large("sorted lightgbm"), X, white_op={"TreeEnsembleRegressor"})
    assert operators(onx) == ["TreeEnsembleRegressor"]


@pytest.mark.parametrize("opset", [12, None])
def test_many_sets_run_in_chunks(opset):
    frame, y = shops(150, rows=3000)
    model = lgbm(n_estimators=30, cat_smooth=1).fit(frame, y)
    onx = exported(model, frame, target_opset=opset)
    assert "Loop" in operators(onx)
    assert len(run(onx, frame[:0])[0]) == 0


def test_only_the_safe_subset_of_the_operator_is_written():
    frame, y = shops()
    (trees,) = (
        node
        for node in nodes_of(to_onnx(CLASSIFIERS["lgbm"]().fit(frame, classes(y)), frame))
        if "Tree" in node.op_type
    )
    attributes = {attribute.name: attribute for attribute in trees.attribute}
    assert trees.op_type == "TreeEnsembleRegressor"
    assert set(attributes["nodes_modes"].strings) == {b"BRANCH_LEQ", b"LEAF"}
    assert "post_transform" not in attributes


def test_tree_ensemble_is_written_only_when_named():
    model = lgbm().fit(X, Y)
    with nullcontext() if since(onnxruntime, "1.21") else pytest.warns(UserWarning, match="could not be checked"):
        assert "TreeEnsemble" in operators(to_onnx(model, X[:1], target_opset=ML5))
    assert "TreeEnsemble" not in operators(to_onnx(model, X[:1], target_opset=21))


@pytest.mark.parametrize("trees", ["auto", pytest.param("tensor", marks=needs(onnx, "1.20"))])
@pytest.mark.parametrize("name", ["lgbm", "xgb", "cat", "hgb"])
def test_the_reference_implementation_agrees(name, trees):
    model = CLASSIFIERS[name]().fit(X, classes(Y, 3))
    onx = to_onnx(model, X[:1], options={"trees": trees, **TENSORS})
    fed = feeds(onx, X[:40])
    for got, want in zip(ReferenceEvaluator(onx).run(None, fed), session(onx).run(None, fed), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5)


def test_a_model_past_two_gigabytes_is_refused_with_its_size():
    whole, y = numbers(rows=4000)
    model = forest(n_estimators=12, max_depth=None).fit(
        np.tile(whole, (6, 1)) + np.arange(24_000)[:, None] % 977, np.tile(y, 6)
    )
    with pytest.raises(UnsupportedModelError, match=r"about \d+\.\d GB"):
        to_onnx(model, whole[:1], options={"decision_path": True})


@pytest.mark.parametrize("requested", [None, 17, onnx.defs.onnx_opset_version() - 1])
def test_a_function_has_the_opset_of_its_file_which_is_21_by_default(requested):
    onx = to_onnx(lgbm(n_estimators=520).fit(*numbers()), X[:1], target_opset=requested)
    opsets = [each.version for owner in (onx, *onx.functions) for each in owner.opset_import if not each.domain]
    assert opsets == [requested or 21] * 2
