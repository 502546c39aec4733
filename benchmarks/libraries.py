"""Pipelines and models of other libraries, as a file and as Python's `predict`."""

import datasets
import skrub
from against_python import compare_with_python
from feature_engine import encoding, imputation, outliers
from interpret.glassbox import ExplainableBoostingRegressor
from models import lightgbm
from sizes import size
from sklearn.pipeline import make_pipeline

COLUMNS = ["carrier", "origin", "dest", "month", "day", "sched_dep_time", "dep_delay", "distance"]
FITTED_ROWS = size(5000)


def measure():
    flights = datasets.all_flights()
    X, y, rows = datasets.split(flights[COLUMNS], flights["arr_delay"])
    X, y = X[:FITTED_ROWS], y[:FITTED_ROWS]
    chain = make_pipeline(
        imputation.MeanMedianImputer(),
        encoding.RareLabelEncoder(tol=0.01, n_categories=2),
        encoding.MeanEncoder(unseen="encode"),
        outliers.Winsorizer(variables=["dep_delay"]),
        lightgbm(200),
    )
    vectorizer = make_pipeline(skrub.TableVectorizer(cardinality_threshold=200), lightgbm(200))
    ebm = ExplainableBoostingRegressor(n_jobs=1, outer_bags=size(2)).fit(X, y)
    return {
        "four steps of feature-engine, LightGBM": compare_with_python(chain.fit(X, y), rows),
        "skrub's TableVectorizer, LightGBM": compare_with_python(vectorizer.fit(X, y), rows),
        "EBM": compare_with_python(ebm, rows),
        'EBM, `trees="operator"`': compare_with_python(ebm, rows, {"trees": "operator"}),
    }
