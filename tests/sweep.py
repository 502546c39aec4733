"""Every predictor and transformer of scikit-learn, exported in several settings and judged by a plain session.

`python docs/fill_estimators.py` writes the outcomes into the manual.
"""

import inspect
from contextlib import suppress

import numpy as np
import onnx
import pandas as pd
from scipy import sparse
from skl2onnx import to_onnx
from sklearn import compose, impute, linear_model, naive_bayes, preprocessing
from sklearn.base import is_classifier
from sklearn.experimental import enable_halving_search_cv, enable_iterative_imputer  # noqa: F401
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import RFE
from sklearn.pipeline import make_pipeline
from sklearn.utils import all_estimators
from support import classes, interface, session, uninstalled

import skl2onnx_ext

ESTIMATORS = {name: cls for name, cls in all_estimators() if hasattr(cls, "predict") or hasattr(cls, "transform")}
SETTINGS = ("float32", "float64", "integers", "frame", "text")
ROWS = PREDICTORS, TRANSFORMERS, PARTLY_REFUSED, REFUSED, NOT_TRIED = (
    *("predictors that are exported", "transformers that are exported"),
    *("refused in some settings", "refused", "not tried, as they take no table"),
)
N_ROWS = 90
#: The classes that take no numbers, with the setting that they are tried in, alone.
OWN_SETTING = {
    "DictVectorizer": "frame",
    **dict.fromkeys(("CountVectorizer", "FeatureHasher", "HashingVectorizer", "TfidfVectorizer"), "text"),
}
WORDS = ["parcel", "late", "refund", "broken", "great", "café", "Zürich", "niño", "never", "box"]

#: Small values that keep fitting quick, for every class that has the parameter.
QUICK = {"random_state": 0, "n_estimators": 4, "cv": 2, "n_init": 1, "n_clusters": 3, "n_components": 2, "k": 2}
SEARCHED = {"alpha": [0.1, 1]}


def members(name):
    if "Regressor" in name:
        return [("line", linear_model.Ridge()), ("other", linear_model.BayesianRidge())]
    return [("line", linear_model.LogisticRegression()), ("other", naive_bayes.BernoulliNB(binarize=0.5))]


def arguments_for(name):
    """Those that it needs, and those without which it does not fit or predict here."""
    steps = [("scaled", preprocessing.MaxAbsScaler()), ("length", preprocessing.Normalizer())]
    needed = {
        "estimator": linear_model.LogisticRegression() if "Classifier" in name else linear_model.Ridge(),
        "estimators": members(name),
        "param_grid": SEARCHED,
        "param_distributions": SEARCHED,
        "steps": steps,
        "transformer_list": steps,
        "transformers": [(*step, columns) for step, columns in zip(steps, ([0], [1, 2]), strict=True)],
    }
    parameters = inspect.signature(ESTIMATORS[name]).parameters
    arguments = {key: value for key, value in QUICK.items() if key in parameters}
    arguments |= {key: needed.get(key) for key, each in parameters.items() if each.default is each.empty}
    if name.endswith("Chain"):
        arguments = {next(iter(parameters)): needed["estimator"]}
    return arguments | {
        "FeatureHasher": {"n_features": 8, "input_type": "string"},
        "LocalOutlierFactor": {"novelty": True},
        "MissingIndicator": {"features": "all"},
        "MLPClassifier": {"hidden_layer_sizes": [6], "max_iter": 20},
        "MLPRegressor": {"hidden_layer_sizes": [6], "max_iter": 20},
        "OneHotEncoder": {"handle_unknown": "ignore"},
        "OrdinalEncoder": {"handle_unknown": "use_encoded_value", "unknown_value": -1},
        "QuadraticDiscriminantAnalysis": {"reg_param": 0.1},
        "QuantileTransformer": {"n_quantiles": N_ROWS},  # plain skl2onnx takes minutes for more
        "RadiusNeighborsClassifier": {"radius": 2.5, "outlier_label": "most_frequent"},
        "RadiusNeighborsRegressor": {"radius": 2.5},
        "SelfTrainingClassifier": {next(iter(parameters), ""): linear_model.LogisticRegression()},
        "SparseCoder": {"dictionary": np.eye(4)},
        "TheilSenRegressor": {"max_subpopulation": 50},
    }.get(name, {})


def table(seed):
    rng = np.random.default_rng(seed)
    X, town = rng.gamma(4, 0.3, (N_ROWS, 4)), rng.integers(4, size=N_ROWS)
    frame = pd.DataFrame(X[:, :2], columns=["price", "weight"]).assign(
        staff=rng.integers(1, 40, N_ROWS),
        town=np.array(["Oslo", "Århus", "Bern", np.nan], object)[town],
        note=[" ".join(rng.choice(WORDS, rng.integers(12, 40))) for _ in range(N_ROWS)],
    )
    frame.loc[rng.random(N_ROWS) < 0.1, "price"] = np.nan
    return X, frame, 3 + X @ [1, 2, 0.5, 0.2] + town / 2 + frame.note.str.count("late").to_numpy()


def rows_for(name, setting, seed):
    """The rows, and a target."""
    X, frame, y = table(seed)
    if name == "DictVectorizer":
        return frame[["weight", "note"]], y
    if name == "FeatureHasher":
        return frame[["note"]].to_numpy(object), y
    if name == "KernelCenterer":
        X = X @ table(0)[0].T
    if setting in ("frame", "text"):
        return (frame if setting == "frame" else frame.note.to_numpy(object)), y
    X = (X * 8).astype(np.int64) if setting == "integers" else X.astype(setting)
    # The first takes only small codes. For the second, Python's own result is then good to four digits.
    if setting == "integers" and name not in ("CategoricalNB", "KernelRidge"):
        X[:, -1] += 20240300  # a day, such as 20240301
    if name == "CategoricalNB":
        return X.clip(0, 2), y
    if name in ("LabelBinarizer", "LabelEncoder"):
        return X[:, 0].clip(0, 2).round(), y
    return X[:, 0] if name == "IsotonicRegression" else X, y


def steps_ahead(setting):
    numbers = make_pipeline(impute.SimpleImputer(), preprocessing.MinMaxScaler(clip=True))
    columns = compose.make_column_transformer(
        (numbers, ["price", "weight", "staff"]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["town"]),
        (TfidfVectorizer(max_features=4), "note"),
        sparse_threshold=0,
    )
    return {"frame": [columns], "text": [TfidfVectorizer()]}.get(setting, [])


def target_for(name, estimator, y):
    has_several = name.startswith(("MultiTask", "MultiOutput", "PLS", "CCA")) or name.endswith("Chain")
    if is_classifier(estimator) or name.startswith(("Neighborhood", "Select", "Generic")):
        labels = classes(y, 2 if "Threshold" in name or has_several else 3)
        return np.c_[labels, classes(np.sin(y))] if has_several else labels
    return np.c_[y, np.sqrt(y)] if has_several else y


def fitted(name, setting):
    """The model and rows that it has not seen, or None if scikit-learn does not take this setting."""
    if OWN_SETTING.get(name, setting) != setting:
        return None
    (X, y), unseen = rows_for(name, setting, 0), rows_for(name, setting, 1)[0]
    estimator, ahead = ESTIMATORS[name](**arguments_for(name)), [] if name in OWN_SETTING else steps_ahead(setting)
    model = make_pipeline(*ahead, estimator) if ahead else estimator
    targets = [] if name in ("LabelBinarizer", "LabelEncoder") else [target_for(name, estimator, y)]
    try:
        results_of(model.fit(input_of(model, X), *targets), unseen)
    except (ValueError, TypeError, AttributeError, IndexError):
        return None
    return model, unseen


def input_of(model, X):
    return X.to_dict("records") if isinstance(model, DictVectorizer) else X


def results_of(model, X):
    """What the file's first outputs must hold. skl2onnx exports RFE as a selector."""
    methods = ["transform"]
    if hasattr(model, "predict") and not isinstance(model[-1] if hasattr(model, "steps") else model, RFE):
        scores = ("predict_proba", "decision_function") if is_classifier(model) else ()
        methods = ["predict", *[each for each in scores if hasattr(model, each)][:1]]
    results = [getattr(model, method)(input_of(model, X)) for method in methods]
    return [each.toarray() if sparse.issparse(each) else each for each in results]


def assert_right(model, onx, X):
    fed = skl2onnx_ext.feeds(onx, X)
    outputs = session(onx).run(None, fed)
    for declared, value in zip(onx.graph.output, outputs, strict=True):
        if isinstance(value, np.ndarray):
            tensor = declared.type.tensor_type
            assert onnx.helper.np_dtype_to_tensor_dtype(value.dtype) == tensor.elem_type
            assert [dim.dim_value or size for dim, size in zip(tensor.shape.dim, value.shape, strict=True)] == [
                *value.shape
            ]
    wanted = [as_matrix(each) for each in results_of(model, X)]
    is_clear = np.ones(N_ROWS, bool)
    if len(wanted) == 2:
        want, got = wanted[1], as_matrix(outputs[1])
        assert_close(got[:, 1:] if want.shape[1] == 1 else got, want)
        if want.shape[1] > 1 and wanted[0].shape[1] == 1:  # a tie may go either way
            is_clear = np.diff(np.sort(want), axis=1)[:, -1] > 1e-4
    assert_close(as_matrix(outputs[0])[is_clear], wanted[0][is_clear])


def as_matrix(result):
    if isinstance(result, list):
        result = [list(row.values()) for row in result] if isinstance(result[0], dict) else np.hstack(result)
    result = np.asarray(result, float)
    assert len(result) == N_ROWS
    return result.reshape(N_ROWS, -1)


def assert_close(got, want):
    """Relative to how much the results vary, so that a large offset hides nothing."""
    spread = np.nanmax(np.abs(want - np.nanmean(want, axis=0)), initial=1e-3)
    np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-4 * spread)


def is_exported(model, X):
    """Raises if the file is wrong. What plain skl2onnx exports rightly must keep its inputs and outputs."""
    try:
        onx = to_onnx(model, X[:1])
    except skl2onnx_ext.ExportError:
        assert right_without_plugin(model, X) is None
        return False
    onnx.checker.check_model(onx, full_check=True)
    assert_right(model, onx, X)
    overflows = isinstance(model, preprocessing.PolynomialFeatures) and X.dtype.kind == "i"  # in skl2onnx's int64
    if not overflows and (plain := right_without_plugin(model, X)) is not None:
        assert interface(onx) == interface(plain)
    return True


def right_without_plugin(model, X):
    with uninstalled(), suppress(Exception):
        onx = to_onnx(model, X[:1])
        assert_right(model, onx, X)
        return onx
    return None


def outcome(name):
    """The row of the manual's table, and what stands there for this class."""
    cases = {setting: case for setting in SETTINGS if (case := fitted(name, setting))}
    refused = [setting for setting, case in cases.items() if not is_exported(*case)]
    if not cases:
        return NOT_TRIED, f"`{name}`"
    if len(refused) == len(cases):
        return REFUSED, f"`{name}`"
    if refused:
        return PARTLY_REFUSED, f"`{name}` ({', '.join(refused)})"
    return PREDICTORS if hasattr(ESTIMATORS[name], "predict") else TRANSFORMERS, f"`{name}`"
