"""A predictor takes memory in proportion to its data, and survives a fork."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from scipy import sparse
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import CLASSIFIERS, TENSORS, gb, lgbm, numbers, run

from skl2onnx_ext import InputError, load

WORDS = np.random.default_rng(0).zipf(1.2, (2000, 15)) % 20000
NOTES = pd.DataFrame({"note": [" ".join(f"w{each}" for each in row) for row in WORDS]})
IDS = pd.DataFrame({"id": [f"id {each}" for each in range(3000)]})

MEASURE = """
import sys, pandas, onnxruntime, skl2onnx_ext

def megabytes():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) // 1024

X = pandas.read_pickle("rows.pkl")
if sys.argv[1] == "load":
    score = skl2onnx_ext.load("model.onnx", threads=1).predict
else:
    session = onnxruntime.InferenceSession("model.onnx")
    score = lambda X: session.run(None, skl2onnx_ext.feeds(session, X))
score(X[:2])
before = megabytes()
score(X)
print(megabytes() - before)
"""


def after_svd(step, column, final):
    return make_pipeline(make_column_transformer((step, column)), TruncatedSVD(2, random_state=0), final)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("way", "model", "X"),
    [
        ("session", make_pipeline(make_column_transformer((TfidfVectorizer(), "note")), lgbm()), NOTES),
        ("load", after_svd(TfidfVectorizer(), "note", lgbm()), NOTES),
        ("load", after_svd(OneHotEncoder(), ["id"], lgbm()), IDS),
    ],
    ids=["terms into trees", "all terms", "all categories"],
)
def test_memory_does_not_grow_as_rows_times_columns(way, model, X, tmp_path):
    """One dense matrix of these rows would take over 500 MB."""
    onnx.save(to_onnx(model.fit(X, np.arange(len(X)) % 7), X[:1]), tmp_path / "model.onnx")
    pd.concat([X] * 8).to_pickle(tmp_path / "rows.pkl")
    assert int(subprocess.check_output([sys.executable, "-c", MEASURE, way], cwd=tmp_path)) < 250


@pytest.mark.parametrize(
    "final", [CLASSIFIERS["lgbm"](), RandomForestClassifier(3), MultiOutputClassifier(CLASSIFIERS["lgbm"]())], ids=type
)
def test_a_batch_in_parts_gives_the_outputs_of_one_run(final):
    y = np.column_stack([WORDS[:, 0] % 3, WORDS[:, 1] % 2])
    model = after_svd(TfidfVectorizer(), "note", final).fit(NOTES, y[:, 0] if hasattr(final, "num_leaves") else y)
    onx = to_onnx(model, NOTES[:1], options={**TENSORS, "output_class_labels": True})
    assert load(onx).metadata["widest_row_bytes"] * len(NOTES) > 2**26
    plain, default = (load(onx, threads=2, accelerate=each).run(NOTES).values() for each in (False, True))
    for got, accelerated, expected in zip(plain, default, run(onx, NOTES), strict=True):
        np.testing.assert_equal(got, expected)
        for own, want in zip(accelerated, expected, strict=True):
            np.testing.assert_allclose(own, want, rtol=0, atol=1e-6)  # the accelerator sums in another order


def test_a_rejected_row_has_its_number_in_the_whole_input():
    predictor = load(to_onnx(after_svd(OneHotEncoder(), ["id"], lgbm()).fit(IDS, np.arange(3000) % 7), IDS[:1]))
    with pytest.raises(InputError, match=r"Row 2900 .*'a new id'"):
        predictor.predict(IDS.replace("id 2900", "a new id"))


@pytest.mark.slow
def test_a_sparse_matrix_is_converted_in_parts():
    X = sparse.random(1500, 6000, 0.002, "csr", random_state=0)
    model = gb(n_estimators=3).fit(X, np.ravel(X[:, :500].sum(axis=1)))
    predictor = load(to_onnx(model, X[:1]))
    np.testing.assert_allclose(predictor.predict(X.tocoo()), model.predict(X), atol=1e-6)
    X.data[X.indptr[1400]] = np.nan
    with pytest.raises(InputError, match="Row 1400 "):
        predictor.predict(X)


FORK = """
import os, pickle, signal, sys, numpy, skl2onnx_ext
predictor, rows = skl2onnx_ext.load("model.onnx", threads=2), numpy.ones((5000, 5), "f4")
shared, expected = pickle.loads(pickle.dumps(predictor)), predictor.predict(rows)
for predicts in (True, False):
    if not (child := os.fork()):
        signal.alarm(60)
        sys.exit(predicts and any((each.predict(rows) != expected).any() for each in (predictor, shared)))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_worker_that_forks_after_load_predicts_and_exits(tmp_path):
    X, y = numbers()
    onnx.save(to_onnx(lgbm().fit(X, y), X[:1]), tmp_path / "model.onnx")
    assert subprocess.check_output([sys.executable, "-c", FORK], cwd=tmp_path).split() == [b"0", b"0"]
