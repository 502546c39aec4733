"""Random models and pipelines, checked on and beside their thresholds. HYPOTHESIS_PROFILE=long draws more."""

import numpy as np
import onnxruntime
import pytest
from hypothesis import assume, given, reject
from hypothesis import strategies as st
from sklearn import compose, impute
from sklearn import preprocessing as pre
from sklearn.pipeline import make_pipeline, make_union
from support import CLASSIFIERS, ML5, REGRESSORS, TAKE_NAN, TENSORS, assert_same, classes, exported, run, shops, since

SETTINGS = {
    "lgbm": {
        "num_leaves": [2, 9],
        "zero_as_missing": [False, True],
        "boosting_type": ["gbdt", "dart"],
        "max_bin": [7, 255],
    },
    "xgb": {
        "max_depth": [1, 5],
        "tree_method": ["hist", "exact"],
        "missing": [np.nan, 0.0, 1.0],
        "num_parallel_tree": [1, 2],
    },
    "cat": {"depth": [1, 5], "nan_mode": ["Min", "Max"], "grow_policy": ["SymmetricTree", "Lossguide"]},
    "hgb": {"max_leaf_nodes": [2, 9], "max_bins": [7, 255]},
    "gb": {"max_depth": [1, 4], "subsample": [0.7, 1.0]},
    "forest": {"max_depth": [1, None], "max_features": [1, None]},
}
OPSETS = [None, 12, {"": 17, "ai.onnx.ml": 1}, *([ML5] if since(onnxruntime, "1.21") else [])]


@st.composite
def models(draw, libraries=tuple(SETTINGS)):
    library, count = draw(st.sampled_from(libraries)), draw(st.sampled_from([0, 2, 3]))
    settings = {name: draw(st.sampled_from(values)) for name, values in SETTINGS[library].items()}
    return library, (CLASSIFIERS if count else REGRESSORS)[library](**settings), count


@st.composite
def tables(draw, has_nan):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    dtype = np.dtype(draw(st.sampled_from([np.float32, np.float64, np.int32, np.int64])))
    grid = rng.integers(-12, 12, size=(150, 3))
    if dtype.kind == "i":
        return (grid * draw(st.sampled_from([1, 33])) + draw(st.sampled_from([0, np.iinfo(dtype).max // 8]))).astype(
            dtype
        ), grid
    X = grid * draw(st.sampled_from([1e-36, 1e-3, 0.1, 1e15])) + draw(st.sampled_from([0, 0, 1.7e9]))
    X[rng.random(X.shape) < (draw(st.sampled_from([0, 0.2])) if has_nan else 0)] = np.nan
    return X.astype(dtype), grid


def arguments(data, count):
    options = {
        "trees": data.draw(st.sampled_from(["auto", "tensor", "accelerated"])),
        "precision": data.draw(st.sampled_from(["auto", "double"])),
    }
    return {"options": {**options, **(TENSORS if count else {})}, "target_opset": data.draw(st.sampled_from(OPSETS))}


@given(models(), st.data())
def test_any_model_on_any_numbers(drawn, data):
    library, model, count = drawn
    X, grid = data.draw(tables(library in TAKE_NAN))
    assume(library != "cat" or len(np.unique(X[X == X].astype(np.float32))) > 1)
    y = np.sin(grid).sum(axis=1) + 2 * (X[:, 0] != X[:, 0])
    onx = exported(model.fit(X, classes(y, count) if count else y), X, **arguments(data, count))
    if X.dtype.kind == "f":
        ends = [np.inf, -np.inf] if library in ("lgbm", "cat", "hgb") else []
        special = [0.0, -0.0, 3e38, -3e38, 1e-45, *ends, *([np.nan] if library in TAKE_NAN else [])]
    else:
        special = [0, -1, np.iinfo(X.dtype).max, np.iinfo(X.dtype).min]
    odd = np.random.default_rng(0).choice(np.array(special, X.dtype), size=X.shape)
    assert_same(model, onx, np.vstack([X, np.where(grid % 2 == 0, odd, X)]))
    assert len(run(onx, X[:0])[-1]) == 0


NUMBER_STEPS = [
    pre.StandardScaler,
    pre.MinMaxScaler,
    pre.RobustScaler,
    pre.PowerTransformer,
    lambda: pre.QuantileTransformer(n_quantiles=25, output_distribution="normal"),
    lambda: pre.FunctionTransformer(np.abs),
    lambda: pre.FunctionTransformer(np.arcsinh),
    lambda: pre.KBinsDiscretizer(5, encode="onehot-dense", strategy="uniform"),
    lambda: impute.SimpleImputer(missing_values=1, add_indicator=True),
    lambda: make_union(pre.Binarizer(threshold=0.5), pre.MaxAbsScaler()),
]
TEXT_STEPS = [
    lambda: pre.OneHotEncoder(handle_unknown="ignore"),
    lambda: pre.OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3, drop="first"),
    lambda: pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2),
]


@pytest.mark.slow
@given(
    models(),
    st.lists(st.sampled_from(NUMBER_STEPS), max_size=3),
    st.sampled_from(TEXT_STEPS),
    st.sampled_from([0, 1]),
    st.sampled_from([np.float32, np.float64]),
    st.data(),
)
def test_any_pipeline(drawn, number_steps, text_step, sparse_threshold, dtype, data):
    library, model, count = drawn
    (X, y), fresh = shops(8, object, missing=0.1, rows=150), shops(10, object, missing=0.1, rows=80, seed=1)[0]
    X, fresh = (frame.astype({"unit price": dtype, "staff": np.int16}) for frame in (X, fresh))
    numbers = make_pipeline(impute.SimpleImputer(), *(step() for step in number_steps))
    columns = compose.make_column_transformer(
        (text_step(), ["town", "tier"]),
        (numbers, ["staff", "unit price"]),
        remainder="passthrough",
        sparse_threshold=0 if library == "hgb" else sparse_threshold,
    )
    given = arguments(data, count)
    given["options"]["trees"] = data.draw(st.sampled_from(["auto", "accelerated"]))
    try:
        pipeline = make_pipeline(columns, model).fit(X, classes(y, count) if count else y)
    except RuntimeError:  # older releases of PowerTransformer find no power for a constant column
        reject()
    exported(pipeline, fresh, **given)
