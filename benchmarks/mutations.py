"""Moves one threshold of a file to the next float, and counts how often `verify` notices.

A moved threshold counts only if some row shows it. Those rows are searched here, apart from `verify`'s own code: real
rows are clipped to the path of the split, and given the one value that now goes the other way.
"""

import copy
import time

import datasets
import numpy as np
import onnxruntime
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sizes import size
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestRegressor
from xgboost import XGBRegressor

from skl2onnx_ext import verify

MUTATIONS, SEARCHED_ROWS, GIVEN_ROWS = size(100), 2000, 100
MODELS = {
    "LightGBM": LGBMRegressor(verbose=-1),
    "XGBoost": XGBRegressor(n_estimators=50),
    "CatBoost": CatBoostRegressor(iterations=50, verbose=0, allow_writing_files=False),
    "random forest": RandomForestRegressor(20, max_depth=8, random_state=0),
}


def tree_attributes(onx):
    (node,) = (node for node in onx.graph.node if node.op_type == "TreeEnsembleRegressor")
    return {attribute.name.removeprefix("nodes_"): attribute for attribute in node.attribute}


def path_box(attributes, node, width):
    """The lowest and the highest value of each column with which a row reaches `node`."""
    tree, number, feature, left, right = (
        np.array(attributes[name].ints) for name in ("treeids", "nodeids", "featureids", "truenodeids", "falsenodeids")
    )
    low, high = np.full(width, -np.inf, np.float32), np.full(width, np.inf, np.float32)
    while number[node]:
        (parent,) = np.flatnonzero((tree == tree[node]) & ((left == number[node]) | (right == number[node])))
        column, threshold = feature[parent], np.float32(attributes["values"].floats[int(parent)])
        if left[parent] == number[node]:
            high[column] = min(high[column], threshold)
        else:
            low[column] = max(low[column], np.nextafter(threshold, np.float32(np.inf)))
        node = parent
    return low, high


def predict(onx, rows):
    return onnxruntime.InferenceSession(onx.SerializeToString()).run(None, {"X": rows})[0]


def mutants(onx, X, rng):
    """Each changed file, with the largest change of a prediction that the search finds."""
    attributes = tree_attributes(onx)
    for node in rng.choice(np.flatnonzero(np.array(attributes["modes"].strings) != b"LEAF"), MUTATIONS, replace=False):
        mutant, old = copy.deepcopy(onx), np.float32(attributes["values"].floats[int(node)])
        new = np.nextafter(old, np.float32(rng.choice([-np.inf, np.inf])))
        tree_attributes(mutant)["values"].floats[int(node)] = new
        rows = np.clip(X[:SEARCHED_ROWS], *path_box(attributes, node, X.shape[1]))
        rows[:, attributes["featureids"].ints[int(node)]] = max(old, new)
        yield mutant, np.abs(predict(mutant, rows) - predict(onx, rows)).max()


def measure():
    X, y, _ = datasets.flights()
    results = {}
    for name, model in MODELS.items():
        onx = to_onnx(model.fit(X, y), X[:1], options={"trees": "operator"})
        start = time.perf_counter()
        report = verify(model, onx, X[:GIVEN_ROWS])
        seconds = time.perf_counter() - start
        shown = [(mutant, change) for mutant, change in mutants(onx, X, np.random.default_rng(0)) if change]
        missed = [change for mutant, change in shown if verify(model, mutant, X[:GIVEN_ROWS]).ok]
        results[name] = {
            "splits": int(report.splits),
            "splits_reached": int(report.splits_reached),
            "seconds": seconds,
            "shown": len(shown),
            "found": len(shown) - len(missed),
            "largest_missed": float(max(missed, default=0) / y.std()),
        }
    return results
