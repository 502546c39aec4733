"""Labels, and skl2onnx's options for the layout of the outputs."""

import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import CLASSIFIERS, TENSORS, classes, exported, forest, lgbm, numbers, run

from skl2onnx_ext import verify
from skl2onnx_ext.onnx_utils import metadata

X, Y = numbers()
NAMES = np.array(["low", "mid, or so", "höch"])[classes(Y, 3)]


def names(onx):
    return [output.name for output in onx.graph.output]


@pytest.mark.parametrize("library", sorted(set(CLASSIFIERS) - {"xgb"}))
@pytest.mark.parametrize(
    "labels", [NAMES, Y > 0, classes(Y) * 9 - 2, classes(Y, 3) * 2.0], ids=["text", "flags", "gaps", "floats"]
)
def test_labels_of_every_kind(library, labels):
    model = CLASSIFIERS[library]().fit(X, labels)
    onx = exported(model, X)
    assert names(onx) == ["output_label", "output_probability"]
    assert metadata.read(onx)["classes"] == model.classes_.tolist()


@pytest.mark.parametrize("library", ["lgbm", "forest", "hgb"])
def test_a_single_class(library):
    model = CLASSIFIERS[library]().fit(X, np.full(len(X), 7))
    label, probabilities = run(to_onnx(model, X[:1], options=TENSORS), X)
    assert set(label) == {7}
    np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=1e-6)


def test_the_options_of_a_classifier_pass_through_a_pipeline():
    model = make_pipeline(StandardScaler(), CLASSIFIERS["lgbm"]()).fit(X, NAMES)
    columns = to_onnx(model, X[:1], options={"zipmap": "columns"})
    assert names(columns) == ["output_label", "shöch", "slow", "smid, or so"]
    np.testing.assert_allclose(np.column_stack(run(columns, X)[1:]), model.predict_proba(X), atol=1e-6)
    listed = to_onnx(model, X[:1], options={id(model): {"zipmap": False, "output_class_labels": True}})
    assert run(listed, X)[2].tolist() == model.classes_.tolist()
    numbered = to_onnx(model, X[:1], options={"lgbmclassifier__nocl": True})
    assert model.classes_[run(numbered, X)[0]].tolist() == model.predict(X).tolist()
    assert all(verify(model, onx, X).ok for onx in (columns, listed, numbered))


@pytest.mark.parametrize("library", ["lgbm", "xgb", "cat", "hgb", "gb"])
@pytest.mark.parametrize("count", [2, 3])
def test_raw_scores(library, count):
    model = CLASSIFIERS[library]().fit(X, classes(Y, count))
    onx = to_onnx(model, X[:1], options={"raw_scores": True, **TENSORS})
    margin = run(onx, X)[1] / (2 if count == 2 else 1)
    np.testing.assert_allclose(
        np.exp(margin) / np.exp(margin).sum(axis=1, keepdims=True), model.predict_proba(X), atol=1e-5
    )
    assert verify(model, onx, X).ok


def test_leaves_and_paths_keep_the_numbers_of_scikit_learn():
    model = forest(max_depth=3).fit(X, Y)
    _, paths, leaves = run(to_onnx(model, X[:1], options={"decision_leaf": True, "decision_path": True}), X)
    np.testing.assert_array_equal(leaves, model.apply(X))
    assert ["".join(row) for row in paths] == ["".join(map(str, row)) for row in model.decision_path(X)[0].toarray()]


def test_several_targets_give_a_sequence():
    model = MultiOutputClassifier(CLASSIFIERS["cat"]()).fit(X, np.c_[classes(Y), classes(Y)[::-1]])
    onx = exported(model, X, options={"zipmap": False, "output_class_labels": True})
    assert [each.tolist() for each in run(onx, X)[2]] == [[0, 1], [0, 1]]


def test_an_input_gives_way_to_the_name_of_an_output():
    frame = pd.DataFrame(X, columns=["variable", "v1", "2nd", "a b", "a-b"])
    onx = exported(lgbm().fit(frame, Y), frame)
    assert names(onx) == ["variable"]
    assert [each.name for each in onx.graph.input] == ["variable1", "v1", "_2nd", "a_b", "a_b1"]
