"""`trees="accelerated"` gives a standard file. Where the library is installed, each file is also checked with it."""

import json
from functools import cache

import joblib
import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from lightgbm import LGBMRegressor
from skl2onnx import to_onnx
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.linear_model import RANSACRegressor, Ridge
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, OneHotEncoder, StandardScaler
from support import (
    CLASSIFIERS,
    INSTRUCTION_SETS,
    REGRESSORS,
    assert_same,
    cat,
    classes,
    exported,
    forest,
    instruction_sets_for,
    lgbm,
    numbers,
    operators,
    plans,
    run,
    session,
    shops,
    xgb,
)

from skl2onnx_ext import OptionError, feeds, verify
from skl2onnx_ext.cli import main

ACCELERATED = {"trees": "accelerated"}
X, Y = numbers(rows=700)
WITH_NAN = numbers(missing=0.1, rows=700)[0]
FRAME, SALES = shops(60, missing=0.1, rows=1500)
TEXT = shops(60, object, rows=1500)[0]


def one_hot(*steps, remainder="passthrough"):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=len(steps) == 1)
    return make_pipeline(make_column_transformer((encoder, ["town", "tier"]), remainder=remainder), *steps)


#: The model, its data, and the function that the file must call.
MODELS = {
    "lightgbm": (lgbm, WITH_NAN, Y, "Forest"),
    "lightgbm from double": (lgbm, WITH_NAN.astype(np.float64) / 7, Y, "Forest"),
    "large trees": (lambda: forest(max_depth=None), X, Y, "Forest"),
    "several values in a leaf": (CLASSIFIERS["forest"], X, classes(Y, 4), "Forest"),
    "partial sums": (lambda: forest(n_estimators=600, max_depth=2), X, Y, "Forest"),
    "single leaves": (lgbm, X, np.ones(len(X)), "Forest"),
    "a few symmetric trees": (cat, WITH_NAN, Y, "Forest"),
    "symmetric": (lambda: cat(iterations=450), WITH_NAN, Y, "SymmetricForest"),
    "symmetric classes, NaN right": (
        lambda: CLASSIFIERS["cat"](iterations=450, nan_mode="Max"),
        WITH_NAN,
        classes(Y, 3),
        "SymmetricForest",
    ),
    "deep symmetric": (lambda: cat(iterations=170, depth=10, border_count=8), X, Y, "SymmetricForest"),
    "CTRs": (lambda: cat(iterations=100, cat_features=["town", "tier"]), TEXT, SALES, "CtrSymmetricForest"),
    "CTRs in other trees": (
        lambda: cat(iterations=100, cat_features=["town", "tier"], grow_policy="Depthwise"),
        TEXT,
        SALES,
        "CtrForest",
    ),
    "lightgbm categories": (lambda: lgbm(n_estimators=60), FRAME, SALES, "CategoricalForest"),
    "xgboost categories": (lambda: xgb(n_estimators=40, enable_categorical=True), FRAME, SALES, "CategoricalForest"),
    "sparse one-hot": (lambda: one_hot(xgb(n_estimators=100)), TEXT, SALES, "CategoricalForest"),
    "scaled one-hot": (lambda: one_hot(StandardScaler(), lgbm(n_estimators=60)), TEXT, SALES, "CategoricalForest"),
    "one-hot alone": (lambda: one_hot(lgbm(n_estimators=60), remainder="drop"), TEXT, SALES, "CategoricalForest"),
    "one-hot bins": (lambda: make_pipeline(KBinsDiscretizer(20), lgbm(n_estimators=60)), X, Y, "CategoricalForest"),
}


@cache
def fitted(name):
    make, rows, target, _ = MODELS[name]
    return make().fit(rows, target)


def called(onx):
    return {function.name for function in onx.functions if function.domain == "skl2onnx_ext"}


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["auto", "double"])
@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_forest(name, precision):
    _, rows, _, function = MODELS[name]
    model, options = fitted(name), {**ACCELERATED, "precision": precision}
    is_exact = precision == "double" and "xgboost" not in name and "sparse" not in name  # XGBoost sums in float32
    options |= {"zipmap": False} if hasattr(model, "predict_proba") else {}
    onx = exported(model, rows, 1e-12 if is_exact else 1e-5, sample=rows, options=options)
    lookups = {"Forest"} if name == "one-hot bins" else set()  # it finds the bins
    assert called(onx) | lookups == {function + "Double" * (precision == "double")} | lookups
    assert "TreeEnsembleRegressor" not in {node.op_type for node in onx.graph.node}
    for instruction_set in instruction_sets_for(onx):
        assert len(run(onx, rows[:0], instruction_set)[-1]) == 0


@pytest.mark.parametrize("opset", [12, 13, 15, 18, {"": 21, "ai.onnx.ml": 5}])
@pytest.mark.parametrize("name", ["lightgbm from double", "symmetric", "lightgbm categories"])
def test_every_opset(name, opset):
    _, rows, _, function = MODELS[name]
    model = fitted(name)
    onx = to_onnx(model, rows[:1], options={**ACCELERATED, "precision": "double"}, target_opset=opset)
    onnx.checker.check_model(onx, full_check=True)
    assert_same(model, onx, rows, 1e-12)
    assert called(onx) == {function + "Double"}


@pytest.mark.parametrize("name", ["lightgbm", "symmetric", "CTRs", "lightgbm categories"])
def test_the_trees_are_stored_once(name):
    _, rows, _, _ = MODELS[name]
    model = fitted(name)
    accelerated, default = (to_onnx(model, rows, options=options).ByteSize() for options in (ACCELERATED, None))
    assert accelerated < 1.1 * default + 4000


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_library_looks_up_the_codes_of_numerical_categories(dtype):
    rows = np.c_[WITH_NAN[:, :3], np.abs(WITH_NAN[:, 2]).round(), X[:, 3]].astype(dtype)
    model = lgbm(n_estimators=60).fit(rows, np.sin(7 * np.nan_to_num(rows[:, 3])) + Y, categorical_feature=[3])
    onx = exported(model, rows, options=ACCELERATED)
    found = [node.op_type for node in onx.graph.node if node.op_type not in ("Cast", "Identity")]
    assert found == ["Forest", "CategoricalForest"]


def test_a_lookup_that_gives_nan_stays_with_the_standard_operator():
    zigzag = FunctionTransformer(lambda x: np.where(np.abs(x) < 0.2, np.nan, np.abs(np.abs(x) - 1)))
    onx = exported(make_pipeline(zigzag, lgbm()).fit(X, Y), X, options=ACCELERATED)
    assert {"TreeEnsembleRegressor", "Forest"} <= {node.op_type for node in onx.graph.node}


def test_models_of_different_types_and_widths_share_one_function():
    members = [(name, make()) for name, make in REGRESSORS.items()]
    rows = X.astype(np.float64) / 7
    onx = exported(ensemble.VotingRegressor(members).fit(rows, Y), rows, options=ACCELERATED)
    assert [function.name for function in onx.functions] == ["Forest"]
    assert operators(onx).count("Forest") == len(members)


def test_the_option_of_one_step_applies_to_the_file():
    model = ensemble.StackingRegressor([("first", lgbm()), ("second", xgb())], Ridge(), cv=2).fit(X, Y)
    onx = exported(model, X, options={"second__trees": "accelerated"})
    assert {plan["step"]: plan["strategy"] for plan in plans(onx)} == {
        "first": "accelerated_forest",
        "second": "accelerated_forest",
    }


def test_trees_that_feed_other_trees():
    model = ensemble.StackingRegressor([("first", lgbm()), ("second", xgb())], forest(), cv=2).fit(X, Y)
    assert called(exported(model, X, options=ACCELERATED)) == {"Forest", "ForestDouble"}


@pytest.mark.parametrize("opset", [12, None])
def test_trees_inside_a_converter_of_skl2onnx(opset):
    model = RANSACRegressor(xgb(), min_samples=0.9, max_trials=2, random_state=0).fit(X, Y)
    assert called(exported(model, X, options=ACCELERATED, target_opset=opset)) == {"Forest"}


def test_linear_leaves_and_leaf_numbers():
    assert called(exported(lgbm(linear_tree=True).fit(WITH_NAN, Y), WITH_NAN, options=ACCELERATED)) == {"Forest"}
    model = forest().fit(X, Y)
    onx = exported(model, X, options={**ACCELERATED, "decision_leaf": True})
    assert operators(onx).count("Forest") == 2


def test_a_linear_booster_takes_the_option_and_has_nothing_to_accelerate():
    model = xgb(booster="gblinear", max_depth=None).fit(X, Y)
    onx = exported(model, X, options=ACCELERATED)
    assert not called(onx)
    assert verify(model, onx, X).accelerator is None


def test_thousands_of_symmetric_trees_are_added_in_double():
    model = cat(iterations=2100, depth=1).fit(X, Y)
    onx = exported(model, X, 1e-6, options=ACCELERATED)
    assert called(onx) == {"SymmetricForestDouble"}
    assert run(onx, X)[0].dtype == np.float32


def test_a_renamed_function_still_runs():
    model = MultiOutputRegressor(lgbm()).fit(X, np.c_[Y, -Y])
    onx = to_onnx(model, X[:1], options=ACCELERATED)
    prefixed = onnx.compose.add_prefix(onx, "first/")
    np.testing.assert_array_equal(session(prefixed).run(None, feeds(prefixed, X))[0], run(onx, X)[0])


@pytest.mark.parametrize("name", ["lightgbm", "CTRs"])
def test_a_prefix_that_spares_the_functions_keeps_the_file_accelerated(name):
    _, rows, _, function = MODELS[name]
    onx = to_onnx(fitted(name), rows, options=ACCELERATED)
    prefixed = onnx.compose.add_prefix(onx, "first/", rename_functions=False)
    assert called(prefixed) == {function}
    fed = {f"first/{name}": values for name, values in feeds(onx, rows).items()}
    for each in instruction_sets_for(prefixed):
        np.testing.assert_array_equal(session(prefixed, each).run(None, fed)[0], run(onx, rows, each)[0])


def test_ruling_out_the_standard_body_is_refused():
    with pytest.raises(OptionError, match="'TreeEnsembleRegressor' is needed"):
        to_onnx(lgbm().fit(X, Y), X[:1], options=ACCELERATED, black_op={"TreeEnsembleRegressor"})


def test_the_command_line_says_whether_the_library_applies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    joblib.dump(LGBMRegressor(verbose=-1).fit(X, Y), "model.joblib")
    np.save("rows.npy", X)

    def printed(line):
        result = CliRunner().invoke(main, line.split())
        assert result.exit_code == 0, result.output
        return " ".join(result.output.split())

    printed("convert model.joblib --sample rows.npy -o default.onnx")
    printed("convert model.joblib --sample rows.npy -o fast.onnx --trees accelerated")
    assert json.loads(printed("inspect default.onnx --json"))["accelerator"]["in_file"] is False
    assert json.loads(printed("inspect fast.onnx --json"))["accelerator"]["installed"] == bool(INSTRUCTION_SETS)
    inspected, verified = printed("inspect fast.onnx"), printed("verify model.joblib fast.onnx rows.npy")
    if INSTRUCTION_SETS:
        assert f"Accelerator: runs the trees with {INSTRUCTION_SETS[0]}" in inspected
        assert f"without the accelerator and with it ({INSTRUCTION_SETS[0]})" in verified
    else:
        assert "Accelerator: not installed" in inspected
        assert "without the accelerator only" in verified
    printed("doctor fast.onnx")
