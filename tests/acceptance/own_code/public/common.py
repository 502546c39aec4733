"""What the restated functions share: their registry, and synthetic tables."""

import pickle
import zlib

import joblib
import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, svm, tree
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

CASES = {}
ABSENT = object()
YES_NO = ["Yes", "No"]


def case(build=None, *, refused=None):
    """Register `build(folder)`, which fits its models and returns `(function, rows)`.

    Rows that are a frame or a matrix are passed whole. Rows that are a list are passed one by one: a dict as the only
    argument, or as keywords if the function's parameters are its keys. `refused` says why the function is not row-wise.
    """
    if build is None:
        return lambda build: case(build, refused=refused)
    CASES[build.__name__] = build, refused
    return build


class HttpError(Exception):
    """Stands for a web framework's HTTP exception."""

    def __init__(self, status_code, detail=""):
        super().__init__(status_code, detail)
        self.status_code, self.detail = status_code, detail


def tables(spec=None, /, **more):
    """A training frame of 300 rows and a fresh one of 60.

    A column is a range of integers `(0, 9)`, a range of floats `(0.0, 9.0)`, a list of choices, or `draw(rng, n)`.
    """
    spec = {**(spec or {}), **more}
    rng = np.random.default_rng(zlib.crc32(" ".join(spec).encode()))

    def draw(kind, n):
        if callable(kind):
            return kind(rng, n)
        if isinstance(kind, list):
            return [kind[i] for i in rng.permutation(np.arange(n) % len(kind))]
        if isinstance(kind[0], int):
            return rng.integers(kind[0], kind[1] + 1, n)
        return rng.uniform(*kind, n).round(2 if kind[1] - kind[0] > 5 else 4)

    return [pd.DataFrame({name: draw(kind, n) for name, kind in spec.items()}) for n in (300, 60)]


def dates(form=None, start="2022-01-01", days=900):
    """A column of moments for `tables`: text in the given format, or datetimes."""

    def draw(rng, n):
        moments = pd.Timestamp(start) + pd.to_timedelta(rng.integers(0, days * 86400, n), unit="s")
        return list(moments.strftime(form)) if form else moments

    return draw


def holes(frame, *columns):
    """The frame with a seventh of each of these columns missing, never in the first row."""
    frame = frame.copy()
    for i, name in enumerate(columns):
        frame[name] = frame[name].mask(np.arange(len(frame)) % 7 == 1 + i % 6)
    return frame


def vary(frame, *changes):
    """The frame with each dict of values written into two rows, never the first."""
    frame = frame.copy()
    for i, change in enumerate(changes * 2):
        for name, value in change.items():
            frame.loc[2 + 2 * i, name] = value
    return frame


def records(frame, *changes):
    """The rows as dicts, with each dict of changes applied to two of them, never the first. `ABSENT` removes a key."""
    rows = frame.to_dict("records")
    for i, change in enumerate(changes * 2):
        rows[2 + 2 * i] = {k: v for k, v in {**rows[2 + 2 * i], **change}.items() if v is not ABSENT}
    return rows


def signal(X):
    """A noisy standardised function of every column."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(X.toarray() if hasattr(X, "toarray") else X)
    total = rng.normal(0, 0.4, len(frame))
    for _, column in frame.items():
        values = column.astype(float) if pd.api.types.is_numeric_dtype(column) else pd.factorize(column)[0]
        ranks = pd.Series(np.asarray(values)).rank(pct=True).fillna(0.5).to_numpy()
        total += (ranks - 0.5) * rng.choice([-3, -2, 2, 3])
    return (total - total.mean()) / total.std()


def classes(X, names=2):
    """Balanced labels: `names` is their count or their list."""
    names = np.arange(names) if isinstance(names, int) else np.array(names)
    return names[pd.qcut(signal(X), len(names), labels=False)]


def amounts(X, mean=100.0, spread=30.0):
    """A regression target."""
    return mean + spread * signal(X)


def estimator(kind, **options):
    """A tiny unfitted model. Kinds that end in `_r` are regressors."""
    family, regress = kind.removesuffix("_r"), kind.endswith("_r")
    small = {"n_estimators": 8, "max_depth": 4, "random_state": 0}
    if family == "xgb":
        import xgboost

        pair, given = (xgboost.XGBClassifier, xgboost.XGBRegressor), {**small, "n_jobs": 1, "learning_rate": 0.5}
    elif family == "lgb":
        import lightgbm

        pair = lightgbm.LGBMClassifier, lightgbm.LGBMRegressor
        given = {**small, "n_jobs": 1, "learning_rate": 0.5, "verbose": -1}
    elif family == "cat":
        import catboost

        pair = catboost.CatBoostClassifier, catboost.CatBoostRegressor
        given = {**small, "thread_count": 1, "learning_rate": 0.7, "verbose": 0, "allow_writing_files": False}
    else:
        pair, given = {
            "linear": ((linear_model.LogisticRegression, linear_model.Ridge), {"max_iter": 200}),
            "tree": ((tree.DecisionTreeClassifier, tree.DecisionTreeRegressor), {"max_depth": 5, "random_state": 0}),
            "forest": ((ensemble.RandomForestClassifier, ensemble.RandomForestRegressor), {**small, "max_depth": 6}),
            "boost": (
                (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor),
                {**small, "learning_rate": 0.5},
            ),
            "svm": ((svm.SVC, svm.SVR), {}),
        }[family]
    return pair[regress](**{**given, **options})


def fit(kind, X, y=None, **options):
    """A tiny model fitted on `X`, by default to a target made from it."""
    if y is None:
        y = amounts(X) if kind.endswith("_r") else classes(X)
    return estimator(kind, **options).fit(X, y)


def scaled(kind, X, y=None, **options):
    """A fitted scaler, and a model fitted on its output."""
    scaler = StandardScaler().fit(X)
    return scaler, fit(kind, scaler.transform(X), y, **options)


def encoder(frame):
    """An unfitted transformer that imputes and scales numbers, one-hot encodes text and drops dates."""
    numbers = [c for c in frame if pd.api.types.is_numeric_dtype(frame[c])]
    texts = [c for c in frame if c not in numbers and frame[c].dtype.kind not in "mM"]
    return ColumnTransformer(
        [
            ("numbers", make_pipeline(SimpleImputer(), StandardScaler()), numbers),
            ("texts", OneHotEncoder(handle_unknown="ignore", sparse_output=False), texts),
        ]
    )


def piped(kind, frame, y=None, **options):
    """A fitted pipeline of `encoder` and a tiny model."""
    if y is None:
        y = amounts(frame) if kind.endswith("_r") else classes(frame)
    return make_pipeline(encoder(frame), estimator(kind, **options)).fit(frame, y)


def then_model(features, train, kind="forest_r"):
    """The feature function of a frame, followed by a pipeline fitted on its output."""
    model = piped(kind, features(train.copy()))
    return lambda df: model.predict(features(df))


def dumped(path, value):
    """Save with joblib, and return the path."""
    joblib.dump(value, path)
    return path


def pickled(path, value):
    """Save with pickle, and return the path."""
    path.write_bytes(pickle.dumps(value))
    return path


def same(names, kind):
    """Several columns of one kind, for `tables`."""
    return dict.fromkeys(names, kind)
