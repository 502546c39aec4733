"""What the guards cost: a file against the one that the same description gives without its rejections."""

from dataclasses import replace

import datasets
import models
import timing
from sizes import size
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from skl2onnx_ext.frontend.describe import describe_for_checks
from skl2onnx_ext.lowering.lower import lower

N_TRAINING_ROWS = 20_000


def checked(X):
    if (X["distance"] <= 0).any():
        raise ValueError("a distance must be positive")
    return X.assign(speed=X["distance"] / (X["hour"] + 1), hour=X["hour"].astype(int))


def _encoded(numbers):
    encoder = OneHotEncoder(), datasets.FLIGHT_CATEGORICALS
    return make_pipeline(make_column_transformer((numbers, datasets.FLIGHT_NUMBERS), encoder), models.lightgbm(100))


def _cases():
    X, y, _ = datasets.flights_with_text()
    X, y = X[:N_TRAINING_ROWS], y[:N_TRAINING_ROWS]
    numbers = X[datasets.FLIGHT_NUMBERS].astype(float)
    complete, gaps = numbers.fillna(0), numbers.mask(numbers.cumsum() % 10 == 0)
    yield "GradientBoosting, which rejects NaN", GradientBoostingRegressor(n_estimators=size(100)), complete, y
    forest = RandomForestRegressor(size(100), max_depth=8, max_samples=0.2, random_state=0)
    yield "a forest, on rows with NaN", forest, gaps.to_numpy("float32"), y
    yield "a scaler and a strict one-hot encoder", _encoded(StandardScaler()), X, y
    yield "the same with an imputer, on rows with NaN", _encoded(SimpleImputer()), X.assign(**gaps), y
    yield "own code that raises", make_pipeline(FunctionTransformer(checked), models.lightgbm(100)), complete, y


def measure():
    """Microseconds per row."""
    results = {}
    for name, model, X, y in _cases():
        model.fit(X, y)
        programs = [describe_for_checks(model, X[:1], {}) for _ in range(2)]
        files = {"guarded": lower(programs[0], name), "plain": lower(replace(programs[1], rejections=()), name)}
        rounds = [timing.of_files_by_batch(files, X, [1, 10_000], threads=1) for _ in range(size(40) // 4 + 1)]
        results[name] = {
            label: {file: min(each[rows][file] for each in rounds) for file in files}
            for label, rows in (("one", 1), ("all", 10_000))
        }
    return results
