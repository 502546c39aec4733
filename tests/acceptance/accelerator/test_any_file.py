"""`load` accelerates the default export and the files of other converters, and answers as a plain session does."""

from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from click.testing import CliRunner
from skl2onnx import to_onnx
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import (
    CLASSIFIERS,
    INSTRUCTION_SETS,
    REGRESSORS,
    cat,
    classes,
    forest,
    lgbm,
    needs_accelerator,
    numbers,
    run,
    uninstalled,
)
from test_accelerated_files import MODELS, SALES, TEXT, WITH_NAN, X, Y, called, fitted

from skl2onnx_ext import load
from skl2onnx_ext.accelerating import accelerate
from skl2onnx_ext.cli import main

RELEASED = Path(__file__).parents[2] / "released"


def assert_as_plain(onx, rows, monkeypatch):
    """Returns the functions that the library has taken over."""
    want, rewritten = load(onx, accelerate=False).run(rows), accelerate(onx)
    onnx.checker.check_model(rewritten)
    assert not {"TreeEnsembleRegressor", "TreeEnsembleClassifier", "Conv"} & {x.op_type for x in rewritten.graph.node}
    predictors = [load(rewritten, accelerate=False)]
    for instruction_set in INSTRUCTION_SETS:
        monkeypatch.setenv("SKL2ONNX_EXT_INSTRUCTION_SET", instruction_set)
        predictors.append(load(onx))
        assert predictors[-1].is_accelerated
        predictors[-1].run(rows[:1])  # which opens the session for all outputs
    for predictor in predictors:
        for count in (1, 30, len(rows)):
            for name, got in predictor.run(rows[:count]).items():
                assert got.dtype == want[name].dtype
                if got.dtype.kind == "f":
                    np.testing.assert_allclose(got, want[name][:count], rtol=0, atol=1e-5 * np.abs(want[name]).max())
                else:
                    np.testing.assert_array_equal(got, want[name][:count])
    return called(rewritten)


QUICK = ("lightgbm", "symmetric", "CTRs", "lightgbm categories", "sparse one-hot")


@pytest.mark.parametrize("name", [pytest.param(x, marks=() if x in QUICK else pytest.mark.slow) for x in MODELS])
def test_a_default_export(name, monkeypatch):
    _, rows, _, function = MODELS[name]
    onx = to_onnx(fitted(name), rows)
    assert not called(onx)
    assert function in assert_as_plain(onx, rows, monkeypatch)


def test_unused_columns_with_the_names_of_new_tensors(monkeypatch):
    rows = pd.DataFrame(X).add_prefix("x").assign(**{f"a{i}": 1.0 for i in range(9)})
    assert_as_plain(to_onnx(lgbm().fit(rows, Y), rows), rows, monkeypatch)


def test_symmetric_trees_after_a_matrix_whose_width_onnx_cannot_infer(monkeypatch):
    rows = (TEXT["town"] + " " + TEXT["tier"]).to_numpy(object)[:300]
    model = make_pipeline(CountVectorizer(), cat(iterations=450)).fit(rows, SALES[:300])
    assert "SymmetricForest" in assert_as_plain(to_onnx(model, rows), rows, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"one_hot_max_size": 5},
        {"nan_mode": "Max"},
        {"max_ctr_complexity": 6, "depth": 8},
        {"loss_function": "MultiClass"},
    ],
    ids=str,
)
def test_ctrs_of_many_categories(settings, monkeypatch):
    """Pairs of these columns have too many values to be tabulated."""
    rng = np.random.default_rng(0)
    rows = TEXT.assign(street=rng.integers(700, size=len(TEXT)), door=rng.integers(500, size=len(TEXT)).astype(str))
    rows["staff"] = rows["staff"].where(rng.random(len(rows)) > 0.1)
    y, make = SALES + rows["street"] % 3 + rows["door"].str.len(), cat
    if "loss_function" in settings:
        y, make = classes(y, 10), CLASSIFIERS["cat"]
    model = make(iterations=300, cat_features=["town", "tier", "street", "door"], **settings).fit(rows, y)
    shuffled = rows.assign(door=rng.permutation(rows["door"]))
    found = assert_as_plain(to_onnx(model, rows), shuffled, monkeypatch)
    assert "CtrSymmetricForest" in found or "nan_mode" in settings


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["auto", "double"])
def test_an_unpruned_forest_takes_under_16_bytes_a_node(precision, monkeypatch):
    rows, y = numbers(np.float64, rows=20_000)
    model = forest(n_estimators=14, max_depth=None).fit(rows, y)
    n_nodes = sum(each.tree_.node_count for each in model.estimators_)
    onx = to_onnx(model, rows[:1], options={"trees": "accelerated", "precision": precision})
    assert called(onx) == {"CompactForest" + "Double" * (precision == "double")}
    assert onx.ByteSize() < 16 * n_nodes
    rows = np.tile(rows, (4, 1))
    for got in (run(onx, rows, each)[0] for each in (None, *INSTRUCTION_SETS)):
        np.testing.assert_allclose(got[:, 0], model.predict(rows), atol=1e-12 if precision == "double" else 1e-5)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
@pytest.mark.parametrize("name", ["booster", "categories", "double", "frame", "pipeline"])
def test_the_trees_of_an_earlier_release_are_taken_over(release, name):
    """`test_released.py` compares their answers."""
    assert called(accelerate(onnx.load(RELEASED / release / f"{name}.onnx")))


def by_onnxmltools(model, width):
    onnxmltools = pytest.importorskip("onnxmltools")
    convert = onnxmltools.convert_xgboost if hasattr(model, "get_booster") else onnxmltools.convert_lightgbm
    return convert(model, initial_types=[("X", onnxmltools.convert.common.data_types.FloatTensorType([None, width]))])


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("library", ["lgbm", "xgb"])
def test_a_file_of_onnxmltools(library, n_classes, monkeypatch):
    model = (CLASSIFIERS if n_classes else REGRESSORS)[library]().fit(
        WITH_NAN, classes(Y, n_classes) if n_classes else Y
    )
    assert_as_plain(by_onnxmltools(model, X.shape[1]), WITH_NAN, monkeypatch)


def test_the_categories_in_a_file_of_onnxmltools(monkeypatch):
    rows = np.c_[WITH_NAN, np.abs(5 * WITH_NAN[:, 2]).round()].astype(np.float32)
    model = lgbm(min_data_per_group=1, cat_smooth=1).fit(
        rows, 9 * np.sin(7 * np.nan_to_num(rows[:, -1])) + Y, categorical_feature=[5]
    )
    onx = by_onnxmltools(model, 6)
    rewritten = accelerate(onx)
    assert "CategoricalForest" in called(rewritten)
    for instruction_set in (None, *INSTRUCTION_SETS):  # onnxruntime itself misreads some of these chains
        np.testing.assert_allclose(run(rewritten, rows, instruction_set)[0][:, 0], model.predict(rows), atol=1e-4)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_file_of_catboost(n_classes, tmp_path, monkeypatch):
    model = (CLASSIFIERS if n_classes else REGRESSORS)["cat"]().fit(WITH_NAN, classes(Y, n_classes) if n_classes else Y)
    model.save_model(str(tmp_path / "model.onnx"), format="onnx")
    assert_as_plain(onnx.load(tmp_path / "model.onnx"), WITH_NAN, monkeypatch)


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (forest(), 0),
        (CLASSIFIERS["forest"](), 2),
        (CLASSIFIERS["forest"](), 4),
        (ensemble.GradientBoostingClassifier(n_estimators=9), 2),
        (ensemble.GradientBoostingClassifier(n_estimators=9), 3),
        (make_pipeline(SimpleImputer(), StandardScaler(), ensemble.GradientBoostingRegressor(n_estimators=9)), 0),
    ],
)
def test_a_file_of_skl2onnx(model, n_classes, monkeypatch):
    model.fit(X, classes(Y, n_classes) if n_classes else Y)
    with uninstalled():
        onx = to_onnx(model, X[:1])
    assert_as_plain(onx, X, monkeypatch)


@needs_accelerator
def test_another_converter_s_encoder_still_fails_although_no_tree_reads_it():
    rows = TEXT[["staff", "tier"]].astype({"staff": np.float32})
    columns = make_column_transformer((OneHotEncoder(), ["tier"]), ("passthrough", ["staff"]), sparse_threshold=0)
    with uninstalled():
        predictor = load(to_onnx(make_pipeline(columns, forest(max_depth=1)).fit(rows, rows["staff"]), rows[:1]))
    assert predictor.is_accelerated
    with pytest.raises(Exception, match="Unknown Category"):
        predictor.predict(rows.assign(tier="unseen"))


def test_convert_writes_another_converter_s_file_for_the_library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with uninstalled():
        onnx.save(old := to_onnx(CLASSIFIERS["forest"]().fit(X, classes(Y, 3)), X[:1]), "old.onnx")
        onnx.save(to_onnx(StandardScaler().fit(X), X[:1]), "scaler.onnx")
    np.save("rows.npy", X)

    def convert(line, status):
        result = CliRunner().invoke(main, ["convert", *line.split(), "-o", "new.onnx"])
        assert result.exit_code == status, result.output
        assert Path("new.onnx").exists() == (status == 0)
        return " ".join(result.output.split())

    assert "--trees accelerated" in convert("old.onnx --sample rows.npy", 2)
    assert "--precision" in convert("old.onnx --trees accelerated --precision double", 2)
    assert "no trees" in convert("scaler.onnx --trees accelerated", 2)
    assert f"{len(X)} given" in convert("old.onnx --sample rows.npy --trees accelerated", 0)
    np.savetxt("rows.csv", X, delimiter=",")
    assert f"0 of {len(X)} given" in convert("old.onnx --sample rows.csv --trees accelerated", 0)
    convert("old.onnx --trees accelerated", 0)
    assert called(onnx.load("new.onnx")) == {"Forest"}
    np.testing.assert_allclose(load("new.onnx").predict_proba(X), load(old).predict_proba(X), atol=1e-6)
