"""Core ML models, against the models from which their specifications are written."""

import json
import subprocess
import sys

import catboost
import numpy as np
import onnx
import pandas as pd
import pytest
import sklearn
from coreml_support import FLOAT32, forest_of, glm_of, model_of, nodes_of, pipeline_of, svm_of, trees_of, vectorizer
from damaged_files import damaged, export_or_refusal
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, svm
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction import DictVectorizer
from sklearn.impute import SimpleImputer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, OneHotEncoder, StandardScaler
from support import (
    TENSORS,
    assert_same,
    cat,
    classes,
    forest,
    is_accelerated,
    keep_for_replay,
    needs_accelerator,
    numbers,
    run,
    shops,
    since,
)

import skl2onnx_ext
from skl2onnx_ext import ExportError, verify
from skl2onnx_ext.errors import InputError, RejectedRowError

X, Y = numbers()
X, LABELS = X.astype(float), np.array(["low", "mid", "top"])[classes(Y, 3)]
slow = pytest.mark.slow


def assert_exports(spec, source, rows=X, **arguments):
    onx = to_onnx(spec, rows[:1], **arguments)
    keep_for_replay(onx, rows)
    assert_same(source, onx, rows)
    return onx


@pytest.mark.parametrize("y", [Y, np.c_[Y, -Y], classes(Y), LABELS], ids=["one", "two", "binary", "three"])
def test_forests_with_every_comparison_and_missing_values(y):
    rows = numbers(missing=0.1 * since(sklearn, "1.5"))[0].astype(float)  # old forests reject NaN
    source = forest(ensemble.RandomForestRegressor if y.dtype.kind == "f" else ensemble.RandomForestClassifier)
    assert_exports(forest_of(source.fit(rows, y)), source, rows)


@pytest.mark.parametrize("behavior", range(6))
def test_a_value_on_the_threshold(behavior):
    leaves = [{"nodeId": i, "nodeBehavior": 6, "evaluationInfo": [{"evaluationValue": 2 - i}]} for i in (1, 2)]
    root = {"nodeBehavior": behavior, "branchFeatureValue": 0.1, "trueChildNodeId": 1, "falseChildNodeId": 2}
    nodes = [{**root, "missingValueTracksTrueChild": behavior % 2 == 0}, *leaves]
    rows = np.array([[np.nextafter(0.1, 0)], [0.1], [np.nextafter(0.1, 1)], [np.nan]])
    spec = trees_of(linear_model.LinearRegression().fit(rows[:3], [0, 1, 2]), nodes, [0])
    want = [[1, 1, 0], [1, 0, 0], [0, 1, 1], [0, 0, 1], [0, 1, 0], [1, 0, 1]][behavior]
    assert run(to_onnx(spec, rows[:1]), rows)[0].ravel().tolist() == [*want, behavior % 2 == 0]


def test_trees_of_one_leaf():
    source = forest().fit(X, np.full(len(X), 2.5))
    assert_exports(forest_of(source), source)


@pytest.mark.parametrize(("n_classes", "transform"), [(2, 2), (2, 3), (3, 1)])
def test_boosting(n_classes, transform):
    source = ensemble.GradientBoostingClassifier(n_estimators=4, init="zero").fit(X, classes(Y, n_classes))
    nodes = [
        node
        for i, ((_, output), tree) in enumerate(np.ndenumerate(source.estimators_))
        for node in nodes_of(tree.tree_, tree.tree_.value[:, 0] * 0.1, i, first_output=output)
    ]
    assert_exports(trees_of(source, nodes, [0] * source.estimators_.shape[1], transform), source)


@slow
def test_options_and_contributions_are_those_of_other_trees():
    source = forest().fit(X, Y)
    spec = forest_of(source)
    for options in ({"trees": "tensor"}, {"precision": "double"}, {"precision": "float"}):
        assert_exports(spec, source, options=options)
    ours, theirs = (run(to_onnx(each, X[:1], options={"contributions": True}), X)[-1] for each in (spec, source))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


@slow
@needs_accelerator
def test_the_accelerator_takes_the_trees():
    spec, source, rows = towns()
    assert is_accelerated(assert_exports(spec, source, rows, options={"trees": "accelerated"}))


@slow
def test_the_file_that_catboost_writes(tmp_path):
    rows, y = shops(text=object)
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(float), np.float32))
    texts = list(rows.select_dtypes(object))
    source = cat(catboost.CatBoostRegressor, cat_features=texts, one_hot_max_size=20).fit(rows, y)
    source.save_model(str(tmp_path / "model"), format="coreml", pool=catboost.Pool(rows, y, cat_features=texts))
    pytest.importorskip("coremltools")
    named = rows.set_axis([f"feature_{i}" for i in range(rows.shape[1])], axis=1)
    (got,) = run(to_onnx(tmp_path / "model", named[:1]), named)
    np.testing.assert_allclose(got.ravel(), source.predict(rows), atol=1e-5)


def test_linear_models():
    source = linear_model.Ridge().fit(X, np.c_[Y, X[:, 0]])
    assert_exports(glm_of(source), source)
    source = linear_model.LogisticRegression().fit(X, classes(Y))
    assert_exports(glm_of(source, classEncoding=1), source)
    probit = run(to_onnx(glm_of(source, postEvaluationTransform=1), X[:1], options=TENSORS), X)[1]
    np.testing.assert_allclose(probit[:, 1], special.ndtr(source.decision_function(X)), atol=1e-6)


def test_both_encodings_of_several_classes():
    source = linear_model.LogisticRegression().fit(X, LABELS)
    assert_exports(
        glm_of(source, source.coef_[1:] - source.coef_[0], source.intercept_[1:] - source.intercept_[0]), source
    )
    source = OneVsRestClassifier(linear_model.LogisticRegression()).fit(X, LABELS)
    weights, offsets = ([getattr(each, name)[0] for each in source.estimators_] for name in ("coef_", "intercept_"))
    assert_exports(glm_of(source, weights, offsets, classEncoding=1), source)


@pytest.mark.parametrize("kernel", ["rbf", *(pytest.param(each, marks=slow) for each in ("linear", "poly", "sigmoid"))])
def test_support_vector_machines(kernel):
    source = svm.SVR(kernel=kernel, coef0=0.2).fit(X, Y)
    assert_exports(svm_of(source, is_sparse=True), source)
    for y in (classes(Y), LABELS):
        source = svm.SVC(kernel=kernel, coef0=0.2).fit(X, y)
        assert run(to_onnx(svm_of(source), X[:1]), X)[0].tolist() == source.predict(X).tolist()


@slow
def test_probabilities_of_a_support_vector_machine():
    source = svm.SVC(probability=True, random_state=0).fit(X, LABELS)
    probabilities = run(to_onnx(svm_of(source), X[:1], options=TENSORS), X)[1]
    np.testing.assert_allclose(probabilities, source.predict_proba(X), atol=1e-6)


def step(kind, **fields):
    return model_of(kind, {"x": 5}, {"x": 5}, **fields)


@pytest.mark.parametrize("norm", ["max", "l1", "l2"])
def test_numbers_are_imputed_scaled_and_normalized(norm):
    rows = pd.DataFrame(np.abs(numbers(np.float64, missing=0.1)[0]), columns=list("abcde"))
    source = make_pipeline(SimpleImputer(), StandardScaler(with_mean=norm != "max"), Normalizer(norm))
    source = make_pipeline(*source, linear_model.Ridge()).fit(rows, Y)
    inputs = dict.fromkeys(rows, "double")
    spec = pipeline_of(
        inputs,
        vectorizer(inputs),
        step("imputer", imputedDoubleArray={"vector": source[0].statistics_}, replaceDoubleValue=np.nan),
        step("scaler", shiftValue=-source[1].mean_ if norm != "max" else [], scaleValue=1 / source[1].scale_),
        pipeline_of({"x": 5}, step("identity"), step("normalizer", normType=["max", "l1", "l2"].index(norm))),
        glm_of(source[-1]),
    )
    onx = to_onnx(spec, rows.assign(target=Y).iloc[:1, ::-1])
    assert [each.name for each in onx.graph.input] == list("edcba")
    assert_same(source, onx, rows)
    if norm == "max":
        with pytest.raises(RejectedRowError, match="negative"):
            skl2onnx_ext.load(onx).predict(rows.assign(a=-1e6))


def towns(handle_unknown=1):
    """The spec takes "Kiel" for "Oslo", and passes the towns through integers and back."""
    rng, names = np.random.default_rng(0), ["Köln", "Oslo", "Rome"]
    rows = pd.DataFrame({"town": rng.choice(names, 300).astype(object), "shop": rng.choice([3, 7], 300), "v": X[:, 0]})
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    source = make_pipeline(make_column_transformer((encoder, ["town", "shop"]), remainder="passthrough"), forest())
    source.fit(rows, Y + (rows.town == "Oslo") + rows.shop)
    inputs, text, code = {"town": "string", "shop": "int64", "v": "double"}, {"town": "string"}, {"town": "int64"}
    encoded = {"town": "dictionary", "shop": 2, "v": "double"}
    spec = pipeline_of(
        inputs,
        model_of("imputer", text, text, imputedStringValue="Oslo", replaceStringValue="Kiel"),
        model_of("categoricalMapping", text, code, stringToInt64Map={"map": {"Köln": 9, "Oslo": 4}}, int64Value=-1),
        model_of("categoricalMapping", code, text, int64ToStringMap={"map": {9: "k", 4: "o"}}, strValue="r"),
        model_of("oneHotEncoder", text, {"town": "dictionary"}, stringCategories={"vector": "kor"}, outputSparse=True),
        model_of(
            "oneHotEncoder",
            {"shop": "int64"},
            {"shop": 2},
            int64Categories={"vector": [3, 7]},
            handleUnknown=handle_unknown,
        ),
        vectorizer(encoded, town=3),
        forest_of(source[-1]),
    )
    return spec, source, rows


def test_categories():
    spec, source, rows = towns()
    rows.loc[:20, "shop"] = 5
    onx = assert_exports(spec, source, rows)
    assert run(onx, rows.replace({"Oslo": "Kiel", "Rome": "Lima"}))[0].tolist() == run(onx, rows)[0].tolist()
    report = verify(spec, onx, rows)
    assert report.ok and "not with Core ML" in str(report)
    with pytest.raises(InputError, match="'shop'"):
        to_onnx(spec, rows.drop(columns="shop"))


def test_an_unknown_category_and_missing_text_are_rejected():
    spec, _, rows = towns(handle_unknown=0)
    predictor = skl2onnx_ext.load(to_onnx(spec, rows[:1]))
    for name, value in (("shop", 5), ("town", None)):
        with pytest.raises(RejectedRowError, match=name):
            predictor.predict(rows.assign(**{name: value}))


def test_a_dictionary_comes_as_a_frame():
    rows = towns()[2]
    source = make_pipeline(DictVectorizer(), linear_model.Ridge()).fit(rows.to_dict("records"), Y)
    keys, inputs = {"vector": source[0].feature_names_}, {"record": "dictionary"}
    encoder = model_of("dictVectorizer", inputs, {"x": "dictionary"}, stringToIndex=keys)
    spec = pipeline_of(inputs, encoder, vectorizer({"x": "dictionary"}, x=5), glm_of(source[1]))
    onx = to_onnx(spec, rows[:1])
    np.testing.assert_allclose(run(onx, rows)[0].ravel(), source.predict(rows.to_dict("records")), atol=1e-9)
    rows = rows.drop(columns="shop")
    np.testing.assert_allclose(run(to_onnx(spec, rows[:1]), rows)[0].ravel(), source.predict(rows.to_dict("records")))
    with pytest.raises(InputError, match="no column"):
        to_onnx(spec, rows.add_prefix("other_"))


def test_preprocessing_alone_and_an_array_of_floats():
    spec = model_of("arrayFeatureExtractor", {"x": 5}, {"y": 2}, extractIndex=[4, 1])
    spec.description.input[0].type.multiArrayType.dataType = FLOAT32
    spec.description.output[0].type.multiArrayType.ClearField("dataType")  # as in the files of 2017
    assert run(to_onnx(spec, X[:1]), X / 3)[0].tolist() == (X / 3)[:, [4, 1]].astype(np.float32).tolist()


def test_a_file_a_package_and_an_mlmodel_give_the_same_bytes(tmp_path):
    spec, _, rows = towns()
    (file := tmp_path / "Data" / "com.apple.CoreML" / "model.mlmodel").parent.mkdir(parents=True)
    file.write_bytes(spec.SerializeToString())
    manifest = {"rootModelIdentifier": "a", "itemInfoEntries": {"a": {"path": "com.apple.CoreML/model.mlmodel"}}}
    (tmp_path / "Manifest.json").write_text(json.dumps(manifest))
    model = pytest.importorskip("coremltools").models.MLModel(spec, skip_model_load=True)
    assert len({to_onnx(each, rows[:1]).SerializeToString() for each in (spec, file, tmp_path, model)}) == 1

    (tmp_path / "Data" / "Manifest.json").write_text(json.dumps(manifest).replace("com.apple.CoreML", "../.."))
    with pytest.raises(InputError, match="no entry"):
        to_onnx(tmp_path / "Data", rows[:1])


def root_of(spec):
    return spec.pipeline.models[-1].treeEnsembleRegressor.treeEnsemble.nodes[-1]


CHANGES = {
    "neuralNetwork": lambda spec: spec.pipeline.models[1].neuralNetwork.SetInParent(),
    "mlProgram": lambda spec: spec.mlProgram.SetInParent(),
    "version 99": lambda spec: setattr(spec, "specificationVersion", 99),
    "a field": lambda spec: root_of(spec).MergeFromString(b"\xf8\x07\x01"),
    "nodeBehavior": lambda spec: setattr(root_of(spec), "nodeBehavior", 9),
    "does not exist": lambda spec: setattr(root_of(spec), "branchFeatureIndex", 6),
    "cycle": lambda spec: setattr(root_of(spec), "trueChildNodeId", 0),
    "limit": lambda spec: setattr(spec.pipeline.models[-2].featureVectorizer.inputList[0], "inputDimensions", 2**40),
    "doubles do not": lambda spec: spec.pipeline.models[4].oneHotEncoder.int64Categories.vector.append(2**53 + 1),
    "one predictor": lambda spec: spec.pipeline.models.append(step("identity")),
}


@pytest.mark.parametrize("cause", CHANGES)
def test_the_rest_is_refused_by_name(cause):
    spec, _, rows = towns()
    CHANGES[cause](spec)
    with pytest.raises(ExportError, match=cause):
        to_onnx(spec, rows[:1])


@pytest.fixture(scope="module")
def small_file():
    spec, _, rows = towns()
    spec.pipeline.models[-1].CopyFrom(forest_of(forest(n_estimators=2, max_depth=2).fit(np.c_[X, Y], Y)))
    return spec.SerializeToString(), rows[:1]


@given(data=st.data())
def test_a_damaged_file_exports_or_is_refused(small_file, tmp_path_factory, data):
    (path := tmp_path_factory.getbasetemp() / "damaged.mlmodel").write_bytes(data.draw(damaged(small_file[0])))
    export_or_refusal(path, small_file[1])


@slow
def test_the_command_line_finds_the_columns_by_name(tmp_path):
    spec, source, rows = towns()
    (tmp_path / "model").write_bytes(spec.SerializeToString())
    rows.assign(target=Y).iloc[:, ::-1].to_csv(tmp_path / "rows.csv", index=False)
    words = [sys.executable, "-m", "skl2onnx_ext", "convert", "model", "--sample", "rows.csv", "-o", "out.onnx"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert_same(source, onnx.load(tmp_path / "out.onnx"), rows)
