"""YDF's models, judged by its own `predict`."""

import gzip
import shutil
import struct
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from support import classes, exported, is_accelerated, numbers, run, shops

from skl2onnx_ext import ExportError, InputError, RejectedRowError, UnsupportedModelError, load, verify
from skl2onnx_ext.toolkits.ydf import storage

ydf = pytest.importorskip("ydf")
ydf.verbose(0)
slow = pytest.mark.slow


def table(seed):
    """Being missing tells something about the target. Another seed has unseen categories."""
    X, y = shops(40 + 3 * seed, object, missing=0.15, seed=seed)
    rng = np.random.default_rng(seed)
    X["time"] = 1.7e9 + 128.0 * rng.integers(20, size=len(X))  # neighbours in float32
    X["shop"] = rng.choice([-3, 7, 2**40, 12, 99][: 4 + seed], len(X))
    X["code"] = rng.integers(-1, 6, len(X))
    y = y + 3 * X["unit price"].isna() + 2 * X.town.isna() + (X.time > 1.7e9 + 50) + 2 * (X.shop == 7) + X.code % 3
    return X, y.to_numpy()


X, Y = table(0)
ROWS = table(1)[0]
ROWS.loc[:3, "town"], ROWS.loc[4:7, "unit price"], ROWS.loc[8:10, "time"] = (
    "",
    [np.inf, -np.inf, 1e39, 0],
    [np.nan, 0, 1e12],
)

BOOSTED, FOREST = ydf.GradientBoostedTreesLearner, ydf.RandomForestLearner
CATEGORICAL, REGRESSION = ydf.Semantic.CATEGORICAL, {"task": ydf.Task.REGRESSION}
OBLIQUE, BINS = {"split_axis": "SPARSE_OBLIQUE"}, {"discretize_numerical_columns": True}
COUNTS = Y.clip(0).round()
AS_CATEGORIES = [
    ("shop", CATEGORICAL),
    ("open late", CATEGORICAL),
    ydf.Column("code", CATEGORICAL, is_already_integerized=True),
]
#: The learner, the label and the settings.
MODELS = {
    "regression": (BOOSTED, Y, REGRESSION),
    "three classes": (BOOSTED, classes(Y, 3), {}),
    "votes": (FOREST, classes(Y, 3), {}),
    "isolation": (ydf.IsolationForestLearner, None, {}),
    "oblique": (BOOSTED, Y, REGRESSION | OBLIQUE),
    "numbers as categories": (BOOSTED, Y, {"features": AS_CATEGORIES, "include_all_columns": True, **REGRESSION}),
    "two classes": (BOOSTED, Y > 7, {}),
    "focal": (BOOSTED, Y > 7, {"loss": "BINARY_FOCAL_LOSS"}),
    "logits": (BOOSTED, classes(Y, 3), {"apply_link_function": False}),
    "absolute error": (BOOSTED, Y, {"loss": "MEAN_AVERAGE_ERROR", **REGRESSION}),
    "poisson": (BOOSTED, COUNTS, {"loss": "POISSON", **REGRESSION}),
    "poisson at its limit": (BOOSTED, COUNTS * 3e7, {"loss": "POISSON", **REGRESSION}),
    "poisson without a link": (BOOSTED, COUNTS, {"loss": "POISSON", "apply_link_function": False, **REGRESSION}),
    "ranking": (BOOSTED, classes(Y, 4), {"task": ydf.Task.RANKING, "ranking_group": "group"}),
    "dart": (BOOSTED, Y, {"forest_extraction": "DART", **REGRESSION}),
    "constant": (BOOSTED, Y * 0, REGRESSION),
    "missing conditions": (FOREST, Y, {"allow_na_conditions": True, **REGRESSION}),
    "random imputation": (FOREST, Y, {"missing_value_policy": "RANDOM_LOCAL_IMPUTATION", **REGRESSION}),
    "oblique with local imputation": (BOOSTED, Y, {"missing_value_policy": "LOCAL_IMPUTATION"} | REGRESSION | OBLIQUE),
    "boosted bins": (BOOSTED, Y, REGRESSION | BINS),
    "forest of bins": (FOREST, Y, REGRESSION | BINS),
    "oblique weights": (FOREST, Y > 7, {"sparse_oblique_weights": "CONTINUOUS", **OBLIQUE}),
    "mean probabilities": (FOREST, classes(Y, 3), {"winner_take_all": False}),
    "cart": (ydf.CartLearner, Y > 7, {}),
    "uplift": (
        FOREST,
        Y,
        {"task": ydf.Task.NUMERICAL_UPLIFT, "uplift_treatment": "treated", "features": ["staff", "town"]},
    ),
    "oblique isolation": (ydf.IsolationForestLearner, None, OBLIQUE),
}
QUICK = list(MODELS)[:6]


def train(learner, data, **settings):
    size = {} if learner is ydf.CartLearner else {"num_trees": 6}
    return learner(num_threads=1, **size, **({"label": "y"} if "y" in data else {}), **settings).train(data)


@cache
def fitted(name):
    learner, y, settings = MODELS[name]
    others = {"group": X.index // 10, "treated": X.index % 2}
    data = X.assign(**{key: values for key, values in others.items() if key in settings.values()})
    return train(learner, data if y is None else data.assign(y=y), **settings)


def assert_predicts_as_ydf(model, onx, rows=ROWS):
    want = model.predict(rows)
    np.testing.assert_allclose(load(onx).predict(rows), want, rtol=0, atol=1e-5 * np.abs(want).max())


@pytest.mark.parametrize("name", [name if name in QUICK else pytest.param(name, marks=slow) for name in MODELS])
def test_every_row_gets_the_answer_of_predict(name):
    model = fitted(name)
    onx = exported(model, X[model.input_feature_names()])
    assert [each.name for each in onx.graph.output] == ["variable"]
    assert_predicts_as_ydf(model, onx)


@slow
@pytest.mark.parametrize("learner", [BOOSTED, FOREST])
def test_a_calibration_is_kept(learner):
    model = train(learner, X.assign(y=Y > 7))
    before = model.predict(X)
    model.calibrate(X.assign(y=Y > 7))
    assert np.abs(model.predict(X) - before).max() > 0.01
    assert_predicts_as_ydf(model, exported(model, X))


def test_the_training_table_serves_as_the_sample():
    onx = to_onnx(fitted("regression"), X.assign(y=Y).iloc[:1, ::-1])
    assert len(onx.graph.input) == X.shape[1]
    assert_predicts_as_ydf(fitted("regression"), onx)


@slow
@pytest.mark.parametrize("name", ["regression", "oblique"])
@pytest.mark.parametrize("options", [{"trees": "accelerated"}, {"precision": "double"}, {"inputs": "matrix"}], ids=str)
def test_the_options_apply(name, options):
    onx = to_onnx(fitted(name), X[:1], options=options)
    assert is_accelerated(onx) == ("trees" in options)
    assert_predicts_as_ydf(fitted(name), onx)


@slow
@pytest.mark.parametrize("name", ["regression", "three classes", "votes", "missing conditions"])
def test_contributions_and_leaves_are_those_of_ydf(name):
    model = fitted(name)
    onx = to_onnx(model, X[:1], options={"contributions": True, "decision_leaf": True})
    outputs = dict(zip((each.name for each in onx.graph.output), run(onx, ROWS), strict=True))
    values, _ = model.predict_shap(ROWS)
    want = np.stack([values[name] for name in model.input_feature_names()], axis=-1)
    np.testing.assert_allclose(outputs["contributions"][..., :-1].reshape(want.shape), want, atol=1e-5)
    assert (outputs["decision_leaf"] == model.predict_leaves(ROWS.assign(y=MODELS[name][1]))).all()


def test_a_feature_of_several_dimensions_takes_an_array():
    array, y = numbers(missing=0.1)
    model = train(BOOSTED, {"x": array, "y": y}, **REGRESSION)
    assert load(to_onnx(model, array[:1])).predict(array) == pytest.approx(model.predict({"x": array}), abs=1e-5)


@slow
@pytest.mark.parametrize("values", [[True, False, np.nan], [1, 5, None], ["nan", "", "<OOD>", "None", " "]], ids=str)
def test_odd_categories(values):
    position = X.index % len(values)
    rows = X[["staff"]].assign(odd=pd.Series(np.array(values, object)[position], dtype=object))
    model = train(BOOSTED, rows.assign(y=Y + 5 * position), features=["staff", ("odd", CATEGORICAL)], **REGRESSION)
    assert_predicts_as_ydf(model, to_onnx(model, rows[:5]), rows)


def test_a_number_that_is_no_code_is_rejected():
    with pytest.raises(RejectedRowError, match="'code' is no code from -1 to 5"):
        load(to_onnx(fitted("numbers as categories"), X[:1])).predict(X.assign(code=6))


@slow
@pytest.mark.parametrize("name", ["two classes", "votes"])
def test_a_scoring_function_may_call_it(name):
    model = fitted(name)

    def score(rows):
        rows = rows.assign(staff=rows.staff + 1)
        return pd.DataFrame(
            {"label": model.predict_class(rows), "first": model.predict(rows).reshape(len(rows), -1)[:, 0]}
        )

    got, want = load(to_onnx(score, X[:5])).predict(X), score(X)
    assert list(got["label"]) == list(want["label"])
    assert got["first"] == pytest.approx(want["first"], abs=1e-5)


def test_what_cannot_be_exported_is_refused_by_name():
    data = {"tags": [["a", "b"], ["c"]] * 30, "y": np.arange(60.0)}
    of_sets = train(BOOSTED, data, features=[("tags", ydf.Semantic.CATEGORICAL_SET)], **REGRESSION)
    with pytest.raises(UnsupportedModelError, match="'tags' has the semantic CATEGORICAL_SET"):
        to_onnx(of_sets, pd.DataFrame({"tags": ["a"]}))
    with pytest.raises(InputError, match="'open late' was fitted with booleans"):
        to_onnx(fitted("regression"), X.astype({"open late": int})[:1])
    with pytest.raises(UnsupportedModelError, match="no engine"):
        to_onnx(train(BOOSTED, X.assign(y=Y), missing_value_policy="LOCAL_IMPUTATION", **REGRESSION), X[:1])


@pytest.fixture
def folder(tmp_path):
    fitted("regression").save(str(tmp_path / "model"))
    return tmp_path / "model"


def rewrite_nodes(folder, change):
    (path,) = folder.glob("nodes-*")
    path.write_bytes(change(path.read_bytes()))


def test_every_way_to_store_a_model_gives_the_same_file(folder, tmp_path):
    model = fitted("regression")
    (tmp_path / "bytes").write_bytes(model.serialize())
    model.save(str(tmp_path / "named"), ydf.ModelIOOptions(file_prefix="first_"))
    zipped = shutil.make_archive(tmp_path / "zipped", "zip", folder)
    rewrite_nodes(folder, lambda nodes: b"BS\1\0\1\0\0\0" + gzip.compress(nodes[8:]))
    want = to_onnx(model, X[:1])
    for path in (folder, tmp_path / "bytes", tmp_path / "named", zipped):
        assert to_onnx(path, X[:1]) == want
    assert verify(folder, want, X).ok


@slow
def test_the_command_line_takes_a_folder_and_a_csv_with_the_label(tmp_path):
    model = fitted("numbers as categories")
    model.save(str(tmp_path / "model"))
    X.assign(y=Y).to_csv(tmp_path / "rows.csv", index=False)
    words = [sys.executable, "-m", "skl2onnx_ext", "convert", "model", "--sample", "rows.csv", "-o", "out.onnx"]
    subprocess.run(words, cwd=tmp_path, check=True)
    assert_predicts_as_ydf(model, tmp_path / "out.onnx")


def with_first_node(change):
    def changed(nodes):
        end = 12 + struct.unpack_from("<I", nodes, 8)[0]
        node = storage.messages("model.decision_tree.decision_tree").Node.FromString(nodes[12:end])
        copies = change(node.condition) or 1
        return nodes[:8] + (struct.pack("<I", node.ByteSize()) + node.SerializeToString()) * copies + nodes[end:]

    return changed


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda nodes: nodes[:-3], "truncated"),
        (lambda nodes: nodes[:8], "fewer trees"),
        (lambda nodes: b"BS\7" + nodes[3:], "unknown format"),
        (with_first_node(lambda condition: setattr(condition, "attribute", 99)), "no feature"),
        (with_first_node(lambda condition: condition.condition.Clear()), "the condition None"),
        (with_first_node(lambda condition: 100_000), "deeper than"),
    ],
)
def test_damaged_nodes_are_refused(folder, change, cause):
    rewrite_nodes(folder, change)
    with pytest.raises(ExportError, match=cause):
        to_onnx(folder, X[:1])


@pytest.mark.parametrize(
    "change",
    [
        lambda stored: setattr(stored.header, "label_col_idx", 99),
        lambda stored: setattr(stored.data_spec.columns[1], "is_unstacked", True),
    ],
)
def test_a_damaged_header_is_refused(change, tmp_path):
    change(stored := storage.from_bytes(fitted("regression").serialize()))
    (tmp_path / "model").write_bytes(stored.to_bytes())
    with pytest.raises(ExportError, match="column"):
        to_onnx(tmp_path / "model", X[:1])


@slow
@pytest.mark.parametrize("name", ["votes", "oblique", "numbers as categories", "boosted bins"])
def test_a_folder_with_changed_bytes_is_exported_rightly_or_refused(name, tmp_path):
    fitted(name).save(str(tmp_path))
    rng, files = np.random.default_rng(0), {path: path.read_bytes() for path in sorted(tmp_path.glob("*[b1]"))}
    for path, intact in [*files.items()] * 5:
        changed = np.frombuffer(intact, np.uint8).copy()
        changed[rng.integers(min(len(changed), 400), size=2)] = rng.integers(256, size=2)
        path.write_bytes(changed.tobytes())
        try:
            onx = to_onnx(tmp_path, X[:1])
        except ExportError:
            pass
        else:
            assert verify(tmp_path, onx, X, made_up_rows=False).ok
        path.write_bytes(intact)
