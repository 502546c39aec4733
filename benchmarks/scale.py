"""How an export grows with the model, and how much memory a million rows take. Needs Linux, for its peak memory."""

import ctypes
import multiprocessing
import re
import time
from pathlib import Path

import datasets
import models
import numpy as np
import pandas as pd
import timing
from lightgbm import LGBMRegressor
from sizes import size
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestRegressor
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skl2onnx_ext import feeds


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def cost_of(work):
    """The memory is the peak above what was in use before."""
    ctypes.CDLL(None).malloc_trim(0)  # else the work would reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5")
    before, start = megabytes("VmRSS"), time.perf_counter()
    work()
    return {"seconds": time.perf_counter() - start, "megabytes": megabytes("VmHWM") - before}


def export_cost(model, X):
    to_onnx(LGBMRegressor(n_estimators=1, verbose=-1).fit(np.eye(2), [0, 1]), np.eye(2))  # imports the exporter
    return cost_of(lambda: to_onnx(model, X))


def inference_cost(onx, X):
    session = timing.session(onx)
    fed = {name: np.resize(tensor, (size(1_000_000), tensor.shape[1])) for name, tensor in feeds(session, X).items()}
    return cost_of(lambda: session.run(None, fed))


def in_new_process(function, *arguments):
    """A new process's heap has no room left over from other work."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def models_of_size(factor, X, y):
    """For each kind of model: the size that grows, the model, and a sample."""
    forest = RandomForestRegressor(size(2 * factor), max_features=3, n_jobs=2, random_state=0)
    forest.fit(X, y + np.random.default_rng(0).random(len(y)))
    yield "tree nodes", sum(tree.tree_.node_count for tree in forest), forest, X[:1]
    targets = np.tile(y[:4000, None], 1 + size(2 * factor - 1))
    yield "targets", targets.shape[1], MultiOutputRegressor(LGBMRegressor(verbose=-1)).fit(X[:4000], targets), X[:1]
    n_categories = size(400 * factor)
    code = np.arange(len(y)) % n_categories
    frame, effect = pd.DataFrame({"category": pd.Categorical(code.astype(str))}), np.sin(code)
    native = LGBMRegressor(verbose=-1, min_data_per_group=2, cat_smooth=1)
    yield "native categories", n_categories, native.fit(frame, effect), frame[:1]
    encoded = make_pipeline(OneHotEncoder(), LGBMRegressor(min_child_samples=2, verbose=-1))
    yield "one-hot categories", n_categories, encoded.fit(frame, effect), frame[:1]


def growth():
    X, y, _ = datasets.flights()
    results = {}
    for label, factor in {"small": 1, "large": 10}.items():
        for name, count, model, sample in models_of_size(factor, X, y):
            results.setdefault(name, {})[label] = {"count": int(count), **in_new_process(export_cost, model, sample)}
    return results


def million_rows():
    return {name: in_new_process(inference_cost, models.exported(name), models.fitted(name)[1]) for name in models.MAIN}
