import json

import numpy as np
import onnxmltools
import pytest
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from support import CLASSIFIERS, TENSORS, assert_same, cents, classes, lgbm, numbers, shops

from skl2onnx_ext import InputError, verify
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
