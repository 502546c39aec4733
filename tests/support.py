"""Small models and tables, and assertions that share no comparison code with the package."""

import hashlib
import importlib.util
import json
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import sklearn
import xgboost
from packaging.version import Version
from skl2onnx import to_onnx
from sklearn import ensemble

import skl2onnx_ext
from skl2onnx_ext import feeds, verify
from skl2onnx_ext.onnx_utils.builder import Target
from skl2onnx_ext.onnx_utils.opsets import opset_limits
from skl2onnx_ext.onnx_utils.protos import live_nodes

accelerator = importlib.util.find_spec("skl2onnx_ext_accelerator") and importlib.import_module(
    "skl2onnx_ext_accelerator"
)
INSTRUCTION_SETS = accelerator.instruction_sets() if accelerator else []
needs_accelerator = pytest.mark.skipif(not accelerator, reason="needs the accelerator library")

TENSORS = {"zipmap": False}
ML5 = {"": 21, "ai.onnx.ml": 5}


def since(module, version):
    return Version(module.__version__) >= Version(version)


def needs(module, version):
    return pytest.mark.skipif(not since(module, version), reason=f"needs {module.__name__} {version}")


def lgbm(kind=lightgbm.LGBMRegressor, **params):
    return kind(
        **{"n_estimators": 12, "min_child_samples": 4, "min_data_per_group": 2, "verbose": -1, "n_jobs": 1, **params}
    )


def xgb(kind=xgboost.XGBRegressor, **params):
    return kind(**{"n_estimators": 12, "max_depth": 4, "n_jobs": 1, **params})


def cat(kind=catboost.CatBoostRegressor, **params):
    return kind(
        **{"iterations": 12, "depth": 4, "verbose": 0, "thread_count": 1, "allow_writing_files": False, **params}
    )


def hgb(kind=ensemble.HistGradientBoostingRegressor, **params):
    return kind(**{"max_iter": 12, "min_samples_leaf": 4, "random_state": 0, **params})


def gb(kind=ensemble.GradientBoostingRegressor, **params):
    return kind(**{"n_estimators": 12, "random_state": 0, **params})


def forest(kind=ensemble.RandomForestRegressor, **params):
    return kind(**{"n_estimators": 6, "max_depth": 6, "random_state": 0, **params})


REGRESSORS = {"lgbm": lgbm, "xgb": xgb, "cat": cat, "hgb": hgb, "gb": gb, "forest": forest}
CLASSIFIERS = {
    "lgbm": lambda **params: lgbm(lightgbm.LGBMClassifier, **params),
    "xgb": lambda **params: xgb(xgboost.XGBClassifier, **params),
    "cat": lambda **params: cat(catboost.CatBoostClassifier, **params),
    "hgb": lambda **params: hgb(ensemble.HistGradientBoostingClassifier, **params),
    "gb": lambda **params: gb(ensemble.GradientBoostingClassifier, **params),
    "forest": lambda **params: forest(ensemble.RandomForestClassifier, **params),
}
TAKE_NAN = ("lgbm", "xgb", "cat", "hgb", *(["forest"] if since(sklearn, "1.4") else []))


def numbers(dtype=np.float32, targets=1, missing=0.0, rows=300, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 5))
    y = X @ rng.normal(size=(5, targets)) + np.sin(4 * X[:, :1])
    X *= [1, 3, 20, 0.2, 7]
    X[rng.random(X.shape) < missing] = np.nan
    X = np.abs(X) if np.dtype(dtype).kind == "u" else X > 0 if dtype is bool else X
    return X.astype(dtype), y[:, 0] if targets == 1 else y


def cents(dtype):
    """Fit on the even cents, and every odd one lies on a threshold."""
    grid = np.random.default_rng(0).integers(50, size=(400, 3))
    return (1 + grid // 2 / 50).astype(dtype), np.cos(grid).sum(axis=1), (1 + grid / 100).astype(dtype)


def classes(y, count=2):
    return np.searchsorted(np.quantile(y, np.arange(1, count) / count), y)


def shops(n_towns=7, text="category", missing=0.0, rows=400, seed=0):
    rng = np.random.default_rng(seed)
    town, tier = rng.integers(n_towns, size=rows), rng.integers(3, size=rows)
    frame = pd.DataFrame(
        {
            "unit price": rng.gamma(2, 10, rows).round(2),
            "town": np.array([f"town {i}" for i in range(n_towns)], object)[town],
            "staff": rng.integers(1, 40, rows),
            "open late": rng.random(rows) < 0.5,
            "tier": np.array(["Ältere", "basic", "新"], object)[tier],
        }
    )
    y = np.log1p(frame["unit price"]) + 2 * np.sin(town * 7) + frame.staff / 20 * (tier - 1) + frame["open late"]
    for name in ("unit price", "town"):
        frame.loc[rng.random(rows) < missing, name] = np.nan
    return frame.astype({"town": text, "tier": text}), y.to_numpy()


def own_contributions(model, X):
    """A booster's own SHAP values, in the file's layout."""
    if isinstance(model, lightgbm.LGBMModel):
        values = model.predict(X, pred_contrib=True).reshape(len(X), -1, X.shape[1] + 1)
        return values[:, 0] if values.shape[1] == 1 else values
    if isinstance(model, xgboost.XGBModel):
        return model.get_booster().predict(xgboost.DMatrix(X, enable_categorical=True), pred_contribs=True)
    pool = catboost.Pool(X, cat_features=model.get_cat_feature_indices())
    return model.get_feature_importance(pool, type="ShapValues", thread_count=1)


def session(onx, instruction_set=None, threads=1):
    """With the accelerator if an instruction set is given."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as environment:
        path = Path(folder, "model.onnx")
        onnx.save(onx, path)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        if instruction_set is not None:
            environment.setenv("SKL2ONNX_EXT_INSTRUCTION_SET", instruction_set)
            options.register_custom_ops_library(accelerator.library_path())
        return onnxruntime.InferenceSession(str(path), options)


def run(onx, X, instruction_set=None):
    return session(onx, instruction_set).run(None, feeds(onx, X))


def is_accelerated(onx):
    return any(function.domain == "skl2onnx_ext" for function in onx.functions)


def instruction_sets_for(onx):
    """None for the standard operators, and those of the accelerator if it applies."""
    return [None, *(INSTRUCTION_SETS if is_accelerated(onx) else [])]


def operators(onx, with_guards=False):
    """By default only those that compute the predictions."""
    found, waiting = [], [*(onx.graph.node if with_guards else unguarded_nodes(onx))]
    waiting += [node for function in onx.functions for node in function.node]
    for node in waiting:
        found.append(node.op_type)
        waiting += [inner for attribute in node.attribute for inner in attribute.g.node]
    return found


def unguarded_nodes(onx):
    """The guards end in Ifs that fail by name, and otherwise pass the outputs on."""
    guards = [node for node in onx.graph.node if node.op_type == "If" and b"Invalid row: " in node.SerializeToString()]
    names = {}
    for node in guards:
        passed_on = next(each.g.node for each in node.attribute if each.name == "then_branch")
        names.update(zip(node.output, (each.input[0] for each in passed_on), strict=True))
    later = [each for each in onx.graph.node if names.keys() & set(each.input)]
    return [*live_nodes(onx.graph.node, names.values())[0], *later] if guards else list(onx.graph.node)


def plans(onx):
    return json.loads(next(entry.value for entry in onx.metadata_props if entry.key == "skl2onnx_ext"))["plans"]


def assert_same(model, onx, X, tolerance=1e-5):
    for instruction_set in instruction_sets_for(onx):
        assert_outputs_match(model, onx, X, run(onx, X, instruction_set), tolerance)


def assert_outputs_match(model, onx, X, outputs, tolerance):
    for declared, value in zip(onx.graph.output, outputs, strict=True):
        if isinstance(value, np.ndarray):
            dims = [dim.dim_value for dim in declared.type.tensor_type.shape.dim]
            assert [size if dim else 0 for dim, size in zip(dims, value.shape, strict=True)] == dims
    is_classifier = hasattr(model, "predict_proba")
    want, got = (model.predict_proba(X), outputs[1]) if is_classifier else (model.predict(X), outputs[0])
    if isinstance(got, list) and isinstance(got[0], dict):
        got = np.array([[row[label] for label in np.asarray(model.classes_).tolist()] for row in got])
    got, want = (np.hstack(list(each)) if isinstance(want, list) else each for each in (got, want))
    want = np.reshape(want, (X.shape[0], -1))
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max())
    if is_classifier:
        labels, ranked = np.reshape(model.predict(X), (len(want), -1)), np.sort(want, axis=1)
        is_clear = (
            np.abs(want - 0.5).min(axis=1) > 1e-4 if labels.shape[1] > 1 else ranked[:, -1] - ranked[:, -2] > 1e-4
        )
        assert outputs[0].reshape(labels.shape)[is_clear].tolist() == labels[is_clear].tolist()


def keep_for_replay(onx, X):
    """For .ci/replay.py, which runs the file on other runtimes."""
    if not os.environ.get("KEEP_EXPORTS_IN"):
        return
    folder = Path(os.environ["KEEP_EXPORTS_IN"])
    name, fed = hashlib.sha256(onx.SerializeToString()).hexdigest()[:16], feeds(onx, X)
    test = os.environ["PYTEST_CURRENT_TEST"]
    record = {
        "test": test,
        "inputs": fed,
        "outputs": run(onx, X),
        "operators": sorted(set(operators(onx, with_guards=True))),
    }
    record["is_accelerated"] = is_accelerated(onx)
    onnx.save(onx, folder / f"{name}.onnx")
    (folder / f"{name}.json").write_text(json.dumps(record, default=np.ndarray.tolist))


def exported(model, X, tolerance=1e-5, sample=None, **arguments):
    """Exports from `sample` or one row, and checks the saved file on `X` and on rows beside every threshold."""
    if arguments.get("target_opset") == ML5 and not since(onnxruntime, "1.21"):
        pytest.skip("TreeEnsemble needs onnxruntime 1.21")
    onx = to_onnx(model, X[:1] if sample is None else sample, **arguments)
    keep_for_replay(onx, X)
    onnx.checker.check_model(onx, full_check=True)
    assert_same(model, onx, X, tolerance)
    report = verify(model, onx, X if sample is None or isinstance(sample, np.ndarray) else pd.concat([X, sample]))
    assert report.ok, report
    assert not report.notes
    return onx


def default_target():
    return Target(*opset_limits(None), allows=lambda op_type: True)


@contextmanager
def uninstalled():
    skl2onnx_ext.uninstall()
    try:
        yield
    finally:
        skl2onnx_ext.install()


def interface(onx):
    return [(each.name, each.type) for each in (*onx.graph.input, *onx.graph.output)]
