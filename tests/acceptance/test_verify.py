import copy
import json
import re

import numpy as np
import onnxmltools
import pytest
from changed_files import with_last_node
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import CLASSIFIERS, REGRESSORS, TENSORS, assert_same, cat, cents, classes, forest, lgbm, numbers, shops

from skl2onnx_ext import InputError, OptionError, verify
from skl2onnx_ext.onnx_utils.protos import nodes_of


def attribute(onx, name):
    return next(each for node in nodes_of(onx) for each in node.attribute if each.name == name)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_training_rows_are_enough_to_catch_rounded_thresholds(dtype):
    X, y, _ = cents(dtype)
    model = lgbm().fit(X, y)
    theirs = onnxmltools.convert_lightgbm(model, initial_types=[("X", FloatTensorType([None, 3]))])
    assert verify(model, theirs, X, made_up_rows=False).ok
    report = verify(model, theirs, X)
    assert not report.ok
    assert min(report.rows_differing) >= len(X)
    assert "threshold" in report.examples[0].cause
    assert verify(model, to_onnx(model, X[:1]).SerializeToString(), X).ok


def test_a_wrong_missing_direction_is_found_in_data_without_missing_values():
    X, y = numbers(missing=0.2)
    model = lgbm().fit(X, y)
    onx = to_onnx(model, X[:1])
    directions = attribute(onx, "nodes_missing_value_tracks_true").ints
    directions[:] = [0] * len(directions)
    assert "missing" in verify(model, onx, numbers()[0]).examples[0].cause


def test_a_wrong_category_is_found_from_one_row_and_stays_text_in_text_html_and_json():
    X, y = shops()
    X = X.rename(columns={"town": "<b>town"})
    model = lgbm().fit(X, y)
    onx = to_onnx(model, X[:1])
    categories = attribute(onx, "keys_strings").strings
    categories[:] = [category if category.decode() == X.iloc[0, 1] else category + b"?" for category in categories]
    report = verify(model, onx, X[:1])
    assert "'<b>town'" in report.examples[0].cause
    assert "<b>town" in str(report)
    assert "<b>" not in report._repr_html_()
    assert json.loads(report.to_json())["ok"] is False


def test_a_fault_in_the_branch_for_single_rows_is_found():
    X, y = shops(60, rows=1500)
    model = lgbm(n_estimators=60, cat_smooth=1).fit(X, y)
    onx = to_onnx(model, X[:1])
    weights = attribute(onx, "target_weights").floats
    weights[:] = [2 * weight for weight in weights]
    assert_same(model, onx, X)
    assert not verify(model, onx, X, made_up_rows=False).ok


def test_swapped_labels_and_a_different_model():
    X, y = numbers()
    labels = np.array(["a", "b"])[classes(y)]
    model = CLASSIFIERS["lgbm"]().fit(X, labels)
    onx = to_onnx(model, X[:1], options=TENSORS)
    (names,) = (tensor.string_data for tensor in onx.graph.initializer if tensor.string_data)
    names[:] = names[::-1]
    report = verify(model, onx, X)
    assert len(report.labels_differing) > len(X)
    assert "class order" in report.examples[0].cause
    assert "nearly every row" in str(verify(lgbm().fit(X, y), to_onnx(lgbm().fit(X, y + 1), X), X))
    assert "1 scores a row" in verify(model, to_onnx(lgbm().fit(X, y), X), X).problem


def test_a_file_that_does_not_load_and_data_that_does_not_fit():
    X, y = numbers()
    model = lgbm().fit(X, y)
    onx = to_onnx(model, X[:1])
    with pytest.raises(InputError, match="5 columns"):
        verify(model, onx, X[:, :2])
    with pytest.raises(InputError, match="no rows"):
        verify(model, onx, X[:0])
    onx.graph.output[0].type.tensor_type.elem_type = 11
    assert "does not load" in verify(model, onx, X).problem


@pytest.mark.parametrize("library", REGRESSORS)
def test_every_split_is_reached_and_a_threshold_moved_by_one_step_is_found(library):
    X, y = numbers()
    model = REGRESSORS[library]().fit(X, y)
    onx = to_onnx(model, X[:1], options={"trees": "operator"})
    report = verify(model, onx, X[:1])
    assert report.ok
    # A symmetric tree repeats each split in every node of its depth, also where the path rules one side out.
    assert report.splits_reached >= report.splits * (0.8 if library == "cat" else 1) > 0
    is_split = np.array(attribute(onx, "nodes_modes").strings) != b"LEAF"
    candidates = np.flatnonzero(is_split & ((np.array(attribute(onx, "nodes_nodeids").ints) == 0) | (library != "cat")))
    for node, towards in zip(np.random.default_rng(0).choice(candidates, 4), [-np.inf, np.inf] * 2, strict=True):
        changed = copy.deepcopy(onx)
        thresholds = attribute(changed, "nodes_values").floats
        thresholds[node] = np.nextafter(np.float32(thresholds[node]), np.float32(towards))
        assert not verify(model, changed, X[:1]).ok


def test_a_large_offset_hides_no_wrong_leaf():
    X, y = numbers()
    assert not verify(lgbm().fit(X, 1e6 + y / 2), to_onnx(lgbm().fit(X, 1e6 - y / 2), X[:1]), X).ok


def test_small_probabilities_and_predictions_are_judged_on_their_own_scale():
    X, _ = numbers(rows=1000)
    classifier = CLASSIFIERS["lgbm"](n_estimators=80, learning_rate=0.3).fit(X, X[:, 0] > 1)
    regressor = lgbm(n_estimators=80, objective="gamma", learning_rate=0.3).fit(X, np.exp(5 * X[:, 0]))
    for model, options, floor in ((classifier, TENSORS, 5e-6), (regressor, None, regressor.predict(X).max() * 2e-6)):
        onx = to_onnx(model, X[:1], options=options)
        wrong = with_last_node(onx, "Max", np.float32(floor))
        assert verify(model, onx, X).ok
        assert not verify(model, wrong, X, made_up_rows=False).ok
        assert verify(model, wrong, X, made_up_rows=False, tolerance=1e-5).ok


@pytest.mark.parametrize("tolerance", [np.nan, np.inf, -1])
def test_the_tolerance_must_be_a_finite_number(tolerance):
    X, y = numbers()
    model = lgbm().fit(X, y)
    with pytest.raises(OptionError, match="tolerance"):
        verify(model, to_onnx(model, X[:1]), X, tolerance=tolerance)


def test_a_double_member_does_not_tighten_the_tolerance_of_the_others():
    X, y = numbers()
    model = VotingRegressor([("exact", lgbm()), ("plain", forest())]).fit(X, y)
    assert verify(model, to_onnx(model, X[:1], options={"exact__precision": "double"}), X).ok


def test_an_output_after_the_prediction_is_compared():
    X, y = numbers()
    model = forest().fit(X, y)
    onx = to_onnx(model, X[:1], options={"decision_leaf": True})
    assert verify(model, onx, X).ok
    assert "decision_leaf" in verify(model, with_last_node(onx, "Add", np.int64(1)), X).examples[0].onnx


def test_catboost_s_categories_come_from_the_file():
    X, y = shops(text=object)
    model = cat(cat_features=["town", "tier"]).fit(X, y)
    report = verify(model, to_onnx(model, X), X[:1])
    assert report.ok
    assert not report.notes
    assert report.splits_reached > 0


def with_ratio(X):
    return np.column_stack([X, X[:, 0] / (1 + X[:, 1] ** 2)])


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize("step", [FunctionTransformer(with_ratio), PCA()], ids=["ratio", "components"])
def test_rows_are_found_that_pass_splits_on_computed_features(step, rows):
    X, y = numbers(np.float64)
    model = make_pipeline(step, lgbm()).fit(X, y + 9 * with_ratio(X)[:, -1])
    report = verify(model, to_onnx(model, X[:1]), X[:rows])
    assert str(report).startswith("OK: ")
    assert report.splits_reached > 0.9 * report.splits
    assert report.to_dict()["low_coverage"] is False


def test_a_threshold_below_a_ratio_that_moved_by_one_step_is_found():
    X, y = numbers()
    model = make_pipeline(FunctionTransformer(with_ratio), forest(n_estimators=1, max_depth=5))
    onx = to_onnx(model.fit(X, y + 30 * with_ratio(X)[:, -1]), X[:1], options={"trees": "operator"})
    tree = model[-1].estimators_[0].tree_
    is_plain = np.isin(
        attribute(onx, "nodes_values").floats, np.float32(tree.threshold[np.isin(tree.feature, [2, 3, 4])])
    )
    assert tree.feature[0] == 5
    assert is_plain.any()
    for node in np.flatnonzero(is_plain)[:4]:
        changed = copy.deepcopy(onx)
        thresholds = attribute(changed, "nodes_values").floats
        thresholds[node] = np.nextafter(np.float32(thresholds[node]), np.float32(np.inf))
        assert not verify(model, changed, X[:1]).ok


def test_low_coverage_is_in_the_verdict_and_in_the_json():
    X, y = numbers(np.float64)
    far = FunctionTransformer(lambda X: X[:, :4] - X[:, 4:])
    model = make_pipeline(far, lgbm()).fit(X + 1e9 * (np.arange(5) < 4), y)
    report = verify(model, to_onnx(model, X[:1]), X[:1])
    assert report.ok
    assert re.match(rf"OK, with LOW COVERAGE.* only {report.splits_reached} of {report.splits} splits", str(report))
    assert json.loads(report.to_json())["low_coverage"] is True
