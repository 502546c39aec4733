"""The forms that a Spark model and its sample take, the options, and what is refused."""

from decimal import Decimal

import numpy as np
import onnx
import pandas as pd
import pytest
from spark_support import assert_matches, exported, spark, spark_frame, transformed
from support import classes, run, shops

# isort: split
from pyspark.ml import Pipeline, PipelineModel, classification, evaluation, feature, regression, tuning
from skl2onnx import to_onnx
from skl2onnx.common.data_types import DoubleTensorType, Int64TensorType, StringTensorType

from skl2onnx_ext import (
    Average,
    InputError,
    OptionError,
    UnfittedModelError,
    UnsupportedModelError,
    insert_casts,
    load,
    verify,
)

pytestmark = pytest.mark.usefixtures("spark_session")

FRAME, Y = shops(text=object)
X = FRAME[["unit price", "town", "staff"]]
NAMES = np.array(["low", "middle", "high"], object)
UNCHECKED = {"check": False, "zipmap": False}
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def train():
    return spark_frame(X.assign(y=Y, grade=NAMES[classes(Y, 3)], is_high=classes(Y)))


@pytest.fixture(scope="module")
def features(train):
    indexer = feature.StringIndexer(inputCols=["town", "grade"], outputCols=["index", "label"], handleInvalid="skip")
    assembler = feature.VectorAssembler(inputCols=["unit price", "index", "staff"], outputCol="features")
    return Pipeline(stages=[indexer, assembler]).fit(train)


@pytest.fixture(scope="module")
def forest(train, features):
    """Nested, and with text labels."""
    trees = classification.RandomForestClassifier(numTrees=4, seed=0).fit(features.transform(train))
    namer = feature.IndexToString(inputCol="prediction", outputCol="predicted")
    return PipelineModel([features, trees, namer.setLabels(features.stages[0].labelsArray[1])])


@pytest.fixture(scope="module")
def boosted(train, features):
    """A bare model."""
    return classification.GBTClassifier(labelCol="is_high", maxIter=3).fit(features.transform(train))


@pytest.fixture(scope="module")
def want(forest, train):
    return transformed(forest, train)


def test_the_outputs_are_those_of_a_scikit_learn_classifier(forest, train, want):
    onx = to_onnx(forest, train)
    assert [each.name for each in onx.graph.input] == ["unit_price", "town", "staff"]
    assert [each.name for each in onx.graph.output] == ["output_label", "output_probability"]
    predictor = load(onx)
    assert predictor.classes_.tolist() == forest.stages[-1].getLabels()
    assert predictor.predict(X).tolist() == want.predicted.tolist()
    np.testing.assert_allclose(predictor.predict_proba(X), np.stack(want.probability), atol=1e-6)
    assert predictor.metadata["versions"]["pyspark"] == spark().version


def test_a_row_that_spark_skips_gets_no_answer(forest):
    rows = X[:20].assign(town=X.town[:20].astype(object).mask(X.index[:20] == 7, "new"))
    want = transformed(forest, rows.assign(grade="low"))
    labels, probabilities = run(to_onnx(forest, X, options=UNCHECKED), rows)
    assert np.delete(labels, 7).tolist() == want.predicted.tolist()
    assert labels[7] == ""
    assert np.isnan(probabilities).all(axis=1).tolist() == [row == 7 for row in range(20)]


@pytest.mark.parametrize(
    "options",
    [
        {"inputs": "matrix", "precision": "double"},
        {"trees": "accelerated", "output_class_labels": True},
        pytest.param({"inputs": "matrix", "trees": "tensor"}, marks=slow),
        pytest.param({"inputs": "flat", "precision": "float"}, marks=slow),
    ],
    ids=str,
)
def test_options(forest, want, options):
    onx = to_onnx(forest, X, options={id(forest): {"zipmap": False}, **options})
    if options.get("precision") == "float":
        want = transformed(forest, X.astype({"unit price": np.float32}).assign(grade="low"))
    labels, probabilities, *_ = run(onx, X)
    assert labels.tolist() == want.predicted.tolist()
    tolerance = 1e-12 if options.get("precision") == "double" else 1e-6
    np.testing.assert_allclose(probabilities, np.stack(want.probability), rtol=0, atol=tolerance)


def test_contributions_add_up_to_the_probabilities(forest, want):
    predictor = load(to_onnx(forest, X, options={"contributions": True, "nocl": True}))
    outputs = predictor.run(X)
    assert predictor.contribution_names == list(X.columns)
    assert outputs["output_label"].tolist() == want.prediction.tolist()
    np.testing.assert_allclose(outputs["contributions"].sum(axis=2), np.stack(want.probability), atol=1e-5)


@slow
@pytest.mark.parametrize("thresholds", [[0.11, 0.6, 0.29], [0.5, 0.0, 0.5]])
def test_thresholds_on_three_classes(forest, train, want, thresholds):
    model = forest.copy({forest.stages[1].thresholds: thresholds})
    changed = transformed(model, train)
    assert not changed.predicted.equals(want.predicted)
    assert_matches(to_onnx(model, X, options={"zipmap": False}), X, changed)


def test_the_first_class_wins_where_the_probabilities_equal_the_thresholds():
    rows = pd.DataFrame({"x": np.repeat([0.0, 1], 10), "label": np.repeat([0, 1, 0, 1], [7, 3, 2, 8])})
    assembler = feature.VectorAssembler(inputCols=["x"], outputCol="features")
    tree = classification.DecisionTreeClassifier().setThresholds([0.7, 0.3])
    onx = exported(Pipeline(stages=[assembler, tree]).fit(spark_frame(rows)), rows, rows)
    assert run(onx, rows)[0].tolist() == rows.x.tolist()


def test_initial_types_without_a_sample(forest, want):
    types = [DoubleTensorType([None, 1]), StringTensorType([None, 1]), Int64TensorType([None, 1])]
    onx = to_onnx(forest, initial_types=list(zip(X.columns, types, strict=True)), options={"zipmap": False})
    assert_matches(onx, X, want)


def test_a_bare_model_takes_a_matrix(boosted, features, train):
    vectors = features.transform(train)
    rows = pd.DataFrame(vectors.collect(), columns=vectors.columns)
    matrix = np.stack(rows.features)
    matrix[::7, 1], matrix[1::7, 1], matrix[::5, 0] = 99, np.nan, np.nan
    files = [to_onnx(boosted, sample, "bare", options=UNCHECKED) for sample in (vectors, rows, matrix)]
    assert files[0] == files[1] == files[2]
    assert_matches(files[0], np.stack(rows.features), transformed(boosted, vectors))
    assert verify(boosted, files[0], matrix).ok

    raw = to_onnx(boosted, matrix, options={"zipmap": False, "raw_scores": True})
    margins = [row.rawPrediction for row in boosted.transform(vectors).collect()]
    np.testing.assert_allclose(run(raw, np.stack(rows.features))[1], margins, atol=1e-6)


def test_verify_finds_a_threshold_that_is_one_step_off(features, train):
    tree = regression.DecisionTreeRegressor(labelCol="y").fit(features.transform(train))
    model = PipelineModel([features, tree])
    onx = to_onnx(model, X, options={"check": False, "trees": "operator", "precision": "double"})
    (tensor,) = (each.t for node in onx.graph.node for each in node.attribute if each.name == "nodes_values_as_tensor")
    tensor.CopyFrom(onnx.numpy_helper.from_array(np.nextafter(onnx.numpy_helper.to_array(tensor), -np.inf)))
    assert not verify(model, onx, X).ok


@slow
def test_a_vector_beside_other_columns(features, train):
    vectors = features.transform(train)
    assembler = feature.VectorAssembler(inputCols=["is_high", "features"], outputCol="all", handleInvalid="keep")
    tree = regression.DecisionTreeRegressor(featuresCol="all", labelCol="y", predictionCol="")
    model = Pipeline(stages=[assembler, tree]).fit(vectors)
    onx = to_onnx(model, vectors)
    assert load(onx).signature.column_names == ["is_high", "features[0]", "features[1]", "features[2]"]
    assert verify(model, onx, vectors).ok


@slow
@pytest.mark.parametrize("kind", [tuning.CrossValidator, tuning.TrainValidationSplit])
def test_a_tuning_result_that_was_saved_and_loaded(kind, features, train, tmp_path):
    tree = regression.DecisionTreeRegressor(labelCol="y")
    search = kind(
        estimator=tree,
        estimatorParamMaps=[{tree.maxDepth: 0}, {tree.maxDepth: 3}],
        evaluator=evaluation.RegressionEvaluator(labelCol="y"),
    )
    if kind is tuning.CrossValidator:
        model = Pipeline(stages=[features, search.setNumFolds(2)]).fit(train)
    else:
        model = search.setEstimator(Pipeline(stages=[*features.stages, tree])).fit(train)
        model.save(str(tmp_path / "model"))
        model = type(model).load(str(tmp_path / "model"))
    exported(model, train, X.assign(grade="low"), precision="double")


def test_other_stages_and_models_are_refused_by_name(features, boosted, train):
    class Doubling(feature.VectorAssembler):
        def _transform(self, dataset):
            return super()._transform(dataset.withColumn("staff", 2 * dataset.staff))

    normalizer = feature.Normalizer(inputCol="features", outputCol="unit")
    late = feature.Bucketizer(inputCol="prediction", outputCol="bucket", splits=[0, 1, 2])
    refused = {
        rf"step '{normalizer.uid}' \(Normalizer\): it is not among": PipelineModel([features, normalizer, boosted]),
        "export Normalizer: it is not among": normalizer,
        r"\(Doubling\): it has its own `transform`": PipelineModel([Doubling(), boosted]),
        r"\(Bucketizer\): the only stage that can follow": PipelineModel([features, boosted, late]),
        "PipelineModel: it has no tree model": features,
    }
    for message, model in refused.items():
        with pytest.raises(UnsupportedModelError, match=message):
            to_onnx(model, X)
    with pytest.raises(UnfittedModelError, match="Pipeline: it is not fitted"):
        to_onnx(Pipeline(stages=[features]), X)
    with pytest.raises(UnsupportedModelError, match="Spark"):
        insert_casts(boosted, np.zeros((1, 3)))
    with pytest.raises(InputError, match="Spark"):
        to_onnx(Average([boosted, boosted]), np.zeros((1, 3)))


def test_a_sample_that_does_not_suit_the_model(forest, boosted):
    for sample, message in [
        (X.drop(columns="staff"), "reads the column 'staff', which the data lacks"),
        (X.to_numpy(), "Give a frame with the columns"),
        (X.assign(town=1.0), "column 'town' was fitted with categories such as 'town"),
        (X.assign(town=Decimal(1)), "Column 'town' holds decimals"),
        (X.assign(staff="many"), "column 'staff' holds text"),
    ]:
        with pytest.raises(InputError, match=message):
            to_onnx(forest, sample)
    with pytest.raises(InputError, match="fitted on 3 columns, but gets 2"):
        to_onnx(boosted, np.zeros((1, 2)))
    with pytest.raises(OptionError, match="no raw scores"):
        to_onnx(forest, X, options={"raw_scores": True})
